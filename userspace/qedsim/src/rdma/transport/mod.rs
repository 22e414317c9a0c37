// SPDX-License-Identifier: GPL-2.0 OR MIT

//! InfiniBand's reliable connected and XRC transports.
//!
//! A connection to the adapter itself runs the same protocol on the same frames as any other.

pub(super) mod requester;
pub(super) mod responder;
mod timer;

use crate::{
    bus::Bus,
    net::roce::{Header, Packet, Route, PSN_MASK},
};

/// A half sends up to this many packets in a turn.
const BURST: usize = 16;

/// How far `psn` on the wire is ahead of `reference`, which need not have wrapped.
fn distance(reference: u64, psn: u32) -> i64 {
    // Sign-extends from 24 bits.
    (((psn.wrapping_sub(reference as u32) & PSN_MASK) << 8) as i32 >> 8).into()
}

/// Where one half of a QP sends to.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub route: Route,
    pub xrc: bool,
    mtu: u32,
}

fn checked_mtu(mtu: u16) -> Result<u32, String> {
    let valid = mtu.is_power_of_two() && (256..=4096).contains(&mtu);
    valid
        .then_some(mtu.into())
        .ok_or(format!("an MTU of {mtu}"))
}

/// The [`Path`] in a create command. The commands of the two halves name its fields alike.
macro_rules! path_of {
    ($icid:expr, $it:expr) => {
        super::Path {
            route: crate::net::roce::Route {
                flavor: $it.roce_flavor.try_into()?,
                source_mac: $it.local_mac_addr,
                destination_mac: $it.remote_mac_addr,
                vlan: $it.vlan_id,
                source: $it.src_gid,
                destination: $it.dst_gid,
                traffic_class: $it.traffic_class,
                flow_label: $it.flow_label,
                hop_limit: $it.hop_limit,
                udp_port: match $it.udp_src_port {
                    0 => 0xc000 | ($icid ^ $it.dst_qp_id as u16),
                    given => given,
                },
                p_key: $it.p_key,
                destination_qp: $it.dst_qp_id,
            },
            xrc: $it.xrc_flag,
            mtu: super::checked_mtu($it.mtu)?,
        }
    };
}
use path_of;

/// Applies a modify command of either half to a [`Path`].
macro_rules! modify_path {
    ($path:expr, $it:expr) => {
        if $it.address_vector_flg {
            $path.mtu = super::checked_mtu($it.mtu)?;
            let route = &mut $path.route;
            (route.source, route.destination) = ($it.src_gid, $it.dst_gid);
            (route.traffic_class, route.flow_label) = ($it.traffic_class, $it.flow_label);
            route.hop_limit = $it.hop_limit;
        }
        if $it.p_key_flg {
            $path.route.p_key = $it.p_key;
        }
    };
}
use modify_path;

impl Path {
    pub fn admits(&self, packet: &Packet<'_>) -> bool {
        self.route.is_answered_by(&packet.route) && self.xrc == packet.header.xrc
    }

    /// How many packets a message of `length` bytes takes.
    fn packets(&self, length: u32) -> u64 {
        length.div_ceil(self.mtu).max(1).into()
    }

    /// The offset and size of packet `index` of a message of `length` bytes.
    fn slice(&self, length: u32, index: u64) -> (u32, u32) {
        let offset = (index * u64::from(self.mtu)).min(length.into()) as u32;
        (offset, (length - offset).min(self.mtu))
    }

    /// Sends a packet with `size` bytes of payload, unless `fill` cannot supply them.
    fn send<E>(
        &self,
        bus: &mut Bus,
        header: Header,
        size: u32,
        fill: impl FnOnce(&Bus, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let header = Header {
            xrc: self.xrc,
            ..header
        };
        let frame = self
            .route
            .frame(&header, size as usize, |payload| fill(bus, payload))?;
        if self.route.is_loopback() {
            bus.loop_back(frame);
        } else if bus.port.link {
            bus.stats.rdma_tx_bytes += u64::from(size);
            bus.send(frame);
        }
        Ok(())
    }
}
