// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The light L2 queues on which connection management travels: QP1 for RoCE, SYNs for iWARP.
//!
//! The driver builds all headers of a datagram, and firmware adds the ICRC. On receipt firmware
//! removes the headers, and gives the buffer the routing header and the payload.
//!
//! iWARP has two more queues, for segments that are out of order or split an FPDU. They stay idle,
//! because TCP and MPA reassemble by themselves here.

use super::{
    frame::{insert_vlan, Ip, Link},
    roce::{self, Packet},
    transmit::{Descriptor, Sender, TransmitQueue},
};
use crate::{
    bus::Bus,
    chip::{interrupts::IndexSlot, slow_path::Command},
    formats::{
        chip::{Protocol, LL2_PRODUCERS},
        l2::*,
        Format,
    },
    ring::{Chain, ReportedRing, Ring},
};
use std::collections::BTreeMap;

const GSI_QP: u32 = 1;
/// A buffer starts with this much room for the routing header. An IPv4 header goes at its end.
const GRH_SIZE: usize = 40;

/// Where the driver says how many buffers it has posted.
enum Producer {
    Register(u32),
    Doorbell(u16),
}

struct ReceiveQueue {
    buffers: Chain,
    completions: ReportedRing,
    producer: Producer,
    gsi: bool,
    main: bool,
}

impl ReceiveQueue {
    fn take_buffer(&mut self, bus: &Bus) -> Option<Buffer> {
        let producer = match self.producer {
            Producer::Register(address) => bus.registers.get(address) as u16,
            Producer::Doorbell(value) => value,
        };
        Some(bus.load(self.buffers.next(bus, producer)?))
    }
}

#[derive(Default)]
pub(crate) struct Ll2 {
    receive: BTreeMap<u16, ReceiveQueue>,
    transmit: BTreeMap<u16, (TransmitQueue, Sender)>,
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
                    producer: match start.queue_id {
                        MAX_NUM_LL2_RX_RAM_QUEUES.. => Producer::Doorbell(0),
                        queue => Producer::Register(LL2_PRODUCERS + 4 * u32::from(queue)),
                    },
                    main: start.main_func_queue != 0,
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
                    conn_type,
                    ..
                } = command.parameters::<Ll2TxStart>(bus, name);
                let queue = TransmitQueue::new(pbl_base_addr, pbl_size, sb_id, sb_index)?;
                let sender = match conn_type == Protocol::Iwarp as u8 {
                    true => return_frame,
                    false => send_datagram,
                };
                self.transmit.insert(cid, (queue, sender)).is_none()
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
            .map(|(queue, send)| queue.drain(bus, producer, count, *send))
            .is_some()
    }

    /// Takes the doorbell of a receive queue. One that qed's recovery rings again may be behind.
    pub fn ring_receive(&mut self, Ll2Doorbell { icid, bd_prod }: Ll2Doorbell) {
        let producer = self.receive.get_mut(&icid).map(|queue| &mut queue.producer);
        if let Some(Producer::Doorbell(value)) = producer {
            if bd_prod.wrapping_sub(*value) as i16 > 0 {
                *value = bd_prod;
            }
        }
    }

    /// Gives qed a frame with a SYN, if it has a queue for those. Without a buffer it is lost.
    pub fn receive_syn(&mut self, bus: &mut Bus, frame: &[u8]) -> bool {
        let Some(queue) = self.receive.values_mut().find(|it| it.main && !it.gsi) else {
            return false;
        };
        let buffers = queue.buffers;
        match queue.take_buffer(bus) {
            Some(buffer) if frame.len() <= buffer.nbytes.into() => {
                bus.write(buffer.addr.0, frame);
                let entry = Ll2Completion {
                    r#type: CORE_RX_CQE_TYPE_REGULAR,
                    packet_length: frame.len() as u16,
                };
                bus.trace(format_args!("syn receive length={}", frame.len()));
                queue.completions.push(bus, &entry.to_bytes());
            }
            _ => queue.buffers = buffers,
        }
        true
    }

    pub fn receive(&mut self, bus: &mut Bus, packet: &Packet<'_>) {
        let queue = self.receive.values_mut().find(|queue| queue.gsi);
        let Some(queue) = queue.filter(|_| packet.route.destination_qp == GSI_QP) else {
            return;
        };
        let Some(buffer) = queue.take_buffer(bus) else {
            return;
        };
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

/// qed hands back a SYN that none of its listeners wants.
fn return_frame(
    bus: &mut Bus,
    descriptors: &[Descriptor],
    frame: Vec<u8>,
) -> Result<(), &'static str> {
    bus.trace(format_args!("syn return length={}", frame.len()));
    if Ll2TxFirst::parse(&descriptors[0]).tx_dst != Ll2Destination::Lb as u8 {
        return Err("a frame on an iWARP queue that is not for the adapter itself");
    }
    bus.port.returned.push_back(frame);
    Ok(())
}

fn send_datagram(
    bus: &mut Bus,
    descriptors: &[Descriptor],
    mut frame: Vec<u8>,
) -> Result<(), &'static str> {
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
