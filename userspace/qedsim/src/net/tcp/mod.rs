// SPDX-License-Identifier: GPL-2.0 OR MIT

//! TCP segments in frames, and the offloaded connections that they belong to.

mod pipe;
mod socket;

pub(crate) use socket::{Socket, Status};

use super::{
    frame::{insert_vlan, Ip, Link, IPV6_HEADER, VLAN_ID},
    offload::transport_checksum,
};
use crate::{bus::Bus, formats::Mac};
use etherparse::{EtherType, Ethernet2Header, IpNumber};
use smoltcp::{
    phy::ChecksumCapabilities,
    wire::{
        IpAddress, IpEndpoint, IpProtocol, IpRepr, TcpControl, TcpPacket, TcpRepr, TcpSeqNumber,
    },
};

/// What tells connections apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Flow {
    pub local: IpEndpoint,
    pub remote: IpEndpoint,
    pub vlan: u16,
}

/// A segment for us, with right checksums.
pub(crate) struct Segment<'a> {
    pub flow: Flow,
    pub destination: Mac,
    pub tcp: TcpRepr<'a>,
    bytes: &'a [u8],
}

/// An address of 4 bytes, or else the first 16.
pub(crate) fn address(bytes: &[u8]) -> IpAddress {
    match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => IpAddress::Ipv4(v4.into()),
        Err(_) => IpAddress::Ipv6(std::array::from_fn::<u8, 16, _>(|i| bytes[i]).into()),
    }
}

impl<'a> Segment<'a> {
    /// Fragments, and packets with IPv6 extension headers, are left to the host.
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let link = Link::parse(frame)?;
        let ip = Ip::parse(frame, &link)?;
        let bytes = frame.get(ip.payload..ip.end)?;
        let plain = match ip.v6 {
            true => ip.payload == ip.start + IPV6_HEADER,
            false => !ip.fragment && ip.header_checksum(frame) == 0,
        };
        if !plain || ip.protocol != IpNumber::TCP || transport_checksum(frame, &ip) != 0 {
            return None;
        }
        let addresses = ip.addresses(frame);
        let (remote, local) = addresses.split_at(addresses.len() / 2);
        let vlan = link.vlan.map_or(0, |tag| tag & VLAN_ID);
        Self::new(
            bytes,
            address(remote),
            address(local),
            vlan,
            link.destination,
        )
    }

    fn new(bytes: &'a [u8], from: IpAddress, to: IpAddress, vlan: u16, mac: Mac) -> Option<Self> {
        let packet = TcpPacket::new_checked(bytes).ok()?;
        let tcp = TcpRepr::parse(&packet, &from, &to, &ChecksumCapabilities::ignored()).ok()?;
        Some(Self {
            flow: Flow {
                local: IpEndpoint::new(to, tcp.dst_port),
                remote: IpEndpoint::new(from, tcp.src_port),
                vlan,
            },
            destination: mac,
            tcp,
            bytes,
        })
    }

    /// Whether it asks for a connection.
    pub fn is_request(&self) -> bool {
        self.tcp.control == TcpControl::Syn && self.tcp.ack_number.is_none()
    }

    fn end(&self) -> TcpSeqNumber {
        self.tcp.seq_number + self.tcp.segment_len()
    }
}

/// The header of a segment without data.
#[derive(Clone, Copy)]
struct Bare {
    control: TcpControl,
    seq: TcpSeqNumber,
    ack: TcpSeqNumber,
    window: u16,
}

impl Bare {
    fn packet(self, from: IpEndpoint, to: IpEndpoint, ttl: u8) -> Vec<u8> {
        let tcp = TcpRepr {
            src_port: from.port,
            dst_port: to.port,
            control: self.control,
            seq_number: self.seq,
            ack_number: Some(self.ack),
            window_len: self.window,
            window_scale: None,
            max_seg_size: None,
            sack_permitted: false,
            sack_ranges: [None; 3],
            timestamp: None,
            payload: &[],
        };
        let mut bytes = vec![0; tcp.buffer_len()];
        let packet = &mut TcpPacket::new_unchecked(&mut bytes);
        tcp.emit(packet, &from.addr, &to.addr, &Default::default());
        ip_packet(from, to, ttl, &bytes)
    }
}

fn ip_packet(from: IpEndpoint, to: IpEndpoint, ttl: u8, segment: &[u8]) -> Vec<u8> {
    let ip = IpRepr::new(from.addr, to.addr, IpProtocol::Tcp, segment.len(), ttl);
    let mut packet = vec![0; ip.header_len()];
    ip.emit(&mut packet[..], &Default::default());
    packet.extend(segment);
    packet
}

/// Where a connection's segments go.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub local: IpEndpoint,
    pub remote: IpEndpoint,
    pub local_mac: Mac,
    pub remote_mac: Mac,
    /// The whole VLAN tag, or zero for none.
    pub tag: u16,
    pub ttl: u8,
    pub mss: u16,
}

impl Path {
    pub fn flow(&self) -> Flow {
        Flow {
            local: self.local,
            remote: self.remote,
            vlan: self.tag & VLAN_ID,
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.local_mac == self.remote_mac
    }

    fn is_v6(&self) -> bool {
        matches!(self.local.addr, IpAddress::Ipv6(_))
    }

    fn send(&self, bus: &mut Bus, packet: &[u8]) {
        let header = Ethernet2Header {
            source: self.local_mac.0,
            destination: self.remote_mac.0,
            ether_type: match self.is_v6() {
                true => EtherType::IPV6,
                false => EtherType::IPV4,
            },
        };
        let mut frame = [&header.to_bytes(), packet].concat();
        if self.tag != 0 {
            insert_vlan(&mut frame, self.tag);
        }
        if self.is_loopback() {
            bus.loop_back(frame);
        } else {
            bus.send(frame);
        }
    }

    /// Answers a segment of a connection that has ended: after an orderly close a FIN that is sent
    /// again is acknowledged, and more data is refused.
    pub fn answer_late(&self, bus: &mut Bus, segment: &Segment<'_>, orderly: bool) {
        let tcp = &segment.tcp;
        let control = match tcp.control {
            TcpControl::Rst => return,
            TcpControl::Fin if orderly => TcpControl::None,
            _ if orderly && tcp.payload.is_empty() => return,
            _ => TcpControl::Rst,
        };
        let answer = Bare {
            control,
            seq: tcp.ack_number.unwrap_or_default(),
            ack: segment.end(),
            window: 0,
        };
        self.send(bus, &answer.packet(self.local, self.remote, self.ttl));
    }
}
