// SPDX-License-Identifier: GPL-2.0

//! The queues that a kernel client's CQ makes completions of. All is under the poller's lock.

use super::datagrams::Datagrams;
use crate::{qp, srq};
use core::cell::Cell;
use hsi::{Direction, NewestEntry, Slot};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    wc::{self, Completion, Completions, Extra, Status},
    wr::{Pending, Posting, Receiver, Ticket},
};

pub(crate) type Ledger = hsi::Ledger<KVVec<Slot>>;

/// Moves on to the next ticket, and gives it.
#[inline(always)]
fn advance(last: &Cell<Ticket>) -> Ticket {
    last.set(last.get().wrapping_add(1));
    last.get()
}

/// A send or receive queue that firmware serves.
pub(crate) struct WorkQueue {
    ledger: Arc<Ledger>,
    pending: Pending,
    /// Whether firmware will not flush it, so that the driver does.
    flushing: Cell<bool>,
    /// The last receive that firmware has completed. Its ledger keeps no tickets.
    received: Cell<Ticket>,
    newest_entry: NewestEntry,
}

impl WorkQueue {
    pub(crate) fn new(ledger: Arc<Ledger>, pending: Pending) -> Self {
        Self {
            ledger,
            pending,
            flushing: Cell::new(false),
            received: Cell::new(0),
            newest_entry: NewestEntry::default(),
        }
    }
}

/// A QP's use of an SRQ.
pub(crate) struct SrqUser {
    srq: Arc<srq::Journal>,
    receiver: Receiver,
    qp: Arc<qp::Shared>,
    newest_entry: NewestEntry,
}

impl SrqUser {
    pub(crate) fn new(srq: Arc<srq::Journal>, receiver: Receiver, qp: Arc<qp::Shared>) -> Self {
        Self {
            srq,
            receiver,
            qp,
            newest_entry: NewestEntry::default(),
        }
    }
}

pub(crate) enum Source {
    /// With the QP, if that has an SRQ.
    Send(WorkQueue, Option<Arc<qp::Shared>>),
    Receive(WorkQueue),
    Shared(SrqUser),
    Datagrams(Datagrams),
}

impl Source {
    /// Completes the request that firmware reports, unless it is not pending.
    #[inline(always)]
    pub(super) fn complete(
        &self,
        completions: &mut Completions<'_>,
        entry: hsi::Completion,
    ) -> bool {
        let completion = Completion {
            status: Status::from_number(entry.status as u32),
            opcode: entry.opcode.number(),
            length: entry.length,
            vendor_error: entry.syndrome,
            extra: match entry.flags {
                hsi::WC_WITH_IMMEDIATE => Extra::Immediate(entry.data),
                hsi::WC_WITH_INVALIDATE => Extra::Invalidated(entry.data),
                _ => Extra::None,
            },
        };
        let (queue, ticket) = match self {
            Self::Send(queue, _) => (queue, entry.id),
            Self::Receive(queue) => (queue, advance(&queue.received)),
            Self::Shared(SrqUser { srq, receiver, .. }) => {
                return completions.complete_shared(&srq.pool, receiver, entry.id, completion)
            }
            Self::Datagrams(_) => return false,
        };
        // The driver's own flush can have come first.
        completions.complete(&queue.pending, ticket, completion) || queue.flushing.get()
    }

    /// The next completion that the driver makes itself, if one is due.
    pub(super) fn due(&self) -> Option<(&Pending, Ticket, Completion)> {
        let (queue, opcode) = match self {
            Self::Send(queue, _) => (queue, wc::SEND),
            Self::Receive(queue) => (queue, wc::RECEIVE),
            Self::Shared(..) => return None,
            Self::Datagrams(queue) => return queue.due(),
        };
        let ticket = queue.pending.oldest().filter(|_| queue.flushing.get())?;
        let flushed = Completion::bare(Status::FLUSHED, opcode);
        Some((&queue.pending, ticket, flushed))
    }

    /// The request has failed, and with it the QP.
    pub(super) fn failed(&self) {
        if let Self::Send(_, Some(qp)) | Self::Shared(SrqUser { qp, .. }) = self {
            qp::Shared::may_have_failed(qp);
        }
    }

    pub(super) fn direction(&self) -> Direction {
        match self {
            Self::Send(..) => Direction::Send,
            _ => Direction::Receive,
        }
    }

    /// The completion of the request `ticket` of its SRQ has been removed unpolled.
    pub(super) fn lost(&self, ticket: Ticket) {
        if let Self::Shared(user) = self {
            user.srq.post_again(ticket);
        }
    }

    /// From now until a reset, the driver completes each request as flushed.
    pub(crate) fn start_flushing(&self) {
        if let Self::Send(queue, _) | Self::Receive(queue) = self {
            queue.flushing.set(true);
        }
    }

    /// Forgets the requests of a QP that has been reset.
    pub(crate) fn reset(&self, posting: &mut Posting) {
        if let Self::Send(queue, _) | Self::Receive(queue) = self {
            queue.flushing.set(false);
            queue.received.set(0);
            posting.restart(&queue.pending);
        }
    }
}

impl hsi::Owner for Source {
    type Slots = KVVec<Slot>;

    #[inline(always)]
    fn send(&self) -> Option<&Ledger> {
        match self {
            Self::Send(queue, _) => Some(&queue.ledger),
            _ => None,
        }
    }

    #[inline(always)]
    fn receive(&self) -> Option<&Ledger> {
        match self {
            Self::Receive(queue) => Some(&queue.ledger),
            _ => None,
        }
    }

    #[inline]
    fn shared(&self) -> Option<&hsi::SharedLedger> {
        match self {
            Self::Shared(user) => Some(&user.srq.ledger),
            _ => None,
        }
    }

    fn newest_entry(&self, direction: Direction) -> Option<&NewestEntry> {
        match (self, direction) {
            (Self::Send(queue, _), Direction::Send)
            | (Self::Receive(queue), Direction::Receive) => Some(&queue.newest_entry),
            (Self::Shared(user), Direction::Receive) => Some(&user.newest_entry),
            _ => None,
        }
    }
}
