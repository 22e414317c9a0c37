// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A peer that is no adapter: it sends whichever segments it is told to, and never sends again.

use super::node::*;
use crate::{
    formats::iwarp::Rtr,
    net::{
        frame::{checksum, put_u16},
        iwarp::{
            ddp::{self, Cause, Message},
            mpa::{self, Frame, REQUEST},
        },
        tcp::Segment,
    },
    tests::{ethernet::tcp, verbs::Qp},
    Config,
};
use smoltcp::wire::TcpControl;
use std::time::Duration;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;
/// Where the TCP header is in a frame.
pub const TCP: usize = 34;

pub struct Stranger {
    pub node: Node,
    pub qp: Qp,
    /// Ours, then the adapter's.
    pub ports: [u16; 2],
    pub seq: u32,
    pub ack: u32,
    pub window: u16,
    /// What the adapter has sent in order, and how it has ended the connection.
    pub stream: Vec<u8>,
    pub finished: bool,
    pub reset: bool,
}

/// Makes the lengths and checksums of a frame right.
pub fn seal(frame: &mut [u8]) {
    let length = (frame.len() - TCP) as u16;
    put_u16(frame, 16, 20 + length);
    put_u16(frame, 24, 0);
    put_u16(frame, 24, checksum(&[&frame[14..TCP]]));
    put_u16(frame, TCP + 16, 0);
    let parts = [
        &frame[26..TCP],
        &[0, 6],
        &length.to_be_bytes(),
        &frame[TCP..],
    ];
    put_u16(frame, TCP + 16, checksum(&parts));
}

pub fn mpa_frame(offer: &Offer) -> Frame {
    Frame {
        revision: offer.mode as u8,
        crc: offer.crc,
        reject: false,
        enhanced: offer.mode as u8 == 2,
        private_data: offer.private_data(),
    }
}

pub fn fpdu(message: Message, last: bool, payload: &[u8]) -> Vec<u8> {
    mpa::fpdu(&[&message.header(last), payload].concat(), true)
}

impl Stranger {
    pub fn new(config: Config) -> Self {
        let mut node = Node::new(1, config);
        Self {
            qp: node.create_qp(),
            node,
            ports: [1234, PORT],
            seq: u32::MAX - 40,
            ack: 0,
            window: u16::MAX,
            stream: Vec::new(),
            finished: false,
            reset: false,
        }
    }

    /// It has opened a TCP connection to the adapter.
    pub fn calling() -> Self {
        let mut this = Self::new(Config::default());
        this.send(SYN, &[]);
        this.send(ACK, &[]);
        this
    }

    /// The adapter has sent it a SYN.
    pub fn dialled() -> Self {
        let mut this = Self::new(Config::default());
        this.ports = [PORT, 30000 + this.qp.icid];
        this.node.dial(&this.qp, 2, PORT);
        this.listen();
        this
    }

    /// The adapter has sent it a request.
    pub fn called() -> Self {
        let mut this = Self::dialled();
        this.send(SYN | ACK, &[]);
        assert!(Frame::take(&mut this.stream, REQUEST).unwrap().is_some());
        assert_eq!(this.node.heard(0), ["connect_complete ok"]);
        this
    }

    /// The adapter has accepted its request, and waits for an empty write.
    pub fn accepted() -> Self {
        let mut this = Self::calling();
        this.node.offer.rtrs = Rtr::Write as u8;
        this.send(ACK, &mpa_frame(&Offer::default()).to_bytes(REQUEST));
        assert_eq!(this.node.heard(0), ["connect_complete ok"]);
        this.node.answer(0, Some(&this.qp));
        this.listen();
        this.stream.clear();
        this
    }

    pub fn established() -> Self {
        let mut this = Self::accepted();
        this.send(ACK, &fpdu(Message::Write(Default::default()), true, &[]));
        assert_eq!(this.node.heard(0), [ESTABLISHED]);
        this
    }

    pub fn frame(&self, flags: u8, data: &[u8]) -> Vec<u8> {
        let mut frame = tcp(data);
        let header = [
            self.ports.map(u16::to_be_bytes).as_flattened(),
            &self.seq.to_be_bytes(),
            &self.ack.to_be_bytes(),
            &[0x50, flags],
            &self.window.to_be_bytes(),
        ]
        .concat();
        frame[TCP..][..header.len()].copy_from_slice(&header);
        seal(&mut frame);
        frame
    }

    /// Sends the next segment, and takes what comes back.
    pub fn send(&mut self, flags: u8, data: &[u8]) {
        let frame = self.frame(flags, data);
        let length = data.len() as u32 + u32::from(flags & (SYN | FIN) != 0);
        self.seq = self.seq.wrapping_add(length);
        self.node.adapter.receive(&frame);
        self.listen();
    }

    /// Takes what the adapter has to send just now, and returns the number of segments.
    pub fn listen(&mut self) -> usize {
        loop {
            self.node.adapter.run();
            let now = self.node.now;
            if !self.node.serve() && self.node.adapter.deadline().is_none_or(|due| due > now) {
                break;
            }
        }
        let frames: Vec<_> = std::iter::from_fn(|| self.node.adapter.take_frame()).collect();
        for frame in &frames {
            let tcp = Segment::parse(frame).expect("a damaged answer").tcp;
            let seq = tcp.seq_number.0 as u32;
            if [tcp.dst_port, tcp.src_port] != self.ports {
                continue;
            }
            self.reset |= tcp.control == TcpControl::Rst;
            if seq == self.ack || tcp.control == TcpControl::Syn {
                self.ack = seq.wrapping_add(tcp.segment_len() as u32);
                self.finished |= tcp.control == TcpControl::Fin;
                self.stream.extend(tcp.payload);
            }
        }
        frames.len()
    }

    /// Lets time pass, in which all that the adapter sends is lost. Returns the endpoint's events.
    pub fn stay_silent(&mut self, time: Duration) -> Vec<String> {
        pass(&mut [&mut self.node], time);
        self.node.heard(0)
    }

    /// The cause in the Terminate that ends the stream.
    pub fn terminated(&self) -> Option<Cause> {
        let mut rest = &self.stream[..];
        let last = std::iter::from_fn(|| mpa::take_fpdu(&mut rest, true)).last()?;
        match ddp::Segment::parse(last.unwrap()).unwrap().message {
            Message::Terminate(cause) if self.finished => Some(cause),
            _ => None,
        }
    }
}
