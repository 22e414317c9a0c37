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
use crate::{Completion, Opcode, Status, WC_WITH_IMM, WC_WITH_INV};

pub(crate) const FIRST_WORD: usize = 0;
pub(crate) const HANDLE_WORD: usize = 1;
pub(crate) const DATA_WORD: usize = 2;
/// The word of a CQE that firmware writes last. It has the toggle.
pub const TAIL_WORD: usize = 3;
/// The position of the toggle in that word.
pub const TOGGLE_BIT: u32 = 48;

const TOGGLE: u64 = 1 << TOGGLE_BIT;

// In the flags.
const KIND: u8 = 3 << 1;
/// The bit that the two kinds of SRQ have in common.
const SRQ: u8 = 2 << 1;
const INVALIDATE: u8 = 1 << 3;
const IMMEDIATE: u8 = 1 << 4;
const RDMA: u8 = 1 << 5;

/// The bit of the flags that firmware inverts on each lap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Toggle(u64);

impl Toggle {
    pub(crate) const FIRST: Self = Self(TOGGLE);

    #[inline]
    pub(crate) fn is_set(self) -> bool {
        self.0 != 0
    }

    #[inline]
    pub(crate) fn inverted(self) -> Self {
        Self(self.0 ^ TOGGLE)
    }
}

/// The kind of queue that an entry is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// A QP's send queue.
    Send,
    /// A QP's own receive queue.
    Receive,
    /// The SRQ of a QP.
    Srq,
    /// An XRC SRQ.
    XrcSrq,
}

/// The last word of an entry, which firmware writes last.
#[derive(Clone, Copy)]
pub(crate) struct Tail(pub(crate) u64);

impl Tail {
    #[inline]
    fn flags(self) -> u8 {
        (self.0 >> 48) as u8
    }

    #[inline]
    pub(crate) fn status(self) -> u8 {
        (self.0 >> 56) as u8
    }

    /// The receives completed in all, or for [`QueueKind::XrcSrq`] the SRQ's id.
    #[inline]
    pub(crate) fn count_or_srq(self) -> u16 {
        (self.0 >> 32) as u16
    }

    #[inline]
    pub(crate) fn has_toggle(self, toggle: Toggle) -> bool {
        (self.0 ^ toggle.0) & TOGGLE == 0
    }

    #[inline]
    pub(crate) fn with_toggle(self, toggle: Toggle) -> Self {
        Self(self.0 & !TOGGLE | toggle.0)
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

    #[inline]
    pub(crate) fn is_requester(self) -> bool {
        self.flags() & KIND == 0
    }

    #[inline]
    pub(crate) fn is_srq(self) -> bool {
        self.flags() & SRQ != 0
    }

    #[inline]
    pub(crate) fn kind(self) -> QueueKind {
        match (self.flags() & KIND) >> 1 {
            0 => QueueKind::Send,
            1 => QueueKind::Receive,
            2 => QueueKind::Srq,
            _ => QueueKind::XrcSrq,
        }
    }

    #[inline]
    pub(crate) fn send_status(self) -> Status {
        match self.status() {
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
        match self.status() {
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

    /// Whether its request was flushed.
    #[inline]
    pub(crate) fn is_flush(self) -> bool {
        Status::Flushed
            == if self.is_requester() {
                self.send_status()
            } else {
                self.receive_status()
            }
    }

    /// The completion of a successful receive, given the entry's [`DATA_WORD`]. `None` if its flags make
    /// no sense.
    #[inline]
    pub(crate) fn received(self, word: u64) -> Option<Completion> {
        let (mut completion, flags) = (Completion::new(Opcode::RECV, high(word)), self.flags());
        if flags & (INVALIDATE | IMMEDIATE | RDMA) == 0 {
            return Some(completion);
        }
        if flags & (INVALIDATE | IMMEDIATE) == IMMEDIATE {
            (completion.wc_flags, completion.imm_data) = (WC_WITH_IMM, (word as u32).to_be());
            if flags & RDMA != 0 {
                completion.opcode = Opcode::RECV_RDMA_WITH_IMM;
            }
        } else if flags & (IMMEDIATE | RDMA) == 0 {
            (completion.wc_flags, completion.imm_data) = (WC_WITH_INV, word as u32);
        } else {
            return None;
        }
        Some(completion)
    }

    /// The completion of any other receive.
    #[inline]
    pub(crate) fn failed_receive(self) -> Completion {
        let status = if self.status() == 0 {
            Status::General
        } else {
            self.receive_status()
        };
        Completion::failed(Opcode::RECV, status, self.status())
    }
}
