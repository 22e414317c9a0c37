// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Holds the catalogue to its promise: ids are only ever appended.

mod published;

use qedr_messages::COMPONENTS;
use std::fs;

#[test]
fn no_id_is_removed_renumbered_or_reused() {
    let now = published::ids();
    for line in fs::read_to_string(published::RELEASED).unwrap().lines() {
        assert!(now.iter().any(|id| id == line), "{line} has changed");
    }
}

#[test]
fn new_ids_are_published() {
    let released = fs::read_to_string(published::RELEASED).unwrap();
    let released: Vec<_> = released.lines().collect();
    assert_eq!(released, published::ids(), "run `make messages`");
    let page = fs::read_to_string(published::PAGE).unwrap();
    assert!(page == published::page(), "run `make messages`");
}

#[test]
fn ids_rise_within_their_component_and_are_explained() {
    let mut previous = 0;
    for component in COMPONENTS {
        for entry in component.entries {
            let number = entry.id.number();
            assert!(number > previous, "{} is out of order", entry.id);
            assert!(component.numbers.contains(&number), "{}", entry.id);
            assert!(entry.meaning.ends_with('.') && entry.remedy.ends_with('.'));
            previous = number;
        }
    }
}
