// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes of behaviours that the driver hides from programs, whichever they are.

use super::{
    rig::{next, require, End, Outcome, Parts, Rig, Stop, PATIENCE, QUIET},
    trace::Trace,
};
use serde_json::Value;
use std::time::Duration;
use verbs_client::{EventKind, Operation, Srq, State, Status};

/// The entries that the driver asks firmware to hold in the smallest CQ: a page, less one slot.
fn firmware_size() -> u64 {
    rustix::param::page_size() as u64 / 32 - 1
}

/// Gives a QP whose CQ has overflowed and that has nothing outstanding, and the entries it took.
fn overflow(rig: &Rig) -> Outcome<(End, u64)> {
    let (a, b) = rig.pair_on_small_cq()?;
    for count in 1..=firmware_size() + 2 {
        b.receive([count])?;
        a.post(0, Operation::Send, 8)?;
        // It fails if firmware stops the receiver at once.
        let sent = next(&a.sends, QUIET)?.is_some_and(|entry| entry.status == Status::SUCCESS);
        // The answer to a command comes through the same queue as the event, and so after it.
        b.qp.state()?;
        let is_near = !sent || count + 4 > firmware_size();
        if rig.sees(
            EventKind::CQ_ERROR,
            b.receives.id(),
            if is_near { QUIET } else { Duration::ZERO },
        )? {
            require(
                rig.sees(EventKind::QP_FATAL, b.qp.id(), PATIENCE)?,
                "the QP has not failed",
            )?;
            return Ok((b, count));
        }
    }
    Err(Stop::Differs(
        "a CQ was overfilled, and no event named it".into(),
    ))
}

fn drain(end: &End) -> Outcome<u64> {
    let mut count = 0;
    while next(&end.receives, QUIET)?.is_some() {
        count += 1;
    }
    Ok(count)
}

pub(super) fn overflow_slack(rig: &Rig) -> Outcome<Value> {
    let (_, count) = overflow(rig)?;
    Ok((firmware_size() as i64 + 1 - count as i64).into())
}

pub(super) fn overflow_is_written(rig: &Rig) -> Outcome<Value> {
    let (end, count) = overflow(rig)?;
    Ok((drain(&end)? == count).into())
}

/// A receive on the failed QP is flushed, into the CQ that is still full.
pub(super) fn overflow_repeats(rig: &Rig) -> Outcome<Value> {
    let trace = Trace::start(rig)?;
    let (end, _) = overflow(rig)?;
    end.receive([0])?;
    Ok((trace.count("cq_overflow")? > 1).into())
}

pub(super) fn overflow_recovers(rig: &Rig) -> Outcome<Value> {
    let (end, _) = overflow(rig)?;
    drain(&end)?;
    end.receive([0])?;
    Ok((drain(&end)? > 0).into())
}

pub(super) fn overflow_fails_qps(rig: &Rig) -> Outcome<Value> {
    let trace = Trace::start(rig)?;
    let _end = overflow(rig)?;
    let name = match rig.context.is_iwarp() {
        true => "qp_cq_overflow",
        false => "qp_catastrophic",
    };
    Ok((trace.count(name)? > 0).into())
}

pub(super) fn overflow_names_only_qps(rig: &Rig) -> Outcome<Value> {
    let trace = Trace::start(rig)?;
    let _end = overflow(rig)?;
    Ok((trace.count("cq_overflow")? == 0).into())
}

pub(super) fn last_wqe_is_sent(rig: &Rig) -> Outcome<Value> {
    let trace = Trace::start(rig)?;
    let (_a, b) = rig.pair_on(&Srq::new(&rig.context, 4)?)?;
    b.qp.move_to(State::ERROR)?;
    Ok((trace.count("qp_last_wqe")? > 0).into())
}

pub(super) fn established_is_sent(rig: &Rig) -> Outcome<Value> {
    let (a, b) = (rig.end(Parts::default())?, rig.end(Parts::default())?);
    a.qp.connect(rig.path_to(&b))?;
    b.qp.listen(rig.path_to(&a))?;
    b.receive([0])?;
    a.deliver(1)?;
    b.qp.state()?;
    Ok(rig.sees(EventKind::ESTABLISHED, b.qp.id(), QUIET)?.into())
}

/// The provider expands such an entry. But without merging, so many would overflow the CQ.
pub(super) fn flushes_are_merged(rig: &Rig) -> Outcome<Value> {
    let (_a, b) = rig.pair_on_small_cq()?;
    let all = firmware_size() + 8;
    b.receive(0..all)?;
    b.qp.move_to(State::ERROR)?;
    let overflowed = rig.sees(EventKind::CQ_ERROR, b.receives.id(), QUIET)?;
    require(
        overflowed || drain(&b)? == all,
        "requests were lost without an overflow",
    )?;
    Ok((!overflowed).into())
}
