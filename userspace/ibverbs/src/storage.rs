// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Storage for [`hsi`]'s ledgers and tables. Running out of memory is an error, not an abort.

use hsi::{Entry, Key, Table};

use crate::{Errno, Result};

/// Allocates `count` default values.
pub fn defaults<T: Default>(count: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count)?;
    values.resize_with(count, T::default);
    Ok(values)
}

/// Adds `value` to `table`, and doubles the table first if it is full.
pub fn insert_growing<T>(table: &mut Table<Vec<Entry<T>>>, value: T) -> Result<Key> {
    table.insert(value).or_else(|value| {
        table.grow(defaults((table.capacity() * 2).max(4))?);
        table.insert(value).map_err(|_| Errno::NO_MEMORY)
    })
}
