// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What polling must give, worked out the slow way from the bytes of `union rdma_cqe`.

use hsi::{Completion, Handle, Opcode, Status, WC_WITH_IMMEDIATE, WC_WITH_INVALIDATE};
use std::collections::VecDeque;

/// The first QP's SRQ is also the XRC SRQ with this id.
pub const XRC_SRQ: u16 = 5;

#[rustfmt::skip]
const SEND_STATUSES: &[Status] = {
    use Status::*;
    &[Success, BadResponse, LocalLength, LocalQpOperation, LocalProtection, MemoryManagement,
      RemoteInvalidRequest, RemoteAccess, RemoteOperation, RnrRetriesExceeded, RetriesExceeded,
      Flushed]
};
#[rustfmt::skip]
const RECEIVE_STATUSES: &[Status] = {
    use Status::*;
    &[Success, LocalAccess, LocalLength, LocalQpOperation, LocalProtection, MemoryManagement,
      RemoteInvalidRequest, Flushed]
};

/// The ids of a queue's outstanding requests, and whether each is signaled.
#[derive(Default)]
pub struct Queue {
    pub waiting: VecDeque<(u64, bool)>,
    pub retired: u16,
}

impl Queue {
    fn retire(&mut self, count: u16) -> Option<Vec<(u64, bool)>> {
        (usize::from(count) <= self.waiting.len()).then(|| {
            self.retired = self.retired.wrapping_add(count);
            self.waiting.drain(..usize::from(count)).collect()
        })
    }
}

#[derive(Default)]
pub struct Qp {
    pub handle: Handle,
    pub send: Queue,
    pub receive: Queue,
    pub shared: usize,
}

#[derive(Default)]
pub struct Model {
    pub qps: Vec<Qp>,
    pub entries: VecDeque<[u64; 4]>,
    /// The entries that made no sense.
    pub faults: usize,
    /// What is left of the entry being reported, with the index of its QP.
    pending: VecDeque<(usize, Completion)>,
}

fn kind(entry: [u64; 4]) -> u64 {
    (entry[3] >> 49) & 3
}

fn outcome(id: u64, opcode: Opcode, length: u32, statuses: &[Status], code: u8) -> Completion {
    Completion {
        id,
        status: *statuses.get(usize::from(code)).unwrap_or(&Status::General),
        opcode,
        syndrome: code.into(),
        length: if code == 0 { length } else { 0 },
        flags: 0,
        data: 0,
        xrc_qp: None,
    }
}

fn received(id: u64, [_, _, data, tail]: [u64; 4]) -> Completion {
    let code = (tail >> 56) as u8;
    let mut it = outcome(
        id,
        Opcode::RECEIVE,
        (data >> 32) as u32,
        RECEIVE_STATUSES,
        code,
    );
    let [invalidate, immediate, write] = [51, 52, 53].map(|bit| (tail >> bit) & 1 != 0);
    if code != 0 || !(invalidate || immediate || write) {
        return it;
    }
    if immediate && !invalidate {
        (it.flags, it.data) = (WC_WITH_IMMEDIATE, (data as u32).to_be());
        it.opcode = if write {
            Opcode::RECEIVE_WRITE
        } else {
            it.opcode
        };
    } else if !immediate && !write {
        (it.flags, it.data) = (WC_WITH_INVALIDATE, data as u32);
    } else {
        (it.status, it.length) = (Status::General, 0);
    }
    it
}

impl Model {
    fn owner(&self, entry: [u64; 4]) -> Option<usize> {
        let (handle, mut qps) = (Handle::from(entry[1]), self.qps.iter());
        match kind(entry) {
            0 => qps.position(|qp| qp.handle.send == handle.send),
            3 => ((entry[3] >> 32) as u16 == XRC_SRQ).then_some(0),
            _ => qps.position(|qp| qp.handle.receive == handle.receive),
        }
    }

    /// All that an entry stands for, or `None` if it makes no sense.
    fn expand(qp: &mut Qp, entry: [u64; 4]) -> Option<Vec<Completion>> {
        let code = (entry[3] >> 56) as u8;
        match kind(entry) {
            0 => {
                let count = (entry[0] as u16).wrapping_sub(qp.send.retired);
                let flush = SEND_STATUSES.get(usize::from(code)) == Some(&Status::Flushed);
                let covered = qp.send.retire(count).filter(|_| count > 0 || flush)?;
                let report = |(number, (id, signaled)): (u16, (u64, bool))| {
                    let code = if flush || number == count { code } else { 0 };
                    let length = crate::common::BUFFER.length;
                    (signaled || code != 0)
                        .then(|| outcome(id, Opcode::SEND, length, SEND_STATUSES, code))
                };
                Some((1..).zip(covered).filter_map(report).collect())
            }
            1 => {
                let count = match RECEIVE_STATUSES.get(usize::from(code)) {
                    Some(Status::Flushed) => {
                        ((entry[3] >> 32) as u16).wrapping_sub(qp.receive.retired)
                    }
                    _ => 1,
                };
                let covered = qp.receive.retire(count)?;
                Some(covered.iter().map(|it| received(it.0, entry)).collect())
            }
            kind => {
                qp.shared = qp.shared.checked_sub(1)?;
                let xrc_qp = (kind == 3).then_some(entry[1] as u32);
                Some(vec![Completion {
                    xrc_qp,
                    ..received(entry[0], entry)
                }])
            }
        }
    }

    pub fn next(&mut self) -> Option<(usize, Completion)> {
        while self.pending.is_empty() {
            let entry = self.entries.pop_front()?;
            let owner = self.owner(entry);
            match owner.and_then(|qp| Some((qp, Self::expand(&mut self.qps[qp], entry)?))) {
                Some((qp, all)) => self.pending.extend(all.into_iter().map(|it| (qp, it))),
                None => self.faults += 1,
            }
        }
        self.pending.pop_front()
    }

    /// Forgets a QP's entries, and puts a new QP in its place.
    pub fn replace(&mut self, index: usize, handle: Handle) {
        let mut entries = std::mem::take(&mut self.entries);
        // Those of no QP are found on the way.
        self.faults += entries
            .iter()
            .filter(|&&it| self.owner(it).is_none())
            .count();
        entries.retain(|&entry| self.owner(entry).is_some_and(|owner| owner != index));
        self.entries = entries;
        self.pending.retain(|it| it.0 != index);
        self.qps[index] = Qp {
            handle,
            ..Qp::default()
        };
    }
}
