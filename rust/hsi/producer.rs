// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What send and receive queues have in common: finding room, and moving through the ring.

use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;

use crate::ring::following;
use crate::{doorbell, Element, Ledger, Shape, Slot, WorkRing};

/// Why a request was refused. The queue is as it was before that request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostError {
    /// The queue has no room until completions are polled: `ENOMEM`.
    Full,
    /// The request is beyond the adapter's limits: `EINVAL`.
    Invalid,
}

/// A place in a ring, from which elements are written one after another.
pub(crate) struct Cursor<'a, R> {
    pub(crate) ring: &'a R,
    pub(crate) index: usize,
}

impl<R: WorkRing> Cursor<'_, R> {
    #[inline(always)]
    pub(crate) fn write(&mut self, element: Element) {
        self.ring.write(self.index, element);
        self.index = following(self.index, self.ring.elements());
    }

    #[inline(always)]
    pub(crate) fn read(&mut self) -> Element {
        let element = self.ring.read(self.index);
        self.index = following(self.index, self.ring.elements());
        element
    }
}

/// While every outstanding request is within the shape's stride, counting them is enough to know
/// that the ring has room. Only a larger one makes the producer look at the ring's indices.
#[derive(Debug)]
pub(crate) struct Producer<R> {
    pub(crate) ring: R,
    shape: Shape,
    /// The ring index of the next request.
    pub(crate) head: u32,
    // Between the two counters, it keeps the compiler from adding to both as a vector, which is longer.
    icid: u32,
    /// The serial number of the next request. It is ahead of the ledger until a commit.
    pub(crate) staged: u32,
    /// Requests within the stride are known to fit up to this serial number.
    limit: u32,
    /// How many requests may be outstanding, or zero while counting is not enough.
    window: u32,
    /// The serial number after the last request that was above the stride.
    oversize_until: u32,
}

impl<R: WorkRing> Producer<R> {
    #[inline]
    pub(crate) fn new(ring: R, shape: Shape, icid: u16) -> Self {
        Self {
            ring,
            shape,
            icid: icid.into(),
            head: 0,
            staged: 0,
            limit: 0,
            window: 0,
            oversize_until: 0,
        }
    }

    /// How many requests within the stride are known to fit. That is none before the first
    /// [`claim`](Self::claim) after a reset.
    #[inline(always)]
    pub(crate) fn credit<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) -> Option<u32> {
        if self.staged == self.limit {
            let retired = ledger.retired();
            if self.staged.wrapping_sub(retired) >= self.window {
                return None;
            }
            self.limit = retired.wrapping_add(self.window);
        }
        Some(self.limit.wrapping_sub(self.staged))
    }

    /// Checks that a request of `elements` fits, and returns its slot.
    #[inline(always)]
    pub(crate) fn claim<'a, S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &'a Ledger<S>,
        elements: u32,
    ) -> Result<&'a Slot, PostError> {
        if elements > self.shape.stride || self.credit(ledger).is_none() {
            self.measure(ledger, elements).ok_or(PostError::Full)?;
        }
        ledger.slot(self.staged).ok_or(PostError::Full)
    }

    /// Checks by the ring's indices that a request of `elements` fits.
    #[inline(never)]
    fn measure<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        elements: u32,
    ) -> Option<()> {
        let retired = ledger.retired();
        let outstanding = self.staged.wrapping_sub(retired);
        let (depth, length) = (
            self.shape.depth.min(ledger.capacity()),
            self.ring.elements() as u32,
        );
        let free = if outstanding == 0 {
            length
        } else {
            let tail = ledger.slot(retired)?.start.load(Relaxed);
            let lap = if tail < self.head { length } else { 0 };
            tail.wrapping_add(lap).wrapping_sub(self.head)
        };
        if outstanding >= depth || free < elements {
            return None;
        }
        self.limit = self.staged.wrapping_add(1);
        if elements > self.shape.stride {
            (self.window, self.oversize_until) = (0, self.limit);
        } else if self.staged.wrapping_sub(self.oversize_until) >= outstanding {
            self.window = depth.min(length.checked_div(self.shape.stride)?);
        }
        Some(())
    }

    #[inline(always)]
    pub(crate) fn stride(&self) -> u32 {
        self.shape.stride
    }

    /// All that says where the next requests go, and how many are known to fit.
    #[inline(always)]
    pub(crate) fn position(&self) -> (u32, u32, u32) {
        (self.head, self.staged, self.limit)
    }

    #[inline(always)]
    pub(crate) fn cursor(&self, index: u32) -> Cursor<'_, R> {
        Cursor {
            ring: &self.ring,
            index: index as usize,
        }
    }

    /// Whether `count` elements from `start`, and the index after them, are before the ring's end.
    #[inline(always)]
    pub(crate) fn is_straight(&self, start: u32, count: usize) -> bool {
        (start as usize).wrapping_add(count) < self.ring.elements()
    }

    /// Writes elements from `start`, and returns the index after them.
    #[inline(always)]
    pub(crate) fn write<const N: usize>(&self, start: u32, elements: [Element; N]) -> u32 {
        if self.is_straight(start, N) {
            self.ring.write_all(start as usize, elements);
            return start.wrapping_add(N as u32);
        }
        let mut cursor = self.cursor(start);
        for element in elements {
            cursor.write(element);
        }
        cursor.index as u32
    }

    /// Counts the request that is written from the head up to `end`.
    #[inline(always)]
    pub(crate) fn stage(&mut self, slot: &Slot, id: u64, end: u32) {
        let (start, serial) = (self.head, self.staged);
        (self.head, self.staged) = (end, serial.wrapping_add(1));
        slot.id.store(id, Relaxed);
        slot.start.store(start, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn doorbell(&self, posted: u32) -> u32 {
        doorbell::work(self.icid, posted)
    }

    #[inline(always)]
    pub(crate) fn commit<S: Deref<Target = [Slot]>>(&self, ledger: &Ledger<S>) -> Option<u32> {
        let staged = self.staged;
        if staged == ledger.posted() {
            return None;
        }
        ledger.set_posted(staged);
        Some(self.doorbell(staged))
    }

    /// Goes back to where the request with that serial number starts. It also withdraws all credit,
    /// so that requests which were only staged do not open the short ways of a reset queue.
    #[inline]
    pub(crate) fn rewind(&mut self, serial: u32, head: u32) {
        (self.head, self.staged, self.limit) = (head, serial, serial);
        (self.window, self.oversize_until) = (0, serial);
    }

    #[inline]
    pub(crate) fn reset<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) {
        self.rewind(0, 0);
        ledger.set_posted(0);
        ledger.set_retired(0);
    }
}
