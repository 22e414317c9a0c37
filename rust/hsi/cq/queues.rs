// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The work queues that complete into a CQ, and flushing those that firmware does not serve.

use core::ops::{DerefMut, Range};

use super::{Completions, Fault};
use crate::wqe::Control;
use crate::{Completion, Entry, Key, Opcode, QueueKind, Status, Table, WqeInfo};

/// The outstanding requests of a send or receive queue, as its CQ sees them. An SRQ has none here,
/// because its CQEs carry the `wr_id`.
///
/// Requests are named by their offset from the oldest.
pub trait WorkQueue {
    /// How many requests have been retired since the last reset.
    fn retired(&self) -> u32;

    /// The outstanding request at `offset`, if there are so many.
    fn peek(&mut self, offset: u32) -> Option<WqeInfo>;

    /// Retires the request at `offset` and those before it, without a completion.
    fn skip(&mut self, offset: u32);

    /// A request has completed with an error other than a flush, so its QP has failed.
    fn failed(&self) {}
}

/// A work queue in the table of its CQ.
#[derive(Debug)]
pub struct Attached<Q> {
    /// The caller's part.
    pub queue: Q,
    pub(super) kind: QueueKind,
    /// Whether firmware does not serve it, so that a poll flushes its requests.
    pub(super) flushing: bool,
    /// The ring index of its newest linked CQE: see [`super::scrub`].
    pub(super) newest_cqe: u32,
}

impl<Q> Attached<Q> {
    /// For [`Queues::table`].
    pub fn new(queue: Q, kind: QueueKind) -> Self {
        Self {
            queue,
            kind,
            flushing: false,
            newest_cqe: u32::MAX,
        }
    }

    /// Its kind.
    pub fn kind(&self) -> QueueKind {
        self.kind
    }
}

/// The work queues of a CQ, over storage `V` that the caller allocates.
#[derive(Debug, Default)]
pub struct Queues<V> {
    /// A QP's keys here make up its [`Handle`](crate::Handle).
    pub table: Table<V>,
    /// The places that may have requests to flush.
    to_flush: Range<usize>,
    /// Whether the device has gone, so that every queue is flushed.
    failed: bool,
}

impl<Q: WorkQueue, V: DerefMut<Target = [Entry<Attached<Q>>]>> Queues<V> {
    /// The queue with that key, if it is of that kind.
    #[inline]
    pub(super) fn find(&mut self, key: Key, kind: QueueKind) -> Option<&mut Attached<Q>> {
        self.table.get_mut(key).filter(|it| it.kind == kind)
    }

    #[inline]
    pub(super) fn queue(&mut self, key: Key, kind: QueueKind) -> Result<&mut Q, Fault> {
        self.find(key, kind)
            .map(|it| &mut it.queue)
            .ok_or(Fault::UnknownQueue)
    }

    /// Has polls flush all that is outstanding on a queue that firmware does not serve. Call it again
    /// after each post. Returns whether the queue has any request.
    pub fn flush(&mut self, key: Key) -> bool {
        let Some(attached) = self.table.get_mut(key) else {
            return false;
        };
        attached.flushing = true;
        if attached.queue.peek(0).is_none() {
            return false;
        }
        let (index, old) = (key.index(), &self.to_flush);
        let end = index.wrapping_add(1);
        self.to_flush = match old.is_empty() {
            true => index..end,
            false => old.start.min(index)..old.end.max(end),
        };
        true
    }

    /// Ends that for a queue that has been reset, and gives it.
    pub fn stop_flushing(&mut self, key: Key) -> Option<&mut Q> {
        let attached = self.table.get_mut(key)?;
        attached.flushing = false;
        Some(&mut attached.queue)
    }

    /// The device has gone. Call it before each poll from then on, which also finds a request that was
    /// being posted at that moment.
    pub fn flush_all(&mut self) {
        if !self.failed || self.to_flush.is_empty() {
            (self.failed, self.to_flush) = (true, 0..self.table.capacity());
        }
    }

    /// Whether [`poll_flushed`](Self::poll_flushed) may have anything to do.
    #[inline]
    pub fn is_flushing(&self) -> bool {
        !self.to_flush.is_empty()
    }

    /// Whether it has a completion.
    pub fn has_flushed(&mut self) -> bool {
        while self.is_flushing() {
            let first = self.table.at_mut(self.to_flush.start);
            if first.is_some_and(|it| (it.flushing || self.failed) && it.queue.peek(0).is_some()) {
                return true;
            }
            self.to_flush.start = self.to_flush.start.wrapping_add(1);
        }
        false
    }

    /// Completes requests as flushed. Call it only when no ring of the CQ has a CQE, which a flush
    /// must not overtake.
    #[inline]
    pub fn poll_flushed(&mut self, completions: &mut impl Completions<Q>) {
        while completions.has_room() && self.has_flushed() {
            let Some(Attached { queue, kind, .. }) = self.table.at_mut(self.to_flush.start) else {
                break;
            };
            let opcode = match (kind, queue.peek(0)) {
                (QueueKind::Send, Some(wqe)) => Control(wqe.control).opcode(),
                _ => Opcode::RECV,
            };
            if !completions.complete(queue, 0, Completion::failed(opcode, Status::Flushed, 0)) {
                break;
            }
        }
    }
}
