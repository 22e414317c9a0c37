// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The safety page gives the true number of `unsafe` blocks in each crate.

use qedr_test_rules::{sources, Source};
use std::collections::BTreeMap;

fn occurrences(source: &Source, text: &str) -> usize {
    source.code().map(|line| line.matches(text).count()).sum()
}

#[test]
fn the_unsafe_blocks_are_counted() {
    let mut counts = BTreeMap::<String, [usize; 2]>::new();
    for source in sources() {
        let found = ["unsafe {", "unsafe impl"].map(|text| occurrences(&source, text));
        if source.is_named(&[".rs"]) && !source.is_in(&["tests/"]) && found != [0, 0] {
            let folders: Vec<_> = source.path.split('/').take(2).collect();
            let sums = counts.entry(folders.join("/")).or_default();
            *sums = [sums[0] + found[0], sums[1] + found[1]];
        }
    }
    let rows = counts
        .iter()
        .map(|(name, [blocks, impls])| format!("| `{name}` | {blocks} | {impls} |\n"))
        .collect::<Vec<_>>()
        .concat();
    let page = include_str!("../../../docs/safety.md");
    assert!(
        page.contains(&format!("|\n{rows}\n")),
        "docs/safety.md should have these rows:\n{rows}"
    );
}
