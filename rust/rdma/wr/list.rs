// SPDX-License-Identifier: GPL-2.0

//! What lists of sends and of receives have in common.

use kernel::prelude::*;

/// A buffer of a request: `struct ib_sge`.
///
/// # Examples
///
/// ```
/// # use rdma::wr::Sge;
/// fn bytes(sges: &[Sge]) -> u64 {
///     sges.iter().map(|sge| u64::from(sge.length)).sum()
/// }
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sge {
    /// Its address under `lkey`.
    pub addr: u64,
    /// Its length in bytes.
    pub length: u32,
    /// The local key of its region.
    pub lkey: u32,
}

static_assert!(size_of::<Sge>() == size_of::<raw::ib_sge>());

/// # Safety
///
/// `list` must point to `count` SGEs that do not change during `'a`, if `count` is positive.
#[inline]
pub(super) unsafe fn sges<'a>(list: *const raw::ib_sge, count: c_int) -> Result<&'a [Sge]> {
    match count {
        // SAFETY: By the safety requirement, and `Sge` has the layout of `ib_sge`.
        1.. => Ok(unsafe { core::slice::from_raw_parts(list.cast(), count as usize) }),
        0 => Ok(&[]),
        _ => Err(EINVAL),
    }
}

/// Tells a client how posting ended, given the first request that was not posted.
///
/// # Safety
///
/// `bad_wr` must be valid for a write.
#[inline]
pub(super) unsafe fn finish<W>(result: Result, rest: *const W, bad_wr: *mut *const W) -> c_int {
    if rest.is_null() {
        return 0;
    }
    // SAFETY: By the safety requirement.
    unsafe { bad_wr.write(rest) };
    result.err().unwrap_or(EINVAL).to_errno()
}

/// A number that no other live work queue has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueueId(usize);

impl QueueId {
    /// No queue has it, not even one that has been destroyed.
    pub(crate) const NONE: Self = Self(usize::MAX);

    #[inline]
    pub(crate) fn sq(qp: *mut raw::ib_qp) -> Self {
        Self(qp.addr() | 1)
    }

    #[inline]
    pub(crate) fn rq(qp: *mut raw::ib_qp) -> Self {
        Self(qp.addr())
    }

    #[inline]
    pub(crate) fn srq(srq: *mut raw::ib_srq) -> Self {
        Self(srq.addr())
    }
}

/// What is kept of a request until it completes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
    pub(crate) wr_id: u64,
    /// The most bytes that it can have received.
    pub(crate) room: u32,
    /// A send's `enum ib_wr_opcode`, or [`Self::RECEIVE`].
    opcode: u32,
}

impl Request {
    const RECEIVE: u32 = u32::MAX;

    #[inline]
    pub(super) fn send(wr_id: u64, opcode: u32) -> Self {
        Self {
            wr_id,
            room: u32::MAX,
            opcode,
        }
    }

    #[inline(always)]
    pub(super) fn receive(wr_id: u64, sges: &[Sge]) -> Self {
        let room = sges
            .iter()
            .fold(0u64, |sum, sge| sum.wrapping_add(sge.length.into()));
        Self {
            wr_id,
            room: room.try_into().unwrap_or(u32::MAX),
            opcode: Self::RECEIVE,
        }
    }

    /// The opcode of its completion, by which clients choose what type `wr_id` points to. The driver's
    /// `claim` counts only where the request leaves a choice.
    #[inline]
    pub(crate) fn wc_opcode(self, claim: u32) -> u32 {
        match self.opcode {
            Self::RECEIVE if claim == raw::IB_WC_RECV_RDMA_WITH_IMM => claim,
            Self::RECEIVE => raw::IB_WC_RECV,
            raw::IB_WR_SEND | raw::IB_WR_SEND_WITH_IMM | raw::IB_WR_SEND_WITH_INV => {
                raw::IB_WC_SEND
            }
            raw::IB_WR_RDMA_WRITE | raw::IB_WR_RDMA_WRITE_WITH_IMM => raw::IB_WC_RDMA_WRITE,
            raw::IB_WR_RDMA_READ | raw::IB_WR_RDMA_READ_WITH_INV => raw::IB_WC_RDMA_READ,
            raw::IB_WR_ATOMIC_CMP_AND_SWP => raw::IB_WC_COMP_SWAP,
            raw::IB_WR_ATOMIC_FETCH_AND_ADD => raw::IB_WC_FETCH_ADD,
            raw::IB_WR_LOCAL_INV => raw::IB_WC_LOCAL_INV,
            raw::IB_WR_REG_MR => raw::IB_WC_REG_MR,
            _ => claim & !raw::IB_WC_RECV,
        }
    }
}
