// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The life of a connection: its phases, its time-outs, and the ways in which it ends.

use super::qp::{Failure, Qp};
use crate::{
    bus::Bus,
    formats::{iwarp::*, Hex},
    net::{
        iwarp::{ddp::Cause, mpa},
        tcp::{Segment, Socket, Status},
    },
    rdma::{schedule::Ticket, Resources},
};
use std::time::Duration;

/// Where qed hears of a connection.
#[derive(Clone, Copy)]
pub(super) struct Mailbox {
    pub handle: Hex,
    /// For the peer's private data.
    pub buffer: u64,
    pub room: u16,
    /// For what does not fit in an event.
    pub output: u64,
}

impl Mailbox {
    pub fn handshake(&self, bus: &mut Bus, event: IwarpEvent, code: Handshake) {
        bus.report(event, self.handle, code as u8, code);
    }

    fn exception(&self, bus: &mut Bus, code: Exception) {
        bus.report(IwarpEvent::ExceptionDetected, self.handle, code as u8, code);
    }
}

/// A connection's last event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Connect(Handshake),
    Mpa(Handshake),
    Close(Close),
}

const BAD_CLOSE: Ending = Ending::Close(Close::BadClose);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// TCP's handshake, and on the passive side the wait for the request.
    Opening,
    /// qed owes an `MPA_OFFLOAD`. It expects no event until then, whatever the peer does.
    Offered,
    AwaitingReply(MpaOffload),
    /// qed owes an `MPA_OFFLOAD_SEND_RTR`.
    Replied(Option<Rtr>),
    /// For one of this set of [`Rtr`].
    AwaitingRtr(u8),
    Established,
    /// Started requests finish, and then comes our FIN.
    Closing,
    /// A rejection or a Terminate is on its way, and our FIN after it.
    Leaving(Ending),
    Ended,
}

pub(super) struct Connection {
    pub tcp: Socket,
    pub side: Side,
    pub phase: Phase,
    pub mailbox: Mailbox,
    pub qp: Option<Box<Qp>>,
    /// On the passive side, what the peer has asked for.
    pub request: mpa::Frame,
    /// The start of a frame or an FPDU.
    pub inbox: Vec<u8>,
    /// Something has happened that may let it send.
    pub busy: bool,
    pub ticket: Ticket,
    /// When the peer will have taken too long.
    expiry: Option<Duration>,
    told_of_fin: bool,
}

impl Connection {
    pub fn new(bus: &Bus, tcp: Socket, side: Side, mailbox: Mailbox) -> Self {
        Self {
            tcp,
            side,
            phase: Phase::Opening,
            mailbox,
            qp: None,
            request: mpa::Frame::default(),
            inbox: Vec::new(),
            busy: false,
            ticket: Ticket::default(),
            expiry: Some(bus.now + bus.config.peer_timeout()),
            told_of_fin: false,
        }
    }

    pub fn enter(&mut self, bus: &Bus, phase: Phase) {
        let timed = !matches!(phase, Phase::Offered | Phase::Established);
        self.expiry = timed.then(|| bus.now + bus.config.peer_timeout());
        (self.phase, self.busy) = (phase, true);
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    fn carries_data(&self) -> bool {
        matches!(self.phase, Phase::Established | Phase::Closing)
    }

    /// Says whether the segment was for this connection.
    pub fn receive(&mut self, bus: &mut Bus, segment: &Segment<'_>) -> bool {
        if segment.destination != self.tcp.path.local_mac {
            return false;
        }
        self.tcp.receive(bus, segment);
        self.busy = true;
        if self.phase == Phase::Established {
            self.expiry = None;
        }
        true
    }

    /// Acts on all that has arrived.
    pub fn advance(&mut self, bus: &mut Bus, shared: &mut Resources) {
        loop {
            let phase = self.phase;
            match phase {
                Phase::Offered | Phase::Replied(_) | Phase::Ended => {}
                Phase::Established | Phase::Closing => self.carry(bus, shared),
                Phase::Leaving(ending) => {
                    self.tcp.read(&mut Vec::new());
                    if self.tcp.is_shut() || self.tcp.status() == Status::Reset {
                        self.end(bus, shared, ending);
                    }
                }
                _ => self.shake_hands(bus, shared),
            }
            if self.phase == phase {
                return;
            }
        }
    }

    fn carry(&mut self, bus: &mut Bus, shared: &mut Resources) {
        let Some(qp) = &mut self.qp else {
            return;
        };
        self.tcp.read(&mut self.inbox);
        let (mut rest, acknowledged) = (&self.inbox[..], self.tcp.acknowledged());
        let result = qp
            .complete(bus, shared, acknowledged)
            .and_then(|()| qp.take_fpdus(bus, shared, &mut rest, acknowledged));
        self.inbox.drain(..self.inbox.len() - rest.len());
        let unfinished = qp.expects_more() || !self.inbox.is_empty();
        if let Err(failure) = result {
            return self.fail(bus, shared, failure);
        }

        match (self.tcp.status(), self.phase) {
            (Status::Reset, _) => self.break_off(bus, shared, Exception::LlpReset),
            (Status::Finished, Phase::Closing) if self.tcp.is_shut() => {
                let good = Ending::Close(Close::GoodClose);
                self.end(bus, shared, if unfinished { BAD_CLOSE } else { good });
            }
            (Status::Finished, Phase::Established) if !self.told_of_fin => {
                self.told_of_fin = true;
                self.mailbox.exception(bus, Exception::LlpClosed);
            }
            _ => {}
        }
        if self.phase == Phase::Established {
            let expiry = self.expiry.unwrap_or(bus.now + bus.config.peer_timeout());
            self.expiry = (unfinished || self.tcp.is_waiting()).then_some(expiry);
        }
    }

    /// Takes a turn.
    pub fn transmit(&mut self, bus: &mut Bus, shared: &mut Resources) {
        self.busy = false;
        self.tcp.flush(bus);
        let (open, closing) = (self.carries_data(), self.phase == Phase::Closing);
        let Some(qp) = self.qp.as_mut().filter(|_| open) else {
            return;
        };
        match qp.transmit(bus, shared, &mut self.tcp, closing) {
            Ok(more) => self.busy = more,
            Err(failure) => return self.fail(bus, shared, failure),
        }
        let unanswered = qp.is_reading() && self.tcp.status() == Status::Open;
        if closing && !qp.is_sending() && !unanswered {
            self.tcp.close(bus);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.expiry.into_iter().chain(self.tcp.deadline()).min()
    }

    pub fn wake(&mut self, bus: &mut Bus, shared: &mut Resources) {
        self.busy |= self.tcp.wake(bus.now);
        if self.expiry.is_none_or(|expiry| bus.now < expiry) {
            return;
        }
        let ending = match self.phase {
            Phase::Opening => Ending::Connect(Handshake::TcpConnectTimeout),
            Phase::Leaving(ending) => ending,
            _ if self.carries_data() => return self.break_off(bus, shared, Exception::LlpTimeout),
            _ => Ending::Mpa(Handshake::MpaTimeout),
        };
        self.end(bus, shared, ending);
    }

    /// The driver moves the QP to the closing state.
    pub fn close(&mut self, bus: &Bus) -> Result<(), &'static str> {
        match self.phase {
            Phase::Established => self.enter(bus, Phase::Closing),
            Phase::Closing | Phase::Leaving(Ending::Close(_)) => {}
            _ => return Err("closing a QP whose handshake has not ended"),
        }
        Ok(())
    }

    /// The driver moves the QP to the error state.
    pub fn abort(&mut self, bus: &mut Bus, shared: &mut Resources) {
        let ending = match self.phase {
            Phase::Leaving(ending) => ending,
            _ if self.carries_data() => BAD_CLOSE,
            _ => Ending::Mpa(Handshake::MpaLocalError),
        };
        self.end(bus, shared, ending);
    }

    /// A CQ of the QP has overflowed.
    pub fn overflow(&mut self, bus: &mut Bus, shared: &mut Resources) {
        if self.carries_data() {
            self.fail(bus, shared, Failure::local(Exception::CqOverflow));
        } else {
            self.abort(bus, shared);
        }
    }

    fn fail(&mut self, bus: &mut Bus, shared: &mut Resources, failure: Failure) {
        let Some(cause) = failure.cause else {
            return self.break_off(bus, shared, failure.exception);
        };
        self.mailbox.exception(bus, failure.exception);
        self.terminate(bus, shared, cause, &failure.culprit, BAD_CLOSE);
    }

    fn break_off(&mut self, bus: &mut Bus, shared: &mut Resources, exception: Exception) {
        self.mailbox.exception(bus, exception);
        self.end(bus, shared, BAD_CLOSE);
    }

    /// Flushes the QP, and tells the peer why.
    pub fn terminate(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        cause: Cause,
        culprit: &[u8],
        ending: Ending,
    ) {
        if let Some(qp) = &mut self.qp {
            qp.fail(bus, shared);
            let fpdu = mpa::fpdu(&cause.terminate(culprit), qp.crc);
            self.tcp.write(bus, &fpdu);
        }
        self.leave(bus, ending);
    }

    pub fn leave(&mut self, bus: &mut Bus, ending: Ending) {
        self.tcp.close(bus);
        self.enter(bus, Phase::Leaving(ending));
    }

    pub fn end(&mut self, bus: &mut Bus, shared: &mut Resources, ending: Ending) {
        let leaving = matches!(self.phase, Phase::Leaving(_));
        if self.tcp.is_shut() && (leaving || self.tcp.status() == Status::Finished) {
            self.tcp.flush(bus);
        } else {
            self.tcp.abort(bus);
        }
        if let Some(qp) = &mut self.qp {
            qp.fail(bus, shared);
        }
        let mailbox = self.mailbox;
        match ending {
            Ending::Connect(code) => mailbox.handshake(bus, IwarpEvent::ConnectComplete, code),
            Ending::Mpa(code) => mailbox.handshake(bus, IwarpEvent::MpaHandshakeComplete, code),
            Ending::Close(code) => {
                bus.report(IwarpEvent::QpInErrorState, mailbox.handle, code as u8, code)
            }
        }
        self.phase = Phase::Ended;
    }
}
