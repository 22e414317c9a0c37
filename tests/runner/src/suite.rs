// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The suites of `tests/suites.txt`: a shell line each, and the format of its output.

use std::{
    fs::{self, File},
    io,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::{
    ktap, libtest,
    outcome::{any_failed, Outcome, Status},
};

const LOGS: &str = "build/logs";
const SHOWN_LINES: usize = 100;

/// Where a suite's results are.
#[derive(Clone, Copy, Debug)]
enum Format {
    /// The exit status is the only result.
    Status,
    /// The output is `cargo test`'s.
    Cargo,
    /// The output is KTAP, and the exit status is 1 if a test failed.
    Ktap,
}

/// One entry of the list.
#[derive(Debug)]
pub struct Suite {
    pub name: String,
    pub command: String,
    /// Whether it may run at the same time as its neighbours that say so too.
    pub parallel: bool,
    format: Format,
}

/// A suite that has run.
pub struct Run {
    pub name: String,
    pub outcomes: Vec<Outcome>,
    pub time: Duration,
    /// The path of the logs, without `.out` or `.err`.
    pub log: String,
}

/// Reads entries of `NAME FORMAT alone|parallel COMMAND`. An indented line continues the command.
pub fn parse(text: &str) -> Result<Vec<Suite>, String> {
    let text = text.replace("\n\t", " ");
    let lines = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(Suite::parse).collect()
}

impl Suite {
    fn parse(line: &str) -> Result<Self, String> {
        let words: Vec<_> = line.split_whitespace().collect();
        let malformed =
            || format!("expected `NAME status|cargo|ktap alone|parallel COMMAND`: {line}");
        let [name, format, mode @ ("alone" | "parallel"), _, ..] = words[..] else {
            return Err(malformed());
        };
        Ok(Self {
            name: name.into(),
            command: words[3..].join(" "),
            parallel: mode == "parallel",
            format: match format {
                "status" => Format::Status,
                "cargo" => Format::Cargo,
                "ktap" => Format::Ktap,
                _ => return Err(malformed()),
            },
        })
    }

    /// Whether the suite belongs to `make test-long`.
    pub fn is_long(&self) -> bool {
        self.name.starts_with("long-")
    }

    /// Runs the command, with its output going to the logs.
    pub fn run(&self) -> io::Result<Run> {
        fs::create_dir_all(LOGS)?;
        let log = format!("{LOGS}/{}", self.name);
        let (out, err) = (format!("{log}.out"), format!("{log}.err"));
        let start = Instant::now();
        let status = Command::new("bash")
            .args(["-o", "pipefail", "-c", &self.command])
            .env_remove("MAKEFLAGS")
            .stdin(Stdio::null())
            .stdout(File::create(&out)?)
            .stderr(File::create(&err)?)
            .status()?;
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Run {
            name: self.name.clone(),
            outcomes: self.judge(status.code(), &read(out)?, &read(err)?),
            time: start.elapsed(),
            log,
        })
    }

    fn judge(&self, code: Option<i32>, out: &str, err: &str) -> Vec<Outcome> {
        let (results, code_of_failure) = match self.format {
            Format::Status if code == Some(0) => {
                return vec![Outcome::new(&self.name, Status::Pass, "")]
            }
            Format::Status => (Vec::new(), None),
            Format::Cargo => (libtest::parse(out), Some(101)),
            Format::Ktap => (ktap::parse(out), Some(1)),
        };
        // Any other status is a failure of its own, such as a kernel warning in a guest.
        let explained = code == Some(0) || (code == code_of_failure && any_failed(&results));
        let mut outcomes: Vec<_> = results
            .into_iter()
            .map(|test| test.under(&self.name))
            .collect();
        if !explained || outcomes.is_empty() {
            let end = code.map_or("killed by a signal".into(), |code| {
                format!("exit status {code}")
            });
            let out = if outcomes.is_empty() { tail(out) } else { "" };
            let detail = format!("{out}{}{end}", tail(err));
            outcomes.push(Outcome::new(&self.name, Status::Fail, detail));
        }
        outcomes
    }
}

fn tail(text: &str) -> &str {
    let cut = text.rmatch_indices('\n').nth(SHOWN_LINES);
    cut.map_or(text, |(index, _)| &text[index + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failures(format: &str, code: i32, out: &str) -> Vec<String> {
        let suites = parse(&format!("s {format} alone\n\ttrue")).unwrap();
        let mut outcomes = suites[0].judge(Some(code), out, "");
        outcomes.retain(|test| test.status == Status::Fail);
        outcomes.into_iter().map(|test| test.name).collect()
    }

    #[test]
    fn an_exit_status_that_no_test_explains_is_a_failure() {
        assert!(failures("status", 0, "").is_empty());
        assert_eq!(failures("status", 1, ""), ["s"]);
        assert_eq!(failures("ktap", 1, "1..1\nnot ok 1 a"), ["s/a"]);
        assert_eq!(failures("ktap", 1, "1..1\nok 1 a"), ["s"]);
        assert_eq!(failures("ktap", 125, "1..1\nnot ok 1 a"), ["s/a", "s"]);
    }

    #[test]
    fn a_suite_without_tests_fails() {
        assert_eq!(failures("cargo", 0, ""), ["s"]);
    }
}
