// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The firmware interface, declared as data.
//!
//! Every declaration names its counterpart in the kernel's headers, and the test in `layout.rs`
//! has a C compiler confirm each size, offset, shift and value.

#[macro_use]
mod declare;
#[cfg(test)]
mod layout;
mod value;

pub(crate) mod chip;
pub(crate) mod commands;
pub(crate) mod iwarp;
pub(crate) mod l2;
pub(crate) mod queues;

pub(crate) use value::{Gid, Hex, Mac, ReversedMac};

use std::fmt;

/// A little-endian structure that the driver and the adapter share. It displays as ` key=value`
/// for each field.
pub(crate) trait Format: Sized + fmt::Display {
    const SIZE: usize;

    /// Decodes the first [`Self::SIZE`] of `bytes`.
    fn parse(bytes: &[u8]) -> Self;

    /// Encodes into `bytes`, which are zero.
    fn store(&self, bytes: &mut [u8]);

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; Self::SIZE];
        self.store(&mut bytes);
        bytes
    }
}

/// Turns `CreateCq` into `create_cq`.
fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// A field's name without the mark of a raw identifier.
fn plain(name: &str) -> &str {
    name.trim_start_matches("r#")
}
