// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A queue pair: two connections, which firmware creates and destroys one by one, and which fail
//! together.

use super::{
    schedule::Ticket,
    transport::{requester::Requester, responder::Responder},
    Resources,
};
use crate::{
    bus::Bus,
    formats::{commands::AsyncEvent, Hex},
    net::roce::{Packet, Route},
};
use std::time::Duration;

#[derive(Default)]
pub(super) struct Qp {
    pub requester: Option<Requester>,
    pub responder: Option<Responder>,
    pub async_handle: Hex,
    pub ticket: Ticket,
    established: bool,
}

impl Qp {
    pub fn failed(&self) -> bool {
        self.requester.as_ref().is_some_and(Requester::failed)
            || self.responder.as_ref().is_some_and(Responder::failed)
    }

    /// Moves both halves to the error state, which flushes their queues.
    pub fn fail(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if let Some(requester) = &mut self.requester {
            requester.fail(bus, shared);
        }
        if let Some(responder) = &mut self.responder {
            responder.fail(bus, shared);
        }
    }

    /// If either half has failed, fails the other, and flushes what was posted since.
    pub fn spread_failure(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if self.failed() {
            self.fail(bus, shared);
        }
    }

    pub fn uses(&self, cq: u16) -> bool {
        self.requester
            .as_ref()
            .is_some_and(|half| half.queue.cq == cq)
            || self
                .responder
                .as_ref()
                .is_some_and(|half| half.queue.cq() == Some(cq))
    }

    /// Where its packets go, if it may have some to send.
    pub fn route_if_busy(&self) -> Option<Route> {
        let requests = self
            .requester
            .as_ref()
            .filter(|half| half.busy())
            .map(|half| half.path);
        let replies = self
            .responder
            .as_ref()
            .filter(|half| half.busy())
            .map(|half| half.path);
        requests.or(replies).map(|path| path.route)
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.requester.as_ref()?.deadline()
    }

    pub fn wake(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if let Some(requester) = &mut self.requester {
            requester.wake(bus, shared);
        }
    }

    pub fn transmit(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if let Some(responder) = &mut self.responder {
            responder.transmit(bus, shared);
        }
        if let Some(requester) = &mut self.requester {
            requester.transmit(bus, shared);
        }
    }

    pub fn receive(&mut self, bus: &mut Bus, shared: &mut Resources, packet: &Packet<'_>) {
        if packet.header.kind.is_response() {
            if let Some(half) = self
                .requester
                .as_mut()
                .filter(|half| half.path.admits(packet))
            {
                half.receive(bus, shared, packet);
            }
        } else if let Some(half) = self
            .responder
            .as_mut()
            .filter(|half| half.path.admits(packet))
        {
            let first = !std::mem::replace(&mut self.established, true);
            if first && bus.config.comm_est && self.requester.is_none() && !half.failed() {
                bus.raise(AsyncEvent::CommEst, self.async_handle);
            }
            half.receive(bus, shared, packet);
        }
    }
}
