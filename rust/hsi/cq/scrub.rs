// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Removing the CQEs of a queue that is reset or destroyed, at a cost that does not depend on how
//! many CQEs of other queues are waiting.
//!
//! Each waiting CQE is linked, once, to the one before it of the same queue. The link is in a field
//! that firmware does not use. It is out of date once its target has been consumed, and so is believed
//! only if it leads to an older CQE of the same queue. Following the links finds a queue's CQEs, and
//! zeroing them makes them *discarded*: a poll passes over those. The ring is closed up only when they
//! are a sixteenth of what is waiting, or take room that the CQ has promised.

use core::ops::DerefMut;

use super::{Attached, CompletionQueue, CqHost, Fault, Queues, WorkQueue};
use crate::cqe::{Tail, Toggle};
use crate::{CqRing, Cqe, Entry, Key, QueueKind};

impl<R: CqRing, H: CqHost> CompletionQueue<R, H> {
    /// The index and the toggle of the CQE that is `offset` after the current one.
    fn place(&self, offset: u32) -> (u32, Toggle) {
        let index = self.index.wrapping_add(offset);
        match index.checked_sub(self.shape.entries()) {
            Some(index) => (index, self.toggle.inverted()),
            None => (index, self.toggle),
        }
    }

    fn write(&self, offset: u32, [first, handle, data, tail]: [u64; 4]) {
        let (index, toggle) = self.place(offset);
        let words = [first, handle, data, Tail(tail).with_toggle(toggle).0];
        if let Some(cqe) = self.ring.get(index as usize) {
            words
                .into_iter()
                .enumerate()
                .for_each(|(word, value)| cqe.write(word, value));
        }
    }

    /// How many of the waiting CQEs are linked.
    fn linked_count(&self) -> u32 {
        self.linked.saturating_sub(self.index)
    }

    fn is_discarded(&self, offset: u32) -> bool {
        offset < self.linked_count() && {
            let [_, handle, _, tail] = self.read(self.place(offset).0);
            handle == 0 && Tail(tail).kind() == QueueKind::Send
        }
    }

    /// Whether the current CQE, which is about to be consumed, is a discarded one.
    pub(super) fn pass_discarded(&mut self) -> bool {
        let discarded = self.is_discarded(0);
        self.discarded = self.discarded.saturating_sub(discarded.into());
        discarded
    }

    fn discard(&mut self, offset: u32) {
        self.write(offset, [0; 4]);
        self.discarded = self.discarded.saturating_add(1);
    }

    /// Links the CQEs that have come since the last call, and gives the queue's kind and newest link.
    fn link_new_cqes<Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>>(
        &mut self,
        queues: &mut Queues<V>,
        key: Key,
    ) -> Option<(QueueKind, u32)> {
        for offset in self.linked_count()..self.shape.entries() {
            let (index, toggle) = self.place(offset);
            if !self.is_valid(index, toggle) {
                break;
            }
            R::read_barrier();
            let cqe @ [first, handle, data, tail] = self.read(index);
            let tail = Tail(tail);
            self.linked = self.index.wrapping_add(offset).wrapping_add(1);
            if let Some(queue) = queues.find(self.key_of(tail, handle.into()), tail.kind()) {
                let link = core::mem::replace(&mut queue.newest_cqe, index);
                self.write(offset, [first, handle, data, tail.with_link(link).0]);
            } else {
                self.host.fault(Fault::UnknownQueue, cqe);
                self.discard(offset);
            }
        }
        queues
            .table
            .get(key)
            .map(|queue| (queue.kind, queue.newest_cqe))
    }

    /// The offset and the words of the CQE at ring index `link`, if that is one of the queue's and its
    /// offset is below `before`.
    fn follow(&self, queue: (Key, QueueKind), link: u32, before: u32) -> Option<(u32, [u64; 4])> {
        let entries = self.shape.entries();
        let lap = if link < self.index { entries } else { 0 };
        let offset = link.wrapping_add(lap).wrapping_sub(self.index);
        let cqe @ [_, handle, _, tail] =
            (link < entries && offset < before).then(|| self.read(link))?;
        ((self.key_of(Tail(tail), handle.into()), Tail(tail).kind()) == queue)
            .then_some((offset, cqe))
    }

    /// Whether any CQE of that queue is waiting.
    pub fn has_cqes_of<Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>>(
        &mut self,
        queues: &mut Queues<V>,
        key: Key,
    ) -> bool {
        let newest = self.link_new_cqes(queues, key);
        newest.is_some_and(|(kind, link)| {
            self.follow((key, kind), link, self.linked_count())
                .is_some()
        })
    }

    /// Removes the CQEs of a queue that firmware has stopped. The others keep their order, and firmware
    /// gets back all the room that the CQ has promised. `lost` is told the `wr_id` of each receive that
    /// was taken from an SRQ, which stays outstanding there.
    pub fn scrub<Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>>(
        &mut self,
        queues: &mut Queues<V>,
        key: Key,
        mut lost: impl FnMut(&Q, u64),
    ) {
        let Some((kind, mut link)) = self.link_new_cqes(queues, key) else {
            return;
        };
        let mut before = self.linked_count();
        while let Some((offset, [wr_id, _, _, tail])) = self.follow((key, kind), link, before) {
            if let (QueueKind::Srq | QueueKind::XrcSrq, Some(attached)) =
                (kind, queues.table.get(key))
            {
                lost(&attached.queue, wr_id);
            }
            self.discard(offset);
            (link, before) = (Tail(tail).link(), offset);
        }
        self.remove_discarded();
    }

    /// Consumes the discarded CQEs that come first, and all others if it is time for that.
    pub(super) fn remove_discarded(&mut self) {
        while self.pass_discarded() {
            self.consume();
        }
        if self.discarded > self.shape.max_discarded().min(self.linked_count() / 16) {
            self.close_up();
        }
        self.report();
    }

    /// Firmware goes on writing after the newest CQE, so the survivors move towards it.
    fn close_up(&mut self) {
        let mut removed = 0u32;
        for offset in (0..self.linked_count()).rev() {
            if self.is_discarded(offset) {
                removed = removed.wrapping_add(1);
            } else if removed != 0 {
                self.write(
                    offset.wrapping_add(removed),
                    self.read(self.place(offset).0),
                );
            }
        }
        (self.linked, self.discarded) = (0, 0);
        (0..removed).for_each(|_| _ = self.consume());
    }
}
