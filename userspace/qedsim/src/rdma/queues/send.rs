// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A send queue.

use super::{completion::CompletionQueues, work::Work, WorkRing};
use crate::{
    bus::Bus,
    formats::{commands::CreateRequester, queues::*, Format, Hex},
    ring::Ring,
};
use std::collections::VecDeque;

pub(crate) struct SendQueue {
    /// What has been posted and has not completed, oldest first.
    pub works: VecDeque<Work>,
    pub cq: u16,
    ring: WorkRing,
    handle: Hex,
    signal_all: bool,
    xrc: bool,
    last_wqe: Vec<u8>,
}

impl SendQueue {
    pub fn new(
        icid: u16,
        it: &CreateRequester,
        cqs: &mut CompletionQueues,
    ) -> Result<Self, String> {
        Ok(Self {
            works: VecDeque::new(),
            ring: WorkRing::new(icid, Ring::new(it.sq_pbl_addr, it.sq_num_pages, ELEMENT)?),
            cq: cqs.attach(it.cq_cid)?,
            handle: it.qp_handle_for_cqe,
            signal_all: it.signaled_comp,
            xrc: it.xrc_flag,
            last_wqe: Vec::new(),
        })
    }

    pub fn locate(&mut self, list: Option<Hex>) {
        self.ring.locate(list);
    }

    /// The bytes of the newest work request.
    pub fn last_wqe(&self) -> &[u8] {
        &self.last_wqe
    }

    /// Fetches the work requests that a doorbell announces, and returns their number.
    pub fn ring(&mut self, bus: &Bus, value: u16) -> u16 {
        let added = self.ring.ring(value);
        for _ in 0..added {
            let fetched = (!self.ring.lost).then(|| self.fetch(bus));
            let work = fetched.and_then(|it| it.map_err(|text| self.ring.lose(bus, &text)).ok());
            self.works
                .push_back(work.unwrap_or(Work::failing(SendStatus::LocalQpOperationErr)));
        }
        added
    }

    fn fetch(&mut self, bus: &Bus) -> Result<Work, String> {
        let previous = self.last_wqe.len() / ELEMENT;
        let first = self.ring.fetch(bus)?;
        let head = WqeHeader::parse(&first);
        let kind = RequestType::try_from(head.req_type)?;
        if previous != 0 && previous != head.prev_wqe_size.into() {
            return Err(format!(
                "prev_wqe_size is {}, not {previous}",
                head.prev_wqe_size
            ));
        }
        self.last_wqe.clear();
        self.last_wqe.extend(first);
        for _ in 1..head.wqe_size {
            self.last_wqe.extend(self.ring.fetch(bus)?);
        }
        let mut work = Work::decode(&self.last_wqe, self.xrc)?;
        work.signaled |= self.signal_all;
        bus.trace(format_args!("wqe {kind} icid={}{work}", self.ring.icid));
        Ok(work)
    }

    /// Completes the oldest work request.
    pub fn complete(&mut self, bus: &mut Bus, cqs: &mut CompletionQueues, status: SendStatus) {
        let Some(work) = self.works.pop_front() else {
            return;
        };
        let sq_cons = self.ring.complete(work.elements);
        let silent = match status {
            SendStatus::Ok => !work.signaled,
            SendStatus::WorkRequestFlushedErr => bus.config.merge_flushes && !self.works.is_empty(),
            _ => false,
        };
        if !silent {
            let entry = SendCqe {
                sq_cons,
                qp_handle: self.handle,
                status: status as u8,
                r#type: CqeType::Requester as u8,
            };
            cqs.push(bus, self.cq, &entry, status != SendStatus::Ok);
        }
    }

    pub fn flush(&mut self, bus: &mut Bus, cqs: &mut CompletionQueues) {
        while !self.works.is_empty() {
            self.complete(bus, cqs, SendStatus::WorkRequestFlushedErr);
        }
    }
}
