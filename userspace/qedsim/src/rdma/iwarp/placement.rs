// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Executing the DDP segments that arrive.

use super::{
    qp::{Failure, Progress, Qp, Response},
    sending::sink_of,
};
use crate::{
    bus::Bus,
    formats::{iwarp::*, queues::*, Hex},
    net::{
        iwarp::{
            ddp::{Cause, Message, Position, Segment, Tag},
            mpa,
        },
        roce::Remote,
    },
    rdma::{
        queues::work::Operation,
        regions::{Access, Denied},
        Resources,
    },
};

fn invalid(cause: Cause) -> Failure {
    Failure::new(Exception::RemoteOperationError, cause)
}

fn forbidden(cause: Cause) -> Failure {
    Failure::new(Exception::RemoteProtectionError, cause)
}

impl Qp {
    /// Takes the first segment of a stream, and says which kind of RTR it is, if any.
    pub(super) fn take_rtr(&mut self, segment: &Segment<'_>) -> Option<Rtr> {
        self.muted = false;
        match segment.message {
            _ if !segment.last || !segment.payload.is_empty() => None,
            Message::Write(_) => Some(Rtr::Write),
            Message::Send {
                at: Position { msn: 1, offset: 0 },
                invalidate: None,
                ..
            } => {
                self.received.sends = 1;
                Some(Rtr::Send)
            }
            Message::ReadRequest { msn, sink, source } if source.length == 0 => {
                self.queue_response(msn, sink, source).ok()?;
                Some(Rtr::Read)
            }
            _ => None,
        }
    }

    /// Takes all whole FPDUs off the front of `stream`.
    pub(super) fn take_fpdus(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        stream: &mut &[u8],
        acknowledged: u64,
    ) -> Result<(), Failure> {
        while let Some(fpdu) = mpa::take_fpdu(stream, self.crc) {
            self.muted = false;
            let bytes = fpdu.or(Err(invalid(Cause::WRONG_CRC)))?;
            let segment = Segment::parse(bytes).map_err(invalid);
            segment
                .and_then(|segment| self.execute(bus, shared, &segment))
                .map_err(|failure| Failure {
                    culprit: bytes.into(),
                    ..failure
                })?;
            self.complete(bus, shared, acknowledged)?;
        }
        Ok(())
    }

    fn execute(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        segment: &Segment<'_>,
    ) -> Result<(), Failure> {
        let (regions, data) = (&shared.regions, segment.payload);
        match segment.message {
            Message::Write(tag) => {
                let range = tag.range(data.len() as u32);
                let place = regions.check(self.owner, range, Access::RemoteWrite);
                place
                    .map(|place| place.write(bus, data))
                    .map_err(|Denied| forbidden(Cause::INVALID_STAG))
            }
            Message::ReadRequest { msn, sink, source } => {
                regions
                    .check(self.owner, source, Access::RemoteRead)
                    .map_err(|Denied| forbidden(Cause::SOURCE_DENIED))?;
                self.queue_response(msn, sink, source)
            }
            Message::ReadResponse(tag) => self.take_response(bus, shared, tag, segment),
            Message::Send {
                at,
                solicited,
                invalidate,
            } => {
                self.fill_receive(bus, shared, at, data)?;
                if segment.last {
                    self.finish_receive(bus, shared, solicited, invalidate)?;
                }
                Ok(())
            }
            Message::Terminate(cause) => {
                if cause.denies_read() && matches!(self.started.front(), Some(Progress::Reading(_)))
                {
                    self.sq
                        .complete(bus, &mut shared.cqs, SendStatus::RemoteAccessErr);
                }
                Err(Failure {
                    exception: Exception::TerminateReceived,
                    cause: None,
                    culprit: Vec::new(),
                })
            }
        }
    }

    fn queue_response(&mut self, msn: u32, sink: Tag, source: Remote) -> Result<(), Failure> {
        if msn != self.received.reads.wrapping_add(1) {
            return Err(invalid(Cause::INVALID_MSN));
        }
        if self.responses.len() >= self.ird.max(1) as usize {
            return Err(Failure::new(Exception::IrqFull, Cause::NO_BUFFER));
        }
        self.received.reads = msn;
        self.responses.push_back(Response {
            sink,
            source,
            sent: 0,
        });
        Ok(())
    }

    fn take_response(
        &mut self,
        bus: &Bus,
        shared: &mut Resources,
        tag: Tag,
        &Segment { last, payload, .. }: &Segment<'_>,
    ) -> Result<(), Failure> {
        if self.reading_rtr {
            (self.reading_rtr, self.reading) = (false, self.reading - 1);
            let empty = last && payload.is_empty();
            return empty.then_some(()).ok_or(forbidden(Cause::OUT_OF_BOUNDS));
        }
        let mut works = self.started.iter_mut().zip(&mut self.sq.works);
        let oldest = works.find_map(|(progress, work)| match *progress {
            Progress::Reading(offset) => Some((offset, progress, work)),
            _ => None,
        });
        let (offset, progress, work) = oldest.ok_or(invalid(Cause::UNEXPECTED_OPCODE))?;
        let (size, left) = (payload.len() as u32, work.length - offset);
        let expected = sink_of(work).plus(offset);
        if size > 0 && tag.key != expected.key {
            return Err(forbidden(Cause::INVALID_STAG));
        }
        if (size > 0 && tag != expected) || size > left || (last && size < left) {
            return Err(forbidden(Cause::OUT_OF_BOUNDS));
        }
        // The work fails in its turn, which may come after the rest of its response.
        if work.request().is_some() {
            let regions = &mut shared.regions;
            if let Err(status) = work.scatter(bus, regions, self.owner, offset, payload, last) {
                work.operation = Operation::Fail(status);
            }
        }
        *progress = match last {
            true => Progress::Sent(0),
            false => Progress::Reading(offset + size),
        };
        self.reading -= u32::from(last);
        Ok(())
    }

    fn fill_receive(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        at: Position,
        data: &[u8],
    ) -> Result<(), Failure> {
        if at.msn != self.received.sends.wrapping_add(1) {
            return Err(invalid(Cause::INVALID_MSN));
        }
        if at.offset != self.receive.as_ref().map_or(0, |&(_, length)| length) {
            return Err(invalid(Cause::INVALID_OFFSET));
        }
        if self.receive.is_none() {
            self.receive = self.rq.take(bus, shared, 0).map(|receive| (receive, 0));
        }
        let Some((receive, length)) = &mut self.receive else {
            if let Some(srq) = self.rq.srq() {
                bus.raise_iwarp(IwarpEvent::SrqEmpty, Hex(srq.into()));
            }
            return Err(Failure::new(Exception::RqEmpty, Cause::NO_BUFFER));
        };
        let end = u64::from(at.offset) + data.len() as u64;
        let filled = match receive.unusable {
            true => Err(ReceiveStatus::LocalQpOperationErr),
            false if end > RDMA_MAX_DATA_SIZE_IN_WQE => Err(ReceiveStatus::LocalLengthErr),
            false => (self.rq).fill(bus, shared, self.owner, receive, at.offset, data),
        };
        *length = end as u32;
        filled.map_err(|status| {
            self.abandon_receive(bus, shared, status);
            match status {
                ReceiveStatus::LocalLengthErr => invalid(Cause::TOO_LONG),
                ReceiveStatus::LocalProtectionErr => Failure::local(Exception::LocalAccessError),
                _ => Failure::local(Exception::LocalCatastrophic),
            }
        })
    }

    fn finish_receive(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        solicited: bool,
        invalidate: Option<u32>,
    ) -> Result<(), Failure> {
        if invalidate.is_some_and(|key| shared.regions.invalidate(self.owner, key).is_err()) {
            self.abandon_receive(bus, shared, ReceiveStatus::MemoryMgtOperationErr);
            return Err(forbidden(Cause::CANNOT_INVALIDATE));
        }
        self.received.sends = self.received.sends.wrapping_add(1);
        if let Some((receive, length)) = self.receive.take() {
            let entry = ReceiveCqe {
                length,
                inv_flg: invalidate.is_some(),
                imm_or_key: invalidate.unwrap_or(0),
                ..Default::default()
            };
            self.rq
                .complete(bus, &mut shared.cqs, receive, entry, solicited);
        }
        Ok(())
    }
}
