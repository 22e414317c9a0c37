// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How a CQE finds its QP: a table in each CQ, and a handle that holds a key into it.

use core::ops::DerefMut;

use crate::ring::{high, pair};

/// A place in one CQ's [`Table`] (the lower 16 bits), and how often that place has been used.
/// The default is in no table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(u32);

impl Key {
    /// Its place.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0 as u16)
    }
}

impl From<Key> for u32 {
    #[inline]
    fn from(key: Key) -> Self {
        key.0
    }
}

impl From<u32> for Key {
    #[inline]
    fn from(number: u32) -> Self {
        Self(number)
    }
}

/// The 64 bits that firmware is given for a QP, and repeats in each of its CQEs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle {
    /// The QP's key in the table of its send CQ.
    pub send: Key,
    /// The QP's key in the table of its receive CQ.
    pub receive: Key,
}

impl From<Handle> for u64 {
    #[inline]
    fn from(handle: Handle) -> Self {
        pair(handle.send.0, handle.receive.0)
    }
}

impl From<u64> for Handle {
    #[inline]
    fn from(word: u64) -> Self {
        Self {
            send: Key(word as u32),
            receive: Key(high(word)),
        }
    }
}

/// A place in a [`Table`]. The caller allocates them as [`Entry::default`].
#[derive(Debug)]
pub struct Entry<T> {
    key: Key,
    value: Option<T>,
}

impl<T> Default for Entry<T> {
    #[inline]
    fn default() -> Self {
        Self {
            key: Key::default(),
            value: None,
        }
    }
}

/// The queues that complete into one CQ, over storage `V` that the caller allocates.
#[derive(Debug, Default)]
pub struct Table<V> {
    entries: V,
    /// No entry before this one is free.
    search_from: usize,
    taken: usize,
}

impl<T, V: DerefMut<Target = [Entry<T>]>> Table<V> {
    /// The most entries that a table uses. Two for each of firmware's QPs fit.
    pub const MAX_ENTRIES: usize = 1 << 16;

    /// An empty table. The storage may be empty too.
    #[inline]
    pub fn new(entries: V) -> Self {
        Self {
            entries,
            search_from: 0,
            taken: 0,
        }
    }

    /// The size of the storage.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.entries.len()
    }

    /// Whether [`insert`](Self::insert) would fail.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.taken >= self.capacity().min(Self::MAX_ENTRIES)
    }

    /// Moves into `storage`, if that is larger. Returns the storage that is not in use, so that
    /// both allocating and freeing can be done outside the CQ's lock.
    #[inline]
    pub fn grow(&mut self, mut storage: V) -> V {
        if storage.len() > self.entries.len() {
            storage
                .iter_mut()
                .zip(self.entries.iter_mut())
                .for_each(|(new, old)| core::mem::swap(new, old));
            core::mem::swap(&mut self.entries, &mut storage);
        }
        storage
    }

    /// Adds a value, or gives it back if the table has to [`grow`](Self::grow) first.
    #[inline]
    pub fn insert(&mut self, value: T) -> Result<Key, T> {
        let mut places = (0..Self::MAX_ENTRIES)
            .zip(self.entries.iter_mut())
            .skip(self.search_from);
        let Some((index, entry)) = places.find(|(_, entry)| entry.value.is_none()) else {
            return Err(value);
        };
        let generation = ((entry.key.0 >> 16) as u16).wrapping_add(1).max(1);
        *entry = Entry {
            key: Key((u32::from(generation) << 16) | index as u32),
            value: Some(value),
        };
        self.search_from = index.wrapping_add(1);
        self.taken = self.taken.wrapping_add(1);
        Ok(entry.key)
    }

    /// The value that was added under `key`, unless it has been removed.
    #[inline]
    pub fn get(&self, key: Key) -> Option<&T> {
        self.entries
            .get(key.index())
            .filter(|entry| entry.key == key)?
            .value
            .as_ref()
    }

    /// As [`get`](Self::get), for changing it.
    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.entries
            .get_mut(key.index())
            .filter(|entry| entry.key == key)?
            .value
            .as_mut()
    }

    /// The value at a place, if it has one, with its key.
    #[inline]
    pub fn at(&self, index: usize) -> Option<(Key, &T)> {
        let entry = self.entries.get(index)?;
        Some((entry.key, entry.value.as_ref()?))
    }

    /// The value at a place, for changing it.
    #[inline]
    pub fn at_mut(&mut self, index: usize) -> Option<&mut T> {
        self.entries.get_mut(index)?.value.as_mut()
    }

    /// Removes a value. Its key finds nothing afterwards, even when its place is used again.
    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let value = self
            .entries
            .get_mut(key.index())
            .filter(|entry| entry.key == key)?
            .value
            .take()?;
        self.search_from = self.search_from.min(key.index());
        self.taken = self.taken.wrapping_sub(1);
        Some(value)
    }

    /// Every value.
    #[inline]
    pub fn values<'a>(&'a self) -> impl Iterator<Item = &'a T>
    where
        T: 'a,
    {
        self.entries.iter().filter_map(|entry| entry.value.as_ref())
    }
}
