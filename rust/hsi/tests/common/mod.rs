// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rings in plain memory, a completion queue's surroundings, and seeded random numbers.

#![allow(dead_code)] // Each test file uses a part.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hsi::doorbell::Merge;
use hsi::*;

pub const PAGE: usize = 4096;
pub const SEEDS: std::ops::Range<u64> = 0..40;

pub const SIGNALED: Request = Request {
    id: 0,
    flags: SEND_SIGNALED,
    xrc_srq: 0,
};
pub const BUFFER: Sge = Sge {
    address: 0x0102_0304_0506_0708,
    length: 64,
    key: 0x1100,
};

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }
}

thread_local! {
    /// The words that have been read from any CQ's ring.
    pub static CQ_READS: Cell<usize> = Cell::default();
}

/// A ring that panics on an index that is out of range.
#[derive(Clone)]
pub struct Memory<const N: usize>(pub Rc<[Cell<[u64; N]>]>);

impl<const N: usize> Memory<N> {
    pub fn new(bytes: usize) -> Self {
        Self(vec![Cell::new([0; N]); bytes / (8 * N)].into())
    }

    /// The entry at `index`, going round the ring.
    pub fn at(&self, index: usize) -> [u64; N] {
        self.0[index % self.0.len()].get()
    }
}

impl WorkRing for Memory<2> {
    fn elements(&self) -> usize {
        self.0.len()
    }

    fn read(&self, index: usize) -> Element {
        self.0[index].get()
    }

    fn write(&self, index: usize, element: Element) {
        self.0[index].set(element);
    }
}

impl CqRing for Memory<4> {
    fn entries(&self) -> usize {
        self.0.len()
    }

    fn read(&self, index: usize, word: usize) -> u64 {
        CQ_READS.set(CQ_READS.get() + 1);
        self.0[index].get()[word]
    }

    fn write(&self, index: usize, entry: [u64; 4]) {
        self.0[index].set(entry);
    }

    fn read_barrier(&self) {}
}

pub fn ledger(shape: Shape) -> Ledger<Vec<Slot>> {
    Ledger::new((0..shape.slots()).map(|_| Slot::new()).collect())
}

pub struct Books {
    pub send: Ledger<Vec<Slot>>,
    pub receive: Ledger<Vec<Slot>>,
    pub shared: SharedLedger,
    newest: [NewestEntry; 2],
}

impl Owner for Books {
    type Slots = Vec<Slot>;

    fn send(&self) -> Option<&Ledger<Vec<Slot>>> {
        Some(&self.send)
    }

    fn receive(&self) -> Option<&Ledger<Vec<Slot>>> {
        Some(&self.receive)
    }

    fn shared(&self) -> Option<&SharedLedger> {
        Some(&self.shared)
    }

    fn newest_entry(&self, direction: Direction) -> Option<&NewestEntry> {
        Some(&self.newest[direction as usize])
    }
}

/// A QP with a queue of each kind, all of one depth and for one SGE.
pub struct Qp {
    pub books: Rc<Books>,
    pub handle: Handle,
    pub send: SendQueue<Memory<2>>,
    pub receive: ReceiveQueue<Memory<2>>,
    pub shared: SharedQueue<Memory<2>>,
    /// The rings of those three.
    pub rings: [Memory<2>; 3],
}

impl Qp {
    /// Posts and commits a send of one buffer.
    pub fn post(&mut self, id: u64, flags: u32) -> Result<(), PostError> {
        let request = Request {
            id,
            flags,
            xrc_srq: 0,
        };
        self.send.transfer(
            &self.books.send,
            request,
            Operation::send(),
            [BUFFER].into_iter(),
        )?;
        self.send.commit(&self.books.send).unwrap();
        Ok(())
    }

    pub fn post_receive(&mut self, id: u64) -> Result<(), PostError> {
        self.receive
            .post(&self.books.receive, id, [BUFFER].into_iter())?;
        self.receive.commit(&self.books.receive).unwrap();
        Ok(())
    }

    pub fn post_shared(&mut self, id: u64) -> Result<u64, PostError> {
        self.shared
            .post(&self.books.shared, id, [BUFFER].into_iter())?;
        Ok(self.shared.commit(&self.books.shared))
    }

    fn entry(&self, first: u64, kind: u64, count: usize, status: u8) -> [u64; 4] {
        let tail = (u64::from(count as u16) << 32) | (kind << 49) | (u64::from(status) << 56);
        [first, self.handle.into(), 0, tail]
    }

    /// The entry that completes its sends up to the `count`th.
    pub fn sent(&self, count: usize, status: u8) -> [u64; 4] {
        self.entry(u64::from(count as u16), 0, 0, status)
    }

    pub fn received(&self, count: usize, status: u8) -> [u64; 4] {
        self.entry(0, 1, count, status)
    }

    pub fn received_shared(&self, id: u64) -> [u64; 4] {
        self.entry(id, 2, 0, 0)
    }
}

#[derive(Default)]
pub struct Surroundings {
    pub table: Table<Vec<Entry<Rc<Books>>>>,
    pub doorbells: RefCell<Vec<u64>>,
    pub faults: RefCell<Vec<Fault>>,
}

impl Owners for Surroundings {
    type Owner = Books;

    fn find(&self, key: Key) -> Option<&Books> {
        self.table.get(key).map(Rc::as_ref)
    }

    fn ring(&self, doorbell: u64) {
        self.doorbells.borrow_mut().push(doorbell);
    }

    fn fault(&self, fault: Fault, _: [u64; 4]) {
        self.faults.borrow_mut().push(fault);
    }
}

/// A completion queue, with firmware's side of it.
pub struct Cq {
    pub queue: CompletionQueue<Memory<4>>,
    pub around: Surroundings,
    pub ring: Memory<4>,
    produced: usize,
}

impl Cq {
    pub fn new(shape: CqShape) -> Self {
        let ring = Memory::new(shape.ring_bytes());
        let queue = CompletionQueue::new(ring.clone(), shape, 9, Merge::Set);
        Self {
            queue,
            around: Surroundings::default(),
            ring,
            produced: 0,
        }
    }

    /// A CQ whose ring is one page.
    pub fn small() -> Self {
        Self::new(CqShape::new(100, PAGE).unwrap())
    }

    pub fn qp(&mut self, depth: u32) -> Qp {
        let shapes = [
            Shape::send(depth, 1, 0),
            Shape::receive(depth, 1),
            Shape::shared(depth, 1),
        ]
        .map(Option::unwrap);
        let rings = shapes.map(|shape| Memory::new(shape.ring_bytes(PAGE)));
        let books = Rc::new(Books {
            send: ledger(shapes[0]),
            receive: ledger(shapes[1]),
            shared: SharedLedger::new(),
            newest: Default::default(),
        });
        let table = &mut self.around.table;
        table.grow((0..=table.capacity()).map(|_| Entry::default()).collect());
        let key = table.insert(books.clone()).ok().unwrap();
        Qp {
            books,
            handle: Handle {
                send: key,
                receive: key,
            },
            send: SendQueue::new(rings[0].clone(), shapes[0], 7, false),
            receive: ReceiveQueue::new(rings[1].clone(), shapes[1], 6),
            shared: SharedQueue::new(rings[2].clone(), shapes[2]),
            rings,
        }
    }

    /// Removes the entries of one of the QP's queues, and gives the ids of those of its SRQ.
    pub fn scrub(&mut self, qp: &Qp, direction: Direction) -> Vec<u64> {
        let mut lost = Vec::new();
        self.queue
            .scrub(&self.around, &qp.books, direction, |id| lost.push(id));
        lost
    }

    /// The entries that firmware can write, going by the doorbells that it has had.
    pub fn room(&self) -> usize {
        let consumed = self
            .around
            .doorbells
            .borrow()
            .last()
            .map_or(0, |doorbell| doorbell >> 32);
        self.ring.0.len() - 2 - (self.produced - consumed as usize)
    }

    /// Writes an entry as firmware does.
    pub fn write(&mut self, mut entry: [u64; 4]) {
        assert!(self.room() > 0, "the CQ overflowed");
        let entries = self.ring.0.len();
        entry[3] = entry[3] & !(1 << 48) | (u64::from(self.produced / entries % 2 == 0) << 48);
        self.ring.0[self.produced % entries].set(entry);
        self.produced += 1;
    }

    pub fn poll(&mut self, budget: usize) -> Vec<Completion> {
        let mut polled = Vec::new();
        if budget == 1
            && self
                .queue
                .poll_sent(&self.around, |_, completion| polled.push(completion))
                .is_some()
        {
            return polled;
        }
        let count = self
            .queue
            .poll(&self.around, budget, |ordinal, _, completion| {
                assert_eq!(ordinal, polled.len());
                polled.push(completion);
            });
        assert!(count == polled.len() && count <= budget);
        polled
    }

    /// The ids and statuses of all that is waiting.
    pub fn drain(&mut self) -> Vec<(u64, Status)> {
        self.poll(usize::MAX)
            .iter()
            .map(|completion| (completion.id, completion.status))
            .collect()
    }
}
