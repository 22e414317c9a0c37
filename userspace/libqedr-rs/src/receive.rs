// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The receive queues of QPs.

use hsi::abi::QpResponse;
use hsi::{ReceiveQueue, Sge, Shape};
use ibverbs::{Buffer, DeviceFile, Result, Shared};

use crate::context::Context;
use crate::cq::Link;
use crate::members::Member;
use crate::ring::Doorbell;

pub(crate) struct Queue {
    pub(crate) open: bool,
    /// Whether the QP has failed before firmware had a responder, so that the CQ flushes requests.
    flushing: bool,
    ring: ReceiveQueue<Buffer<2>>,
    member: Shared<Member>,
    doorbell: Doorbell<u32>,
    link: Link,
}

impl Queue {
    pub(crate) fn new(
        context: &Context,
        file: DeviceFile<'_>,
        response: &QpResponse,
        (buffer, shape): (Buffer<2>, Shape),
        (member, link): (Shared<Member>, Link),
    ) -> Result<Self> {
        let doorbell = context.doorbell(file, response.rq_db_offset, response.rq_db_rec_addr)?;
        Ok(Self {
            open: false,
            flushing: false,
            ring: ReceiveQueue::new(buffer, shape, response.rq_icid),
            member,
            doorbell,
            link,
        })
    }

    /// Tells the new responder of the receives that were posted before it existed.
    pub(crate) fn announce(&self) {
        self.doorbell.ring(self.ring.doorbell(&self.member.receive));
    }

    pub(crate) fn start_flushing(&mut self) {
        self.flushing = true;
        self.link.flush();
    }

    pub(crate) fn reset(&mut self) {
        self.flushing = false;
        self.link.reset(|| self.ring.reset(&self.member.receive));
        self.doorbell
            .record
            .write(self.ring.doorbell(&self.member.receive));
    }
}

impl ibverbs::ReceiveQueue for Queue {
    #[inline(always)]
    fn is_open(&self) -> bool {
        self.open
    }

    #[inline(always)]
    fn post_one(&mut self, id: impl FnOnce() -> u64, sge: impl FnOnce() -> Sge) -> bool {
        if self.flushing {
            return false;
        }
        // A closed queue is a reset one, which refuses this.
        let doorbell = self.ring.post_one(&self.member.receive, id, sge);
        doorbell.map(|value| self.doorbell.ring(value)).is_some()
    }

    #[inline(always)]
    fn post(&mut self, id: u64, sges: impl ExactSizeIterator<Item = Sge>) -> Result {
        Ok(self.ring.post(&self.member.receive, id, sges)?)
    }

    #[inline(always)]
    fn commit(&mut self) {
        if let Some(value) = self.ring.commit(&self.member.receive) {
            match self.flushing {
                true => self.link.flush(),
                false => self.doorbell.ring(value),
            }
        }
    }
}
