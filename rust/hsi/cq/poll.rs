// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which requests an entry retires.
//!
//! A send entry carries the count of requests completed so far, and so also covers the unsignaled
//! ones before it. A flush of either queue covers all up to its count. An entry stays in the ring
//! until the last request that it covers has been reported.

use core::sync::atomic::Ordering::Relaxed;

use super::{CompletionQueue, Fault, Owner, Owners};
use crate::cqe::{Kind, Tail, DATA_WORD, FIRST_WORD, HANDLE_WORD, TAIL_WORD};
use crate::{Completion, CqRing, Handle, Status};

/// What one look at an entry gave.
struct Step<'a, O> {
    completion: Option<(&'a O, Completion)>,
    /// Whether the entry covers nothing more.
    exhausted: bool,
}

impl<'a, O> Step<'a, O> {
    const NOTHING: Self = Self {
        completion: None,
        exhausted: true,
    };

    #[inline(always)]
    fn report(owner: &'a O, completion: Completion, exhausted: bool) -> Self {
        Self {
            completion: Some((owner, completion)),
            exhausted,
        }
    }
}

impl<R: CqRing> CompletionQueue<R> {
    /// Passes up to `budget` completions to `sink`, with their ordinal, and then rings the
    /// doorbell. Returns how many there were.
    #[inline(always)]
    pub fn poll<'a, O: Owners>(
        &mut self,
        owners: &'a O,
        budget: usize,
        mut sink: impl FnMut(usize, &'a O::Owner, Completion),
    ) -> usize {
        let (before, mut done, mut runs) = (self.doorbell(), 0, budget > 1);
        while done < budget {
            // Trying costs as much as an entry does, so the first failure ends it for this poll.
            if runs {
                let more = self
                    .looks_like_run()
                    .then(|| self.send_run(owners, done, budget, &mut sink));
                let after = more.flatten().unwrap_or(done);
                (runs, done) = (after != done, after);
                if done >= budget {
                    break;
                }
            }
            if !self.next(
                owners,
                #[inline(always)]
                |owner, completion| sink(done, owner, completion),
            ) {
                break;
            }
            done = done.wrapping_add(1);
        }
        if self.doorbell() != before {
            self.report(owners);
        }
        done
    }

    /// Passes the next completion to `sink`, and returns whether there was one. Call
    /// [`report`](Self::report) after the last.
    #[inline(always)]
    pub fn next<'a, O: Owners>(
        &mut self,
        owners: &'a O,
        sink: impl FnOnce(&'a O::Owner, Completion),
    ) -> bool {
        let index = self.index as usize;
        if index >= self.ring.entries() {
            return false;
        }
        let tail = Tail(self.ring.read(index, TAIL_WORD));
        if tail.is_sent(self.toggle) {
            if let Some((owner, completion)) = self.lone_send(owners, index) {
                sink(owner, completion);
                self.consume(owners);
                return true;
            }
        } else if tail.is_received(self.toggle) {
            if let Some((owner, completion)) = self.plain_receive(owners, index) {
                sink(owner, completion);
                self.consume(owners);
                return true;
            }
        } else if !tail.has_toggle(self.toggle) {
            return false;
        }
        self.next_of_any_kind(owners)
            .map(|(owner, completion)| sink(owner, completion))
            .is_some()
    }

    #[inline(never)]
    fn next_of_any_kind<'a, O: Owners>(
        &mut self,
        owners: &'a O,
    ) -> Option<(&'a O::Owner, Completion)> {
        // Firmware could write entries that yield nothing as fast as they are dropped.
        for _ in 0..self.ring.entries() {
            let tail = self.valid(self.index as usize, self.toggle)?;
            self.ring.read_barrier();
            let step = match tail.kind() {
                Kind::Send => self.send(owners, tail),
                Kind::Receive => self.receive(owners, tail),
                Kind::Shared | Kind::Xrc => self.shared(owners, tail),
            };
            let step = step.unwrap_or_else(|fault| {
                if !self.pass_discarded() {
                    owners.fault(fault, self.entry(self.index as usize));
                }
                Step::NOTHING
            });
            if step.exhausted {
                self.consume(owners);
            }
            if let Some((owner, completion)) = &step.completion {
                if !matches!(completion.status, Status::Success | Status::Flushed) {
                    owners.failed(owner);
                }
                return step.completion;
            }
        }
        None
    }

    #[inline(always)]
    fn send<'a, O: Owners>(&self, owners: &'a O, tail: Tail) -> Result<Step<'a, O::Owner>, Fault> {
        let owner = owners
            .find(Handle::from(self.word(HANDLE_WORD)).send)
            .ok_or(Fault::UnknownQueue)?;
        let ledger = owner.send().ok_or(Fault::UnknownQueue)?;
        let covered = ledger
            .covered_by(self.word(FIRST_WORD) as u16)
            .ok_or(Fault::UnknownRequest)?;
        let status = tail.send_status();
        if covered == 0 && status != Status::Flushed {
            return Err(Fault::UnknownRequest);
        }
        let mut retired = ledger.retired();
        for left in (0..covered).rev() {
            let slot = ledger.slot(retired).ok_or(Fault::UnknownRequest)?;
            retired = retired.wrapping_add(1);
            // An error belongs to the last request. Those before it succeeded.
            let completion =
                if status == Status::Flushed || (status != Status::Success && left == 0) {
                    slot.sent().failed(status, tail.syndrome())
                } else if slot.is_signaled() {
                    slot.sent()
                } else {
                    continue;
                };
            ledger.set_retired(retired);
            return Ok(Step::report(owner, completion, left == 0));
        }
        ledger.set_retired(retired);
        Ok(Step::NOTHING)
    }

    #[inline(always)]
    fn receive<'a, O: Owners>(
        &self,
        owners: &'a O,
        tail: Tail,
    ) -> Result<Step<'a, O::Owner>, Fault> {
        let owner = owners
            .find(Handle::from(self.word(HANDLE_WORD)).receive)
            .ok_or(Fault::UnknownQueue)?;
        let ledger = owner.receive().ok_or(Fault::UnknownQueue)?;
        // Only a flush is known to carry a valid count.
        let covered = if tail.syndrome() != 0 && tail.receive_status() == Status::Flushed {
            ledger
                .covered_by(tail.count_or_srq())
                .ok_or(Fault::UnknownRequest)?
        } else {
            1
        };
        if covered == 0 {
            return Ok(Step::NOTHING);
        }
        let (slot, retired) = ledger.oldest().ok_or(Fault::UnknownRequest)?;
        let completion = tail.receive(slot.id.load(Relaxed), self.word(DATA_WORD));
        ledger.set_retired(retired);
        Ok(Step::report(owner, completion, covered == 1))
    }

    #[inline(always)]
    fn shared<'a, O: Owners>(
        &self,
        owners: &'a O,
        tail: Tail,
    ) -> Result<Step<'a, O::Owner>, Fault> {
        let handle = self.word(HANDLE_WORD);
        let owner = owner_of(owners, tail, handle.into()).ok_or(Fault::UnknownQueue)?;
        if !owner.shared().ok_or(Fault::UnknownQueue)?.retire() {
            return Err(Fault::UnknownRequest);
        }
        let xrc_qp = (tail.kind() == Kind::Xrc).then_some(handle as u32);
        let completion = tail.receive(self.word(FIRST_WORD), self.word(DATA_WORD));
        Ok(Step::report(
            owner,
            Completion {
                xrc_qp,
                ..completion
            },
            true,
        ))
    }
}

/// The owner of the queue that an entry is for.
#[inline(always)]
pub(super) fn owner_of<O: Owners>(owners: &O, tail: Tail, handle: Handle) -> Option<&O::Owner> {
    match tail.kind() {
        Kind::Send => owners.find(handle.send),
        Kind::Receive | Kind::Shared => owners.find(handle.receive),
        Kind::Xrc => owners.find_xrc(tail.count_or_srq()),
    }
}
