// SPDX-License-Identifier: GPL-2.0

//! What an object can still reach if firmware has not confirmed its end.
//!
//! Such a QP may go on writing to its CQs and taking from its SRQ, and the next owner of its domain
//! could use it. So those are never destroyed, and their numbers never given out again.

use crate::{srq::SrqId, CqId, PdId, XrcdId};
use kernel::{
    bitmap::BitmapVec,
    prelude::*,
    sync::atomic::{Acquire, AtomicFlag, Release},
};

const KINDS: usize = 4;

/// A domain, a CQ or an SRQ that other objects stand on.
#[derive(Clone, Copy)]
pub(crate) struct Base(usize);

macro_rules! bases {
    ($($id:ty = $kind:literal),*) => {$(
        impl From<$id> for Base {
            fn from(id: $id) -> Self {
                Self(($kind << u16::BITS) | usize::from(id.0))
            }
        }
    )*};
}

bases!(PdId = 0, XrcdId = 1, CqId = 2, SrqId = 3);

/// The bases of the objects that are in doubt.
pub(crate) struct Tainted {
    bits: BitmapVec,
    /// Whether any bit is set. Each destroy asks, and the bitmap can only be searched to its end.
    any: AtomicFlag,
}

impl Tainted {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            bits: BitmapVec::new(KINDS << u16::BITS, GFP_KERNEL)?,
            any: AtomicFlag::new(false),
        })
    }

    pub(crate) fn add(&self, base: Base) {
        self.bits.set_bit_atomic(base.0);
        self.any.store(true, Release);
    }

    pub(crate) fn has(&self, base: impl Into<Base>) -> bool {
        let Base(bit) = base.into();
        self.any.load(Acquire) && self.bits.next_bit(bit) == Some(bit)
    }
}
