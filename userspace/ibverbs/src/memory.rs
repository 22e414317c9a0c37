// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Memory that is shared with the adapter or the kernel: rings and registers.
//!
//! The adapter only reads a [`Buffer`]. It may write a [`SharedBuffer`] at any time, so that is atomics.

mod pages;

use core::ffi::c_int;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::AtomicU64;

pub use self::pages::page_bytes;
use self::pages::Pages;
use crate::domain::Domain;
use crate::error::require;
use crate::{Arc, Errno, Result};

/// Zeroed pages that the provider writes and the adapter reads, such as the ring of a work queue.
///
/// # Invariants
///
/// `bytes` from `start` are within `pages`, and can be read too. No other buffer has them. `start` is
/// page-aligned.
pub struct Buffer {
    start: NonNull<u8>,
    bytes: usize,
    pages: Arc<Pages>,
}

// SAFETY: The bytes belong to no thread, and by the invariant only to this value.
unsafe impl Send for Buffer {}
// SAFETY: A shared reference only reads the bytes, and by the invariant no other buffer writes them.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates `bytes`, a multiple of the page size. `resource` tells the domain's allocator, if
    /// it has one, what they are for.
    pub fn new(domain: &Domain, bytes: usize, resource: u64) -> Result<Self> {
        let pages = Pages::for_ring(domain, bytes, resource)?;
        Ok(Self {
            start: pages.start(),
            bytes,
            pages: Arc::new(pages)?,
        })
    }

    /// Splits it at `offset`, which must be a page boundary within it, and gives the second part.
    pub fn split_off(&mut self, offset: usize) -> Result<Self> {
        require(
            offset <= self.bytes && offset.checked_rem(page_bytes()) == Some(0),
            Errno::INVALID,
        )?;
        let bytes = core::mem::replace(&mut self.bytes, offset) - offset;
        // INVARIANT: The two parts do not overlap.
        Ok(Self {
            // SAFETY: The offset is at most the old length, which by the invariant is within the pages.
            start: unsafe { self.start.add(offset) },
            bytes,
            pages: self.pages.clone(),
        })
    }

    /// Its address and its size in bytes, for the kernel.
    pub fn range(&self) -> (u64, u64) {
        (self.start.as_ptr() as u64, self.bytes as u64)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: By the invariant the bytes are live and only ours. The adapter does not write them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.bytes) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: By the invariant the bytes are live and only this buffer's, which is borrowed
        // mutably. The adapter reads only what the provider has announced and no longer writes.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.bytes) }
    }
}

/// Pages that the adapter may access at any time, such as the ring of a CQ. Clones share them.
///
/// # Invariants
///
/// `words` aligned words from `start` are within `_pages`, and are accessed only as atomics.
#[derive(Clone)]
pub struct SharedBuffer {
    start: NonNull<AtomicU64>,
    words: usize,
    _pages: Arc<Pages>,
}

// SAFETY: By the invariant it is a shared slice of atomics.
unsafe impl Send for SharedBuffer {}
// SAFETY: By the invariant every access is atomic, so any number of threads may make them.
unsafe impl Sync for SharedBuffer {}

impl From<Buffer> for SharedBuffer {
    fn from(buffer: Buffer) -> Self {
        // INVARIANT: The buffer was page-aligned, and the only way to its bytes.
        Self {
            start: buffer.start.cast(),
            words: buffer.bytes / size_of::<u64>(),
            _pages: buffer.pages,
        }
    }
}

impl SharedBuffer {
    /// It, as entries of `N` words.
    #[inline]
    pub fn entries<const N: usize>(&self) -> &[[AtomicU64; N]] {
        const { assert!(N > 0) };
        // SAFETY: By the invariant the words are live atomics, and that many arrays fit into them.
        unsafe { NonNull::slice_from_raw_parts(self.start.cast(), self.words / N).as_ref() }
    }
}

impl Deref for SharedBuffer {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        self.entries::<1>().as_flattened()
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
pub struct Mapping(Arc<Pages>);

impl Mapping {
    /// Maps what the kernel driver offers under `key`.
    pub fn new(file: DeviceFile<'_>, key: u64, bytes: usize) -> Result<Self> {
        let offset = key.try_into().map_err(|_| Errno::INVALID)?;
        Arc::new(Pages::map(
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
        Self(Arc::new(Pages::anonymous(page_bytes())?)?).register(0)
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
        // SAFETY: The check above keeps the offset within the mapping, which by the invariant of
        // `Pages` is one allocation.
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
    _pages: Arc<Pages>,
}

// SAFETY: The memory belongs to no thread, and is only written, with volatile accesses. Where two
// registers can overlap, it is the kernel's or the adapter's, and no allocation of Rust's.
unsafe impl<T> Send for Register<T> {}

macro_rules! scalar_registers {
    ($($type:ty),*) => {$(
        impl Register<$type> {
            /// Writes it in one access, without any barrier.
            #[inline]
            pub fn write(&self, value: $type) {
                // SAFETY: By the invariant the address is aligned, and within pages that `self` keeps.
                unsafe { self.address.write_volatile(value.to_le()) }
            }
        }
    )*};
}

scalar_registers!(u32, u64);

impl<const N: usize> Register<[u64; N]> {
    /// Writes one word in one access, without any barrier. Past the end, it writes nothing.
    #[inline]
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
