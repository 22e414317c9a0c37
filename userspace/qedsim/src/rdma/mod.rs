// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The RDMA function: its objects, and the scheduling of its queue pairs.

mod commands;
mod doorbells;
mod push;
mod qp;
mod queues;
mod regions;
mod transport;

use crate::{
    bus::Bus,
    faults::Deed,
    formats::{chip::Protocol, commands::AsyncEvent, Hex},
    net::roce::Packet,
};
use push::Pushes;
use qp::Qp;
use queues::{completion::CompletionQueues, shared::SharedQueue};
use regions::Regions;
use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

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
    /// By the responder's connection id, which is even. The requester's is the next.
    qps: BTreeMap<u16, Box<Qp>>,
    pushes: Pushes,
    /// QPs with packets for the adapter itself, in turn.
    looping: VecDeque<u16>,
    /// QPs with packets for the wire. These wait while the port is paused.
    sending: VecDeque<u16>,
    alarms: BTreeSet<(Duration, u16)>,
}

impl Bus {
    fn raise(&mut self, event: AsyncEvent, handle: Hex) {
        self.trace(format_args!("event {event} handle={handle}"));
        let code = event as u8;
        // qed keeps that one to itself, so faults leave it alone.
        if event == AsyncEvent::DestroyQpDone
            || self.faults.on_time(self.now, Deed::Event { code, handle })
        {
            self.raise_event(Protocol::Roce, code, handle.0);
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

        if let Some(route) = qp.route_if_busy().filter(|_| !qp.scheduled) {
            let turns = if route.is_loopback() {
                &mut self.looping
            } else {
                &mut self.sending
            };
            turns.push_back(key);
            qp.scheduled = true;
        }
        // A deadline that moves on keeps its alarm, and sets another when that goes off.
        if let Some(due) = qp
            .deadline()
            .filter(|&due| qp.alarm.is_none_or(|set| due < set))
        {
            self.alarms.insert((due, key));
            qp.alarm = Some(due);
        }
        while let Some(cq) = self.resources.cqs.take_overflowed() {
            self.fail_users_of(bus, cq);
        }
        Some(result)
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

    /// Serves the alarms that are due, and gives QPs a turn. Says whether any had one.
    pub fn run(&mut self, bus: &mut Bus) -> bool {
        while let Some(&(due, key)) = self.alarms.first().filter(|alarm| alarm.0 <= bus.now) {
            self.alarms.pop_first();
            self.with_qp(bus, key, |qp, bus, shared| {
                qp.alarm.take_if(|set| *set == due);
                qp.wake(bus, shared);
            });
        }
        let wire = if bus.port.paused() {
            None
        } else {
            self.sending.pop_front()
        };
        let turns = [self.looping.pop_front(), wire];
        for key in turns.into_iter().flatten() {
            self.with_qp(bus, key, |qp, bus, shared| {
                qp.scheduled = false;
                qp.transmit(bus, shared);
            });
        }
        turns != [None, None] || !self.looping.is_empty()
    }

    pub fn async_handle(&self, number: u32) -> Option<Hex> {
        Some(self.qps.get(&key_of(number)?)?.async_handle)
    }

    /// Queues a notification that no completion has just caused.
    pub fn notify(&mut self, vector: usize, handle: Hex) {
        self.resources.cqs.notify(vector, handle);
    }

    pub fn deliver_notifications(&mut self, bus: &mut Bus) {
        self.resources.cqs.deliver_notifications(bus);
    }

    pub fn deadline(&self, bus: &Bus) -> Option<Duration> {
        if !self.looping.is_empty() || !(self.sending.is_empty() || bus.port.paused()) {
            return Some(bus.now);
        }
        self.alarms.first().map(|alarm| alarm.0)
    }
}
