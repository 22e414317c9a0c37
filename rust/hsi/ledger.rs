// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The outstanding requests of a send or receive queue.

use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::atomic::{AtomicU32, AtomicU64};
use crate::wqe::{Control, COMPLETION};
use crate::{Completion, Direction, Opcode, Status};

/// What is remembered of one request.
#[derive(Debug, Default)]
pub struct Slot {
    pub(crate) id: AtomicU64,
    /// The ring index of its first element.
    pub(crate) start: AtomicU32,
    // The rest is for sends only.
    pub(crate) length: AtomicU32,
    pub(crate) opcode: AtomicU32,
    /// The WQE's control field.
    pub(crate) control: AtomicU32,
}

impl Slot {
    /// An unused slot.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    #[inline(always)]
    pub(crate) fn is_signaled(&self) -> bool {
        self.control.load(Relaxed) & Control::flags(COMPLETION) != 0
    }

    #[inline(always)]
    pub(crate) fn sent(&self) -> Completion {
        let opcode = Opcode(self.opcode.load(Relaxed));
        Completion::new(self.id.load(Relaxed), opcode, self.length.load(Relaxed))
    }
}

/// The requests that firmware has been given and that no poll has retired yet.
///
/// One producer adds to it and one completion queue retires from it, each under its own lock. The
/// two counts run freely. A slot belongs to the consumer from the release of `posted` that covers
/// it to the release of `retired` that does.
#[derive(Debug)]
pub struct Ledger<S> {
    slots: S,
    mask: u32,
    posted: AtomicU32,
    retired: AtomicU32,
}

impl<S: Deref<Target = [Slot]>> Ledger<S> {
    /// An empty ledger over [`Shape::slots`](crate::Shape::slots) slots. With fewer, the queue is
    /// full sooner; with none, always.
    #[inline]
    pub fn new(slots: S) -> Self {
        let usable = slots.len().checked_ilog2().unwrap_or(0).min(15);
        let mask = (1u32 << usable).wrapping_sub(1);
        Self {
            slots,
            mask,
            posted: AtomicU32::new(0),
            retired: AtomicU32::new(0),
        }
    }

    /// How many requests are outstanding.
    #[inline]
    pub fn outstanding(&self) -> u32 {
        let retired = self.retired();
        self.posted().wrapping_sub(retired)
    }

    /// Retires the oldest request as flushed, for a queue that firmware does not serve. Like a poll,
    /// it needs the CQ's lock.
    #[inline]
    pub fn flush_oldest(&self, direction: Direction) -> Option<Completion> {
        let (slot, retired) = self.oldest()?;
        let completion = match direction {
            Direction::Send => slot.sent(),
            Direction::Receive => Completion::new(slot.id.load(Relaxed), Opcode::RECEIVE, 0),
        };
        self.set_retired(retired);
        Some(completion.failed(Status::Flushed, 0))
    }

    #[inline(always)]
    pub(crate) fn capacity(&self) -> u32 {
        self.mask.wrapping_add(1)
    }

    /// The slot of the request with that serial number.
    #[inline(always)]
    pub(crate) fn slot(&self, serial: u32) -> Option<&Slot> {
        self.slots.get((serial & self.mask) as usize)
    }

    /// Up to `count` slots from that of `serial`, as far as they are contiguous.
    #[inline(always)]
    pub fn slots_from(&self, serial: u32, count: u32) -> Option<&[Slot]> {
        let (start, last) = (serial & self.mask, self.mask);
        let count = count.min(last.wrapping_sub(start).wrapping_add(1));
        self.slots.get(start as usize..)?.get(..count as usize)
    }

    #[inline(always)]
    pub(crate) fn posted(&self) -> u32 {
        self.posted.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn retired(&self) -> u32 {
        self.retired.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn set_posted(&self, count: u32) {
        self.posted.store(count, Release);
    }

    #[inline(always)]
    pub(crate) fn set_retired(&self, count: u32) {
        self.retired.store(count, Release);
    }

    /// The slot of the oldest outstanding request, and the count that retires it.
    #[inline(always)]
    pub(crate) fn oldest(&self) -> Option<(&Slot, u32)> {
        let retired = self.retired();
        if retired == self.posted() {
            return None;
        }
        Some((self.slot(retired)?, retired.wrapping_add(1)))
    }

    /// How many requests firmware's 16-bit `count` covers that are still outstanding. `None` if it
    /// claims more than there are.
    #[inline]
    pub(crate) fn covered_by(&self, count: u16) -> Option<u32> {
        let covered = u32::from(count.wrapping_sub(self.retired() as u16));
        (covered <= self.outstanding()).then_some(covered)
    }
}
