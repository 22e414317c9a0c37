// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Faults on order.

use super::{rig::Rig, verbs::*};
use crate::{
    chip::management::MAILBOX,
    formats::{chip::*, commands::*, queues::*},
    Fault, Region,
};
use std::time::Duration;

fn order(rig: &mut Rig, line: &str) {
    rig.adapter.inject(line.parse().unwrap()).unwrap();
    rig.adapter.run();
}

#[test]
fn bad_orders_are_refused() {
    for line in [
        "",
        "command fail dance",
        "command late create_cq",
        "command busy create_cq",
        "cqe type 4",
        "event 256 0",
        "loss 101",
    ] {
        assert!(line.parse::<Fault>().is_err(), "{line}");
    }
    let (mut rig, ..) = looped();
    for line in ["event repeat", "notification repeat", "event 9 qp 0xff0100"] {
        assert!(rig.adapter.inject(line.parse().unwrap()).is_err(), "{line}");
    }
}

#[test]
fn a_command_fails_is_lost_or_is_late() {
    let (mut rig, mut a, _) = looped();
    let buffer = rig.buffer(8);
    let deregister = DeregisterTid {
        itid: buffer.key >> 8,
    };
    let write = Wr::new(RequestType::RdmaWr, &[buffer], buffer);
    let failed = Some(ReturnCode::DeregisterMrBadStateErr as u8);
    for (fate, code) in [
        ("fail deregister_mr", failed),
        ("lose deregister_mr", None),
        ("late deregister_mr 1500", None),
    ] {
        order(&mut rig, &format!("command {fate}"));
        assert_eq!(rig.rdma(RdmaCommand::DeregisterMr, 0, &deregister), code);
        assert_eq!(rig.outcome(&mut a, write.clone()), SendStatus::Ok);
    }
    rig.wait(SECOND);
    assert_eq!(rig.last_completion(), Some(0));
    assert_eq!(rig.outcome(&mut a, write), SendStatus::LocalProtectionErr);
}

#[test]
fn a_busy_region_goes_only_after_a_drain() {
    let (mut rig, ..) = looped();
    let itid = rig.buffer(8).key >> 8;
    let deregister = |rig: &mut Rig, itid, code: ReturnCode| {
        let answer = rig.rdma(RdmaCommand::DeregisterMr, 0, &DeregisterTid { itid });
        assert_eq!(answer, Some(code as u8));
    };
    order(&mut rig, "command busy deregister_mr");
    deregister(&mut rig, itid, ReturnCode::NigDrainReq);
    deregister(&mut rig, itid, ReturnCode::NigDrainReq);
    rig.set(MAILBOX, DRV_MSG_CODE_NIG_DRAIN);
    deregister(&mut rig, 0, ReturnCode::DeregisterMrBadStateErr);
    deregister(&mut rig, itid, ReturnCode::Ok);
    deregister(&mut rig, itid, ReturnCode::DeregisterMrBadStateErr);
}

#[test]
fn a_slow_crash_ends_in_time_or_with_bus_mastering() {
    for in_time in [true, false] {
        let (mut rig, mut a, _) = looped();
        rig.adapter.write(Region::Config, 4, &[0x6]);
        order(&mut rig, "crash 60000");
        rig.set(PGLUE_B_REG_INTERNAL_PFID_ENABLE_MASTER, 0);
        assert_eq!(rig.get(PGLUE_B_REG_INTERNAL_PFID_ENABLE_MASTER), 1);
        rig.post(&mut a, &writes(1));
        assert_eq!(rig.sent(&mut a).len(), 1);
        match in_time {
            true => rig.wait(60 * SECOND),
            false => rig.adapter.write(Region::Config, 4, &[0x2]),
        }
        assert_eq!(rig.get(PGLUE_B_REG_INTERNAL_PFID_ENABLE_MASTER), 0);
        rig.post(&mut a, &writes(1));
        assert_eq!(rig.sent(&mut a), []);
    }
}

#[test]
fn an_order_waits_behind_a_spared_command() {
    let (mut rig, ..) = looped();
    let buffers = [rig.buffer(8), rig.buffer(8)];
    order(&mut rig, "command spare deregister_mr");
    order(&mut rig, "command lose deregister_mr");
    let codes = buffers.map(|buffer| {
        let itid = buffer.key >> 8;
        rig.rdma(RdmaCommand::DeregisterMr, 0, &DeregisterTid { itid })
    });
    assert_eq!(codes, [Some(0), None]);
}

#[test]
fn events_and_notifications_are_made_up_repeated_and_late() {
    let (mut rig, mut a, _) = looped();
    let event = (AsyncEvent::QpCatastrophicErr, a.icid.into());
    order(
        &mut rig,
        &format!("event 9 qp {}", 0xff_0000 + u32::from(a.icid)),
    );
    order(&mut rig, "event repeat");
    order(&mut rig, "event late 5");
    order(&mut rig, "event 10 0x77");
    order(&mut rig, "notification late 5");
    rig.arm(&a.cq, ARM_ANY);
    rig.post(&mut a, &writes(1));
    assert_eq!((rig.events(), rig.notified()), (vec![event; 2], vec![]));

    rig.wait(Duration::from_millis(5));
    order(&mut rig, "notification repeat");
    assert_eq!(rig.events(), [(AsyncEvent::CqOverflowErr, 0x77)]);
    assert_eq!(rig.notified(), [a.cq.icid.into(); 2]);
}

#[test]
fn one_entry_is_spoiled() {
    let (mut rig, mut a, _) = looped();
    order(&mut rig, "cqe status 200");
    order(&mut rig, "cqe type 3");
    rig.post(&mut a, &writes(2));
    let entries: Vec<_> = rig
        .poll(&mut a.cq)
        .iter()
        .map(|it| (it.r#type, it.status))
        .collect();
    assert_eq!(entries, [(3, 200), (0, 0)]);
}

#[test]
fn doorbells_are_dropped_until_the_driver_has_noticed() {
    let (mut rig, mut a, _) = looped();
    order(&mut rig, "doorbells drop");
    (0..2).for_each(|_| rig.post(&mut a, &writes(1)));
    assert_eq!(
        (rig.sent(&mut a), rig.get(DORQ_REG_PF_OVFL_STICKY)),
        (vec![], 1)
    );
    rig.set(DORQ_REG_PF_OVFL_STICKY, 0);
    rig.post(&mut a, &[]);
    assert_eq!(rig.sent(&mut a).len(), 2);
}

#[test]
fn crashed_firmware_does_nothing() {
    let (mut rig, mut a, _) = looped();
    order(&mut rig, "crash");
    rig.post(&mut a, &writes(1));
    assert_eq!(
        (
            rig.sent(&mut a),
            rig.rdma(RdmaCommand::FuncInit, 0, &FuncInit::default())
        ),
        (vec![], None)
    );
}
