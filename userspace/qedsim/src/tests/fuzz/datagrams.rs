// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The way of a packet of QP1 through the adapter, for a target that brings the packet.

use super::scene::damage;
use crate::{
    formats::{chip::Protocol, l2::*, Format},
    net::roce::{self, Kind},
    tests::ethernet::{Queues, BUFFER},
};
use arbitrary::{Result, Unstructured};

const GRH: usize = 40;

/// What the adapter reads in a datagram. An IPv4 address is the last four bytes of a GID.
#[derive(Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Carried {
    /// The source, then the destination, as in `gids` and `qps`.
    pub macs: [[u8; 6]; 2],
    pub gids: [[u8; 16]; 2],
    pub qps: [u32; 2],
    pub vlan: u16,
    pub traffic_class: u8,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub partition_key: u16,
    pub psn: u32,
    pub solicited: bool,
    pub payload: Vec<u8>,
}

/// Sends `frame`, which must be no violation, and has it come back with damage from `input`.
/// An arrival fills no more than its buffer, with the packet's own payload.
pub fn carry_datagram(
    frame: &[u8],
    over_udp: bool,
    input: &mut Unstructured<'_>,
) -> Result<Carried> {
    let mut queues = Queues::new(Protocol::Core);
    let first = Ll2TxFirst {
        start_bd: true,
        nbds: 1,
        ip_csum: over_udp,
        roce_flav: over_udp,
        ..Default::default()
    };
    let frames = queues.send(frame, &[first.to_bytes()[10..].into()]);
    let [frame] = &frames[..] else {
        panic!("{:?}", queues.rig.adapter.take_violations())
    };

    let mut damaged = frame.clone();
    damaged[..6].copy_from_slice(&queues.rig.mac);
    damage(input, &mut damaged)?;
    roce::reseal(&mut damaged);
    let entry: Option<GsiCompletion> = queues.receive(&damaged);
    let packet = roce::parse(&damaged).ok().filter(|it| {
        let target = (it.route.destination_mac.0, it.route.destination_qp);
        it.header.kind == Kind::Datagram && target == (queues.rig.mac, 1)
    });
    assert_eq!(entry.is_some(), packet.is_some());
    let stored = queues.rig.read(queues.buffers, 2 * usize::from(BUFFER));
    let mut end = 0;
    if let Some((entry, packet)) = entry.zip(packet) {
        end = (GRH + packet.payload.len()).min(BUFFER.into());
        assert_eq!(stored[GRH..end], packet.payload[..end - GRH]);
        assert_eq!(usize::from(entry.data_length), packet.payload.len());
        assert_eq!(
            entry.data_length_error != 0,
            end - GRH < packet.payload.len()
        );
    }
    assert!(stored[end..] == vec![0; stored.len() - end]);

    let roce::Packet {
        route,
        header,
        payload,
        ..
    } = roce::parse(frame).unwrap();
    assert_eq!(header.kind, Kind::Datagram);
    Ok(Carried {
        macs: [route.source_mac.0, route.destination_mac.0],
        gids: [route.source.0, route.destination.0],
        qps: [header.source_qp, route.destination_qp],
        vlan: route.vlan,
        traffic_class: route.traffic_class,
        flow_label: route.flow_label,
        hop_limit: route.hop_limit,
        partition_key: route.p_key,
        psn: header.psn,
        solicited: header.solicited,
        payload: payload.into(),
    })
}
