// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parts of a work request, and the formats of send WQEs (`struct rdma_sq_*`).
//!
//! | Bytes | Send, write, read | Atomic | Fast registration, bind | Local invalidate |
//! |---|---|---|---|---|
//! | 0..8 | Immediate or key, length | | Address | |
//! | 8..12 | XRC SRQ | XRC SRQ | New key | Key |
//! | 12..16 | [`Control`] | The same | The same | The same |
//! | 16..32 | Remote address and key | The same | Access, length, pages or region | |
//! | 32.. | SGEs or inline data | Operands, SGE | | |

use crate::ring::{high, pair, put};
use crate::Opcode;

/// In `send_flags`: wait for earlier reads and atomics.
pub const SEND_FENCE: u32 = 1 << 0;
/// In `send_flags`: report a completion even on success.
pub const SEND_SIGNALED: u32 = 1 << 1;
/// In `send_flags`: raise a solicited event at the receiver.
pub const SEND_SOLICITED: u32 = 1 << 2;

/// The elements before the data of a send, a write or a read.
pub(crate) const HEADER_ELEMENTS: u32 = 2;
/// The elements of an atomic operation, the largest WQE of fixed size.
pub(crate) const ATOMIC_ELEMENTS: u32 = 4;

/// Where the fields of a send WQE are.
pub(crate) mod offset {
    pub(crate) const IMM_DATA: usize = 0;
    pub(crate) const LENGTH: usize = 4;
    pub(crate) const XRC_SRQ: usize = 8;
    pub(crate) const CONTROL: usize = 12;
    pub(crate) const REMOTE_ADDR: usize = 16;
    pub(crate) const RKEY: usize = 24;
    pub(crate) const DATA: usize = 32;
}

/// `enum rdma_sq_req_type`.
pub(crate) mod req_type {
    pub(crate) const SEND: u8 = 0;
    pub(crate) const SEND_WITH_IMM: u8 = 1;
    pub(crate) const SEND_WITH_INV: u8 = 2;
    pub(crate) const WRITE: u8 = 3;
    pub(crate) const WRITE_WITH_IMM: u8 = 4;
    pub(crate) const READ: u8 = 5;
    pub(crate) const COMPARE_SWAP: u8 = 6;
    pub(crate) const FETCH_ADD: u8 = 7;
    /// This and the types after it never leave the host.
    pub(crate) const LOCAL_INV: u8 = 8;
    pub(crate) const FAST_MR: u8 = 9;
    pub(crate) const BIND: u8 = 10;
}

/// The four bytes that end a send WQE's first element: its type, its flags, its size, and the size
/// of the WQE before, by which firmware walks back to retransmit. Sizes are in elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Control(pub(crate) u32);

impl Control {
    pub(crate) const COMPLETION: u32 = 1 << 8;
    pub(crate) const READ_FENCE: u32 = 1 << 9;
    pub(crate) const SOLICITED: u32 = 1 << 11;
    pub(crate) const INLINE: u32 = 1 << 12;
    const READ_INVALIDATE: u32 = 1 << 14;
    pub(crate) const SIZE_SHIFT: u32 = 16;
    pub(crate) const PREVIOUS_SIZE_SHIFT: u32 = 24;

    #[inline]
    pub(crate) fn req_type(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub(crate) fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    #[inline]
    pub(crate) fn elements(self) -> usize {
        usize::from((self.0 >> Self::SIZE_SHIFT) as u8)
    }

    /// The opcode of the request's completion.
    #[inline]
    pub(crate) fn opcode(self) -> Opcode {
        use Opcode as O;
        #[rustfmt::skip]
        const BY_TYPE: [Opcode; 16] = [
            O::SEND, O::SEND, O::SEND, O::WRITE, O::WRITE, O::READ, O::COMPARE_SWAP, O::FETCH_ADD,
            O::LOCAL_INV, O::REG_MR, O::BIND_MW, O::SEND, O::SEND, O::SEND, O::SEND, O::SEND,
        ];
        BY_TYPE
            .get(self.0 as usize % 16)
            .copied()
            .unwrap_or(O::SEND)
    }
}

/// A local buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sge {
    /// Its address in the memory region.
    pub addr: u64,
    /// Its size in bytes.
    pub length: u32,
    /// The region's local key.
    pub lkey: u32,
}

impl Sge {
    /// `struct rdma_sq_sge`.
    #[inline]
    pub(crate) fn encode_for_send(self, element: &mut [u8]) {
        put(element, 0, self.length.to_le_bytes());
        put(element, 4, self.addr.to_le_bytes());
        put(element, 12, self.lkey.to_le_bytes());
    }

    /// `struct rdma_rq_sge` and `struct rdma_srq_sge`.
    #[inline]
    pub(crate) fn encode_for_receive(self, element: &mut [u8]) {
        put(element, 0, self.addr.to_le_bytes());
        put(element, 8, self.length.to_le_bytes());
        put(element, 12, self.lkey.to_le_bytes());
    }
}

/// A place in the peer's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remote {
    /// Its address in the memory region.
    pub addr: u64,
    /// The region's remote key.
    pub rkey: u32,
}

/// The first two elements of a send WQE, but for what the queue and the payload add.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) control: u32,
    /// The first eight bytes.
    pub(crate) first: u64,
    pub(crate) second_element: [u64; 2],
}

impl Header {
    #[inline]
    pub(crate) fn new(req_type: u8, first: u64, remote: Remote) -> Self {
        Self {
            control: req_type.into(),
            first,
            second_element: [remote.addr, remote.rkey.into()],
        }
    }
}

/// A send, a write or a read. Immediates are in network byte order, as they are in a `send_wr`.
#[derive(Clone, Copy, Debug)]
pub struct Transfer(pub(crate) Header);

impl Transfer {
    #[inline]
    fn new(req_type: u8, imm_or_key: u32, remote: Remote) -> Self {
        Self(Header::new(req_type, imm_or_key.into(), remote))
    }

    /// A send.
    #[inline]
    pub fn send() -> Self {
        Self::new(req_type::SEND, 0, Remote::default())
    }

    /// A send with an immediate.
    #[inline]
    pub fn send_with_imm(imm_data: u32) -> Self {
        Self::new(
            req_type::SEND_WITH_IMM,
            u32::from_be(imm_data),
            Remote::default(),
        )
    }

    /// A send that invalidates one of the receiver's keys.
    #[inline]
    pub fn send_with_inv(rkey: u32) -> Self {
        Self::new(req_type::SEND_WITH_INV, rkey, Remote::default())
    }

    /// An RDMA write.
    #[inline]
    pub fn write(to: Remote) -> Self {
        Self::new(req_type::WRITE, 0, to)
    }

    /// An RDMA write with an immediate.
    #[inline]
    pub fn write_with_imm(to: Remote, imm_data: u32) -> Self {
        Self::new(req_type::WRITE_WITH_IMM, u32::from_be(imm_data), to)
    }

    /// An RDMA read.
    #[inline]
    pub fn read(from: Remote) -> Self {
        Self::new(req_type::READ, 0, from)
    }

    /// An RDMA read that then invalidates the key of its buffer.
    #[inline]
    pub fn read_with_inv(from: Remote) -> Self {
        let mut read = Self::read(from);
        read.0.control |= Control::READ_INVALIDATE;
        read
    }

    /// Whether it sends data, which can then be inline.
    #[inline]
    pub fn can_be_inline(self) -> bool {
        Control(self.0.control).req_type() != req_type::READ
    }
}

/// A request whose WQE has a fixed size.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// Stores `swap` if the peer's memory holds `compare`.
    CompareSwap {
        /// The 64 bits to operate on.
        target: Remote,
        /// The expected value.
        compare: u64,
        /// The new value.
        swap: u64,
        /// Where the old value goes.
        result: Sge,
    },
    /// Adds to the peer's memory.
    FetchAdd {
        /// The 64 bits to operate on.
        target: Remote,
        /// What is added.
        add: u64,
        /// Where the old value goes.
        result: Sge,
    },
    /// Invalidates this local key.
    LocalInv(u32),
    /// A fast registration.
    RegMr {
        /// The region's new key and extent.
        range: KeyRange,
        /// The base-2 logarithm of the size of its pages, 12 or more.
        page_shift: u32,
        /// The bus address of its page list.
        page_list: u64,
    },
    /// The bind of a type 2 memory window.
    BindMw {
        /// The window's new key and extent.
        range: KeyRange,
        /// The local key of its region.
        lkey: u32,
    },
}

/// What a key is to give access to.
#[derive(Clone, Copy, Debug)]
pub struct KeyRange {
    /// The key.
    pub key: u32,
    /// The verbs access flags, as the kernel and libibverbs both number them.
    pub access: u32,
    /// The address of the first byte.
    pub addr: u64,
    /// The size in bytes, below 2^40.
    pub length: u64,
}

impl KeyRange {
    /// The header of a registration or a bind. `control` is its `fmr_ctrl` or `bind_ctrl`, which also
    /// gets the bit `zero_based` if addresses start at zero. `last` ends the second element.
    #[inline]
    pub(crate) fn header(
        self,
        req_type: u8,
        control: u8,
        zero_based: u8,
        last: u64,
    ) -> Option<Header> {
        const LOCAL_READ: u8 = 1 << 3;
        let moved = |from: u32, to: u8| if self.access & from != 0 { to } else { 0 };
        let (local_write, remote_write) = (moved(1 << 0, 1 << 4), moved(1 << 1, 1 << 1));
        let (remote_read, atomic) = (moved(1 << 2, 1 << 0), moved(1 << 3, 1 << 2));
        let access = LOCAL_READ | local_write | remote_write | remote_read | atomic;
        let length_high = u8::try_from(high(self.length)).ok()?;
        let fields =
            u32::from_le_bytes([control | moved(1 << 5, zero_based), access, 0, length_high]);
        Some(Header {
            control: req_type.into(),
            first: self.addr,
            second_element: [pair(fields, self.length as u32), last],
        })
    }
}
