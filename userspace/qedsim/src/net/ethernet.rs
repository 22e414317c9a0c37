// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The queues of qede.

use super::{
    filter::Filter,
    frame::{insert_vlan, Ip, Link, ETHERNET_HEADER, VLAN_TAG},
    offload,
    transmit::{Descriptor, TransmitQueue},
};
use crate::{
    bus::Bus,
    chip::{
        interrupts::IndexSlot,
        management::cast_of,
        slow_path::{Command, Reply},
    },
    formats::{
        chip::{ETH_PRODUCERS, FRAME_COUNTERS, RECEIVE_COUNTERS, SEND_COUNTERS},
        l2::*,
        Format, Mac,
    },
    ring::{Chain, ReportedRing, Ring},
};
use messages::qedsim::NOT_EMULATED;
use std::collections::BTreeMap;

/// Where the part of a transmit descriptor starts that depends on its place in the frame.
const DESCRIPTOR_DATA: usize = 10;

struct ReceiveQueue {
    buffers: Chain,
    buffer_size: usize,
    completions: ReportedRing,
    /// The register in which qede says how many buffers and completion slots it has given us.
    producers: u32,
}

#[derive(Default)]
pub(crate) struct Ethernet {
    filter: Option<Filter>,
    receive: BTreeMap<u16, ReceiveQueue>,
    transmit: BTreeMap<u16, TransmitQueue>,
}

impl Ethernet {
    pub fn execute(&mut self, bus: &mut Bus, command: Command) -> Result<Reply, String> {
        let code = EthCommand::try_from(command.code)?;
        let name = format!("eth_{code}");
        let at = |offset| command.data.wrapping_add(offset);
        match (code, &mut self.filter) {
            (EthCommand::VportStart, None) => {
                let start = command.parameters(bus, name);
                self.filter = Some(Filter::new(start, bus.load(at(VPORT_START_RX_MODE))));
            }
            (EthCommand::VportStart, Some(_)) => return Err("the port has already started".into()),
            (_, None) => return Err("the port has not started".into()),
            (EthCommand::VportUpdate, Some(filter)) => {
                filter.update(
                    command.parameters(bus, name),
                    bus.load(at(VPORT_UPDATE_RX_MODE)),
                );
            }
            (EthCommand::FiltersUpdate, Some(filter)) => {
                let header: FilterHeader = command.parameters(bus, name);
                for rule in 0..u64::from(header.cmd_cnt.min(ETH_FILTER_RULES_COUNT)) {
                    filter.apply(bus.load(at(FILTER_RULES + rule * FilterRule::SIZE as u64)))?;
                }
            }
            (EthCommand::VportStop, _) => {
                command.trace(bus, name);
                *self = Self::default();
            }
            (EthCommand::RxQueueStart, _) => {
                let queue = ReceiveQueue::new(command.parameters(bus, name))?;
                self.receive.insert(command.cid, queue);
            }
            (EthCommand::RxQueueUpdate, _) => command.trace(bus, name),
            (EthCommand::RxQueueStop, _) => {
                let stop: EthRxStop = command.parameters(bus, name);
                let mut queue = self.receive.remove(&command.cid).ok_or("no such queue")?;
                if stop.complete_cqe_flg != 0 {
                    let entry = EthRxCommandCompletion {
                        r#type: ETH_RX_CQE_TYPE_SLOW_PATH,
                        ramrod_cmd_id: command.code,
                        echo: command.echo,
                    };
                    queue.completions.push(bus, &entry.to_bytes());
                    return Ok(Reply::Sent);
                }
            }
            (EthCommand::TxQueueStart, _) => {
                let EthTxStart {
                    pbl_base_addr,
                    pbl_size,
                    sb_id,
                    sb_index,
                } = command.parameters::<EthTxStart>(bus, name);
                let queue = TransmitQueue::new(pbl_base_addr, pbl_size, sb_id, sb_index)?;
                self.transmit.insert(command.cid, queue);
            }
            (EthCommand::TxQueueStop, _) => {
                command.trace(bus, name);
                self.transmit.remove(&command.cid).ok_or("no such queue")?;
            }
        }
        Ok(Reply::OK)
    }

    /// Transmits up to `producer`, if `cid` is one of our queues.
    pub fn ring(&mut self, bus: &mut Bus, cid: u16, producer: u16) -> bool {
        let count = |descriptor: &Descriptor| {
            let first = EthTxFirst::parse(&descriptor[DESCRIPTOR_DATA..]);
            first.start_bd.then_some(first.nbds)
        };
        let queue = self.transmit.get_mut(&cid);
        queue
            .map(|queue| queue.drain(bus, producer, count, send))
            .is_some()
    }

    pub fn is_own(&self, bus: &Bus, mac: Mac) -> bool {
        mac.0 == bus.config.mac
            || self
                .filter
                .as_ref()
                .is_some_and(|it| it.macs.contains(&mac))
    }

    /// Frames are not spread over the queues: the first gets them all.
    pub fn receive(&mut self, bus: &mut Bus, frame: &[u8]) {
        let (Some(filter), Some(queue), Some(link)) = (
            &self.filter,
            self.receive.values_mut().next(),
            Link::parse(frame),
        ) else {
            return;
        };
        if !filter.admits(&link, frame.len()) {
            return;
        }
        let entry = offload::classify(frame, &link);
        match link.vlan.filter(|_| filter.strip_vlan) {
            Some(vlan_tag) => {
                let (addresses, rest) = frame.split_at(ETHERNET_HEADER - 2);
                let untagged = [addresses, &rest[VLAN_TAG..]].concat();
                queue.place(bus, &untagged, EthRxCompletion { vlan_tag, ..entry });
            }
            None => queue.place(bus, frame, entry),
        }
    }
}

impl ReceiveQueue {
    fn new(start: EthRxStart) -> Result<Self, String> {
        if start.bd_max_bytes == 0 {
            return Err("buffers without room".into());
        }
        let ring = Ring::new(
            start.cqe_pbl_addr,
            start.num_of_pbl_pages,
            EthRxCompletion::SIZE,
        )?;
        Ok(Self {
            buffers: Chain::new(start.bd_base, 8),
            buffer_size: start.bd_max_bytes.into(),
            completions: ReportedRing::new(ring, IndexSlot::new(start.sb_id, start.sb_index)?),
            producers: ETH_PRODUCERS + 4 * u32::from(start.rx_queue_id),
        })
    }

    /// Writes a frame to the next buffers, or drops it if there are too few.
    fn place(&mut self, bus: &mut Bus, frame: &[u8], entry: EthRxCompletion) {
        let producers = bus.registers.get(self.producers);
        let parts = frame.chunks(self.buffer_size);
        let mut chain = self.buffers;
        let descriptors: Option<Vec<_>> = parts
            .clone()
            .map(|_| chain.next(bus, producers as u16))
            .collect();
        let room = self.completions.index() != (producers >> 16) as u16;
        let Some(descriptors) = descriptors.filter(|_| room) else {
            return;
        };

        self.buffers = chain;
        count(bus, RECEIVE_COUNTERS, frame);
        for (part, &descriptor) in parts.zip(&descriptors) {
            bus.write(bus.pointer(descriptor, 0), part);
        }
        let entry = EthRxCompletion {
            r#type: ETH_RX_CQE_TYPE_REGULAR,
            pkt_len: frame.len() as u16,
            len_on_first_bd: frame.len().min(self.buffer_size) as u16,
            bd_num: descriptors.len() as u8,
            ..entry
        };
        self.completions.push(bus, &entry.to_bytes());
    }
}

/// Adds a frame to the statistics that qede shows for its interface.
fn count(bus: &mut Bus, counters: u32, frame: &[u8]) {
    let bytes = counters + 8 * cast_of(frame);
    bus.registers.add_wide(bytes, frame.len() as u64);
    bus.registers.add_wide(bytes + FRAME_COUNTERS, 1);
}

fn send(bus: &mut Bus, descriptors: &[Descriptor], mut frame: Vec<u8>) -> Result<(), &'static str> {
    let first = EthTxFirst::parse(&descriptors[0][DESCRIPTOR_DATA..]);
    if first.tunn_flag || first.tunn_ip_csum {
        bus.violation(NOT_EMULATED, "an offload inside a tunnel");
        return Ok(());
    }
    Link::parse(&frame).ok_or("a frame without an Ethernet header")?;
    if first.vlan_insertion {
        insert_vlan(&mut frame, first.vlan);
    }
    if first.lso || first.ip_csum || first.l4_csum {
        let ip = Link::parse(&frame).and_then(|link| Ip::parse(&frame, &link));
        let ip = ip.ok_or("an offload for a frame that is not IP")?;
        if first.lso {
            let third = descriptors
                .get(2)
                .ok_or("segmentation with too few descriptors")?;
            let mss = EthTxThird::parse(&third[DESCRIPTOR_DATA..]).lso_mss;
            let segments = offload::segment(&frame, &ip, mss.into());
            for segment in segments.ok_or("segmentation of something that is not TCP")? {
                count(bus, SEND_COUNTERS, &segment);
                bus.send(segment);
            }
            return Ok(());
        }
        if first.ip_csum {
            ip.set_header_checksum(&mut frame);
        }
        if first.l4_csum {
            offload::set_transport_checksum(&mut frame, &ip).ok_or("no checksum to fill in")?;
        }
    }
    count(bus, SEND_COUNTERS, &frame);
    bus.send(frame);
    Ok(())
}
