// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ethernet and IP headers, and the Internet checksum.

use crate::formats::Mac;

pub(crate) const ETHERNET_HEADER: usize = 14;
pub(crate) const VLAN_TAG: usize = 4;
pub(crate) const VLAN_ID: u16 = 0xfff;
pub(crate) const IPV4_HEADER: usize = 20;
pub(crate) const IPV6_HEADER: usize = 40;

pub(crate) const TYPE_VLAN: u16 = 0x8100;
pub(crate) const TYPE_IPV4: u16 = 0x0800;
pub(crate) const TYPE_IPV6: u16 = 0x86dd;
pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;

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
    frame.splice(at..at, [TYPE_VLAN, tag].map(u16::to_be_bytes).concat());
}

/// An Ethernet header.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub destination: Mac,
    pub source: Mac,
    pub vlan: Option<u16>,
    pub ethertype: u16,
    pub size: usize,
}

impl Link {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let mut reader = Reader(frame);
        let (destination, source) = (Mac(reader.bytes()?), Mac(reader.bytes()?));
        let (vlan, ethertype) = match reader.u16()? {
            TYPE_VLAN => (Some(reader.u16()?), reader.u16()?),
            ethertype => (None, ethertype),
        };
        Some(Self {
            destination,
            source,
            vlan,
            ethertype,
            size: frame.len() - reader.0.len(),
        })
    }
}

/// An IP header with its options or extensions, as offsets in the frame.
#[derive(Clone, Copy)]
pub(crate) struct Ip {
    pub v6: bool,
    pub start: usize,
    /// Where the header of `protocol` starts. That is inside the frame.
    pub payload: usize,
    /// Where the header says that the packet ends. That may be anywhere.
    pub end: usize,
    pub protocol: u8,
    pub fragment: bool,
}

impl Ip {
    pub fn parse(frame: &[u8], link: &Link) -> Option<Self> {
        let start = link.size;
        let ip = match link.ethertype {
            TYPE_IPV4 => {
                let header = frame.get(start..start + IPV4_HEADER)?;
                Self {
                    v6: false,
                    start,
                    payload: start + (4 * usize::from(header[0] & 0xf)).max(IPV4_HEADER),
                    end: start + usize::from(get_u16(header, 2)),
                    protocol: header[9],
                    fragment: get_u16(header, 6) & 0x3fff != 0,
                }
            }
            TYPE_IPV6 => Self::parse_v6(frame, start)?,
            _ => return None,
        };
        (ip.payload <= frame.len()).then_some(ip)
    }

    fn parse_v6(frame: &[u8], start: usize) -> Option<Self> {
        const HOP_BY_HOP: u8 = 0;
        const FRAGMENT: u8 = 44;
        const DESTINATION_OPTIONS: u8 = 60;
        let header = frame.get(start..start + IPV6_HEADER)?;
        let (mut protocol, mut payload) = (header[6], start + IPV6_HEADER);
        let end = payload + usize::from(get_u16(header, 4));
        while matches!(protocol, HOP_BY_HOP | DESTINATION_OPTIONS) {
            let [next, words] = Reader(frame.get(payload..)?).bytes()?;
            (protocol, payload) = (next, payload + 8 * (usize::from(words) + 1));
        }
        Some(Self {
            v6: true,
            start,
            payload,
            end,
            protocol,
            fragment: protocol == FRAGMENT,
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
    let mut sum = 0;
    for part in parts {
        let pairs = part.chunks_exact(2);
        sum += pairs
            .remainder()
            .first()
            .map_or(0, |&last| u64::from(last) << 8);
        sum += pairs.map(|pair| u64::from(get_u16(pair, 0))).sum::<u64>();
    }
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    !(sum as u16)
}
