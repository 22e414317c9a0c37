// SPDX-License-Identifier: GPL-2.0

//! Rings in kernel memory.

use crate::pbl::{Pbl, PAGE_SIZE};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    device::{Bound, Device},
    dma::{Coherent, DmaAddress},
    prelude::*,
    sync::Arc,
};

const PAGE_WORDS: usize = PAGE_SIZE / size_of::<u64>();

struct Pages {
    /// Each is a page of the host, the least that can be allocated, or the last part of one.
    blocks: KVVec<Coherent<[[u64; PAGE_WORDS]]>>,
    /// Where the CPU finds each of the ring's pages.
    starts: KVVec<NonNull<u64>>,
    list: Pbl,
}

// SAFETY: The pointers lead to DMA memory that `blocks` owns, and that any thread may use or free.
unsafe impl Send for Pages {}

// SAFETY: As for `Send`, and `Pages` itself never accesses the memory.
unsafe impl Sync for Pages {}

/// Zeroed pages that the CPU and the adapter share, seen as entries of `N` little-endian words.
///
/// All access is volatile. The caller orders it with barriers. Clones share the pages.
///
/// # Invariants
///
/// `starts` is the slice of `pages.starts`, which does not change, and points to live pages.
#[derive(Clone)]
pub struct Ring {
    starts: NonNull<[NonNull<u64>]>,
    pages: Arc<Pages>,
}

// SAFETY: The pointer leads into `pages`, which is `Send` and `Sync`.
unsafe impl Send for Ring {}

// SAFETY: As for `Send`, and all access through a shared reference is volatile.
unsafe impl Sync for Ring {}

impl Ring {
    /// Allocates a ring of `count` pages.
    pub fn new(device: &Device<Bound>, count: usize) -> Result<Self> {
        let mut pages = Pages {
            list: Pbl::for_ring(device, count)?,
            blocks: KVVec::new(),
            starts: KVVec::with_capacity(count, GFP_KERNEL)?,
        };
        for members in hsi::limits::ring_blocks(count, kernel::page::PAGE_SIZE) {
            let block = Coherent::<[u64; PAGE_WORDS]>::zeroed_slice(
                device,
                members.end.wrapping_sub(members.start),
                GFP_KERNEL,
            )?;
            for index in members.clone() {
                let offset = index.wrapping_sub(members.start).wrapping_mul(PAGE_SIZE);
                let start = block.as_mut_ptr().cast::<u64>().wrapping_byte_add(offset);
                pages
                    .list
                    .set(index, block.dma_address().wrapping_add(offset as u64))?;
                pages
                    .starts
                    .push(NonNull::new(start).ok_or(ENOMEM)?, GFP_KERNEL)?;
            }
            pages.blocks.push(block, GFP_KERNEL)?;
        }
        let pages = Arc::new(pages, GFP_KERNEL)?;
        // INVARIANT: All pages have been pushed, and the `Arc` allows no change.
        Ok(Self {
            starts: pages.starts.as_slice().into(),
            pages,
        })
    }

    #[inline]
    fn page(&self, index: usize) -> Option<NonNull<u64>> {
        // SAFETY: By the type invariant.
        unsafe { self.starts.as_ref() }.get(index).copied()
    }

    /// The entry at `index`, or `None` past the end.
    #[inline]
    pub fn entry<const N: usize>(&self, index: usize) -> Option<RingEntry<'_, N>> {
        const { assert!(PAGE_WORDS % N == 0) };
        let per_page = PAGE_WORDS / N;
        // SAFETY: The offset is that of a whole entry within the page.
        let words = unsafe { self.page(index / per_page)?.add(index % per_page * N) };
        // INVARIANT: The page lives as long as `self`.
        Some(RingEntry(words, PhantomData))
    }

    /// The adapter's address of an entry, or `None` if `index` is past the end.
    pub fn address<const N: usize>(&self, index: usize) -> Option<DmaAddress> {
        const { assert!(PAGE_WORDS % N == 0) };
        let per_page = PAGE_WORDS / N;
        let page = self.pages.list.ring_page(index / per_page)?;
        let offset = index % per_page * N * size_of::<u64>();
        Some(page.wrapping_add(offset as u64))
    }

    /// Reads one word of an entry, or gives `None` if either is past the end.
    #[inline]
    pub fn read<const N: usize>(&self, index: usize, word: usize) -> Option<u64> {
        self.entry::<N>(index)?.read(word)
    }

    /// Writes an entry, first word first. Does nothing if `index` is past the end.
    #[inline]
    pub fn write<const N: usize>(&self, index: usize, words: [u64; N]) {
        if let Some(entry) = self.entry::<N>(index) {
            words
                .into_iter()
                .enumerate()
                .for_each(|(word, value)| entry.write(word, value));
        }
    }
}

impl AsRef<Pbl> for Ring {
    fn as_ref(&self) -> &Pbl {
        &self.pages.list
    }
}

/// An entry of a [`Ring`].
///
/// # Invariants
///
/// It points to `N` words of a ring that lives during `'a`.
#[derive(Clone, Copy)]
pub struct RingEntry<'a, const N: usize>(NonNull<u64>, PhantomData<&'a Ring>);

impl<const N: usize> RingEntry<'_, N> {
    /// Reads a word, or gives `None` past the end.
    #[inline]
    pub fn read(self, word: usize) -> Option<u64> {
        // SAFETY: The word is live by the type invariant, and any bits are valid. The memory is only
        // accessed by volatile operations, which the kernel's memory model lets race.
        (word < N).then(|| u64::from_le(unsafe { self.0.add(word).read_volatile() }))
    }

    /// Writes a word. Does nothing past the end.
    #[inline]
    pub fn write(self, word: usize, value: u64) {
        if word < N {
            // SAFETY: As in `read`.
            unsafe { self.0.add(word).write_volatile(value.to_le()) };
        }
    }
}

/// The ring of a work queue, which one owner writes and the adapter only reads.
///
/// # Invariants
///
/// No other [`Ring`] has its pages.
pub struct WorkRing(Ring);

impl WorkRing {
    /// Allocates a ring of `count` pages.
    pub fn new(device: &Device<Bound>, count: usize) -> Result<Self> {
        // INVARIANT: It is new.
        Ring::new(device, count).map(Self)
    }

    /// Its size.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.starts.len().wrapping_mul(PAGE_SIZE)
    }

    /// The bytes from `offset` to the end of their page. It is empty past the ring's end.
    #[inline]
    pub fn contiguous(&mut self, offset: usize) -> &mut [u8] {
        let Some(page) = self.0.page(offset / PAGE_SIZE) else {
            return &mut [];
        };
        // SAFETY: The page is live and initialised. By the type invariant no other code reaches it,
        // and the adapter does not write it.
        let page = unsafe { page.cast::<[u8; PAGE_SIZE]>().as_mut() };
        page.get_mut(offset % PAGE_SIZE..).unwrap_or_default()
    }

    /// Its pages, for the firmware object that reads them.
    pub fn pages(&self) -> RingPages {
        RingPages(self.0.pages.clone())
    }
}

/// Keeps the pages of a [`WorkRing`] alive, and gives no access to them.
#[derive(Clone)]
pub struct RingPages(Arc<Pages>);

impl AsRef<Pbl> for RingPages {
    fn as_ref(&self) -> &Pbl {
        &self.0.list
    }
}
