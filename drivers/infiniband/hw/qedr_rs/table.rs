// SPDX-License-Identifier: GPL-2.0

//! Tables of slots and generations that interrupts look into, and so cannot grow under their lock.

use hsi::{Entry, Key};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};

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

/// A table of listeners. They are called under its lock, so once one has been removed no call to it
/// is running.
pub(crate) type Listeners<L> = Arc<SpinLockIrq<Table<Arc<L>>>>;

pub(crate) fn listeners<L: ?Sized>() -> Result<Listeners<L>> {
    Arc::pin_init(new_spinlock_irq!(Table::default()), GFP_KERNEL)
}

/// Keeps a listener in its table until it is dropped.
pub(crate) struct Subscription<L: ?Sized> {
    table: Listeners<L>,
    pub(crate) key: Key,
}

impl<L: ?Sized> Subscription<L> {
    pub(crate) fn new(table: &Listeners<L>, listener: Arc<L>) -> Result<Self> {
        let key = insert(table, |table| table, listener)?;
        let table = table.clone();
        Ok(Self { table, key })
    }

    /// Gives the low half of firmware's handle, by which a traced event is matched with its object.
    pub(crate) fn describe(&self, details: &mut rdma::Details) -> Result {
        details.hex(c"event_handle", self.key.into())
    }
}

impl<L: ?Sized> Drop for Subscription<L> {
    fn drop(&mut self) {
        // The table's reference may be the last.
        let _dropped_after_the_lock = self.table.lock().remove(self.key);
    }
}
