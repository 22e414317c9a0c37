// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files that are made from the catalogue.

use qedr_messages::{entries, COMPONENTS};

pub const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/released.txt");
pub const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/messages.md");

/// The lines of `released.txt`.
pub fn ids() -> Vec<String> {
    entries().map(|e| format!("{} {}", e.id, e.name)).collect()
}

/// The text of `docs/messages.md`.
pub fn page() -> String {
    let mut page = String::from(
        "# Messages\n\n\
         Every message starts with an id that never changes its meaning. The text after the id \
         may change.\nThis page is made from `rust/messages` by `make messages`.\n",
    );
    for component in COMPONENTS {
        page += &format!("\n## {}\n\n", component.title);
        page += "| Id | Meaning | What to do |\n|---|---|---|\n";
        for entry in component.entries {
            page += &format!("| {} | {} | {} |\n", entry.id, entry.meaning, entry.remedy);
        }
    }
    page
}
