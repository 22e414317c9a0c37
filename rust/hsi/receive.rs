// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting to a QP's own receive queue.

use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;

use crate::limits::MAX_SGES;
use crate::producer::Producer;
use crate::{Element, Ledger, PostError, Sge, Shape, Slot, WorkRing};

/// The count of a request's SGEs shares a field with the key of the first, above this bit.
const COUNT_SHIFT: u32 = 26;

/// The largest key that fits. No region has it, so it stands for all that do not fit: cutting
/// those short could turn them into a valid one.
const NO_SUCH_KEY: u32 = (1 << COUNT_SHIFT) - 1;

#[inline(always)]
fn element(sge: Sge, count: u32) -> Element {
    Sge {
        key: sge.key.min(NO_SUCH_KEY) | (count << COUNT_SHIFT),
        ..sge
    }
    .for_receive()
}

/// The element of a receive into one buffer, if its key fits.
#[inline(always)]
pub(crate) fn lone_element(sge: Sge) -> Option<Element> {
    const ONE: u64 = 1 << (u32::BITS + COUNT_SHIFT);

    let [address, rest] = sge.for_receive();
    (rest < ONE).then_some([address, rest | ONE])
}

/// Passes on the elements of a receive. Firmware wants at least one buffer, so a receive without any
/// gets an empty one.
#[inline(always)]
pub(crate) fn write_receive(
    mut sges: impl ExactSizeIterator<Item = Sge>,
    mut write: impl FnMut(Element),
) {
    let count = sges.len().max(1) as u32;
    write(element(sges.next().unwrap_or_default(), count));
    sges.for_each(|sge| write(element(sge, 0)));
}

/// The producer of a receive queue. It is used as a [`SendQueue`](crate::SendQueue) is.
#[derive(Debug)]
pub struct ReceiveQueue<R> {
    producer: Producer<R>,
}

impl<R: WorkRing> ReceiveQueue<R> {
    /// An empty queue. `icid` is the responder's.
    #[inline]
    pub fn new(ring: R, shape: Shape, icid: u16) -> Self {
        Self {
            producer: Producer::new(ring, shape, icid),
        }
    }

    /// Posts and commits a receive into one buffer, if that takes no more than counting and the
    /// ring does not wrap, and returns the doorbell value. Its parts are asked for when needed.
    /// Otherwise it does nothing, as it always does with the first receive after a reset.
    #[inline(always)]
    #[must_use]
    pub fn post_one<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        id: impl FnOnce() -> u64,
        sge: impl FnOnce() -> Sge,
    ) -> Option<u32> {
        let producer = &mut self.producer;
        producer.credit(ledger)?;
        let (start, serial) = (producer.head, producer.staged);
        // The slot is free, so filling it commits to nothing.
        let slot = ledger.slot(serial)?;
        slot.id.store(id(), Relaxed);
        slot.start.store(start, Relaxed);
        if !producer.is_straight(start, 1) {
            return None;
        }
        let element = lone_element(sge())?;
        let posted = serial.wrapping_add(1);
        (producer.head, producer.staged) = ((start as usize).wrapping_add(1) as u32, posted);
        producer.ring.write(start as usize, element);
        ledger.set_posted(posted);
        Some(producer.doorbell(posted))
    }

    /// Stages a receive.
    #[inline(always)]
    pub fn post<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        id: u64,
        sges: impl ExactSizeIterator<Item = Sge>,
    ) -> Result<(), PostError> {
        if sges.len() > MAX_SGES as usize {
            return Err(PostError::Invalid);
        }
        let slot = self.producer.claim(ledger, sges.len().max(1) as u32)?;
        let mut cursor = self.producer.cursor(self.producer.head);
        write_receive(sges, |element| cursor.write(element));
        self.producer.stage(slot, id, cursor.index as u32);
        Ok(())
    }

    /// Makes the staged requests outstanding. Returns the doorbell value, if there were any.
    #[inline(always)]
    #[must_use]
    pub fn commit<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) -> Option<u32> {
        self.producer.commit(ledger)
    }

    /// The doorbell value for what has been committed. Ring it again on the move to RTR, before
    /// which firmware has no responder to hear it.
    #[inline]
    pub fn doorbell<S: Deref<Target = [Slot]>>(&self, ledger: &Ledger<S>) -> u32 {
        self.producer.doorbell(ledger.posted())
    }

    /// Empties the queue of a QP that firmware has reset. Scrub its CQ first.
    #[inline]
    pub fn reset<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) {
        self.producer.reset(ledger);
    }
}
