// SPDX-License-Identifier: GPL-2.0

//! Polling and arming a kernel client's CQ.
//!
//! Besides firmware's entries it gives completions that the driver makes: those of QP1, and the
//! flushes that firmware would never send. A client that drains a QP waits for those for ever.

use super::{Shared, Source};
use crate::{events::Events, memory::KernelRing, table, table::Table};
use hsi::{doorbell, CompletionQueue, Departed, Fault, Key};
use kernel::{prelude::*, sync::Arc};
use rdma::{cq::Arm, wc::Completions};

/// The host's end of firmware's ring.
pub(super) struct Consumer {
    queue: CompletionQueue<KernelRing>,
    doorbell: qed::Doorbell<u64>,
}

impl Consumer {
    pub(super) fn new(
        window: &Arc<qed::Window>,
        id: qed::CqId,
        ring: KernelRing,
        reserved: bool,
    ) -> Result<Self> {
        let queue = CompletionQueue::new(ring, id.into(), doorbell::Merge::Max, reserved);
        Ok(Self {
            doorbell: qed::Doorbell::new(window, doorbell::CQ_OFFSET, queue.doorbell())?,
            queue,
        })
    }
}

/// What `hsi` needs around a ring.
struct Surroundings {
    sources: Table<Source>,
    doorbell: Option<qed::Doorbell<u64>>,
    events: Arc<Events>,
}

impl Surroundings {
    #[cold]
    fn stray(&self, what: &dyn core::fmt::Debug) {
        let count = self.events.counters.stale_completions.raise();
        complain!(
            self.events.device,
            STRAY_COMPLETION,
            "dropped a CQ entry: {what:x?} ({count} strays so far)"
        );
    }
}

impl hsi::Owners for Surroundings {
    type Owner = Source;

    #[inline(always)]
    fn find(&self, key: Key) -> Option<&Source> {
        self.sources.get(key)
    }

    #[inline(always)]
    fn ring(&self, value: u64) {
        if let Some(doorbell) = &self.doorbell {
            doorbell.ring(value);
        }
    }

    fn fault(&self, fault: Fault, entry: [u64; 4]) {
        self.stray(&(fault, entry));
    }
}

pub(super) struct Poller {
    /// `None` unless this is a kernel client's CQ that firmware has.
    queue: Option<CompletionQueue<KernelRing>>,
    around: Surroundings,
    /// Whether any source may have a completion due that the driver makes.
    some_due: bool,
    armed: bool,
}

impl Poller {
    pub(super) fn new(events: Arc<Events>) -> Self {
        Self {
            queue: None,
            around: Surroundings {
                sources: Table::default(),
                doorbell: None,
                events,
            },
            some_due: false,
            armed: false,
        }
    }

    pub(super) fn attach(&mut self, Consumer { queue, doorbell }: Consumer) {
        (self.queue, self.around.doorbell) = (Some(queue), Some(doorbell));
    }

    /// The result must be dropped after the lock.
    pub(super) fn detach(&mut self) -> Option<Consumer> {
        let (queue, doorbell) = self.queue.take().zip(self.around.doorbell.take())?;
        Some(Consumer { queue, doorbell })
    }

    #[inline(always)]
    pub(super) fn poll(&mut self, completions: &mut Completions<'_>) {
        if let (Some(queue), around) = (&mut self.queue, &self.around) {
            // An entry that makes no completion is counted too, which bounds the loop.
            let (room, mut taken) = (completions.room(), 0);
            while taken < room
                && queue.next(
                    around,
                    #[inline(always)]
                    |source, entry| {
                        if !source.complete(completions, entry) {
                            around.stray(&Fault::UnknownRequest);
                        }
                    },
                )
            {
                taken = taken.wrapping_add(1);
            }
            if taken != 0 {
                queue.report(around);
            }
        }
        if self.some_due {
            self.poll_due(completions);
        }
    }

    // Inlined although it is rare, so that `completions` can stay in registers.
    #[inline(always)]
    fn poll_due(&mut self, completions: &mut Completions<'_>) {
        // A flush must not overtake a real completion.
        if self.has_entry() {
            return;
        }
        for source in self.around.sources.values() {
            while let Some((pending, ticket, completion)) = source.due() {
                if !completions.complete(pending, ticket, completion) {
                    break;
                }
            }
        }
        self.some_due = completions.room() == 0 && self.any_due();
    }

    fn has_entry(&self) -> bool {
        self.queue.as_ref().is_some_and(CompletionQueue::has_entry)
    }

    fn any_due(&self) -> bool {
        self.around
            .sources
            .values()
            .any(|source| source.due().is_some())
    }

    /// Returns whether a completion is waiting already.
    pub(super) fn arm(&mut self, arm: Arm) -> bool {
        self.armed = true;
        if let Some(queue) = &mut self.queue {
            let arm = match arm {
                Arm::Solicited => doorbell::Arm::Solicited,
                Arm::Next => doorbell::Arm::Next,
            };
            queue.arm(&self.around, arm);
        }
        self.some_due || self.has_entry()
    }

    pub(super) fn disarm(&mut self) {
        self.armed = false;
        if let Some(queue) = &mut self.queue {
            queue.notified();
        }
    }
}

/// A [`Source`]'s place in a kernel client's CQ.
pub(crate) struct Berth {
    cq: Arc<Shared>,
    pub(crate) key: Key,
}

impl Berth {
    pub(crate) fn new(cq: &Arc<Shared>, source: Source) -> Result<Self> {
        if !cq.is_kernel {
            return Err(EINVAL);
        }
        Ok(Self {
            key: table::insert(&cq.poller, |poller| &mut poller.around.sources, source)?,
            cq: cq.clone(),
        })
    }

    pub(crate) fn cq_has_failed(&self) -> bool {
        self.cq.has_failed()
    }

    /// Changes the source, and wakes the client if a completion is then due.
    pub(crate) fn update(&self, change: impl FnOnce(&Source)) {
        let mut poller = self.cq.poller.lock();
        let source = poller
            .around
            .sources
            .get(self.key)
            .inspect(|source| change(source));
        if source.and_then(Source::due).is_some() {
            poller.some_due = true;
            if core::mem::take(&mut poller.armed) {
                Shared::wake(&self.cq);
            }
        }
    }

    /// Removes the entries of this queue, which firmware has stopped.
    pub(crate) fn scrub(&self) {
        let poller = &mut *self.cq.poller.lock();
        if let Some(queue) = &mut poller.queue {
            queue.scrub(&poller.around, Departed::Queue(self.key));
        }
    }
}

impl Drop for Berth {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.cq.poller.lock().around.sources.remove(self.key);
    }
}
