// SPDX-License-Identifier: GPL-2.0

//! Lists of receive requests.

use super::{Pool, Posting, Sge, Ticket};
use core::marker::PhantomData;
use kernel::prelude::*;

/// The receives that a client is posting. Those that are left when the verb returns are refused.
///
/// # Invariants
///
/// `next` is null or starts a valid list, which does not change during `'a`, for `queue`.
pub struct ReceiveList<'a> {
    next: *const raw::ib_recv_wr,
    queue: usize,
    // Invariant, so that the lists of two calls cannot be exchanged.
    _call: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl ReceiveList<'_> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline]
    pub(crate) unsafe fn new(queue: usize, first: *const raw::ib_recv_wr) -> Self {
        // INVARIANT: By the safety requirement.
        Self {
            next: first,
            queue,
            _call: PhantomData,
        }
    }

    /// The buffers are valid until their request has been entered, which `enter` outlasts.
    #[inline(always)]
    fn each(&mut self, mut enter: impl FnMut(u64, *const [Sge]) -> Result) -> Result {
        while !self.next.is_null() {
            let request = self.next;
            // SAFETY: The list is valid by the type invariant. Both members of the union are 64
            // bits that the client has set. Once entered, the request may complete and be freed, so
            // all is read before.
            let (id, sges, next) = unsafe {
                (
                    *(*request).__bindgen_anon_1.wr_id,
                    super::sges((*request).sg_list, (*request).num_sge)?,
                    (*request).next,
                )
            };
            enter(id, sges)?;
            // INVARIANT: The rest of a valid list is valid.
            self.next = next;
        }
        Ok(())
    }

    /// Offers each request's buffers to `post`, until that or `journal` refuses one.
    #[inline(always)]
    pub fn post(
        &mut self,
        journal: &mut Posting,
        mut post: impl FnMut(Ticket, &[Sge]) -> Result,
    ) -> Result {
        let queue = self.queue;
        // SAFETY: The request is entered only after `post` has returned.
        self.each(|id, sges| journal.enter(queue, id, |ticket| post(ticket, unsafe { &*sges })))
    }

    /// As [`Self::post`], for an SRQ.
    #[inline(always)]
    pub fn post_shared(
        &mut self,
        pool: &Pool,
        mut post: impl FnMut(Ticket, &[Sge]) -> Result,
    ) -> Result {
        let queue = self.queue;
        // SAFETY: The request is entered only after `post` has returned.
        self.each(|id, sges| pool.enter(queue, id, |ticket| post(ticket, unsafe { &*sges })))
    }

    /// # Safety
    ///
    /// `refused` must be valid for a write.
    #[inline]
    pub(crate) unsafe fn finish(
        self,
        result: Result,
        refused: *mut *const raw::ib_recv_wr,
    ) -> c_int {
        // SAFETY: By the safety requirement.
        unsafe { super::finish(result, self.next, refused) }
    }
}
