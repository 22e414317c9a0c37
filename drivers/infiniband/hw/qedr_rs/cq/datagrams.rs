// SPDX-License-Identifier: GPL-2.0

//! The completions of QP1, which the driver makes itself. All is under the poller's lock.

use super::Source;
use core::cell::Cell;
use kernel::prelude::*;
use qed::ll2::Arrival;
use rdma::{
    wc::{self, Completion, Extra, Status},
    wr::{Pending, Posting, Ticket},
};

/// A queue of QP1, whose requests qed finishes in order.
pub(crate) struct Datagrams {
    pending: Pending,
    /// The requests up to this have finished.
    finished: Cell<Ticket>,
    /// The request that was unfinished when the queue was last checked.
    suspect: Cell<Option<Ticket>>,
    /// Whether qed has been given up on, so that the driver flushes the rest.
    flushing: Cell<bool>,
    /// For receives, what each has brought. The length is the queue's depth.
    arrivals: KVVec<Cell<Arrival>>,
}

impl Datagrams {
    /// The length of a GRH, which a receive's byte count includes.
    const GRH: u32 = 40;

    /// `receives` is the depth of a receive queue, and 0 for a send queue.
    pub(crate) fn new(pending: Pending, receives: usize) -> Result<Self> {
        Ok(Self {
            pending,
            finished: Cell::new(0),
            suspect: Cell::new(None),
            flushing: Cell::new(false),
            arrivals: KVVec::from_elem(Cell::default(), receives, GFP_KERNEL)?,
        })
    }

    fn arrival(&self, ticket: Ticket) -> Option<&Cell<Arrival>> {
        let index = (ticket as usize).checked_rem(self.arrivals.len())?;
        self.arrivals.get(index)
    }

    fn completion(&self, ticket: Ticket) -> Completion {
        let Some(arrival) = self.arrival(ticket).map(Cell::get) else {
            return Completion::bare(Status::SUCCESS, wc::SEND);
        };
        if arrival.truncated {
            return Completion::bare(Status::TOO_LONG, wc::RECEIVE);
        }
        Completion {
            length: Self::GRH.wrapping_add(arrival.length.into()),
            extra: Extra::Datagram {
                mac: arrival.source,
                qp: arrival.source_qp,
                vlan_tag: arrival.vlan_tag,
            },
            ..Completion::bare(Status::SUCCESS, wc::RECEIVE)
        }
    }

    /// The next completion, if one is due.
    pub(super) fn due(&self) -> Option<(&Pending, Ticket, Completion)> {
        let ticket = self.pending.oldest()?;
        let completion = match ticket <= self.finished.get() {
            true => self.completion(ticket),
            false if self.flushing.get() => Completion::bare(Status::FLUSHED, wc::SEND),
            false => return None,
        };
        Some((&self.pending, ticket, completion))
    }
}

impl Source {
    /// Starts flushing QP1's sends if the oldest was unfinished at the last call too. Returns
    /// whether they are being flushed.
    pub(crate) fn flush_if_stuck(&self) -> bool {
        let Self::Datagrams(queue) = self else {
            return false;
        };
        let unfinished = queue
            .pending
            .oldest()
            .filter(|&it| it > queue.finished.get());
        if queue.suspect.replace(unfinished) == unfinished && unfinished.is_some() {
            queue.flushing.set(true);
        }
        queue.flushing.get()
    }

    /// The buffer of QP1's oldest unfinished receive has gone to the back of qed's queue.
    pub(crate) fn requeue_datagram(&self, posting: &mut Posting) {
        if let Self::Datagrams(queue) = self {
            posting.move_to_back(&queue.pending, queue.finished.get().wrapping_add(1));
        }
    }

    /// qed has finished QP1's oldest unfinished request.
    pub(crate) fn finish_datagram(&self, arrival: Arrival) {
        if let Self::Datagrams(queue) = self {
            let ticket = queue.finished.get().wrapping_add(1);
            queue.finished.set(ticket);
            queue.arrival(ticket).inspect(|slot| slot.set(arrival));
        }
    }
}
