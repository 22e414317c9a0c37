// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting lists of work requests: `ibv_post_send`, `ibv_post_recv` and `ibv_post_srq_recv`.

use core::ffi::c_int;
use core::slice;

use hsi::limits::{MAX_INLINE, MAX_SGES};
use hsi::{Access, Atomic, Binding, Operation, Remote, Request, Sge};

use crate::error::require;
use crate::qp::QpObject;
use crate::srq::SrqObject;
use crate::{Errno, Lock, Provider, Result};

/// The provider's send queue. Its methods are called under the queue's lock.
///
/// Those that post stage one request, or fail and leave the queue as it was.
pub trait SendQueue: Send + 'static {
    /// Whether the QP's state allows posting.
    fn is_open(&self) -> bool;
    /// Stages a send, a write or a read of one buffer, if that is quickly done. If not, the request
    /// is offered to [`transfer`](Self::transfer).
    fn quick(&mut self, request: Request, operation: Operation, sge: Sge) -> bool;
    /// Stages a send, a write or a read.
    fn transfer(
        &mut self,
        request: Request,
        operation: Operation,
        sges: impl ExactSizeIterator<Item = Sge> + Clone,
    ) -> Result;
    /// Stages a send or a write of inline data.
    fn inline(&mut self, request: Request, operation: Operation, data: &[u8]) -> Result;
    /// Stages a send or a write of inline data in pieces.
    fn inline_list<'a>(
        &mut self,
        request: Request,
        operation: Operation,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result;
    /// Stages an atomic operation.
    fn atomic(
        &mut self,
        request: Request,
        atomic: Atomic,
        target: Remote,
        sges: impl Iterator<Item = Sge>,
    ) -> Result;
    /// Stages the invalidation of a local key.
    fn invalidate(&mut self, request: Request, key: u32) -> Result;
    /// Stages the bind of a type 2 window.
    fn bind(&mut self, request: Request, binding: Binding) -> Result;
    /// Names the remote SRQ of the transfer or atomic operation that was staged last.
    fn set_xrc_srq(&mut self, number: u32);
    /// Hands the staged requests to the adapter.
    fn commit(&mut self);
    /// Forgets the staged requests.
    fn abort(&mut self);
}

/// The provider's receive queue, shared or not. It is used as a [`SendQueue`] is.
pub trait ReceiveQueue: Send + 'static {
    /// Whether the QP's state allows posting.
    fn is_open(&self) -> bool;
    /// Stages a receive into one buffer, if that is quickly done.
    fn quick(&mut self, id: u64, sge: Sge) -> bool;
    /// Stages a receive.
    fn post(&mut self, id: u64, sges: impl ExactSizeIterator<Item = Sge>) -> Result;
    /// Hands the staged requests to the adapter.
    fn commit(&mut self);
}

#[inline(always)]
pub(crate) fn sge(sge: &sys::ibv_sge) -> Sge {
    Sge {
        address: sge.addr,
        length: sge.length,
        key: sge.lkey,
    }
}

/// The program's array. More than `limit` items are refused before any is touched, and so is a
/// negative count.
///
/// # Safety
///
/// If `count` is from 1 to `limit`, that many items at `start` must be valid during `'a`.
#[inline(always)]
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, limit: u32) -> Result<&'a [T]> {
    require(count <= limit as usize, Errno::INVALID)?;
    if count == 0 {
        // The pointer may then be null.
        return Ok(&[]);
    }
    // SAFETY: The caller's promise.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// Stages inline data, given the address and the length of each piece.
///
/// # Safety
///
/// If the pieces are within the limit on inline data, they must be readable.
#[inline(always)]
pub(crate) unsafe fn inline<T>(
    queue: &mut impl SendQueue,
    request: Request,
    operation: Operation,
    pieces: &[T],
    range: impl Fn(&T) -> (*const u8, usize),
) -> Result {
    // SAFETY: The caller's promise.
    let bytes = |piece| unsafe { array(range(piece).0, range(piece).1, MAX_INLINE) };
    if let [piece] = pieces {
        return queue.inline(request, operation, bytes(piece)?);
    }
    let total = pieces
        .iter()
        .fold(0usize, |total, piece| total.saturating_add(range(piece).1));
    require(total <= MAX_INLINE as usize, Errno::INVALID)?;
    queue.inline_list(request, operation, pieces.iter().flat_map(bytes))
}

/// # Safety
///
/// The window and the region must be null or live.
pub(crate) unsafe fn binding(
    mw: *mut sys::ibv_mw,
    key: u32,
    info: &sys::ibv_mw_bind_info,
) -> Result<Binding> {
    // SAFETY: The caller's promise.
    let (mw, mr) = unsafe { mw.as_ref().zip(info.mr.as_ref()) }.ok_or(Errno::INVALID)?;
    // Only the lowest byte of a key is the program's to choose.
    require(
        mw.type_ == sys::IBV_MW_TYPE_2 && (key ^ mw.rkey) >> 8 == 0,
        Errno::INVALID,
    )?;
    Ok(Binding {
        key,
        access: Access(info.mw_access_flags),
        address: info.addr,
        length: info.length,
        region: mr.lkey,
    })
}

pub(crate) fn install<P: Provider>(operations: &mut sys::verbs_context_ops) {
    operations.post_send = Some(post_send::<P>);
    operations.post_recv = Some(post_recv::<P>);
    operations.post_srq_recv = Some(post_srq_recv::<P>);
}

/// A `struct ibv_send_wr`. Only the fields that its opcode uses are read, because a program need
/// not initialize the others, and an old one's struct lacks the last of them.
///
/// # Invariants
///
/// The request, and what it points to, is valid under the verbs contract.
#[derive(Clone, Copy)]
struct SendWr(*mut sys::ibv_send_wr);

impl SendWr {
    #[inline(always)]
    fn request(self, xrc: bool) -> Request {
        // SAFETY: By the invariant.
        unsafe {
            let xrc_srq = if xrc {
                (*self.0).qp_type.xrc.remote_srqn
            } else {
                0
            };
            Request {
                id: (*self.0).wr_id,
                flags: (*self.0).send_flags,
                xrc_srq,
            }
        }
    }

    /// # Safety
    ///
    /// It must be an RDMA write or read.
    #[inline(always)]
    unsafe fn remote(self) -> Remote {
        // SAFETY: By the invariant, and the caller knows that this member of the union is set.
        unsafe {
            Remote {
                address: (*self.0).wr.rdma.remote_addr,
                key: (*self.0).wr.rdma.rkey,
            }
        }
    }

    /// The operation, if it is a send, a write or a read.
    #[inline(always)]
    fn operation(self) -> Option<Operation> {
        let wr = self.0;
        // SAFETY: By the invariant, and the opcode says which members of the unions are set.
        unsafe {
            let remote = || self.remote();
            let argument = || (*wr).__bindgen_anon_1.imm_data;
            Some(match (*wr).opcode {
                sys::IBV_WR_RDMA_WRITE => Operation::write(remote()),
                sys::IBV_WR_RDMA_WRITE_WITH_IMM => Operation::write_immediate(remote(), argument()),
                sys::IBV_WR_SEND => Operation::send(),
                sys::IBV_WR_SEND_WITH_IMM => Operation::send_immediate(argument()),
                sys::IBV_WR_SEND_WITH_INV => Operation::send_invalidate(argument()),
                sys::IBV_WR_RDMA_READ => Operation::read(remote()),
                _ => return None,
            })
        }
    }

    /// Stages a plain write, send or read of one buffer on an RC QP, if the queue can do so quickly.
    #[inline(always)]
    fn quick(self, queue: &mut impl SendQueue) -> bool {
        let wr = self.0;
        // SAFETY: By the invariant.
        unsafe {
            if (*wr).num_sge != 1 || (*wr).send_flags >= sys::IBV_SEND_INLINE {
                return false;
            }
            // Each arm gets a copy of the code, in which the operation is a constant.
            let (request, sge) = (self.request(false), sge(&*(*wr).sg_list));
            if (*wr).opcode == sys::IBV_WR_RDMA_WRITE {
                return queue.quick(request, Operation::write(self.remote()), sge);
            }
            match (*wr).opcode {
                sys::IBV_WR_SEND => queue.quick(request, Operation::send(), sge),
                sys::IBV_WR_RDMA_READ => queue.quick(request, Operation::read(self.remote()), sge),
                _ => false,
            }
        }
    }

    /// Stages any request.
    #[inline(never)]
    fn stage(self, queue: &mut impl SendQueue, xrc: bool) -> Result {
        let (wr, request) = (self.0, self.request(xrc));
        // SAFETY: By the invariant, and the opcode says which members of the unions are set.
        unsafe {
            let sges = || array((*wr).sg_list, (*wr).num_sge as usize, MAX_SGES);
            if let Some(operation) = self.operation() {
                return if request.flags & sys::IBV_SEND_INLINE != 0 && operation.can_be_inline() {
                    inline(queue, request, operation, sges()?, |sge| {
                        (sge.addr as *const u8, sge.length as usize)
                    })
                } else {
                    queue.transfer(request, operation, sges()?.iter().map(sge))
                };
            }
            let operands = &raw const (*wr).wr.atomic;
            let atomic = match (*wr).opcode {
                sys::IBV_WR_ATOMIC_CMP_AND_SWP => Atomic::CompareSwap {
                    compare: (*operands).compare_add,
                    swap: (*operands).swap,
                },
                sys::IBV_WR_ATOMIC_FETCH_AND_ADD => Atomic::FetchAdd((*operands).compare_add),
                sys::IBV_WR_LOCAL_INV => {
                    return queue.invalidate(request, (*wr).__bindgen_anon_1.invalidate_rkey)
                }
                sys::IBV_WR_BIND_MW => {
                    let bind = &(*wr).__bindgen_anon_2.bind_mw;
                    return queue.bind(request, binding(bind.mw, bind.rkey, &bind.bind_info)?);
                }
                _ => return Err(Errno::INVALID),
            };
            let target = Remote {
                address: (*operands).remote_addr,
                key: (*operands).rkey,
            };
            queue.atomic(request, atomic, target, sges()?.iter().map(sge))
        }
    }
}

/// Points `bad` at the request that was refused.
///
/// # Safety
///
/// `bad` must be null or writable.
#[inline(always)]
unsafe fn refuse<T>(wr: *mut T, bad: *mut *mut T, error: Errno) -> c_int {
    if !bad.is_null() {
        // SAFETY: The caller's promise.
        unsafe { bad.write(wr) };
    }
    error.number()
}

unsafe extern "C" fn post_send<P: Provider>(
    qp: *mut sys::ibv_qp,
    mut wr: *mut sys::ibv_send_wr,
    bad: *mut *mut sys::ibv_send_wr,
) -> c_int {
    // SAFETY: The verbs contract, which covers every request of the list.
    unsafe {
        let qp = QpObject::<P>::of(qp);
        qp.send.locked(|queue| {
            let Some(queue) = queue.as_mut().filter(|queue| queue.is_open()) else {
                return refuse(wr, bad, Errno::INVALID);
            };
            let mut code = 0;
            while !wr.is_null() {
                if qp.xrc || !SendWr(wr).quick(queue) {
                    if let Err(error) = SendWr(wr).stage(queue, qp.xrc) {
                        code = refuse(wr, bad, error);
                        break;
                    }
                }
                wr = (*wr).next;
            }
            queue.commit();
            code
        })
    }
}

/// # Safety
///
/// The list and `bad` must be valid under the verbs contract, and the calling thread must have no
/// reference to the queue.
#[inline(always)]
unsafe fn receive<Q: ReceiveQueue>(
    lock: &Lock<Option<Q>>,
    mut wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The caller's promise.
    unsafe {
        lock.locked(|queue| {
            let Some(queue) = queue.as_mut().filter(|queue| queue.is_open()) else {
                return refuse(wr, bad, Errno::INVALID);
            };
            let mut code = 0;
            while let Some(this) = wr.as_ref() {
                if this.num_sge != 1 || !queue.quick(this.wr_id, sge(&*this.sg_list)) {
                    let sges = array(this.sg_list, this.num_sge as usize, MAX_SGES);
                    if let Err(error) =
                        sges.and_then(|sges| queue.post(this.wr_id, sges.iter().map(sge)))
                    {
                        code = refuse(wr, bad, error);
                        break;
                    }
                }
                wr = this.next;
            }
            queue.commit();
            code
        })
    }
}

unsafe extern "C" fn post_recv<P: Provider>(
    qp: *mut sys::ibv_qp,
    wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { receive(&QpObject::<P>::of(qp).receive, wr, bad) }
}

unsafe extern "C" fn post_srq_recv<P: Provider>(
    srq: *mut sys::ibv_srq,
    wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { receive(&SrqObject::<P>::of(srq).queue, wr, bad) }
}
