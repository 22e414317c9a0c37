// SPDX-License-Identifier: GPL-2.0

//! The ids of the requests on an SRQ, which complete in any order and into any of several CQs.

use super::Ticket;
use crate::{qp, srq};
use core::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::prelude::*;

const FREE: Ticket = 0;
/// Somebody is filling or emptying the slot.
const BUSY: Ticket = 1;

#[derive(Default)]
struct Slot {
    ticket: AtomicU64,
    id: AtomicU64,
}

/// The journal of an SRQ.
///
/// # Invariants
///
/// A slot whose ticket is above [`BUSY`] holds the id of a request that was posted to `srq` and has
/// not completed. Only the thread that made a slot [`BUSY`] touches it.
pub struct Pool {
    slots: KVVec<Slot>,
    /// The next ticket to try. A ticket's low bits are its slot.
    next: AtomicU64,
    srq: srq::Handle,
}

impl Pool {
    /// A journal of up to `depth` requests of the kernel client's SRQ that `srq` leads to.
    pub fn new(srq: srq::Handle, depth: u32) -> Result<Self> {
        // Half stay free, so that the search for a slot is short.
        let count = (depth as usize).saturating_mul(2);
        let count = count.checked_next_power_of_two().ok_or(EINVAL)?;
        let mut slots = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            slots.push(Slot::default(), GFP_KERNEL)?;
        }
        // INVARIANT: All slots are free.
        Ok(Self {
            slots,
            next: AtomicU64::new(BUSY + 1),
            srq,
        })
    }

    #[inline]
    fn claim(&self, ticket: Ticket, expected: Ticket) -> Option<&Slot> {
        let slot = self
            .slots
            .get(ticket as usize & self.slots.len().wrapping_sub(1))?;
        let claimed = slot
            .ticket
            .compare_exchange(expected, BUSY, Acquire, Relaxed);
        claimed.is_ok().then_some(slot)
    }

    /// Enters `id` if there is room and `post` accepts its ticket.
    #[inline]
    pub(super) fn enter(
        &self,
        queue: usize,
        id: u64,
        post: impl FnOnce(Ticket) -> Result,
    ) -> Result {
        if self.srq.peek().addr() != queue {
            return Err(EINVAL);
        }
        let (ticket, slot) = (self.next.load(Relaxed)..Ticket::MAX)
            .take(self.slots.len())
            .find_map(|ticket| Some((ticket, self.claim(ticket, FREE)?)))
            .ok_or(ENOMEM)?;
        self.next.store(ticket.saturating_add(1), Relaxed);
        slot.id.store(id, Relaxed);
        let result = post(ticket);
        // INVARIANT: The slot is ours, and the request was posted if it gets its ticket.
        slot.ticket.store(result.map_or(FREE, |()| ticket), Release);
        result
    }

    /// How many slots it has. No two pending tickets are equal modulo this.
    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// Whether that request has been posted and has not completed.
    pub fn is_pending(&self, ticket: Ticket) -> bool {
        let slot = self
            .slots
            .get(ticket as usize & self.slots.len().wrapping_sub(1));
        ticket > BUSY && slot.is_some_and(|slot| slot.ticket.load(Acquire) == ticket)
    }

    #[inline]
    fn take(&self, ticket: Ticket) -> Option<u64> {
        if ticket <= BUSY {
            return None;
        }
        let slot = self.claim(ticket, ticket)?;
        let id = slot.id.load(Relaxed);
        // INVARIANT: The slot is ours.
        slot.ticket.store(FREE, Release);
        Some(id)
    }

    /// Retires `ticket`. Gives its id and the QP, if that uses this SRQ and completes into `cq`.
    /// The QP is null if it is being destroyed.
    #[inline]
    pub(crate) fn retire(
        &self,
        ticket: Ticket,
        receiver: &Receiver,
        cq: *mut raw::ib_cq,
    ) -> Option<(u64, *mut raw::ib_qp)> {
        let (qp, srq) = (receiver.qp.peek(), self.srq.peek());
        if srq.is_null() || (receiver.srq, receiver.cq) != (srq.addr(), cq.addr()) {
            return None;
        }
        Some((self.take(ticket)?, qp))
    }
}

/// A QP that takes its buffers from an SRQ.
///
/// # Invariants
///
/// While `qp` is live, `srq` and `cq` are the addresses of its SRQ and of its receive CQ.
pub struct Receiver {
    pub(crate) qp: qp::Handle,
    pub(crate) srq: usize,
    pub(crate) cq: usize,
}
