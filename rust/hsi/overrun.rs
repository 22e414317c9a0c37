// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The accounts that keep a CQ with `IGNORE_OVERRUN` from ever overflowing.
//!
//! Firmware has no such mode. But a work request yields at most one entry, and its place in the
//! work queue is freed only by polling, so a ring that covers the depth of every queue that
//! completes into it cannot fill.

use crate::{limits, CqShape};

/// The entries that such a CQ can promise, unless the user sets another number.
pub const DEFAULT_OVERRUN_CQE: u32 = 65536;

/// Polling frees a request before firmware hears that its entry is consumed, so such a CQ rings
/// its doorbell at least once in this many entries.
pub(crate) const REPORT_INTERVAL: u32 = 128;

/// Entries that are never promised: those polled but not reported, and as many again for a
/// doorbell that is still on its way.
const HEADROOM: u32 = 2 * REPORT_INTERVAL;

/// The most entries that such a CQ can promise, on a host with pages of `page_bytes`.
#[inline]
pub const fn max_overrun_cqe(page_bytes: usize) -> u32 {
    limits::max_cqe(page_bytes).saturating_sub(HEADROOM)
}

/// How many CQEs a work queue can have in a CQ at once.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// Its depth.
    pub depth: u32,
    /// For the SRQ of a QP, a number that no other SRQ has.
    pub srq: Option<u64>,
}

impl Demand {
    /// The entries that it needs beside `others`. An SRQ counts once, however many QPs bring it.
    #[inline]
    pub fn beside(self, mut others: impl Iterator<Item = Self>) -> u32 {
        match self.srq.is_some() && others.any(|other| other.srq == self.srq) {
            true => 0,
            false => self.depth,
        }
    }
}

/// What a CQ has promised to its work queues, each by its [`Demand`].
#[derive(Debug)]
pub struct Reservations {
    free: u32,
}

impl Reservations {
    /// The ring and the accounts of a CQ that is to promise `entries`. `None` above
    /// [`max_overrun_cqe`].
    #[inline]
    pub fn plan(entries: u32, page_bytes: usize) -> Option<(CqShape, Self)> {
        // The shape counts one of the headroom's entries in its margin.
        let shape = CqShape::with_unreported(entries, Some(HEADROOM - 1), page_bytes)?;
        (entries <= max_overrun_cqe(page_bytes)).then_some((shape, Self { free: entries }))
    }

    /// The accounts of a CQ of `cqe` entries whose owner has chosen a ring of `ring_entries`.
    #[inline]
    pub fn for_ring(ring_entries: u32, cqe: u32) -> Self {
        let free = ring_entries.saturating_sub(HEADROOM + 1).max(cqe);
        Self { free }
    }

    /// The entries that are not promised yet.
    #[inline]
    pub fn free(&self) -> u32 {
        self.free
    }

    /// Promises `depth` entries, if that many are free.
    #[inline]
    #[must_use]
    pub fn reserve(&mut self, depth: u32) -> bool {
        let left = self.free.checked_sub(depth);
        self.free = left.unwrap_or(self.free);
        left.is_some()
    }

    /// Takes back a promise, once the queue's entries are scrubbed from the ring.
    #[inline]
    pub fn release(&mut self, depth: u32) {
        self.free = self.free.saturating_add(depth);
    }
}
