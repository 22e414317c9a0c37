// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work queues joining and leaving a CQ.

use hsi::{Attached, CqHost, Demand, Entry, Key, QueueKind, WqeInfo};
use ibverbs::{shadow, Cq, Errno, Result};

use super::Queue;
use crate::overrun;
use crate::work_queue::WorkQueue;

impl Queue {
    /// The entries that `demand` needs beside the queues that the CQ has.
    fn needed(&self, demand: Demand) -> u32 {
        demand.beside(self.queues.table.values().map(|it| it.queue.demand))
    }

    /// Promises room for a queue's CQEs, if the CQ ignores overruns.
    fn reserve(&mut self, demand: Demand) -> Result {
        let Some(free) = self.reservations.as_ref().map(|(it, _)| it.free()) else {
            return Ok(());
        };
        if free < self.needed(demand) {
            self.remove_destroyed();
        }
        let depth = self.needed(demand);
        if self
            .reservations
            .as_mut()
            .is_some_and(|(it, _)| it.reserve(depth))
        {
            return Ok(());
        }
        let (free, setting) = (
            self.reservations.as_ref().map_or(0, |(it, _)| it.free()),
            overrun::setting_name(),
        );
        log!(OVERRUN_RING_FULL, "a queue of {depth} does not fit in the {free} entries that its CQ has left; raise {setting}");
        Err(Errno::NO_MEMORY)
    }

    fn add(&mut self, queue: WorkQueue, kind: QueueKind) -> Result<Key> {
        if self.queues.table.is_full() {
            self.remove_destroyed();
        }
        if self.queues.table.is_full() {
            let (mut storage, length) = (Vec::new(), (self.queues.table.capacity() * 2).max(4));
            storage.try_reserve_exact(length)?;
            storage.resize_with(length, Entry::default);
            self.queues.table.grow(storage);
        }
        if self.queues.table.is_full() {
            return Err(Errno::NO_MEMORY);
        }
        self.reserve(queue.demand)?;
        self.queues
            .table
            .insert(Attached::new(queue, kind))
            .map_err(|_| Errno::NO_MEMORY)
    }

    fn remove(&mut self, key: Key) {
        let Some(Attached { queue, .. }) = self.queues.table.remove(key) else {
            return;
        };
        let depth = self
            .reservations
            .is_some()
            .then(|| self.needed(queue.demand));
        if let Some(((reservations, _), depth)) = self.reservations.as_mut().zip(depth) {
            reservations.release(depth);
        }
    }

    /// Removes the destroyed QPs whose receives from an SRQ have all been polled.
    fn remove_destroyed(&mut self) {
        for index in 0..self.queues.table.capacity() {
            let destroyed = self
                .queues
                .table
                .at(index)
                .filter(|(_, it)| it.queue.destroyed);
            if let Some((key, _)) = destroyed {
                self.remove_if_polled(key);
            }
        }
    }

    fn remove_if_polled(&mut self, key: Key) {
        if !self.ring.has_cqes_of(&mut self.queues, key) {
            self.remove(key);
        }
    }

    fn scrub(&mut self, key: Key) {
        self.ring.scrub(&mut self.queues, key, |_, _| ());
    }

    /// Removes the CQEs of the XRC SRQ with that id, if there is one, and lets no others find it.
    fn forget_xrc_id(&mut self, id: u16) {
        if let Some(key) = self.ring.host.xrc_srq(id) {
            self.scrub(key);
            self.ring.host.xrc_srqs.retain(|(other, _)| *other != id);
        }
    }
}

/// The place of a work queue in its CQ.
#[derive(Clone)]
pub(crate) struct Attachment {
    cq: Cq<Queue>,
    pub(crate) key: Key,
}

impl Attachment {
    pub(crate) fn new(cq: &Cq<Queue>, queue: WorkQueue, kind: QueueKind) -> Result<Self> {
        let key = cq.with(|cq| cq.add(queue, kind))?;
        Ok(Self {
            cq: cq.clone(),
            key,
        })
    }

    /// The kernel has given the QP its number.
    pub(crate) fn set_number(&self, number: u32) {
        self.cq.with(|cq| {
            cq.queues
                .table
                .get_mut(self.key)
                .map(|it| it.queue.number = number)
        });
    }

    /// The kernel has given the XRC SRQ its id.
    pub(crate) fn set_xrc_id(&self, id: u16) -> Result {
        self.set_number(id.into());
        self.cq.with(|cq| {
            // One that still has the id is gone from the kernel, and its destroyer is yet to get here.
            cq.forget_xrc_id(id);
            let srqs = &mut cq.ring.host.xrc_srqs;
            srqs.try_reserve(1)?;
            srqs.insert(
                srqs.partition_point(|(other, _)| *other < id),
                (id, self.key),
            );
            Ok(())
        })
    }

    /// Has the CQ flush all that is outstanding on a queue which firmware does not serve.
    #[cold]
    pub(crate) fn flush(&self) {
        if self
            .cq
            .with(|cq| cq.queues.flush(self.key) && cq.take_arming())
        {
            self.cq.notify();
        }
    }

    /// Removes the CQEs of a queue that has been reset, and empties its shadow ring.
    pub(crate) fn reset(&self, shadow: &mut shadow::Producer<WqeInfo>) {
        self.cq.with(|cq| {
            cq.scrub(self.key);
            if let Some(queue) = cq.queues.stop_flushing(self.key) {
                shadow.reset(&mut queue.shadow);
            }
        });
    }

    /// Removes a destroyed queue. The receives that a QP has taken from an SRQ are still the program's,
    /// so that stays until they have been polled.
    pub(crate) fn remove(&self) {
        self.cq.with(|cq| match cq.queues.table.get_mut(self.key) {
            Some(attached) if attached.kind() == QueueKind::Srq => {
                attached.queue.destroyed = true;
                cq.remove_if_polled(self.key);
            }
            _ => {
                cq.scrub(self.key);
                cq.ring.host.xrc_srqs.retain(|(_, key)| *key != self.key);
                cq.remove(self.key);
            }
        });
    }
}
