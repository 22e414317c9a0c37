// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starting work requests, and cutting them into packets.

use super::{super::BURST, Mode, Requester};
use crate::{
    bus::Bus,
    formats::queues::SendStatus,
    net::roce::{Extra, Header, Kind},
    rdma::{
        queues::work::{Data, Operation},
        regions::{Access, Denied},
        Resources,
    },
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
        // An earlier request may need the key again, to be sent again.
        let invalidates = matches!(work.operation, Operation::Invalidate(_));
        self.mode == Mode::Ready
            && !(work.fence && self.fetching > 0)
            && !(work.fetches() && self.fetching >= self.max_fetching.max(1))
            && (!invalidates || self.started.is_empty())
    }

    fn start(&mut self, shared: &mut Resources) -> Result<(), SendStatus> {
        let (work, regions, owner) = (
            &self.queue.works[self.cursor],
            &mut shared.regions,
            self.owner,
        );
        let mut packets = 0;
        match &work.operation {
            Operation::Invalidate(key) => regions.invalidate(owner, *key),
            Operation::FastRegister(wqe) => regions.fast_register(owner, wqe),
            Operation::Bind(wqe) => regions.bind(owner, wqe),
            Operation::Request(_) | Operation::Fail(_) => {
                let access = if work.fetches() {
                    Access::LocalWrite
                } else {
                    Access::LocalRead
                };
                if work
                    .list()
                    .iter()
                    .any(|&entry| regions.check(owner, entry, access).is_err())
                {
                    return Err(SendStatus::LocalProtectionErr);
                }
                packets = self.path.packets(work.length);
                Ok(())
            }
        }
        .map_err(|Denied| SendStatus::MemoryMgtOperationErr)?;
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

        let fill = |bus: &Bus, payload: &mut [u8]| match &work.data {
            Data::Inline(data) => {
                payload.copy_from_slice(&data[offset as usize..][..payload.len()]);
                Ok(())
            }
            Data::Gather(list) => {
                shared
                    .regions
                    .gather(bus, self.owner, list, offset as usize, payload)
            }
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
