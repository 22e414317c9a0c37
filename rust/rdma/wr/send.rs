// SPDX-License-Identifier: GPL-2.0

//! Lists of send requests.

use super::{
    list::{self, QueueId, Sge},
    shadow::Producer,
};
use crate::{ah::RawAh, mr::RawMr, Access, Driver};
use core::{marker::PhantomData, ptr};
use kernel::prelude::*;

/// A place in the peer's memory.
///
/// # Examples
///
/// ```
/// # use rdma::wr::Remote;
/// fn is_aligned_for_atomics(target: Remote) -> bool {
///     target.addr % 8 == 0
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Remote {
    /// Its address under `rkey`.
    pub addr: u64,
    /// The remote key of its region.
    pub rkey: u32,
}

/// What a send request does: `enum ib_wr_opcode`, with the operands. Immediates are in network byte
/// order.
///
/// # Examples
///
/// ```
/// # use rdma::{wr::Operation, Driver};
/// fn needs_a_receive<T: Driver>(operation: &Operation<'_, T>) -> bool {
///     use Operation::*;
///     matches!(operation, Send | SendWithImm(_) | SendWithInv(_) | RdmaWriteWithImm(..))
/// }
/// ```
#[allow(missing_docs)]
pub enum Operation<'a, T: Driver> {
    Send,
    SendWithImm(u32),
    SendWithInv(u32),
    RdmaWrite(Remote),
    RdmaWriteWithImm(Remote, u32),
    RdmaRead(Remote),
    /// A read that then invalidates the key of its buffer.
    RdmaReadWithInv(Remote),
    CompareSwap {
        target: Remote,
        compare: u64,
        swap: u64,
    },
    FetchAdd(Remote, u64),
    LocalInv(u32),
    /// A fast registration of the pages that were last set in `mr`.
    RegMr {
        mr: &'a T::Mr,
        key: u32,
        access: Access,
        iova: u64,
        length: u64,
        page_size: u32,
    },
}

/// One request of a [`SendList`].
///
/// # Invariants
///
/// `wr` starts a valid request during `'a`, of the C type that its opcode and the live `qp` call for.
///
/// # Examples
///
/// ```
/// # use rdma::{wr::SendWr, Driver};
/// fn inline_bytes<T: Driver>(wr: &SendWr<'_, T>) -> usize {
///     wr.inline_data().map_or(0, |pieces| pieces.map(<[u8]>::len).sum())
/// }
/// ```
pub struct SendWr<'a, T> {
    wr: *const raw::ib_send_wr,
    qp: *mut raw::ib_qp,
    // Invariant in `T`, since a subtype can be another driver with other objects.
    _list: PhantomData<&'a fn(T) -> T>,
}

impl<'a, T: Driver> SendWr<'a, T> {
    /// `enum ib_send_flags`.
    #[inline]
    pub fn send_flags(&self) -> u32 {
        // SAFETY: The request is valid by the type invariant.
        unsafe { (*self.wr).send_flags as u32 }
    }

    /// Whether it asks for a solicited event.
    pub fn is_solicited(&self) -> bool {
        self.send_flags() & raw::IB_SEND_SOLICITED as u32 != 0
    }

    #[inline]
    fn opcode(&self) -> raw::ib_wr_opcode {
        // SAFETY: The request is valid by the type invariant.
        unsafe { (*self.wr).opcode }
    }

    /// Its buffers. Registering and invalidating have none.
    #[inline]
    pub fn sges(&self) -> Result<&'a [Sge]> {
        if matches!(self.opcode(), raw::IB_WR_REG_MR | raw::IB_WR_LOCAL_INV) {
            return Ok(&[]);
        }
        // SAFETY: The request is valid by the type invariant, and its opcode has buffers.
        unsafe { list::sges((*self.wr).sg_list, (*self.wr).num_sge) }
    }

    /// The data of a send or a write that the client wants copied at once.
    #[inline]
    pub fn inline_data(&self) -> Option<impl Iterator<Item = &'a [u8]> + Clone> {
        let is_inline = self.send_flags() & raw::IB_SEND_INLINE as u32 != 0
            && matches!(
                self.opcode(),
                raw::IB_WR_SEND
                    | raw::IB_WR_SEND_WITH_IMM
                    | raw::IB_WR_SEND_WITH_INV
                    | raw::IB_WR_RDMA_WRITE
                    | raw::IB_WR_RDMA_WRITE_WITH_IMM
            );
        let sges = is_inline.then(|| self.sges().ok())??;
        Some(sges.iter().filter(|sge| sge.length != 0).map(|sge| {
            let start = ptr::with_exposed_provenance(sge.addr as usize);
            // SAFETY: The buffers of a valid inline request are kernel memory, by virtual address.
            unsafe { core::slice::from_raw_parts(start, sge.length as usize) }
        }))
    }

    /// What it does, or `EINVAL` if that is nothing known.
    #[inline(always)]
    pub fn operation(&self) -> Result<Operation<'a, T>> {
        let wr = self.wr;
        // SAFETY: By the type invariant each arm casts to the request's real type, and reads only
        // what the client must set for that opcode. A region is one of this device.
        unsafe {
            let imm_or_key = || *(*wr).ex.imm_data;
            let remote = || {
                let wr = wr.cast::<raw::ib_rdma_wr>();
                let (addr, rkey) = ((*wr).remote_addr, (*wr).rkey);
                Remote { addr, rkey }
            };
            let atomic = wr.cast::<raw::ib_atomic_wr>();
            let target = || {
                let (addr, rkey) = ((*atomic).remote_addr, (*atomic).rkey);
                Remote { addr, rkey }
            };
            Ok(match self.opcode() {
                raw::IB_WR_SEND => Operation::Send,
                raw::IB_WR_SEND_WITH_IMM => Operation::SendWithImm(imm_or_key()),
                raw::IB_WR_SEND_WITH_INV => Operation::SendWithInv(imm_or_key()),
                raw::IB_WR_RDMA_WRITE => Operation::RdmaWrite(remote()),
                raw::IB_WR_RDMA_WRITE_WITH_IMM => {
                    Operation::RdmaWriteWithImm(remote(), imm_or_key())
                }
                raw::IB_WR_RDMA_READ => Operation::RdmaRead(remote()),
                raw::IB_WR_RDMA_READ_WITH_INV => Operation::RdmaReadWithInv(remote()),
                raw::IB_WR_ATOMIC_CMP_AND_SWP => Operation::CompareSwap {
                    target: target(),
                    compare: (*atomic).compare_add,
                    swap: (*atomic).swap,
                },
                raw::IB_WR_ATOMIC_FETCH_AND_ADD => {
                    Operation::FetchAdd(target(), (*atomic).compare_add)
                }
                raw::IB_WR_LOCAL_INV => Operation::LocalInv(imm_or_key()),
                raw::IB_WR_REG_MR => {
                    let wr = wr.cast::<raw::ib_reg_wr>();
                    let mr = (*wr).mr;
                    Operation::RegMr {
                        mr: &RawMr::<T>::data(mr).data,
                        key: (*wr).key,
                        access: Access::from_raw((*wr).access),
                        iova: (*mr).iova,
                        length: (*mr).length,
                        page_size: (*mr).page_size,
                    }
                }
                _ => return Err(EINVAL),
            })
        }
    }

    /// Where a datagram goes: its address handle, QP number and Q_Key. `EINVAL` if it is none.
    pub fn destination(&self) -> Result<(&'a T::Ah, u32, u32)> {
        // SAFETY: The QP is live by the type invariant, and its type does not change.
        let qp_type = unsafe { (*self.qp).qp_type };
        if !matches!(qp_type, raw::IB_QPT_GSI | raw::IB_QPT_UD)
            || !matches!(self.opcode(), raw::IB_WR_SEND | raw::IB_WR_SEND_WITH_IMM)
        {
            return Err(EINVAL);
        }
        let wr = self.wr.cast::<raw::ib_ud_wr>();
        // SAFETY: By the type invariant that is its type, and the handle is one of this device.
        unsafe {
            let ah = RawAh::<T>::optional((*wr).ah).ok_or(EINVAL)?;
            Ok((ah, (*wr).remote_qpn, (*wr).remote_qkey))
        }
    }
}

/// The sends that a client is posting. Those that are left when the verb returns are refused.
///
/// # Invariants
///
/// `next` is null or starts a valid list, which does not change during `'a`, for the live `qp` of
/// `T`.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{wr::{Producer, SendList}, Driver};
/// fn post<T: Driver>(requests: &mut SendList<'_, T>, shadow: &mut Producer<u32>) -> Result {
///     requests.post(shadow, |_, wr| wr.operation().map(|_| wr.send_flags()))
/// }
/// ```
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

    /// Offers each request to `post`, until that refuses one or `shadow` is full. Those that it has
    /// accepted can complete once this has returned, so ring the doorbell after that.
    #[inline(always)]
    pub fn post<D: Copy>(
        &mut self,
        shadow: &mut Producer<D>,
        mut post: impl FnMut(&Producer<D>, SendWr<'_, T>) -> Result<D>,
    ) -> Result {
        if shadow.queue != QueueId::sq(self.qp) {
            return Err(EINVAL);
        }
        let mut result = Ok(());
        while !self.next.is_null() {
            let (wr, qp, _list) = (self.next, self.qp, PhantomData);
            // SAFETY: The list is valid by the type invariant. Both members of the union are 64
            // bits that the client has set.
            let (wr_id, opcode) = unsafe { (*(*wr).__bindgen_anon_1.wr_id, (*wr).opcode) };
            // INVARIANT: It is a request of a valid list, and cannot complete before the commit.
            result = shadow.stage(
                list::Request::send(wr_id, opcode),
                #[inline(always)]
                |shadow| post(shadow, SendWr { wr, qp, _list }),
            );
            if result.is_err() {
                // What was accepted may now complete, and the client free the rest. No queue has this QP.
                self.qp = core::ptr::null_mut();
                break;
            }
            // SAFETY: The request is still valid.
            // INVARIANT: The rest of a valid list is valid.
            self.next = unsafe { (*wr).next };
        }
        shadow.commit();
        result
    }

    /// # Safety
    ///
    /// `bad_wr` must be valid for a write.
    #[inline]
    pub(crate) unsafe fn finish(
        self,
        result: Result,
        bad_wr: *mut *const raw::ib_send_wr,
    ) -> c_int {
        // SAFETY: By the safety requirement.
        unsafe { list::finish(result, self.next, bad_wr) }
    }
}
