// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes of rings, doorbells and notifications.

use super::rig::{
    expect, expect_all, expect_none, require, Outcome, Parts, Rig, BUFFER, PATIENCE, QUIET,
};
use verbs_client::{EventKind, Operation, Srq, State, Status, Work};

/// The provider would hide a second entry for a request, but the full CQ would overflow.
pub(super) fn one_entry_each(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair_on_small_cq()?;
    let all = u64::from(b.receives.capacity());
    b.receive(0..all)?;
    a.deliver(all / 2)?;
    b.qp.move_to(State::ERROR)?;
    require(
        !rig.sees(EventKind::CQ_ERROR, b.receives.id(), QUIET)?,
        "the CQ has overflowed",
    )?;
    expect_all(&b.receives, 0..all / 2, Status::SUCCESS)?;
    expect_all(&b.receives, all / 2..all, Status::FLUSHED)?;
    expect_none(&b.receives)
}

/// Destroying a QP has the provider move the entries of the other.
pub(super) fn entries_survive_closing_up(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    let (c, d) = rig.pair(Parts {
        receives: Some(&b.receives),
        ..Parts::default()
    })?;
    b.receive(0..16)?;
    d.receive(100..108)?;
    for _ in 0..8 {
        a.deliver(1)?;
        c.deliver(1)?;
    }
    drop(d);
    a.deliver(8)?;
    expect_all(&b.receives, 0..16, Status::SUCCESS)?;
    expect_none(&b.receives)
}

pub(super) fn cq_holds_its_size(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair_on_small_cq()?;
    let all = u64::from(b.receives.capacity());
    for _lap in 0..3 {
        b.receive(0..all)?;
        a.deliver(all)?;
        expect_all(&b.receives, 0..all, Status::SUCCESS)?;
    }
    require(
        !rig.sees(EventKind::CQ_ERROR, b.receives.id(), QUIET)?,
        "the CQ has overflowed",
    )
}

pub(super) fn arming_sees_old_entries(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    b.receive([0])?;
    a.deliver(1)?;
    std::thread::sleep(QUIET);
    b.receives.arm(false)?;
    require(b.receives.is_notified(PATIENCE)?, "no notification came")
}

pub(super) fn polling_leaves_it_armed(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    b.receive(0..2)?;
    b.receives.arm(true)?;
    a.deliver(1)?;
    expect(&b.receives, 0, Status::SUCCESS)?;
    require(
        !b.receives.is_notified(QUIET)?,
        "an unsolicited message notified",
    )?;
    a.qp.send(Work {
        id: 0,
        operation: Operation::Send,
        buffer: a.memory.span(0, 8),
        solicited: true,
    })?;
    require(b.receives.is_notified(PATIENCE)?, "no notification came")
}

/// The rings' page counts are not powers of two. On RoCE the sends wait, as there are no receives yet.
pub(super) fn rings_fill_up(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts {
        depth: Some(700),
        ..Parts::default()
    })?;
    let [sends, receives] = [a.qp.depths().0, b.qp.depths().1].map(u64::from);
    let (mut posted, mut taken) = (0, 0);
    for _lap in 0..2 {
        if rig.context.is_iwarp() {
            b.receive(posted..taken + receives)?;
            posted = taken + receives;
        }
        (0..sends).try_for_each(|id| a.post(id, Operation::Send, 8))?;
        let last = taken + sends;
        while taken < last {
            b.receive(posted..taken + receives)?;
            posted = taken + receives;
            expect_all(&b.receives, taken..posted.min(last), Status::SUCCESS)?;
            taken = posted.min(last);
        }
        expect_all(&a.sends, 0..sends, Status::SUCCESS)?;
    }
    Ok(())
}

pub(super) fn one_doorbell_for_a_list(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    b.receive(0..50)?;
    a.deliver(50)?;
    expect_all(&b.receives, 0..50, Status::SUCCESS)
}

/// Two QPs take turns, and each slot is used again as soon as its request has completed.
pub(super) fn srq_slots_are_reused(rig: &Rig) -> Outcome {
    const DEPTH: u64 = 8;
    let srq = Srq::new(&rig.context, DEPTH as u32)?;
    let pairs = [rig.pair_on(&srq)?, rig.pair_on(&srq)?];
    let memory = &pairs[0].1.memory;
    let place = |id: u64| (id * 8 % u64::from(BUFFER)) as usize;
    let request = |id| (id, memory.span(place(id), 8));
    srq.receive((0..DEPTH).map(request))?;
    for (id, (a, b)) in (0..400).zip(pairs.iter().cycle()) {
        let mark = id as u8 | 1;
        a.memory.fill(|_| mark);
        a.deliver(1)?;
        expect(&b.receives, id, Status::SUCCESS)?;
        require(
            memory.read(place(id)).next() == Some(mark),
            "a message went to another buffer",
        )?;
        srq.receive([request(id + DEPTH)])?;
    }
    Ok(())
}
