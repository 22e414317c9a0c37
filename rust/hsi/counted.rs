// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting to a receive queue whose caller keeps the books.

use core::ops::Deref;

use crate::receive::{lone_element, write_receive};
use crate::{doorbell, Element, Ledger, PostError, Sge, Shape, Slot};

/// A work ring that keeps its own place, and goes round.
pub trait RingWriter {
    /// Writes the next element.
    fn push(&mut self, element: Element);

    /// As [`push`](Self::push), unless that would take more than a store. Returns whether it did.
    fn push_if_simple(&mut self, element: Element) -> bool;

    /// Goes back to the first element.
    fn rewind(&mut self);
}

/// A [`ReceiveQueue`](crate::ReceiveQueue) for a caller that counts and remembers the requests
/// itself, and has at most the shape's depth outstanding. They complete in order, all with the id 0.
///
/// A request must be within the shape, so the ring always has room. The ledger needs just one slot.
#[derive(Debug)]
pub struct CountedQueue<R> {
    ring: R,
    stride: u32,
    icid: u32,
}

impl<R: RingWriter> CountedQueue<R> {
    /// An empty queue. `icid` is the responder's.
    #[inline]
    pub fn new(ring: R, shape: Shape, icid: u16) -> Self {
        Self {
            ring,
            stride: shape.stride,
            icid: icid.into(),
        }
    }

    /// Stages a receive into one buffer, if that is simple.
    #[inline(always)]
    #[must_use]
    pub fn post_one(&mut self, sge: Sge) -> Option<()> {
        self.ring.push_if_simple(lone_element(sge)?).then_some(())
    }

    /// Stages a receive.
    #[inline(always)]
    pub fn post(&mut self, sges: impl ExactSizeIterator<Item = Sge>) -> Result<(), PostError> {
        if sges.len() > self.stride as usize {
            return Err(PostError::Invalid);
        }
        write_receive(sges, |element| self.ring.push(element));
        Ok(())
    }

    /// Makes the staged requests outstanding, and returns the doorbell value. `posted` is how many
    /// there have been since the last reset.
    #[inline(always)]
    pub fn commit<S: Deref<Target = [Slot]>>(&self, ledger: &Ledger<S>, posted: u32) -> u32 {
        ledger.set_posted(posted);
        doorbell::work(self.icid, posted)
    }

    /// As [`ReceiveQueue::doorbell`](crate::ReceiveQueue::doorbell).
    #[inline]
    pub fn doorbell<S: Deref<Target = [Slot]>>(&self, ledger: &Ledger<S>) -> u32 {
        doorbell::work(self.icid, ledger.posted())
    }

    /// Empties the queue of a QP that firmware has reset. Scrub its CQ first.
    #[inline]
    pub fn reset<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) {
        self.ring.rewind();
        ledger.set_posted(0);
        ledger.set_retired(0);
    }
}
