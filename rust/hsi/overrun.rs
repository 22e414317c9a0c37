// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The accounts that keep a CQ with `IGNORE_OVERRUN` from ever overflowing.
//!
//! Firmware has no such mode. But a work request yields at most one entry, and its place in the
//! work queue is freed only by polling, so a ring that covers the depth of every queue that
//! completes into it cannot fill.

use crate::CqShape;

/// The entries that such a CQ can promise, unless the user sets another number.
pub const DEFAULT_OVERRUN_CQE: u32 = 65536;

/// Polling frees a request before firmware hears that its entry is consumed, so such a CQ rings
/// its doorbell at least once in this many entries.
pub(crate) const REPORT_INTERVAL: u32 = 128;

/// Entries that are never promised: those polled but not reported, and as many again for a
/// doorbell that is still on its way.
const HEADROOM: u32 = 2 * REPORT_INTERVAL;

/// What a CQ has promised to its work queues.
///
/// Each send and receive queue reserves its depth. An SRQ does so once per CQ, however many of
/// that CQ's QPs use it.
#[derive(Debug)]
pub struct Reservations {
    free: u32,
}

impl Reservations {
    /// The ring and the accounts of a CQ that is asked for `cqe` entries, where the user's setting
    /// is `setting`. It can promise the larger of the two. `None` if the ring would be too large.
    #[inline]
    pub fn plan(cqe: u32, setting: u32, page_bytes: usize) -> Option<(CqShape, Self)> {
        let free = cqe.max(setting);
        Some((
            CqShape::new(free.checked_add(HEADROOM)?, page_bytes)?,
            Self { free },
        ))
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
