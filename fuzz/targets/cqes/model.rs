// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What polling must give, worked out the slow way from the bytes of `union rdma_cqe`.

use crate::common::Polled;
use hsi::{Completion, Handle, Key, Opcode, Status, WC_WITH_IMM, WC_WITH_INV};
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
    /// The keys of its queues, by the kind in their CQEs.
    pub keys: [Key; 4],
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
    pending: VecDeque<(usize, Polled)>,
}

fn kind(entry: [u64; 4]) -> u64 {
    (entry[3] >> 49) & 3
}

fn outcome(opcode: Opcode, length: u32, statuses: &[Status], code: u8) -> Completion {
    Completion {
        status: *statuses.get(usize::from(code)).unwrap_or(&Status::General),
        opcode,
        vendor_err: code.into(),
        byte_len: if code == 0 { length } else { 0 },
        wc_flags: 0,
        imm_data: 0,
    }
}

fn received([_, _, data, tail]: [u64; 4]) -> Completion {
    let code = (tail >> 56) as u8;
    let mut it = outcome(Opcode::RECV, (data >> 32) as u32, RECEIVE_STATUSES, code);
    let [invalidate, immediate, write] = [51, 52, 53].map(|bit| (tail >> bit) & 1 != 0);
    if code != 0 || !(invalidate || immediate || write) {
        return it;
    }
    if immediate && !invalidate {
        (it.wc_flags, it.imm_data) = (WC_WITH_IMM, (data as u32).to_be());
        it.opcode = if write {
            Opcode::RECV_RDMA_WITH_IMM
        } else {
            it.opcode
        };
    } else if !immediate && !write {
        (it.wc_flags, it.imm_data) = (WC_WITH_INV, data as u32);
    } else {
        (it.status, it.byte_len) = (Status::General, 0);
    }
    it
}

impl Model {
    fn owner(&self, entry: [u64; 4]) -> Option<usize> {
        let (handle, mut qps) = (Handle::from(entry[1]), self.qps.iter());
        match kind(entry) {
            0 => qps.position(|qp| qp.keys[0] == handle.send),
            3 => ((entry[3] >> 32) as u16 == XRC_SRQ).then_some(0),
            kind => qps.position(|qp| qp.keys[kind as usize] == handle.receive),
        }
    }

    /// All that an entry stands for, or `None` if it makes no sense.
    fn expand(qp: &mut Qp, entry: [u64; 4]) -> Option<Vec<Polled>> {
        let key = qp.keys[kind(entry) as usize];
        let xrc_qp = (kind(entry) == 3).then_some(entry[1] as u32);
        let polled = |id, wc| Polled {
            id,
            key,
            xrc_qp,
            wc,
        };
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
                        .then(|| polled(id, outcome(Opcode::SEND, length, SEND_STATUSES, code)))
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
                Some(
                    covered
                        .iter()
                        .map(|it| polled(it.0, received(entry)))
                        .collect(),
                )
            }
            _ => {
                qp.shared = qp.shared.checked_sub(1)?;
                Some(vec![polled(entry[0], received(entry))])
            }
        }
    }

    pub fn next(&mut self) -> Option<Polled> {
        while self.pending.is_empty() {
            let entry = self.entries.pop_front()?;
            let owner = self.owner(entry);
            match owner.and_then(|qp| Some((qp, Self::expand(&mut self.qps[qp], entry)?))) {
                Some((qp, all)) => self.pending.extend(all.into_iter().map(|it| (qp, it))),
                None => self.faults += 1,
            }
        }
        self.pending.pop_front().map(|it| it.1)
    }

    /// Forgets a QP's entries, and puts a new QP in its place.
    pub fn replace(&mut self, index: usize, keys: [Key; 4]) {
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
            keys,
            ..Qp::default()
        };
    }
}
