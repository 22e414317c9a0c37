// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The consumer of a completion queue: its place in the ring, its doorbell and arming.

mod poll;
mod scan;
mod scrub;
mod simple;

use core::ops::Deref;

use crate::cqe::{Tail, Toggle, TAIL_WORD};
use crate::doorbell::{Arm, CqDoorbell, Merge};

use crate::{CqRing, CqShape, Key, Ledger, SharedLedger, Slot};

pub use scan::{ErrorScan, FailedQueue};
pub use scrub::NewestEntry;

/// One of the two work queues of a QP. An SRQ is on the receiving side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The send queue.
    Send,
    /// The receive queue, or the SRQ in its place.
    Receive,
}

/// A QP or an XRC SRQ, as a completion queue sees it.
pub trait Owner {
    /// The storage of its ledgers.
    type Slots: Deref<Target = [Slot]>;

    /// The ledger of its send queue.
    fn send(&self) -> Option<&Ledger<Self::Slots>>;

    /// The ledger of its own receive queue.
    fn receive(&self) -> Option<&Ledger<Self::Slots>>;

    /// The ledger of the SRQ that it uses, or is.
    fn shared(&self) -> Option<&SharedLedger>;

    /// Where the CQ notes the newest entry of that queue, if it has one on that side.
    fn newest_entry(&self, direction: Direction) -> Option<&NewestEntry>;
}

/// What a completion queue needs from its surroundings, under its lock.
pub trait Owners {
    /// What a lookup finds.
    type Owner: Owner;

    /// The QP with that key in this CQ's [`Table`](crate::Table).
    fn find(&self, key: Key) -> Option<&Self::Owner>;

    /// The XRC SRQ with that id. Kernel clients have none.
    #[inline]
    fn find_xrc(&self, _srq: u16) -> Option<&Self::Owner> {
        None
    }

    /// Writes the CQ's doorbell register and its recovery record.
    fn ring(&self, doorbell: u64);

    /// Hears of the error with which `owner` has failed, just before it is reported.
    #[inline]
    fn failed(&self, _owner: &Self::Owner) {}

    /// Hears of an entry that was dropped because it makes no sense.
    fn fault(&self, fault: Fault, entry: [u64; 4]);
}

/// What was wrong with an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Its handle or SRQ id names nothing on this CQ, or a QP without that kind of queue.
    UnknownQueue,
    /// It completes a request that is not outstanding.
    UnknownRequest,
}

/// The consumer of a completion queue. Every method needs the CQ's lock.
#[derive(Debug)]
pub struct CompletionQueue<R> {
    ring: R,
    /// The next entry to read.
    index: u32,
    /// The index at which something besides counting is due: the ring's end or a report.
    stop: u32,
    /// The doorbell value for the start of this lap.
    lap: CqDoorbell,
    /// The toggle of a valid entry on this lap.
    toggle: Toggle,
    shape: CqShape,
    /// The entries before this index are linked to their queues. Past the ring's end, it counts on
    /// into the next lap.
    linked: u32,
    /// How many of those have been discarded.
    discarded: u32,
}

impl<R: CqRing> CompletionQueue<R> {
    /// An empty queue, on a ring of that shape.
    #[inline]
    pub fn new(ring: R, shape: CqShape, icid: u16, merge: Merge) -> Self {
        let lap = CqDoorbell::new(icid, merge);
        let mut queue = Self {
            ring,
            index: 0,
            stop: 0,
            lap,
            toggle: Toggle::FIRST,
            shape,
            linked: 0,
            discarded: 0,
        };
        queue.set_stop();
        queue
    }

    #[inline]
    fn set_stop(&mut self) {
        let distance = self.shape.report_interval().unwrap_or(u32::MAX);
        self.stop = self
            .index
            .saturating_add(distance)
            .min(self.ring.entries() as u32);
    }

    /// The last word of the entry at `index`, if firmware has written it on the lap of `toggle`.
    #[inline(always)]
    fn valid(&self, index: usize, toggle: Toggle) -> Option<Tail> {
        if index >= self.ring.entries() {
            return None;
        }
        Some(Tail(self.ring.read(index, TAIL_WORD))).filter(|tail| tail.has_toggle(toggle))
    }

    /// A word of the current entry.
    #[inline(always)]
    fn word(&self, word: usize) -> u64 {
        self.ring.read(self.index as usize, word)
    }

    #[inline]
    fn entry(&self, index: usize) -> [u64; 4] {
        core::array::from_fn(|word| self.ring.read(index, word))
    }

    /// Moves past the current entry.
    #[inline(always)]
    fn consume(&mut self, owners: &impl Owners) {
        self.index = self.index.wrapping_add(1);
        if self.index >= self.stop {
            self.pass_stop(owners);
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_stop(&mut self, owners: &impl Owners) {
        if self.index as usize == self.ring.entries() {
            self.linked = self.linked.saturating_sub(self.index);
            (self.lap, self.index, self.toggle) =
                (self.lap.after(self.index), 0, self.toggle.inverted());
        }
        if self.shape.report_interval().is_some() {
            self.report(owners);
        }
        self.set_stop();
    }

    /// Its shape.
    #[inline]
    pub fn shape(&self) -> CqShape {
        self.shape
    }

    /// Takes the shape that [`CqShape::resized`] has made of its own.
    pub fn resize(&mut self, owners: &impl Owners, shape: CqShape) {
        self.shape = shape;
        self.remove_discarded(owners);
        self.pass_stop(owners);
    }

    /// The doorbell value for the entries that have been consumed, and for the arming in force.
    #[inline(always)]
    pub fn doorbell(&self) -> u64 {
        self.lap.after(self.index).0
    }

    /// Rings the doorbell.
    #[inline(always)]
    pub fn report(&self, owners: &impl Owners) {
        owners.ring(self.doorbell());
    }

    /// Asks for an event.
    #[inline]
    pub fn arm(&mut self, owners: &impl Owners, arm: Arm) {
        self.lap = self.lap.armed(Some(arm));
        self.report(owners);
    }

    /// Notes that the event has come. Until then every doorbell repeats the arming, so that the
    /// recovery record has it.
    #[inline]
    pub fn notified(&mut self) {
        self.lap = self.lap.armed(None);
    }

    /// Whether an event has been asked for and has not come yet.
    #[inline]
    pub fn is_armed(&self) -> bool {
        self.lap.0 != self.lap.armed(None).0
    }

    /// Whether an entry is waiting, for `IB_CQ_REPORT_MISSED_EVENTS`.
    #[inline(always)]
    pub fn has_entry(&self) -> bool {
        self.valid(self.index as usize, self.toggle).is_some()
    }

    /// The index of the next entry, and the value that the lowest bit of its
    /// [`TOGGLE_BYTE`](crate::TOGGLE_BYTE) has once it is valid. With these a caller can see that
    /// the queue is empty without taking its lock.
    #[inline(always)]
    pub fn watch(&self) -> (usize, bool) {
        (self.index as usize, self.toggle == Toggle::FIRST)
    }
}
