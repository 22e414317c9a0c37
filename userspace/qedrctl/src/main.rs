// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The operator's command: it checks the stack, explains its messages, and tests firmware.

#![forbid(unsafe_code)]

mod adapter;
mod cli;
mod doctor;
mod explain;
mod host;
mod loopback;
mod qualify;

use clap::ArgMatches;
use messages::Id;
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// What a command has found, in both forms.
struct Report {
    text: String,
    json: serde_json::Value,
    /// Whether the exit status is 0.
    good: bool,
}

/// A message of the catalogue, with its details.
#[derive(Clone)]
struct Fault(Id, String);

impl Fault {
    fn remedy(&self) -> &'static str {
        let entry = messages::entries().find(|entry| entry.id == self.0);
        entry.map_or("", |entry| entry.remedy)
    }

    fn json(&self) -> serde_json::Value {
        serde_json::json!({ "id": self.0.to_string(), "text": self.1, "remedy": self.remedy() })
    }
}

/// Gives what is to be printed, and whether it is good news.
fn run(matches: &ArgMatches) -> Result<(Vec<u8>, bool), Fault> {
    let word = |arguments: &ArgMatches, name| arguments.get_one::<String>(name).cloned();
    let report = match matches.subcommand() {
        Some(("doctor", it)) => doctor::run(word(it, "adapter").as_deref()),
        Some(("explain", it)) => explain::run(word(it, "id").as_deref())?,
        Some(("qualify", it)) => {
            let consent = (it.get_flag("yes") || it.get_flag("no")).then(|| it.get_flag("yes"));
            qualify::run(word(it, "adapter").as_deref(), consent)?
        }
        Some(("completions", it)) => return Ok((cli::completions(it), true)),
        _ => return Ok((cli::man_page(), true)),
    };
    let output = match matches.get_flag("json") {
        true => format!("{:#}\n", report.json),
        false => report.text,
    };
    Ok((output.into_bytes(), report.good))
}

fn main() -> ExitCode {
    let matches = cli::command().get_matches();
    let (output, status) = match run(&matches) {
        Ok((output, good)) => (output, u8::from(!good)),
        Err(fault) => {
            eprintln!("qedrctl: {}: {}\n{}", fault.0, fault.1, fault.remedy());
            let json = || format!("{:#}\n", serde_json::json!({ "error": fault.json() }));
            (
                matches
                    .get_flag("json")
                    .then(json)
                    .unwrap_or_default()
                    .into_bytes(),
                2,
            )
        }
    };
    match io::stdout().write_all(&output) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("qedrctl: {}: {error}", messages::qedrctl::OUTPUT_FAILED);
            2.into()
        }
        _ => status.into(),
    }
}
