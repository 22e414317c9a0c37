// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Handshakes between adapters, and what becomes of the host's own TCP.

use super::{node::*, stranger::*};
use crate::{
    formats::{iwarp::*, queues::*},
    tests::verbs::*,
    Config,
};
use messages::qedsim::BAD_COMMAND;

const OFFERED: &str = "connect_complete ok";

#[test]
fn every_mode_and_rtr_exchanges_private_data_and_consumes_no_receive() {
    use MpaMode::*;
    for (mode, rtrs) in [
        (Basic, 0),
        (Enhanced, 0),
        (Enhanced, 1),
        (Enhanced, 2),
        (Enhanced, 4),
    ] {
        let mut pair = Pair::idle(Config::default());
        (pair.near.offer.mode, pair.near.offer.data) = (mode, pattern(1, 508));
        (pair.far.offer.mode, pair.far.offer.data) = (mode, pattern(2, 3));
        pair.far.offer.rtrs = rtrs;
        let (source, sink) = (pair.near.filled(b"first"), pair.far.buffer(5));
        pair.far.post_receive(&mut pair.b, &[sink]);
        pair.shake_hands();

        assert_eq!(
            pair.far.arrived(0),
            (pair.near.offer.private_data(), mode as u8)
        );
        assert_eq!(pair.near.arrived(0), (pair.far.offer.private_data(), rtrs));
        assert_eq!(pair.far.heard(0), [OFFERED, ESTABLISHED]);
        let mut active = vec![OFFERED, "enhanced_mpa_reply_arrived ok", ESTABLISHED];
        active.retain(|event| mode == Enhanced || !event.starts_with("enhanced"));
        assert_eq!(pair.near.heard(0), active);
        pair.post(&[
            Wr::send(source),
            Wr::new(RequestType::RdmaRd, &[source], sink),
        ]);
        assert_eq!(
            pair.near.sent(&mut pair.a),
            [(1, SendStatus::Ok), (2, SendStatus::Ok)]
        );
        assert_eq!(pair.far.received(&mut pair.b), [(1, ReceiveStatus::Ok)]);
        assert_eq!(pair.far.contents(sink), b"first");
        assert_eq!(pair.near.cids, [pair.a.icid].into());
    }
}

#[test]
fn without_an_rtr_the_passive_side_does_not_send_first() {
    let mut pair = Pair::idle(Config::default());
    pair.far.offer.rtrs = 0;
    pair = pair.connect();
    pair.far.post(&mut pair.b, &writes(1));
    pair.pass(SECOND);
    assert_eq!(pair.far.sent(&mut pair.b), []);
    pair.post(&writes(1));
    assert_eq!(pair.far.sent(&mut pair.b), [(1, SendStatus::Ok)]);
}

#[test]
fn a_delayed_rtr_holds_up_both_sides() {
    let mut pair = Pair::idle(Config {
        rtr_delay: Some(2 * SECOND),
        ..Config::default()
    });
    pair.shake_hands();
    assert_eq!(pair.far.heard(0), [OFFERED]);
    assert_eq!(pair.near.heard(0)[1..], ["enhanced_mpa_reply_arrived ok"]);
    pair.pass(SECOND);
    assert_eq!([pair.near.heard(0), pair.far.heard(0)], [[ESTABLISHED]; 2]);
}

#[test]
fn ipv6_vlans_and_a_crc_that_one_side_wants_all_carry_data() {
    for case in 0..16 {
        let mut pair = Pair::idle(Config::default());
        (pair.near.offer.v6, pair.near.offer.vlan) = (case & 1 != 0, 0x6005 * ((case >> 1) & 1));
        (pair.near.offer.crc, pair.far.offer.crc) = (case & 4 != 0, case & 8 != 0);
        pair = pair.connect();
        let (source, sink) = (pair.near.filled(b"data"), pair.far.buffer(4));
        pair.near.post(
            &mut pair.a,
            &[Wr::new(RequestType::RdmaWr, &[source], sink)],
        );
        let frame = pair.near.adapter.take_frame().unwrap();
        assert_eq!(frame[12..16] == [0x81, 0, 0x60, 5], case & 2 != 0);
        assert_eq!(
            frame.len(),
            78 + 20 * usize::from(case & 1) + 2 * usize::from(case & 2)
        );
        assert_eq!(frame.ends_with(&[0; 4]), case < 4);
        pair.far.adapter.receive(&frame);
        assert_eq!(pair.far.contents(sink), b"data");
    }
}

#[test]
fn a_rejection_carries_private_data_and_releases_the_cids() {
    let mut pair = Pair::idle(Config::default());
    pair.far.offer.data = b"busy".into();
    pair.request();
    pair.far.answer(0, None);
    pair.pass(SECOND);
    for node in [&mut pair.near, &mut pair.far] {
        assert_eq!(
            node.heard(0),
            [OFFERED, "mpa_handshake_complete mpa_error_reject"]
        );
    }
    assert_eq!(pair.near.arrived(0).0[4..], *b"busy");
    pair.finish();
}

#[test]
fn terms_that_do_not_match_fail_both_sides() {
    for (rtrs, ord, code) in [(4, 4, "mpa_rtr_mismatch"), (3, 5, "mpa_insuf_ird")] {
        let mut pair = Pair::idle(Config::default());
        (
            pair.near.offer.rtrs,
            pair.far.offer.rtrs,
            pair.far.offer.ord,
        ) = (3, rtrs, ord);
        pair.shake_hands();
        assert_eq!(
            pair.near.heard(0)[1..],
            [format!("mpa_handshake_complete {code}")]
        );
        assert_eq!(
            pair.far.heard(0)[1..],
            ["mpa_handshake_complete mpa_terminate"]
        );
        pair.finish();
    }
}

#[test]
fn a_request_whose_sender_has_left_gets_no_event_until_it_is_answered() {
    for (accept, code) in [(true, "mpa_rst"), (false, "mpa_error_reject")] {
        let mut pair = Pair::idle(Config::default());
        pair.request();
        pair.pass(10 * TIMEOUT);
        assert_eq!(
            pair.near.heard(0)[1..],
            ["mpa_handshake_complete mpa_timeout"]
        );
        assert_eq!(pair.far.heard(0), [OFFERED]);
        pair.far.answer(0, Some(&pair.b).filter(|_| accept));
        assert_eq!(
            pair.far.heard(0),
            [format!("mpa_handshake_complete {code}")]
        );
        pair.finish();
    }
}

#[test]
fn the_error_state_ends_a_handshake_and_the_qp_never_connects_again() {
    let mut pair = Pair::idle(Config::default());
    pair.request();
    pair.near.move_to(&pair.a, Transition::Error);
    pair.pass(SECOND);
    pair.far.answer(0, None);
    pair.near.dial(&pair.a, 2, PORT);
    pair.pass(SECOND);
    for endpoint in [0, 1] {
        assert_eq!(
            pair.near.heard(endpoint),
            [OFFERED, "mpa_handshake_complete mpa_local_error"]
        );
    }
    pair.finish();
}

#[test]
fn a_connection_to_the_adapter_itself_needs_no_link() {
    let mut node = Node::new(1, Config::default());
    node.adapter.set_link(false);
    let (mut a, b) = (node.create_qp(), node.create_qp());
    node.dial(&a, 1, PORT);
    pass(&mut [&mut node], SECOND);
    node.answer(1, Some(&b));
    pass(&mut [&mut node], SECOND);
    let (source, sink) = (node.filled(&pattern(1, 200_000)), node.buffer(200_000));
    let write = Wr::new(RequestType::RdmaWr, &[source], sink);
    assert_eq!(node.outcome(&mut a, write), SendStatus::Ok);
    assert_eq!(node.contents(sink), node.contents(source));
    let stats = node.adapter.stats();
    assert_eq!((stats.tx_frames, stats.retransmissions), (0, 0));
    assert_eq!(stats.tcp_offloads, 2);
    assert_eq!((stats.qps, stats.tcp_connections, stats.cids), (2, 2, 2));
}

#[test]
fn the_host_gets_all_segments_that_are_not_for_rdma() {
    let mut peer = Stranger::established();
    assert_eq!(peer.node.index(2, 0), 0);
    peer.ports = [1234, 22];
    for (count, flags) in (1..).zip([SYN, ACK, FIN | ACK]) {
        peer.send(flags, &[]);
        assert_eq!(peer.node.index(2, 0), count);
    }
    peer.ports = [1235, PORT];
    peer.node.set(PRS_REG_SEARCH_TCP, 0);
    peer.send(SYN, &[]);
    assert_eq!(peer.node.index(2, 0), 4);
    assert_eq!(peer.node.adapter.stats().tcp_connections, 1);
}

#[test]
fn commands_out_of_turn_are_violations() {
    let cases: [fn(&mut Pair); 7] = [
        |it| it.far.answer(0, Some(&it.b)),
        |it| it.near.destroy(&it.a),
        |it| {
            _ = it
                .far
                .iwarp(IwarpCommand::MpaOffloadSendRtr, it.b.icid, &[])
        },
        |it| _ = it.far.iwarp(IwarpCommand::CreateQp, it.b.icid, &[]),
        |it| {
            _ = it
                .far
                .create_qp_with(1, |it| it.rq_num_pages = MOST_RQ_PAGES + 1)
        },
        |it| _ = it.far.iwarp(IwarpCommand::TcpOffload, 9, &[0; 208]),
        |it| {
            let idle = it.far.create_qp();
            it.far.move_to(&idle, Transition::Closing);
        },
    ];
    for case in cases {
        let mut pair = Pair::connected(Config::default());
        case(&mut pair);
        let violations = [pair.near.violations(), pair.far.violations()].concat();
        assert_eq!(violations, [BAD_COMMAND]);
    }
}

#[test]
fn orders_name_iwarps_commands_and_events() {
    let mut pair = Pair::idle(Config::default());
    let order = |node: &mut Node, line: &str| node.adapter.inject(line.parse().unwrap());
    order(&mut pair.near, "command late mpa_offload_send_rtr 1500").unwrap();
    assert!(order(&mut pair.near, "command fail query_qp").is_err());
    pair.shake_hands();
    assert_eq!(pair.far.heard(0), [OFFERED]);
    pair.pass(SECOND);
    assert_eq!(pair.far.heard(0), [ESTABLISHED]);

    order(&mut pair.far, &format!("event 4 qp {} 23", pair.b.icid)).unwrap();
    order(&mut pair.far, "command fail create_qp").unwrap();
    pair.far.create_qp();
    assert_eq!(pair.far.heard(0), [exception("irq_full")]);
    assert_eq!(pair.far.adapter.stats().qps, 1);
}
