// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ends of a connection that nobody is to blame for.

use super::{node::*, stranger::*};
use crate::{
    formats::{iwarp::*, queues::*},
    tests::verbs::*,
    Config,
};

pub fn lossy(loss: f64, seed: u64) -> Config {
    let mut config = Config::default();
    (config.impairments.loss, config.impairments.seed) = (loss, seed);
    config
}

#[test]
fn an_orderly_close_finishes_the_message_under_way_and_flushes_the_rest() {
    let mut pair = Pair::connected(Config::default());
    let (source, sink) = (
        pair.near.filled(&pattern(1, 200_000)),
        pair.far.buffer(200_000),
    );
    pair.near.post(
        &mut pair.a,
        &vec![Wr::new(RequestType::RdmaWr, &[source], sink); 2],
    );
    pair.near.move_to(&pair.a, Transition::Closing);
    pair.pass(SECOND);
    assert_eq!(pair.far.contents(sink), pair.near.contents(source));
    assert_eq!(pair.far.heard(0), [exception("llp_closed")]);
    assert_eq!(pair.near.heard(0), [""; 0]);

    pair.far.move_to(&pair.b, Transition::Closing);
    pair.pass(SECOND);
    assert_eq!([pair.near.heard(0), pair.far.heard(0)], [[GOOD_CLOSE]; 2]);
    let flushed = SendStatus::WorkRequestFlushedErr;
    assert_eq!(
        pair.near.sent(&mut pair.a),
        [(1, SendStatus::Ok), (2, flushed)]
    );
    pair.finish();
}

#[test]
fn both_sides_close_at_once_on_a_lossy_wire() {
    for seed in 0..40 {
        let mut pair = Pair::connected(lossy(0.0, seed));
        for (node, qp) in [(&mut pair.near, &pair.a), (&mut pair.far, &pair.b)] {
            node.adapter.inject("loss 25".parse().unwrap()).unwrap();
            node.move_to(qp, Transition::Closing);
        }
        pair.pass(TIMEOUT);
        assert_eq!(
            [pair.near.heard(0), pair.far.heard(0)],
            [[GOOD_CLOSE]; 2],
            "{seed}"
        );
        pair.finish();
    }
}

#[test]
fn an_abort_resets_the_peer_and_flushes_both() {
    for seed in 0..20 {
        let mut pair = Pair::connected(lossy(0.1, seed));
        let buffer = pair.far.buffer(1);
        pair.far.post_receive(&mut pair.b, &[buffer]);
        pair.near.move_to(&pair.a, Transition::Error);
        pair.post(&writes(1));
        assert_eq!(pair.near.heard(0), [BAD_CLOSE]);
        assert_eq!(pair.far.heard(0), [&exception("llp_reset"), BAD_CLOSE]);
        assert_eq!(
            pair.near.sent(&mut pair.a),
            [(1, SendStatus::WorkRequestFlushedErr)]
        );
        assert_eq!(
            pair.far.received(&mut pair.b),
            [(1, ReceiveStatus::WorkRequestFlushedErr)]
        );
        pair.finish();
    }
}

#[test]
fn a_peer_that_has_missed_the_reset_gets_another_when_it_sends() {
    let mut pair = Pair::connected(Config::default());
    pair.far.move_to(&pair.b, Transition::Error);
    pair.far.adapter.take_frame().unwrap();
    pair.post(&writes(1));
    assert_eq!(pair.near.heard(0), [&exception("llp_reset"), BAD_CLOSE]);
}

#[test]
fn an_idle_connection_has_no_deadline_and_outlasts_a_pulled_cable() {
    let mut pair = Pair::connected(Config::default());
    pair.near.adapter.set_link(false);
    pair.pass(2 * TIMEOUT);
    assert_eq!(pair.near.adapter.deadline(), None);
    pair.post(&writes(1));
    assert_eq!(pair.near.sent(&mut pair.a), []);
    pair.near.adapter.set_link(true);
    pair.pass(SECOND);
    assert_eq!(pair.near.sent(&mut pair.a), [(1, SendStatus::Ok)]);
}

#[test]
fn a_closed_window_is_probed_for_as_long_as_the_peer_answers() {
    let mut peer = Stranger::established();
    peer.window = 0;
    peer.send(ACK, &[]);
    peer.node.post(&mut peer.qp, &writes(1));
    assert_eq!(peer.listen(), 0);
    for _ in 0..3 {
        let before = peer.node.adapter.stats().tx_frames;
        assert_eq!(peer.stay_silent(TIMEOUT / 2), [""; 0]);
        assert!(peer.node.adapter.stats().tx_frames > before);
        peer.send(ACK, &[]);
    }
}

#[test]
fn a_peer_that_is_silent_at_any_step_is_timed_out() {
    const CONNECT: &[&str] = &["connect_complete tcp_connect_timeout"];
    const MPA: &[&str] = &["mpa_handshake_complete mpa_timeout"];
    const DATA: &[&str] = &["exception_detected llp_timeout", BAD_CLOSE];
    let after = |mut peer: Stranger, step: fn(&mut Stranger)| {
        step(&mut peer);
        peer
    };
    let established = |step| after(Stranger::established(), step);
    let cases = [
        (
            after(Stranger::new(Config::default()), |it| it.send(SYN, &[])),
            CONNECT,
        ),
        (
            after(Stranger::calling(), |it| it.send(ACK, b"MPA ID")),
            CONNECT,
        ),
        (Stranger::dialled(), CONNECT),
        (Stranger::called(), MPA),
        (Stranger::accepted(), MPA),
        (established(|it| it.send(ACK, &[0, 100, 1])), DATA),
        (established(|it| it.node.post(&mut it.qp, &writes(1))), DATA),
        (
            established(|it| it.node.move_to(&it.qp, Transition::Closing)),
            DATA,
        ),
        (
            established(|it| {
                let read = Wr::new(RequestType::RdmaRd, &[], Default::default());
                it.node.post(&mut it.qp, &[read]);
                it.listen();
                it.send(ACK, &[]);
            }),
            DATA,
        ),
    ];
    for (case, (mut peer, events)) in cases.into_iter().enumerate() {
        assert_eq!(peer.stay_silent(TIMEOUT - SECOND), [""; 0], "{case}");
        assert_eq!(peer.stay_silent(SECOND), events, "{case}");
        assert_eq!(peer.node.cids, [peer.qp.icid].into());
        assert_eq!(peer.node.adapter.stats().tcp_connections, 0);
    }
}
