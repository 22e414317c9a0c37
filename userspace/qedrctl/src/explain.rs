// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `qedrctl explain`.

use crate::{Fault, Report};
use messages::{qedrctl::UNKNOWN_MESSAGE, Entry};
use serde_json::json;

/// Takes an id as it is copied from a log, or its number.
fn find(word: &str) -> Option<&'static Entry> {
    let word = word.trim().trim_end_matches(':').to_ascii_uppercase();
    let number: u16 = word.strip_prefix("QEDR-").unwrap_or(&word).parse().ok()?;
    messages::entries().find(|entry| entry.id.number() == number)
}

fn text(entry: &Entry) -> String {
    format!(
        "{}\nMeaning: {}\nRemedy:  {}\n",
        entry.id, entry.meaning, entry.remedy
    )
}

fn json(entry: &Entry) -> serde_json::Value {
    json!({ "id": entry.id.to_string(), "meaning": entry.meaning, "remedy": entry.remedy })
}

pub(crate) fn run(word: Option<&str>) -> Result<Report, Fault> {
    let (text, json) = match word {
        Some(word) => {
            let unknown = || Fault(UNKNOWN_MESSAGE, format!("there is no message {word:?}"));
            let entry = find(word).ok_or_else(unknown)?;
            (text(entry), json(entry))
        }
        None => (
            messages::entries().map(text).collect::<Vec<_>>().join("\n"),
            messages::entries().map(json).collect(),
        ),
    };
    Ok(Report {
        text,
        json,
        good: true,
    })
}
