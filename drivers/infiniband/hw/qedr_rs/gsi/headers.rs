// SPDX-License-Identifier: GPL-2.0

//! The headers of QP1's packets, as annexes A16 and A17 of the InfiniBand specification give them.
//! Firmware fills in the IPv4 checksum and appends the ICRC.

use kernel::prelude::*;
use rdma::{
    ah::{Address, Network},
    port::DEFAULT_PKEY,
};

pub(crate) const QP_NUMBER: u32 = 1;

const ETHERTYPE_VLAN: u16 = 0x8100;
const ETHERTYPE_ROCE: u16 = 0x8915;
const ETHERTYPE_IPV4: u16 = 0x0800;
const ETHERTYPE_IPV6: u16 = 0x86dd;
const NEXT_IS_UDP: u8 = 17;
const NEXT_IS_TRANSPORT: u8 = 0x1b;
const DONT_FRAGMENT: u16 = 0x4000;
const ROCE_PORT: u16 = 4791;
const UD_SEND_ONLY: u8 = 0x64;
const QP1_QKEY: u32 = 0x8001_0000;

const IPV4_BYTES: u16 = 20;
const UDP_BYTES: u16 = 8;
/// The base and datagram transport headers, and the ICRC.
const TRANSPORT_BYTES: u16 = 12 + 8 + 4;
const MAX_PAYLOAD: u16 = 4096;

pub(super) struct Datagram<'a> {
    pub(super) address: &'a Address,
    pub(super) dest_qp_num: u32,
    pub(super) psn: u32,
    pub(super) solicited: bool,
    /// Of the payload.
    pub(super) length: u16,
}

pub(super) struct Headers {
    bytes: [u8; Self::ROOM],
    length: usize,
}

impl Headers {
    /// More than the longest headers, and a power of two.
    pub(super) const ROOM: usize = 128;
    pub(super) const WORDS: usize = Self::ROOM / size_of::<u64>();

    /// Fails for a payload that would need padding, which no management datagram does.
    pub(super) fn new(datagram: &Datagram<'_>) -> Result<Self> {
        if datagram.length > MAX_PAYLOAD || datagram.length % 4 != 0 {
            return Err(EINVAL);
        }
        let address = datagram.address;
        let transport = datagram.length.wrapping_add(TRANSPORT_BYTES);
        let udp = transport.wrapping_add(UDP_BYTES);
        let mut headers = Self {
            bytes: [0; Self::ROOM],
            length: 0,
        };

        headers
            .put(address.destination_mac)
            .put(datagram.address.source_mac);
        if let Some(vlan) = address.vlan {
            headers.short(ETHERTYPE_VLAN).short(vlan);
        }
        match address.network {
            Network::Ethernet => {
                headers
                    .short(ETHERTYPE_ROCE)
                    .global_route(address, transport, NEXT_IS_TRANSPORT)
            }
            Network::Ipv4 => headers.short(ETHERTYPE_IPV4).ipv4(address, udp).udp(udp),
            Network::Ipv6 => headers
                .short(ETHERTYPE_IPV6)
                .global_route(address, udp, NEXT_IS_UDP)
                .udp(udp),
        }
        .transport(datagram);
        Ok(headers)
    }

    fn put(&mut self, bytes: impl IntoIterator<Item = u8>) -> &mut Self {
        for (to, from) in self.bytes.iter_mut().skip(self.length).zip(bytes) {
            *to = from;
            self.length = self.length.wrapping_add(1);
        }
        self
    }

    fn short(&mut self, value: u16) -> &mut Self {
        self.put(value.to_be_bytes())
    }

    fn long(&mut self, value: u32) -> &mut Self {
        self.put(value.to_be_bytes())
    }

    /// A GRH and an IPv6 header are laid out alike.
    fn global_route(&mut self, address: &Address, length: u16, next: u8) -> &mut Self {
        let class = u32::from(address.traffic_class);
        self.long((6 << 28) | (class << 20) | (address.flow_label & 0xf_ffff))
            .short(length)
            .put([next, address.hop_limit])
            .put(address.source_gid)
            .put(address.destination_gid)
    }

    fn ipv4(&mut self, address: &Address, length: u16) -> &mut Self {
        let mapped = |gid| u128::from_be_bytes(gid) as u32;
        self.put([0x45, address.traffic_class])
            .short(length.wrapping_add(IPV4_BYTES))
            .short(0)
            .short(DONT_FRAGMENT)
            .put([address.hop_limit, NEXT_IS_UDP])
            .short(0)
            .long(mapped(address.source_gid))
            .long(mapped(address.destination_gid))
    }

    /// The source port is 0, as firmware's own is, and there is no checksum.
    fn udp(&mut self, length: u16) -> &mut Self {
        self.short(0).short(ROCE_PORT).short(length).short(0)
    }

    fn transport(&mut self, datagram: &Datagram<'_>) {
        self.put([UD_SEND_ONLY, u8::from(datagram.solicited) << 7])
            .short(DEFAULT_PKEY)
            .long(datagram.dest_qp_num & 0xff_ffff)
            .long(datagram.psn)
            .long(QP1_QKEY)
            .long(QP_NUMBER);
    }

    pub(super) fn length(&self) -> u16 {
        self.length as u16
    }

    /// As the words of a [`qed::Ring`].
    pub(super) fn words(&self) -> [u64; Self::WORDS] {
        let mut words = [0; Self::WORDS];
        for (word, bytes) in words.iter_mut().zip(self.bytes.chunks_exact(8)) {
            *word = bytes.try_into().map_or(0, u64::from_le_bytes);
        }
        words
    }
}
