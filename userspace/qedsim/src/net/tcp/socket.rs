// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One TCP connection, on a smoltcp interface of its own so that it costs nothing while idle.
//!
//! smoltcp's clock stands still, and the timers are kept here. Its own would start at 700 ms, stop
//! for good on any segment once the peer has sent a FIN, and never probe a closed window.

use super::{ip_packet, pipe::Pipe, Bare, Path, Segment};
use crate::{
    bus::Bus,
    net::frame::{IPV4_HEADER, IPV6_HEADER},
};
use smoltcp::{
    iface::{Config, Interface, PollResult, SocketHandle, SocketSet},
    socket::tcp::{self, SocketBuffer, State},
    time::Instant,
    wire::{HardwareAddress, IpCidr, TcpControl, TcpPacket, TcpSeqNumber, TCP_HEADER_LEN},
};
use std::{mem::take, time::Duration};

/// The largest window that needs no scaling.
const RECEIVE_BUFFER: usize = u16::MAX as usize;
const SEND_BUFFER: usize = 60 << 10;
const DEFAULT_MSS: u16 = 536;

const RESEND_AFTER: Duration = Duration::from_millis(200);
/// That keeps tests with loss short.
const RESEND_ON_LOSSY_WIRE: Duration = Duration::from_millis(10);
const SLOWEST_RESEND: Duration = Duration::from_secs(1);
/// A window of repeated segments gets one answer, since three would have it sent once more.
const REMINDER_GAP: Duration = Duration::from_millis(5);
/// Nothing acknowledges a reset, so a lossy wire gets this many.
const RESETS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Opening,
    Open,
    /// The peer has sent its FIN, and all before it has been read.
    Finished,
    Reset,
}

pub(crate) struct Socket {
    pub path: Path,
    interface: Interface,
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    pipe: Pipe,
    /// Our SYN, and the sequence number after it.
    syn: Vec<u8>,
    start: TcpSeqNumber,
    /// The acknowledgement that would repeat all that we have said.
    said: Option<Bare>,
    peer_window: u16,
    peer_mss: u16,
    peer_finished: bool,
    reset: bool,
    written: u64,
    resend_at: Option<Duration>,
    resend_due: bool,
    misses: u32,
    remind_at: Duration,
}

impl Socket {
    /// Answers `syn`, which starts at its TCP header, or else sends one. `None` if that or the
    /// addresses cannot start a connection.
    pub fn open(bus: &mut Bus, path: Path, syn: Option<&[u8]>) -> Option<Self> {
        let (local, remote) = (path.local, path.remote);
        if !local.addr.is_unicast() || !remote.addr.is_unicast() {
            return None;
        }
        let mut this = Self::new(bus, path);
        let socket = this.sockets.get_mut::<tcp::Socket<'_>>(this.handle);
        if let Some(syn) = syn {
            socket.listen(local).ok()?;
            let flow = path.flow();
            let syn = Segment::new(syn, remote.addr, local.addr, flow.vlan, path.local_mac)?;
            this.feed(&Some(syn).filter(|syn| syn.is_request() && syn.flow == flow)?);
        } else {
            socket
                .connect(this.interface.context(), remote, local)
                .ok()?;
        }
        this.flush(bus);
        (this.status() == Status::Opening).then_some(this)
    }

    fn new(bus: &Bus, path: Path) -> Self {
        let (header, prefix) = match path.is_v6() {
            true => (IPV6_HEADER, 128),
            false => (IPV4_HEADER, 32),
        };
        let mut pipe = Pipe {
            mtu: header + TCP_HEADER_LEN + usize::from(path.mss),
            incoming: None,
            outgoing: Vec::new(),
        };
        let mut config = Config::new(HardwareAddress::Ip);
        config.random_seed = bus.now.as_nanos() as u64 ^ (u64::from(path.local.port) << 48);
        let mut interface = Interface::new(config, &mut pipe, Instant::ZERO);
        interface.update_ip_addrs(|list| list.extend([IpCidr::new(path.local.addr, prefix)]));

        let buffer = |size| SocketBuffer::new(vec![0; size]);
        let mut socket = tcp::Socket::new(buffer(RECEIVE_BUFFER), buffer(SEND_BUFFER));
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.set_hop_limit(Some(path.ttl.max(1)));
        let mut sockets = SocketSet::new(Vec::new());
        Self {
            path,
            interface,
            handle: sockets.add(socket),
            sockets,
            pipe,
            syn: Vec::new(),
            start: TcpSeqNumber(0),
            said: None,
            peer_window: 0,
            peer_mss: DEFAULT_MSS,
            peer_finished: false,
            reset: false,
            written: 0,
            resend_at: None,
            resend_due: false,
            misses: 0,
            remind_at: Duration::ZERO,
        }
    }

    fn tcp(&self) -> &tcp::Socket<'static> {
        self.sockets.get(self.handle)
    }

    fn tcp_mut(&mut self) -> &mut tcp::Socket<'static> {
        self.sockets.get_mut(self.handle)
    }

    pub fn status(&self) -> Status {
        match self.tcp().state() {
            _ if self.reset => Status::Reset,
            State::Listen => Status::Reset,
            State::SynSent | State::SynReceived => Status::Opening,
            _ if self.peer_finished && !self.tcp().can_recv() => Status::Finished,
            _ => Status::Open,
        }
    }

    /// Whether the peer has yet to acknowledge data, our SYN or our FIN.
    pub fn is_waiting(&self) -> bool {
        match self.tcp().state() {
            State::Established | State::CloseWait => self.tcp().send_queue() > 0,
            State::Closed | State::Listen | State::FinWait2 | State::TimeWait => false,
            _ => true,
        }
    }

    /// Whether the peer has acknowledged our FIN.
    pub fn is_shut(&self) -> bool {
        !self.reset && !self.is_waiting() && !self.tcp().may_send()
    }

    pub fn mss(&self) -> usize {
        self.path.mss.min(self.peer_mss).into()
    }

    /// How many bytes have ever been written.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// How many of those the peer has acknowledged.
    pub fn acknowledged(&self) -> u64 {
        self.written - self.tcp().send_queue() as u64
    }

    pub fn room(&self) -> usize {
        SEND_BUFFER - self.tcp().send_queue()
    }

    /// Sends `data`, for which there must be room, in a segment of its own if the window allows.
    pub fn write(&mut self, bus: &mut Bus, data: &[u8]) {
        self.written += self.tcp_mut().send_slice(data).unwrap_or(0) as u64;
        self.flush(bus);
    }

    /// Appends what has arrived to `inbox`.
    pub fn read(&mut self, inbox: &mut Vec<u8>) {
        let mut append = |data: &mut [u8]| {
            inbox.extend_from_slice(data);
            (data.len(), data.len())
        };
        while self.tcp_mut().recv(&mut append).is_ok_and(|size| size > 0) {}
    }

    pub fn close(&mut self, bus: &mut Bus) {
        self.tcp_mut().close();
        self.flush(bus);
    }

    /// Resets the connection, unless it has ended or the peer has never been heard.
    pub fn abort(&mut self, bus: &mut Bus) {
        if let Some(said) = self.said.filter(|_| self.tcp().is_active()) {
            let control = TcpControl::Rst;
            let copies = if self.is_lossy(bus) { RESETS } else { 1 };
            (0..copies).for_each(|_| self.say(bus, Bare { control, ..said }));
        }
        self.reset = true;
    }

    fn is_lossy(&self, bus: &Bus) -> bool {
        bus.port.impairments.loss > 0.0 && !self.path.is_loopback()
    }

    fn say(&self, bus: &mut Bus, header: Bare) {
        let path = &self.path;
        path.send(bus, &header.packet(path.local, path.remote, path.ttl));
    }

    pub fn receive(&mut self, bus: &mut Bus, segment: &Segment<'_>) {
        let tcp = &segment.tcp;
        if self.reset || segment.is_request() {
            return;
        }
        if !self.path.is_loopback() {
            bus.stats.rdma_rx_bytes += tcp.payload.len() as u64;
        }
        if let Some(said) = self.said.filter(|_| tcp.control != TcpControl::Rst) {
            let old = tcp.seq_number < said.ack && segment.end() <= said.ack;
            // smoltcp would take such data while it has room, and then panic.
            let beyond = tcp.seq_number + tcp.payload.len() > said.ack + said.window.into();
            if old || beyond {
                if bus.now >= self.remind_at {
                    self.remind_at = bus.now + REMINDER_GAP;
                    self.say(bus, said);
                }
                return;
            }
        }
        let progress = |this: &Self| (this.acknowledged(), this.is_waiting());
        let before = progress(self);
        self.feed(segment);
        if progress(self) != before {
            (self.resend_at, self.resend_due, self.misses) = (None, false, 0);
        }
        self.emit(bus);
    }

    fn feed(&mut self, segment: &Segment<'_>) {
        let (tcp, before) = (&segment.tcp, self.tcp().state());
        self.inject(ip_packet(
            self.path.remote,
            self.path.local,
            1,
            segment.bytes,
        ));
        self.peer_window = tcp.window_len;
        if matches!(before, State::Listen | State::SynSent) {
            self.peer_mss = tcp.max_seg_size.unwrap_or(DEFAULT_MSS);
        }
        match (before, self.tcp().state()) {
            (_, State::CloseWait | State::Closing | State::TimeWait) => self.peer_finished = true,
            // A peer that has forgotten the connection answers our last FIN with a reset.
            (State::LastAck | State::Closing, State::Closed) if self.tcp().send_queue() == 0 => {}
            (State::TimeWait | State::Closed, _) => {}
            (_, State::Closed | State::Listen) => self.reset = true,
            _ => {}
        }
    }

    fn inject(&mut self, packet: Vec<u8>) {
        self.pipe.incoming = Some(packet);
        self.interface
            .poll_ingress_single(Instant::ZERO, &mut self.pipe, &mut self.sockets);
    }

    /// Sends all that can be sent.
    pub fn flush(&mut self, bus: &mut Bus) {
        if self.reset {
            return;
        }
        self.poll(bus);
        if take(&mut self.resend_due) && self.is_waiting() {
            self.resend(bus);
        }
        if self.is_waiting() && self.resend_at.is_none() {
            let first = match self.is_lossy(bus) && self.said.is_some() {
                true => RESEND_ON_LOSSY_WIRE,
                false => RESEND_AFTER,
            };
            let wait = (first * (1 << self.misses.min(8))).min(SLOWEST_RESEND);
            self.resend_at = Some(bus.now + wait + 2 * bus.port.impairments.delay);
        }
    }

    fn poll(&mut self, bus: &mut Bus) {
        let (pipe, sockets) = (&mut self.pipe, &mut self.sockets);
        while self.interface.poll_egress(Instant::ZERO, pipe, sockets) != PollResult::None {}
        self.emit(bus);
    }

    /// smoltcp goes back to the oldest unacknowledged byte on three duplicate acknowledgements,
    /// which it counts from a change of the window. A window of 1 makes it probe a closed one.
    fn resend(&mut self, bus: &mut Bus) {
        self.misses += 1;
        let Some(said) = self.said.filter(|_| self.status() != Status::Opening) else {
            bus.stats.retransmissions += 1;
            return self.path.send(bus, &self.syn);
        };
        let open = self.peer_window.max(1);
        for window in [0, open, open, open, open] {
            let duplicate = Bare {
                control: TcpControl::None,
                seq: said.ack,
                ack: TcpSeqNumber(self.start.0.wrapping_add(self.acknowledged() as i32)),
                window,
            };
            self.inject(duplicate.packet(self.path.remote, self.path.local, 1));
        }
        self.poll(bus);
    }

    /// Sends what smoltcp has put out, and notes what it says.
    fn emit(&mut self, bus: &mut Bus) {
        let ip_header = self.pipe.mtu - TCP_HEADER_LEN - usize::from(self.path.mss);
        for packet in take(&mut self.pipe.outgoing) {
            let tcp = TcpPacket::new_unchecked(&packet[ip_header..]);
            let (seq, end) = (tcp.seq_number(), tcp.seq_number() + tcp.segment_len());
            if tcp.syn() {
                (self.syn, self.start) = (packet.clone(), end);
            }
            if tcp.ack() && !tcp.rst() {
                let highest = self.said.map_or(seq, |said| said.seq);
                bus.stats.retransmissions += u64::from(seq < highest && seq < end);
                self.said = Some(Bare {
                    control: TcpControl::None,
                    seq: highest.max(end),
                    ack: tcp.ack_number(),
                    window: tcp.window_len(),
                });
            }
            if !self.path.is_loopback() && bus.port.link {
                bus.stats.rdma_tx_bytes += tcp.payload().len() as u64;
            }
            self.path.send(bus, &packet);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.resend_at
    }

    /// Says whether the next [`Self::flush`] will send something again.
    pub fn wake(&mut self, now: Duration) -> bool {
        self.resend_due |= self.resend_at.take_if(|due| *due <= now).is_some();
        self.resend_due
    }
}
