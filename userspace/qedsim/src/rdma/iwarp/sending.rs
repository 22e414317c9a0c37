// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starting work requests, and cutting them and the responses to reads into FPDUs.

use super::qp::{Failure, Progress, Qp};
use crate::{
    bus::Bus,
    formats::{iwarp::*, queues::SendStatus},
    net::{
        iwarp::{
            ddp::{Cause, Message, Position, Tag, TAGGED_HEADER, UNTAGGED_HEADER},
            mpa,
        },
        roce::{Extra, Header, Kind},
        tcp::Socket,
    },
    rdma::{
        queues::work::{Data, Operation, Work},
        regions::{Access, Denied},
        Resources,
    },
};

/// A QP takes up to this many steps in a turn.
const BURST: usize = 16;
/// Any Terminate fits in this, and the stream always has room for one. An FPDU may be this long
/// however small the MSS is.
const SMALL_FPDU: usize = 128;
/// An RTR names no memory, but some peers refuse the key 0.
const NOWHERE: Tag = Tag { key: 1, address: 0 };

/// A read's buffers go by the name of the first.
pub(super) fn sink_of(work: &Work) -> Tag {
    work.list().first().map_or(NOWHERE, |&first| Tag::of(first))
}

fn fpdu_size(tcp: &Socket) -> usize {
    tcp.mss().max(SMALL_FPDU)
}

/// Whether RDMAP has such a request.
fn is_supported(work: &Work) -> bool {
    work.request()
        .is_none_or(|request| match (request.extra, &work.data) {
            (Extra::Immediate(_), _) => false,
            (_, Data::Inline(_)) => work.length <= IWARP_REQ_MAX_INLINE_DATA_SIZE,
            (_, Data::Gather(_)) => !request.kind.is_atomic(),
        })
}

impl Qp {
    pub(super) fn send_rtr(&mut self, bus: &mut Bus, tcp: &mut Socket, kind: Rtr) {
        let message = match kind {
            Rtr::Write => Message::Write(NOWHERE),
            Rtr::Send => {
                self.sent.sends = 1;
                Message::Send {
                    at: Position { msn: 1, offset: 0 },
                    solicited: false,
                    invalidate: None,
                }
            }
            Rtr::Read => {
                (self.sent.reads, self.reading, self.reading_rtr) = (1, 1, true);
                Message::ReadRequest {
                    msn: 1,
                    sink: NOWHERE,
                    source: NOWHERE.range(0),
                }
            }
        };
        tcp.write(bus, &mpa::fpdu(&message.header(true), self.crc));
    }

    /// Whether a message has begun, or is owed.
    pub(super) fn is_sending(&self) -> bool {
        self.unsent().is_some() || !self.responses.is_empty()
    }

    /// How much has gone of the request that is being sent.
    fn unsent(&self) -> Option<u32> {
        match self.started.back() {
            Some(&Progress::Sending(offset)) => Some(offset),
            _ => None,
        }
    }

    /// Takes a turn, and says whether it wants another. No work starts while `closing`.
    pub(super) fn transmit(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        tcp: &mut Socket,
        closing: bool,
    ) -> Result<bool, Failure> {
        for _ in 0..BURST {
            if tcp.room() < fpdu_size(tcp) + SMALL_FPDU {
                return Ok(false);
            }
            let may_start = !closing && self.may_start();
            let response = self.responses.front();
            let responds =
                response.is_some_and(|it| it.sent > 0 || !(may_start && self.responded_last));
            let result = match self.unsent() {
                Some(offset) => self.request(bus, shared, tcp, offset),
                None if responds => Ok(self.respond(bus, shared, tcp)?),
                None if may_start => self.start(bus, shared),
                None => return Ok(false),
            };
            if let Err(status) = result {
                self.started.pop_back();
                self.sq.works[self.started.len()].operation = Operation::Fail(status);
            }
            self.complete(bus, shared, tcp.acknowledged())?;
        }
        Ok(true)
    }

    fn may_start(&self) -> bool {
        let work = self.sq.works.get(self.started.len());
        work.is_some_and(|work| {
            !(self.muted && work.request().is_some())
                && work.may_start(self.started.len(), self.reading, self.ord)
        })
    }

    fn start(&mut self, bus: &Bus, shared: &mut Resources) -> Result<(), SendStatus> {
        let work = &self.sq.works[self.started.len()];
        self.responded_last = false;
        self.started.push_back(match work.request() {
            Some(_) => Progress::Sending(0),
            None => Progress::Sent(0),
        });
        if !is_supported(work) {
            return Err(SendStatus::LocalQpOperationErr);
        }
        if work.fetches() && bus.config.read_needs_remote_write {
            work.check(&shared.regions, self.owner, Access::RemoteWrite)?;
        }
        work.start(&mut shared.regions, self.owner)
    }

    /// Sends the segment at `offset` of the newest work that has started.
    fn request(
        &mut self,
        bus: &mut Bus,
        shared: &Resources,
        tcp: &mut Socket,
        offset: u32,
    ) -> Result<(), SendStatus> {
        let index = self.started.len() - 1;
        let work = &self.sq.works[index];
        let Header {
            kind,
            remote,
            extra,
            ..
        } = work.request().ok_or(SendStatus::LocalQpOperationErr)?;
        let (message, header) = match kind {
            Kind::Read => {
                self.sent.reads = self.sent.reads.wrapping_add(1);
                let message = Message::ReadRequest {
                    msn: self.sent.reads,
                    sink: sink_of(work),
                    source: remote,
                };
                tcp.write(bus, &mpa::fpdu(&message.header(true), self.crc));
                self.started[index] = Progress::Reading(0);
                self.reading += 1;
                return Ok(());
            }
            Kind::Write => (Message::Write(Tag::of(remote).plus(offset)), TAGGED_HEADER),
            _ => {
                let msn = self.sent.sends.wrapping_add(1);
                let message = Message::Send {
                    at: Position { msn, offset },
                    solicited: work.solicited,
                    invalidate: match extra {
                        Extra::Invalidate(key) => Some(key),
                        _ => None,
                    },
                };
                (message, UNTAGGED_HEADER)
            }
        };
        let fill = |bus: &Bus, data: &mut [u8]| {
            work.gather(bus, &shared.regions, self.owner, offset, data)
        };
        let size = self.send(bus, tcp, (message, header), work.length - offset, fill);
        let end = offset + size.map_err(|Denied| SendStatus::LocalProtectionErr)?;
        self.started[index] = Progress::Sending(end);
        if end == work.length {
            self.started[index] = Progress::Sent(tcp.written());
            self.sent.sends = self.sent.sends.wrapping_add((kind == Kind::Send).into());
        }
        Ok(())
    }

    /// Sends the next segment of the oldest response. Its key may have gone since the request.
    fn respond(
        &mut self,
        bus: &mut Bus,
        shared: &Resources,
        tcp: &mut Socket,
    ) -> Result<(), Failure> {
        let response = &self.responses[0];
        let (source, left) = (
            Tag::of(response.source),
            response.source.length - response.sent,
        );
        let fill = |bus: &Bus, data: &mut [u8]| {
            let range = source.plus(response.sent).range(data.len() as u32);
            let place = shared.regions.check(self.owner, range, Access::RemoteRead);
            place.map(|place| place.read(bus, data))
        };
        let message = Message::ReadResponse(response.sink.plus(response.sent));
        let size = self.send(bus, tcp, (message, TAGGED_HEADER), left, fill);
        let size = size.map_err(|Denied| {
            Failure::new(Exception::RemoteProtectionError, Cause::SOURCE_DENIED)
        })?;
        self.responses[0].sent += size;
        if size == left {
            self.responses.pop_front();
        }
        self.responded_last = true;
        Ok(())
    }

    /// Sends as many of the bytes `left` of a message as fit after a header of that size, and
    /// returns their number.
    fn send(
        &self,
        bus: &mut Bus,
        tcp: &mut Socket,
        (message, header): (Message, usize),
        left: u32,
        fill: impl FnOnce(&Bus, &mut [u8]) -> Result<(), Denied>,
    ) -> Result<u32, Denied> {
        let size = left.min((mpa::capacity(fpdu_size(tcp)) - header) as u32);
        let mut segment = message.header(size == left);
        segment.resize(header + size as usize, 0);
        fill(bus, &mut segment[header..])?;
        tcp.write(bus, &mpa::fpdu(&segment, self.crc));
        Ok(size)
    }
}
