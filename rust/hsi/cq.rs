// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The consumer of a completion queue: its place in the ring, its doorbell and arming.

mod poll;
mod queues;
mod scan;
mod scrub;

use crate::cqe::{Tail, Toggle, TAIL_WORD};
use crate::doorbell::{Arm, CqDoorbell, Merge};
use crate::{CqRing, CqShape, Cqe, Key};

pub use poll::Completions;
pub use queues::{Attached, Queues, WorkQueue};
pub use scan::{ErrorScan, FailedQueue};

/// What a completion queue needs from its owner, under its lock.
pub trait CqHost {
    /// Writes the CQ's doorbell register and its recovery record.
    fn ring(&self, doorbell: u64);

    /// Hears of a CQE that was dropped because it makes no sense.
    fn fault(&self, fault: Fault, cqe: [u64; 4]);

    /// The key of the XRC SRQ with that id, which is all that its CQEs have. Kernel clients have none.
    #[inline]
    fn xrc_srq(&self, _id: u16) -> Option<Key> {
        None
    }
}

/// What was wrong with a CQE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Its handle or SRQ id names no queue of that kind on this CQ.
    UnknownQueue,
    /// It completes a request that is not outstanding.
    UnknownRequest,
}

/// The consumer of a CQ's ring. Every method needs the CQ's lock.
#[derive(Debug)]
pub struct CompletionQueue<R, H> {
    ring: R,
    /// The owner's part.
    pub host: H,
    /// The next CQE to read.
    index: u32,
    /// The index at which something besides counting is due: the ring's end or a doorbell.
    stop: u32,
    /// The index at the last doorbell, or `u32::MAX` if that was on an earlier lap.
    reported: u32,
    /// The doorbell value for the start of this lap.
    lap: CqDoorbell,
    /// The toggle of a valid CQE on this lap.
    toggle: Toggle,
    shape: CqShape,
    /// The CQEs before this index are linked to their queues. Past the ring's end, it counts on into
    /// the next lap.
    linked: u32,
    /// How many of those have been discarded.
    discarded: u32,
}

impl<R: CqRing, H: CqHost> CompletionQueue<R, H> {
    /// An empty queue, on a ring of that shape.
    pub fn new(ring: R, shape: CqShape, icid: u16, merge: Merge, host: H) -> Self {
        let mut queue = Self {
            ring,
            host,
            index: 0,
            stop: 0,
            reported: 0,
            lap: CqDoorbell::new(icid, merge),
            toggle: Toggle::FIRST,
            shape,
            linked: 0,
            discarded: 0,
        };
        queue.set_stop();
        queue
    }

    fn set_stop(&mut self) {
        let distance = self.shape.report_interval().unwrap_or(u32::MAX);
        self.stop = self
            .index
            .saturating_add(distance)
            .min(self.shape.entries());
    }

    /// The words of the CQE at `index`.
    fn read(&self, index: u32) -> [u64; 4] {
        let cqe = self.ring.get(index as usize);
        core::array::from_fn(|word| cqe.map_or(0, |cqe| cqe.read(word)))
    }

    /// Whether firmware has written the CQE at `index` on the lap of `toggle`.
    #[inline]
    fn is_valid(&self, index: u32, toggle: Toggle) -> bool {
        let cqe = self.ring.get(index as usize);
        cqe.is_some_and(|cqe| Tail(cqe.read(TAIL_WORD)).has_toggle(toggle))
    }

    /// Moves past the current CQE, and returns whether that has ended a lap.
    #[inline]
    fn consume(&mut self) -> bool {
        self.index = self.index.wrapping_add(1);
        self.index >= self.stop && self.pass_stop()
    }

    #[cold]
    fn pass_stop(&mut self) -> bool {
        let wraps = self.index == self.shape.entries();
        if wraps {
            self.linked = self.linked.saturating_sub(self.index);
            (self.lap, self.toggle) = (self.lap.after(self.index), self.toggle.inverted());
            (self.index, self.reported) = (0, u32::MAX);
        }
        if self.shape.report_interval().is_some() {
            self.report();
        }
        self.set_stop();
        wraps
    }

    /// Its shape.
    pub fn shape(&self) -> CqShape {
        self.shape
    }

    /// Takes the shape that [`CqShape::resized`] has made of its own.
    pub fn resize(&mut self, shape: CqShape) {
        self.shape = shape;
        self.remove_discarded();
        self.set_stop();
    }

    #[inline]
    fn ring_doorbell(&mut self) {
        self.reported = self.index;
        self.host.ring(self.lap.after(self.index).0);
    }

    /// Gives firmware back the CQEs that have been consumed since the last doorbell, if there are any.
    #[inline]
    pub fn report(&mut self) {
        if self.reported != self.index {
            self.ring_doorbell();
        }
    }

    /// Asks for an event.
    #[inline]
    pub fn arm(&mut self, arm: Arm) {
        self.lap = self.lap.armed(Some(arm));
        self.ring_doorbell();
    }

    /// Notes that the event has come, and returns whether one was asked for. Until then every doorbell
    /// repeats the arming, so that the recovery record has it.
    #[inline]
    pub fn disarm(&mut self) -> bool {
        let before = self.lap.0;
        self.lap = self.lap.armed(None);
        self.lap.0 != before
    }

    /// Whether a CQE is waiting, for `IB_CQ_REPORT_MISSED_EVENTS`.
    #[inline]
    pub fn has_cqe(&self) -> bool {
        self.is_valid(self.index, self.toggle)
    }

    /// The index of the next CQE, and the value that its [`TOGGLE_BIT`](crate::TOGGLE_BIT) has once it
    /// is valid. With these a caller can see that the ring is empty without taking its lock.
    #[inline]
    pub fn next_cqe(&self) -> (usize, bool) {
        (self.index as usize, self.toggle.is_set())
    }
}
