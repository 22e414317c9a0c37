// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints what each shape of `tests/bench/shapes.txt` costs on this CPU, with rings and doorbells
//! in plain memory.

mod lane;
mod shape;

use std::hint::black_box;
use std::time::{Duration, Instant};

use lane::Lane;
use shape::{Queue, Shape, Verb};
use testbed::{Bed, Trace};

fn open(library: impl AsRef<std::path::Path>) -> Bed {
    // SAFETY: The user has named a provider, and the benchmark keeps the bed's rules.
    unsafe { Bed::new(library) }
}

const USAGE: &str = "usage: provider-bench LIBQEDR_RS [LIBQEDR] [WORD]
WORD selects the rows that have it in their titles. It has no '/' and no '.so'.";

/// The providers take turns at so many runs, so that a busy machine slows them alike.
const RUNS: usize = 150;
/// The samples of a run on each lane, after one that warms the caches.
const ROUNDS: u32 = 8;

/// One provider and interface, set up for one shape.
struct Contender<'a> {
    lanes: Vec<Lane<'a>>,
    call: fn(&mut Lane<'a>),
    least: Duration,
}

impl<'a> Contender<'a> {
    fn new(bed: &Bed, shape: &'a Shape, unlocked: bool) -> Self {
        let call = match (shape.verb, unlocked) {
            (Verb::Send, false) => Lane::send,
            (Verb::Send, true) => Lane::build,
            (Verb::Receive, _) if shape.queue == Queue::Rc => Lane::receive,
            (Verb::Receive, _) => Lane::receive_shared,
            (Verb::Arm, _) => Lane::arm,
            (_, false) => Lane::poll,
            (_, true) => Lane::poll_extended,
        };
        // Reading the clock costs as much as a verb, so each reading covers several lanes. Those
        // of a random mix differ, to give the branch predictor more than it can learn.
        let count = match shape.is_random() {
            true => 16,
            false => (64 / shape.operations()).clamp(2, 16) as u64,
        };
        Self {
            lanes: (1..=count)
                .map(|seed| Lane::new(bed, shape, unlocked, seed))
                .collect(),
            call,
            least: Duration::MAX,
        }
    }

    /// The median of so many traces of a sample.
    fn trace(&mut self, bed: &Bed, count: usize) -> Trace {
        let lane = &mut self.lanes[0];
        let trace = |_| {
            lane.prepare();
            let trace = bed.trace(|| (self.call)(lane));
            lane.clean_up();
            trace
        };
        let mut traces: Vec<_> = (0..count).map(trace).collect();
        traces.sort_by_key(|trace| trace.instructions);
        traces.swap_remove(count / 2)
    }

    fn round(&mut self) -> Duration {
        self.lanes.iter_mut().for_each(Lane::prepare);
        let start = Instant::now();
        self.lanes.iter_mut().for_each(self.call);
        let time = start.elapsed();
        self.lanes.iter_mut().for_each(Lane::clean_up);
        time
    }

    fn run(&mut self) {
        self.round();
        self.least = self.least.min((0..ROUNDS).map(|_| self.round()).sum());
    }

    /// The time of one sample.
    fn nanoseconds(&self, clock: Duration) -> f64 {
        self.least.saturating_sub(clock).as_nanos() as f64
            / f64::from(ROUNDS)
            / self.lanes.len() as f64
    }
}

/// What reading the clock adds to a run.
fn clock_cost() -> Duration {
    let run = |_| {
        (0..ROUNDS)
            .map(|_| black_box(Instant::now()).elapsed())
            .sum()
    };
    (0..1000).map(run).min().unwrap()
}

/// Prints a row. Returns libqedr's time and instructions over ours, for each interface.
fn measure(theirs: &Bed, ours: &Bed, shape: &Shape, clock: Duration) -> [[f64; 2]; 2] {
    let mut contenders = [(theirs, false), (ours, false), (ours, true)]
        .map(|(bed, unlocked)| Contender::new(bed, shape, unlocked));
    for _ in 0..RUNS {
        contenders.iter_mut().for_each(Contender::run);
    }
    // Single steps are slow, and the end of a ring matters little to a long sample.
    let count = if shape.operations() > 2 { 1 } else { 3 };
    let traces = [0, 1, 2].map(|index| contenders[index].trace([theirs, ours, ours][index], count));
    let costs = [0, 1, 2].map(|index| {
        [
            contenders[index].nanoseconds(clock),
            traces[index].instructions as f64,
        ]
    });
    let ratios = costs.map(|cost| [costs[0][0] / cost[0], costs[0][1] / cost[1]]);
    let operations = shape.operations() as f64;
    print!("{:<44}", shape.title);
    for (index, trace) in traces.iter().enumerate() {
        let [time, instructions] = costs[index].map(|cost| cost / operations);
        let steps = format!("{}/{}/{}", trace.locked, trace.fences, trace.writes());
        print!("|{time:>6.1} {instructions:>5.0} {steps:>8} ");
        if index > 0 {
            print!("{:>5.2} {:>5.2} ", ratios[index][0], ratios[index][1]);
        }
    }
    println!();
    [ratios[1], ratios[2]]
}

fn main() {
    let (libraries, words): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|argument| argument.contains('/') || argument.contains(".so"));
    let word = words.join(" ").to_lowercase();
    let shapes: Vec<_> = Shape::all()
        .filter(|shape| shape.title.to_lowercase().contains(&word))
        .collect();
    if !matches!(libraries.len(), 1 | 2) || shapes.is_empty() {
        eprintln!("{USAGE}");
        std::process::exit(2);
    }
    let ours = open(&libraries[0]);
    let theirs = open(libraries.get(1).map_or(testbed::LIBQEDR, |name| name));
    let clock = clock_cost();

    println!("Nanoseconds and instructions per request, and libqedr's over ours (x).");
    println!(
        "Both include the loop that makes the calls, which has about 30 instructions a sample."
    );
    println!("L/F/D: the locked instructions, fences and doorbell writes of a whole sample.");
    let (cost, ratio) = ("    ns instr    L/F/D ", " x ns x ins ");
    println!(
        "{:<44}|{:<22}|{:<34}| ibv_wr_*, extended polling, no locks",
        "", " libqedr", " libqedr_rs"
    );
    println!("{:<44}|{cost}|{cost}{ratio}|{cost}{ratio}", "");
    let ratios: Vec<_> = shapes
        .iter()
        .map(|shape| measure(&theirs, &ours, shape, clock))
        .collect();

    print!("{:<44}|{:22}", "Geometric mean", "");
    for interface in 0..2 {
        let [time, instructions] = [0, 1].map(|cost| {
            let logs = ratios.iter().map(|row| row[interface][cost].ln());
            (logs.sum::<f64>() / ratios.len() as f64).exp()
        });
        print!("|{:22}{time:>5.2} {instructions:>5.2} ", "");
    }
    println!();
}
