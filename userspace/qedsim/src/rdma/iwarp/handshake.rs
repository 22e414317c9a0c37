// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From the SYN to the first FPDU. qed writes all private data, the enhanced terms included.

use super::connection::{Connection, Ending, Mailbox, Phase};
use crate::{
    bus::Bus,
    formats::iwarp::*,
    net::{
        iwarp::{
            ddp::{Cause, Message, Segment},
            mpa::{self, Frame, MOST_PRIVATE_DATA, REPLY, REQUEST},
        },
        tcp::Status,
    },
    rdma::Resources,
};

/// Why a handshake fails, and what a Terminate says of it if the peer is ready for one.
struct Refusal(Handshake, Option<Cause>);

impl From<Handshake> for Refusal {
    fn from(code: Handshake) -> Self {
        Self(code, None)
    }
}

const RTR_MISMATCH: Refusal = Refusal(Handshake::MpaRtrMismatch, Some(Cause::NO_MATCHING_RTR));

impl Connection {
    pub fn shake_hands(&mut self, bus: &mut Bus, shared: &mut Resources) {
        let phase = self.phase;
        let result = match phase {
            Phase::AwaitingReply(offload) => self.await_reply(bus, &offload),
            Phase::AwaitingRtr(kinds) => self.await_rtr(bus, kinds),
            _ => self.await_peer(bus).map_err(Refusal::from),
        };
        match result {
            Ok(()) => {}
            Err(Refusal(code, _)) if phase == Phase::Opening => {
                self.end(bus, shared, Ending::Connect(code))
            }
            Err(Refusal(code, None)) => self.end(bus, shared, Ending::Mpa(code)),
            Err(Refusal(code, Some(cause))) => {
                self.terminate(bus, shared, cause, &[], Ending::Mpa(code))
            }
        }
    }

    /// Fails if the peer will send nothing more.
    fn check_peer(&self) -> Result<(), Handshake> {
        match self.tcp.status() {
            Status::Reset => Err(Handshake::MpaRst),
            Status::Finished => Err(Handshake::MpaFin),
            Status::Opening | Status::Open => Ok(()),
        }
    }

    /// Gives qed the peer's private data, and returns its length.
    fn deliver(&self, bus: &Bus, frame: &Frame) -> Result<u16, Handshake> {
        let length = frame.private_data.len() as u16;
        if length > self.mailbox.room {
            return Err(Handshake::MpaInvalidPacket);
        }
        bus.write(self.mailbox.buffer, &frame.private_data);
        Ok(length)
    }

    fn await_peer(&mut self, bus: &mut Bus) -> Result<(), Handshake> {
        match (self.tcp.status(), self.side) {
            (Status::Opening, _) => return Ok(()),
            (Status::Reset, _) => return Err(Handshake::TcpConnectionRst),
            (_, Side::Active) => {}
            (_, Side::Passive) => {
                self.tcp.read(&mut self.inbox);
                let Some(request) = Frame::take(&mut self.inbox, REQUEST)? else {
                    return self.check_peer().or(Err(Handshake::MpaInvalidPacket));
                };
                let arrived = RequestArrived {
                    ulp_data_len: self.deliver(bus, &request)?,
                    mpa_handshake_mode: match request.enhanced {
                        true => MpaMode::Enhanced as u8,
                        false => MpaMode::Basic as u8,
                    },
                };
                bus.store(self.mailbox.output, &arrived);
                self.request = request;
            }
        }
        self.mailbox
            .handshake(bus, IwarpEvent::ConnectComplete, Handshake::Ok);
        self.enter(bus, Phase::Offered);
        Ok(())
    }

    /// Checks an `MPA_OFFLOAD`, and returns the frame that it asks for.
    pub fn frame_for(&self, bus: &Bus, it: &MpaOffload) -> Result<Frame, String> {
        let enhanced = MpaMode::try_from(it.mode)? == MpaMode::Enhanced;
        let (length, passive) = (usize::from(it.outgoing_len), self.side == Side::Passive);
        if self.phase != Phase::Offered {
            return Err("the connection does not wait for that".into());
        }
        if it.tcp_connect_side != self.side as u8 || (it.reject != 0 && !passive) {
            return Err("the connection is of the other side".into());
        }
        if passive && enhanced != self.request.enhanced {
            return Err("the reply's mode is not the request's".into());
        }
        if length > MOST_PRIVATE_DATA || (enhanced && length < 4) {
            return Err(format!("{length} bytes of private data"));
        }
        let mut private_data = vec![0; length];
        bus.read(it.outgoing_ulp_buffer.0, &mut private_data);
        Ok(Frame {
            revision: if passive {
                self.request.revision
            } else {
                it.mode
            },
            crc: it.crc_needed != 0 || self.request.crc,
            reject: it.reject != 0,
            enhanced,
            private_data,
        })
    }

    pub fn offload(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        it: &MpaOffload,
        frame: &Frame,
    ) {
        self.mailbox = Mailbox {
            handle: it.handle_for_async,
            buffer: it.incoming_ulp_buffer.0,
            room: it.incoming_len,
            output: it.async_eqe_output_buf.0,
        };
        let peer = self.check_peer();
        let Some(qp) = &mut self.qp else {
            self.tcp.write(bus, &frame.to_bytes(REPLY));
            return self.leave(bus, Ending::Mpa(Handshake::MpaErrorReject));
        };
        if qp.failed {
            return self.abort(bus, shared);
        }
        qp.attach(bus, it);
        qp.crc = frame.crc;
        if let Err(code) = peer {
            return self.end(bus, shared, Ending::Mpa(code));
        }
        if self.side == Side::Active {
            self.tcp.write(bus, &frame.to_bytes(REQUEST));
            return self.enter(bus, Phase::AwaitingReply(*it));
        }
        self.tcp.write(bus, &frame.to_bytes(REPLY));
        qp.muted = true;
        match it.rtr_supported {
            kinds @ 1.. if frame.enhanced => self.enter(bus, Phase::AwaitingRtr(kinds)),
            _ => self.establish(bus),
        }
    }

    fn await_reply(&mut self, bus: &mut Bus, offload: &MpaOffload) -> Result<(), Refusal> {
        self.tcp.read(&mut self.inbox);
        let Some(reply) = Frame::take(&mut self.inbox, REPLY)? else {
            return Ok(self.check_peer()?);
        };
        let mut arrived = ReplyArrived {
            ulp_data_len: self.deliver(bus, &reply)?,
            rtr_type_sent: 0,
        };
        bus.store(self.mailbox.output, &arrived);
        let Some(qp) = self.qp.as_mut().filter(|_| !reply.reject) else {
            return Err(Handshake::MpaErrorReject.into());
        };
        if reply.enhanced != (offload.mode == MpaMode::Enhanced as u8) {
            return Err(Handshake::MpaInvalidPacket.into());
        }
        qp.crc |= reply.crc;
        let Some(terms) = reply.terms() else {
            self.establish(bus);
            return Ok(());
        };

        if u32::from(terms.ord) > qp.ird.max(1) {
            return Err(Refusal(
                Handshake::MpaInsufIrd,
                Some(Cause::INSUFFICIENT_IRD),
            ));
        }
        qp.ord = qp.ord.min(terms.ird.into());
        let choose = |offered: u8| {
            let mut kinds = [Rtr::Write, Rtr::Read, Rtr::Send].into_iter();
            let common = kinds.find(|&kind| kind as u8 & offered & offload.rtr_supported != 0);
            common.ok_or(RTR_MISMATCH)
        };
        let rtr = terms.rtrs.map(choose).transpose()?;
        arrived.rtr_type_sent = rtr.map_or(0, |kind| kind as u8);
        bus.store(self.mailbox.output, &arrived);
        self.mailbox
            .handshake(bus, IwarpEvent::EnhancedMpaReplyArrived, Handshake::Ok);
        self.enter(bus, Phase::Replied(rtr));
        Ok(())
    }

    pub fn send_rtr(&mut self, bus: &mut Bus, shared: &mut Resources) -> Result<(), &'static str> {
        let peer = self.check_peer();
        let (Phase::Replied(rtr), Some(qp)) = (self.phase, &mut self.qp) else {
            return Err("no reply has arrived");
        };
        match (rtr, peer) {
            (Some(_), Err(code)) => self.end(bus, shared, Ending::Mpa(code)),
            (Some(kind), Ok(())) => {
                qp.send_rtr(bus, &mut self.tcp, kind);
                self.establish(bus);
            }
            (None, _) => self.establish(bus),
        }
        Ok(())
    }

    fn await_rtr(&mut self, bus: &mut Bus, kinds: u8) -> Result<(), Refusal> {
        self.tcp.read(&mut self.inbox);
        let mut rest = &self.inbox[..];
        let crc = self.qp.as_ref().is_some_and(|qp| qp.crc);
        let (Some(fpdu), Some(qp)) = (mpa::take_fpdu(&mut rest, crc), &mut self.qp) else {
            return Ok(self.check_peer()?);
        };
        let segment = fpdu.or(Err(Cause::WRONG_CRC)).and_then(Segment::parse);
        let segment = segment.map_err(|cause| Refusal(Handshake::MpaInvalidPacket, Some(cause)))?;
        if matches!(segment.message, Message::Terminate(_)) {
            return Err(Handshake::MpaTerminate.into());
        }
        qp.take_rtr(&segment)
            .filter(|&kind| kind as u8 & kinds != 0)
            .ok_or(RTR_MISMATCH)?;
        self.inbox.drain(..self.inbox.len() - rest.len());
        self.establish(bus);
        Ok(())
    }

    fn establish(&mut self, bus: &mut Bus) {
        self.mailbox
            .handshake(bus, IwarpEvent::MpaHandshakeComplete, Handshake::Ok);
        self.enter(bus, Phase::Established);
    }
}
