// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ethernet and IP headers, and the Internet checksum.

use crate::formats::Mac;
use etherparse::{
    checksum::Sum16BitWords, EtherType, Ethernet2Header, IpNumber, Ipv4Header, Ipv6Header,
    Ipv6RawExtHeaderSlice, SingleVlanHeader,
};

pub(crate) const ETHERNET_HEADER: usize = Ethernet2Header::LEN;
pub(crate) const VLAN_TAG: usize = SingleVlanHeader::LEN;
pub(crate) const VLAN_ID: u16 = 0xfff;
pub(crate) const IPV4_HEADER: usize = Ipv4Header::MIN_LEN;
pub(crate) const IPV6_HEADER: usize = Ipv6Header::LEN;

/// Takes big-endian fields off the front of a packet.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.bytes().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_be_bytes)
    }
}

pub(crate) fn get_u16(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

pub(crate) fn put_u16(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

pub(crate) fn insert_vlan(frame: &mut Vec<u8>, tag: u16) {
    let at = ETHERNET_HEADER - 2;
    let words = [EtherType::VLAN_TAGGED_FRAME.0, tag].map(u16::to_be_bytes);
    frame.splice(at..at, words.as_flattened().iter().copied());
}

/// An Ethernet header.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub destination: Mac,
    pub source: Mac,
    pub vlan: Option<u16>,
    pub ethertype: EtherType,
    pub size: usize,
}

impl Link {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let (header, rest) = Ethernet2Header::from_slice(frame).ok()?;
        let (vlan, ethertype, payload) = match header.ether_type {
            EtherType::VLAN_TAGGED_FRAME => {
                let (tag, payload) = SingleVlanHeader::from_slice(rest).ok()?;
                (Some(get_u16(rest, 0)), tag.ether_type, payload)
            }
            ethertype => (None, ethertype, rest),
        };
        Some(Self {
            destination: Mac(header.destination),
            source: Mac(header.source),
            vlan,
            ethertype,
            size: frame.len() - payload.len(),
        })
    }
}

/// An IP header with its options or extensions, as offsets in the frame.
///
/// The offloads change a frame in place, and go by the EtherType alone. etherparse's IP parsers
/// would also refuse a wrong version or header length.
#[derive(Clone, Copy)]
pub(crate) struct Ip {
    pub v6: bool,
    pub start: usize,
    /// Where the header of `protocol` starts. That is inside the frame.
    pub payload: usize,
    /// Where the header says that the packet ends. That may be anywhere.
    pub end: usize,
    pub protocol: IpNumber,
    pub fragment: bool,
}

impl Ip {
    pub fn parse(frame: &[u8], link: &Link) -> Option<Self> {
        let start = link.size;
        let ip = match link.ethertype {
            EtherType::IPV4 => {
                let header = frame.get(start..start + IPV4_HEADER)?;
                Self {
                    v6: false,
                    start,
                    payload: start + (4 * usize::from(header[0] & 0xf)).max(IPV4_HEADER),
                    end: start + usize::from(get_u16(header, 2)),
                    protocol: IpNumber(header[9]),
                    fragment: get_u16(header, 6) & 0x3fff != 0,
                }
            }
            EtherType::IPV6 => Self::parse_v6(frame, start)?,
            _ => return None,
        };
        (ip.payload <= frame.len()).then_some(ip)
    }

    fn parse_v6(frame: &[u8], start: usize) -> Option<Self> {
        let header = frame.get(start..start + IPV6_HEADER)?;
        let (mut protocol, mut payload) = (IpNumber(header[6]), start + IPV6_HEADER);
        let end = payload + usize::from(get_u16(header, 4));
        while matches!(
            protocol,
            IpNumber::IPV6_HEADER_HOP_BY_HOP | IpNumber::IPV6_DESTINATION_OPTIONS
        ) {
            let extension = Ipv6RawExtHeaderSlice::from_slice(&frame[payload..]).ok()?;
            protocol = extension.next_header();
            payload += extension.slice().len();
        }
        Some(Self {
            v6: true,
            start,
            payload,
            end,
            protocol,
            fragment: protocol == IpNumber::IPV6_FRAGMENTATION_HEADER,
        })
    }

    /// The source address, then the destination.
    pub fn addresses<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        &frame[self.start..][if self.v6 { 8..40 } else { 12..20 }]
    }

    /// Zero if the IPv4 header is intact.
    pub fn header_checksum(&self, frame: &[u8]) -> u16 {
        checksum(&[&frame[self.start..self.payload]])
    }

    pub fn set_header_checksum(&self, frame: &mut [u8]) {
        if !self.v6 {
            put_u16(frame, self.start + 10, 0);
            put_u16(frame, self.start + 10, self.header_checksum(frame));
        }
    }
}

/// The Internet checksum of `parts`, of which only the last may have an odd length.
pub(crate) fn checksum(parts: &[&[u8]]) -> u16 {
    let sum = parts
        .iter()
        .fold(Sum16BitWords::new(), |sum, part| sum.add_slice(part));
    u16::from_be(sum.ones_complement())
}
