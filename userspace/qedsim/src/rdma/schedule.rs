// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whose turn it is to send, and who is to be woken when. Connections are named by their ids.

use crate::bus::Bus;
use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

/// A connection's place in the [`Schedule`].
#[derive(Default)]
pub(super) struct Ticket {
    /// It is waiting for a turn.
    pub scheduled: bool,
    /// When it will be woken.
    pub alarm: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// Those with packets for the adapter itself, in turn.
    looping: VecDeque<u16>,
    /// Those with packets for the wire. These wait while the port is paused.
    sending: VecDeque<u16>,
    alarms: BTreeSet<(Duration, u16)>,
}

impl Schedule {
    pub fn add_turn(&mut self, key: u16, ticket: &mut Ticket, loopback: bool) {
        match (std::mem::replace(&mut ticket.scheduled, true), loopback) {
            (true, _) => {}
            (false, true) => self.looping.push_back(key),
            (false, false) => self.sending.push_back(key),
        }
    }

    /// A deadline that moves on keeps its alarm, and sets another when that goes off.
    pub fn add_alarm(&mut self, key: u16, ticket: &mut Ticket, due: Option<Duration>) {
        if let Some(due) = due.filter(|&due| ticket.alarm.is_none_or(|set| due < set)) {
            self.alarms.insert((due, key));
            ticket.alarm = Some(due);
        }
    }

    pub fn take_alarm(&mut self, now: Duration) -> Option<(Duration, u16)> {
        self.alarms.first().filter(|alarm| alarm.0 <= now)?;
        self.alarms.pop_first()
    }

    pub fn take_turns(&mut self, bus: &Bus) -> [Option<u16>; 2] {
        let wire = if bus.port.paused() {
            None
        } else {
            self.sending.pop_front()
        };
        [self.looping.pop_front(), wire]
    }

    pub fn deadline(&self, bus: &Bus) -> Option<Duration> {
        if !self.looping.is_empty() || !(self.sending.is_empty() || bus.port.paused()) {
            return Some(bus.now);
        }
        self.alarms.first().map(|alarm| alarm.0)
    }
}
