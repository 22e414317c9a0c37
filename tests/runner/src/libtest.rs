// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the output of `cargo test`.

use crate::outcome::{Outcome, Status};

/// The results in `text`.
pub fn parse(text: &str) -> Vec<Outcome> {
    let result = |line: &str| {
        let (name, word) = line.strip_prefix("test ")?.rsplit_once(" ... ")?;
        let status = match word {
            "ok" => Status::Pass,
            word if word.starts_with("ignored") => Status::Skip,
            _ => Status::Fail,
        };
        Some(Outcome::new(name, status, captured(text, name)))
    };
    text.lines().filter_map(result).collect()
}

/// What the failed test `name` printed.
fn captured<'a>(text: &'a str, name: &str) -> &'a str {
    let Some((_, rest)) = text.split_once(&format!("---- {name} stdout ----\n")) else {
        return "";
    };
    let ends = ["\n---- ", "\nfailures:"].map(|mark| rest.find(mark).unwrap_or(rest.len()));
    &rest[..ends[0].min(ends[1])]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_results_and_their_output() {
        let outcomes = parse(
            "test a ... ok\ntest b ... FAILED\ntest c ... ignored, slow\n\nfailures:\n\n\
             ---- b stdout ----\nboom\n\nfailures:\n    b\n\ntest result: FAILED. 1 passed\n",
        );
        let statuses: Vec<_> = outcomes.iter().map(|test| test.status).collect();
        assert_eq!(statuses, [Status::Pass, Status::Fail, Status::Skip]);
        assert_eq!(outcomes[1].detail, "boom\n");
    }
}
