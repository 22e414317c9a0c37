// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints what each data-path verb costs on this CPU, with rings and doorbells in plain memory.
//!
//! usage: provider-bench LIBQEDR_RS [LIBQEDR]

#![forbid(unsafe_code)]

use std::hint::black_box;
use std::time::Instant;

use testbed::{sys, Bed, Cq, Qp, QpOptions, Receives, Sends, Trace, Wc};

const DEPTH: u32 = 256;
const LIST: usize = 32;

/// A clock reading costs as much as a verb, so each covers one call on each of this many QPs.
const LANES: usize = 16;
const ROUNDS: usize = 2001;

/// A QP with its own CQ, and the requests for it.
struct Lane {
    qp: Qp,
    cq: Cq,
    sends: Sends,
    receives: Receives,
    out: [Wc; LIST],
    /// The requests that have been completed on the queue in use.
    completed: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Write,
    Receive,
    Poll,
    PollReceives,
}

/// A row of the table: a verb, how many requests a call has, and the flags of the writes.
struct Row(&'static str, Verb, usize, u32);

const ROWS: &[Row] = &[
    Row("write, idle queue", Verb::Write, 1, 0),
    Row("write, list of 32", Verb::Write, LIST, 0),
    Row(
        "write, 64 bytes inline",
        Verb::Write,
        1,
        sys::IBV_SEND_INLINE,
    ),
    Row("receive", Verb::Receive, 1, 0),
    Row("poll, empty", Verb::Poll, 0, 0),
    Row("poll one", Verb::Poll, 1, 0),
    Row("poll 32", Verb::Poll, LIST, 0),
    Row("poll 32 receives", Verb::PollReceives, LIST, 0),
];

impl Lane {
    fn new(bed: &Bed, &Row(_, _, count, flags): &Row, unlocked: bool) -> Self {
        let cq = bed
            .cq(
                DEPTH,
                unlocked.then_some(sys::IBV_CREATE_CQ_ATTR_SINGLE_THREADED),
            )
            .unwrap();
        let qp = bed
            .qp(
                &cq,
                QpOptions {
                    depth: DEPTH,
                    inline: 64,
                    loopback: true,
                    unlocked,
                    ..Default::default()
                },
            )
            .unwrap();
        let sends = Sends::new(
            count,
            sys::IBV_WR_RDMA_WRITE,
            sys::IBV_SEND_SIGNALED | flags,
            &[64],
        );
        Self {
            qp,
            cq,
            sends,
            receives: Receives::new(count, &[64]),
            out: [Wc::default(); LIST],
            completed: 0,
        }
    }

    fn complete(&mut self, count: usize, receives: bool) {
        for _ in 0..count {
            self.completed += 1;
            self.cq.write(if receives {
                self.qp.received(self.completed, 0)
            } else {
                self.qp.sent(self.completed, 0)
            });
        }
    }

    fn prepare(&mut self, &Row(_, verb, count, _): &Row) {
        match verb {
            Verb::Poll if count > 0 => self.qp.send(&mut self.sends).unwrap(),
            Verb::PollReceives => self.qp.receive(&mut self.receives).unwrap(),
            _ => return,
        }
        self.complete(count, verb == Verb::PollReceives);
    }

    fn clean_up(&mut self, &Row(_, verb, count, _): &Row) {
        let posted = if matches!(verb, Verb::Write | Verb::Receive) {
            count
        } else {
            0
        };
        self.complete(posted, verb == Verb::Receive);
        assert_eq!(
            self.cq.poll(&mut self.out),
            posted,
            "the measured call did not do its work"
        );
    }
}

/// The median nanoseconds of `call`, and its median trace.
fn measure(bed: &Bed, row: &Row, unlocked: bool, call: impl Fn(&mut Lane)) -> (f64, Trace) {
    let mut lanes: Vec<_> = (0..LANES).map(|_| Lane::new(bed, row, unlocked)).collect();
    let mut times: Vec<_> = (0..ROUNDS)
        .map(|_| {
            lanes.iter_mut().for_each(|lane| lane.prepare(row));
            let start = Instant::now();
            lanes.iter_mut().for_each(&call);
            let time = start.elapsed();
            lanes.iter_mut().for_each(|lane| lane.clean_up(row));
            time
        })
        .collect();
    let lane = &mut lanes[0];
    let mut traces: Vec<_> = (0..5)
        .map(|_| {
            lane.prepare(row);
            let trace = bed.trace(|| call(lane));
            lane.clean_up(row);
            trace
        })
        .collect();
    times.sort();
    traces.sort_by_key(|trace| trace.instructions);
    (
        times[ROUNDS / 2].as_nanos() as f64 / LANES as f64,
        traces.swap_remove(2),
    )
}

fn report(name: &str, bed: &Bed, row: &Row, unlocked: bool) {
    let &Row(title, verb, count, _) = row;
    let budget = count.max(1);
    let (nanoseconds, trace) = match (verb, unlocked) {
        (Verb::Write, false) => {
            measure(bed, row, unlocked, |lane| _ = lane.qp.send(&mut lane.sends))
        }
        (Verb::Write, true) => measure(bed, row, unlocked, |lane| {
            _ = lane.qp.build(&lane.sends, true)
        }),
        (Verb::Receive, _) => measure(bed, row, unlocked, |lane| {
            _ = lane.qp.receive(&mut lane.receives)
        }),
        (_, false) => measure(bed, row, unlocked, |lane| {
            _ = lane.cq.poll(&mut lane.out[..budget])
        }),
        (_, true) => measure(bed, row, unlocked, |lane| {
            _ = lane
                .cq
                .poll_extended(budget, |_, status| _ = black_box(status))
        }),
    };
    let each = |total: usize| total as f64 / budget as f64;
    println!(
        "{title:<24} {name:<16} {:>7.1} {:>12.1} {:>7.2} {:>7.2} {:>9.2}",
        nanoseconds / budget as f64,
        each(trace.instructions),
        each(trace.locked),
        each(trace.fences),
        each(trace.writes()),
    );
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let Some(ours) = arguments.next() else {
        eprintln!("usage: provider-bench LIBQEDR_RS [LIBQEDR]");
        std::process::exit(2);
    };
    let (ours, theirs) = (
        Bed::new(ours),
        Bed::new(arguments.next().unwrap_or(testbed::LIBQEDR.into())),
    );
    println!("Per request, on this CPU. TD: ibv_wr_* and extended polling, without locks.");
    println!(
        "{:<24} {:<16}      ns instructions  locked  fences doorbells",
        "verb", "provider"
    );
    for row in ROWS {
        report("libqedr", &theirs, row, false);
        report("libqedr_rs", &ours, row, false);
        report("libqedr_rs, TD", &ours, row, true);
    }
}
