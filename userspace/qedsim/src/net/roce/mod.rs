// SPDX-License-Identifier: GPL-2.0 OR MIT

//! RoCE packets: version 1 on Ethernet, and version 2 on UDP over IPv4 or IPv6.

mod header;

pub(crate) use header::{Extra, Header, Kind, Remote, Syndrome, PSN_MASK};

use super::frame::*;
use crate::formats::{commands::Flavor, Gid, Mac};
use etherparse::{
    EtherType, Ethernet2Header, IpDscp, IpEcn, IpNumber, Ipv4Header, Ipv6FlowLabel, Ipv6Header,
    UdpHeader,
};

const TYPE_ROCE: EtherType = EtherType(0x8915);
const UDP_PORT: u16 = 4791;
const UDP_HEADER: usize = UdpHeader::LEN;
/// The next header of a version 1 routing header.
const NEXT_IS_BTH: IpNumber = IpNumber(0x1b);
const BTH: usize = 12;
const ICRC: usize = 4;

/// Everything that is the same in all packets of one direction of a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Route {
    pub flavor: Flavor,
    pub source_mac: Mac,
    pub destination_mac: Mac,
    /// The tag, or 0 for none.
    pub vlan: u16,
    pub source: Gid,
    pub destination: Gid,
    pub traffic_class: u8,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub udp_port: u16,
    pub p_key: u16,
    pub destination_qp: u32,
}

/// A received packet.
pub(crate) struct Packet<'a> {
    pub route: Route,
    pub header: Header,
    /// The GRH, or the IP header.
    pub routing_header: &'a [u8],
    pub payload: &'a [u8],
}

#[derive(Debug, PartialEq)]
pub(crate) enum Rejected {
    NotRoce,
    Damaged,
}

/// Where the parts of a RoCE frame are.
struct Layout {
    link: Link,
    flavor: Flavor,
    bth: usize,
    /// Where the routing header says that the ICRC ends.
    end: usize,
}

impl Layout {
    /// `None` unless the frame is RoCE and has all headers up to the BTH.
    fn of(frame: &[u8]) -> Option<Self> {
        let link = Link::parse(frame)?;
        let (flavor, bth, end) = if link.ethertype == TYPE_ROCE {
            let bth = link.size + IPV6_HEADER;
            (
                Flavor::V1,
                bth,
                bth + usize::from(get_u16(frame.get(..bth)?, link.size + 4)),
            )
        } else {
            let ip = Ip::parse(frame, &link)
                .filter(|ip| ip.protocol == IpNumber::UDP && !ip.fragment)?;
            let (flavor, size) = if ip.v6 {
                (Flavor::V2Ipv6, IPV6_HEADER)
            } else {
                (Flavor::V2Ipv4, IPV4_HEADER)
            };
            let (udp, _) = UdpHeader::from_slice(&frame[ip.payload..]).ok()?;
            (ip.payload - ip.start == size && udp.destination_port == UDP_PORT).then_some(())?;
            (flavor, ip.payload + UDP_HEADER, ip.end)
        };
        (bth + BTH <= frame.len()).then_some(Self {
            link,
            flavor,
            bth,
            end,
        })
    }
}

/// The invariant CRC of a `packet` that starts at its routing header and has its BTH at `bth`.
/// Whatever a router may change counts as all ones.
fn icrc(flavor: Flavor, packet: &[u8], bth: usize) -> [u8; ICRC] {
    const ABSENT_LRH: usize = 8;
    let (headers, rest) = packet.split_at(bth + BTH);
    let mut buffer = [0xff; ABSENT_LRH + IPV6_HEADER + UDP_HEADER + BTH];
    let masked = &mut buffer[ABSENT_LRH..][..headers.len()];
    masked.copy_from_slice(headers);
    let variant: &[usize] = if flavor == Flavor::V2Ipv4 {
        &[1, 8, 10, 11]
    } else {
        masked[0] |= 0x0f;
        &[1, 2, 3, 7]
    };
    variant.iter().for_each(|&at| masked[at] = 0xff);
    if flavor != Flavor::V1 {
        masked[bth - 2..bth].fill(0xff);
    }
    masked[bth + 4] = 0xff;

    let mut crc = crc32fast::Hasher::new();
    crc.update(&buffer[..ABSENT_LRH + headers.len()]);
    crc.update(rest);
    crc.finalize().to_le_bytes()
}

fn pad_of(frame: &[u8], bth: usize) -> usize {
    usize::from((frame[bth + 1] >> 4) & 3)
}

impl Route {
    pub fn is_loopback(&self) -> bool {
        self.source_mac == self.destination_mac
    }

    /// Whether a packet that came by `other` is from the far end of this route.
    pub fn is_answered_by(&self, other: &Self) -> bool {
        const PARTITION: u16 = 0x7fff;
        (self.flavor, self.source_mac, self.source, self.destination)
            == (
                other.flavor,
                other.destination_mac,
                other.destination,
                other.source,
            )
            && (self.p_key ^ other.p_key) & PARTITION == 0
    }

    /// Builds a frame with `size` bytes of payload, which `fill` supplies.
    pub fn frame<E>(
        &self,
        header: &Header,
        size: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Vec<u8>, E> {
        let (ether_type, headers) = match self.flavor {
            Flavor::V1 => (TYPE_ROCE, IPV6_HEADER),
            Flavor::V2Ipv4 => (EtherType::IPV4, IPV4_HEADER + UDP_HEADER),
            Flavor::V2Ipv6 => (EtherType::IPV6, IPV6_HEADER + UDP_HEADER),
        };
        let ethernet = Ethernet2Header {
            source: self.source_mac.0,
            destination: self.destination_mac.0,
            ether_type,
        };
        let mut frame = Vec::with_capacity(size + 128);
        frame.extend(ethernet.to_bytes());
        if self.vlan != 0 {
            insert_vlan(&mut frame, self.vlan);
        }
        let start = frame.len();
        frame.resize(start + headers, 0);

        let pad = size.wrapping_neg() % 4;
        header.write(self, pad as u8, &mut frame);
        let payload = frame.len();
        frame.resize(payload + size + pad, 0);
        fill(&mut frame[payload..payload + size])?;

        let length = frame.len() - start + ICRC;
        self.write_routing(&mut frame[start..start + headers], length);
        frame.extend(icrc(self.flavor, &frame[start..], headers));
        Ok(frame)
    }

    /// Fills in the `headers` before the BTH, of a packet of `length` bytes in all.
    fn write_routing(&self, headers: &mut [u8], length: usize) {
        let udp = if self.flavor == Flavor::V2Ipv4 {
            headers[..IPV4_HEADER].copy_from_slice(&self.ipv4_header(length).to_bytes());
            IPV4_HEADER
        } else {
            headers[..IPV6_HEADER].copy_from_slice(&self.ipv6_header(length).to_bytes());
            IPV6_HEADER
        };
        if self.flavor != Flavor::V1 {
            let header = UdpHeader {
                source_port: self.udp_port,
                destination_port: UDP_PORT,
                length: (length - udp) as u16,
                // The ICRC protects the packet.
                checksum: 0,
            };
            headers[udp..].copy_from_slice(&header.to_bytes());
        }
    }

    fn ipv4_header(&self, length: usize) -> Ipv4Header {
        let address = |Gid([.., a, b, c, d])| [a, b, c, d];
        let mut header = Ipv4Header {
            dscp: IpDscp::try_new(self.traffic_class >> 2).expect("it has 6 bits"),
            ecn: IpEcn::try_new(self.traffic_class & IpEcn::MAX_U8).expect("it has 2 bits"),
            total_len: length as u16,
            dont_fragment: true,
            time_to_live: self.hop_limit,
            protocol: IpNumber::UDP,
            source: address(self.source),
            destination: address(self.destination),
            ..Default::default()
        };
        header.header_checksum = header.calc_header_checksum();
        header
    }

    /// The GRH of version 1 has this layout too.
    fn ipv6_header(&self, length: usize) -> Ipv6Header {
        let flow_label = self.flow_label & Ipv6FlowLabel::MAX_U32;
        Ipv6Header {
            traffic_class: self.traffic_class,
            flow_label: Ipv6FlowLabel::try_new(flow_label).expect("it has 20 bits"),
            payload_length: (length - IPV6_HEADER) as u16,
            next_header: match self.flavor {
                Flavor::V1 => NEXT_IS_BTH,
                _ => IpNumber::UDP,
            },
            hop_limit: self.hop_limit,
            source: self.source.0,
            destination: self.destination.0,
        }
    }
}

/// Pads a datagram that the driver built, and adds its ICRC. `None` if a receiver would drop it.
pub(super) fn finish_datagram(frame: &mut Vec<u8>) -> Option<()> {
    let Layout {
        link,
        flavor,
        bth,
        end,
    } = Layout::of(frame)?;
    frame.resize(frame.len() + pad_of(frame, bth), 0);
    frame.extend(icrc(flavor, &frame[link.size..], bth - link.size));
    (frame.len() == end && parse(frame).is_ok()).then_some(())
}

/// Makes the checksums of a changed frame right again, if it still has a place for them.
#[cfg(any(test, fuzzing))]
pub(crate) fn reseal(frame: &mut [u8]) -> Option<()> {
    let Layout {
        link,
        flavor,
        bth,
        end,
    } = Layout::of(frame)?;
    if let Some(ip) = Ip::parse(frame, &link) {
        ip.set_header_checksum(frame);
    }
    let (frame, crc) = frame.get_mut(..end)?.split_last_chunk_mut()?;
    (bth + BTH <= frame.len()).then(|| *crc = icrc(flavor, &frame[link.size..], bth - link.size))
}

pub(crate) fn parse(frame: &[u8]) -> Result<Packet<'_>, Rejected> {
    let layout = Layout::of(frame).ok_or(Rejected::NotRoce)?;
    decode(frame, layout).ok_or(Rejected::Damaged)
}

fn decode(
    frame: &[u8],
    Layout {
        link,
        flavor,
        bth,
        end,
    }: Layout,
) -> Option<Packet<'_>> {
    let (frame, crc) = frame.get(..end)?.split_last_chunk()?;
    let mut reader = Reader(frame.get(bth..)?);
    let (header, p_key, destination_qp) = Header::parse(&mut reader)?;
    (*crc == icrc(flavor, &frame[link.size..], bth - link.size)).then_some(())?;
    let payload = &reader.0[..reader.0.len().checked_sub(pad_of(frame, bth))?];

    let udp = if flavor == Flavor::V1 {
        bth
    } else {
        bth - UDP_HEADER
    };
    let ip = &frame[link.size..udp];
    let gid = |address: &[u8]| {
        let mut gid = Gid::default();
        gid.0[16 - address.len()..].copy_from_slice(address);
        gid
    };
    let first = Reader(ip).u32()?;
    let (traffic_class, flow_label, hop_limit, addresses) = if flavor == Flavor::V2Ipv4 {
        (checksum(&[ip]) == 0).then_some((ip[1], 0, ip[8], &ip[12..]))?
    } else {
        ((first >> 20) as u8, first & 0xf_ffff, ip[7], &ip[8..])
    };
    let (source, destination) = addresses.split_at(addresses.len() / 2);
    let route = Route {
        flavor,
        source_mac: link.source,
        destination_mac: link.destination,
        vlan: link.vlan.unwrap_or(0),
        source: gid(source),
        destination: gid(destination),
        traffic_class,
        flow_label,
        hop_limit,
        udp_port: if flavor == Flavor::V1 {
            0
        } else {
            get_u16(frame, udp)
        },
        p_key,
        destination_qp,
    };
    Some(Packet {
        route,
        header,
        routing_header: ip,
        payload,
    })
}
