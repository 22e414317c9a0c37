// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The format of a completion queue entry (`union rdma_cqe`).
//!
//! | Word | Requester | Responder |
//! |---|---|---|
//! | 0 | requests completed in all (16 bits) | an SRQ's `wr_id` |
//! | 1 | QP handle | QP handle |
//! | 2 | | immediate or key, length |
//! | 3 | flags and status in the top 16 bits | the same, after a count or an SRQ's id |

use crate::ring::{high, pair};
use crate::{Completion, Opcode, Status, WC_WITH_IMMEDIATE, WC_WITH_INVALIDATE};

pub(crate) const FIRST_WORD: usize = 0;
pub(crate) const HANDLE_WORD: usize = 1;
pub(crate) const DATA_WORD: usize = 2;
pub(crate) const TAIL_WORD: usize = 3;

/// The offset in an entry of its flags, whose lowest bit is the toggle.
pub const TOGGLE_BYTE: usize = 30;

const TOGGLE: u8 = 1;
const KIND: u8 = 3 << 1;
const INVALIDATE: u8 = 1 << 3;
const IMMEDIATE: u8 = 1 << 4;
const RDMA: u8 = 1 << 5;
const WRITE_IMMEDIATE: u8 = RDMA | IMMEDIATE;

/// The bit of the flags that firmware inverts on each lap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Toggle(u32);

impl Toggle {
    pub(crate) const FIRST: Self = Self(1);

    #[inline]
    pub(crate) fn inverted(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// The kind of queue that an entry is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Send,
    Receive,
    Shared,
    Xrc,
}

/// The last word of an entry, which firmware writes last.
#[derive(Clone, Copy)]
pub(crate) struct Tail(pub(crate) u64);

impl Tail {
    #[inline(always)]
    fn flags(self) -> u8 {
        (self.0 >> 48) as u8
    }

    #[inline(always)]
    pub(crate) fn syndrome(self) -> u8 {
        (self.0 >> 56) as u8
    }

    /// The receives completed in all, or for [`Kind::Xrc`] the SRQ's id.
    #[inline(always)]
    pub(crate) fn count_or_srq(self) -> u16 {
        (self.0 >> 32) as u16
    }

    #[inline(always)]
    pub(crate) fn has_toggle(self, toggle: Toggle) -> bool {
        u32::from(self.flags() & TOGGLE) == toggle.0
    }

    #[inline]
    pub(crate) fn with_toggle(self, toggle: Toggle) -> Self {
        Self(self.0 & !(u64::from(TOGGLE) << 48) | (u64::from(toggle.0) << 48))
    }

    /// The lower half, in which firmware says nothing, holds a link of the host's.
    #[inline]
    pub(crate) fn link(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(crate) fn with_link(self, link: u32) -> Self {
        Self(pair(link, high(self.0)))
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> Kind {
        match (self.flags() & KIND) >> 1 {
            0 => Kind::Send,
            1 => Kind::Receive,
            2 => Kind::Shared,
            _ => Kind::Xrc,
        }
    }

    /// Whether this is a valid entry for a successful send, in one comparison.
    #[inline(always)]
    pub(crate) fn is_sent(self, toggle: Toggle) -> bool {
        (self.0 >> 48) as u32 & (0xff00 | u32::from(KIND | TOGGLE)) == toggle.0
    }

    /// Whether this is a valid entry for a successful plain receive of a QP's own queue.
    #[inline(always)]
    pub(crate) fn is_received(self, toggle: Toggle) -> bool {
        (self.0 >> 48) as u32 ^ ((Kind::Receive as u32) << 1) == toggle.0
    }

    #[inline]
    pub(crate) fn send_status(self) -> Status {
        match self.syndrome() {
            0 => Status::Success,
            1 => Status::BadResponse,
            2 => Status::LocalLength,
            3 => Status::LocalQpOperation,
            4 => Status::LocalProtection,
            5 => Status::MemoryManagement,
            6 => Status::RemoteInvalidRequest,
            7 => Status::RemoteAccess,
            8 => Status::RemoteOperation,
            9 => Status::RnrRetriesExceeded,
            10 => Status::RetriesExceeded,
            11 => Status::Flushed,
            _ => Status::General,
        }
    }

    #[inline]
    pub(crate) fn receive_status(self) -> Status {
        match self.syndrome() {
            0 => Status::Success,
            1 => Status::LocalAccess,
            2 => Status::LocalLength,
            3 => Status::LocalQpOperation,
            4 => Status::LocalProtection,
            5 => Status::MemoryManagement,
            6 => Status::RemoteInvalidRequest,
            7 => Status::Flushed,
            _ => Status::General,
        }
    }

    /// The completion of the receive `id`, given the entry's [`DATA_WORD`].
    #[inline(always)]
    pub(crate) fn receive(self, id: u64, word: u64) -> Completion {
        let plain = Completion::new(id, Opcode::RECEIVE, high(word));
        if self.syndrome() != 0 {
            return plain.failed(self.receive_status(), self.syndrome());
        }
        let immediate = Completion {
            flags: WC_WITH_IMMEDIATE,
            data: (word as u32).to_be(),
            ..plain
        };
        match self.flags() & (INVALIDATE | IMMEDIATE | RDMA) {
            0 => plain,
            IMMEDIATE => immediate,
            WRITE_IMMEDIATE => Completion {
                opcode: Opcode::RECEIVE_WRITE,
                ..immediate
            },
            INVALIDATE => Completion {
                flags: WC_WITH_INVALIDATE,
                data: word as u32,
                ..plain
            },
            _ => plain.failed(Status::General, 0),
        }
    }
}
