// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The program behind `make test`. It runs in the build root, at the top of the checkout.
//!
//! It runs the suites of `tests/suites.txt`, holds their results against `tests/expected.txt`, and
//! ends with the line `N passed, N failed`.

#![forbid(unsafe_code)]

mod expected;
mod ktap;
mod libtest;
mod outcome;
mod report;
mod schedule;
mod suite;

use std::{env, error::Error, fs, process::ExitCode, time::Instant};

use expected::Expectations;
use report::Totals;
use suite::Suite;

const USAGE: &str = "usage: qedr-test-runner [--list] [--long] [PART_OF_A_SUITE_NAME]...";

#[derive(Default)]
struct Options {
    list: bool,
    long: bool,
    patterns: Vec<String>,
}

impl Options {
    fn parse(arguments: impl Iterator<Item = String>) -> Result<Self, &'static str> {
        let mut options = Self::default();
        for argument in arguments {
            match argument.as_str() {
                "--list" => options.list = true,
                "--long" => options.long = true,
                flag if flag.starts_with('-') => return Err(USAGE),
                list => options.patterns.extend(list.split(',').map(String::from)),
            }
        }
        Ok(options)
    }

    fn selects(&self, suite: &Suite) -> bool {
        let named = |pattern: &String| suite.name.contains(pattern);
        suite.is_long() == self.long
            && (self.patterns.is_empty() || self.patterns.iter().any(named))
    }
}

fn run() -> Result<bool, Box<dyn Error>> {
    let options = Options::parse(env::args().skip(1))?;
    let expectations = Expectations::parse(&fs::read_to_string("tests/expected.txt")?)?;
    let mut suites = suite::parse(&fs::read_to_string("tests/suites.txt")?)?;
    suites.retain(|suite| options.selects(suite));
    if suites.is_empty() {
        return Err("no suite has such a name; `make test LIST=1` shows them".into());
    }
    if options.list {
        for suite in &suites {
            println!("{:24} {}", suite.name, suite.command);
        }
        return Ok(true);
    }

    let mut totals = Totals::default();
    let start = Instant::now();
    schedule::run_all(&suites, |run| totals.add(&run, &expectations))?;
    Ok(totals.finish(start.elapsed()))
}

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("make test: {error}");
            ExitCode::from(2)
        }
    }
}
