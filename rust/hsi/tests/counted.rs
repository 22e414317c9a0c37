// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Firmware cannot tell a counted receive queue from an ordinary one.

mod common;

use common::*;
use hsi::*;

struct Writer(Memory<2>, usize);

impl RingWriter for Writer {
    fn push(&mut self, element: Element) {
        self.0.write(self.1, element);
        self.1 = (self.1 + 1) % self.0.elements();
    }

    fn push_if_simple(&mut self, element: Element) -> bool {
        let simple = self.1 % 7 != 0;
        if simple {
            self.push(element);
        }
        simple
    }

    fn rewind(&mut self) {
        self.1 = 0;
    }
}

#[test]
fn the_ring_and_the_doorbells_are_those_of_a_receive_queue() {
    let shape = Shape::receive(80, 3).unwrap();
    for seed in SEEDS {
        let mut random = Random(seed);
        let rings = [(); 2].map(|()| Memory::<2>::new(shape.ring_bytes(PAGE)));
        let (books, counts) = (ledger(shape), Ledger::new(vec![Slot::new()]));
        let mut ordinary = ReceiveQueue::new(rings[0].clone(), shape, 6);
        let mut counted = CountedQueue::new(Writer(rings[1].clone(), 0), shape, 6);
        for _ in 0..3 {
            for number in 1..=1 + random.below(80) as u32 {
                let key = random.next() as u32 >> random.below(12);
                let sges = vec![Sge { key, ..BUFFER }; random.below(4)];
                if sges.len() != 1 || counted.post_one(sges[0]).is_none() {
                    counted.post(sges.iter().copied()).unwrap();
                }
                ordinary.post(&books, 0, sges.into_iter()).unwrap();
                let value = counted.commit(&counts, number);
                assert_eq!(Some(value), ordinary.commit(&books), "seed {seed}");
            }
            let too_many = counted.post([BUFFER; 4].into_iter());
            assert_eq!(too_many, Err(PostError::Invalid));
            assert_eq!(counted.doorbell(&counts), ordinary.doorbell(&books));
            assert_eq!(rings[0].0, rings[1].0, "seed {seed}");
            ordinary.reset(&books);
            counted.reset(&counts);
        }
    }
}
