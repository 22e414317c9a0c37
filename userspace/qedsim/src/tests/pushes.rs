// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Direct push.

use super::{
    rig::{settle, Rig, PAGES},
    verbs::*,
};
use crate::{
    formats::{commands::*, queues::*, Format},
    net::roce::Remote,
    Config,
};
use messages::qedsim::BAD_PUSH;

/// The writes of a push of the QP's newest work request.
fn writes(qp: &Qp, header: PushHeader, payload: &[u8]) -> Vec<(u64, Vec<u8>)> {
    let size = 1 + payload.len().div_ceil(8) as u8;
    let mut bytes = PushHeader {
        icid: qp.icid + 1,
        prod_val: qp.sq.posted,
        size,
        ..header
    }
    .to_bytes();
    bytes.extend(payload);
    bytes.resize(8 * usize::from(size), 0);
    (PAGES..)
        .step_by(8)
        .zip(bytes.chunks(8).map(Vec::from))
        .collect()
}

fn legacy(rig: &mut Rig, qp: &mut Qp) -> Vec<(u64, Vec<u8>)> {
    let buffer = rig.buffer(8);
    let mut wqe = rig.stage(qp, &Wr::new(RequestType::RdmaWr, &[buffer], buffer));
    wqe.chunks_mut(8).for_each(<[u8]>::reverse);
    writes(qp, PushHeader::default(), &wqe)
}

pub fn push(rig: &mut Rig, writes: &[(u64, Vec<u8>)]) {
    writes
        .iter()
        .for_each(|(offset, word)| rig.doorbell(*offset, word));
}

#[test]
fn a_legacy_push_is_a_doorbell_and_must_match_the_ring() {
    let (mut rig, mut a, _) = looped();
    let good = legacy(&mut rig, &mut a);
    push(&mut rig, &good);
    assert_eq!(
        (rig.sent(&mut a), rig.violations()),
        (vec![(1, SendStatus::Ok)], vec![])
    );
    let mut bad = legacy(&mut rig, &mut a);
    bad[6].1[0] ^= 1;
    push(&mut rig, &bad);
    assert_eq!(
        (rig.violations(), rig.adapter.stats().legacy_pushes),
        (vec![BAD_PUSH], 2)
    );
}

#[test]
fn pushes_of_two_threads_may_interleave_in_any_way() {
    let (mut rig, mut a, mut b) = looped();
    let mut random = fastrand::Rng::with_seed(1);
    for count in 1..200 {
        let mut threads = [legacy(&mut rig, &mut a), legacy(&mut rig, &mut b)];
        while threads.iter().any(|thread| !thread.is_empty()) {
            let thread = &mut threads[random.usize(..2)];
            let run: Vec<_> = thread.drain(..random.usize(..=thread.len())).collect();
            push(&mut rig, &run);
        }
        assert_eq!(
            [rig.sent(&mut a), rig.sent(&mut b)],
            [[(count, SendStatus::Ok)]; 2]
        );
    }
}

/// A killed program's window and icids go to the next one.
#[test]
fn an_unfinished_push_ends_with_its_qp() {
    let (mut rig, mut a, mut b) = looped();
    let unfinished = legacy(&mut rig, &mut a);
    push(&mut rig, &unfinished[..2]);
    for half in [a.icid, a.icid + 1] {
        rig.query::<DestroyedQp>(RdmaCommand::DestroyQp, half);
    }
    let mut heir = rig.qp(16);
    heir.icid = a.icid;
    rig.connect(&heir, rig.mac, &b, &|_, _| {});

    let next = legacy(&mut rig, &mut b);
    push(&mut rig, &next);
    assert_eq!(
        (rig.sent(&mut b), rig.sent(&mut heir), rig.violations()),
        (vec![(1, SendStatus::Ok)], vec![], vec![])
    );
}

/// Pushes an inline write with an immediate, as a packet that has `data`.
fn enhanced(rig: &mut Rig, qp: &mut Qp, target: Remote, data: &[u8; 5]) {
    rig.stage(
        qp,
        &Wr::inline(RequestType::RdmaWrWithImm, b"hello", target).with(|it| it.imm_data = 7),
    );
    let words = [target.key, 5, 7].map(u32::to_be_bytes);
    let packet = [&target.address.to_be_bytes(), words.as_flattened(), data].concat();
    let header = PushHeader {
        dpm_type: 1,
        opcode: 0x0b,
        wqe_size: 25,
        completion_flg: true,
        ..Default::default()
    };
    push(rig, &writes(qp, header, &packet));
}

#[test]
fn an_enhanced_push_must_be_the_packet_of_its_work_request() {
    let [(mut near, mut a), (mut far, mut b)] = wired(Config::default(), &|_, _| {});
    let target = far.buffer(5);
    far.post_receive(&mut b, &[Remote::default()]);
    enhanced(&mut near, &mut a, target, b"hello");
    settle(&mut [&mut near, &mut far], SECOND);
    assert_eq!(
        (far.contents(target), near.violations()),
        (b"hello".into(), vec![])
    );
    enhanced(&mut near, &mut a, target, b"hellO");
    assert_eq!(
        (near.violations(), near.adapter.stats().enhanced_pushes),
        (vec![BAD_PUSH], 2)
    );
}

#[test]
fn an_enhanced_push_cannot_loop_back() {
    let (mut rig, mut a, _) = looped();
    let target = rig.buffer(5);
    enhanced(&mut rig, &mut a, target, b"hello");
    assert_eq!(rig.violations(), [BAD_PUSH]);
}
