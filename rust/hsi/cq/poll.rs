// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The poll loop, and which requests a CQE retires.
//!
//! A send CQE carries the count of requests completed so far, and so also covers the unsignaled ones
//! before it. A flush of either queue covers all up to its count. A CQE stays in the ring until the
//! last request that it covers has been reported.

use core::ops::DerefMut;

use super::{Attached, CompletionQueue, CqHost, Fault, Queues, WorkQueue};
use crate::cqe::{Tail, DATA_WORD, FIRST_WORD, HANDLE_WORD, TAIL_WORD};
use crate::wqe::Control;
use crate::{Completion, CqRing, Cqe, Entry, Handle, Key, QueueKind, Status, WqeInfo};

/// Where a poll puts the completions of queues `Q`.
pub trait Completions<Q> {
    /// Whether it takes another.
    fn has_room(&self) -> bool;

    /// Completes the request at `offset`, and retires those before it without a completion. Returns
    /// `false` if there is no such request.
    fn complete(&mut self, queue: &mut Q, offset: u32, completion: Completion) -> bool;

    /// Completes a receive that `queue` has taken from an SRQ, unless that has no such request. For an
    /// XRC SRQ, `xrc_qp` is the number of the target QP as the driver told it to firmware.
    fn complete_srq(
        &mut self,
        queue: &mut Q,
        wr_id: u64,
        xrc_qp: Option<u32>,
        completion: Completion,
    ) -> bool;
}

/// Whether a CQE covers more requests than have been reported.
type More = bool;

impl<R: CqRing, H: CqHost> CompletionQueue<R, H> {
    /// Fills `completions` from the ring. Call [`report`](Self::report) after the last of a series.
    #[inline(always)]
    pub fn poll<Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>>(
        &mut self,
        queues: &mut Queues<V>,
        completions: &mut impl Completions<Q>,
    ) {
        let mut has_wrapped = false;
        loop {
            // What needs no call is done in this inner loop, which then keeps its state in registers.
            let unusual = loop {
                if !completions.has_room() {
                    return;
                }
                let Some(cqe) = self.ring.get(self.index as usize) else {
                    return;
                };
                let tail = Tail(cqe.read(TAIL_WORD));
                if !tail.has_toggle(self.toggle) {
                    return;
                }
                R::read_barrier();
                if tail.status() != 0
                    || self
                        .complete::<false, _, _>(queues, cqe, tail, completions)
                        .is_err()
                {
                    break true;
                }
                self.index = self.index.wrapping_add(1);
                if self.index >= self.stop {
                    break false;
                }
            };
            if let Some(cqe) = self.ring.get(self.index as usize).filter(|_| unusual) {
                let tail = Tail(cqe.read(TAIL_WORD));
                match self.complete::<true, _, _>(queues, cqe, tail, completions) {
                    Ok(true) => continue,
                    Ok(false) if tail.status() == 0 => {}
                    Ok(false) => self.note_failure(queues),
                    Err(fault) => self.drop_current(queues, fault),
                }
                self.index = self.index.wrapping_add(1);
            }
            // Firmware could write CQEs that yield nothing as fast as they are dropped.
            if self.index >= self.stop
                && self.pass_stop()
                && core::mem::replace(&mut has_wrapped, true)
            {
                return;
            }
        }
    }

    /// Reports the next request that a CQE covers. After an error nothing has changed.
    ///
    /// Without `ANY`, the CQE must be a success, and it is an error if it needs several completions.
    #[inline(always)]
    fn complete<const ANY: bool, Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>>(
        &self,
        queues: &mut Queues<V>,
        cqe: impl Cqe,
        tail: Tail,
        completions: &mut impl Completions<Q>,
    ) -> Result<More, Fault> {
        let has_failed = ANY && tail.status() != 0;
        let handle = Handle::from(cqe.read(HANDLE_WORD));
        if tail.is_requester() {
            let queue = queues.queue(handle.send, QueueKind::Send)?;
            return send::<ANY, _>(queue, cqe, has_failed.then_some(tail), completions);
        }
        let completion = match tail.received(cqe.read(DATA_WORD)).filter(|_| !has_failed) {
            Some(completion) => completion,
            None if ANY => tail.failed_receive(),
            None => return Err(Fault::UnknownRequest),
        };
        if !tail.is_srq() {
            let queue = queues.queue(handle.receive, QueueKind::Receive)?;
            return receive(queue, tail, completion, completions);
        }
        let (queue, xrc_qp) = match tail.kind() {
            QueueKind::XrcSrq => (
                queues.queue(self.key_of(tail, handle), QueueKind::XrcSrq)?,
                Some(u64::from(handle) as u32),
            ),
            _ => (queues.queue(handle.receive, QueueKind::Srq)?, None),
        };
        reported(
            completions.complete_srq(queue, cqe.read(FIRST_WORD), xrc_qp, completion),
            false,
        )
    }

    /// Tells the queue of the current CQE that its QP has failed, unless that is a mere flush.
    #[cold]
    #[inline(never)]
    fn note_failure<Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>>(
        &self,
        queues: &mut Queues<V>,
    ) {
        let [_, handle, _, tail] = self.read(self.index);
        let tail = Tail(tail);
        if let Some(attached) = queues
            .find(self.key_of(tail, handle.into()), tail.kind())
            .filter(|_| !tail.is_flush())
        {
            attached.queue.failed();
        }
    }

    /// The key of the queue that a CQE is for.
    #[inline]
    pub(super) fn key_of(&self, tail: Tail, handle: Handle) -> Key {
        match tail.kind() {
            QueueKind::Send => handle.send,
            QueueKind::Receive | QueueKind::Srq => handle.receive,
            QueueKind::XrcSrq => self.host.xrc_srq(tail.count_or_srq()).unwrap_or_default(),
        }
    }

    #[cold]
    #[inline(never)]
    fn drop_current<Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>>(
        &mut self,
        queues: &mut Queues<V>,
        fault: Fault,
    ) {
        let cqe @ [_, handle, _, tail] = self.read(self.index);
        let queue = queues.find(self.key_of(Tail(tail), handle.into()), Tail(tail).kind());
        // The host's own flush can have come first.
        if !self.pass_discarded() && !queue.is_some_and(|it| it.flushing) {
            self.host.fault(fault, cqe);
        }
    }
}

/// The offset and the record of the last request that firmware's 16-bit `count` covers. `None` for a flush that
/// covers nothing new.
#[inline]
fn last_covered(
    queue: &mut impl WorkQueue,
    count: u16,
    is_flush: bool,
) -> Result<Option<(u32, WqeInfo)>, Fault> {
    let last = u32::from(count.wrapping_sub(queue.retired() as u16).wrapping_sub(1));
    match queue.peek(last) {
        Some(wqe) => Ok(Some((last, wqe))),
        None if last == u16::MAX.into() && is_flush => Ok(None),
        None => Err(Fault::UnknownRequest),
    }
}

#[inline]
fn reported(completed: bool, more: More) -> Result<More, Fault> {
    completed.then_some(more).ok_or(Fault::UnknownRequest)
}

/// `failure` is the tail of a CQE that is no success.
#[inline(always)]
fn send<const ANY: bool, Q: WorkQueue>(
    queue: &mut Q,
    cqe: impl Cqe,
    failure: Option<Tail>,
    completions: &mut impl Completions<Q>,
) -> Result<More, Fault> {
    let is_flush = failure.is_some_and(Tail::is_flush);
    let Some((last, mut wqe)) = last_covered(queue, cqe.read(FIRST_WORD) as u16, is_flush)? else {
        return Ok(false);
    };
    // Go back to the first request that needs a completion, if any before the last does.
    let mut offset = last;
    if last != 0
        && (is_flush
            || queue
                .peek(0)
                .is_some_and(|first| first.signaled_before != wqe.signaled_before))
    {
        if !ANY {
            return Err(Fault::UnknownRequest);
        }
        for earlier in 0..=last {
            (offset, wqe) = (earlier, queue.peek(earlier).ok_or(Fault::UnknownRequest)?);
            if is_flush || Control(wqe.control).has(Control::COMPLETION) {
                break;
            }
        }
    }
    let (control, more) = (Control(wqe.control), offset != last);
    let completion = match failure {
        // An error belongs to the last request. Those before it succeeded.
        Some(tail) if is_flush || !more => {
            Completion::failed(control.opcode(), tail.send_status(), tail.status())
        }
        _ if control.has(Control::COMPLETION) => Completion::new(control.opcode(), wqe.length),
        _ => {
            queue.skip(last);
            return Ok(false);
        }
    };
    reported(completions.complete(queue, offset, completion), more)
}

#[inline(always)]
fn receive<Q: WorkQueue>(
    queue: &mut Q,
    tail: Tail,
    completion: Completion,
    completions: &mut impl Completions<Q>,
) -> Result<More, Fault> {
    let mut more = false;
    // Only a flush is known to carry a valid count.
    if completion.status == Status::Flushed {
        let Some((last, _)) = last_covered(queue, tail.count_or_srq(), true)? else {
            return Ok(false);
        };
        more = last != 0;
    }
    reported(completions.complete(queue, 0, completion), more)
}
