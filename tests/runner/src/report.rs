// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints a line per suite, the output of each failure, and the totals.

use std::time::Duration;

use crate::{expected::Expectations, outcome::Status, suite::Run};

/// The results so far.
#[derive(Default)]
pub struct Totals {
    passed: usize,
    listed: usize,
    failed: Vec<String>,
}

impl Totals {
    /// Counts and prints the results of one suite.
    pub fn add(&mut self, run: &Run, expectations: &Expectations) {
        let (good, bad): (Vec<_>, Vec<_>) = run
            .outcomes
            .iter()
            .partition(|test| test.status == expectations.of(&test.name));
        let passed = good
            .iter()
            .filter(|test| test.status == Status::Pass)
            .count();
        let (listed, seconds) = (good.len() - passed, run.time.as_secs());
        println!(
            "{:24} {seconds:4} s {passed:5} passed {:4} failed {listed:4} listed",
            run.name,
            bad.len()
        );

        for test in &bad {
            let why = match test.status {
                Status::Fail => "",
                Status::Skip => " (an unexpected skip)",
                Status::Pass => " (passes, but tests/expected.txt lists it)",
            };
            println!("  FAILED {}{why}", test.name);
            for line in test.detail.lines() {
                println!("      {line}");
            }
            self.failed.push(format!("{}{why}", test.name));
        }
        if !bad.is_empty() {
            println!("  The whole output is in {0}.out and {0}.err", run.log);
        }
        self.passed += passed;
        self.listed += listed;
    }

    /// Prints the totals, and tells whether all went well.
    pub fn finish(self, time: Duration) -> bool {
        println!();
        for name in &self.failed {
            println!("FAILED {name}");
        }
        println!(
            "Took {} s. Not counted: {} tests that skip or fail as tests/expected.txt lists.",
            time.as_secs(),
            self.listed
        );
        println!("{} passed, {} failed", self.passed, self.failed.len());
        self.failed.is_empty()
    }
}
