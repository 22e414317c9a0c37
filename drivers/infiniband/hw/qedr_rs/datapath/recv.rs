// SPDX-License-Identifier: GPL-2.0

//! The receive queue of a kernel client's QP.

use super::{
    cq::Attachment,
    producer::{Mode, Producer},
    ring::{errno, sges, WorkRing},
};
use hsi::WqeInfo;
use kernel::{prelude::*, sync::SpinLockIrq};
use rdma::{qp::State, wr::RecvList};

#[pin_data]
pub(crate) struct ReceiveQueue {
    /// `None` if the QP has an SRQ.
    #[pin]
    pub(super) producer: SpinLockIrq<Option<Producer<hsi::ReceiveQueue<WorkRing>>>>,
    /// iWARP's second doorbell.
    pub(super) flags: Option<qed::FixedDoorbell>,
    pub(super) cq: Attachment,
    pub(super) max_sge: usize,
}

impl ReceiveQueue {
    #[inline(always)]
    pub(crate) fn post(&self, requests: &mut RecvList<'_>) -> Result {
        let producer = &mut *self.producer.lock();
        let producer = producer.as_mut().ok_or(EINVAL)?;
        if !matches!(producer.mode, Mode::Offloaded | Mode::Early) {
            return producer.post_without_firmware(&self.cq, |shadow| {
                requests.post(shadow, |_, _| Ok(WqeInfo::default()))
            });
        }
        let Producer {
            ring,
            shadow,
            doorbell,
            ..
        } = producer;
        let before = shadow.posted();
        let result = requests.post(shadow, |shadow, list| match list.len() <= self.max_sge {
            true => ring.post(|| shadow.oldest(), sges(list)).map_err(errno),
            false => Err(EINVAL),
        });
        if shadow.posted() != before {
            doorbell.ring(ring.doorbell(shadow.posted()));
            if let Some(doorbell) = &self.flags {
                doorbell.ring();
            }
        }
        result
    }

    /// The QP is now in `state`. What it has taken from an SRQ is still the client's to get.
    pub(super) fn follow(&self, state: State, cq_has_failed: bool) {
        let Some(producer) = &mut *self.producer.lock() else {
            return;
        };
        match state {
            State::Reset => {
                let idle = producer.ring.reset();
                producer.reset(&self.cq, idle);
            }
            State::Init => producer.mode = Mode::Early,
            State::Rtr => {
                producer.mode = Mode::Offloaded;
                // Until now there was no responder to hear the doorbell.
                producer
                    .doorbell
                    .ring(producer.ring.doorbell(producer.shadow.posted()));
            }
            State::Rts | State::Sqd | State::Sqe => {}
            State::Error => producer.fail(&self.cq, cq_has_failed),
        }
    }
}
