// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What every source file must look like.

use qedr_test_rules::{forbid, Source};

fn is_code(source: &Source) -> bool {
    !source.is_named(&[".md", ".txt", ".svg", "/packages"])
}

fn licence(source: &Source) -> Option<&str> {
    let mut head = source.text.lines().take(2);
    let (_, licence) = head.find_map(|line| line.split_once("SPDX-License-Identifier: "))?;
    Some(licence.trim_end_matches(" */"))
}

#[test]
fn every_file_names_its_licence() {
    forbid(is_code, |source| {
        !matches!(licence(source), Some("GPL-2.0" | "GPL-2.0 OR MIT"))
    });
}

#[test]
fn what_userspace_links_is_dual_licensed() {
    forbid(
        |source| is_code(source) && source.is_in(&["userspace/", "rust/hsi/", "messages/"]),
        |source| licence(source) != Some("GPL-2.0 OR MIT"),
    );
}

#[test]
fn no_file_is_longer_than_500_lines() {
    forbid(is_code, |source| source.text.lines().count() > 500);
}
