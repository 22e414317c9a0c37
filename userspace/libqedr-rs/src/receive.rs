// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The receive queues of QPs.

use hsi::abi::QpResponse;
use hsi::{Protocol, ReceiveQueue, WqeInfo};
use ibverbs::{barrier, shadow, Buffer, DeviceFile, Register, Result, Sge};

use crate::context::Context;
use crate::cq::Attachment;
use crate::ring::{refusal, sges, Doorbell, WorkRing};

pub(crate) struct Queue {
    pub(crate) open: bool,
    /// Whether the QP has failed before firmware had a responder, so that the CQ flushes requests.
    flushing: bool,
    ring: ReceiveQueue<WorkRing>,
    shadow: shadow::Producer<WqeInfo>,
    doorbell: Doorbell<u32>,
    /// iWARP's second doorbell, and its value. The kernel keeps the record of that.
    flags: Option<(Register<u32>, u32)>,
    cq: Attachment,
}

impl Queue {
    pub(crate) fn new(
        context: &Context,
        file: DeviceFile<'_>,
        response: &QpResponse,
        ring: Buffer,
        (shadow, cq): (shadow::Producer<WqeInfo>, Attachment),
    ) -> Result<Self> {
        let is_iwarp = context.protocol == Protocol::Iwarp;
        let flags = is_iwarp.then(|| context.dpi.register(response.rq_db2_offset as usize));
        let value = hsi::doorbell::receive_flags(response.rq_icid);
        Ok(Self {
            open: is_iwarp,
            flags: flags.transpose()?.map(|register| (register, value)),
            flushing: false,
            ring: ReceiveQueue::new(WorkRing(ring), response.rq_icid),
            shadow,
            doorbell: context.doorbell(file, response.rq_db_offset, response.rq_db_rec_addr)?,
            cq,
        })
    }

    /// Tells the responder of all receives, also those that were posted before it existed.
    #[inline]
    pub(crate) fn announce(&self) {
        self.doorbell.ring(self.ring.doorbell(self.shadow.posted()));
        if let Some((register, value)) = &self.flags {
            register.write(*value);
            barrier::flush_writes();
        }
    }

    pub(crate) fn start_flushing(&mut self) {
        self.flushing = true;
        self.cq.flush();
    }

    pub(crate) fn reset(&mut self) {
        self.flushing = false;
        self.cq.reset(&mut self.shadow);
        self.doorbell.record.write(self.ring.reset());
    }
}

impl ibverbs::ReceiveQueue for Queue {
    #[inline]
    fn is_open(&self) -> bool {
        self.open
    }

    #[inline]
    fn post(&mut self, wr_id: u64, buffers: &[Sge]) -> Result {
        self.shadow.stage(wr_id, |shadow| {
            self.ring
                .post(|| shadow.oldest(), sges(buffers))
                .map_err(|error| refusal(error, buffers))
        })
    }

    #[inline]
    fn commit(&mut self) {
        match self.shadow.commit() {
            Some(_) if self.flushing => self.cq.flush(),
            Some(_) => self.announce(),
            None => {}
        }
    }
}
