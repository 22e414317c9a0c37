// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The short ways for the commonest entries: the success of exactly one send, or of a plain
//! receive. Whatever they are not sure of, they leave untouched for the general way.

use core::sync::atomic::Ordering::Relaxed;

use super::{CompletionQueue, Owner, Owners};
use crate::cqe::{Tail, HANDLE_WORD, TAIL_WORD};
use crate::ring::high;
use crate::{Completion, CqRing, Handle, Opcode};

impl<R: CqRing> CompletionQueue<R> {
    /// Whether the next two entries seem to be successful sends of one QP. It is only a guess.
    #[inline(always)]
    pub(super) fn looks_like_run(&self) -> bool {
        let (index, second) = (self.index as usize, (self.index as usize).wrapping_add(1));
        second < self.ring.entries()
            && Tail(self.ring.read(second, TAIL_WORD)).is_sent(self.toggle)
            && self.ring.read(index, HANDLE_WORD) == self.ring.read(second, HANDLE_WORD)
    }

    /// Passes on completions from the `done`th, for as long as each is the success of the next
    /// send of one QP, and returns how many there have been then. It stays before the next stop.
    #[inline(never)]
    pub(super) fn send_run<'a, O: Owners>(
        &mut self,
        owners: &'a O,
        done: usize,
        budget: usize,
        sink: &mut impl FnMut(usize, &'a O::Owner, Completion),
    ) -> Option<usize> {
        let handle = self.word(HANDLE_WORD);
        let owner = owners.find(Handle::from(handle).send)?;
        let ledger = owner.send()?;
        let before_stop = self.stop.saturating_sub(self.index).saturating_sub(1);
        let wanted = u32::try_from(budget.saturating_sub(done)).unwrap_or(u32::MAX);
        let (first, mut taken) = (ledger.retired(), 0u32);
        for slot in ledger.slots_from(first, ledger.outstanding().min(before_stop).min(wanted))? {
            let index = (self.index as usize).wrapping_add(taken as usize);
            if index >= self.ring.entries()
                || !Tail(self.ring.read(index, TAIL_WORD)).is_sent(self.toggle)
            {
                break;
            }
            let [count, own_handle] = self.ring.read_valid(index);
            if own_handle != handle
                || count as u16 != first.wrapping_add(taken).wrapping_add(1) as u16
                || !slot.is_signaled()
            {
                break;
            }
            sink(done.wrapping_add(taken as usize), owner, slot.sent());
            taken = taken.wrapping_add(1);
        }
        ledger.set_retired(first.wrapping_add(taken));
        self.index = self.index.wrapping_add(taken);
        Some(done.wrapping_add(taken as usize))
    }

    /// As [`poll`](Self::poll) for one completion, if that is the success of one send and is not
    /// at the end of the ring. Otherwise it does nothing. It returns the index of the next entry,
    /// which has the same toggle.
    #[inline(always)]
    pub fn poll_sent<'a, O: Owners>(
        &mut self,
        owners: &'a O,
        sink: impl FnOnce(&'a O::Owner, Completion),
    ) -> Option<usize> {
        self.take_simple(owners, false, sink)
            .inspect(|_| self.report(owners))
    }

    /// As [`next`](Self::next), if that is the success of one send and is not before a stop.
    /// Otherwise it does nothing.
    #[inline(always)]
    pub fn next_sent<'a, O: Owners>(
        &mut self,
        owners: &'a O,
        sink: impl FnOnce(&'a O::Owner, Completion),
    ) -> bool {
        self.is_before_stop() && self.take_simple(owners, false, sink).is_some()
    }

    /// As [`next_sent`](Self::next_sent), for a plain receive.
    #[inline(always)]
    pub fn next_received<'a, O: Owners>(
        &mut self,
        owners: &'a O,
        sink: impl FnOnce(&'a O::Owner, Completion),
    ) -> bool {
        self.is_before_stop() && self.take_simple(owners, true, sink).is_some()
    }

    /// Whether the entry after the current one is before the stop.
    #[inline(always)]
    fn is_before_stop(&self) -> bool {
        ((self.index as usize).wrapping_add(1) as u32) < self.stop
    }

    #[inline(always)]
    fn take_simple<'a, O: Owners>(
        &mut self,
        owners: &'a O,
        receive: bool,
        sink: impl FnOnce(&'a O::Owner, Completion),
    ) -> Option<usize> {
        let index = self.index as usize;
        let next = index.wrapping_add(1);
        if next >= self.ring.entries() {
            return None;
        }
        let tail = Tail(self.ring.read(index, TAIL_WORD));
        if !receive && tail.is_sent(self.toggle) {
            let (owner, completion) = self.lone_send(owners, index)?;
            sink(owner, completion);
        } else if receive && tail.is_received(self.toggle) {
            let (owner, completion) = self.plain_receive(owners, index)?;
            sink(owner, completion);
        } else {
            return None;
        }
        self.index = next as u32;
        Some(next)
    }

    /// Retires the oldest request of a send queue, if the valid entry at `index` covers just that.
    #[inline(always)]
    pub(super) fn lone_send<'a, O: Owners>(
        &self,
        owners: &'a O,
        index: usize,
    ) -> Option<(&'a O::Owner, Completion)> {
        let [count, handle] = self.ring.read_valid(index);
        let owner = owners.find(Handle::from(handle).send)?;
        let ledger = owner.send()?;
        let (slot, retired) = ledger.oldest()?;
        if retired as u16 != count as u16 || !slot.is_signaled() {
            return None;
        }
        let completion = slot.sent();
        ledger.set_retired(retired);
        Some((owner, completion))
    }

    /// Retires the oldest request of a receive queue, for the valid entry at `index`.
    #[inline(always)]
    pub(super) fn plain_receive<'a, O: Owners>(
        &self,
        owners: &'a O,
        index: usize,
    ) -> Option<(&'a O::Owner, Completion)> {
        let [_, handle, data] = self.ring.read_valid(index);
        let owner = owners.find(Handle::from(handle).receive)?;
        let ledger = owner.receive()?;
        let (slot, retired) = ledger.oldest()?;
        let completion = Completion::new(slot.id.load(Relaxed), Opcode::RECEIVE, high(data));
        ledger.set_retired(retired);
        Some((owner, completion))
    }
}
