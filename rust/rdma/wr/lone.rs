// SPDX-License-Identifier: GPL-2.0

//! The commonest list: one request with one buffer.

use super::{Posting, Send, Sge, Ticket};
use core::marker::PhantomData;
use kernel::prelude::*;

/// A list of one request, which has one buffer and no inline data. The driver may post it by a short
/// way. If it does not, it is offered the list in the usual way.
///
/// # Invariants
///
/// `id` and `sges` point to the fields of a valid request for `queue`, which does not change during
/// `'a`, and which has one buffer.
pub struct Lone<'a, R> {
    request: R,
    // Read only when they are needed, which keeps registers free across the driver's lock.
    id: *const u64,
    sges: *const *mut raw::ib_sge,
    queue: usize,
    posted: bool,
    // Invariant, so that the requests of two calls cannot be exchanged.
    _call: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl Lone<'_, ()> {
    /// # Safety
    ///
    /// `first` must be null or start a valid list for `qp`, which does not change meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn receive(
        qp: *mut raw::ib_qp,
        first: *const raw::ib_recv_wr,
    ) -> Option<Self> {
        // SAFETY: By the safety requirement.
        let request = unsafe { first.as_ref() }?;
        // INVARIANT: By the safety requirement and the condition.
        (request.next.is_null() && request.num_sge == 1).then(|| Self {
            request: (),
            id: (&raw const request.__bindgen_anon_1).cast(),
            sges: &request.sg_list,
            queue: super::receive_queue(qp),
            posted: false,
            _call: PhantomData,
        })
    }

    /// Offers the buffer to `post`, unless it has been posted or `journal` refuses it.
    #[inline(always)]
    pub fn post<P>(
        &mut self,
        journal: &mut Posting,
        post: impl FnOnce(Ticket, &Sge) -> Option<P>,
    ) -> Option<P> {
        self.offer(
            journal,
            #[inline(always)]
            |ticket, (), sge| post(ticket, sge),
        )
    }
}

impl<'a, T: crate::Driver> Lone<'a, Send<'a, T>> {
    /// # Safety
    ///
    /// `first` must be null or start a valid list for `qp`, a live QP of `T`, during `'a`.
    #[inline(always)]
    pub(crate) unsafe fn send(qp: *mut raw::ib_qp, first: *const raw::ib_send_wr) -> Option<Self> {
        // SAFETY: By the safety requirement.
        unsafe {
            if first.is_null() || !(*first).next.is_null() {
                return None;
            }
            let request = Send::new(first, qp);
            // INVARIANT: By the safety requirement and the condition.
            (request.has_sges() && (*first).num_sge == 1 && !request.is_inline()).then(|| Self {
                request,
                id: (&raw const (*first).__bindgen_anon_1).cast(),
                sges: &raw const (*first).sg_list,
                queue: super::send_queue(qp),
                posted: false,
                _call: PhantomData,
            })
        }
    }
}

impl<T> Lone<'_, Send<'_, T>> {
    /// Offers the request to `post`, unless it has been posted or `journal` refuses it. It may
    /// complete and be freed as soon as `post` returns, so nothing of it can be kept.
    #[inline(always)]
    pub fn post<P>(
        &mut self,
        journal: &mut Posting,
        post: impl FnOnce(Ticket, &Send<'_, T>, &Sge) -> Option<P>,
    ) -> Option<P> {
        self.offer(journal, post)
    }
}

impl<R> Lone<'_, R> {
    #[inline(always)]
    fn offer<P>(
        &mut self,
        journal: &mut Posting,
        post: impl FnOnce(Ticket, &R, &Sge) -> Option<P>,
    ) -> Option<P> {
        if self.posted {
            return None;
        }
        // SAFETY: By the type invariant.
        let (id, sge) = unsafe { (*self.id, Sge::read(*self.sges)) };
        let posted = journal.enter(
            self.queue,
            id,
            #[inline(always)]
            |ticket| post(ticket, &self.request, &sge).ok_or(EINVAL),
        );
        self.posted = posted.is_ok();
        posted.ok()
    }

    #[inline(always)]
    pub(crate) fn is_posted(&self) -> bool {
        self.posted
    }
}
