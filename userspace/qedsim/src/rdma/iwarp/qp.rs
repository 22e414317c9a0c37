// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A queue pair: its queues, and the state of its RDMAP stream.

use crate::{
    bus::Bus,
    formats::{
        commands::{CreateRequester, CreateResponder},
        iwarp::*,
        queues::{ReceiveStatus, SendStatus},
        Hex,
    },
    net::{
        iwarp::ddp::{Cause, Tag},
        roce::Remote,
    },
    rdma::{
        queues::{
            receive::{Receive, ReceiveQueue},
            send::SendQueue,
            work::Operation,
        },
        regions::Owner,
        Resources,
    },
};
use std::collections::VecDeque;

/// Why a stream ends.
pub(super) struct Failure {
    pub exception: Exception,
    /// What to tell the peer, unless it has told us.
    pub cause: Option<Cause>,
    /// The DDP segment that was at fault.
    pub culprit: Vec<u8>,
}

impl Failure {
    pub fn new(exception: Exception, cause: Cause) -> Self {
        Self {
            exception,
            cause: Some(cause),
            culprit: Vec::new(),
        }
    }

    pub fn local(exception: Exception) -> Self {
        Self::new(exception, Cause::LOCAL_CATASTROPHIC)
    }
}

/// How far a work request has come.
#[derive(Clone, Copy)]
pub(super) enum Progress {
    /// So many of its bytes are in the stream.
    Sending(u32),
    /// It is done once so many bytes of the stream are acknowledged.
    Sent(u64),
    /// So many bytes of its response have come.
    Reading(u32),
}

/// A read that the peer has asked for.
pub(super) struct Response {
    pub sink: Tag,
    pub source: Remote,
    pub sent: u32,
}

/// How many sends and read requests have ended in one direction.
#[derive(Default)]
pub(super) struct Counts {
    pub sends: u32,
    pub reads: u32,
}

pub(crate) struct Qp {
    pub sq: SendQueue,
    pub rq: ReceiveQueue,
    pub(super) dpi: u16,
    pub(super) owner: Owner,
    pub(super) failed: bool,
    /// The doorbells of the SQ and the RQ, until firmware learns where the rings are.
    early: Option<[u16; 2]>,
    pub(super) crc: bool,
    pub(super) ird: u32,
    pub(super) ord: u32,
    /// The passive side may not send until it has had an FPDU.
    pub(super) muted: bool,
    /// Of the oldest works of the SQ.
    pub(super) started: VecDeque<Progress>,
    /// How many reads wait for their response, and whether the first is an RTR.
    pub(super) reading: u32,
    pub(super) reading_rtr: bool,
    pub(super) responses: VecDeque<Response>,
    /// Responses and requests take turns, message by message.
    pub(super) responded_last: bool,
    pub(super) sent: Counts,
    pub(super) received: Counts,
    /// The receive that the current send has taken, and how many bytes it has.
    pub(super) receive: Option<(Receive, u32)>,
}

impl Qp {
    pub(super) fn new(
        cid: u16,
        it: &IwarpCreateQp,
        shared: &mut Resources,
    ) -> Result<Self, String> {
        if it.sq_num_pages > MOST_SQ_PAGES || it.rq_num_pages > MOST_RQ_PAGES {
            return Err("a ring has more pages than its list can name".into());
        }
        let requester = CreateRequester {
            sq_num_pages: it.sq_num_pages,
            cq_cid: it.cq_cid_for_sq,
            qp_handle_for_cqe: it.qp_handle_for_cqe,
            signaled_comp: it.signaled_comp,
            ..Default::default()
        };
        let responder = CreateResponder {
            rq_num_pages: it.rq_num_pages,
            cq_cid: it.cq_cid_for_rq,
            qp_handle_for_cqe: it.qp_handle_for_cqe,
            srq_flg: it.srq_flg,
            srq: it.srq,
            ..Default::default()
        };
        let sq = SendQueue::new(cid, &requester, &mut shared.cqs)?;
        let rq = ReceiveQueue::new(cid, &responder, shared).inspect_err(|_| {
            shared.cqs.detach(Some(sq.cq));
        })?;
        Ok(Self {
            sq,
            rq,
            dpi: it.dpi,
            owner: Owner {
                pd: it.pd,
                qp: cid,
                privileged: it.fmr_and_reserved_en,
            },
            failed: false,
            early: Some([0, 0]),
            crc: false,
            ird: 0,
            ord: 0,
            muted: false,
            started: VecDeque::new(),
            reading: 0,
            reading_rtr: false,
            responses: VecDeque::new(),
            responded_last: false,
            sent: Counts::default(),
            received: Counts::default(),
            receive: None,
        })
    }

    pub(super) fn uses(&self, cq: u16) -> bool {
        self.sq.cq == cq || self.rq.cq() == Some(cq)
    }

    pub(super) fn attach(&mut self, bus: &Bus, it: &MpaOffload) {
        (self.ird, self.ord) = (it.ird, it.ord);
        self.locate(bus, Some(it.shared_queue_addr));
    }

    /// Takes the early doorbells. Without the page of lists, work requests can only be counted.
    fn locate(&mut self, bus: &Bus, page: Option<Hex>) {
        if let Some([sends, receives]) = self.early.take() {
            let list = |offset| page.map(|Hex(page)| Hex(page.wrapping_add(offset)));
            self.sq.locate(list(SQ_LIST));
            self.rq.locate(list(RQ_LIST));
            self.sq.ring(bus, sends);
            self.rq.ring(bus, receives);
        }
    }

    /// Takes a doorbell, and returns how many work requests it has fetched.
    pub fn ring_send(&mut self, bus: &mut Bus, shared: &mut Resources, value: u16) -> u16 {
        match &mut self.early {
            Some([sends, _]) => *sends = value.max(*sends),
            None if !self.failed => return self.sq.ring(bus, value),
            None => {
                self.sq.ring(bus, value);
                self.sq.flush(bus, &mut shared.cqs);
            }
        }
        0
    }

    pub fn ring_receive(&mut self, bus: &Bus, value: u16) {
        match &mut self.early {
            Some([_, receives]) => *receives = value.max(*receives),
            None => self.rq.ring(bus, value),
        }
    }

    /// Takes the second doorbell of a receive, which is what makes firmware look at a failed QP.
    pub fn ring_flags(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if self.failed {
            self.rq.flush(bus, &mut shared.cqs);
        }
    }

    /// Completes the works that are done, when so many bytes of the stream are `acknowledged`.
    pub(super) fn complete(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        acknowledged: u64,
    ) -> Result<(), Failure> {
        while let Some(work) = self.sq.works.front() {
            if let Operation::Fail(status) = work.operation {
                return Err(self.abandon_work(bus, shared, status));
            }
            if !matches!(self.started.front(), Some(&Progress::Sent(end)) if end <= acknowledged) {
                break;
            }
            self.started.pop_front();
            self.sq.complete(bus, &mut shared.cqs, SendStatus::Ok);
        }
        Ok(())
    }

    fn abandon_work(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        status: SendStatus,
    ) -> Failure {
        self.sq.complete(bus, &mut shared.cqs, status);
        Failure::local(match status {
            SendStatus::LocalProtectionErr | SendStatus::MemoryMgtOperationErr => {
                Exception::LocalAccessError
            }
            _ => Exception::LocalCatastrophic,
        })
    }

    pub(super) fn abandon_receive(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        status: ReceiveStatus,
    ) {
        if let Some((receive, _)) = self.receive.take() {
            self.rq.abandon(bus, &mut shared.cqs, receive, status);
        }
    }

    /// Moves to the error state, which flushes the queues.
    pub(super) fn fail(&mut self, bus: &mut Bus, shared: &mut Resources) {
        self.failed = true;
        self.locate(bus, None);
        self.started.clear();
        self.sq.flush(bus, &mut shared.cqs);
        self.abandon_receive(bus, shared, ReceiveStatus::WorkRequestFlushedErr);
        self.rq.flush(bus, &mut shared.cqs);
    }

    pub(super) fn is_reading(&self) -> bool {
        self.reading > 0
    }

    /// Whether the peer owes a response, or the rest of a send.
    pub(super) fn expects_more(&self) -> bool {
        self.is_reading() || self.receive.is_some()
    }
}
