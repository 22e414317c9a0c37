// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading the program's work requests.

use core::slice;

use hsi::limits::{MAX_INLINE, MAX_SGES};
use hsi::{Access, Atomic, Binding, Operation, Remote, Request, Sge, Transfer, Transfers};

use crate::log::refused;
use crate::{Errno, Result, SendQueue};

// The opcodes that have short ways.
pub(super) const WRITE: u32 = sys::IBV_WR_RDMA_WRITE;
pub(super) const READ: u32 = sys::IBV_WR_RDMA_READ;
pub(super) const SEND: u32 = sys::IBV_WR_SEND;

#[inline(always)]
pub(super) fn sge(sge: &sys::ibv_sge) -> Sge {
    Sge {
        address: sge.addr,
        length: sge.length,
        key: sge.lkey,
    }
}

#[cold]
#[inline(never)]
fn too_many(count: usize, limit: u32) -> Errno {
    let what = if limit == MAX_SGES {
        "SGEs"
    } else {
        "bytes of inline data"
    };
    let count = count as isize;
    refused(
        Errno::INVALID,
        format_args!("a request has at most {limit} {what}, not {count}"),
    )
}

/// The program's array. More than `limit` items are refused before any is touched, and so is a
/// negative count.
///
/// # Safety
///
/// If `count` is from 1 to `limit`, that many items at `start` must be valid during `'a`.
#[inline(always)]
pub(super) unsafe fn array<'a, T>(start: *const T, count: usize, limit: u32) -> Result<&'a [T]> {
    if count > limit as usize {
        return Err(too_many(count, limit));
    }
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
pub(super) unsafe fn inline<T>(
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
    if total > MAX_INLINE as usize {
        return Err(too_many(total, MAX_INLINE));
    }
    queue.inline_list(request, operation, pieces.iter().flat_map(bytes))
}

/// # Safety
///
/// The window and the region must be null or live.
pub(super) unsafe fn binding(
    mw: *mut sys::ibv_mw,
    key: u32,
    info: &sys::ibv_mw_bind_info,
) -> Result<Binding> {
    // SAFETY: The caller's promise.
    let (mw, mr) = unsafe { mw.as_ref().zip(info.mr.as_ref()) }.ok_or(Errno::INVALID)?;
    // Only the lowest byte of a key is the program's to choose.
    ensure!(
        mw.type_ == sys::IBV_MW_TYPE_2 && (key ^ mw.rkey) >> 8 == 0,
        INVALID,
        "a bind needs a type 2 window, and may change only the low byte of its key {:#x}, not make it {key:#x}",
        mw.rkey
    );
    Ok(Binding {
        key,
        access: Access(info.mw_access_flags),
        address: info.addr,
        length: info.length,
        region: mr.lkey,
    })
}

/// A `struct ibv_send_wr`. Only the fields that its opcode uses are read, because a program need
/// not initialize the others, and an old one's struct lacks the last of them.
///
/// # Invariants
///
/// The request, and what it points to, is valid under the verbs contract.
#[derive(Clone, Copy)]
pub(super) struct SendWr(pub(super) *mut sys::ibv_send_wr);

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

    /// Whether it has that opcode and one SGE, and no flag from the inline flag up.
    #[inline(always)]
    fn is_simple(self, opcode: u32) -> bool {
        // SAFETY: By the invariant.
        unsafe {
            (*self.0).opcode == opcode
                && (*self.0).num_sge == 1
                && (*self.0).send_flags < sys::IBV_SEND_INLINE
        }
    }

    /// # Safety
    ///
    /// It must have one SGE and be of that opcode: a plain write, read or send.
    #[inline(always)]
    pub(super) unsafe fn transfer(self, opcode: u32) -> Transfer {
        // SAFETY: By the invariant and the caller's promise.
        unsafe {
            let operation = match opcode {
                WRITE => Operation::write(self.remote()),
                READ => Operation::read(self.remote()),
                _ => Operation::send(),
            };
            (self.request(false), operation, sge(&*(*self.0).sg_list))
        }
    }

    /// Stages any request.
    #[inline(never)]
    pub(super) fn stage(self, queue: &mut impl SendQueue, xrc: bool) -> Result {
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
                other => {
                    return Err(refused(
                        Errno::INVALID,
                        format_args!("the adapter has no opcode {other}"),
                    ))
                }
            };
            let target = Remote {
                address: (*operands).remote_addr,
                key: (*operands).rkey,
            };
            queue.atomic(request, atomic, target, sges()?.iter().map(sge))
        }
    }
}

/// The rest of a list, whose transfers are its simple requests of one opcode.
///
/// # Invariants
///
/// It is null, or the list is valid under the verbs contract.
struct Rest<const OPCODE: u32>(*mut sys::ibv_send_wr);

impl<const OPCODE: u32> Transfers for Rest<OPCODE> {
    #[inline(always)]
    fn current(&self) -> Option<Transfer> {
        let wr = SendWr(self.0);
        // SAFETY: By the invariant, and it is simple.
        (!self.0.is_null() && wr.is_simple(OPCODE)).then(|| unsafe { wr.transfer(OPCODE) })
    }

    #[inline(always)]
    fn advance(&mut self) -> bool {
        if !self.0.is_null() {
            // SAFETY: By the invariant.
            self.0 = unsafe { (*self.0).next };
        }
        !self.0.is_null()
    }
}

/// Stages simple requests of one opcode from `wr` on, and returns the first that is left.
#[inline(never)]
pub(super) fn run<const OPCODE: u32>(
    queue: &mut impl SendQueue,
    wr: SendWr,
) -> *mut sys::ibv_send_wr {
    let mut rest = Rest::<OPCODE>(wr.0);
    if !rest.0.is_null() {
        queue.transfer_run(&mut rest);
    }
    rest.0
}
