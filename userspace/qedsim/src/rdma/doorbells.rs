// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writes to a context's doorbell page.
//!
//! A doorbell for a queue that firmware does not have, or from another context's page, is dropped.
//! Programs ring for receives before RTR, and qed's recovery rings every doorbell it knows of.

use super::{
    iwarp::Qp,
    push::{verify, Step},
    Rdma, Resources,
};
use crate::{
    bus::Bus,
    formats::{iwarp::*, queues::*, Format},
};

impl Rdma {
    /// `dpi` numbers the page.
    pub fn ring(
        &mut self,
        bus: &mut Bus,
        dpi: u16,
        offset: u64,
        data: &[u8],
    ) -> Result<(), String> {
        match (offset % WINDOW_SIZE, data.len()) {
            (SQ_DOORBELL, QueueDoorbell::SIZE) => {
                let doorbell = QueueDoorbell::parse(data);
                bus.trace(format_args!("doorbell sq{doorbell}"));
                self.ring_send(bus, dpi, doorbell, None);
            }
            (IWARP_RQ_DOORBELL, QueueDoorbell::SIZE) if bus.config.iwarp => {
                let doorbell = QueueDoorbell::parse(data);
                bus.trace(format_args!("doorbell rq{doorbell}"));
                self.with_iwarp_qp(bus, dpi, doorbell, |qp, bus, _| {
                    qp.ring_receive(bus, doorbell.value)
                });
            }
            (FLAGS_DOORBELL, QueueDoorbell::SIZE) if bus.config.iwarp => {
                let doorbell = QueueDoorbell::parse(data);
                bus.trace(format_args!("doorbell rq_flags{doorbell}"));
                if doorbell.value != DQ_TCM_IWARP_POST_RQ_CF_CMD {
                    return Err(format!("flags of {}", doorbell.value));
                }
                self.with_iwarp_qp(bus, dpi, doorbell, Qp::ring_flags);
            }
            (RQ_DOORBELL, QueueDoorbell::SIZE) if !bus.config.iwarp => {
                let doorbell = QueueDoorbell::parse(data);
                bus.trace(format_args!("doorbell rq{doorbell}"));
                self.with_qp(bus, doorbell.icid, |qp, bus, _| {
                    let responder = qp.responder.as_mut().filter(|_| doorbell.icid % 2 == 0);
                    if let Some(responder) = responder.filter(|half| half.dpi == dpi) {
                        responder.queue.ring(bus, doorbell.value);
                    }
                });
            }
            (CQ_DOORBELL, CqDoorbell::SIZE) => {
                let doorbell = CqDoorbell::parse(data);
                bus.trace(format_args!("doorbell cq{doorbell}"));
                self.resources.cqs.ring(bus, dpi, doorbell)?;
            }
            (..PUSH_END, 4 | 8) => {
                for step in self.pushes.write(dpi, offset, data).into_iter().flatten() {
                    self.push(bus, dpi, step);
                }
            }
            (_, size) => return Err(format!("nothing there takes {size} bytes")),
        }
        Ok(())
    }

    fn with_iwarp_qp(
        &mut self,
        bus: &mut Bus,
        dpi: u16,
        doorbell: QueueDoorbell,
        act: impl FnOnce(&mut Qp, &mut Bus, &mut Resources),
    ) {
        self.with_iwarp(bus, |iwarp, bus, shared| {
            iwarp.with_qp(bus, shared, (dpi, doorbell.icid), act)
        });
    }

    fn push(&mut self, bus: &mut Bus, dpi: u16, Step { header, payload }: Step) {
        bus.trace(format_args!("doorbell push{header}"));
        if header.dpm_type == PushType::Legacy as u8 {
            bus.stats.legacy_pushes += 1;
        } else {
            bus.stats.enhanced_pushes += 1;
        }
        let doorbell = QueueDoorbell {
            icid: header.icid,
            value: header.prod_val,
        };
        self.ring_send(bus, dpi, doorbell, payload.map(|payload| (header, payload)));
    }

    fn ring_send(
        &mut self,
        bus: &mut Bus,
        dpi: u16,
        doorbell: QueueDoorbell,
        push: Option<(PushHeader, Vec<u8>)>,
    ) {
        if bus.config.iwarp {
            return self.with_iwarp_qp(bus, dpi, doorbell, |qp, bus, shared| {
                let posted = qp.ring_send(bus, shared, doorbell.value);
                if let Some((header, payload)) = push.filter(|_| posted == 1) {
                    verify(bus, &qp.sq, None, header, &payload);
                }
            });
        }
        self.with_qp(bus, doorbell.icid, |qp, bus, _| {
            let requester = qp.requester.as_mut().filter(|_| doorbell.icid % 2 == 1);
            let Some(requester) = requester.filter(|half| half.dpi == dpi) else {
                return;
            };
            let posted = requester.ring(bus, doorbell.value);
            if let Some((header, payload)) = push.filter(|_| posted == 1) {
                verify(
                    bus,
                    &requester.queue,
                    Some(&requester.path),
                    header,
                    &payload,
                );
            }
        });
    }
}
