// SPDX-License-Identifier: GPL-2.0

//! Lists of receive requests.

use super::{
    list::{self, QueueId, Request, Sge},
    pool::Pool,
    shadow::Producer,
};
use core::marker::PhantomData;
use kernel::prelude::*;

/// The receives that a client is posting. Those that are left when the verb returns are refused.
///
/// # Invariants
///
/// `next` is null or starts a valid list, which does not change during `'a`, for `queue`.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::wr::{Producer, RecvList};
/// fn post(requests: &mut RecvList<'_>, shadow: &mut Producer<usize>) -> Result {
///     requests.post(shadow, |_, sges| Ok(sges.len()))
/// }
/// ```
pub struct RecvList<'a> {
    next: *const raw::ib_recv_wr,
    queue: QueueId,
    // Invariant, so that the lists of two calls cannot be exchanged.
    _call: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl RecvList<'_> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline]
    pub(crate) unsafe fn new(queue: QueueId, first: *const raw::ib_recv_wr) -> Self {
        // INVARIANT: By the safety requirement.
        Self {
            next: first,
            queue,
            _call: PhantomData,
        }
    }

    /// `add` must not let a request complete, because the client may then free the list.
    #[inline(always)]
    fn each(&mut self, queue: QueueId, mut add: impl FnMut(u64, &[Sge]) -> Result) -> Result {
        if queue != self.queue {
            return Err(EINVAL);
        }
        // What is accepted may complete afterwards, and the client free the rest.
        self.queue = QueueId::NONE;
        while !self.next.is_null() {
            let wr = self.next;
            // SAFETY: The list is valid by the type invariant. Both members of the union are 64
            // bits that the client has set.
            unsafe {
                add(
                    *(*wr).__bindgen_anon_1.wr_id,
                    list::sges((*wr).sg_list, (*wr).num_sge)?,
                )?;
                // INVARIANT: The rest of a valid list is valid.
                self.next = (*wr).next;
            }
        }
        Ok(())
    }

    /// Offers each request's SGEs to `post`, until that refuses one or `shadow` is full. Those that
    /// it has accepted can complete once this has returned, so ring the doorbell after that.
    #[inline(always)]
    pub fn post<D: Copy>(
        &mut self,
        shadow: &mut Producer<D>,
        mut post: impl FnMut(&Producer<D>, &[Sge]) -> Result<D>,
    ) -> Result {
        let result = self.each(shadow.queue, |wr_id, sges| {
            shadow.stage(Request::receive(wr_id, sges), |shadow| post(shadow, sges))
        });
        shadow.commit();
        result
    }

    /// As [`Self::post`], for an SRQ. `post` also gets the request's tag.
    #[inline]
    pub fn post_srq<D>(
        &mut self,
        pool: &mut Pool<D>,
        mut post: impl FnMut(u64, &[Sge]) -> Result<D>,
    ) -> Result {
        self.each(pool.queue(), |wr_id, sges| {
            pool.add(Request::receive(wr_id, sges), |tag| post(tag, sges))
        })
    }

    /// # Safety
    ///
    /// `bad_wr` must be valid for a write.
    #[inline]
    pub(crate) unsafe fn finish(
        self,
        result: Result,
        bad_wr: *mut *const raw::ib_recv_wr,
    ) -> c_int {
        // SAFETY: By the safety requirement.
        unsafe { list::finish(result, self.next, bad_wr) }
    }
}
