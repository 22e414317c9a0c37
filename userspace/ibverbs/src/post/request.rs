// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading the program's work requests.

use core::ffi::c_int;
use core::marker::PhantomData;
use core::{ptr, slice};

use crate::log::refused;
use crate::{Errno, Result};

/// A buffer of a request.
pub type Sge = sys::ibv_sge;

/// `enum ibv_wr_opcode`.
#[allow(missing_docs)]
pub mod opcode {
    pub use sys::{
        IBV_WR_ATOMIC_CMP_AND_SWP as ATOMIC_CMP_AND_SWP,
        IBV_WR_ATOMIC_FETCH_AND_ADD as ATOMIC_FETCH_AND_ADD, IBV_WR_BIND_MW as BIND_MW,
        IBV_WR_LOCAL_INV as LOCAL_INV, IBV_WR_RDMA_READ as RDMA_READ,
        IBV_WR_RDMA_WRITE as RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM as RDMA_WRITE_WITH_IMM,
        IBV_WR_SEND as SEND, IBV_WR_SEND_WITH_IMM as SEND_WITH_IMM,
        IBV_WR_SEND_WITH_INV as SEND_WITH_INV,
    };
}

/// Whether a request with that opcode carries the data of its buffers, which can then be inline.
#[inline]
pub(super) fn sends_data(opcode: u32) -> bool {
    use opcode::*;
    matches!(
        opcode,
        SEND | SEND_WITH_IMM | SEND_WITH_INV | RDMA_WRITE | RDMA_WRITE_WITH_IMM
    )
}

#[inline]
fn has_sges(opcode: u32) -> bool {
    use opcode::*;
    sends_data(opcode)
        || matches!(
            opcode,
            RDMA_READ | ATOMIC_CMP_AND_SWP | ATOMIC_FETCH_AND_ADD
        )
}

/// The program's array, whose pointer may be null if it is empty.
///
/// # Safety
///
/// `count` items at `start` must be valid and unchanged during `'a`.
#[inline]
pub(super) unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    match count {
        0 => &[],
        // SAFETY: The caller vouches for the items, so with any the pointer is not null.
        _ => unsafe { slice::from_raw_parts(start, count) },
    }
}

/// # Safety
///
/// As for [`array`], unless `count` is negative.
#[inline]
pub(super) unsafe fn sges<'a>(start: *const Sge, count: c_int) -> Result<&'a [Sge]> {
    #[cold]
    fn negative(count: c_int) -> Errno {
        refused(
            Errno::INVALID,
            format_args!("a request has at least 0 SGEs, not {count}"),
        )
    }
    match count {
        // SAFETY: The caller vouches for the items, so the pointer is not null.
        1.. => unsafe {
            core::hint::assert_unchecked(!start.is_null());
            Ok(slice::from_raw_parts(start, count as usize))
        },
        0 => Ok(&[]),
        _ => Err(negative(count)),
    }
}

/// A place in the peer's memory.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Remote {
    pub addr: u64,
    pub rkey: u32,
}

/// The operands of an atomic operation.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Atomic {
    pub target: Remote,
    pub compare_add: u64,
    pub swap: u64,
}

/// The bind of a type 2 memory window.
#[derive(Clone, Copy)]
pub struct Bind {
    /// The window's new key.
    pub rkey: u32,
    /// `enum ibv_access_flags`.
    pub access: u32,
    /// The address of its first byte in the region.
    pub addr: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The region's local key.
    pub lkey: u32,
}

/// A `struct ibv_send_wr`. A program need not set the fields that its opcode does not use, so those
/// are not read, and count as zero.
///
/// # Invariants
///
/// The request is valid under the verbs contract during `'a`.
#[derive(Clone, Copy)]
pub struct SendWr<'a>(
    *const sys::ibv_send_wr,
    u32,
    PhantomData<&'a sys::ibv_send_wr>,
);

/// Reads a field of a [`SendWr`]: one that every request has, or one of the opcodes after `if`. It
/// makes no reference to the whole, which is shorter in an old program.
macro_rules! field {
    ($wr:expr, $($field:ident).+) => {
        // SAFETY: The request is valid by the type invariant, so the fields of its opcode are set.
        // Each use names such a field.
        unsafe { (*$wr.0).$($field).+ }
    };
    ($wr:expr, $($field:ident).+ if $($opcode:ident)|+) => {
        match $wr.opcode() {
            $(opcode::$opcode)|+ => field!($wr, $($field).+),
            _ => 0,
        }
    };
}

impl SendWr<'_> {
    /// # Safety
    ///
    /// `wr` must meet the type invariant. With `has_srqn` it must be long enough for an XRC request.
    #[inline]
    pub(super) unsafe fn from_raw(wr: *const sys::ibv_send_wr, has_srqn: bool) -> Self {
        // SAFETY: By the safety requirement.
        let srqn = has_srqn.then(|| unsafe { (*wr).qp_type.xrc.remote_srqn });
        Self(wr, srqn.unwrap_or(0), PhantomData)
    }

    /// What its completion is to return.
    #[inline]
    pub fn wr_id(self) -> u64 {
        field!(self, wr_id)
    }

    /// One of [`opcode`], if the program is right.
    #[inline]
    pub fn opcode(self) -> u32 {
        field!(self, opcode)
    }

    /// `enum ibv_send_flags`.
    #[inline]
    pub fn send_flags(self) -> u32 {
        field!(self, send_flags)
    }

    /// The immediate, in network byte order.
    #[inline]
    pub fn imm_data(self) -> u32 {
        field!(self, __bindgen_anon_1.imm_data if SEND_WITH_IMM | RDMA_WRITE_WITH_IMM)
    }

    /// The key to invalidate.
    #[inline]
    pub fn invalidate_rkey(self) -> u32 {
        field!(self, __bindgen_anon_1.invalidate_rkey if SEND_WITH_INV | LOCAL_INV)
    }

    /// Where an RDMA write or read goes.
    #[inline]
    pub fn remote(self) -> Remote {
        let (addr, rkey) = (
            field!(self, wr.rdma.remote_addr if RDMA_WRITE | RDMA_WRITE_WITH_IMM | RDMA_READ),
            field!(self, wr.rdma.rkey if RDMA_WRITE | RDMA_WRITE_WITH_IMM | RDMA_READ),
        );
        Remote { addr, rkey }
    }

    /// What an atomic operation does.
    #[inline]
    pub fn atomic(self) -> Atomic {
        let (addr, rkey) = (
            field!(self, wr.atomic.remote_addr if ATOMIC_CMP_AND_SWP | ATOMIC_FETCH_AND_ADD),
            field!(self, wr.atomic.rkey if ATOMIC_CMP_AND_SWP | ATOMIC_FETCH_AND_ADD),
        );
        Atomic {
            target: Remote { addr, rkey },
            compare_add: field!(self, wr.atomic.compare_add if ATOMIC_CMP_AND_SWP | ATOMIC_FETCH_AND_ADD),
            swap: field!(self, wr.atomic.swap if ATOMIC_CMP_AND_SWP),
        }
    }

    /// The remote SRQ of a request on an XRC QP, and otherwise 0.
    #[inline]
    pub fn remote_srqn(self) -> u32 {
        self.1
    }

    /// What a bind does. It fails for another opcode, and for a window of type 1.
    pub fn bind(self) -> Result<Bind> {
        ensure!(
            self.opcode() == opcode::BIND_MW,
            INVALID,
            "the request is no bind"
        );
        let bind = field!(self, __bindgen_anon_2.bind_mw);
        let (rkey, info) = (bind.rkey, bind.bind_info);
        // SAFETY: The request is a valid bind, so its window and its region are null or live.
        let (Some(mw), Some(mr)) = (unsafe { (bind.mw.as_ref(), info.mr.as_ref()) }) else {
            return Err(refused(
                Errno::INVALID,
                format_args!("a bind needs a window and a region"),
            ));
        };
        ensure!(
            mw.type_ == sys::IBV_MW_TYPE_2 && (rkey ^ mw.rkey) >> 8 == 0,
            INVALID,
            "a bind needs a type 2 window, and may change only the low byte of its key {:#x}, not make it {rkey:#x}",
            mw.rkey
        );
        Ok(Bind {
            rkey,
            access: info.mw_access_flags,
            addr: info.addr,
            length: info.length,
            lkey: mr.lkey,
        })
    }
}

/// The data of a send request.
pub trait Payload: Copy {
    /// Its registered buffers. A local invalidation and a bind have none.
    fn sges(&self) -> Result<&[Sge]>;

    /// Whether the program has asked for its bytes to be copied at once. Only some opcodes have any.
    fn is_inline(&self) -> bool;

    /// Its bytes, if they are to be copied at once.
    fn inline_data(&self) -> Option<impl Iterator<Item = &[u8]> + Clone>;
}

/// A description of some of the program's bytes.
pub(super) trait InlineBuffer: Copy {
    fn range(self) -> (*const u8, usize);
}

impl InlineBuffer for Sge {
    #[inline]
    fn range(self) -> (*const u8, usize) {
        (
            ptr::with_exposed_provenance(self.addr as usize),
            self.length as usize,
        )
    }
}

impl InlineBuffer for sys::ibv_data_buf {
    #[inline]
    fn range(self) -> (*const u8, usize) {
        (self.addr.cast(), self.length)
    }
}

/// # Invariants
///
/// The bytes of each buffer can be read during `'a`, and are no memory of the provider's.
#[derive(Clone, Copy)]
pub(super) struct InlineBuffers<'a, T>(pub(super) &'a [T]);

impl<'a, T: InlineBuffer> InlineBuffers<'a, T> {
    #[inline]
    fn bytes(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.0.iter().map(|buffer| {
            let (start, length) = buffer.range();
            // SAFETY: By the type invariant the buffer can be read during `'a`. One that is longer than
            // any object can only be the program's mistake, and is cut to a length that no queue takes.
            unsafe { array(start, length.min(isize::MAX as usize)) }
        })
    }
}

impl<T: InlineBuffer> Payload for InlineBuffers<'_, T> {
    #[inline]
    fn is_inline(&self) -> bool {
        true
    }

    #[inline]
    fn sges(&self) -> Result<&[Sge]> {
        Ok(&[])
    }

    #[inline]
    fn inline_data(&self) -> Option<impl Iterator<Item = &[u8]> + Clone> {
        Some(self.bytes())
    }
}

/// The buffers that an `ibv_wr_*` call has been given.
#[derive(Clone, Copy)]
pub(super) struct Sges<'a>(pub(super) &'a [Sge]);

impl Payload for Sges<'_> {
    #[inline]
    fn is_inline(&self) -> bool {
        false
    }

    #[inline]
    fn sges(&self) -> Result<&[Sge]> {
        Ok(self.0)
    }

    #[inline]
    fn inline_data(&self) -> Option<impl Iterator<Item = &[u8]> + Clone> {
        None::<core::iter::Empty<_>>
    }
}

/// A request of a list has its own buffers. The inline flag counts only if it sends their data.
impl Payload for ListWr<'_> {
    #[inline]
    fn is_inline(&self) -> bool {
        self.0.send_flags() & sys::IBV_SEND_INLINE != 0
    }

    #[inline]
    fn sges(&self) -> Result<&[Sge]> {
        if !has_sges(self.0.opcode()) {
            return Ok(&[]);
        }
        let (start, count) = (field!(self.0, sg_list), field!(self.0, num_sge));
        // SAFETY: The request is valid by the type invariant, and its opcode has buffers.
        unsafe { sges(start, count) }
    }

    #[inline]
    fn inline_data(&self) -> Option<impl Iterator<Item = &[u8]> + Clone> {
        let is_inline = self.is_inline() && sends_data(self.0.opcode());
        // INVARIANT: The SGEs of a valid inline request are addresses in the program's memory.
        is_inline
            .then(|| self.sges().ok().map(|sges| InlineBuffers(sges).bytes()))
            .flatten()
    }
}

/// A request of `ibv_post_send`, as its own payload.
#[derive(Clone, Copy)]
pub(super) struct ListWr<'a>(pub(super) SendWr<'a>);
