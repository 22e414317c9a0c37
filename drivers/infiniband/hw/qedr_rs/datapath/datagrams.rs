// SPDX-License-Identifier: GPL-2.0

//! The completions of QP1, which the driver makes itself.

use kernel::prelude::*;
use qed::ll2::RxCompletion;
use rdma::{
    wc::{self, Completion, Completions, Extra, Status},
    wr::{Consumer, Producer},
};

/// The length of a GRH, which a receive's byte count includes.
const GRH_BYTES: u32 = 40;

/// A queue of QP1 as its CQ sees it. qed finishes its requests in order.
pub(crate) struct Datagrams {
    shadow: Consumer<()>,
    /// How many requests qed has finished.
    finished: u32,
    /// That count, if a request was unfinished when the queue was last checked.
    stuck_at: Option<u32>,
    /// Whether qed has been given up on, so that the driver flushes the rest.
    flushing: bool,
    /// For receives, what each has brought, by the low bits of its number.
    arrivals: KVVec<RxCompletion>,
}

impl Datagrams {
    /// `receives` is the depth of a receive queue, and 0 for a send queue.
    pub(crate) fn new(shadow: Consumer<()>, receives: u32) -> Result<Self> {
        let length = receives
            .checked_next_power_of_two()
            .filter(|_| receives != 0);
        Ok(Self {
            shadow,
            finished: 0,
            stuck_at: None,
            flushing: false,
            arrivals: KVVec::from_elem(
                RxCompletion::default(),
                length.unwrap_or(0) as usize,
                GFP_KERNEL,
            )?,
        })
    }

    fn arrival(&mut self, number: u32) -> Option<&mut RxCompletion> {
        let index = (number as usize).checked_rem(self.arrivals.len())?;
        self.arrivals.get_mut(index)
    }

    /// How many of the outstanding requests qed has finished. Flushes can be ahead of it.
    fn finished_count(&self) -> u32 {
        (self.finished.wrapping_sub(self.shadow.retired()) as i32).max(0) as u32
    }

    pub(super) fn has_completion(&mut self) -> bool {
        self.shadow.peek(0).is_some() && (self.flushing || self.finished_count() != 0)
    }

    fn next_completion(&mut self) -> Completion {
        if self.finished_count() == 0 {
            return Completion::new(Status::WR_FLUSH_ERR, wc::SEND);
        }
        match self.arrival(self.shadow.retired()) {
            None => Completion::new(Status::SUCCESS, wc::SEND),
            Some(arrival) if arrival.truncated => Completion::new(Status::LOC_LEN_ERR, wc::RECV),
            Some(arrival) => Completion {
                byte_len: GRH_BYTES.wrapping_add(arrival.length.into()),
                extra: Extra::Datagram {
                    smac: arrival.source,
                    src_qp: arrival.source_qp,
                    port_num: 1,
                    vlan_tag: arrival.vlan_tag,
                },
                ..Completion::new(Status::SUCCESS, wc::RECV)
            },
        }
    }

    #[inline]
    pub(super) fn poll(&mut self, completions: &mut Completions<'_>) {
        while self.has_completion() {
            let completion = self.next_completion();
            if !completions.complete(&mut self.shadow, 0, completion) {
                break;
            }
        }
    }

    /// Starts flushing if qed has finished nothing since the last call, although it had a request.
    /// Returns whether the queue is being flushed.
    pub(crate) fn flush_if_stuck(&mut self) -> bool {
        let unfinished = self
            .shadow
            .peek(self.finished_count())
            .map(|()| self.finished);
        self.flushing |= core::mem::replace(&mut self.stuck_at, unfinished) == unfinished
            && unfinished.is_some();
        self.flushing
    }

    /// The buffer of the oldest unfinished receive has gone to the back of qed's queue.
    pub(crate) fn requeue(&mut self, producer: &mut Producer<()>) {
        let offset = self.finished_count();
        producer.move_to_back(&mut self.shadow, offset);
    }

    /// qed has finished the oldest unfinished request.
    pub(crate) fn finish(&mut self, arrival: RxCompletion) {
        if let Some(slot) = self.arrival(self.finished) {
            *slot = arrival;
        }
        self.finished = self.finished.wrapping_add(1);
    }
}
