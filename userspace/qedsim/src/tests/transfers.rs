// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Requests that succeed.

use super::{rig::settle, verbs::*};
use crate::{
    formats::{commands::*, queues::*},
    net::roce::Remote,
    Config,
};
use std::time::Duration;

#[test]
fn a_send_is_gathered_and_scattered_in_every_flavor() {
    for (flavor, vlan) in [(Flavor::V1, 0), (Flavor::V2Ipv4, 5), (Flavor::V2Ipv6, 0)] {
        let [(mut near, mut a), (mut far, mut b)] =
            wired(Config::default(), &|responder, requester| {
                (responder.roce_flavor, responder.vlan_id) = (flavor as u8, vlan);
                (requester.roce_flavor, requester.vlan_id) = (flavor as u8, vlan);
            });
        let data = pattern(1, 9001);
        let (source, target) = (near.filled(&data), far.buffer(10_000));
        far.post_receive(
            &mut b,
            &[
                part(target, 5000, 4000),
                part(target, 0, 0),
                part(target, 0, 5000),
                part(target, 9500, 9),
            ],
        );
        let list = [
            part(source, 0, 1),
            part(source, 1, 6000),
            part(source, 6001, 3000),
        ];
        let wr = Wr::new(RequestType::SendWithImm, &list, Remote::default());
        near.post(&mut a, &[wr.with(|head| head.imm_data = 0x0102_0304)]);
        settle(&mut [&mut near, &mut far], Duration::ZERO);

        assert_eq!(near.sent(&mut a), [(1, SendStatus::Ok)]);
        let [entry] = far.poll(&mut b.cq)[..] else {
            panic!()
        };
        assert_eq!(
            (entry.status, entry.length, entry.imm_flg, entry.imm_or_key),
            (0, 9001, true, 0x0102_0304)
        );
        let got = far.contents(target);
        assert_eq!(
            [&got[5000..9000], &got[..5000], &got[9500..9501]].concat(),
            data
        );
        assert_eq!(got[9501], 0);
        assert_eq!(near.adapter.stats().rdma_tx_bytes, 9001);
        assert_eq!(far.adapter.stats().rdma_rx_bytes, 9001);
    }
}

#[test]
fn writes_and_reads_of_every_awkward_length() {
    let (mut rig, mut a, _) = looped();
    for length in [0, 1, 3, 255, 256, 257, 512, 4097, 100_000] {
        let data = pattern(length.into(), length);
        let (source, middle, back) = (rig.filled(&data), rig.buffer(length), rig.buffer(length));
        assert_eq!(
            rig.outcome(&mut a, Wr::new(RequestType::RdmaWr, &[source], middle)),
            SendStatus::Ok
        );
        assert_eq!(
            rig.outcome(&mut a, Wr::new(RequestType::RdmaRd, &[back], middle)),
            SendStatus::Ok
        );
        assert_eq!(rig.contents(back), data);
    }
    let stats = rig.adapter.stats();
    assert_eq!((stats.tx_frames, stats.retransmissions), (0, 0));
}

#[test]
fn an_inline_write_with_an_immediate_takes_a_receive() {
    let (mut rig, mut a, mut b) = looped();
    let (data, target) = (pattern(2, 21), rig.buffer(21));
    rig.post_receive(&mut b, &[Remote::default()]);
    let wr = Wr::inline(RequestType::RdmaWrWithImm, &data, target).with(|head| head.imm_data = 9);
    assert_eq!(rig.outcome(&mut a, wr), SendStatus::Ok);
    let [entry] = rig.poll(&mut b.cq)[..] else {
        panic!()
    };
    assert_eq!(
        (entry.rdma_flg, entry.imm_or_key, entry.length),
        (true, 9, 21)
    );
    assert_eq!(rig.contents(target), data);
}

#[test]
fn only_signalled_requests_have_entries_and_those_count_all() {
    let (mut rig, mut a, _) = looped();
    let loud = Wr::new(RequestType::RdmaWr, &[], Remote::default());
    let quiet = loud.clone().with(|head| head.comp_flg = false);
    rig.post(
        &mut a,
        &[
            quiet.clone(),
            loud.clone(),
            quiet.clone(),
            quiet.clone(),
            loud,
            quiet,
        ],
    );
    assert_eq!(rig.sent(&mut a), [(2, SendStatus::Ok), (5, SendStatus::Ok)]);
}

#[test]
fn counts_and_rings_wrap() {
    let (mut rig, mut a, _) = looped();
    let mut list = vec![
        Wr::inline(RequestType::RdmaWr, &[1], rig.buffer(1))
            .with(|head| head.comp_flg = false);
        100
    ];
    list[99].head.comp_flg = true;
    for _ in 0..660 {
        rig.post(&mut a, &list);
        assert_eq!(rig.sent(&mut a), [(a.sq.posted, SendStatus::Ok)]);
    }
}

#[test]
fn atomics_return_what_was_there() {
    let (mut rig, mut a, _) = looped();
    let (word, old) = (rig.filled(&40u64.to_le_bytes()), rig.buffer(8));
    for (kind, cmp_data, swap_data, before) in [
        (RequestType::AtomicAdd, 0, 2, 40u64),
        (RequestType::AtomicCmpAndSwap, 41, 7, 42),
        (RequestType::AtomicCmpAndSwap, 42, 7, 42),
        (RequestType::AtomicAdd, 0, 0, 7),
    ] {
        let wr = Wr::atomic(
            kind,
            old,
            word,
            WqeOperands {
                cmp_data,
                swap_data,
            },
        );
        assert_eq!(rig.outcome(&mut a, wr), SendStatus::Ok);
        assert_eq!(rig.contents(old), before.to_le_bytes());
    }
}

#[test]
fn a_fence_waits_for_a_read() {
    let (mut rig, mut a, _) = looped();
    let data = pattern(3, 20_000);
    let (source, middle, target) = (rig.filled(&data), rig.buffer(20_000), rig.buffer(20_000));
    let write =
        Wr::new(RequestType::RdmaWr, &[middle], target).with(|head| head.rd_fence_flg = true);
    rig.post(
        &mut a,
        &[Wr::new(RequestType::RdmaRd, &[middle], source), write],
    );
    rig.wait(SECOND);
    assert_eq!(rig.contents(target), data);
}

#[test]
fn a_send_waits_for_its_receive() {
    let (mut rig, mut a, mut b) = looped();
    let buffer = rig.buffer(1000);
    rig.post(&mut a, &[Wr::send(buffer)]);
    rig.wait(SECOND);
    assert_eq!(rig.sent(&mut a), []);
    rig.post_receive(&mut b, &[buffer]);
    rig.wait(Duration::from_micros(1280));
    assert_eq!(rig.sent(&mut a), [(1, SendStatus::Ok)]);
}

#[test]
fn a_draining_queue_finishes_what_has_started_and_starts_nothing() {
    let (mut rig, mut a, mut b) = looped();
    let buffer = rig.buffer(8);
    rig.post(&mut a, &[Wr::send(buffer)]);
    rig.modify(&a, |it| {
        (it.move_to_sqd_flg, it.en_sqd_async_notify) = (true, true)
    });
    rig.post(&mut a, &[Wr::new(RequestType::RdmaWr, &[buffer], buffer)]);
    assert!(
        rig.query::<RequesterState>(RdmaCommand::QueryQp, a.icid + 1)
            .sq_draining_flg
    );
    assert_eq!(rig.events(), []);

    rig.post_receive(&mut b, &[buffer]);
    rig.wait(SECOND);
    assert_eq!(rig.events(), [(AsyncEvent::SqDrained, a.icid.into())]);
    assert_eq!(rig.sent(&mut a), [(1, SendStatus::Ok)]);
    rig.modify(&a, |_| {});
    assert_eq!(rig.sent(&mut a), [(2, SendStatus::Ok)]);
}

#[test]
fn an_idle_adapter_has_no_deadline() {
    let (mut rig, mut a, _) = looped();
    rig.outcome(&mut a, Wr::new(RequestType::RdmaWr, &[], Remote::default()));
    assert_eq!(rig.adapter.deadline(), None);
}

#[test]
fn senders_pause_while_the_wire_takes_nothing() {
    let [(mut near, _), (mut far, _)] = wired(Config::default(), &|_, _| {});
    let (source, target) = (near.buffer(30_000), far.buffer(30_000));
    let mut qps = Vec::new();
    for _ in 0..10 {
        let (mut a, b) = (near.qp(4), far.qp(4));
        near.connect(&a, far.mac, &b, &|_, _| {});
        far.connect(&b, near.mac, &a, &|_, _| {});
        near.post(&mut a, &[Wr::new(RequestType::RdmaWr, &[source], target)]);
        qps.push(a);
    }
    assert!(near.adapter.stats().tx_frames < 300);
    settle(&mut [&mut near, &mut far], Duration::ZERO);
    assert!(qps
        .iter_mut()
        .all(|qp| near.sent(qp) == [(1, SendStatus::Ok)]));
}
