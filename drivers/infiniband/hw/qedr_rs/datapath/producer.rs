// SPDX-License-Identifier: GPL-2.0

//! What the posting ends of a send queue and a receive queue have in common.

use super::cq::Attachment;
use hsi::WqeInfo;
use kernel::prelude::*;
use rdma::wr;

/// What becomes of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// It goes to firmware, which also flushes it if the QP has failed.
    Offloaded,
    /// It goes into the ring, which firmware does not serve yet.
    Early,
    /// It is refused.
    Closed,
    /// It waits to be flushed, while the queue is being taken away from firmware.
    Held,
    /// The driver completes it as flushed.
    Flushing,
}

pub(super) struct Producer<Q> {
    pub(super) mode: Mode,
    pub(super) ring: Q,
    pub(super) shadow: wr::Producer<WqeInfo>,
    pub(super) doorbell: qed::Doorbell<u32>,
}

impl<Q> Producer<Q> {
    /// Keeps requests from the ring. A queue that is being flushed goes on: that does not touch it.
    pub(super) fn stop(&mut self, mode: Mode) {
        if self.mode != Mode::Flushing {
            self.mode = mode;
        }
    }

    /// Firmware has reset the QP, and the ring is empty.
    pub(super) fn reset(&mut self, cq: &Attachment, idle_doorbell: u32) {
        self.mode = Mode::Closed;
        self.doorbell.record(idle_doorbell);
        cq.reset(&mut self.shadow);
    }

    /// The QP has failed. Firmware flushes only a queue that it serves, and only into a working CQ.
    pub(super) fn fail(&mut self, cq: &Attachment, cq_has_failed: bool) {
        if self.mode != Mode::Offloaded || cq_has_failed {
            self.mode = Mode::Flushing;
            cq.flush();
        }
    }

    /// Deals with a list that is not for the ring. `accept` puts it into the shadow ring alone.
    #[inline(always)]
    pub(super) fn post_without_firmware(
        &mut self,
        cq: &Attachment,
        accept: impl FnOnce(&mut wr::Producer<WqeInfo>) -> Result,
    ) -> Result {
        if self.mode == Mode::Closed {
            return Err(EINVAL);
        }
        let result = accept(&mut self.shadow);
        if self.mode == Mode::Flushing {
            cq.flush();
        }
        result
    }
}
