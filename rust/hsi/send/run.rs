// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The short way for the commonest request: a send, a write or a read of one buffer, where finding
//! room takes no more than counting and the ring does not wrap.
//!
//! The caller's request is asked for only once there is room for it. That keeps few values in
//! registers, which is worth a fifth of the instructions.

use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;

use super::{Head, SendQueue};
use crate::limits::MAX_MESSAGE;
use crate::wqe::{Control, HEADER_ELEMENTS};
use crate::{Ledger, Operation, Request, Sge, Slot, WorkRing};

const ELEMENTS: u32 = HEADER_ELEMENTS + 1;

/// A send, a write or a read of one buffer.
pub type Transfer = (Request, Operation, Sge);

/// A place in a list of requests.
pub trait Transfers {
    /// The request at this place, if it is a [`Transfer`].
    fn current(&self) -> Option<Transfer>;

    /// Moves on, and returns whether the list has more.
    fn advance(&mut self) -> bool;
}

impl<R: WorkRing> SendQueue<R> {
    /// Stages a request the short way and returns `true`, or leaves it to
    /// [`transfer`](Self::transfer), as it always does with the first after a reset.
    #[inline(always)]
    pub fn transfer_one<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        transfer: impl FnOnce() -> Transfer,
    ) -> bool {
        let Some(slot) = self
            .producer
            .credit(ledger)
            .and_then(|_| ledger.slot(self.producer.staged))
        else {
            return false;
        };
        let start = self.producer.head;
        if !self.producer.is_straight(start, ELEMENTS as usize)
            || !self.write_one(slot, start, self.previous, transfer())
        {
            return false;
        }
        (self.producer.head, self.previous) = (
            start.wrapping_add(ELEMENTS),
            Control::following(ELEMENTS as u8),
        );
        self.producer.staged = self.producer.staged.wrapping_add(1);
        true
    }

    /// Stages requests of a list the short way, and stops at the first that it cannot.
    #[inline(always)]
    pub fn transfer_run<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        list: &mut impl Transfers,
    ) {
        let credit = self.producer.credit(ledger);
        let Some(slots) = credit.and_then(|credit| ledger.slots_from(self.producer.staged, credit))
        else {
            return;
        };
        let (mut start, mut previous) = (self.producer.head, self.previous);
        for slot in slots {
            if !self.producer.is_straight(start, ELEMENTS as usize) {
                break;
            }
            let Some(transfer) = list.current() else {
                break;
            };
            if !self.write_one(slot, start, previous, transfer) {
                break;
            }
            (start, previous) = (
                start.wrapping_add(ELEMENTS),
                Control::following(ELEMENTS as u8),
            );
            if !list.advance() {
                break;
            }
        }
        let count = start.wrapping_sub(self.producer.head) / ELEMENTS;
        self.producer.staged = self.producer.staged.wrapping_add(count);
        (self.producer.head, self.previous) = (start, previous);
    }

    /// Writes the WQE, which does not wrap, and its slot. Returns `false` if it is very long.
    #[inline(always)]
    fn write_one(
        &self,
        slot: &Slot,
        start: u32,
        previous: u32,
        (request, operation, sge): Transfer,
    ) -> bool {
        // The longest message goes the long way, which makes this a test of one bit.
        if sge.length >= MAX_MESSAGE {
            return false;
        }
        let head = Head::transfer(request, operation, sge.length);
        let control = head.control(&self.flags, request, ELEMENTS, previous);
        self.producer.ring.write_all(
            start as usize,
            [
                head.element(control),
                operation.remote.encode(),
                sge.for_send(),
            ],
        );
        head.remember(slot, control);
        slot.id.store(request.id, Relaxed);
        slot.start.store(start, Relaxed);
        true
    }
}
