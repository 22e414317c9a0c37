// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The half of a QP that sends requests and completes them.
//!
//! Sequence numbers count on here without wrapping. Recovery is go-back-N.

mod responses;
mod sending;

use super::{
    modify_path, path_of,
    timer::{Alarm, Timer},
    Path,
};
use crate::{
    bus::Bus,
    formats::{commands::*, queues::SendStatus, Hex},
    net::roce::PSN_MASK,
    rdma::{queues::send::SendQueue, regions::Owner, Resources},
};
use std::{collections::VecDeque, ops::Range, time::Duration};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ready,
    /// SQD: started requests finish, and no other starts.
    Draining {
        notify: bool,
    },
    Failed,
}

/// How often something may happen in a row, and how often it has.
#[derive(Default)]
struct Retries {
    allowed: u8,
    used: u8,
}

impl Retries {
    fn new(allowed: u8) -> Self {
        Self { allowed, used: 0 }
    }

    fn spend(&mut self) -> bool {
        self.used = self.used.saturating_add(1);
        self.used <= self.allowed
    }
}

pub(crate) struct Requester {
    pub queue: SendQueue,
    pub path: Path,
    pub dpi: u16,
    owner: Owner,
    async_handle: Hex,
    mode: Mode,
    /// The sequence numbers of the oldest works of the queue, which have started. A local
    /// operation has none, and a read has one for each packet of its response.
    started: VecDeque<Range<u64>>,
    /// How many of those are reads and atomics, and how many may be.
    fetching: u8,
    max_fetching: u8,
    /// The first sequence number that has not been acknowledged.
    unacked: u64,
    /// The work and the sequence number to send next.
    cursor: usize,
    next: u64,
    /// The first sequence number that has never been sent.
    fresh: u64,
    /// Something has happened that may let it send.
    busy: bool,
    /// It has gone back for a lost packet, and seen no progress since.
    recovering: bool,
    timer: Timer,
    retries: Retries,
    not_ready_retries: Retries,
}

impl Requester {
    pub(in crate::rdma) fn new(
        qp: u16,
        it: &CreateRequester,
        shared: &mut Resources,
    ) -> Result<Self, String> {
        let psn = (it.initial_psn & PSN_MASK).into();
        let mut timer = Timer::default();
        timer.timeout_ms = it.ack_timeout_val;
        Ok(Self {
            path: path_of!(qp, it),
            queue: SendQueue::new(qp + 1, it, &mut shared.cqs)?,
            dpi: it.dpi,
            owner: Owner {
                pd: it.pd,
                qp,
                privileged: it.fmr_and_reserved_en,
            },
            async_handle: it.qp_handle_for_async,
            mode: Mode::Ready,
            started: VecDeque::new(),
            fetching: 0,
            max_fetching: it.max_ord,
            unacked: psn,
            cursor: 0,
            next: psn,
            fresh: psn,
            busy: false,
            recovering: false,
            timer,
            retries: Retries::new(it.err_retry_cnt),
            not_ready_retries: Retries::new(it.rnr_nak_cnt),
        })
    }

    pub fn modify(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        it: &ModifyRequester,
    ) -> Result<(), String> {
        modify_path!(self.path, it);
        for (wanted, setting, value) in [
            (it.max_ord_flg, &mut self.max_fetching, it.max_ord),
            (
                it.err_retry_cnt_flg,
                &mut self.retries.allowed,
                it.err_retry_cnt,
            ),
            (
                it.rnr_nak_cnt_flg,
                &mut self.not_ready_retries.allowed,
                it.rnr_nak_cnt,
            ),
        ] {
            if wanted {
                *setting = value;
            }
        }
        if it.ack_timeout_flg {
            self.timer.timeout_ms = it.ack_timeout_val;
        }
        if it.move_to_err_flg || self.failed() {
            self.fail(bus, shared);
        } else if it.move_to_sqd_flg {
            self.mode = Mode::Draining {
                notify: it.en_sqd_async_notify,
            };
            self.report_drained(bus);
        } else {
            (self.mode, self.busy) = (Mode::Ready, true);
        }
        Ok(())
    }

    fn report_drained(&mut self, bus: &mut Bus) {
        if self.mode == (Mode::Draining { notify: true }) && self.started.is_empty() {
            self.mode = Mode::Draining { notify: false };
            bus.raise(AsyncEvent::SqDrained, self.async_handle);
        }
    }

    pub fn state(&self) -> RequesterState {
        RequesterState {
            psn: self.fresh as u32 & PSN_MASK,
            err_flg: self.failed(),
            sq_draining_flg: matches!(self.mode, Mode::Draining { .. }) && !self.started.is_empty(),
        }
    }

    /// Takes a doorbell, and returns how many work requests it brought.
    pub fn ring(&mut self, bus: &Bus, value: u16) -> u16 {
        self.busy = true;
        self.queue.ring(bus, value)
    }

    pub fn busy(&self) -> bool {
        self.busy && !self.failed() && !self.timer.holding()
    }

    pub fn failed(&self) -> bool {
        self.mode == Mode::Failed
    }

    pub fn fail(&mut self, bus: &mut Bus, shared: &mut Resources) {
        self.mode = Mode::Failed;
        self.started.clear();
        self.timer.stop();
        self.queue.flush(bus, &mut shared.cqs);
    }

    /// Completes the oldest work with an error, and flushes the rest.
    fn abort(&mut self, bus: &mut Bus, shared: &mut Resources, status: SendStatus) {
        self.queue.complete(bus, &mut shared.cqs, status);
        self.fail(bus, shared);
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.timer.deadline()
    }

    pub fn wake(&mut self, bus: &mut Bus, shared: &mut Resources) {
        match self.timer.poll(bus.now) {
            Some(Alarm::Resend) => self.go_back(),
            Some(Alarm::TimedOut) => self.retry(bus, shared),
            None => {}
        }
    }

    fn go_back(&mut self) {
        (self.cursor, self.next, self.busy) = (0, self.unacked, true);
    }

    /// A packet was lost.
    fn retry(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if !self.retries.spend() {
            return self.abort(bus, shared, SendStatus::TransportRetryCntErr);
        }
        (self.recovering, self.timer.lossy) = (true, true);
        self.timer.stop();
        self.go_back();
    }
}
