// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Checksums and TCP segmentation, which qede leaves to the adapter.

use super::frame::{checksum, get_u16, put_u16, Ip, Link, Reader, IPV6_HEADER};
use crate::formats::l2::*;
use etherparse::{
    ip_number::{TCP, UDP},
    TcpHeader,
};

const TCP_HEADER: usize = TcpHeader::MIN_LEN;

/// Where in the frame the TCP or UDP checksum is, if the packet is whole and has one.
fn checksum_field(frame: &[u8], ip: &Ip) -> Option<usize> {
    let field = match ip.protocol {
        TCP => ip.payload + 16,
        UDP => ip.payload + 6,
        _ => return None,
    };
    (!ip.fragment && field + 2 <= ip.end && ip.end <= frame.len()).then_some(field)
}

pub(super) fn transport_checksum(frame: &[u8], ip: &Ip) -> u16 {
    let segment = &frame[ip.payload..ip.end];
    let length = (segment.len() as u32).to_be_bytes();
    checksum(&[ip.addresses(frame), &[0, ip.protocol.0], &length, segment])
}

/// Fills in the TCP or UDP checksum. `None` if there is no such packet.
pub(super) fn set_transport_checksum(frame: &mut [u8], ip: &Ip) -> Option<()> {
    let field = checksum_field(frame, ip)?;
    put_u16(frame, field, 0);
    let sum = transport_checksum(frame, ip);
    put_u16(
        frame,
        field,
        if sum == 0 && ip.protocol == UDP {
            0xffff
        } else {
            sum
        },
    );
    Some(())
}

/// Cuts a TCP packet into frames with up to `mss` bytes of data each.
pub(super) fn segment(packet: &[u8], ip: &Ip, mss: usize) -> Option<Vec<Vec<u8>>> {
    const FIN_AND_PUSH: u8 = 0x09;
    const WINDOW_REDUCED: u8 = 0x80;
    let tcp = packet
        .get(ip.payload..ip.payload + TCP_HEADER)
        .filter(|_| ip.protocol == TCP)?;
    let sequence = Reader(&tcp[4..]).u32()?;
    let tcp_size = (4 * usize::from(tcp[12] >> 4)).max(TCP_HEADER);
    let (headers, data) = packet
        .split_at_checked(ip.payload + tcp_size)
        .filter(|_| mss > 0)?;

    let build = |(index, part): (usize, &[u8])| {
        let mut frame = [headers, part].concat();
        let ip = Ip {
            end: frame.len(),
            ..*ip
        };
        if ip.v6 {
            put_u16(
                &mut frame,
                ip.start + 4,
                (ip.end - ip.start - IPV6_HEADER) as u16,
            );
        } else {
            put_u16(&mut frame, ip.start + 2, (ip.end - ip.start) as u16);
            let id = get_u16(packet, ip.start + 4).wrapping_add(index as u16);
            put_u16(&mut frame, ip.start + 4, id);
        }
        let tcp = &mut frame[ip.payload..];
        tcp[4..8].copy_from_slice(&sequence.wrapping_add((index * mss) as u32).to_be_bytes());
        if index > 0 {
            tcp[13] &= !WINDOW_REDUCED;
        }
        if (index + 1) * mss < data.len() {
            tcp[13] &= !FIN_AND_PUSH;
        }
        ip.set_header_checksum(&mut frame);
        set_transport_checksum(&mut frame, &ip).map(|()| frame)
    };
    data.chunks(mss).enumerate().map(build).collect()
}

/// What the adapter's parser says of a received frame.
pub(super) fn classify(frame: &[u8], link: &Link) -> EthRxCompletion {
    let mut result = EthRxCompletion {
        tag8021qexist: link.vlan.is_some(),
        ..Default::default()
    };
    let Some(ip) = Ip::parse(frame, link) else {
        return result;
    };
    result.l3type = if ip.v6 { PARSED_IPV6 } else { PARSED_IPV4 };
    result.ipv4frag = ip.fragment && !ip.v6;
    result.iphdrerror = !ip.v6 && ip.header_checksum(frame) != 0;
    if let Some(field) = checksum_field(frame, &ip) {
        result.l4protocol = if ip.protocol == TCP {
            PARSED_TCP
        } else {
            PARSED_UDP
        };
        result.l4chksmwascalculated = ip.protocol == TCP || get_u16(frame, field) != 0;
        result.l4chksmerror = result.l4chksmwascalculated && transport_checksum(frame, &ip) != 0;
    }
    result
}
