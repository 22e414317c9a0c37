// SPDX-License-Identifier: GPL-2.0

//! What every object of an adapter may need: its log, its counters and its work queues.

use crate::counters::Counters;
use kernel::{
    device,
    prelude::*,
    sync::{aref::ARef, atomic::Atomic, Arc},
};
use kernel_ext::workqueue::OwnedQueue;

/// A work item must not drop the last reference to this, which would wait for that item. So each one
/// also has a [`qed::Function`], and drops that later: it holds up the adapter's removal, and until
/// then qed's listener has a reference.
pub(crate) struct Services {
    pub(crate) counters: Counters,
    /// How many contexts programs have open.
    pub(crate) contexts: Atomic<i32>,
    /// For what an event or a verb leads to and cannot do itself.
    pub(crate) work: OwnedQueue,
    /// For the event handlers of QPs, which may wait for what `work` does.
    pub(crate) handlers: OwnedQueue,
    /// For the watchdog of a removal, which waits for what `work` does too.
    pub(crate) removal: OwnedQueue,
    pub(crate) device: ARef<device::Device>,
}

impl Services {
    pub(crate) fn new(device: &device::Device) -> Result<Arc<Self>> {
        let services = Self {
            counters: Counters::default(),
            contexts: Atomic::new(0),
            work: OwnedQueue::new(c"qedr_rs")?,
            handlers: OwnedQueue::new(c"qedr_rs_events")?,
            removal: OwnedQueue::new(c"qedr_rs_removal")?,
            device: device.into(),
        };
        Ok(Arc::new(services, GFP_KERNEL)?)
    }

    /// Counts and logs an event that goes nowhere.
    pub(crate) fn stray_event(&self, event: &dyn core::fmt::Debug) {
        let count = self.counters.stale_events.increment();
        complain!(
            self.device,
            STRAY_EVENT,
            "dropped the event {event:x?} ({count} strays so far)"
        );
    }
}
