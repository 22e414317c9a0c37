// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where iWARP's doorbells, SRQs and CQs differ from RoCE's.

use super::node::*;
use crate::{
    formats::{commands::*, iwarp::*, queues::*, Format},
    tests::{pushes, rig::PAGES, shared_queues::srq, verbs::*},
    Config,
};
use messages::qedsim::{BAD_ACCESS, BAD_PUSH};

#[test]
fn a_qp_that_never_connected_is_flushed_without_an_event() {
    let mut node = Node::new(1, Config::default());
    let (mut qp, buffer) = (node.create_qp(), node.buffer(1));
    node.post(&mut qp, &writes(2));
    node.post_receive(&mut qp, &[buffer]);
    node.move_to(&qp, Transition::Error);
    let entries = node.poll(&mut qp.cq);
    let counts: Vec<_> = entries
        .iter()
        .map(|it| (it.r#type, it.rq_cons_or_srq_id))
        .collect();
    assert_eq!(counts, [(0, 1), (0, 2), (1, 1)]);
    assert!(!node.serve());

    // A later receive takes both of its doorbells.
    let doorbell = |value| {
        QueueDoorbell {
            icid: qp.icid,
            value,
        }
        .to_bytes()
    };
    let (count, flags) = (doorbell(2), doorbell(DQ_TCM_IWARP_POST_RQ_CF_CMD));
    node.doorbell(PAGES + IWARP_RQ_DOORBELL, &count);
    assert_eq!(node.received(&mut qp), []);
    node.doorbell(PAGES + FLAGS_DOORBELL, &flags);
    assert_eq!(
        node.received(&mut qp),
        [(2, ReceiveStatus::WorkRequestFlushedErr)]
    );
}

#[test]
fn roces_receive_doorbell_and_other_flags_are_violations() {
    let mut node = Node::new(1, Config::default());
    let icid = node.create_qp().icid;
    for offset in [RQ_DOORBELL, FLAGS_DOORBELL] {
        node.doorbell(PAGES + offset, &QueueDoorbell { icid, value: 1 }.to_bytes());
        assert_eq!(node.violations(), [BAD_ACCESS]);
    }
}

#[test]
fn only_a_legacy_push_is_taken() {
    let mut pair = Pair::connected(Config::default());
    for (dpm_type, violations) in [(0, &[][..]), (1, &[BAD_PUSH])] {
        let mut wqe = pair.near.stage(&mut pair.a, &writes(1)[0]);
        wqe.chunks_mut(8).for_each(<[u8]>::reverse);
        let header = PushHeader {
            icid: pair.a.icid,
            prod_val: pair.a.sq.posted,
            size: 5,
            dpm_type,
            ..Default::default()
        };
        let bytes = [header.to_bytes(), wqe].concat();
        let words: Vec<_> = (PAGES..)
            .step_by(8)
            .zip(bytes.chunks(8).map(Vec::from))
            .collect();
        pushes::push(&mut pair.near, &words);
        pair.pass(SECOND);
        assert_eq!(pair.near.sent(&mut pair.a).len(), 1);
        assert_eq!(pair.near.violations(), violations);
    }
}

#[test]
fn an_srq_reports_its_limit_and_that_it_is_empty() {
    let mut pair = Pair::idle(Config::default());
    let buffer = pair.far.buffer(4);
    srq(&mut pair.far, 9, &[buffer; 2], |_| {});
    let limit = ModifySrq {
        srq: 9,
        wqe_limit: 1,
    };
    pair.far.rdma(RdmaCommand::ModifySrq, 0, &limit);
    pair.b = pair
        .far
        .create_qp_with(8, |it| (it.srq_flg, it.srq) = (true, 9));
    pair = pair.connect();
    pair.post(&vec![Wr::inline(RequestType::Send, b"data", buffer); 3]);
    let names: Vec<_> = pair
        .far
        .poll(&mut pair.b.cq)
        .iter()
        .map(|it| it.srq_wr_id.0)
        .collect();
    assert_eq!(names, [100, 101]);
    assert_eq!(
        pair.far.affiliated,
        [(IwarpEvent::SrqLimit, 9), (IwarpEvent::SrqEmpty, 9)]
    );
    assert_eq!(pair.far.heard(0), [&exception("rq_empty"), BAD_CLOSE]);
}

#[test]
fn an_overflow_has_iwarps_event_and_may_end_the_connection() {
    for (fails_qps, only_qps) in [(false, false), (true, false), (false, true)] {
        let mut config = Config::default();
        (config.cq_overflow.fails_qps, config.cq_overflow.only_qps) = (fails_qps, only_qps);
        let mut pair = Pair::idle(config);
        pair.a = pair.near.create_qp_with(2, |_| {});
        pair = pair.connect();
        pair.post(&writes(3));
        let event = [(IwarpEvent::CqOverflow, pair.a.cq.icid.into())];
        assert_eq!(pair.near.affiliated, event[..usize::from(!only_qps)]);
        let ending = [&exception("cq_overflow"), BAD_CLOSE];
        assert_eq!(
            pair.near.heard(0),
            ending[..2 * usize::from(fails_qps || only_qps)]
        );
    }
}
