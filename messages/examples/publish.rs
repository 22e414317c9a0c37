// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rewrites `docs/messages.md`, and adds new ids to `released.txt` without dropping any.

#[path = "../tests/published/mod.rs"]
mod published;

use std::{collections::BTreeSet, fs, io};

fn main() -> io::Result<()> {
    let mut ids: BTreeSet<String> = fs::read_to_string(published::RELEASED)?
        .lines()
        .map(String::from)
        .collect();
    ids.extend(published::ids());
    let list: String = ids.into_iter().map(|line| line + "\n").collect();
    fs::write(published::RELEASED, list)?;
    fs::write(published::PAGE, published::page())
}
