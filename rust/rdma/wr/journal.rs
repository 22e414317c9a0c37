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
/// Each ticket in `retired..posted` has its own slot in `ids`, whose length is `mask + 1`. That
/// holds the id of a request that was posted to `queue` and has not completed. While `qp` is live,
/// `queue` is one of its queues, and completes into the CQ at address `cq`.
struct Journal {
    ids: KVVec<AtomicU64>,
    mask: usize,
    depth: u64,
    posted: AtomicU64,
    retired: AtomicU64,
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
        retired: AtomicU64::new(0),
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
        let ticket = journal.posted.load(Relaxed);
        if ticket.wrapping_sub(journal.retired.load(Acquire)) >= journal.depth {
            return Err(ENOMEM);
        }
        // INVARIANT: There is room, so the slot is free, and `&mut` makes us the only writer.
        journal.slot(ticket).store(id, Relaxed);
        let posted = post(ticket)?;
        journal.posted.store(ticket.wrapping_add(1), Release);
        Ok(posted)
    }
}

/// The end of a journal that completions are made from. One thread at a time can use it.
pub struct Pending(Arc<Journal>, PhantomData<Cell<()>>);

impl Pending {
    /// The oldest request that has not been retired.
    #[inline]
    pub fn oldest(&self) -> Option<Ticket> {
        let retired = self.0.retired.load(Relaxed);
        (retired != self.0.posted.load(Acquire)).then_some(retired)
    }

    /// Retires all requests without completing them.
    pub fn forget_all(&self) {
        // INVARIANT: The range becomes empty.
        self.0.retired.store(self.0.posted.load(Acquire), Release);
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
        let pending = journal.retired.load(Relaxed)..journal.posted.load(Acquire);
        if !pending.contains(&ticket) || journal.cq != cq.addr() {
            return None;
        }
        let id = journal.slot(ticket).load(Relaxed);
        // INVARIANT: The range only shrinks, and `Self` is not `Sync`, so nobody else shrinks it.
        journal.retired.store(ticket.wrapping_add(1), Release);
        Some((id, journal.qp.peek()))
    }
}
