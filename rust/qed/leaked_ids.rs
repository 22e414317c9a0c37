// SPDX-License-Identifier: GPL-2.0

//! The ids that a leaked firmware object still refers to.
//!
//! If firmware has not confirmed the destruction of a QP, the QP may go on writing to its CQs and
//! consuming from its SRQ, and the next owner of its PD could use it. So the parents of such an
//! object are never destroyed, and their ids are never reused.

use crate::id::{CqId, PdId, SrqId, XrcdId};
use kernel::{
    bitmap::BitmapVec,
    prelude::*,
    sync::atomic::{Acquire, AtomicFlag, Release},
};

const KINDS: usize = 4;

/// The id of a PD, XRCD, CQ or SRQ, made unique across the four kinds.
#[derive(Clone, Copy)]
pub(crate) struct ObjectId(usize);

macro_rules! impl_from_id {
    ($($id:ty = $kind:literal),*) => {$(
        impl From<$id> for ObjectId {
            fn from(id: $id) -> Self {
                Self(($kind << u16::BITS) | usize::from(id.0))
            }
        }
    )*};
}

impl_from_id!(PdId = 0, XrcdId = 1, CqId = 2, SrqId = 3);

/// The parents of all leaked objects of an adapter.
pub(crate) struct LeakedIds {
    bits: BitmapVec,
    /// Whether any bit is set. Each destroy asks, and the bitmap can only be searched to its end.
    any: AtomicFlag,
}

impl LeakedIds {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            bits: BitmapVec::new(KINDS << u16::BITS, GFP_KERNEL)?,
            any: AtomicFlag::new(false),
        })
    }

    pub(crate) fn insert(&self, id: ObjectId) {
        self.bits.set_bit_atomic(id.0);
        self.any.store(true, Release);
    }

    pub(crate) fn contains(&self, id: impl Into<ObjectId>) -> bool {
        let ObjectId(bit) = id.into();
        self.any.load(Acquire) && self.bits.next_bit(bit) == Some(bit)
    }
}
