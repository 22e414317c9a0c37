// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ring of a send queue, with the pointers that let `ibv_wr_*` calls write into it without
//! looking anything up.

use core::ptr::{read_volatile, NonNull};
use core::slice;

use hsi::{Element, LaneRing, Owner, Place, Slot, WorkRing, ELEMENT_BYTES, LANE_ELEMENTS};

use crate::{Buffer, Shared};

/// The ring of a send queue, whose ledger is that of `O`.
///
/// # Invariants
///
/// The slots from `slot` up to `end` are borrowed from `owner`, which is shared and so never lent
/// mutably. For each of them, `buffer` has `stride` elements from `wqe`, and that is at least
/// [`LANE_ELEMENTS`]. If `begun`, there is such a slot.
pub struct SendRing<O> {
    buffer: Buffer<2>,
    owner: Shared<O>,
    slot: NonNull<Slot>,
    end: NonNull<Slot>,
    wqe: NonNull<Element>,
    stride: u32,
    begun: bool,
}

// SAFETY: The pointers lead into the buffer, which is `Send`, and to slots, which are `Sync`.
unsafe impl<O: Send + Sync> Send for SendRing<O> {}

impl<O: Owner> SendRing<O> {
    /// A ring without a lane.
    pub fn new(buffer: Buffer<2>, owner: Shared<O>) -> Self {
        Self {
            buffer,
            owner,
            slot: NonNull::dangling(),
            end: NonNull::dangling(),
            wqe: NonNull::dangling(),
            stride: 0,
            begun: false,
        }
    }

    /// # Safety
    ///
    /// The slot and the elements must be in the lane, now or before its last step.
    #[inline(always)]
    unsafe fn place(
        &mut self,
        slot: NonNull<Slot>,
        wqe: NonNull<Element>,
        elements: u32,
    ) -> Place<'_> {
        let bytes = elements as usize * ELEMENT_BYTES;
        // SAFETY: By the invariant, both are valid. The buffer stays borrowed, no other has these
        // elements, and the adapter does not write to the ring of a send queue.
        unsafe {
            (
                slot.as_ref(),
                slice::from_raw_parts_mut(wqe.as_ptr().cast(), bytes),
            )
        }
    }
}

impl<O> WorkRing for SendRing<O> {
    #[inline(always)]
    fn elements(&self) -> usize {
        self.buffer.elements()
    }

    #[inline(always)]
    fn read(&self, index: usize) -> Element {
        WorkRing::read(&self.buffer, index)
    }

    #[inline(always)]
    fn write(&self, index: usize, element: Element) {
        self.write_all(index, [element]);
    }

    #[inline(always)]
    fn write_all<const N: usize>(&self, start: usize, elements: [Element; N]) {
        self.buffer.write(start, elements);
    }
}

impl<O: Owner> LaneRing for SendRing<O> {
    #[inline(always)]
    fn lay(&mut self, serial: u32, start: u32, count: u32, stride: u32) {
        self.lift();
        let wqe = self.buffer.word(start as usize, 0);
        let (Some(wqe), Some(ledger), LANE_ELEMENTS..) = (wqe, self.owner.send(), stride) else {
            return;
        };
        // The element after the last request is in the ring too, so the head never has to wrap.
        let room = (self.buffer.entries() - 1 - start as usize) as u32;
        if let Some(slots) = ledger.slots_from(serial, count.min(room / stride)) {
            self.slot = NonNull::from(slots).cast();
            // SAFETY: That is the end of the slice.
            self.end = unsafe { self.slot.add(slots.len()) };
            (self.wqe, self.stride) = (wqe.cast(), stride);
        }
    }

    #[inline(always)]
    fn lift(&mut self) {
        (self.end, self.begun) = (self.slot, false);
    }

    #[inline(always)]
    fn begin(&mut self) -> Option<Place<'_>> {
        if self.begun || self.slot == self.end {
            return None;
        }
        self.begun = true;
        // SAFETY: The lane has a slot left, and so that many elements.
        Some(unsafe { self.place(self.slot, self.wqe, LANE_ELEMENTS) })
    }

    #[inline(always)]
    fn begun(&self) -> Option<&Slot> {
        let slot = self.begun.then_some(self.slot)?;
        // SAFETY: By the invariant.
        Some(unsafe { slot.as_ref() })
    }

    #[inline(always)]
    fn finish(&mut self, elements: u32) -> Option<Place<'_>> {
        if !self.begun || (elements > LANE_ELEMENTS && elements > self.stride) {
            return None;
        }
        self.begun = false;
        // SAFETY: A request is begun, so the lane has its slot and `stride` elements for it. Taking
        // no more than those keeps the invariant.
        unsafe {
            // Reading twice leaves each step one instruction.
            let (slot, wqe) = (read_volatile(&self.slot), read_volatile(&self.wqe));
            self.slot = read_volatile(&self.slot).add(1);
            self.wqe = read_volatile(&self.wqe).add(elements as usize);
            Some(self.place(slot, wqe, elements))
        }
    }
}
