// SPDX-License-Identifier: GPL-2.0

//! The completions of kernel clients.

use crate::wr::{list::Request, Consumer, Pool, SrqQp};
use core::{marker::PhantomData, mem::ManuallyDrop};
use kernel_ext::net::MacAddress;

/// How a request ended. Clients index tables with it, so it is always a value of
/// `enum ib_wc_status`.
///
/// # Examples
///
/// ```
/// # use rdma::wc::Status;
/// fn status(fits: bool) -> Status {
///     if fits { Status::SUCCESS } else { Status::LOC_LEN_ERR }
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Status(raw::ib_wc_status);

impl Status {
    /// It was carried out.
    pub const SUCCESS: Self = Self(raw::IB_WC_SUCCESS);
    /// The message did not fit.
    pub const LOC_LEN_ERR: Self = Self(raw::IB_WC_LOC_LEN_ERR);
    /// The QP was in the error state.
    pub const WR_FLUSH_ERR: Self = Self(raw::IB_WC_WR_FLUSH_ERR);

    /// The status with that number, or the general error.
    #[inline]
    pub fn from_number(number: u32) -> Self {
        Self(number.min(raw::IB_WC_GENERAL_ERR))
    }
}

/// The `opcode` of a send's completion.
pub const SEND: u32 = raw::IB_WC_SEND;
/// The `opcode` of a receive's completion.
pub const RECV: u32 = raw::IB_WC_RECV;

/// What a message carried besides its data.
///
/// # Examples
///
/// ```
/// # use rdma::wc::Extra;
/// fn extra(imm_data: Option<u32>) -> Extra {
///     imm_data.map_or(Extra::None, Extra::Imm)
/// }
/// ```
#[derive(Clone, Copy)]
pub enum Extra {
    /// Nothing.
    None,
    /// An immediate, in network byte order.
    Imm(u32),
    /// A key that has been invalidated.
    Invalidated(u32),
    /// It is a datagram, with a GRH at the start of its buffer.
    Datagram {
        /// The sender's address.
        smac: MacAddress,
        /// The sender's QP.
        src_qp: u32,
        /// The port that it came to.
        port_num: u32,
        /// The frame's VLAN tag, or 0.
        vlan_tag: u16,
    },
}

/// The outcome of a request.
///
/// # Examples
///
/// ```
/// # use rdma::wc::{self, Completion, Status};
/// let received = Completion { byte_len: 64, ..Completion::new(Status::SUCCESS, wc::RECV) };
/// ```
#[derive(Clone, Copy)]
pub struct Completion {
    /// How it ended.
    pub status: Status,
    /// What it was, as `enum ib_wc_opcode`. One that does not fit the request is corrected.
    pub opcode: u32,
    /// The bytes that it moved. A receive of more than its buffers hold ends with `LOC_LEN_ERR` instead.
    /// A write with an immediate is cut to that size, unless its receive has no buffer.
    pub byte_len: u32,
    /// The adapter's own code for an error.
    pub vendor_err: u32,
    /// What else it brought.
    pub extra: Extra,
}

impl Completion {
    /// A completion that has nothing else to say.
    #[inline]
    pub fn new(status: Status, opcode: u32) -> Self {
        Self {
            status,
            opcode,
            byte_len: 0,
            vendor_err: 0,
            extra: Extra::None,
        }
    }

    #[inline(always)]
    fn fill(self, wc: &mut raw::ib_wc, request: Request, qp: *mut raw::ib_qp) {
        const VLAN_ID: u16 = 0xfff;
        const PRIORITY_SHIFT: u16 = 13;

        wc.qp = qp;
        (wc.status, wc.opcode) = (self.status.0, request.wc_opcode(self.opcode));
        (wc.byte_len, wc.vendor_err) = (self.byte_len, self.vendor_err);
        wc.__bindgen_anon_1.wr_id = ManuallyDrop::new(request.wr_id);
        // A client parses so many bytes, and few look at the opcode first.
        if self.byte_len > request.room && wc.status == raw::IB_WC_SUCCESS {
            if wc.opcode != raw::IB_WC_RECV_RDMA_WITH_IMM {
                (wc.status, wc.byte_len) = (raw::IB_WC_LOC_LEN_ERR, 0);
            } else if request.room != 0 {
                wc.byte_len = request.room;
            }
        }
        let (flags, argument) = match self.extra {
            Extra::None => (0, 0),
            Extra::Imm(imm_data) => (raw::IB_WC_WITH_IMM, imm_data),
            Extra::Invalidated(key) => (raw::IB_WC_WITH_INVALIDATE, key),
            Extra::Datagram {
                smac,
                src_qp,
                port_num,
                vlan_tag,
            } => {
                (wc.smac, wc.src_qp, wc.port_num) = (smac, src_qp, port_num);
                (wc.vlan_id, wc.sl) = (vlan_tag & VLAN_ID, (vlan_tag >> PRIORITY_SHIFT) as u8);
                let tagged = if wc.vlan_id != 0 {
                    raw::IB_WC_WITH_VLAN
                } else {
                    0
                };
                (raw::IB_WC_GRH | raw::IB_WC_WITH_SMAC | tagged, 0)
            }
        };
        wc.wc_flags = flags as i32;
        wc.ex.imm_data = ManuallyDrop::new(argument);
    }
}

/// The array that a client is polling into.
///
/// # Invariants
///
/// `entries` is valid for writes of `room` entries during `'a`, and `count <= room`. `cq` is the
/// live CQ that is being polled.
///
/// # Examples
///
/// ```
/// # use rdma::{wc::{self, Completion, Completions, Status}, wr::Consumer};
/// fn flush(completions: &mut Completions<'_>, sends: &mut Consumer<()>) {
///     while completions.complete(sends, 0, Completion::new(Status::WR_FLUSH_ERR, wc::SEND)) {}
/// }
/// ```
pub struct Completions<'a> {
    entries: *mut raw::ib_wc,
    room: usize,
    count: usize,
    cq: *mut raw::ib_cq,
    // Invariant, so that the arrays of two calls cannot be exchanged.
    _call: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl Completions<'_> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline]
    pub(crate) unsafe fn new(cq: *mut raw::ib_cq, entries: *mut raw::ib_wc, room: usize) -> Self {
        // INVARIANT: By the safety requirement.
        Self {
            entries,
            room,
            count: 0,
            cq,
            _call: PhantomData,
        }
    }

    /// How many have been added.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether another can be added.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.count < self.room
    }

    #[inline(always)]
    fn add(
        &mut self,
        completion: Completion,
        retire: impl FnOnce(*mut raw::ib_cq) -> Option<(Request, *mut raw::ib_qp)>,
    ) -> bool {
        let Some(Some((request, qp))) = self.has_room().then(|| retire(self.cq)) else {
            return false;
        };
        if qp.is_null() {
            return true;
        }
        // SAFETY: There is room, so by the type invariant this entry may be written. Zeros are
        // valid for all its fields.
        let entry = unsafe {
            let entry = self.entries.add(self.count);
            entry.write_bytes(0, 1);
            &mut *entry
        };
        completion.fill(entry, request, qp);
        // INVARIANT: It was below `room`.
        self.count = self.count.wrapping_add(1);
        true
    }

    /// Completes the request at `offset`, and retires those before it without a completion. If its
    /// QP is being destroyed, it gets none either.
    ///
    /// Returns `false` if there is no room, or if that is no outstanding request of this CQ.
    #[inline(always)]
    pub fn complete<D: Copy>(
        &mut self,
        shadow: &mut Consumer<D>,
        offset: u32,
        completion: Completion,
    ) -> bool {
        self.add(completion, |cq| shadow.retire(offset, cq))
    }

    /// Completes the request of an SRQ that has `tag`, for a message that `qp` took.
    ///
    /// Returns `false` as [`Self::complete`] does, and also if the QP has never left INIT or is being
    /// destroyed. The request then stays outstanding, and the driver should give it to the
    /// adapter again.
    #[inline]
    pub fn complete_srq<D>(
        &mut self,
        pool: &mut Pool<D>,
        tag: u64,
        qp: &SrqQp,
        completion: Completion,
    ) -> bool {
        self.add(completion, |cq| pool.retire(tag, qp, cq))
    }
}
