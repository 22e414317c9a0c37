// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work requests between adapters.

use super::{closing::lossy, node::*};
use crate::{
    formats::{commands::*, iwarp::*, queues::*, Hex},
    net::roce::Remote,
    tests::verbs::*,
    Config,
};
use RequestType::*;

#[test]
fn all_requests_move_their_data_in_both_directions_on_a_bad_wire() {
    for (seed, length) in (0..).zip([0, 1, 275, 276, 277, 281, 5000, 70_000]) {
        let mut config = lossy(0.03, seed);
        (config.impairments.duplicate, config.impairments.reorder) = (0.03, 0.03);
        let mut pair = Pair::connected(config);
        let buffers = |node: &mut Node| {
            let data = pattern(node.mac[5].into(), length);
            let source = node.filled(&data);
            [
                source,
                node.buffer(length),
                node.buffer(length),
                node.buffer(length),
            ]
        };
        let (near, far) = (buffers(&mut pair.near), buffers(&mut pair.far));
        let split = |it| {
            [
                part(it, 0, length / 3),
                part(it, length / 3, length - length / 3),
            ]
        };
        for (node, qp, own, other) in [
            (&mut pair.near, &mut pair.a, near, far),
            (&mut pair.far, &mut pair.b, far, near),
        ] {
            node.post_receive(qp, &split(own[1]));
            let list = [
                Wr::new(RdmaRd, &split(own[3]), other[0]),
                Wr::new(RdmaWr, &split(own[0]), other[2]),
                Wr::new(Send, &split(own[0]), Remote::default()),
            ];
            node.post(qp, &list);
        }
        pair.pass(TIMEOUT);
        for (node, qp, own, seed) in [
            (&mut pair.near, &mut pair.a, near, 2),
            (&mut pair.far, &mut pair.b, far, 1),
        ] {
            let statuses: Vec<_> = node.poll(&mut qp.cq).iter().map(|it| it.status).collect();
            assert_eq!(statuses, [0; 4], "{length}");
            assert!(own[1..]
                .iter()
                .all(|&it| node.contents(it) == pattern(seed, length)));
        }
    }
}

#[test]
fn reads_keep_to_the_depth_that_the_peer_has_answered() {
    let mut pair = Pair::idle(Config::default());
    pair.far.offer.ird = 2;
    pair = pair.connect();
    let (sink, source) = (pair.near.buffer(2000), pair.far.buffer(2000));
    pair.post(&vec![Wr::new(RdmaRd, &[sink], source); 20]);
    assert!(pair
        .near
        .sent(&mut pair.a)
        .into_iter()
        .eq((1..=20).map(|n| (n, SendStatus::Ok))));
}

fn fast_register(node: &mut Node, remote_write: bool) -> (Remote, Wr) {
    let key = node.register(RegisterTid {
        tid_type: TidType::Fmr as u8,
        ..Default::default()
    });
    let pages = node.pages(1);
    let wqe = WqeFastRegister {
        addr: Hex(pages.start),
        l_key: key,
        length_lo: 4,
        pbl_addr: pages.list,
        remote_write,
        local_write: true,
        local_read: true,
        ..Default::default()
    };
    let buffer = Remote {
        address: pages.start,
        key,
        length: 4,
    };
    (buffer, Wr::local(FastMr, &wqe))
}

#[test]
fn a_read_or_the_peers_send_invalidates_a_fast_registration() {
    for by_read in [true, false] {
        let mut pair = Pair::connected(Config::default());
        let ((sink, register), source) = (
            fast_register(&mut pair.near, true),
            pair.far.filled(b"data"),
        );
        let read = Wr::new(RdmaRd, &[sink], source).with(|it| it.read_inv_flg = by_read);
        pair.post(&[register, read]);
        assert_eq!(
            pair.near.sent(&mut pair.a),
            [(1, SendStatus::Ok), (2, SendStatus::Ok)]
        );
        assert_eq!(pair.near.contents(sink), b"data");
        if !by_read {
            pair.near.post_receive(&mut pair.a, &[sink]);
            let send = Wr::inline(SendWithInvalidate, b"last", Remote::default());
            pair.far
                .post(&mut pair.b, &[send.with(|it| it.imm_data = sink.key)]);
            pair.pass(SECOND);
            let entry = pair.near.poll(&mut pair.a.cq)[0];
            assert_eq!(
                (entry.inv_flg, entry.imm_or_key, entry.length),
                (true, sink.key, 4)
            );
        }
        pair.post(&[Wr::new(RdmaWr, &[sink], source)]);
        assert_eq!(
            pair.near.sent(&mut pair.a),
            [(3, SendStatus::LocalProtectionErr)]
        );
    }
}

#[test]
fn a_switch_makes_the_sink_of_a_read_need_remote_write_access() {
    for (switch, allowed) in [(false, false), (true, false), (true, true)] {
        let mut pair = Pair::connected(Config {
            read_needs_remote_write: switch,
            ..Config::default()
        });
        let ((sink, register), source) =
            (fast_register(&mut pair.near, allowed), pair.far.buffer(4));
        pair.post(&[register, Wr::new(RdmaRd, &[sink], source)]);
        let status = match switch && !allowed {
            true => SendStatus::LocalProtectionErr,
            false => SendStatus::Ok,
        };
        assert_eq!(pair.near.sent(&mut pair.a)[1], (2, status));
    }
}

#[test]
fn a_faulty_request_completes_in_its_turn_and_terminates_the_stream() {
    use SendStatus::*;
    type Case = (fn(Remote) -> Wr, SendStatus, &'static str);
    let cases: [Case; 6] = [
        (
            |it| Wr::send(part(it, 1, 8)),
            LocalProtectionErr,
            "local_access_error",
        ),
        (
            |it| Wr::new(SendWithImm, &[it], it),
            LocalQpOperationErr,
            "local_catastrophic",
        ),
        (
            |it| Wr::new(RdmaWrWithImm, &[it], it),
            LocalQpOperationErr,
            "local_catastrophic",
        ),
        (
            |it| Wr::inline(Send, &[0; 129], it),
            LocalQpOperationErr,
            "local_catastrophic",
        ),
        (
            |it| Wr::atomic(AtomicAdd, it, it, Default::default()),
            LocalQpOperationErr,
            "local_catastrophic",
        ),
        (
            |it| Wr::new(RdmaRd, &[it], Remote::default()),
            RemoteAccessErr,
            "terminate_received",
        ),
    ];
    for (wr, status, name) in cases {
        let mut pair = Pair::connected(Config::default());
        let buffer = pair.near.buffer(8);
        pair.post(&[writes(1), vec![wr(buffer)], writes(1)].concat());
        let expected = [(1, Ok), (2, status), (3, WorkRequestFlushedErr)];
        assert_eq!(pair.near.sent(&mut pair.a), expected);
        assert_eq!(pair.near.heard(0), [&exception(name), BAD_CLOSE]);
        let other = match status {
            RemoteAccessErr => "remote_protection_error",
            _ => "terminate_received",
        };
        assert_eq!(pair.far.heard(0), [&exception(other), BAD_CLOSE]);
        pair.finish();
    }
}

#[test]
fn a_thousand_connections_open_carry_data_and_close_on_a_lossy_wire() {
    const COUNT: usize = 1000;
    let [mut near, mut far] = [1, 2].map(|host| Node::new(host, lossy(0.02, 0)));
    let mut qps = [&mut near, &mut far]
        .map(|node| Vec::from_iter((0..COUNT).map(|_| node.create_qp_with(4, |_| {}))));
    let (source, sink) = (near.filled(&pattern(1, 2000)), far.buffer(2000));
    qps[0].iter().for_each(|qp| _ = near.dial(qp, 2, PORT));
    pass(&mut [&mut near, &mut far], 5 * SECOND);
    let requests = std::mem::take(&mut far.requests);
    assert_eq!(requests.len(), COUNT);
    for (&endpoint, qp) in requests.iter().zip(&mut qps[1]) {
        far.post_receive(qp, &[sink]);
        far.answer(endpoint, Some(qp));
    }
    qps[0]
        .iter_mut()
        .for_each(|qp| near.post(qp, &[Wr::send(source)]));
    pass(&mut [&mut near, &mut far], 2 * SECOND);
    assert!(qps[0]
        .iter_mut()
        .all(|qp| near.sent(qp) == [(1, SendStatus::Ok)]));
    assert!(qps[1]
        .iter_mut()
        .all(|qp| far.received(qp) == [(1, ReceiveStatus::Ok)]));
    assert_eq!(far.contents(sink), near.contents(source));

    for (node, qps) in [&mut near, &mut far].into_iter().zip(&qps) {
        qps.iter()
            .for_each(|qp| node.move_to(qp, Transition::Closing));
    }
    pass(&mut [&mut near, &mut far], 2 * SECOND);
    for (node, qps) in [&mut near, &mut far].into_iter().zip(&qps) {
        assert!((0..COUNT).all(|endpoint| node.heard(endpoint).last().unwrap() == GOOD_CLOSE));
        qps.iter().for_each(|qp| node.destroy(qp));
        assert_eq!((node.cids.len(), node.adapter.stats().cids), (0, 0));
    }
}
