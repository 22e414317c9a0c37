// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writes to a context's doorbell page.
//!
//! A doorbell for a queue that firmware does not have, or from another context's page, is dropped.
//! Programs ring for receives before RTR, and qed's recovery rings every doorbell it knows of.

use super::{push::Step, Rdma};
use crate::{
    bus::Bus,
    formats::{queues::*, Format},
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
            (RQ_DOORBELL, QueueDoorbell::SIZE) => {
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
        self.with_qp(bus, doorbell.icid, |qp, bus, _| {
            let requester = qp.requester.as_mut().filter(|_| doorbell.icid % 2 == 1);
            let Some(requester) = requester.filter(|half| half.dpi == dpi) else {
                return;
            };
            let posted = requester.ring(bus, doorbell.value);
            if let Some((header, payload)) = push.filter(|_| posted == 1) {
                super::push::verify(bus, requester, header, &payload);
            }
        });
    }
}
