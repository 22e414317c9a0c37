// SPDX-License-Identifier: GPL-2.0

//! Lists of send requests.

use super::{Posting, Sge, Ticket};
use crate::{ah::RawAh, mr::RawMr, Access, Driver};
use core::{marker::PhantomData, ptr, slice};
use kernel::prelude::*;

/// A place in the peer's memory.
#[derive(Clone, Copy)]
pub struct Remote {
    /// Its address under `key`.
    pub address: u64,
    /// The remote key of its region.
    pub key: u32,
}

/// What a send request does. Immediates are in network byte order.
#[allow(missing_docs)]
pub enum Operation<'a, T: Driver> {
    Send,
    SendWithImmediate(u32),
    SendWithInvalidate(u32),
    Write(Remote),
    WriteWithImmediate(Remote, u32),
    Read(Remote),
    /// A read that then invalidates the key of its buffer.
    ReadWithInvalidate(Remote),
    CompareSwap {
        target: Remote,
        compare: u64,
        swap: u64,
    },
    FetchAdd(Remote, u64),
    Invalidate(u32),
    /// A fast registration of the pages that were last set in `mr`.
    Register {
        mr: &'a T::Mr,
        key: u32,
        access: Access,
        address: u64,
        length: u64,
        page_size: u32,
    },
}

/// One request of a [`SendList`].
///
/// # Invariants
///
/// `request` starts a valid request during `'a`, of the C type that its opcode and `qp` call for.
pub struct Send<'a, T> {
    request: *const raw::ib_send_wr,
    qp: *mut raw::ib_qp,
    _list: PhantomData<&'a T>,
}

impl<'a, T: Driver> Send<'a, T> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline(always)]
    pub(super) unsafe fn new(request: *const raw::ib_send_wr, qp: *mut raw::ib_qp) -> Self {
        // INVARIANT: By the safety requirement.
        Self {
            request,
            qp,
            _list: PhantomData,
        }
    }

    /// `enum ib_send_flags`.
    #[inline]
    pub fn flags(&self) -> u32 {
        // SAFETY: The request is valid by the type invariant.
        unsafe { (*self.request).send_flags as u32 }
    }

    /// Whether it asks for a solicited event.
    pub fn is_solicited(&self) -> bool {
        self.flags() & raw::IB_SEND_SOLICITED as u32 != 0
    }

    /// Whether it asks for its data to be copied at once.
    #[inline]
    pub(super) fn is_inline(&self) -> bool {
        self.flags() & raw::IB_SEND_INLINE as u32 != 0
    }

    #[inline]
    fn opcode(&self) -> raw::ib_wr_opcode {
        // SAFETY: The request is valid by the type invariant.
        unsafe { (*self.request).opcode }
    }

    #[inline]
    pub(super) fn has_sges(&self) -> bool {
        !matches!(self.opcode(), raw::IB_WR_REG_MR | raw::IB_WR_LOCAL_INV)
    }

    /// Its buffers. Registering and invalidating have none.
    #[inline]
    pub fn sges(&self) -> Result<&'a [Sge]> {
        if !self.has_sges() {
            return Ok(&[]);
        }
        // SAFETY: The request is valid by the type invariant, and its opcode has buffers.
        unsafe { super::sges((*self.request).sg_list, (*self.request).num_sge) }
    }

    /// The data of a send or a write that the client wants copied at once.
    #[inline]
    pub fn inline_data(&self) -> Option<impl Iterator<Item = &'a [u8]>> {
        let sends_data = matches!(
            self.opcode(),
            raw::IB_WR_SEND
                | raw::IB_WR_SEND_WITH_IMM
                | raw::IB_WR_SEND_WITH_INV
                | raw::IB_WR_RDMA_WRITE
                | raw::IB_WR_RDMA_WRITE_WITH_IMM
        );
        if !self.is_inline() || !sends_data {
            return None;
        }
        let pieces = self.sges().ok()?.iter().filter(|sge| sge.length != 0);
        Some(pieces.map(|sge| {
            let start = ptr::with_exposed_provenance(sge.address as usize);
            // SAFETY: The buffers of a valid inline request are kernel memory, by virtual address.
            unsafe { slice::from_raw_parts(start, sge.length as usize) }
        }))
    }

    #[inline]
    fn is_datagram(&self) -> bool {
        // SAFETY: The QP is live while it is posted to, and its type does not change.
        unsafe { (*self.qp).qp_type == raw::IB_QPT_GSI }
    }

    /// What it does on a connected QP, or `EINVAL` if that is nothing known.
    #[inline(always)]
    pub fn operation(&self) -> Result<Operation<'a, T>> {
        if self.is_datagram() {
            return Err(EINVAL);
        }
        let request = self.request;
        // SAFETY: By the type invariant each arm casts to the request's real type, and reads only
        // what the client must set for that opcode. A region is one of this device.
        unsafe {
            let argument = || *(*request).ex.imm_data;
            let remote = || {
                let request = request.cast::<raw::ib_rdma_wr>();
                let (address, key) = ((*request).remote_addr, (*request).rkey);
                Remote { address, key }
            };
            let atomic = request.cast::<raw::ib_atomic_wr>();
            let target = || {
                let (address, key) = ((*atomic).remote_addr, (*atomic).rkey);
                Remote { address, key }
            };
            Ok(match self.opcode() {
                raw::IB_WR_SEND => Operation::Send,
                raw::IB_WR_SEND_WITH_IMM => Operation::SendWithImmediate(argument()),
                raw::IB_WR_SEND_WITH_INV => Operation::SendWithInvalidate(argument()),
                raw::IB_WR_RDMA_WRITE => Operation::Write(remote()),
                raw::IB_WR_RDMA_WRITE_WITH_IMM => {
                    Operation::WriteWithImmediate(remote(), argument())
                }
                raw::IB_WR_RDMA_READ => Operation::Read(remote()),
                raw::IB_WR_RDMA_READ_WITH_INV => Operation::ReadWithInvalidate(remote()),
                raw::IB_WR_ATOMIC_CMP_AND_SWP => Operation::CompareSwap {
                    target: target(),
                    compare: (*atomic).compare_add,
                    swap: (*atomic).swap,
                },
                raw::IB_WR_ATOMIC_FETCH_AND_ADD => {
                    Operation::FetchAdd(target(), (*atomic).compare_add)
                }
                raw::IB_WR_LOCAL_INV => Operation::Invalidate(argument()),
                raw::IB_WR_REG_MR => {
                    let request = request.cast::<raw::ib_reg_wr>();
                    let mr = (*request).mr;
                    Operation::Register {
                        mr: &RawMr::<T>::data(mr).data,
                        key: (*request).key,
                        access: Access::from_raw((*request).access),
                        address: (*mr).iova,
                        length: (*mr).length,
                        page_size: (*mr).page_size,
                    }
                }
                _ => return Err(EINVAL),
            })
        }
    }

    /// The address and the QP that a datagram goes to, or `EINVAL` if it is not a plain send.
    pub fn destination(&self) -> Result<(&'a T::Ah, u32)> {
        if !self.is_datagram() || self.opcode() != raw::IB_WR_SEND {
            return Err(EINVAL);
        }
        let request = self.request.cast::<raw::ib_ud_wr>();
        // SAFETY: By the type invariant that is its type, and the handle is one of this device.
        let (ah, qp) = unsafe { (RawAh::<T>::optional((*request).ah), (*request).remote_qpn) };
        Ok((ah.ok_or(EINVAL)?, qp))
    }
}

/// The sends that a client is posting. Those that are left when the verb returns are refused.
///
/// # Invariants
///
/// `next` is null or starts a valid list, which does not change during `'a`, for the live `qp` of
/// `T`.
pub struct SendList<'a, T> {
    next: *const raw::ib_send_wr,
    qp: *mut raw::ib_qp,
    // Invariant, so that the lists of two calls cannot be exchanged.
    _call: PhantomData<fn(&'a T) -> &'a T>,
}

impl<T: Driver> SendList<'_, T> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline]
    pub(crate) unsafe fn new(qp: *mut raw::ib_qp, first: *const raw::ib_send_wr) -> Self {
        // INVARIANT: By the safety requirement.
        Self {
            next: first,
            qp,
            _call: PhantomData,
        }
    }

    /// Offers each request to `post`, until that or `journal` refuses one.
    #[inline(always)]
    pub fn post(
        &mut self,
        journal: &mut Posting,
        mut post: impl FnMut(Ticket, Send<'_, T>) -> Result,
    ) -> Result {
        while !self.next.is_null() {
            // SAFETY: The list is valid by the type invariant. Both members of the union are 64
            // bits that the client has set.
            let (id, next) = unsafe { (*(*self.next).__bindgen_anon_1.wr_id, (*self.next).next) };
            // SAFETY: It is a request of a valid list.
            let request = unsafe { Send::new(self.next, self.qp) };
            journal.enter(
                super::send_queue(self.qp),
                id,
                #[inline(always)]
                |ticket| post(ticket, request),
            )?;
            // INVARIANT: The rest of a valid list is valid.
            self.next = next;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `refused` must be valid for a write.
    #[inline]
    pub(crate) unsafe fn finish(
        self,
        result: Result,
        refused: *mut *const raw::ib_send_wr,
    ) -> c_int {
        // SAFETY: By the safety requirement.
        unsafe { super::finish(result, self.next, refused) }
    }
}
