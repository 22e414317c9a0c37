// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes of QPs that fail, drain or are reset.

use super::rig::{
    expect, expect_all, expect_none, next, require, End, Outcome, Parts, Rig, BUFFER, PATIENCE,
    QUIET,
};
use std::time::{Duration, Instant};
use verbs_client::{EventKind, Operation, Path, Region, Srq, State, Status, Work};

/// Fails both ends.
fn write_past_the_end(a: &End, b: &End) -> Outcome {
    a.write_in_vain(b.memory.span(BUFFER as usize, 0), 8)
}

/// The first end gives up at once.
fn impatient_pair(rig: &Rig, parts: Parts<'_>, timeout: u8) -> Outcome<(End, End)> {
    let (a, b) = (rig.end(Parts::default())?, rig.end(parts)?);
    a.qp.connect(Path {
        retries: 0,
        timeout,
        ..rig.path_to(&b)
    })?;
    b.qp.connect(rig.path_to(&a))?;
    Ok((a, b))
}

pub(super) fn no_entry_after_reset(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    (0..64).try_for_each(|id| a.post(id, Operation::Write(b.memory.span(0, 0)), BUFFER))?;
    a.qp.move_to(State::RESET)?;
    // The provider drops an entry that no request is waiting for, but the CQ would notify of it.
    a.sends.arm(false)?;
    require(
        !a.sends.is_notified(QUIET)?,
        "the CQ notified after the reset",
    )?;
    expect_none(&a.sends)
}

pub(super) fn buffers_rest_after_failure(rig: &Rig) -> Outcome {
    const LENGTH: usize = 1 << 20;
    let (from, to) = (
        Region::new(&rig.context, LENGTH)?,
        Region::new(&rig.context, LENGTH)?,
    );
    let (a, _b) = rig.pair(Parts::default())?;
    from.fill(|_| 1);
    for id in 0..64 {
        let (operation, buffer) = (Operation::Read(from.span(0, 0)), to.span(0, LENGTH as u32));
        a.qp.send(Work {
            id,
            operation,
            buffer,
            solicited: false,
        })?;
    }
    a.qp.move_to(State::ERROR)?;
    to.fill(|_| 0);
    std::thread::sleep(5 * QUIET);
    let is_untouched = to.read(0).all(|byte| byte == 0);
    require(is_untouched, "a read went on after its QP had failed")
}

pub(super) fn last_srq_entry_comes_first(rig: &Rig) -> Outcome {
    let srq = Srq::new(&rig.context, 4)?;
    let (a, b) = rig.pair_on(&srq)?;
    srq.receive([(7, b.memory.span(0, 4))])?;
    a.post(0, Operation::Send, 8)?;
    require(next(&a.sends, PATIENCE)?.is_some(), "the send did not end")?;
    b.qp.move_to(State::ERROR)?;
    require(
        rig.sees(EventKind::LAST_WQE, b.qp.id(), PATIENCE)?,
        "no event came",
    )?;
    require(
        b.receives.poll()?.is_some_and(|entry| entry.id == 7),
        "the entry had not come",
    )
}

pub(super) fn reconnects(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    for round in 0..10 {
        a.qp.move_to(State::RESET)?;
        b.qp.move_to(State::RESET)?;
        rig.join(&a, &b)?;
        b.receive([round])?;
        a.deliver(1)?;
        expect(&b.receives, round, Status::SUCCESS)?;
    }
    Ok(())
}

/// A CQ's event needs an overflow, and so is left to the probes of that.
pub(super) fn events_name_their_objects(rig: &Rig) -> Outcome {
    let srq = Srq::new(&rig.context, 4)?;
    let (a, b) = rig.pair_on(&srq)?;
    srq.receive((0..3).map(|id| (id, b.memory.span(0, BUFFER))))?;
    srq.arm(2)?;
    a.deliver(3)?;
    require(
        rig.sees(EventKind::SRQ_LIMIT, srq.id(), PATIENCE)?,
        "no event named the SRQ",
    )?;
    write_past_the_end(&a, &b)?;
    require(
        rig.sees(EventKind::QP_ACCESS_ERROR, b.qp.id(), PATIENCE)?,
        "no event named the QP",
    )
}

fn flushes_both_queues(end: &End) -> Outcome {
    end.run(Operation::Send, 8, Status::FLUSHED)?;
    end.receive(0..2)?;
    expect_all(&end.receives, 0..2, Status::FLUSHED)
}

pub(super) fn late_requests_are_flushed(rig: &Rig) -> Outcome {
    let (a, _b) = rig.pair(Parts::default())?;
    a.qp.move_to(State::ERROR)?;
    flushes_both_queues(&a)
}

pub(super) fn usual_statuses(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    write_past_the_end(&a, &b)?;
    let (a, b) = rig.pair(Parts::default())?;
    b.qp.receive([(0, b.memory.span(0, 4))])?;
    a.run(Operation::Send, 8, Status::REMOTE_INVALID_REQUEST)?;
    expect(&b.receives, 0, Status::TOO_LONG).map(drop)
}

pub(super) fn halves_fail_together(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    write_past_the_end(&a, &b)?;
    flushes_both_queues(&a)?;
    flushes_both_queues(&b)
}

pub(super) fn any_change_ends_draining(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    a.qp.move_to(State::DRAINING)?;
    a.post(0, Operation::Write(b.memory.span(0, 0)), 8)?;
    expect_none(&a.sends)?;
    a.qp.set_timeout(19)?;
    expect(&a.sends, 0, Status::SUCCESS).map(drop)
}

pub(super) fn empty_srq_is_not_ready(rig: &Rig) -> Outcome {
    let srq = Srq::new(&rig.context, 4)?;
    let (a, _b) = impatient_pair(
        rig,
        Parts {
            srq: Some(&srq),
            ..Parts::default()
        },
        18,
    )?;
    a.run(Operation::Send, 8, Status::NOT_READY)?;
    require(rig.context.event(QUIET)?.is_none(), "an event came")
}

pub(super) fn timeout_is_kept(rig: &Rig) -> Outcome {
    // The driver asks for 256 ms.
    let (a, b) = impatient_pair(rig, Parts::default(), 16)?;
    b.qp.move_to(State::RESET)?;
    let start = Instant::now();
    a.run(Operation::Send, 8, Status::NO_ANSWER)?;
    let waited = start.elapsed();
    require(
        waited >= Duration::from_millis(200),
        &format!("it gave up after {waited:?} of 256 ms"),
    )
}
