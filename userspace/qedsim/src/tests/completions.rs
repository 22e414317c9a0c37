// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Arming, and overflow under each switch.

use super::{rig::Rig, verbs::*};
use crate::{
    formats::{commands::*, queues::*},
    net::roce::Remote,
    Config, CqOverflow,
};

#[test]
fn an_armed_queue_notifies_once_and_destroy_counts_it() {
    let (mut rig, mut a, _) = looped();
    let handle = u64::from(a.cq.icid);
    rig.arm(&a.cq, ARM_ANY);
    assert_eq!(rig.notified(), []);
    rig.post(&mut a, &writes(2));
    assert_eq!(rig.notified(), [handle]);
    // The entries have not been taken.
    rig.arm(&a.cq, ARM_ANY);
    assert_eq!(rig.notified(), [handle]);
    rig.poll(&mut a.cq);
    rig.arm(&a.cq, ARM_ANY);
    assert_eq!(rig.notified(), []);

    for half in [a.icid, a.icid + 1] {
        rig.query::<DestroyedQp>(RdmaCommand::DestroyQp, half);
        assert_eq!(rig.events(), [(AsyncEvent::DestroyQpDone, half.into())]);
    }
    assert_eq!(
        rig.query::<DestroyedCq>(RdmaCommand::DestroyCq, a.cq.icid)
            .cnq_num,
        2
    );
}

#[test]
fn solicited_arming_waits_for_the_flag_or_an_error() {
    let (mut rig, mut a, mut b) = looped();
    (0..3).for_each(|_| rig.post_receive(&mut b, &[Remote::default()]));
    rig.arm(&b.cq, ARM_SOLICITED);
    rig.post(&mut a, &[Wr::send(Remote::default())]);
    assert_eq!(rig.notified(), []);
    rig.post(
        &mut a,
        &[Wr::send(Remote::default()).with(|head| head.se_flg = true)],
    );
    assert_eq!(rig.notified().len(), 1);
    rig.poll(&mut b.cq);
    rig.arm(&b.cq, ARM_SOLICITED);
    rig.modify(&b, |it| it.move_to_err_flg = true);
    assert_eq!(rig.notified().len(), 1);
}

#[test]
fn notifications_wait_for_room() {
    let (mut rig, mut a, _) = looped();
    rig.post(&mut a, &writes(1));
    (0..600).for_each(|_| rig.arm(&a.cq, ARM_ANY));
    assert_eq!(rig.index(1, 0), 512);
    assert_eq!(rig.notified().len(), 600);
}

#[test]
fn overflow_under_each_switch() {
    let plain = CqOverflow::default();
    // For 13 entries on a queue of 10: those written, the events, and whether a later one is written.
    for (cq_overflow, written, events, later) in [
        (plain, 10, 1, 0),
        (CqOverflow { slack: 2, ..plain }, 8, 1, 0),
        (
            CqOverflow {
                write: true,
                ..plain
            },
            11,
            1,
            0,
        ),
        (
            CqOverflow {
                repeat: true,
                ..plain
            },
            10,
            3,
            0,
        ),
        (
            CqOverflow {
                recover: true,
                ..plain
            },
            10,
            1,
            1,
        ),
    ] {
        let mut rig = Rig::new(
            1,
            Config {
                cq_overflow,
                ..Config::default()
            },
        );
        let (mut a, _) = rig.pair(10, &|_, _| {});
        rig.post(&mut a, &writes(13));
        assert_eq!(
            rig.events(),
            vec![(AsyncEvent::CqOverflowErr, a.cq.icid.into()); events]
        );
        let expected: Vec<_> = (1..=written).map(|count| (count, SendStatus::Ok)).collect();
        assert_eq!(rig.sent(&mut a), expected, "{cq_overflow:?}");
        rig.post(&mut a, &writes(1));
        assert_eq!(
            (rig.sent(&mut a).len(), rig.failed(&a)),
            (later, false),
            "{cq_overflow:?}"
        );
    }
}

#[test]
fn firmware_can_fail_the_qps_of_an_overflowed_queue() {
    let cq_overflow = CqOverflow {
        fails_qps: true,
        ..Default::default()
    };
    let mut rig = Rig::new(
        1,
        Config {
            cq_overflow,
            ..Config::default()
        },
    );
    let (mut a, b) = rig.pair(10, &|_, _| {});
    rig.post(&mut a, &writes(10));
    assert_eq!(rig.events(), []);
    rig.post(&mut a, &writes(3));
    let overflow = (AsyncEvent::CqOverflowErr, a.cq.icid.into());
    assert_eq!(
        rig.events(),
        [overflow, (AsyncEvent::QpCatastrophicErr, a.icid.into())]
    );
    assert_eq!((rig.failed(&a), rig.failed(&b)), (true, false));
}
