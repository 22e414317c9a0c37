// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fails if machine code of ours can reach a panic in a way that a list does not allow, or if the
//! list allows one that is gone. docs/fuzzing.md has the method and its limits.

#![forbid(unsafe_code)]

mod allowed;
mod graph;
mod search;

use std::{env, fs, process::ExitCode};

const USAGE: &str = "usage: qedr-test-panics LIST CRATE,...|all FILE [LIBRARY]...

Ours is each function of FILE that names a CRATE, or all that FILE holds.
The LIBRARY objects have the Rust code that FILE imports.";

fn check(arguments: &[String]) -> Result<bool, String> {
    let [list, crates, file, ..] = arguments else {
        return Err(USAGE.into());
    };
    let text = fs::read_to_string(list).map_err(|error| format!("{list}: {error}"))?;
    let mut allowed = allowed::parse(&text).map_err(|error| format!("{list}: {error}"))?;
    let mut graph = graph::Graph::default();
    for (ordinal, path) in arguments[2..].iter().enumerate() {
        let bytes = fs::read(path).map_err(|error| format!("{path}: {error}"))?;
        graph
            .add(ordinal, &bytes)
            .map_err(|error| format!("{path}: {error}"))?;
    }

    let mut ours = vec![false; graph.nodes.len()];
    for name in crates.split(',') {
        let (path, mut any) = (format!("{name}::"), false);
        for (node, ours) in graph.nodes.iter().zip(&mut ours) {
            if node.file == Some(0) && (name == "all" || node.name.contains(&path)) {
                (*ours, any) = (true, true);
            }
        }
        if !any {
            return Err(format!("{file} has no symbol of `{name}`"));
        }
    }

    let panics = search::panics(&graph, &ours, &mut allowed);
    panics.iter().for_each(|way| println!("can panic: {way}"));
    let stale: Vec<_> = allowed.iter().filter(|entry| !entry.used).collect();
    for entry in &stale {
        println!("stale in {list}: {}", entry.line);
    }
    println!(
        "{file}: {} ways to a panic, {} entries on the list",
        panics.len(),
        allowed.len()
    );
    Ok(panics.is_empty() && stale.is_empty())
}

fn main() -> ExitCode {
    match check(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(passed) => u8::from(!passed).into(),
        Err(error) => {
            eprintln!("{error}");
            2.into()
        }
    }
}
