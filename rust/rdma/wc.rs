// SPDX-License-Identifier: GPL-2.0

//! The completions of kernel clients.

use crate::{
    registration::PORT,
    wr::{Pending, Pool, Receiver, Ticket},
};
use core::{marker::PhantomData, mem::ManuallyDrop};
use kernel_ext::net::MacAddress;

/// How a request ended. Clients index tables with it, so it is always a value of
/// `enum ib_wc_status`.
#[derive(Clone, Copy)]
pub struct Status(raw::ib_wc_status);

impl Status {
    /// It was carried out.
    pub const SUCCESS: Self = Self(raw::IB_WC_SUCCESS);
    /// The message did not fit.
    pub const TOO_LONG: Self = Self(raw::IB_WC_LOC_LEN_ERR);
    /// The QP was in the error state.
    pub const FLUSHED: Self = Self(raw::IB_WC_WR_FLUSH_ERR);

    /// The status with that number, or the general error.
    #[inline]
    pub fn from_number(number: u32) -> Self {
        Self(number.min(raw::IB_WC_GENERAL_ERR))
    }
}

/// The `opcode` of a send's completion.
pub const SEND: u32 = raw::IB_WC_SEND;
/// The `opcode` of a receive's completion.
pub const RECEIVE: u32 = raw::IB_WC_RECV;

/// What a message carried besides its data.
#[derive(Clone, Copy)]
pub enum Extra {
    /// Nothing.
    None,
    /// An immediate, in network byte order.
    Immediate(u32),
    /// A key that has been invalidated.
    Invalidated(u32),
    /// It is a datagram, with a GRH at the start of its buffer.
    Datagram {
        /// The sender's address.
        mac: MacAddress,
        /// The sender's QP.
        qp: u32,
        /// The frame's VLAN tag, or 0.
        vlan_tag: u16,
    },
}

/// The outcome of a request.
#[derive(Clone, Copy)]
pub struct Completion {
    /// How it ended.
    pub status: Status,
    /// What it was, as `enum ib_wc_opcode`.
    pub opcode: u32,
    /// The bytes that it moved.
    pub length: u32,
    /// The adapter's own code for an error.
    pub vendor_error: u32,
    /// What else it brought.
    pub extra: Extra,
}

impl Completion {
    /// A completion that has nothing else to say.
    #[inline]
    pub fn bare(status: Status, opcode: u32) -> Self {
        Self {
            status,
            opcode,
            length: 0,
            vendor_error: 0,
            extra: Extra::None,
        }
    }

    #[inline(always)]
    fn fill(self, wc: &mut raw::ib_wc, id: u64, qp: *mut raw::ib_qp) {
        const VLAN_ID: u16 = 0xfff;
        const PRIORITY_SHIFT: u16 = 13;

        (wc.qp, wc.port_num) = (qp, PORT);
        (wc.status, wc.opcode) = (self.status.0, self.opcode);
        (wc.byte_len, wc.vendor_err) = (self.length, self.vendor_error);
        wc.__bindgen_anon_1.wr_id = ManuallyDrop::new(id);
        let (flags, argument) = match self.extra {
            Extra::None => (0, 0),
            Extra::Immediate(immediate) => (raw::IB_WC_WITH_IMM, immediate),
            Extra::Invalidated(key) => (raw::IB_WC_WITH_INVALIDATE, key),
            Extra::Datagram { mac, qp, vlan_tag } => {
                (wc.smac, wc.src_qp) = (mac, qp);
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

    /// How many more can be added.
    #[inline]
    pub fn room(&self) -> usize {
        self.room.wrapping_sub(self.count)
    }

    #[inline(always)]
    fn add(
        &mut self,
        completion: Completion,
        retire: impl FnOnce(*mut raw::ib_cq) -> Option<(u64, *mut raw::ib_qp)>,
    ) -> bool {
        let Some(Some((id, qp))) = (self.count < self.room).then(|| retire(self.cq)) else {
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
        completion.fill(entry, id, qp);
        // INVARIANT: It was below `room`.
        self.count = self.count.wrapping_add(1);
        true
    }

    /// Completes the request `ticket`, and retires those before it without a completion. If its
    /// QP is being destroyed, it gets none either.
    ///
    /// Returns `false` if there is no room, or if that is no pending request of this CQ.
    #[inline(always)]
    pub fn complete(&mut self, pending: &Pending, ticket: Ticket, completion: Completion) -> bool {
        self.add(completion, |cq| pending.retire(ticket, cq))
    }

    /// Completes the request `ticket` of an SRQ, for a message that `receiver` took.
    ///
    /// Returns `false` as [`Self::complete`] does.
    #[inline]
    pub fn complete_shared(
        &mut self,
        pool: &Pool,
        receiver: &Receiver,
        ticket: Ticket,
        completion: Completion,
    ) -> bool {
        self.add(completion, |cq| pool.retire(ticket, receiver, cq))
    }
}
