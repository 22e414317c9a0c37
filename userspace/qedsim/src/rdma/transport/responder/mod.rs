// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The half of a QP that executes requests and answers them.

mod replies;
mod requests;

use super::{distance, modify_path, path_of, Path};
use crate::{
    bus::Bus,
    formats::{commands::*, queues::ReceiveStatus, Hex},
    net::roce::{Header, Kind, Packet, Remote, Syndrome, PSN_MASK},
    rdma::{
        queues::receive::{Receive, ReceiveQueue},
        Resources,
    },
};
use replies::Replies;
use std::collections::VecDeque;

/// The results of this many atomics are kept, to answer a repeated one without executing it.
const ATOMIC_HISTORY: usize = 64;

/// Why a request in sequence is not executed.
enum Refusal {
    /// No receive is posted.
    NotReady,
    /// The QP fails with this event.
    Event(Syndrome, AsyncEvent),
    /// The QP fails with this status for the receive that the request has taken.
    Receive(Syndrome, ReceiveStatus),
}

const INVALID: Refusal =
    Refusal::Event(Syndrome::InvalidRequest, AsyncEvent::LocalInvalidRequestErr);
const FORBIDDEN: Refusal = Refusal::Event(Syndrome::RemoteAccess, AsyncEvent::LocalAccessErr);

/// A send or write that has begun and not ended.
struct Message {
    kind: Kind,
    /// The target of a write.
    remote: Remote,
    received: u32,
}

/// The remote operations that a QP allows.
#[derive(Clone, Copy)]
struct Allowed {
    read: bool,
    write: bool,
    atomic: bool,
}

pub(crate) struct Responder {
    pub queue: ReceiveQueue,
    pub path: Path,
    pub dpi: u16,
    async_handle: Hex,
    allowed: Allowed,
    not_ready_timer: u8,
    failed: bool,
    expected: u32,
    /// How many messages have ended.
    msn: u32,
    /// It has refused `expected` or seen it missing, and drops later packets in silence.
    complained: bool,
    message: Option<Message>,
    /// The receive that the current message has taken.
    receive: Option<Receive>,
    atomics: VecDeque<(u32, u64)>,
    replies: Replies,
}

impl Responder {
    pub(in crate::rdma) fn new(
        qp: u16,
        it: &CreateResponder,
        shared: &mut Resources,
    ) -> Result<Self, String> {
        Ok(Self {
            path: path_of!(qp, it),
            queue: ReceiveQueue::new(qp, it, shared)?,
            dpi: it.dpi,
            async_handle: it.qp_handle_for_async,
            allowed: Allowed {
                read: it.rdma_rd_en,
                write: it.rdma_wr_en,
                atomic: it.atomic_en,
            },
            not_ready_timer: it.min_rnr_nak_timer,
            failed: false,
            expected: it.initial_psn & PSN_MASK,
            msn: 0,
            complained: false,
            message: None,
            receive: None,
            atomics: VecDeque::new(),
            replies: Replies::default(),
        })
    }

    pub fn modify(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        it: &ModifyResponder,
    ) -> Result<(), String> {
        modify_path!(self.path, it);
        if it.rdma_ops_en_flg {
            self.allowed = Allowed {
                read: it.rdma_rd_en,
                write: it.rdma_wr_en,
                atomic: it.atomic_en,
            };
        }
        if it.min_rnr_nak_timer_flg {
            self.not_ready_timer = it.min_rnr_nak_timer;
        }
        if it.move_to_err_flg {
            self.replies.drop_reads();
            self.fail(bus, shared);
        }
        Ok(())
    }

    pub fn state(&self) -> ResponderState {
        ResponderState {
            psn: self.expected,
            error_flg: self.failed,
        }
    }

    pub fn busy(&self) -> bool {
        !self.replies.is_empty()
    }

    pub fn failed(&self) -> bool {
        self.failed
    }

    /// Replies that are waiting still go out, since the last of them may say why.
    pub fn fail(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if let Some(receive) = self.receive.take() {
            self.queue.abandon(
                bus,
                &mut shared.cqs,
                receive,
                ReceiveStatus::WorkRequestFlushedErr,
            );
        }
        self.queue.flush(bus, &mut shared.cqs);
        let first = !std::mem::replace(&mut self.failed, true);
        if first && self.queue.is_shared() && bus.config.last_wqe {
            bus.raise(AsyncEvent::LastWqeReached, self.async_handle);
        }
    }

    pub fn transmit(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if let Err(psn) = self.replies.transmit(bus, &shared.regions, &self.path) {
            self.refuse(bus, shared, psn, FORBIDDEN);
        }
    }

    pub fn receive(&mut self, bus: &mut Bus, shared: &mut Resources, packet: &Packet<'_>) {
        let header = &packet.header;
        let result = match distance(self.expected.into(), header.psn) {
            _ if self.failed => Ok(()),
            ..0 => self.repeat(shared, header),
            0 => self.execute(bus, shared, packet),
            _ => {
                if !std::mem::replace(&mut self.complained, true) {
                    self.replies
                        .acknowledge(self.expected, self.msn, Syndrome::Sequence);
                }
                Ok(())
            }
        };
        if let Err(refusal) = result {
            self.refuse(bus, shared, header.psn, refusal);
        }
    }

    /// Answers a request that has been executed before.
    fn repeat(&mut self, shared: &Resources, header: &Header) -> Result<(), Refusal> {
        if header.kind == Kind::Read {
            // The network may deliver a copy long after the program has withdrawn the key.
            if let Ok(owner) = self.check_read(shared, header) {
                self.replies.read(header, owner, self.msn, &self.path, true);
            }
        } else if header.kind.is_atomic() {
            if let Some(&(psn, original)) = self.atomics.iter().rfind(|it| it.0 == header.psn) {
                self.replies.atomic(psn, self.msn, original);
            }
        } else if header.ack_request {
            self.replies
                .acknowledge(self.expected.wrapping_sub(1), self.msn, Syndrome::Ack);
        }
        Ok(())
    }

    fn refuse(&mut self, bus: &mut Bus, shared: &mut Resources, psn: u32, refusal: Refusal) {
        let syndrome = match refusal {
            Refusal::NotReady => {
                self.complained = true;
                let syndrome = Syndrome::NotReady(self.not_ready_timer);
                return self.replies.acknowledge(psn, self.msn, syndrome);
            }
            Refusal::Event(syndrome, event) => {
                if !self.failed {
                    bus.raise(event, self.async_handle);
                }
                syndrome
            }
            Refusal::Receive(syndrome, status) => {
                if let Some(receive) = self.receive.take() {
                    self.queue.abandon(bus, &mut shared.cqs, receive, status);
                }
                syndrome
            }
        };
        self.replies.acknowledge(psn, self.msn, syndrome);
        self.fail(bus, shared);
    }
}
