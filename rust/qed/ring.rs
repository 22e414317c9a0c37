// SPDX-License-Identifier: GPL-2.0

//! Rings in kernel memory.

use crate::{PageList, PAGE_SIZE};
use core::ptr;
use kernel::{
    device::{Bound, Device},
    dma::{Coherent, DmaAddress},
    prelude::*,
    sync::Arc,
};

const PAGE_WORDS: usize = PAGE_SIZE / size_of::<u64>();

struct Pages {
    memory: KVVec<Coherent<[u64; PAGE_WORDS]>>,
    /// Where the CPU finds each.
    starts: KVVec<*mut u64>,
    list: PageList,
}

/// Zeroed pages that the CPU and the adapter share, seen as entries of `N` little-endian words.
///
/// All access is volatile. The caller orders it with barriers. Clones share the pages.
///
/// # Invariants
///
/// `starts` is the array of `pages.starts`, which does not change, and has `words / PAGE_WORDS`
/// pointers to live pages.
#[derive(Clone)]
pub struct Ring {
    starts: *const *mut u64,
    words: usize,
    pages: Arc<Pages>,
}

impl Ring {
    /// Allocates a ring of `count` pages.
    pub fn new(device: &Device<Bound>, count: usize) -> Result<Self> {
        let mut pages = Pages {
            list: PageList::for_ring(device, count)?,
            memory: KVVec::with_capacity(count, GFP_KERNEL)?,
            starts: KVVec::with_capacity(count, GFP_KERNEL)?,
        };
        for index in 0..count {
            let page = Coherent::<[u64; PAGE_WORDS]>::zeroed(device, GFP_KERNEL)?;
            pages.list.set(index, page.dma_address())?;
            pages.starts.push(page.as_mut_ptr().cast(), GFP_KERNEL)?;
            pages.memory.push(page, GFP_KERNEL)?;
        }
        let pages = Arc::new(pages, GFP_KERNEL)?;
        // INVARIANT: All pages have been pushed, and the `Arc` allows no change.
        Ok(Self {
            starts: pages.starts.as_ptr(),
            words: count.saturating_mul(PAGE_WORDS),
            pages,
        })
    }

    /// The number of entries.
    #[inline(always)]
    pub fn entries<const N: usize>(&self) -> usize {
        const { assert!(PAGE_WORDS % N == 0) };
        self.words / N
    }

    /// A pointer to the entry `index`, if `count` entries from there are in one page.
    #[inline(always)]
    fn find<const N: usize>(&self, index: usize, count: usize) -> Option<*mut u64> {
        let per_page = PAGE_WORDS / N;
        let (page, offset) = (index / per_page, index % per_page);
        if index >= self.entries::<N>() || count > per_page - offset {
            return None;
        }
        // SAFETY: The entry exists, so by the type invariant its page does, and holds it.
        Some(unsafe { self.starts.add(page).read().add(offset * N) })
    }

    /// The adapter's address of an entry, or `None` if `index` is past the end.
    pub fn address<const N: usize>(&self, index: usize) -> Option<DmaAddress> {
        let per_page = PAGE_WORDS / N;
        let page = self.pages.memory.get(index / per_page)?;
        let offset = index % per_page * N * size_of::<u64>();
        Some(page.dma_address().wrapping_add(offset as u64))
    }

    /// Reads one word of an entry, or gives `None` if either is past the end.
    #[inline(always)]
    pub fn read<const N: usize>(&self, index: usize, word: usize) -> Option<u64> {
        let entry = self.find::<N>(index, 1).filter(|_| word < N)?;
        // SAFETY: The word is in a live page, and any bits are valid. The memory is only accessed
        // by volatile operations, which the kernel's memory model lets race.
        Some(u64::from_le(unsafe { entry.add(word).read_volatile() }))
    }

    /// Writes an entry, first word first. Does nothing if `index` is past the end.
    #[inline(always)]
    pub fn write<const N: usize>(&self, index: usize, words: [u64; N]) {
        self.write_in_page(index, [words]);
    }

    /// Writes entries from `start` on. Those that are past the end are left out.
    #[inline(always)]
    pub fn write_all<const N: usize, const M: usize>(&self, start: usize, entries: [[u64; N]; M]) {
        if self.write_in_page(start, entries).is_none() {
            self.write_across_pages(start, entries);
        }
    }

    #[cold]
    #[inline(never)]
    fn write_across_pages<const N: usize, const M: usize>(
        &self,
        start: usize,
        entries: [[u64; N]; M],
    ) {
        for (offset, words) in entries.into_iter().enumerate() {
            self.write(start.saturating_add(offset), words);
        }
    }

    #[inline(always)]
    fn write_in_page<const N: usize, const M: usize>(
        &self,
        start: usize,
        entries: [[u64; N]; M],
    ) -> Option<()> {
        let first = self.find::<N>(start, M)?;
        for (at, word) in entries.as_flattened().iter().enumerate() {
            // SAFETY: As in `read`.
            unsafe { first.add(at).write_volatile(word.to_le()) };
        }
        Some(())
    }
}

/// Writes the entries of a [`Ring`] one after another, round and round.
///
/// # Invariants
///
/// `next..end` is empty, or is whole entries at the end of one of `ring`'s pages.
pub struct RingWriter<const N: usize> {
    next: *mut u64,
    end: *mut u64,
    /// The index of the entry after `end`.
    resume: usize,
    ring: Ring,
}

impl<const N: usize> RingWriter<N> {
    /// Starts at the first entry.
    pub fn new(ring: Ring) -> Self {
        // INVARIANT: The range is empty.
        Self {
            next: ptr::null_mut(),
            end: ptr::null_mut(),
            resume: 0,
            ring,
        }
    }

    /// Goes back to the first entry.
    pub fn rewind(&mut self) {
        // INVARIANT: The range becomes empty.
        (self.next, self.resume) = (self.end, 0);
    }

    /// Writes the next entry unless it starts a page, and returns whether it did.
    #[inline(always)]
    pub fn push_in_page(&mut self, words: [u64; N]) -> bool {
        let entry = self.next;
        if entry == self.end {
            return false;
        }
        // INVARIANT: The range had an entry, and loses it.
        self.next = entry.wrapping_add(N);
        for (at, word) in words.into_iter().enumerate() {
            // SAFETY: The entry is in a live page by the type invariant. The rest is as in
            // `Ring::read`.
            unsafe { entry.add(at).write_volatile(word.to_le()) };
        }
        true
    }

    /// Writes the next entry. Does nothing if the ring has none.
    #[inline]
    pub fn push(&mut self, words: [u64; N]) {
        if self.next == self.end {
            let per_page = PAGE_WORDS / N;
            let index = Some(self.resume).filter(|&index| index < self.ring.entries::<N>());
            let index = index.unwrap_or(0);
            if let Some(page) = self.ring.find::<N>(index, per_page) {
                // INVARIANT: `find` has found a whole page.
                (self.next, self.end) = (page, page.wrapping_add(PAGE_WORDS));
                self.resume = index.wrapping_add(per_page);
            }
        }
        self.push_in_page(words);
    }
}

// SAFETY: The pointers lead into `ring`, which is `Send`.
unsafe impl<const N: usize> Send for RingWriter<N> {}

impl AsRef<PageList> for Ring {
    fn as_ref(&self) -> &PageList {
        &self.pages.list
    }
}

// SAFETY: The pointers lead to DMA memory that `pages` owns, and that any thread may use or free.
unsafe impl Send for Ring {}

// SAFETY: As for `Send`, and all access is volatile.
unsafe impl Sync for Ring {}
