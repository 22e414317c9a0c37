// SPDX-License-Identifier: GPL-2.0

//! Tables of slots and generations that interrupts look into, and so cannot grow under their lock.

use hsi::{Entry, Key};
use kernel::{prelude::*, sync::SpinLockIrq};

pub(crate) type Table<T> = hsi::Table<KVVec<Entry<T>>>;

/// Adds `value` to the table that `table` finds in `lock`. It sleeps.
pub(crate) fn insert<S: Unpin, T>(
    lock: &SpinLockIrq<S>,
    table: impl Fn(&mut S) -> &mut Table<T>,
    mut value: T,
) -> Result<Key> {
    const SMALLEST: usize = 4;

    loop {
        let mut guard = lock.lock();
        value = match table(&mut guard).insert(value) {
            Ok(key) => return Ok(key),
            Err(value) => value,
        };
        let size = table(&mut guard).capacity().saturating_mul(2).max(SMALLEST);
        drop(guard);

        if size > Table::<T>::MAX_ENTRIES {
            return Err(ENOMEM);
        }
        let mut storage = KVVec::with_capacity(size, GFP_KERNEL)?;
        for _ in 0..size {
            storage.push(Entry::default(), GFP_KERNEL)?;
        }
        let unused = table(&mut lock.lock()).grow(storage);
        drop(unused);
    }
}
