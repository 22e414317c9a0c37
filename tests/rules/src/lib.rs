// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The project's source files, for the tests that hold them to its rules.

#![forbid(unsafe_code)]

use std::{fs, path::Path};

/// A text file of the project.
pub struct Source {
    /// The path from the top of the checkout.
    pub path: String,
    /// The contents.
    pub text: String,
}

impl Source {
    /// Whether the path starts with one of `prefixes`.
    pub fn is_in(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.path.starts_with(prefix))
    }

    /// Whether the path ends with one of `suffixes`.
    pub fn is_named(&self, suffixes: &[&str]) -> bool {
        suffixes.iter().any(|suffix| self.path.ends_with(suffix))
    }

    /// The lines of a Rust file without their `//` comments.
    pub fn code(&self) -> impl Iterator<Item = &str> {
        self.text
            .lines()
            .map(|line| line.split_once("//").map_or(line, |(code, _)| code))
    }

    /// Whether the code has `word` as a whole identifier or keyword.
    pub fn has_word(&self, word: &str) -> bool {
        let separator = |c: char| !c.is_alphanumeric() && c != '_';
        self.code()
            .any(|line| line.split(separator).any(|found| found == word))
    }
}

/// All of them.
///
/// # Panics
///
/// If the checkout cannot be read.
pub fn sources() -> Vec<Source> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut sources = Vec::new();
    collect(&top, "", &mut sources);
    sources
}

/// Fails, naming the files, if any of those that `covered` selects breaks the rule.
///
/// # Panics
///
/// Also if `covered` selects nothing, or the checkout cannot be read.
#[track_caller]
pub fn forbid(covered: impl Fn(&Source) -> bool, breaks_rule: impl Fn(&Source) -> bool) {
    let mut sources = sources();
    sources.retain(covered);
    assert!(!sources.is_empty(), "the rule covers no file");
    sources.retain(breaks_rule);
    let paths: Vec<_> = sources.iter().map(|source| &source.path).collect();
    assert!(paths.is_empty(), "these files break the rule: {paths:#?}");
}

/// Reads what is under the project's own directories. Whatever else is at the top is the user's.
fn collect(top: &Path, directory: &str, sources: &mut Vec<Source>) {
    const OURS: &[&str] = &[
        ".ci",
        "Cargo.toml",
        "Kbuild",
        "Makefile",
        "drivers",
        "fuzz",
        "include",
        "messages",
        "packaging",
        "rust",
        "samples",
        "scripts",
        "tests",
        "userspace",
    ];
    const GENERATED: &[&str] = &[
        "fuzz/Cargo.lock",
        "fuzz/artifacts",
        "fuzz/corpus",
        "fuzz/target",
    ];
    for entry in fs::read_dir(top.join(directory))
        .unwrap()
        .map(Result::unwrap)
    {
        let path = format!("{directory}{}", entry.file_name().to_string_lossy());
        if (directory.is_empty() && !OURS.contains(&path.as_str()))
            || GENERATED.contains(&path.as_str())
        {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            collect(top, &format!("{path}/"), sources);
        } else if let Ok(text) = fs::read_to_string(entry.path()) {
            sources.push(Source { path, text });
        }
    }
}
