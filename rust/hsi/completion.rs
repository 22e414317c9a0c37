// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A completion, in the numbers of the verbs interface. The kernel and libibverbs agree on them.

/// In [`Completion::wc_flags`]: [`Completion::imm_data`] is an immediate.
pub const WC_WITH_IMM: u32 = 1 << 1;

/// In [`Completion::wc_flags`]: [`Completion::imm_data`] is a key that the sender invalidated. This is
/// libibverbs' value; the kernel's `IB_WC_WITH_INVALIDATE` is another.
pub const WC_WITH_INV: u32 = 1 << 3;

/// How a request ended. The discriminant is that of `enum ib_wc_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// It was carried out.
    Success = 0,
    /// The message does not fit the request's buffers.
    LocalLength = 1,
    /// The request is inconsistent with the QP.
    LocalQpOperation = 2,
    /// A local key does not cover its buffer.
    LocalProtection = 4,
    /// The QP was in the error state.
    Flushed = 5,
    /// A bind, registration or invalidation was refused.
    MemoryManagement = 6,
    /// The responder sent an unexpected packet.
    BadResponse = 7,
    /// An incoming write with immediate broke a local protection.
    LocalAccess = 8,
    /// The responder found the request invalid.
    RemoteInvalidRequest = 9,
    /// The remote key does not allow the access.
    RemoteAccess = 10,
    /// The responder could not carry it out.
    RemoteOperation = 11,
    /// The responder did not answer.
    RetriesExceeded = 12,
    /// The responder had no receive posted.
    RnrRetriesExceeded = 13,
    /// Anything else, including what firmware is not known to report.
    General = 21,
}

/// The kind of a completed request. The number is that of `enum ib_wc_opcode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode(pub(crate) u32);

impl Opcode {
    /// A send of any kind.
    pub const SEND: Self = Self(0);
    /// An RDMA write, with or without immediate.
    pub const WRITE: Self = Self(1);
    /// An RDMA read.
    pub const READ: Self = Self(2);
    /// An atomic compare and swap.
    pub const COMPARE_SWAP: Self = Self(3);
    /// An atomic fetch and add.
    pub const FETCH_ADD: Self = Self(4);
    /// The bind of a memory window.
    pub const BIND_MW: Self = Self(5);
    /// A local invalidation.
    pub const LOCAL_INV: Self = Self(6);
    /// A fast registration, which only the kernel posts.
    pub const REG_MR: Self = Self(10);
    /// A receive.
    pub const RECV: Self = Self(128);
    /// A receive that an RDMA write with immediate consumed.
    pub const RECV_RDMA_WITH_IMM: Self = Self(129);

    /// The number for `wc.opcode`.
    #[inline]
    pub const fn number(self) -> u32 {
        self.0
    }
}

/// What a poll reports of one request, besides its `wr_id` and its QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// How it ended.
    pub status: Status,
    /// Its kind.
    pub opcode: Opcode,
    /// Firmware's own status. Zero on success.
    pub vendor_err: u32,
    /// The bytes that were transferred.
    pub byte_len: u32,
    /// [`WC_WITH_IMM`], [`WC_WITH_INV`] or zero.
    pub wc_flags: u32,
    /// The union in a `wc`: an immediate in network byte order, or a key in the host's.
    pub imm_data: u32,
}

impl Completion {
    /// A success that carries nothing else.
    #[inline]
    pub(crate) fn new(opcode: Opcode, byte_len: u32) -> Self {
        Self {
            status: Status::Success,
            opcode,
            vendor_err: 0,
            byte_len,
            wc_flags: 0,
            imm_data: 0,
        }
    }

    #[inline]
    pub(crate) fn failed(opcode: Opcode, status: Status, vendor_err: u8) -> Self {
        Self {
            status,
            vendor_err: vendor_err.into(),
            ..Self::new(opcode, 0)
        }
    }
}
