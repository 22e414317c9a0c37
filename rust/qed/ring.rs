// SPDX-License-Identifier: GPL-2.0

//! Rings in kernel memory.

use crate::{PageList, PAGE_SIZE};
use kernel::{
    device::{Bound, Device},
    dma::{Coherent, DmaAddress},
    prelude::*,
};

const PAGE_WORDS: usize = PAGE_SIZE / size_of::<u64>();

/// Zeroed pages that the CPU and the adapter share, seen as entries of `N` little-endian words.
///
/// All access is volatile. The caller orders it with barriers.
pub struct Ring {
    pages: KVVec<Coherent<[u64; PAGE_WORDS]>>,
    list: PageList,
}

impl Ring {
    /// Allocates a ring of so many `pages`.
    pub fn new(device: &Device<Bound>, pages: usize) -> Result<Self> {
        let mut ring = Self {
            list: PageList::for_ring(device, pages)?,
            pages: KVVec::with_capacity(pages, GFP_KERNEL)?,
        };
        for index in 0..pages {
            let page = Coherent::zeroed(device, GFP_KERNEL)?;
            ring.list.set(index, page.dma_address())?;
            ring.pages.push(page, GFP_KERNEL)?;
        }
        Ok(ring)
    }

    /// The page that holds the entry `index`, and the entry's first word in it.
    #[inline(always)]
    fn locate<const N: usize>(
        &self,
        index: usize,
    ) -> Option<(&Coherent<[u64; PAGE_WORDS]>, usize)> {
        const { assert!(PAGE_WORDS % N == 0) };
        let per_page = PAGE_WORDS / N;
        Some((self.pages.get(index / per_page)?, index % per_page * N))
    }

    /// A pointer that is valid for `N` words as long as `self` lives.
    #[inline(always)]
    fn entry<const N: usize>(&self, index: usize) -> Option<*mut u64> {
        let (page, word) = self.locate::<N>(index)?;
        Some(page.as_mut_ptr().cast::<u64>().wrapping_add(word))
    }

    /// The adapter's address of an entry, or `None` if `index` is past the end.
    pub fn address<const N: usize>(&self, index: usize) -> Option<DmaAddress> {
        let (page, word) = self.locate::<N>(index)?;
        let offset = word.wrapping_mul(size_of::<u64>());
        Some(page.dma_address().wrapping_add(offset as u64))
    }

    /// Reads an entry, or gives `None` if `index` is past the end.
    #[inline(always)]
    pub fn read<const N: usize>(&self, index: usize) -> Option<[u64; N]> {
        let entry = self.entry::<N>(index)?;
        // SAFETY: `entry` is valid for `N` words, and any bits are a valid word. The memory is only
        // accessed by volatile operations, which the kernel's memory model lets race.
        let word = |at| u64::from_le(unsafe { entry.add(at).read_volatile() });
        Some(core::array::from_fn(word))
    }

    /// Reads one word of an entry, or gives `None` if either is past the end.
    #[inline(always)]
    pub fn read_word<const N: usize>(&self, index: usize, word: usize) -> Option<u64> {
        let entry = self.entry::<N>(index).filter(|_| word < N)?;
        // SAFETY: As in `read`.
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
            for (offset, words) in entries.into_iter().enumerate() {
                self.write(start.saturating_add(offset), words);
            }
        }
    }

    /// Writes entries if they are all in one page.
    #[inline(always)]
    fn write_in_page<const N: usize, const M: usize>(
        &self,
        start: usize,
        entries: [[u64; N]; M],
    ) -> Option<()> {
        let (page, first) = self.locate::<N>(start)?;
        if first + N * M > PAGE_WORDS {
            return None;
        }
        let page = page.as_mut_ptr().cast::<u64>();
        for (at, word) in entries.as_flattened().iter().enumerate() {
            // SAFETY: The word is inside the page. For the rest, see `read`.
            unsafe { page.add(first).add(at).write_volatile(word.to_le()) };
        }
        Some(())
    }
}

impl AsRef<PageList> for Ring {
    fn as_ref(&self) -> &PageList {
        &self.list
    }
}
