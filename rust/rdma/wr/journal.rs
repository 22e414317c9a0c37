// SPDX-License-Identifier: GPL-2.0

//! The ids of the requests on a queue that completes in order.

use super::Ticket;
use crate::qp;
use core::{
    cell::Cell,
    marker::PhantomData,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use kernel::{prelude::*, sync::Arc};

/// # Invariants
///
/// `posted` is from `limit - depth` to `limit`, and `depth` is at most the length of `ids`, which
/// is `mask + 1`. The slot of each ticket above `limit - depth`, up to `posted`, holds the id of a
/// request that was posted to `queue` and has not completed. While `qp` is live, `queue` is one of
/// its queues, and completes into the CQ at address `cq`.
struct Journal {
    ids: KVVec<AtomicU64>,
    mask: usize,
    depth: u64,
    posted: AtomicU64,
    limit: AtomicU64,
    queue: usize,
    cq: usize,
    qp: qp::Handle,
}

impl Journal {
    #[inline(always)]
    fn slot(&self, ticket: Ticket) -> &AtomicU64 {
        // SAFETY: By the type invariant the mask is below the length.
        unsafe { self.ids.get_unchecked(ticket as usize & self.mask) }
    }
}

pub(crate) fn journal(
    queue: usize,
    qp: qp::Handle,
    cq: *mut raw::ib_cq,
    depth: u32,
) -> Result<(Posting, Pending)> {
    let slots = depth.checked_next_power_of_two().ok_or(EINVAL)? as usize;
    let mut ids = KVVec::with_capacity(slots, GFP_KERNEL)?;
    for _ in 0..slots {
        ids.push(AtomicU64::new(0), GFP_KERNEL)?;
    }
    // INVARIANT: It is empty, and the caller took the rest from one QP.
    let journal = Journal {
        ids,
        mask: slots - 1,
        depth: depth.into(),
        posted: AtomicU64::new(0),
        limit: AtomicU64::new(depth.into()),
        queue,
        cq: cq.addr(),
        qp,
    };
    let journal = Arc::new(journal, GFP_KERNEL)?;
    Ok((Posting(journal.clone()), Pending(journal, PhantomData)))
}

/// The end of a journal that requests are entered at.
pub struct Posting(Arc<Journal>);

impl Posting {
    /// Forgets all requests without completing them, and starts at ticket 1 again. It does nothing
    /// unless `other_end` is of this journal.
    pub fn restart(&mut self, other_end: &Pending) {
        if Arc::ptr_eq(&self.0, &other_end.0) {
            // INVARIANT: It becomes empty. No other thread has either end, to see it half done.
            self.0.posted.store(0, Release);
            self.0.limit.store(self.0.depth, Release);
        }
    }

    /// Makes the pending request `ticket` the newest. Each later one takes the ticket before its
    /// own. It does nothing unless `other_end` is of this journal.
    pub fn move_to_back(&mut self, other_end: &Pending, ticket: Ticket) {
        let is_pending = other_end.oldest().is_some_and(|oldest| oldest <= ticket);
        if Arc::ptr_eq(&self.0, &other_end.0) && is_pending {
            let journal = &*self.0;
            // INVARIANT: Pending ids only change places. No other thread has either end.
            for ticket in ticket..journal.posted.load(Relaxed) {
                let this = journal.slot(ticket);
                let next = journal.slot(ticket.wrapping_add(1));
                let id = this.load(Relaxed);
                this.store(next.load(Relaxed), Relaxed);
                next.store(id, Relaxed);
            }
        }
    }

    /// Enters `id` if there is room and `post` accepts its ticket.
    #[inline(always)]
    pub(super) fn enter<R>(
        &mut self,
        queue: usize,
        id: u64,
        post: impl FnOnce(Ticket) -> Result<R>,
    ) -> Result<R> {
        let journal = &*self.0;
        if journal.queue != queue {
            return Err(EINVAL);
        }
        let ticket = journal.posted.load(Relaxed).wrapping_add(1);
        if ticket > journal.limit.load(Acquire) {
            return Err(ENOMEM);
        }
        // INVARIANT: There is room, so the slot is free, and `&mut` makes us the only writer.
        journal.slot(ticket).store(id, Relaxed);
        let posted = post(ticket)?;
        journal.posted.store(ticket, Release);
        Ok(posted)
    }
}

/// The end of a journal that completions are made from. One thread at a time can use it.
pub struct Pending(Arc<Journal>, PhantomData<Cell<()>>);

impl Pending {
    /// The oldest request that has not been retired.
    #[inline]
    pub fn oldest(&self) -> Option<Ticket> {
        let retired = self.0.limit.load(Relaxed).wrapping_sub(self.0.depth);
        (retired != self.0.posted.load(Acquire)).then_some(retired.wrapping_add(1))
    }

    /// Retires `ticket` and all before it. Gives its id and its QP, if it completes into `cq`.
    /// The QP is null if it is being destroyed.
    #[inline(always)]
    pub(crate) fn retire(
        &self,
        ticket: Ticket,
        cq: *mut raw::ib_cq,
    ) -> Option<(u64, *mut raw::ib_qp)> {
        let journal = &*self.0;
        // The ticket that takes over this one's share of the depth.
        let heir = ticket.wrapping_add(journal.depth);
        if ticket > journal.posted.load(Acquire)
            || heir <= journal.limit.load(Relaxed)
            || journal.cq != cq.addr()
        {
            return None;
        }
        let id = journal.slot(ticket).load(Relaxed);
        // INVARIANT: The range only shrinks, and `Self` is not `Sync`, so nobody else shrinks it.
        journal.limit.store(heir, Release);
        Some((id, journal.qp.peek()))
    }
}
