// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decoding and polling of CQEs, as the driver and the provider do it.
//!
//! Firmware writes anything, between posts, polls and the destruction of QPs. Each way of polling
//! must give exactly what a plain model does, and give every entry back to firmware in the end.

#![no_main]

#[path = "../../rust/hsi/tests/common/mod.rs"]
mod common;
#[path = "cqes/model.rs"]
mod model;

use common::{Cq, Qp};
use hsi::SEND_SIGNALED;
use libfuzzer_sys::{
    arbitrary::{Result, Unstructured},
    fuzz_target,
};
use model::{Model, XRC_SRQ};

const QPS: usize = 3;
const DEPTH: u32 = 16;

struct Scene {
    cq: Cq,
    qps: [Qp; QPS],
    model: Model,
    /// For each QP, the counts in its last entries for sends and receives.
    counts: [[u16; 2]; QPS],
    last_id: u64,
}

impl Scene {
    fn new(extended: bool) -> Self {
        let shape = match extended {
            true => hsi::CqShape::for_extended_polling(10, common::PAGE),
            false => hsi::CqShape::new(100, common::PAGE),
        };
        let mut cq = Cq::new(shape.unwrap());
        let (qps, mut model) = ([(); QPS].map(|()| cq.qp(DEPTH)), Model::default());
        model.qps.resize_with(QPS, Default::default);
        (0..QPS).for_each(|index| model.replace(index, qps[index].keys()));
        cq.queue.host.xrc = Some((XRC_SRQ, qps[0].xrc_key));
        Self {
            cq,
            qps,
            model,
            counts: [[0; 2]; QPS],
            last_id: 0,
        }
    }

    fn post(&mut self, index: usize, kind: u8) {
        self.last_id += 1;
        let (id, qp, expected) = (
            self.last_id,
            &mut self.qps[index],
            &mut self.model.qps[index],
        );
        match kind {
            0 if qp.post(id, SEND_SIGNALED).is_ok() => expected.send.waiting.push_back((id, true)),
            1 if qp.post(id, 0).is_ok() => expected.send.waiting.push_back((id, false)),
            2 if qp.post_receive(id).is_ok() => expected.receive.waiting.push_back((id, true)),
            3 if qp.post_shared(id).is_ok() => expected.shared += 1,
            _ => {}
        }
    }

    /// The entry that would complete `step` more requests of a queue.
    fn plausible(&mut self, index: usize, kind: u8, step: u16, status: u8) -> [u64; 4] {
        let (qp, count) = (
            &self.qps[index],
            &mut self.counts[index][usize::from(kind & 1)],
        );
        *count = count.wrapping_add(if kind < 2 { step } else { 0 });
        let mut entry = match kind {
            0 => qp.sent((*count).into(), status),
            1 => qp.received((*count).into(), status),
            _ => qp.received_shared(self.last_id),
        };
        if kind == 3 {
            entry[3] |= (3 << 49) | (u64::from(XRC_SRQ) << 32);
        }
        entry
    }

    fn write(&mut self, entry: [u64; 4]) {
        if self.cq.room() > 0 {
            self.cq.write(entry);
            self.model.entries.push_back(entry);
        }
    }

    /// `way` picks one of the sequences of calls that the driver and the provider make.
    fn poll(&mut self, way: u8, budget: usize) {
        let cq = &mut self.cq;
        let polled: Vec<_> = match way {
            0 => cq.poll(budget),
            1 => (0..budget).map_while(|_| cq.poll(1).pop()).collect(),
            _ => (0..budget)
                .map_while(|_| cq.poll_unreported(1).pop())
                .collect(),
        };
        cq.queue.report();
        let expected: Vec<_> = std::iter::from_fn(|| self.model.next())
            .take(budget)
            .collect();
        assert_eq!(polled, expected);
        assert_eq!(self.cq.faults().len(), self.model.faults);
    }

    fn replace(&mut self, index: usize) {
        let keys = self.qps[index].keys();
        keys.into_iter().for_each(|key| _ = self.cq.scrub(key));
        keys.into_iter()
            .for_each(|key| _ = self.cq.queues.table.remove(key).unwrap());
        (self.qps[index], self.counts[index]) = (self.cq.qp(DEPTH), [0; 2]);
        self.model.replace(index, self.qps[index].keys());
        self.cq.queue.host.xrc = Some((XRC_SRQ, self.qps[0].xrc_key));
    }

    fn step(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let (index, kind) = (input.choose_index(QPS)?, input.int_in_range(0..=3)?);
        match input.int_in_range(0..=7)? {
            0 | 1 => self.post(index, kind),
            // Runs of good entries go round the ring.
            2 => {
                for _ in 0..input.int_in_range(1..=DEPTH)? {
                    self.post(index, [0, 2, 3, 3][usize::from(kind)]);
                    let entry = self.plausible(index, kind, 1, 0);
                    self.write(entry);
                }
            }
            3 => {
                let (step, status) = (input.int_in_range(0..=4)?, input.int_in_range(0..=13)?);
                let mut entry = self.plausible(index, kind, step, status);
                for _ in 0..input.int_in_range(0..=3)? {
                    let bit: u8 = input.arbitrary()?;
                    entry[usize::from(bit / 64)] ^= 1 << (bit % 64);
                }
                self.write(entry);
            }
            4 => self.write(input.arbitrary()?),
            5 if kind == 0 => self.replace(index),
            _ => self.poll(kind % 3, input.int_in_range(0..=40)?),
        }
        Ok(())
    }
}

fn run(mut input: Unstructured<'_>) -> Result<()> {
    let mut scene = Scene::new(input.arbitrary()?);
    let room = scene.cq.room();
    while !input.is_empty() {
        scene.step(&mut input)?;
    }
    scene.poll(0, usize::MAX);
    assert_eq!(scene.cq.room(), room);
    for (qp, expected) in scene.qps.iter().zip(&scene.model.qps) {
        let outstanding = [0, 1].map(|queue| qp.shadows[queue].outstanding() as usize);
        assert_eq!(
            outstanding,
            [&expected.send, &expected.receive].map(|it| it.waiting.len())
        );
    }
    Ok(())
}

fuzz_target!(|bytes: &[u8]| run(Unstructured::new(bytes)).unwrap());
