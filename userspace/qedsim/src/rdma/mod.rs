// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The RDMA function: its objects, and the scheduling of its queue pairs.

mod commands;
mod doorbells;
mod iwarp;
mod push;
mod qp;
mod queues;
mod regions;
mod schedule;
mod transport;

use crate::{
    bus::Bus,
    faults::Deed,
    formats::{commands::AsyncEvent, iwarp::IwarpEvent, Hex},
    net::{roce::Packet, tcp::Segment},
    Stats,
};
use iwarp::Iwarp;
use push::Pushes;
use qp::Qp;
use queues::{completion::CompletionQueues, shared::SharedQueue};
use regions::Regions;
use schedule::Schedule;
use std::{collections::BTreeMap, time::Duration};

/// A QP's number is its responder's connection id under a byte of ones.
fn key_of(number: u32) -> Option<u16> {
    (number & !0xfffe == 0xff_0000).then_some(number as u16)
}

/// What queue pairs share.
struct Resources {
    cqs: CompletionQueues,
    srqs: BTreeMap<u16, SharedQueue>,
    regions: Regions,
}

/// The state between `FUNC_INIT` and `FUNC_CLOSE`.
pub(crate) struct Rdma {
    resources: Resources,
    /// RoCE's, by the responder's connection id, which is even. The requester's is the next.
    qps: BTreeMap<u16, Box<Qp>>,
    pushes: Pushes,
    schedule: Schedule,
    iwarp: Iwarp,
}

impl Bus {
    fn raise(&mut self, event: AsyncEvent, handle: Hex) {
        match event {
            AsyncEvent::CqOverflowErr if self.config.iwarp => {
                self.raise_iwarp(IwarpEvent::CqOverflow, handle)
            }
            AsyncEvent::SrqLimit if self.config.iwarp => {
                self.raise_iwarp(IwarpEvent::SrqLimit, handle)
            }
            _ => {
                self.trace(format_args!("event {event} handle={handle}"));
                // qed keeps that one to itself, so faults leave it alone.
                self.raise_code(event as u8, handle, event == AsyncEvent::DestroyQpDone);
            }
        }
    }

    fn raise_iwarp(&mut self, event: IwarpEvent, handle: Hex) {
        self.trace(format_args!("event {event} handle={handle}"));
        self.raise_code(event as u8, handle, false);
    }

    fn raise_code(&mut self, code: u8, handle: Hex, spared: bool) {
        let status = 0;
        if spared
            || self.faults.on_time(
                self.now,
                Deed::Event {
                    code,
                    handle,
                    status,
                },
            )
        {
            self.raise_event(self.config.protocol(), code, handle.0, status);
        }
    }
}

impl Rdma {
    /// Acts on the QP that has connection `cid`, and then on the consequences.
    fn with_qp<T>(
        &mut self,
        bus: &mut Bus,
        cid: u16,
        act: impl FnOnce(&mut Qp, &mut Bus, &mut Resources) -> T,
    ) -> Option<T> {
        let key = cid & !1;
        let qp = self.qps.get_mut(&key)?;
        let result = act(qp, bus, &mut self.resources);
        qp.spread_failure(bus, &mut self.resources);

        if let Some(route) = qp.route_if_busy() {
            self.schedule
                .add_turn(key, &mut qp.ticket, route.is_loopback());
        }
        let due = qp.deadline();
        self.schedule.add_alarm(key, &mut qp.ticket, due);
        self.serve_overflows(bus);
        Some(result)
    }

    /// Acts on the iWARP connections, and then on the consequences.
    fn with_iwarp<T>(
        &mut self,
        bus: &mut Bus,
        act: impl FnOnce(&mut Iwarp, &mut Bus, &mut Resources) -> T,
    ) -> T {
        let result = act(&mut self.iwarp, bus, &mut self.resources);
        self.serve_overflows(bus);
        result
    }

    fn serve_overflows(&mut self, bus: &mut Bus) {
        while let Some(cq) = self.resources.cqs.take_overflowed() {
            self.fail_users_of(bus, cq);
            self.iwarp.fail_users_of(bus, &mut self.resources, cq);
        }
    }

    fn fail_users_of(&mut self, bus: &mut Bus, cq: u16) {
        for qp in self
            .qps
            .values_mut()
            .filter(|qp| qp.uses(cq) && !qp.failed())
        {
            qp.fail(bus, &mut self.resources);
            bus.raise(AsyncEvent::QpCatastrophicErr, qp.async_handle);
        }
    }

    pub fn receive(&mut self, bus: &mut Bus, packet: &Packet<'_>) {
        if let Some(key) = key_of(packet.route.destination_qp) {
            self.with_qp(bus, key, |qp, bus, shared| qp.receive(bus, shared, packet));
        }
    }

    /// Takes a segment, if it belongs to an offloaded connection.
    pub fn receive_tcp(&mut self, bus: &mut Bus, segment: &Segment<'_>) -> bool {
        self.with_iwarp(bus, |iwarp, bus, shared| {
            iwarp.receive(bus, shared, segment)
        })
    }

    /// Serves the alarms that are due, and gives QPs a turn. Says whether any had one.
    pub fn run(&mut self, bus: &mut Bus) -> bool {
        if bus.config.iwarp {
            return self.with_iwarp(bus, Iwarp::run);
        }
        while let Some((due, key)) = self.schedule.take_alarm(bus.now) {
            self.with_qp(bus, key, |qp, bus, shared| {
                qp.ticket.alarm.take_if(|set| *set == due);
                qp.wake(bus, shared);
            });
        }
        let turns = self.schedule.take_turns(bus);
        for key in turns.into_iter().flatten() {
            self.with_qp(bus, key, |qp, bus, shared| {
                qp.ticket.scheduled = false;
                qp.transmit(bus, shared);
            });
        }
        turns != [None, None]
    }

    pub fn async_handle(&self, number: u32) -> Option<Hex> {
        match key_of(number) {
            Some(key) => Some(self.qps.get(&key)?.async_handle),
            None => self.iwarp.async_handle(number.try_into().ok()?),
        }
    }

    /// Fills in the counts of what exists just now.
    pub fn count(&self, stats: &mut Stats) {
        let halves =
            |qp: &Qp| usize::from(qp.requester.is_some()) + usize::from(qp.responder.is_some());
        let roce_cids: usize = self.qps.values().map(|qp| halves(qp)).sum();
        stats.qps = (self.qps.len() + self.iwarp.qps().count()) as u64;
        stats.tcp_connections = self.iwarp.connections() as u64;
        stats.cids = (roce_cids + self.iwarp.cids()) as u64;
    }

    /// Queues a notification that no completion has just caused.
    pub fn notify(&mut self, vector: usize, handle: Hex) {
        self.resources.cqs.notify(vector, handle);
    }

    pub fn deliver_notifications(&mut self, bus: &mut Bus) {
        self.resources.cqs.deliver_notifications(bus);
    }

    pub fn deadline(&self, bus: &Bus) -> Option<Duration> {
        self.schedule.deadline(bus).or(self.iwarp.deadline(bus))
    }
}
