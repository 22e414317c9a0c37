// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Memory that is shared with the adapter or the kernel: rings and registers.
//!
//! All access is volatile, and no reference to such memory is made, except to a WQE that the
//! adapter has not been given yet.

mod pages;

use core::ffi::c_int;
use core::marker::PhantomData;
use core::ptr::NonNull;

use hsi::{Element, WorkRing};

pub use self::pages::page_bytes;
use self::pages::Pages;
use crate::domain::Domain;
use crate::error::require;
use crate::{Errno, Result, Shared};

/// A zeroed ring whose entries are `N` little-endian 64-bit words.
///
/// An index that is out of range reads as zero, and writes nothing.
///
/// # Invariants
///
/// `entries` entries from `start` are within `pages`, and can be read too. No other buffer has
/// them, except that a [`Watched`] only reads them.
pub struct Buffer<const N: usize> {
    start: NonNull<[u64; N]>,
    entries: usize,
    pages: Shared<Pages>,
}

// SAFETY: The entries belong to no thread, and by the invariant only their one owner writes them.
unsafe impl<const N: usize> Send for Buffer<N> {}

impl<const N: usize> Buffer<N> {
    /// Allocates `bytes`, a multiple of the page size. `resource` tells the domain's allocator, if
    /// it has one, what they are for.
    pub fn new(domain: &Domain, bytes: usize, resource: u64) -> Result<Self> {
        let pages = Pages::for_ring(domain, bytes, resource)?;
        Ok(Self {
            start: pages.start().cast(),
            entries: bytes / size_of::<[u64; N]>(),
            pages: Shared::new(pages)?,
        })
    }

    /// Takes up to `bytes` off the end, as a buffer of their own.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        let entries = self.entries.min(bytes / size_of::<[u64; N]>());
        self.entries -= entries;
        // SAFETY: That is at most the old end, which is within the pages by the invariant.
        let start = unsafe { self.start.add(self.entries) };
        Self {
            start,
            entries,
            pages: self.pages.clone(),
        }
    }

    /// Its address and its size in bytes, for the kernel.
    pub fn range(&self) -> (u64, u64) {
        (
            self.start.as_ptr() as u64,
            (self.entries * size_of::<[u64; N]>()) as u64,
        )
    }

    /// The number of entries.
    #[inline(always)]
    pub fn entries(&self) -> usize {
        self.entries
    }

    #[inline(always)]
    pub(crate) fn word(&self, index: usize, word: usize) -> Option<NonNull<u64>> {
        if index >= self.entries || word >= N {
            return None;
        }
        // SAFETY: Both are in range, so by the invariant the result is within the pages.
        Some(unsafe { self.start.add(index).cast::<u64>().add(word) })
    }

    /// Reads one word of an entry.
    #[inline(always)]
    pub fn read(&self, index: usize, word: usize) -> u64 {
        let Some(word) = self.word(index, word) else {
            return 0;
        };
        // SAFETY: The word is aligned, and within pages that `self` keeps.
        u64::from_le(unsafe { word.read_volatile() })
    }

    /// Reads the first words of an entry that the adapter has written, after a barrier.
    #[inline(always)]
    pub fn acquire<const WORDS: usize>(&self, index: usize) -> [u64; WORDS] {
        const { assert!(WORDS <= N) };
        let Some(entry) = self.word(index, 0) else {
            return [0; WORDS];
        };
        crate::barrier::from_device();
        // SAFETY: The entry is aligned, has `N` words, and is within pages that `self` keeps.
        core::array::from_fn(|word| u64::from_le(unsafe { entry.add(word).read_volatile() }))
    }

    /// Writes the first words of the entries from `start`, each word in one access.
    #[inline(always)]
    pub fn write<const WORDS: usize, const ENTRIES: usize>(
        &self,
        start: usize,
        entries: [[u64; WORDS]; ENTRIES],
    ) {
        const { assert!(WORDS <= N) };
        if start
            .checked_add(ENTRIES)
            .is_none_or(|end| end > self.entries)
        {
            return;
        }
        // SAFETY: The entries are in range, so by the invariant they are aligned and within pages
        // that `self` keeps. Each has `N` words.
        unsafe {
            let first = self.start.add(start);
            for (index, entry) in entries.into_iter().enumerate() {
                for (word, value) in entry.into_iter().enumerate() {
                    first
                        .add(index)
                        .cast::<u64>()
                        .add(word)
                        .write_volatile(value.to_le());
                }
            }
        }
    }
}

impl WorkRing for Buffer<2> {
    #[inline(always)]
    fn elements(&self) -> usize {
        self.entries
    }

    #[inline(always)]
    fn read(&self, index: usize) -> Element {
        [self.read(index, 0), self.read(index, 1)]
    }

    #[inline(always)]
    fn write(&self, index: usize, element: Element) {
        self.write(index, [element]);
    }

    #[inline(always)]
    fn write_all<const N: usize>(&self, start: usize, elements: [Element; N]) {
        self.write(start, elements);
    }
}

/// A CQ's ring, for this crate to look at toggles without the lock. Whatever such a volatile read
/// sees while the adapter or a scrub writes, it only decides whether the lock is taken.
pub struct Watched(pub(crate) Buffer<4>);

impl Buffer<4> {
    /// Lets polls see without a lock that this ring is empty.
    pub fn watched(&self) -> Watched {
        Watched(Self {
            start: self.start,
            entries: self.entries,
            pages: self.pages.clone(),
        })
    }
}

/// The file of an open context.
#[derive(Clone, Copy)]
pub struct DeviceFile<'a>(c_int, PhantomData<&'a ()>);

impl DeviceFile<'_> {
    /// # Safety
    ///
    /// `file` must stay open, and be a context's, for as long as the result lives.
    pub(crate) unsafe fn new(file: c_int) -> Self {
        Self(file, PhantomData)
    }
}

/// Pages of registers, or of a record that the kernel reads. They can only be written.
pub struct Mapping(Shared<Pages>);

impl Mapping {
    /// Maps what the kernel driver offers under `key`.
    pub fn new(file: DeviceFile<'_>, key: u64, bytes: usize) -> Result<Self> {
        let offset = key.try_into().map_err(|_| Errno::INVALID)?;
        Shared::new(Pages::map(
            bytes,
            libc::PROT_WRITE,
            libc::MAP_SHARED,
            file.0,
            offset,
        )?)
        .map(Self)
    }

    /// A register that nobody reads. It is ordinary memory, so it shares its page with no other.
    pub fn unread<T>() -> Result<Register<T>> {
        Self(Shared::new(Pages::anonymous(page_bytes())?)?).register(0)
    }

    /// The register at `offset`. Fails unless that is aligned and within the mapping.
    pub fn register<T>(&self, offset: usize) -> Result<Register<T>> {
        let fits = offset
            .checked_add(size_of::<T>())
            .is_some_and(|end| end <= self.0.bytes());
        require(
            fits && offset % align_of::<T>() == 0 && align_of::<T>() <= page_bytes(),
            Errno::INVALID,
        )?;
        // SAFETY: The offset is within the pages.
        let address = unsafe { self.0.start().add(offset) }.cast();
        Ok(Register {
            address,
            _pages: self.0.clone(),
        })
    }
}

/// A little-endian register, or an array of them, which keeps its [`Mapping`] alive.
///
/// # Invariants
///
/// `address` is aligned, and a `T` there is within `_pages`.
pub struct Register<T> {
    address: NonNull<T>,
    _pages: Shared<Pages>,
}

// SAFETY: The memory belongs to no thread, and is only written, with volatile accesses. Where two
// registers can overlap, it is the kernel's or the adapter's, and no allocation of Rust's.
unsafe impl<T> Send for Register<T> {}

macro_rules! scalar_registers {
    ($($type:ty),*) => {$(
        impl Register<$type> {
            /// Writes it in one access, without any barrier.
            #[inline(always)]
            pub fn write(&self, value: $type) {
                // SAFETY: By the invariant.
                unsafe { self.address.write_volatile(value.to_le()) }
            }
        }
    )*};
}

scalar_registers!(u32, u64);

impl<const N: usize> Register<[u64; N]> {
    /// Writes one word in one access, without any barrier. Past the end, it writes nothing.
    #[inline(always)]
    pub fn write(&self, word: usize, value: u64) {
        if word < N {
            // SAFETY: The word is within the array, which is valid by the invariant.
            unsafe {
                self.address
                    .cast::<u64>()
                    .add(word)
                    .write_volatile(value.to_le())
            }
        }
    }
}
