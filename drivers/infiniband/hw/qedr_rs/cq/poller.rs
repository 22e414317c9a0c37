// SPDX-License-Identifier: GPL-2.0

//! Polling and arming a kernel client's CQ.
//!
//! Besides firmware's entries it gives completions that the driver makes: those of QP1, and the
//! flushes that firmware would never send. A client that drains a QP waits for those for ever.

use super::{Generation, Shared, Source};
use crate::{events::Events, memory::KernelRing, table, table::Table};
use hsi::{doorbell, CompletionQueue, CqShape, Fault, Key};
use kernel::{prelude::*, sync::Arc};
use rdma::{cq::Arm, wc::Completions};

/// The host's end of firmware's ring.
pub(super) struct Consumer {
    queue: CompletionQueue<KernelRing>,
    doorbell: qed::Doorbell<u64>,
    id: qed::CqId,
}

impl Consumer {
    pub(super) fn new(
        window: &Arc<qed::Window>,
        id: qed::CqId,
        ring: KernelRing,
        shape: CqShape,
    ) -> Result<Self> {
        let queue = CompletionQueue::new(ring, shape, id.into(), doorbell::Merge::Max);
        Ok(Self {
            doorbell: qed::Doorbell::new(window, doorbell::CQ_OFFSET, queue.doorbell())?,
            queue,
            id,
        })
    }
}

/// What `hsi` needs around a ring.
struct Surroundings<'a> {
    sources: &'a Table<Source>,
    doorbell: &'a qed::Doorbell<u64>,
    events: &'a Events,
}

impl Surroundings<'_> {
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

impl hsi::Owners for Surroundings<'_> {
    type Owner = Source;

    #[inline(always)]
    fn find(&self, key: Key) -> Option<&Source> {
        self.sources.get(key)
    }

    #[inline(always)]
    fn ring(&self, value: u64) {
        self.doorbell.ring(value);
    }

    fn failed(&self, source: &Source) {
        source.failed();
    }

    fn fault(&self, fault: Fault, entry: [u64; 4]) {
        self.stray(&(fault, entry));
    }
}

pub(super) struct Poller {
    /// Empty unless this is a kernel client's CQ that firmware has.
    consumers: KVec<Consumer>,
    /// The one that the next poll starts with, so that none can starve another.
    turn: usize,
    sources: Table<Source>,
    events: Arc<Events>,
    /// Whether any source may have a completion due that the driver makes.
    some_due: bool,
    armed: Option<doorbell::Arm>,
}

impl Poller {
    pub(super) fn new(events: Arc<Events>) -> Self {
        Self {
            consumers: KVec::new(),
            turn: 0,
            sources: Table::default(),
            events,
            some_due: false,
            armed: None,
        }
    }

    /// Calls `action` for each ring, beginning with the one at `first`.
    #[inline(always)]
    fn each_ring(
        &mut self,
        first: usize,
        mut action: impl FnMut(&mut CompletionQueue<KernelRing>, &Surroundings<'_>),
    ) {
        let (count, mut index) = (self.consumers.len(), first);
        for _ in 0..count {
            index = if index < count { index } else { 0 };
            if let Some(Consumer {
                queue, doorbell, ..
            }) = self.consumers.get_mut(index)
            {
                let (sources, events) = (&self.sources, &*self.events);
                action(
                    queue,
                    &Surroundings {
                        sources,
                        doorbell,
                        events,
                    },
                );
            }
            index = index.wrapping_add(1);
        }
    }

    /// Adds a ring. `room` is empty and can hold all of them. The result must be dropped after the
    /// lock.
    pub(super) fn attach(
        &mut self,
        consumer: Consumer,
        mut room: KVec<Consumer>,
    ) -> KVec<Consumer> {
        core::mem::swap(&mut self.consumers, &mut room);
        for consumer in Iterator::chain(room.drain_all(), [consumer]) {
            self.consumers.push_within_capacity(consumer).ok();
        }
        if let Some(arm) = self.armed {
            self.each_ring(0, |queue, around| queue.arm(around, arm));
        }
        room
    }

    /// Takes a ring away. The result must be dropped after the lock.
    pub(super) fn detach(&mut self, id: qed::CqId) -> Option<Consumer> {
        let index = self.consumers.iter().position(|it| it.id == id)?;
        self.consumers.remove(index).ok()
    }

    #[inline(always)]
    pub(super) fn poll(&mut self, completions: &mut Completions<'_>) {
        let first = if self.turn < self.consumers.len() {
            self.turn
        } else {
            0
        };
        self.turn = first.wrapping_add(1);
        self.each_ring(
            first,
            #[inline(always)]
            |queue, around| {
                // An entry that makes no completion is counted too, which bounds the loop.
                let (room, before, mut taken) = (completions.room(), queue.doorbell(), 0);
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
                if queue.doorbell() != before {
                    queue.report(around);
                }
            },
        );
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
        for source in self.sources.values() {
            while let Some((pending, ticket, completion)) = source.due() {
                if !completions.complete(pending, ticket, completion) {
                    break;
                }
            }
        }
        self.some_due = completions.room() == 0 && self.any_due();
    }

    fn has_entry(&self) -> bool {
        self.consumers.iter().any(|it| it.queue.has_entry())
    }

    fn any_due(&self) -> bool {
        self.sources.values().any(|source| source.due().is_some())
    }

    /// Returns whether a completion is waiting already.
    pub(super) fn arm(&mut self, arm: Arm) -> bool {
        let arm = match arm {
            Arm::Solicited => doorbell::Arm::Solicited,
            Arm::Next => doorbell::Arm::Next,
        };
        self.armed = Some(arm);
        self.each_ring(0, |queue, around| queue.arm(around, arm));
        self.some_due || self.has_entry()
    }

    pub(super) fn disarm(&mut self) {
        self.armed = None;
        self.consumers.iter_mut().for_each(|it| it.queue.notified());
    }
}

/// A [`Source`]'s place in a kernel client's CQ.
pub(crate) struct Berth {
    cq: Arc<Shared>,
    generation: Generation,
    pub(crate) key: Key,
}

impl Berth {
    pub(crate) fn new(cq: &Arc<Shared>, source: Source) -> Result<Self> {
        if !cq.is_kernel {
            return Err(EINVAL);
        }
        Ok(Self {
            key: table::insert(&cq.poller, |poller| &mut poller.sources, source)?,
            generation: Generation::of(cq),
            cq: cq.clone(),
        })
    }

    pub(crate) fn cq_has_failed(&self) -> bool {
        self.generation.has_failed()
    }

    /// Changes the source, and wakes the client if a completion is then due.
    pub(crate) fn update(&self, change: impl FnOnce(&Source)) {
        let mut poller = self.cq.poller.lock();
        let source = poller
            .sources
            .get(self.key)
            .inspect(|source| change(source));
        if source.and_then(Source::due).is_some() {
            poller.some_due = true;
            if poller.armed.take().is_some() {
                Shared::wake(&self.cq);
            }
        }
    }

    /// Removes the entries of this queue, which firmware has stopped.
    pub(crate) fn scrub(&self) {
        self.cq.poller.lock().each_ring(0, |queue, around| {
            if let Some(source) = around.sources.get(self.key) {
                queue.scrub(around, source, source.direction(), |ticket| {
                    source.lost(ticket)
                });
            }
        });
    }
}

impl Drop for Berth {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.cq.poller.lock().sources.remove(self.key);
    }
}
