// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sizes of rings, from the capacities that a consumer asks for.

use crate::limits::{max_cqe, MAX_DEPTH, MAX_INLINE, MAX_SGES};
use crate::overrun::REPORT_INTERVAL;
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
    depth: u32,
    stride: u32,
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

    /// The size of the ring, in whole pages of `page_bytes`.
    #[inline]
    pub fn ring_bytes(self, page_bytes: usize) -> usize {
        let elements = self.depth.saturating_mul(self.stride) as usize;
        whole_pages(elements.saturating_mul(ELEMENT_BYTES), page_bytes)
    }
}

/// The size of a completion queue's ring, and the use of the entries that it does not promise.
///
/// Those hold entries that have been polled and not yet reported to firmware, and entries of reset
/// or destroyed queues that have not been removed yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CqShape {
    entries: u32,
    capacity: u32,
    /// How many entries a poll may consume without ringing the doorbell, if that is limited.
    unreported: Option<u32>,
}

impl CqShape {
    /// Firmware leaves one entry free. A second stays free because the fill at which it reports an
    /// overflow is not documented.
    const MARGIN: u32 = 2;

    /// The ring that ABI 8 prescribes for `cqe`: one entry more, rounded up to a page. `None` if
    /// `cqe` is zero or above [`max_cqe`].
    #[inline]
    pub fn new(cqe: u32, page_bytes: usize) -> Option<Self> {
        let bytes = (cqe as usize).saturating_add(1).saturating_mul(CQE_BYTES);
        let entries = (whole_pages(bytes, page_bytes) / CQE_BYTES) as u32;
        (1..=max_cqe(page_bytes)).contains(&cqe).then_some(Self {
            entries,
            capacity: entries.saturating_sub(Self::MARGIN).max(cqe),
            unreported: None,
        })
    }

    /// As [`new`](Self::new), for the side that allocates the ring and so may choose it. From 1,024
    /// entries on it is a sixteenth larger, for the entries of reset and destroyed queues.
    #[inline]
    pub fn with_margin(cqe: u32, page_bytes: usize) -> Option<Self> {
        Self::with_unreported(cqe, None, page_bytes)
    }

    /// As [`with_margin`](Self::with_margin), for a CQ whose program can post again in the middle of
    /// a poll. To that program, an entry is free as soon as it has read it.
    #[inline]
    pub fn for_extended_polling(cqe: u32, page_bytes: usize) -> Option<Self> {
        Self::with_unreported(cqe, Some(31), page_bytes)
    }

    #[inline]
    pub(crate) fn with_unreported(
        cqe: u32,
        unreported: Option<u32>,
        page_bytes: usize,
    ) -> Option<Self> {
        Self::new(cqe, page_bytes)?;
        let extra = ((cqe / 1024) << 6).saturating_add(unreported.unwrap_or(0));
        let wanted = cqe.saturating_add(extra).saturating_add(1);
        let ring = Self::new(wanted.min(max_cqe(page_bytes)), page_bytes)?;
        Some(Self {
            entries: ring.entries,
            capacity: ring.usable().saturating_sub(extra).max(cqe),
            unreported,
        })
    }

    /// The same ring, promising at least `cqe` entries. `None` if it does not hold so many.
    #[inline]
    pub fn resized(self, cqe: u32) -> Option<Self> {
        let capacity = self.capacity.max(cqe);
        (cqe <= self.max_capacity()).then_some(Self { capacity, ..self })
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

    /// The largest `cqe` that the ring holds. [`new`](Self::new) gives the same ring for it.
    #[inline]
    pub fn max_capacity(self) -> u32 {
        self.usable().max(self.capacity)
    }

    #[inline]
    fn usable(self) -> u32 {
        self.entries.saturating_sub(Self::MARGIN)
    }

    #[inline]
    fn unpromised(self) -> u32 {
        self.usable().saturating_sub(self.capacity)
    }

    /// A poll rings the doorbell at least once in so many entries, and otherwise only at its end.
    #[inline]
    pub(crate) fn report_interval(self) -> Option<u32> {
        let unreported = self.unreported?.min(self.unpromised());
        Some(unreported.saturating_add(1).min(REPORT_INTERVAL))
    }

    /// How many discarded entries may stay in the ring.
    #[inline]
    pub(crate) fn max_discarded(self) -> u32 {
        self.unpromised()
            .saturating_sub(self.unreported.unwrap_or(0))
    }
}
