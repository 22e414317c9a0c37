// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parts of a work request, and the formats of send WQEs (`struct rdma_sq_*`).

use crate::ring::{high, pair};
use crate::{Element, Opcode};

/// In [`Request::flags`]: wait for earlier reads and atomics.
pub const SEND_FENCE: u32 = 1 << 0;
/// In [`Request::flags`]: report a completion even on success.
pub const SEND_SIGNALED: u32 = 1 << 1;
/// In [`Request::flags`]: raise a solicited event at the receiver.
pub const SEND_SOLICITED: u32 = 1 << 2;

/// The elements before the data of a send, a write or a read.
pub(crate) const HEADER_ELEMENTS: u32 = 2;
/// The elements of an atomic operation, the largest WQE of fixed size.
pub(crate) const ATOMIC_ELEMENTS: u32 = 4;

// The flags of a WQE.
pub(crate) const COMPLETION: u8 = 1 << 0;
pub(crate) const READ_FENCE: u8 = 1 << 1;
pub(crate) const SOLICITED: u8 = 1 << 3;
pub(crate) const INLINE: u8 = 1 << 4;
const READ_INVALIDATE: u8 = 1 << 6;

/// `enum rdma_sq_req_type`.
pub(crate) mod kind {
    pub(crate) const SEND: u8 = 0;
    pub(crate) const SEND_IMMEDIATE: u8 = 1;
    pub(crate) const SEND_INVALIDATE: u8 = 2;
    pub(crate) const WRITE: u8 = 3;
    pub(crate) const WRITE_IMMEDIATE: u8 = 4;
    pub(crate) const READ: u8 = 5;
    pub(crate) const COMPARE_SWAP: u8 = 6;
    pub(crate) const FETCH_ADD: u8 = 7;
    pub(crate) const INVALIDATE: u8 = 8;
    pub(crate) const REGISTER: u8 = 9;
    pub(crate) const BIND: u8 = 10;
}

/// The last 32 bits of every send WQE's first element.
#[derive(Clone, Copy, Default)]
pub(crate) struct Control {
    pub(crate) kind: u8,
    pub(crate) flags: u8,
    pub(crate) elements: u8,
    /// The size of the WQE before, by which firmware walks back to retransmit.
    pub(crate) previous: u8,
}

impl Control {
    /// A control field with nothing but those flags.
    #[inline(always)]
    pub(crate) fn flags(flags: u8) -> u32 {
        Self {
            flags,
            ..Self::default()
        }
        .encode()
    }

    /// A control field with nothing but the size of the WQE before.
    #[inline(always)]
    pub(crate) fn following(previous: u8) -> u32 {
        Self {
            previous,
            ..Self::default()
        }
        .encode()
    }

    #[inline(always)]
    pub(crate) fn encode(self) -> u32 {
        u32::from(self.kind)
            | (u32::from(self.flags) << 8)
            | (u32::from(self.elements) << 16)
            | (u32::from(self.previous) << 24)
    }

    #[inline(always)]
    pub(crate) fn of(first: Element) -> Self {
        let [kind, flags, elements, previous] = high(first[1]).to_le_bytes();
        Self {
            kind,
            flags,
            elements,
            previous,
        }
    }
}

/// What every request on a send queue has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// The `wr_id` that its completion returns.
    pub id: u64,
    /// `send_flags`, as the kernel and libibverbs both number them. Other bits than
    /// [`SEND_FENCE`], [`SEND_SIGNALED`] and [`SEND_SOLICITED`] are ignored.
    pub flags: u32,
    /// The remote SRQ's number on an XRC QP, and otherwise zero.
    pub xrc_srq: u32,
}

/// A local buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sge {
    /// Its address in the memory region.
    pub address: u64,
    /// Its size in bytes.
    pub length: u32,
    /// The region's local key.
    pub key: u32,
}

impl Sge {
    #[inline(always)]
    pub(crate) fn for_send(self) -> Element {
        [
            pair(self.length, self.address as u32),
            pair(high(self.address), self.key),
        ]
    }

    #[inline(always)]
    pub(crate) fn for_receive(self) -> Element {
        [self.address, pair(self.length, self.key)]
    }
}

/// A place in the peer's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remote {
    /// Its address in the memory region.
    pub address: u64,
    /// The region's remote key.
    pub key: u32,
}

impl Remote {
    #[inline(always)]
    pub(crate) fn encode(self) -> Element {
        [self.address, self.key.into()]
    }
}

/// A send, a write or a read. Immediates are in network byte order, as they are in a `send_wr`.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub(crate) kind: u8,
    pub(crate) flags: u8,
    pub(crate) opcode: Opcode,
    pub(crate) argument: u32,
    pub(crate) remote: Remote,
}

impl Operation {
    #[inline(always)]
    fn new(kind: u8, opcode: Opcode, argument: u32, remote: Remote) -> Self {
        Self {
            kind,
            flags: 0,
            opcode,
            argument,
            remote,
        }
    }

    /// A send.
    #[inline(always)]
    pub fn send() -> Self {
        Self::new(kind::SEND, Opcode::SEND, 0, Remote::default())
    }

    /// A send with an immediate.
    #[inline(always)]
    pub fn send_immediate(immediate: u32) -> Self {
        Self::new(
            kind::SEND_IMMEDIATE,
            Opcode::SEND,
            u32::from_be(immediate),
            Remote::default(),
        )
    }

    /// A send that invalidates one of the receiver's keys.
    #[inline(always)]
    pub fn send_invalidate(key: u32) -> Self {
        Self::new(kind::SEND_INVALIDATE, Opcode::SEND, key, Remote::default())
    }

    /// An RDMA write.
    #[inline(always)]
    pub fn write(to: Remote) -> Self {
        Self::new(kind::WRITE, Opcode::WRITE, 0, to)
    }

    /// An RDMA write with an immediate.
    #[inline(always)]
    pub fn write_immediate(to: Remote, immediate: u32) -> Self {
        Self::new(
            kind::WRITE_IMMEDIATE,
            Opcode::WRITE,
            u32::from_be(immediate),
            to,
        )
    }

    /// An RDMA read.
    #[inline(always)]
    pub fn read(from: Remote) -> Self {
        Self::new(kind::READ, Opcode::READ, 0, from)
    }

    /// An RDMA read that then invalidates the key of its buffer.
    #[inline(always)]
    pub fn read_invalidate(from: Remote) -> Self {
        Self {
            flags: READ_INVALIDATE,
            ..Self::read(from)
        }
    }

    /// Whether it sends data, which can then be inline. The inline flag of a read is ignored.
    #[inline(always)]
    pub fn can_be_inline(self) -> bool {
        self.kind != kind::READ
    }
}

/// An atomic operation on 64 bits of the peer's memory.
#[derive(Clone, Copy, Debug)]
pub enum Atomic {
    /// Stores `swap` if the memory holds `compare`.
    CompareSwap {
        /// The expected value.
        compare: u64,
        /// The new value.
        swap: u64,
    },
    /// Adds the value.
    FetchAdd(u64),
}

/// The verbs access flags, as the kernel and libibverbs both number them.
#[derive(Clone, Copy, Debug)]
pub struct Access(pub u32);

impl Access {
    /// The `fmr_ctrl` or `bind_ctrl` bit, given as `bit`, if addresses start at zero.
    #[inline]
    fn zero_based(self, bit: u8) -> u8 {
        if self.0 & (1 << 5) != 0 {
            bit
        } else {
            0
        }
    }

    /// `access_ctrl`. Local reads are always allowed.
    #[inline]
    fn encode(self) -> u8 {
        let moved = |from: u32, to: u8| if self.0 & from != 0 { to } else { 0 };
        let (local_write, remote_write) = (moved(1 << 0, 1 << 4), moved(1 << 1, 1 << 1));
        let (remote_read, atomic) = (moved(1 << 2, 1 << 0), moved(1 << 3, 1 << 2));
        (1 << 3) | local_write | remote_write | remote_read | atomic
    }

    /// The word that a registration and a bind share. `None` if `length` is past its 40 bits.
    #[inline]
    fn with_range(self, control: u8, length: u64) -> Option<u64> {
        let length_high = u8::try_from(high(length)).ok()?;
        Some(pair(
            u32::from_le_bytes([control, self.encode(), 0, length_high]),
            length as u32,
        ))
    }
}

/// A fast registration.
#[derive(Clone, Copy, Debug)]
pub struct Registration {
    /// The region's new key.
    pub key: u32,
    /// What it allows.
    pub access: Access,
    /// The address of its first byte.
    pub address: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The base-2 logarithm of the size of its pages, 12 or more.
    pub page_shift: u32,
    /// The bus address of its page list.
    pub page_list: u64,
}

impl Registration {
    /// The WQE's second element, if the fields fit.
    #[inline]
    pub(crate) fn encode(self) -> Option<Element> {
        let page_size = self.page_shift.checked_sub(12).filter(|&log| log < 32)? as u8;
        let control = page_size | self.access.zero_based(1 << 5);
        Some([
            self.access.with_range(control, self.length)?,
            self.page_list,
        ])
    }
}

/// The bind of a type 2 memory window.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// The window's new key.
    pub key: u32,
    /// What it allows.
    pub access: Access,
    /// The address of its first byte in the region.
    pub address: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The region's local key.
    pub region: u32,
}

impl Binding {
    /// The WQE's second element, if the fields fit.
    #[inline]
    pub(crate) fn encode(self) -> Option<Element> {
        Some([
            self.access
                .with_range(self.access.zero_based(1), self.length)?,
            self.region.into(),
        ])
    }
}
