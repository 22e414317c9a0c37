// SPDX-License-Identifier: GPL-2.0

//! The requests on an SRQ, which complete in any order and into any of several CQs.

use super::list::{QueueId, Request};
use crate::handle::Handle;
use kernel::prelude::*;

/// A tag has its slot in the lower half, and in the upper one how often that has been used.
const NEXT_USE: u64 = 1 << u32::BITS;

struct Slot<D> {
    tag: u64,
    request: Option<(Request, D)>,
}

/// The outstanding requests of an SRQ, each with the driver's data `D`.
///
/// Each has a *tag*: a plain number that the driver may keep anywhere, even in the adapter. A wrong
/// or repeated tag makes no completion.
///
/// # Invariants
///
/// Each request in `slots` was posted to `srq`, and has not completed.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::wr::{Pool, RecvList};
/// fn post(pool: &mut Pool<()>, requests: &mut RecvList<'_>, to_adapter: fn(u64)) -> Result {
///     requests.post_srq(pool, |tag, _sges| Ok(to_adapter(tag)))
/// }
/// ```
pub struct Pool<D> {
    slots: KVVec<Slot<D>>,
    free: KVVec<u32>,
    srq: Handle<raw::ib_srq>,
}

impl<D> Pool<D> {
    /// A pool for up to `depth` requests of the kernel client's SRQ that `srq` leads to.
    pub fn new(srq: Handle<raw::ib_srq>, depth: u32) -> Result<Self> {
        let mut slots = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        let mut free = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        for index in 0..depth {
            let (tag, request) = (index.into(), None);
            slots.push(Slot { tag, request }, GFP_KERNEL)?;
            free.push(index, GFP_KERNEL)?;
        }
        // INVARIANT: It is empty.
        Ok(Self { slots, free, srq })
    }

    #[inline]
    pub(super) fn queue(&self) -> QueueId {
        QueueId::srq(self.srq.peek())
    }

    /// Adds a request if there is room and `post` accepts it.
    #[inline(always)]
    pub(super) fn add(&mut self, request: Request, post: impl FnOnce(u64) -> Result<D>) -> Result {
        let index = *self.free.last().ok_or(ENOMEM)?;
        let slot = self.slots.get_mut(index as usize).ok_or(ENOMEM)?;
        slot.tag = slot.tag.wrapping_add(NEXT_USE);
        slot.request = Some((request, post(slot.tag)?));
        self.free.pop();
        Ok(())
    }

    /// The data of the outstanding request with that tag.
    pub fn get(&self, tag: u64) -> Option<&D> {
        let slot = self
            .slots
            .get(tag as u32 as usize)
            .filter(|slot| slot.tag == tag)?;
        slot.request.as_ref().map(|(_, data)| data)
    }

    /// Retires a request. Gives it and the QP, if that is in use, uses this SRQ and completes
    /// into `cq`.
    #[inline]
    pub(crate) fn retire(
        &mut self,
        tag: u64,
        qp: &SrqQp,
        cq: *mut raw::ib_cq,
    ) -> Option<(Request, *mut raw::ib_qp)> {
        let (srq, live_qp) = (self.srq.peek(), qp.qp.peek());
        if srq.is_null() || live_qp.is_null() || (qp.srq, qp.cq) != (srq.addr(), cq.addr()) {
            return None;
        }
        // Its creation may yet fail, and then nobody waits for its completions.
        if !qp.qp.is_in_use() {
            return None;
        }
        let slot = self
            .slots
            .get_mut(tag as u32 as usize)
            .filter(|slot| slot.tag == tag)?;
        let (request, _) = slot.request.take()?;
        self.free.push_within_capacity(tag as u32).ok();
        Some((request, live_qp))
    }
}

/// A QP that takes its receives from an SRQ, as its completions name it.
///
/// # Invariants
///
/// While `qp` is live, `srq` and `cq` are the addresses of its SRQ and of its receive CQ.
///
/// # Examples
///
/// ```
/// # use rdma::{wc::{self, Completion, Completions, Status}, wr::{Pool, SrqQp}};
/// fn received(completions: &mut Completions<'_>, pool: &mut Pool<()>, tag: u64, qp: &SrqQp) -> bool {
///     completions.complete_srq(pool, tag, qp, Completion::new(Status::SUCCESS, wc::RECV))
/// }
/// ```
pub struct SrqQp {
    pub(crate) qp: Handle<raw::ib_qp>,
    pub(crate) srq: usize,
    pub(crate) cq: usize,
}
