// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The light L2 queues that carry QP1, on which connection management travels.
//!
//! The driver builds all headers of a datagram, and firmware adds the ICRC. On receipt firmware
//! removes the headers, and gives the buffer the routing header and the payload.

use super::{
    frame::{insert_vlan, Ip, Link},
    roce::{self, Packet},
    transmit::{Descriptor, TransmitQueue},
};
use crate::{
    bus::Bus,
    chip::{interrupts::IndexSlot, slow_path::Command},
    formats::{chip::LL2_PRODUCERS, l2::*, Format},
    ring::{Chain, ReportedRing, Ring},
};
use std::collections::BTreeMap;

const GSI_QP: u32 = 1;
/// A buffer starts with this much room for the routing header. An IPv4 header goes at its end.
const GRH_SIZE: usize = 40;

struct ReceiveQueue {
    buffers: Chain,
    completions: ReportedRing,
    producers: u32,
    gsi: bool,
}

#[derive(Default)]
pub(crate) struct Ll2 {
    receive: BTreeMap<u16, ReceiveQueue>,
    transmit: BTreeMap<u16, TransmitQueue>,
}

impl Ll2 {
    pub fn execute(&mut self, bus: &mut Bus, command: Command) -> Result<(), String> {
        let code = Ll2Command::try_from(command.code)?;
        let (name, cid) = (format!("ll2_{code}"), command.cid);
        let in_order = match code {
            Ll2Command::RxQueueStart => {
                let start: Ll2RxStart = command.parameters(bus, name);
                let ring = Ring::new(
                    start.cqe_pbl_addr,
                    start.num_of_pbl_pages,
                    GsiCompletion::SIZE,
                )?;
                let queue = ReceiveQueue {
                    buffers: Chain::new(start.bd_base, Buffer::SIZE as u16),
                    completions: ReportedRing::new(
                        ring,
                        IndexSlot::new(start.sb_id, start.sb_index)?,
                    ),
                    producers: LL2_PRODUCERS + 4 * u32::from(start.queue_id),
                    gsi: start.gsi_offload_flag != 0,
                };
                self.receive.insert(cid, queue).is_none()
            }
            Ll2Command::TxQueueStart => {
                let Ll2TxStart {
                    pbl_base_addr,
                    pbl_size,
                    sb_id,
                    sb_index,
                    ..
                } = command.parameters::<Ll2TxStart>(bus, name);
                let queue = TransmitQueue::new(pbl_base_addr, pbl_size, sb_id, sb_index)?;
                self.transmit.insert(cid, queue).is_none()
            }
            Ll2Command::RxQueueStop => {
                command.trace(bus, name);
                self.receive.remove(&cid).is_some()
            }
            Ll2Command::TxQueueStop => {
                command.trace(bus, name);
                self.transmit.remove(&cid).is_some()
            }
        };
        in_order
            .then_some(())
            .ok_or("the queue is in that state already".into())
    }

    /// Transmits up to `producer`, if `cid` is one of our queues.
    pub fn ring(&mut self, bus: &mut Bus, cid: u16, producer: u16) -> bool {
        let count = |descriptor: &Descriptor| {
            let first = Ll2TxFirst::parse(descriptor);
            first.start_bd.then_some(first.nbds)
        };
        let queue = self.transmit.get_mut(&cid);
        queue
            .map(|queue| queue.drain(bus, producer, count, send))
            .is_some()
    }

    pub fn receive(&mut self, bus: &mut Bus, packet: &Packet<'_>) {
        let queue = self.receive.values_mut().find(|queue| queue.gsi);
        let Some(queue) = queue.filter(|_| packet.route.destination_qp == GSI_QP) else {
            return;
        };
        let producer = bus.registers.get(queue.producers) as u16;
        let Some(descriptor) = queue.buffers.next(bus, producer) else {
            return;
        };

        let buffer: Buffer = bus.load(descriptor);
        let gap = &[0; GRH_SIZE][packet.routing_header.len()..];
        let data = [gap, packet.routing_header, packet.payload].concat();
        let fitting = data.len().min(buffer.nbytes.into());
        bus.write(buffer.addr.0, &data[..fitting]);

        let [a, b, c, d, e, f] = packet.route.source_mac.0;
        let entry = GsiCompletion {
            r#type: CORE_RX_CQE_TYPE_GSI_OFFLOAD,
            data_length_error: (fitting < data.len()).into(),
            data_length: packet.payload.len() as u16,
            vlan: packet.route.vlan,
            src_mac_addrhi: u32::from_be_bytes([a, b, c, d]),
            src_mac_addrlo: u16::from_be_bytes([e, f]),
            qp_id: GSI_QP as u16,
            src_qp: packet.header.source_qp,
        };
        bus.trace(format_args!("datagram receive{entry}"));
        queue.completions.push(bus, &entry.to_bytes());
    }
}

fn send(bus: &mut Bus, descriptors: &[Descriptor], mut frame: Vec<u8>) -> Result<(), &'static str> {
    let first = Ll2TxFirst::parse(&descriptors[0]);
    bus.trace(format_args!("datagram send length={}{first}", frame.len()));
    let link = Link::parse(&frame).ok_or("a datagram without an Ethernet header")?;
    let ip = Ip::parse(&frame, &link);
    if first.roce_flav != ip.is_some() {
        return Err("a datagram whose headers are of another RoCE version than its descriptor");
    }
    if let Some(ip) = ip.filter(|_| first.ip_csum) {
        ip.set_header_checksum(&mut frame);
    }
    roce::finish_datagram(&mut frame).ok_or("a datagram whose headers do not fit it")?;
    if first.vlan_insertion {
        insert_vlan(&mut frame, first.vlan);
    }
    match Ll2Destination::try_from(first.tx_dst).map_err(|_| "a reserved destination")? {
        Ll2Destination::Nw => bus.send(frame),
        Ll2Destination::Lb => bus.loop_back(frame),
        Ll2Destination::Drop => {}
    }
    Ok(())
}
