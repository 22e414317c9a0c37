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

#[derive(Debug)]
pub(crate) struct Producer<R> {
    pub(crate) ring: R,
    shape: Shape,
    icid: u16,
    /// The ring index of the next request.
    pub(crate) head: u32,
    /// The serial number of the next request. It is ahead of the ledger until a commit.
    pub(crate) staged: u32,
    /// Requests before this serial number are known to fit, if none is above the shape's stride.
    limit: u32,
}

impl<R: WorkRing> Producer<R> {
    #[inline]
    pub(crate) fn new(ring: R, shape: Shape, icid: u16) -> Self {
        Self {
            ring,
            shape,
            icid,
            head: 0,
            staged: 0,
            limit: 0,
        }
    }

    /// Whether a request that is within the stride is known to fit.
    #[inline(always)]
    fn has_credit(&self) -> bool {
        self.staged != self.limit
    }

    /// Checks that a request of `elements` fits, and returns its slot.
    #[inline(always)]
    pub(crate) fn claim<'a, S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &'a Ledger<S>,
        elements: u32,
    ) -> Result<&'a Slot, PostError> {
        if !self.has_credit() || elements > self.shape.stride {
            self.limit = self
                .staged
                .wrapping_add(self.credit(ledger, elements).ok_or(PostError::Full)?);
        }
        ledger.slot(self.staged).ok_or(PostError::Full)
    }

    /// How many requests fit for sure, if the first has `elements` and the others are within the
    /// stride. `None` if the first does not.
    #[inline(always)]
    fn credit<S: Deref<Target = [Slot]>>(&self, ledger: &Ledger<S>, elements: u32) -> Option<u32> {
        let retired = ledger.retired();
        let outstanding = self.staged.wrapping_sub(retired);
        let requests = self
            .shape
            .depth
            .min(ledger.capacity())
            .saturating_sub(outstanding);
        let length = self.ring.elements() as u32;
        let free = if outstanding == 0 {
            length
        } else {
            let tail = ledger.slot(retired)?.start.load(Relaxed);
            let lap = if tail < self.head { length } else { 0 };
            tail.wrapping_add(lap).wrapping_sub(self.head)
        };
        if requests == 0 || free < elements {
            return None;
        }
        let all_fit =
            elements <= self.shape.stride && requests.wrapping_mul(self.shape.stride) <= free;
        Some(if all_fit { requests } else { 1 })
    }

    #[inline(always)]
    pub(crate) fn cursor(&self, index: u32) -> Cursor<'_, R> {
        Cursor {
            ring: &self.ring,
            index: index as usize,
        }
    }

    /// Whether `count` elements from the head, and the new head, come before the ring's end.
    #[inline(always)]
    fn is_straight(&self, count: usize) -> bool {
        (self.head as usize).wrapping_add(count) < self.ring.elements()
    }

    /// The next slot, if a request of `elements`, which are within the stride, is known to fit
    /// without wrapping.
    #[inline(always)]
    pub(crate) fn quick_claim<'a, S: Deref<Target = [Slot]>>(
        &self,
        ledger: &'a Ledger<S>,
        elements: u32,
    ) -> Option<&'a Slot> {
        if self.has_credit() && self.is_straight(elements as usize) {
            ledger.slot(self.staged)
        } else {
            None
        }
    }

    /// Counts a request that [`quick_claim`](Self::quick_claim) allowed, and returns its index.
    #[inline(always)]
    pub(crate) fn stage_straight(&mut self, slot: &Slot, id: u64, elements: u32) -> usize {
        let start = self.head as usize;
        self.stage(slot, id, start.wrapping_add(elements as usize));
        start
    }

    /// Writes elements that do not wrap.
    #[inline(always)]
    pub(crate) fn write_straight<const N: usize>(&self, start: usize, elements: [Element; N]) {
        for (offset, element) in elements.into_iter().enumerate() {
            self.ring.write(start.wrapping_add(offset), element);
        }
    }

    /// Writes elements from the head, and returns the index after them.
    #[inline(always)]
    pub(crate) fn write<const N: usize>(&self, elements: [Element; N]) -> usize {
        let mut cursor = self.cursor(self.head);
        if self.is_straight(N) {
            self.write_straight(cursor.index, elements);
            return cursor.index.wrapping_add(N);
        }
        elements
            .into_iter()
            .for_each(|element| cursor.write(element));
        cursor.index
    }

    /// Counts the request that was written from the head up to `end`.
    #[inline(always)]
    pub(crate) fn stage(&mut self, slot: &Slot, id: u64, end: usize) {
        slot.id.store(id, Relaxed);
        slot.start.store(self.head, Relaxed);
        self.head = end as u32;
        self.staged = self.staged.wrapping_add(1);
    }

    #[inline(always)]
    pub(crate) fn doorbell(&self, posted: u32) -> u32 {
        doorbell::work(self.icid, posted)
    }

    #[inline(always)]
    pub(crate) fn commit<S: Deref<Target = [Slot]>>(&self, ledger: &Ledger<S>) -> Option<u32> {
        if self.staged == ledger.posted() {
            return None;
        }
        ledger.set_posted(self.staged);
        Some(self.doorbell(self.staged))
    }

    /// Goes back to where the request with that serial number starts.
    #[inline]
    pub(crate) fn rewind(&mut self, serial: u32, head: u32) {
        (self.head, self.staged, self.limit) = (head, serial, serial);
    }

    #[inline]
    pub(crate) fn reset<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) {
        self.rewind(0, 0);
        ledger.set_posted(0);
        ledger.set_retired(0);
    }
}
