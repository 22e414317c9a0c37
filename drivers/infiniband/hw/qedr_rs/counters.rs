// SPDX-License-Identifier: GPL-2.0

//! What has gone wrong on an adapter since the driver took it.

use kernel::sync::atomic::{Atomic, Relaxed};

pub(crate) struct Counter(Atomic<u64>);

impl Default for Counter {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Counter {
    /// Adds one, and gives the sum.
    pub(crate) fn increment(&self) -> u64 {
        self.0.fetch_add(1, Relaxed).wrapping_add(1)
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) cq_overruns: Counter,
    pub(crate) cq_failures: Counter,
    pub(crate) qp_failures: Counter,
    pub(crate) stale_events: Counter,
    pub(crate) stale_completions: Counter,
    pub(crate) abandoned_objects: Counter,
    pub(crate) bad_datagrams: Counter,
}
