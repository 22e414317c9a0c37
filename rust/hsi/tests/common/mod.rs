// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A CQ and its QPs, with the caller's side and firmware's, and seeded random numbers.

#![allow(dead_code)] // Each test file uses a part.

mod rings;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt::Debug;
use std::rc::Rc;

use hsi::doorbell::Merge;
use hsi::*;
pub use rings::*;

pub const PAGE: usize = 4096;
pub const SEEDS: std::ops::Range<u64> = 0..40;

pub const SIGNALED: SendOptions = SendOptions {
    flags: SEND_SIGNALED,
    xrc_srq: 0,
};
pub const BUFFER: Sge = Sge {
    addr: 0x0102_0304_0506_0708,
    length: 64,
    lkey: 0x1100,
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

#[derive(Default)]
struct Requests {
    /// The outstanding ones, and then those that are staged.
    entries: VecDeque<(u64, WqeInfo)>,
    outstanding: usize,
    retired: u32,
}

/// Both ends of a shadow ring. For an SRQ, only the number of its entries means anything.
#[derive(Clone)]
pub struct Shadow {
    depth: u32,
    requests: Rc<RefCell<Requests>>,
}

impl Shadow {
    fn new(depth: u32) -> Self {
        Self {
            depth,
            requests: Rc::default(),
        }
    }

    pub fn outstanding(&self) -> u32 {
        self.requests.borrow().outstanding as u32
    }

    /// Keeps the WQE that `post` writes, given the oldest one.
    pub fn stage(
        &self,
        id: u64,
        post: impl FnOnce(Option<WqeInfo>) -> Result<WqeInfo, PostError>,
    ) -> Result<(), PostError> {
        let entries = &mut self.requests.borrow_mut().entries;
        if entries.len() == self.depth as usize {
            return Err(PostError::Full);
        }
        entries.push_back((id, post(entries.front().map(|it| it.1))?));
        Ok(())
    }

    /// Gives the count of all posted requests.
    pub fn commit(&self) -> u32 {
        let requests = &mut *self.requests.borrow_mut();
        requests.outstanding = requests.entries.len();
        requests.retired + requests.outstanding as u32
    }

    pub fn abort(&self) {
        let requests = &mut *self.requests.borrow_mut();
        requests.entries.truncate(requests.outstanding);
    }

    pub fn reset(&self) {
        self.requests.take();
    }

    fn retire(&self, offset: u32) -> Option<u64> {
        let requests = &mut *self.requests.borrow_mut();
        requests.outstanding = requests.outstanding.checked_sub(offset as usize + 1)?;
        requests.retired += offset + 1;
        let last = requests.entries.drain(..=offset as usize).next_back();
        last.map(|it| it.0)
    }
}

/// A work queue in the table of its CQ.
pub struct Queue {
    key: Key,
    shadow: Shadow,
    is_srq: bool,
}

impl WorkQueue for Queue {
    fn retired(&self) -> u32 {
        self.shadow.requests.borrow().retired
    }

    fn peek(&mut self, offset: u32) -> Option<WqeInfo> {
        let outstanding = !self.is_srq && offset < self.shadow.outstanding();
        outstanding.then(|| self.shadow.requests.borrow().entries[offset as usize].1)
    }

    fn skip(&mut self, offset: u32) {
        self.shadow.retire(offset).unwrap();
    }
}

/// A completion, with its request and its queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Polled {
    pub id: u64,
    pub key: Key,
    pub xrc_qp: Option<u32>,
    pub wc: Completion,
}

struct Output {
    budget: usize,
    polled: Vec<Polled>,
}

impl Output {
    fn push(
        &mut self,
        queue: &Queue,
        id: Option<u64>,
        xrc_qp: Option<u32>,
        wc: Completion,
    ) -> bool {
        assert!(self.has_room());
        let key = queue.key;
        self.polled.extend(id.map(|id| Polled {
            id,
            key,
            xrc_qp,
            wc,
        }));
        id.is_some()
    }
}

impl Completions<Queue> for Output {
    fn has_room(&self) -> bool {
        self.polled.len() < self.budget
    }

    fn complete(&mut self, queue: &mut Queue, offset: u32, wc: Completion) -> bool {
        assert!(!queue.is_srq);
        self.push(queue, queue.shadow.retire(offset), None, wc)
    }

    fn complete_srq(
        &mut self,
        queue: &mut Queue,
        id: u64,
        xrc_qp: Option<u32>,
        wc: Completion,
    ) -> bool {
        assert!(queue.is_srq);
        self.push(queue, queue.shadow.retire(0).and(Some(id)), xrc_qp, wc)
    }
}

/// A QP with a queue of each kind, all of one depth and for one SGE.
pub struct Qp {
    pub handle: Handle,
    /// The keys of its SRQ, as that of a QP and as an XRC SRQ.
    pub srq_key: Key,
    pub xrc_key: Key,
    pub send: SendQueue<Memory>,
    pub receive: ReceiveQueue<Memory>,
    pub shared: SharedReceiveQueue<Memory>,
    /// The shadow rings of those three.
    pub shadows: [Shadow; 3],
}

impl Qp {
    /// The ring of the send queue, the receive queue or the SRQ.
    pub fn ring(&self, queue: usize) -> Snapshot {
        let queues: [&dyn Debug; 3] = [&self.send, &self.receive, &self.shared];
        Snapshot::of(queues[queue])
    }

    pub fn keys(&self) -> [Key; 4] {
        [
            self.handle.send,
            self.handle.receive,
            self.srq_key,
            self.xrc_key,
        ]
    }

    pub fn stage(
        &mut self,
        id: u64,
        options: SendOptions,
        transfer: Transfer,
        sges: &[Sge],
    ) -> Result<(), PostError> {
        self.shadows[0].stage(id, |oldest| {
            self.send
                .post(|| oldest, options, transfer, sges.iter().copied())
        })
    }

    pub fn stage_inline(&mut self, transfer: Transfer, data: &[u8]) -> Result<(), PostError> {
        // Pieces that start and end inside words.
        let (first, rest) = data.split_at(data.len() / 3);
        self.shadows[0].stage(0, |oldest| {
            self.send.post_inline(
                || oldest,
                SIGNALED,
                transfer,
                [first, &[], rest].into_iter(),
            )
        })
    }

    pub fn stage_command(
        &mut self,
        options: SendOptions,
        command: Command,
    ) -> Result<(), PostError> {
        self.shadows[0].stage(0, |oldest| {
            self.send.post_command(|| oldest, options, command)
        })
    }

    /// Commits the staged sends, and gives the doorbell value.
    pub fn commit(&mut self) -> u32 {
        self.send.commit(self.shadows[0].commit())
    }

    /// Posts and commits a send of one buffer.
    pub fn post(&mut self, id: u64, flags: u32) -> Result<(), PostError> {
        self.stage(
            id,
            SendOptions { flags, xrc_srq: 0 },
            Transfer::send(),
            &[BUFFER],
        )?;
        self.commit();
        Ok(())
    }

    /// Posts and commits a receive, and gives the doorbell value.
    pub fn post_buffers(&mut self, id: u64, sges: &[Sge]) -> Result<u32, PostError> {
        self.shadows[1].stage(id, |oldest| {
            self.receive.post(|| oldest, sges.iter().copied())
        })?;
        Ok(self.receive.doorbell(self.shadows[1].commit()))
    }

    pub fn post_receive(&mut self, id: u64) -> Result<(), PostError> {
        self.post_buffers(id, &[BUFFER]).map(drop)
    }

    pub fn post_shared(&mut self, id: u64) -> Result<u64, PostError> {
        self.shadows[2].stage(id, |_| {
            self.shared
                .post(id, [BUFFER].into_iter())
                .map(|()| WqeInfo::default())
        })?;
        assert_eq!(self.shadows[2].commit(), self.shared.posted());
        Ok(self.shared.producers())
    }

    /// The CQE that completes its sends up to the `count`th.
    pub fn sent(&self, count: usize, status: u8) -> [u64; 4] {
        cqe(u64::from(count as u16), self.handle, 0, 0, status)
    }

    pub fn received(&self, count: usize, status: u8) -> [u64; 4] {
        cqe(0, self.handle, 1, count, status)
    }

    pub fn received_shared(&self, id: u64) -> [u64; 4] {
        cqe(
            id,
            Handle {
                receive: self.srq_key,
                ..self.handle
            },
            2,
            0,
            0,
        )
    }
}

fn cqe(first: u64, handle: Handle, kind: u64, count: usize, status: u8) -> [u64; 4] {
    let tail = (u64::from(count as u16) << 32) | (kind << 49) | (u64::from(status) << 56);
    [first, handle.into(), 0, tail]
}

#[derive(Default)]
pub struct Host {
    pub doorbells: RefCell<Vec<u64>>,
    pub faults: RefCell<Vec<Fault>>,
    /// The id and the key of the CQ's one XRC SRQ.
    pub xrc: Option<(u16, Key)>,
}

impl CqHost for Host {
    fn ring(&self, doorbell: u64) {
        self.doorbells.borrow_mut().push(doorbell);
    }

    fn fault(&self, fault: Fault, _: [u64; 4]) {
        self.faults.borrow_mut().push(fault);
    }

    fn xrc_srq(&self, id: u16) -> Option<Key> {
        self.xrc.filter(|it| it.0 == id).map(|it| it.1)
    }
}

/// A completion queue, with firmware's side of it.
pub struct Cq {
    pub queue: CompletionQueue<Cqes, Host>,
    pub queues: Queues<Vec<Entry<Attached<Queue>>>>,
    pub ring: Cqes,
    produced: usize,
}

impl Cq {
    pub fn new(shape: CqShape) -> Self {
        let ring = Cqes(vec![Cell::default(); shape.ring_bytes() / CQE_BYTES].into());
        let queue = CompletionQueue::new(ring.clone(), shape, 9, Merge::Set, Host::default());
        Self {
            queue,
            queues: Queues::default(),
            ring,
            produced: 0,
        }
    }

    /// A CQ whose ring is one page.
    pub fn small() -> Self {
        Self::new(CqShape::new(100, PAGE).unwrap())
    }

    fn attach(&mut self, shadow: &Shadow, kind: QueueKind) -> Key {
        let table = &mut self.queues.table;
        if table.is_full() {
            table.grow(
                (0..=2 * table.capacity())
                    .map(|_| Entry::default())
                    .collect(),
            );
        }
        let is_srq = matches!(kind, QueueKind::Srq | QueueKind::XrcSrq);
        let queue = Queue {
            key: Key::default(),
            shadow: shadow.clone(),
            is_srq,
        };
        let key = table.insert(Attached::new(queue, kind)).ok().unwrap();
        table.get_mut(key).unwrap().queue.key = key;
        key
    }

    pub fn qp(&mut self, depth: u32) -> Qp {
        let shapes = [
            Shape::send(depth, 1, 0),
            Shape::receive(depth, 1),
            Shape::shared(depth, 1),
        ];
        let [send, receive, shared] =
            shapes.map(|shape| Memory(vec![0xa5; shape.unwrap().ring_bytes(PAGE)]));
        let shadows = [depth; 3].map(Shadow::new);
        Qp {
            handle: Handle {
                send: self.attach(&shadows[0], QueueKind::Send),
                receive: self.attach(&shadows[1], QueueKind::Receive),
            },
            srq_key: self.attach(&shadows[2], QueueKind::Srq),
            xrc_key: self.attach(&shadows[2], QueueKind::XrcSrq),
            send: SendQueue::new(send, 7, false, hsi::Protocol::Roce),
            receive: ReceiveQueue::new(receive, 6),
            shared: SharedReceiveQueue::new(shared),
            shadows,
        }
    }

    pub fn doorbells(&self) -> Vec<u64> {
        self.queue.host.doorbells.borrow().clone()
    }

    pub fn faults(&self) -> Vec<Fault> {
        self.queue.host.faults.borrow().clone()
    }

    /// Removes the CQEs of a queue, and gives the ids of those that are an SRQ's.
    pub fn scrub(&mut self, key: Key) -> Vec<u64> {
        let mut lost = Vec::new();
        self.queue
            .scrub(&mut self.queues, key, |_, id| lost.push(id));
        lost
    }

    /// The CQEs that firmware can write, going by the doorbells that it has had.
    pub fn room(&self) -> usize {
        let consumed = self
            .queue
            .host
            .doorbells
            .borrow()
            .last()
            .map_or(0, |doorbell| doorbell >> 32);
        self.ring.0.len() - 2 - (self.produced - consumed as usize)
    }

    /// Writes a CQE as firmware does.
    pub fn write(&mut self, mut entry: [u64; 4]) {
        assert!(self.room() > 0, "the CQ overflowed");
        let entries = self.ring.0.len();
        entry[3] = entry[3] & !(1 << 48) | (u64::from(self.produced / entries % 2 == 0) << 48);
        self.ring.0[self.produced % entries].set(entry);
        self.produced += 1;
    }

    /// Polls without the doorbell at the end, as a step of extended polling does.
    pub fn poll_unreported(&mut self, budget: usize) -> Vec<Polled> {
        let mut output = Output {
            budget,
            polled: Vec::new(),
        };
        self.queue.poll(&mut self.queues, &mut output);
        if !self.queue.has_cqe() {
            self.queues.poll_flushed(&mut output);
        }
        output.polled
    }

    pub fn poll(&mut self, budget: usize) -> Vec<Polled> {
        let polled = self.poll_unreported(budget);
        self.queue.report();
        polled
    }

    /// The ids and statuses of all that is waiting.
    pub fn drain(&mut self) -> Vec<(u64, Status)> {
        self.poll(usize::MAX)
            .iter()
            .map(|it| (it.id, it.wc.status))
            .collect()
    }
}
