// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What differs between RoCE and iWARP to a work queue. The formats do not.

use crate::limits::{MAX_INLINE, MAX_SEND_ELEMENTS};

/// What an adapter's function speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// RoCE.
    Roce,
    /// iWARP, which has no immediates, atomic operations or XRC.
    Iwarp,
}

impl Protocol {
    /// Its usual spelling.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Roce => "RoCE",
            Self::Iwarp => "iWARP",
        }
    }

    /// Bytes of inline data in one work request.
    #[inline]
    pub const fn max_inline(self) -> u32 {
        match self {
            Self::Roce => MAX_INLINE,
            Self::Iwarp => 128,
        }
    }

    /// Ring elements of the largest send WQE. The ABI reports it as `sges_per_send_wr`, and `libqedr`
    /// sets that many aside for each request.
    pub const fn max_send_elements(self) -> u32 {
        match self {
            Self::Roce => MAX_SEND_ELEMENTS,
            Self::Iwarp => 11,
        }
    }

    /// The offset of the receive queues' 32-bit doorbell register.
    pub const fn receive_offset(self) -> u32 {
        match self {
            Self::Roce => 0x2c8,
            Self::Iwarp => 0x2d8,
        }
    }

    /// The offset of a second such register, if there is one. It gets
    /// [`receive_flags`](crate::doorbell::receive_flags) after each write of the first.
    pub const fn receive_flags_offset(self) -> Option<u32> {
        match self {
            Self::Roce => None,
            Self::Iwarp => Some(0x358),
        }
    }
}
