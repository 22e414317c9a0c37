// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starting work requests, and cutting them into packets.

use super::{super::BURST, Mode, Requester};
use crate::{
    bus::Bus,
    formats::queues::SendStatus,
    net::roce::{Extra, Header, Kind},
    rdma::{queues::work::Operation, regions::Denied, Resources},
};

/// At most this many packets are unacknowledged when another is sent.
const WINDOW: u64 = 128;

impl Requester {
    /// Takes a turn.
    pub fn transmit(&mut self, bus: &mut Bus, shared: &mut Resources) {
        let mut budget = BURST;
        while budget > 0 && self.busy() {
            match self.step(bus, shared, budget == 1) {
                Ok(packets) => budget -= packets,
                Err(status) => self.queue.works[self.cursor].operation = Operation::Fail(status),
            }
            // Local operations and failures complete without an acknowledgement.
            self.advance(bus, shared, self.unacked);
        }
    }

    /// Starts a work, passes one, sends a packet, or finds that it has to wait. Returns the number
    /// of packets sent.
    fn step(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        ask: bool,
    ) -> Result<usize, SendStatus> {
        let operation = self.queue.works.get(self.cursor).map(|work| work.operation);
        match (operation, self.started.get(self.cursor)) {
            (None | Some(Operation::Fail(_)), _) => self.busy = false,
            (_, None) if self.may_start() => self.start(shared)?,
            (_, Some(psns)) if self.next >= psns.end => self.cursor += 1,
            (Some(Operation::Request(header)), Some(_)) if self.next - self.unacked < WINDOW => {
                self.send(bus, shared, header, ask)?;
                return Ok(1);
            }
            _ => self.busy = false,
        }
        Ok(0)
    }

    fn may_start(&self) -> bool {
        let work = &self.queue.works[self.cursor];
        let (fetching, depth) = (self.fetching.into(), self.max_fetching.into());
        self.mode == Mode::Ready && work.may_start(self.started.len(), fetching, depth)
    }

    fn start(&mut self, shared: &mut Resources) -> Result<(), SendStatus> {
        let work = &self.queue.works[self.cursor];
        work.start(&mut shared.regions, self.owner)?;
        let packets = work.request().map_or(0, |_| self.path.packets(work.length));
        self.fetching += u8::from(work.fetches());
        self.started.push_back(self.next..self.next + packets);
        Ok(())
    }

    /// Sends packet `next`. `ask` wants an acknowledgement even if it does not end its message.
    fn send(
        &mut self,
        bus: &mut Bus,
        shared: &Resources,
        mut header: Header,
        ask: bool,
    ) -> Result<(), SendStatus> {
        let (work, psns) = (&self.queue.works[self.cursor], &self.started[self.cursor]);
        let (offset, mut size) = self.path.slice(work.length, self.next - psns.start);
        let mut after = self.next + 1;
        (header.first, header.last) = (self.next == psns.start, after == psns.end);
        if work.fetches() {
            // One packet asks for all of the response that is still missing.
            (header.first, header.last, size, after) = (true, true, 0, psns.end);
            header.remote.address = header.remote.address.wrapping_add(offset.into());
            header.remote.length -= offset;
        }
        let consumes_receive = header.kind == Kind::Send || header.extra != Extra::None;
        header.solicited = work.solicited && header.last && consumes_receive;
        header.extra = if header.last {
            header.extra
        } else {
            Extra::None
        };
        header.ack_request = header.last || ask || after - self.unacked == WINDOW;
        header.psn = self.next as u32;

        let fill = |bus: &Bus, payload: &mut [u8]| {
            work.gather(bus, &shared.regions, self.owner, offset, payload)
        };
        self.path
            .send(bus, header, size, fill)
            .map_err(|Denied| SendStatus::LocalProtectionErr)?;
        bus.stats.retransmissions += u64::from(self.next < self.fresh);
        (self.next, self.fresh) = (after, self.fresh.max(after));
        self.timer.start(bus.now, self.retries.used);
        Ok(())
    }
}
