// SPDX-License-Identifier: GPL-2.0 OR MIT

//! iWARP: offloaded TCP connections, and the QPs that they come to carry.
//!
//! A connection starts under a cid of its own, and moves to its QP's with `MPA_OFFLOAD`. It holds
//! that QP until it ends, and a QP connects only once.

mod commands;
mod connection;
mod handshake;
mod placement;
mod qp;
mod sending;

use super::{schedule::Schedule, Resources};
use crate::{
    bus::Bus,
    formats::{chip::Protocol, iwarp::*, Hex},
    net::tcp::{Flow, Path, Segment},
};
use connection::Connection;
pub(super) use qp::Qp;
use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    time::Duration,
};

/// The segments of a connection that has ended are kept from the host for this long.
const TIME_WAIT: Duration = Duration::from_secs(4);

/// A connection that has ended.
struct Remnant {
    path: Path,
    orderly: bool,
    until: Duration,
}

#[derive(Default)]
pub(super) struct Iwarp {
    /// Those that no connection holds.
    qps: BTreeMap<u16, Box<Qp>>,
    connections: BTreeMap<u16, Box<Connection>>,
    flows: BTreeMap<Flow, u16>,
    remnants: BTreeMap<Flow, Remnant>,
    /// The remnants, oldest first.
    expiries: VecDeque<(Duration, Flow)>,
    schedule: Schedule,
}

impl Bus {
    /// Tells qed of a connection. It would follow a stale handle, so faults leave these alone.
    fn report(&mut self, event: IwarpEvent, handle: Hex, code: u8, name: impl Display) {
        self.trace(format_args!("event {event} handle={handle} code={name}"));
        self.raise_event(Protocol::Iwarp, event as u8, handle.0, code);
    }

    fn release_cid(&mut self, cid: u16) {
        let ok = Handshake::Ok;
        self.report(IwarpEvent::CidCleaned, Hex(cid.into()), ok as u8, ok);
    }
}

impl Iwarp {
    pub fn qps(&self) -> impl Iterator<Item = &Qp> {
        let held = self.connections.values().filter_map(|it| it.qp.as_deref());
        self.qps.values().map(|qp| &**qp).chain(held)
    }

    pub fn connections(&self) -> usize {
        self.connections.len()
    }

    /// How many cids firmware has yet to release.
    pub fn cids(&self) -> usize {
        self.qps.len() + self.connections.len()
    }

    pub fn async_handle(&self, qp: u16) -> Option<Hex> {
        let connection = self.connections.get(&qp).filter(|it| it.qp.is_some())?;
        Some(connection.mailbox.handle)
    }

    /// Acts on a connection, and then on the consequences.
    fn with_connection<T>(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        cid: u16,
        act: impl FnOnce(&mut Connection, &mut Bus, &mut Resources) -> T,
    ) -> Option<T> {
        let connection = self.connections.get_mut(&cid)?;
        let result = act(connection, bus, shared);
        connection.advance(bus, shared);
        if connection.has_ended() {
            self.remove(bus, cid);
        } else {
            let (due, loopback) = (connection.deadline(), connection.tcp.path.is_loopback());
            if connection.busy {
                self.schedule
                    .add_turn(cid, &mut connection.ticket, loopback);
            }
            self.schedule.add_alarm(cid, &mut connection.ticket, due);
        }
        Some(result)
    }

    fn remove(&mut self, bus: &mut Bus, cid: u16) {
        let Some(connection) = self.connections.remove(&cid) else {
            return;
        };
        let (path, until) = (connection.tcp.path, bus.now + TIME_WAIT);
        let remnant = Remnant {
            path,
            orderly: connection.tcp.is_shut(),
            until,
        };
        self.forget_remnants(bus.now);
        self.flows.remove(&path.flow());
        self.remnants.insert(path.flow(), remnant);
        self.expiries.push_back((until, path.flow()));
        match connection.qp {
            Some(qp) => drop(self.qps.insert(cid, qp)),
            None => bus.release_cid(cid),
        }
    }

    fn forget_remnants(&mut self, now: Duration) {
        while let Some(&(_, flow)) = self.expiries.front().filter(|it| it.0 <= now) {
            self.expiries.pop_front();
            if self.remnants.get(&flow).is_some_and(|it| it.until <= now) {
                self.remnants.remove(&flow);
            }
        }
    }

    /// Acts on the QP that a doorbell of page `dpi` is for.
    pub fn with_qp(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        (dpi, cid): (u16, u16),
        act: impl FnOnce(&mut Qp, &mut Bus, &mut Resources),
    ) {
        if let Some(qp) = self.qps.get_mut(&cid).filter(|qp| qp.dpi == dpi) {
            return act(qp, bus, shared);
        }
        self.with_connection(bus, shared, cid, |connection, bus, shared| {
            if let Some(qp) = connection.qp.as_mut().filter(|qp| qp.dpi == dpi) {
                act(qp, bus, shared);
                connection.busy = true;
            }
        });
    }

    pub fn fail_users_of(&mut self, bus: &mut Bus, shared: &mut Resources, cq: u16) {
        let users = self.qps().filter(|qp| qp.uses(cq) && !qp.failed);
        for cid in users.map(|qp| qp.owner.qp).collect::<Vec<_>>() {
            if let Some(qp) = self.qps.get_mut(&cid) {
                qp.fail(bus, shared);
            }
            self.with_connection(bus, shared, cid, Connection::overflow);
        }
    }

    /// Takes a segment, if it belongs to a connection of ours.
    pub fn receive(&mut self, bus: &mut Bus, shared: &mut Resources, it: &Segment<'_>) -> bool {
        if let Some(&cid) = self.flows.get(&it.flow) {
            let taken = self.with_connection(bus, shared, cid, |connection, bus, _| {
                connection.receive(bus, it)
            });
            return taken == Some(true);
        }
        self.forget_remnants(bus.now);
        // The ports are in use again, perhaps by the host.
        if it.tcp.control == smoltcp::wire::TcpControl::Syn {
            self.remnants.remove(&it.flow);
        }
        let remnant = self.remnants.get(&it.flow);
        remnant
            .map(|remnant| remnant.path.answer_late(bus, it, remnant.orderly))
            .is_some()
    }

    /// Serves the alarms that are due, and gives connections a turn. Says whether any had one.
    pub fn run(&mut self, bus: &mut Bus, shared: &mut Resources) -> bool {
        while let Some((due, cid)) = self.schedule.take_alarm(bus.now) {
            self.with_connection(bus, shared, cid, |connection, bus, shared| {
                connection.ticket.alarm.take_if(|set| *set == due);
                connection.wake(bus, shared);
            });
        }
        let turns = self.schedule.take_turns(bus);
        for cid in turns.into_iter().flatten() {
            self.with_connection(bus, shared, cid, |connection, bus, shared| {
                connection.ticket.scheduled = false;
                connection.transmit(bus, shared);
            });
        }
        turns != [None, None]
    }

    pub fn deadline(&self, bus: &Bus) -> Option<Duration> {
        self.schedule.deadline(bus)
    }
}
