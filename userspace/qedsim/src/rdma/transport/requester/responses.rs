// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Acknowledgements and responses, and the completions that they lead to.

use super::{super::distance, Requester};
use crate::{
    bus::Bus,
    formats::queues::SendStatus,
    net::roce::{Kind, Packet, Syndrome},
    rdma::{queues::work::Operation, Resources},
};

/// As a count of RNR retries, this means no limit.
const FOR_EVER: u8 = 7;

impl Requester {
    pub fn receive(&mut self, bus: &mut Bus, shared: &mut Resources, packet: &Packet<'_>) {
        let header = &packet.header;
        let ahead = u64::try_from(distance(self.unacked, header.psn));
        let psn = ahead
            .map(|ahead| self.unacked + ahead)
            .ok()
            .filter(|&psn| psn < self.fresh);
        let Some(psn) = psn.filter(|_| !self.failed()) else {
            return;
        };

        // Any response acknowledges the packets before its own.
        let acknowledges = header.kind == Kind::Ack && header.syndrome == Syndrome::Ack;
        let upto = psn + u64::from(acknowledges);
        self.advance(bus, shared, upto);
        if self.failed() {
            return;
        }
        let fatal = match header.syndrome {
            // It has overtaken the response to a read or an atomic.
            _ if self.unacked < upto => return self.lost(bus, shared),
            Syndrome::Ack if acknowledges => return,
            Syndrome::Ack => match self.take_data(bus, shared, packet) {
                Ok(()) => return,
                Err(status) => status,
            },
            Syndrome::Sequence => return self.lost(bus, shared),
            Syndrome::NotReady(_) if self.timer.holding() => return,
            Syndrome::NotReady(code) => {
                if self.not_ready_retries.allowed == FOR_EVER || self.not_ready_retries.spend() {
                    self.retries.used = 0;
                    return self.timer.hold(bus.now, code);
                }
                SendStatus::RnrNakRetryCntErr
            }
            Syndrome::InvalidRequest => SendStatus::RemoteInvalidRequestErr,
            Syndrome::RemoteAccess => SendStatus::RemoteAccessErr,
            Syndrome::RemoteOperation => SendStatus::RemoteOperationErr,
            Syndrome::Reserved => SendStatus::BadResponseErr,
        };
        self.abort(bus, shared, fatal);
    }

    /// Many packets can show the same gap. Only the first counts.
    fn lost(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if !self.recovering && !self.timer.holding() {
            self.retry(bus, shared);
        }
    }

    /// Takes the response that the oldest work waits for next.
    fn take_data(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        packet: &Packet<'_>,
    ) -> Result<(), SendStatus> {
        let (Some(work), Some(psns)) = (self.queue.works.front(), self.started.front()) else {
            return Err(SendStatus::BadResponseErr);
        };
        let original = packet.header.operand.to_le_bytes();
        let data = match (
            work.request().map(|request| request.kind),
            packet.header.kind,
        ) {
            (Some(Kind::Read), Kind::ReadResponse) => packet.payload,
            (Some(Kind::CompareSwap | Kind::FetchAdd), Kind::AtomicAck) => &original,
            _ => return Err(SendStatus::BadResponseErr),
        };
        let (offset, size) = self.path.slice(work.length, self.unacked - psns.start);
        if data.len() != size as usize {
            return Err(SendStatus::BadResponseErr);
        }
        let last = self.unacked + 1 == psns.end;
        work.scatter(bus, &mut shared.regions, self.owner, offset, data, last)?;
        self.progress(bus, self.unacked + 1);
        self.advance(bus, shared, self.unacked);
        Ok(())
    }

    fn progress(&mut self, bus: &Bus, unacked: u64) {
        self.unacked = unacked;
        (
            self.retries.used,
            self.not_ready_retries.used,
            self.recovering,
        ) = (0, 0, false);
        self.busy = true;
        if self.next < unacked || self.timer.holding() {
            self.go_back();
        }
        self.timer.stop();
        if unacked < self.next {
            self.timer.start(bus.now, 0);
        }
    }

    /// Takes the packets before `upto` as acknowledged, up to the first missing response, and
    /// completes the works that are done.
    pub(super) fn advance(&mut self, bus: &mut Bus, shared: &mut Resources, upto: u64) {
        while let Some(work) = self.queue.works.front() {
            if let Operation::Fail(status) = work.operation {
                return self.abort(bus, shared, status);
            }
            let Some(end) = self.started.front().map(|psns| psns.end) else {
                break;
            };
            let fetches = work.fetches();
            if !fetches && upto.min(end) > self.unacked {
                self.progress(bus, upto.min(end));
            }
            if self.unacked < end {
                break;
            }
            self.started.pop_front();
            self.fetching -= u8::from(fetches);
            self.cursor = self.cursor.saturating_sub(1);
            self.queue.complete(bus, &mut shared.cqs, SendStatus::Ok);
        }
        self.report_drained(bus);
    }
}
