// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes of what only iWARP has.

use super::{
    keys::pattern,
    rig::{expect, expect_all, next, require, Outcome, Parts, Rig, Stop, PATIENCE, QUIET},
};
use serde_json::Value;
use verbs_client::{Listener, Operation, Region, State, Status, Work};

pub(super) fn loops_back(rig: &Rig) -> Outcome {
    rig.pair(Parts::default()).map(drop)
}

pub(super) fn early_receives_count(rig: &Rig) -> Outcome {
    let (a, b) = (rig.end(Parts::default())?, rig.end(Parts::default())?);
    b.receive(0..2)?;
    rig.join(&a, &b)?;
    a.deliver(2)?;
    expect_all(&b.receives, 0..2, Status::SUCCESS)
}

pub(super) fn unconnected_qp_is_flushed(rig: &Rig) -> Outcome {
    let end = rig.end(Parts::default())?;
    end.receive([0])?;
    end.qp.move_to(State::ERROR)?;
    end.receive([1])?;
    expect_all(&end.receives, 0..2, Status::FLUSHED)?;
    end.run(Operation::Send, 8, Status::FLUSHED)?;
    require(rig.context.event(QUIET)?.is_none(), "an event came")
}

pub(super) fn rejection_arrives(rig: &Rig) -> Outcome {
    let end = rig.end(Parts::default())?;
    let rejected = Listener::bind(rig.target.ip)?.reject(&end.qp, PATIENCE);
    rejected.map_err(|error| Stop::Differs(error.to_string()))
}

pub(super) fn close_ends_both_qps(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    b.receive([0])?;
    for connection in rig.connections.take() {
        let closed = connection.close(PATIENCE);
        closed.map_err(|error| Stop::Differs(error.to_string()))?;
        let states = [a.qp.state()?, b.qp.state()?];
        require(
            states == [State::ERROR; 2],
            "a QP is not in the error state",
        )?;
    }
    expect(&b.receives, 0, Status::FLUSHED).map(drop)
}

pub(super) fn read_scatters(rig: &Rig) -> Outcome {
    let (a, b) = rig.pair(Parts::default())?;
    b.memory.fill(pattern(1));
    let offsets = [3000, 0, 2000, 1000];
    let [buffer, more @ ..] = offsets.map(|offset| a.memory.span(offset, 100));
    let work = Work {
        id: 0,
        operation: Operation::Read(b.memory.span(0, 0)),
        buffer,
        solicited: false,
    };
    a.qp.send_with(work, &more)?;
    expect(&a.sends, 0, Status::SUCCESS)?;
    let read = offsets
        .into_iter()
        .flat_map(|at| a.memory.read(at).take(100));
    require(read.eq((0..400).map(pattern(1))), "the data is wrong")
}

pub(super) fn read_needs_remote_write(rig: &Rig) -> Outcome<Value> {
    let sink = Region::local(&rig.context, 8)?;
    let (a, b) = rig.pair(Parts::default())?;
    a.qp.send(Work {
        id: 0,
        operation: Operation::Read(b.memory.span(0, 0)),
        buffer: sink.span(0, 8),
        solicited: false,
    })?;
    let entry = next(&a.sends, PATIENCE)?.ok_or(Stop::Differs("the read did not end".into()))?;
    Ok((entry.status != Status::SUCCESS).into())
}
