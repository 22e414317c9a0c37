// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sizes of rings, from the capacities that a consumer asks for.

use crate::limits::{max_cqe, MAX_DEPTH, MAX_INLINE, MAX_SGES};
use crate::wqe::{ATOMIC_ELEMENTS, HEADER_ELEMENTS};
use crate::{CQE_BYTES, ELEMENT_BYTES};

/// Rounds up to a page, whose size is a power of two.
#[inline]
fn whole_pages(bytes: usize, page_bytes: usize) -> usize {
    let mask = page_bytes.wrapping_sub(1);
    bytes.saturating_add(mask) & !mask
}

/// The depth of a work queue, and the ring elements that it sets aside for each request.
///
/// A request may be larger than that, up to the adapter's limits. The ring can then fill before
/// the depth is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(crate) depth: u32,
    pub(crate) stride: u32,
}

impl Shape {
    #[inline]
    fn new(depth: u32, sges: u32, stride: u32) -> Option<Self> {
        (depth <= MAX_DEPTH && sges <= MAX_SGES).then_some(Self {
            depth: depth.max(1),
            stride,
        })
    }

    /// A send queue. `None` if a capacity is beyond the [`limits`](crate::limits).
    #[inline]
    pub fn send(depth: u32, sges: u32, inline_bytes: u32) -> Option<Self> {
        let data = sges.max(inline_bytes.div_ceil(ELEMENT_BYTES as u32));
        let stride = data.saturating_add(HEADER_ELEMENTS).max(ATOMIC_ELEMENTS);
        Self::new(depth, sges, stride).filter(|_| inline_bytes <= MAX_INLINE)
    }

    /// A receive queue. `None` if a capacity is beyond the limits.
    #[inline]
    pub fn receive(depth: u32, sges: u32) -> Option<Self> {
        Self::new(depth, sges, sges.max(1))
    }

    /// A shared receive queue. `None` if a capacity is beyond the limits.
    ///
    /// Its requests complete out of order, so nothing tells how many elements a completion frees,
    /// and each request gets room for the largest.
    #[inline]
    pub fn shared(depth: u32, sges: u32) -> Option<Self> {
        Self::new(depth, sges, MAX_SGES + 1)
    }

    /// How many requests can be outstanding: what was asked for, and at least one.
    #[inline]
    pub fn depth(self) -> u32 {
        self.depth
    }

    /// The inline data that every request of a full send queue can carry.
    #[inline]
    pub fn inline_bytes(self) -> u32 {
        self.stride
            .saturating_sub(HEADER_ELEMENTS)
            .saturating_mul(ELEMENT_BYTES as u32)
    }

    /// The size of the ring, in whole pages of `page_bytes`.
    #[inline]
    pub fn ring_bytes(self, page_bytes: usize) -> usize {
        let elements = self.depth.saturating_mul(self.stride) as usize;
        whole_pages(elements.saturating_mul(ELEMENT_BYTES), page_bytes)
    }

    /// How many slots the queue's [`Ledger`](crate::Ledger) needs.
    #[inline]
    pub fn slots(self) -> usize {
        self.depth.checked_next_power_of_two().unwrap_or(0) as usize
    }
}

/// The size of a completion queue's ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CqShape {
    entries: u32,
    capacity: u32,
}

impl CqShape {
    /// The ring that ABI 8 prescribes for `cqe`: one entry more, rounded up to a page. `None` if
    /// `cqe` is zero or above [`max_cqe`].
    #[inline]
    pub fn new(cqe: u32, page_bytes: usize) -> Option<Self> {
        let bytes = (cqe as usize).saturating_add(1).saturating_mul(CQE_BYTES);
        let entries = (whole_pages(bytes, page_bytes) / CQE_BYTES) as u32;
        let capacity = entries.saturating_sub(2).max(cqe);
        (1..=max_cqe(page_bytes))
            .contains(&cqe)
            .then_some(Self { entries, capacity })
    }

    /// As [`new`](Self::new), for the side that allocates the ring and so may choose it. It keeps
    /// a second entry spare, because the fill at which firmware reports an overflow is not
    /// documented.
    #[inline]
    pub fn with_margin(cqe: u32, page_bytes: usize) -> Option<Self> {
        let exact = Self::new(cqe, page_bytes)?;
        let roomy = Self::new(cqe.saturating_add(1), page_bytes).unwrap_or(exact);
        let capacity = roomy.entries.saturating_sub(2).max(cqe);
        Some(Self { capacity, ..roomy })
    }

    /// The entries of the ring. qed takes one less as `cq_size`.
    #[inline]
    pub fn entries(self) -> u32 {
        self.entries
    }

    /// The size of the ring.
    #[inline]
    pub fn ring_bytes(self) -> usize {
        (self.entries as usize).saturating_mul(CQE_BYTES)
    }

    /// The `cqe` to report: at least what was asked for, and no more than the ring holds.
    #[inline]
    pub fn capacity(self) -> u32 {
        self.capacity
    }
}
