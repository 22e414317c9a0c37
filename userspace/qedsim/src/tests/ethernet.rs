// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The queues of whole frames: Ethernet and LL2.

use super::{rig::Rig, verbs::*};
use crate::{
    formats::{chip::*, l2::*, Format, Hex},
    net::roce::{self, Rejected},
    Config,
};
use messages::qedsim::BAD_DESCRIPTOR;

const CID: u16 = 60;
pub const BUFFER: u16 = 600;

fn unhex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text
        .chars()
        .filter_map(|digit| digit.to_digit(16))
        .collect();
    digits
        .chunks(2)
        .map(|pair| (16 * pair[0] + pair[1]) as u8)
        .collect()
}

/// A TCP packet to the adapter, with FIN and PSH, and no lengths or checksums yet.
pub fn tcp(data: &[u8]) -> Vec<u8> {
    let headers = "020000000201 020000000202 0800 45000000 00074000 40060000 c0000202 c0000201 \
                   04d20050 fffffc00 00000000 5019ffff 00000000";
    [&unhex(headers), data].concat()
}

/// A transmit queue, and a receive queue with two pages of descriptors that are all posted.
pub struct Queues {
    pub rig: Rig,
    transmit: u64,
    sent: u16,
    pub buffers: u64,
    completions: u64,
}

impl Queues {
    pub fn new(protocol: Protocol) -> Self {
        Self::on(Rig::new(1, Config::default()), protocol)
    }

    pub fn on(mut rig: Rig, protocol: Protocol) -> Self {
        let (transmit, completions) = (rig.pages(1), rig.pages(8));
        let (size, producers) = if protocol == Protocol::Eth {
            (8, ETH_PRODUCERS)
        } else {
            (16, LL2_PRODUCERS)
        };
        let [chain, buffers] =
            [2 * 4096, 1024 * usize::from(BUFFER)].map(|size| rig.allocate(size));
        let slots = (0..2 * 4096)
            .step_by(size)
            .filter(|offset| offset % 4096 < 4080);
        for (offset, addr) in slots.zip((buffers..).step_by(BUFFER.into()).map(Hex)) {
            rig.write(
                chain + offset,
                &Buffer {
                    addr,
                    nbytes: BUFFER,
                }
                .to_bytes()[..size],
            );
        }
        rig.write(chain + 4080, &(chain + 4096).to_le_bytes());
        rig.set(producers, (1024 << 16) | ((2 * 4096 - 16) / size as u32));

        let (bd_base, cqe_pbl_addr, pbl_base_addr) = (Hex(chain), completions.list, transmit.list);
        let (sb_id, sb_index, num_of_pbl_pages, pbl_size) = (2, 1, 8, 1);
        let commands = if protocol == Protocol::Eth {
            let start = VportStart {
                mtu: 1500,
                inner_vlan_removal_en: 1,
            };
            let active = VportUpdate {
                update_rx_active_flg: 1,
                rx_active_flg: 1,
                ..Default::default()
            };
            let mac = FilterRule {
                r#type: 1,
                action: 2,
                mac_msb: 0x200,
                mac_lsb: 0x201,
                ..Default::default()
            };
            let vlan = FilterRule {
                r#type: 2,
                action: 2,
                vlan_id: 5,
                ..Default::default()
            };
            let rules = [
                FilterHeader { cmd_cnt: 2 }.to_bytes(),
                mac.to_bytes(),
                vlan.to_bytes(),
            ];
            let receive = EthRxStart {
                bd_base,
                cqe_pbl_addr,
                sb_id,
                num_of_pbl_pages,
                bd_max_bytes: BUFFER,
                ..Default::default()
            };
            vec![
                (EthCommand::VportStart as u8, start.to_bytes()),
                (EthCommand::VportUpdate as u8, active.to_bytes()),
                (EthCommand::FiltersUpdate as u8, rules.concat()),
                (EthCommand::RxQueueStart as u8, receive.to_bytes()),
                (
                    EthCommand::TxQueueStart as u8,
                    EthTxStart {
                        sb_id,
                        sb_index,
                        pbl_size,
                        pbl_base_addr,
                    }
                    .to_bytes(),
                ),
            ]
        } else {
            let receive = Ll2RxStart {
                bd_base,
                cqe_pbl_addr,
                sb_id,
                num_of_pbl_pages,
                gsi_offload_flag: 1,
                ..Default::default()
            };
            let transmit = Ll2TxStart {
                sb_id,
                sb_index,
                pbl_size,
                pbl_base_addr,
                ..Default::default()
            };
            vec![
                (Ll2Command::RxQueueStart as u8, receive.to_bytes()),
                (Ll2Command::TxQueueStart as u8, transmit.to_bytes()),
            ]
        };
        for (code, data) in commands {
            assert_eq!(rig.command(protocol, code, CID, &data), Some(0));
        }
        Self {
            rig,
            transmit: transmit.start,
            sent: 0,
            buffers,
            completions: completions.start,
        }
    }

    /// Sends a frame in as many parts as it has descriptor endings, and returns what comes out.
    pub fn send(&mut self, frame: &[u8], endings: &[Vec<u8>]) -> Vec<Vec<u8>> {
        for (part, ending) in frame
            .chunks(frame.len().div_ceil(endings.len()))
            .zip(endings)
        {
            let buffer = Buffer {
                addr: Hex(self.rig.filled(part).address),
                nbytes: part.len() as u16,
            };
            self.rig.write(
                self.transmit + 16 * u64::from(self.sent),
                &[&buffer.to_bytes()[..10], ending].concat(),
            );
            self.sent += 1;
        }
        self.rig.ring_core(CID.into(), self.sent);
        assert_eq!(self.rig.index(2, 1), self.sent);
        std::iter::from_fn(|| self.rig.adapter.take_frame()).collect()
    }

    /// Returns the completion, if the frame is taken.
    pub fn receive<T: Format>(&mut self, frame: &[u8]) -> Option<T> {
        let before = self.rig.index(2, 0);
        self.rig.adapter.receive(frame);
        (self.rig.index(2, 0) != before)
            .then(|| self.rig.load(self.completions + 32 * u64::from(before)))
    }
}

#[test]
fn segments_have_checksums_and_tags_that_the_receiver_checks_and_strips() {
    let (mut queues, data) = (Queues::new(Protocol::Eth), pattern(5, 2501));
    let first = EthTxFirst {
        start_bd: true,
        nbds: 3,
        lso: true,
        vlan_insertion: true,
        vlan: 5,
        ..Default::default()
    };
    let endings = [
        first.to_bytes(),
        vec![0; 6],
        EthTxThird { lso_mss: 1000 }.to_bytes(),
    ];
    let mut frames = queues.send(&tcp(&data), &endings);
    assert_eq!(
        frames
            .iter()
            .flat_map(|frame| &frame[58..])
            .copied()
            .collect::<Vec<_>>(),
        data
    );
    // The last one's tag and IP header, its sequence number, which has wrapped, and all the flags.
    assert_eq!(
        frames[2][12..30],
        unhex("81000005 0800 4500021d 00094000 4006b4ce")
    );
    assert_eq!(frames[2][42..46], unhex("000003d0"));
    assert_eq!(
        frames.iter().map(|frame| frame[51]).collect::<Vec<_>>(),
        [0x10, 0x10, 0x19]
    );

    let entry: EthRxCompletion = queues.receive(&frames[0]).unwrap();
    assert_eq!(
        (
            entry.pkt_len,
            entry.len_on_first_bd,
            entry.bd_num,
            entry.vlan_tag
        ),
        (1054, BUFFER, 2, 5)
    );
    assert_eq!(
        (
            entry.l4chksmwascalculated,
            entry.l4chksmerror,
            entry.iphdrerror
        ),
        (true, false, false)
    );
    assert_eq!(queues.rig.read(queues.buffers + 54, 1000), data[..1000]);
    let counters = [SEND_COUNTERS + FRAME_COUNTERS, RECEIVE_COUNTERS];
    assert_eq!(counters.map(|at| queues.rig.get(at)), [3, 1054]);
    frames[2][100] ^= 1;
    assert!(
        queues
            .receive::<EthRxCompletion>(&frames[2])
            .unwrap()
            .l4chksmerror
    );
}

#[test]
fn the_filter_drops_other_addresses_other_vlans_and_giants() {
    let mut queues = Queues::new(Protocol::Eth);
    let tagged = |tag: u8| [&tcp(&[])[..12], &[0x81, 0, 0, tag], &tcp(&[])[12..]].concat();
    let mut stranger = tcp(&[]);
    stranger[5] = 9;
    for (frame, taken) in [
        (tagged(5), true),
        (tagged(6), false),
        (stranger, false),
        (tcp(&[0; 1500]), false),
    ] {
        assert_eq!(queues.receive::<EthRxCompletion>(&frame).is_some(), taken);
    }
}

#[test]
fn buffers_are_followed_across_pages_until_they_run_out() {
    let mut queues = Queues::new(Protocol::Eth);
    let frames = (0..1030u16).map(|number| tcp(&number.to_be_bytes()));
    assert_eq!(
        frames
            .filter_map(|frame| queues.receive::<EthRxCompletion>(&frame))
            .count(),
        1020
    );
    assert_eq!(
        queues
            .rig
            .read(queues.buffers + 1019 * u64::from(BUFFER) + 54, 2),
        1019u16.to_be_bytes()
    );
}

/// An acknowledgement that Linux's soft-RoCE sent.
const FROM_RXE: &str = "020000000201 020000000202 0800 45000030b89040004011fe28c0000202c0000201 \
                        f4a812b7001c0000 1100ffff00ff0000001b1264 1f000001 b03b2934";

#[test]
fn the_icrc_agrees_with_soft_roce_and_ignores_what_routers_change() {
    let mut frame = unhex(FROM_RXE);
    let packet = roce::parse(&frame).unwrap();
    assert_eq!(
        (packet.header.kind, packet.route.destination_qp >> 16),
        (roce::Kind::Ack, 0xff)
    );
    // A hop less, with the checksum that goes with it.
    (frame[22], frame[24]) = (frame[22] - 1, frame[24] + 1);
    assert!(roce::parse(&frame).is_ok());
    frame[53] ^= 1;
    assert_eq!(roce::parse(&frame).err(), Some(Rejected::Damaged));
}

#[test]
fn a_datagram_gets_its_icrc_and_arrives_after_its_routing_header() {
    let mut queues = Queues::new(Protocol::Core);
    let datagram = unhex(
        "020000000201 020000000202 0800 4500003c 00004000 40110000 c0000202 c0000201 000012b7 00280000 \
         6430ffff 00000001 00000000 80010000 00000001 0102030405",
    );
    let first = Ll2TxFirst {
        start_bd: true,
        nbds: 2,
        ip_csum: true,
        roce_flav: true,
        ..Default::default()
    };
    let endings = [first.to_bytes()[10..].into(), vec![0; 6]];
    let [frame] = &queues.send(&datagram, &endings)[..] else {
        panic!()
    };

    let entry: GsiCompletion = queues.receive(frame).unwrap();
    assert_eq!(
        (entry.data_length, entry.src_qp, entry.src_mac_addrlo),
        (5, 1, 0x202)
    );
    assert_eq!(
        queues.rig.read(queues.buffers, 46),
        [&[0; 20], &frame[14..34], &[1, 2, 3, 4, 5, 0]].concat()
    );

    // Its headers now promise more than it has.
    assert!(queues
        .send(&datagram[..datagram.len() - 1], &endings)
        .is_empty());
    assert_eq!(queues.rig.violations(), [BAD_DESCRIPTOR]);
}
