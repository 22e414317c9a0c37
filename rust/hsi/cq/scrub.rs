// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Removing the entries of a queue that is reset or destroyed, at a cost that does not depend on how
//! many entries of other queues are waiting.
//!
//! Each waiting entry is linked, once, to the one before it of the same queue. The link is in a
//! field that firmware does not use. Following the links finds a queue's entries, and zeroing them
//! makes them *discarded*: a poll passes over those. The ring is closed up only when they are a
//! sixteenth of what is waiting, or take room that the CQ has promised.

use core::ptr;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{poll::owner_of, CompletionQueue, Direction, Fault, Owner, Owners};
use crate::cqe::{Kind, Tail, Toggle, HANDLE_WORD, TAIL_WORD};
use crate::CqRing;

/// The ring index of the newest linked entry of a queue. Like the links, it is out of date once that
/// entry has been consumed, and so is believed only if it leads to an entry of the same queue.
#[derive(Debug, Default)]
pub struct NewestEntry(AtomicU32);

fn newest_link(owner: &impl Owner, direction: Direction) -> u32 {
    owner
        .newest_entry(direction)
        .map_or(u32::MAX, |newest| newest.0.load(Relaxed))
}

impl Tail {
    #[inline]
    fn direction(self) -> Direction {
        match self.kind() {
            Kind::Send => Direction::Send,
            Kind::Receive | Kind::Shared | Kind::Xrc => Direction::Receive,
        }
    }
}

impl<R: CqRing> CompletionQueue<R> {
    /// The index and the toggle of the entry that is `offset` after the current one.
    fn place(&self, offset: u32) -> (usize, Toggle) {
        let index = self.index.wrapping_add(offset) as usize;
        match index.checked_sub(self.ring.entries()) {
            Some(index) => (index, self.toggle.inverted()),
            None => (index, self.toggle),
        }
    }

    /// How many of the waiting entries are linked.
    fn linked_count(&self) -> u32 {
        self.linked.saturating_sub(self.index)
    }

    fn is_discarded(&self, offset: u32) -> bool {
        let (index, _) = self.place(offset);
        offset < self.linked_count()
            && Tail(self.ring.read(index, TAIL_WORD)).kind() == Kind::Send
            && self.ring.read(index, HANDLE_WORD) == 0
    }

    /// Whether the current entry, which is about to be consumed, is a discarded one.
    pub(super) fn pass_discarded(&mut self) -> bool {
        let discarded = self.is_discarded(0);
        self.discarded = self.discarded.saturating_sub(discarded.into());
        discarded
    }

    fn discard_at(&mut self, offset: u32) {
        let (index, toggle) = self.place(offset);
        self.ring
            .write(index, [0, 0, 0, Tail(0).with_toggle(toggle).0]);
        self.discarded = self.discarded.saturating_add(1);
    }

    /// Links the entries that have come since the last call.
    fn link_new_entries(&mut self, owners: &impl Owners) {
        for offset in self.linked_count()..self.ring.entries() as u32 {
            let (index, toggle) = self.place(offset);
            if self.valid(index, toggle).is_none() {
                break;
            }
            let entry @ [first, handle, data, tail] = self.ring.read_valid(index);
            self.linked = self.index.wrapping_add(offset).wrapping_add(1);
            let owner = owner_of(owners, Tail(tail), handle.into());
            if let Some(NewestEntry(newest)) =
                owner.and_then(|it| it.newest_entry(Tail(tail).direction()))
            {
                let tail = Tail(tail).with_link(newest.load(Relaxed));
                self.ring.write(index, [first, handle, data, tail.0]);
                newest.store(index as u32, Relaxed);
            } else {
                owners.fault(Fault::UnknownQueue, entry);
                self.discard_at(offset);
            }
        }
    }

    /// The offset and the words of the entry at ring index `link`, if that is one of the queue's and
    /// its offset is below `before`.
    fn follow<O: Owners>(
        &self,
        owners: &O,
        (owner, direction): (&O::Owner, Direction),
        link: u32,
        before: u32,
    ) -> Option<(u32, [u64; 4])> {
        let entries = self.ring.entries() as u32;
        let lap = if link < self.index { entries } else { 0 };
        let offset = link.wrapping_add(lap).wrapping_sub(self.index);
        let entry @ [_, handle, _, tail] =
            (link < entries && offset < before).then(|| self.entry(link as usize))?;
        let found = owner_of(owners, Tail(tail), handle.into())?;
        (ptr::eq(found, owner) && Tail(tail).direction() == direction).then_some((offset, entry))
    }

    /// Whether any entry of that queue is waiting.
    pub fn has_entries_of<O: Owners>(
        &mut self,
        owners: &O,
        owner: &O::Owner,
        direction: Direction,
    ) -> bool {
        self.link_new_entries(owners);
        let link = newest_link(owner, direction);
        self.follow(owners, (owner, direction), link, self.linked_count())
            .is_some()
    }

    /// Removes the entries of a queue. The others keep their order, and firmware gets back all the
    /// room that the CQ has promised. `lost` is told the id of each receive that was taken from an
    /// SRQ, which stays outstanding there.
    ///
    /// Call it once firmware has stopped the queue, and while `owners` still finds it.
    pub fn scrub<O: Owners>(
        &mut self,
        owners: &O,
        owner: &O::Owner,
        direction: Direction,
        mut lost: impl FnMut(u64),
    ) {
        self.link_new_entries(owners);
        let mut link = newest_link(owner, direction);
        let mut before = self.linked_count();
        while let Some((offset, [id, _, _, tail])) =
            self.follow(owners, (owner, direction), link, before)
        {
            if matches!(Tail(tail).kind(), Kind::Shared | Kind::Xrc) {
                lost(id);
            }
            self.discard_at(offset);
            (link, before) = (Tail(tail).link(), offset);
        }
        self.remove_discarded(owners);
    }

    /// Consumes the discarded entries that come first, and all others if it is time for that.
    pub(super) fn remove_discarded(&mut self, owners: &impl Owners) {
        let doorbell = self.doorbell();
        while self.pass_discarded() {
            self.consume(owners);
        }
        if self.discarded > self.shape.max_discarded().min(self.linked_count() / 16) {
            self.close_up(owners);
        }
        if self.doorbell() != doorbell {
            self.report(owners);
        }
    }

    /// Firmware goes on writing after the newest entry, so the survivors move towards it.
    fn close_up(&mut self, owners: &impl Owners) {
        let mut removed = 0u32;
        for offset in (0..self.linked_count()).rev() {
            if self.is_discarded(offset) {
                removed = removed.wrapping_add(1);
            } else if removed != 0 {
                let [first, handle, data, tail] = self.entry(self.place(offset).0);
                let (index, toggle) = self.place(offset.wrapping_add(removed));
                let tail = Tail(tail).with_toggle(toggle);
                self.ring.write(index, [first, handle, data, tail.0]);
            }
        }
        (self.linked, self.discarded) = (0, 0);
        (0..removed).for_each(|_| self.consume(owners));
    }
}
