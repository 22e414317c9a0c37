// SPDX-License-Identifier: GPL-2.0

//! Page buffer lists (PBLs): the addresses of the pages of a ring or a memory region.

use kernel::{
    device::{Bound, Device},
    dma::{attrs::DMA_ATTR_NO_WARN, Coherent, DmaAddress},
    prelude::*,
};

/// The size of a page of a ring, to firmware.
pub const PAGE_SIZE: usize = raw::RDMA_RING_PAGE_SIZE as usize;

const MIN_TABLE: usize = PAGE_SIZE / size_of::<u64>();
const MAX_TABLE: usize = 0x10000 / size_of::<u64>();

/// An array of addresses that the adapter reads.
struct Table(Coherent<[u64]>);

impl Table {
    fn new(device: &Device<Bound>, entries: usize) -> Result<Self> {
        // A program chooses the size, so a failure is not worth a stack trace.
        Coherent::zeroed_slice_with_attrs(device, entries, GFP_KERNEL, DMA_ATTR_NO_WARN).map(Self)
    }

    fn get(&self, index: usize) -> Option<DmaAddress> {
        let entry = self.0.as_ptr().cast::<u64>().wrapping_add(index);
        // SAFETY: The entry is inside the allocation, and is only accessed by volatile operations.
        (index < self.0.len()).then(|| u64::from_le(unsafe { entry.read_volatile() }))
    }

    #[inline]
    fn set(&self, index: usize, address: DmaAddress) -> Result {
        if index >= self.0.len() {
            return Err(EINVAL);
        }
        let entry = self.0.as_mut_ptr().cast::<u64>().wrapping_add(index);
        // SAFETY: The entry is inside the allocation. It is only accessed by volatile operations, which
        // the kernel's memory model lets race.
        unsafe { entry.write_volatile(address.to_le()) };
        Ok(())
    }
}

/// The pages of a ring or of a memory region, in one table or in a table of tables.
pub struct Pbl {
    root: Table,
    /// Empty if `root` holds the pages itself.
    leaves: KVVec<Table>,
    pages: usize,
}

impl Pbl {
    /// The most pages in a ring: commands count them in 16 bits.
    pub const MAX_RING_PAGES: usize = u16::MAX as usize;

    /// The most pages in a region.
    pub const MAX_MR_PAGES: usize = MAX_TABLE * MAX_TABLE;

    /// A blank list for a ring, or `EINVAL` if a ring cannot have so many `pages`.
    pub fn for_ring(device: &Device<Bound>, pages: usize) -> Result<Self> {
        if !(1..=Self::MAX_RING_PAGES).contains(&pages) {
            return Err(EINVAL);
        }
        Ok(Self {
            root: Table::new(device, pages.next_multiple_of(MIN_TABLE))?,
            leaves: KVVec::new(),
            pages,
        })
    }

    /// A blank list for a region, or `EINVAL` if a region cannot have so many `pages`.
    pub fn for_mr(device: &Device<Bound>, pages: usize) -> Result<Self> {
        if !(1..=Self::MAX_MR_PAGES).contains(&pages) {
            return Err(EINVAL);
        }
        // All tables of a list have one size, a power of two. Take the smallest that will do.
        let span = pages.next_power_of_two();
        let (entries, leaves) = if pages <= MAX_TABLE {
            (span.max(MIN_TABLE), 0)
        } else {
            let entries = MIN_TABLE.max(1 << span.trailing_zeros().div_ceil(2));
            (entries, pages.div_ceil(entries))
        };

        let mut list = Self {
            root: Table::new(device, entries)?,
            leaves: KVVec::with_capacity(leaves, GFP_KERNEL)?,
            pages,
        };
        for index in 0..leaves {
            let leaf = Table::new(device, entries)?;
            list.root.set(index, leaf.0.dma_address())?;
            list.leaves.push(leaf, GFP_KERNEL)?;
        }
        Ok(list)
    }

    /// How many pages it has room for.
    pub fn pages(&self) -> usize {
        self.pages
    }

    /// The address to give to the adapter.
    pub fn address(&self) -> DmaAddress {
        self.root.0.dma_address()
    }

    /// Sets one page, or fails with `ENOMEM` if `index` is past the end.
    #[inline]
    pub fn set(&self, index: usize, address: DmaAddress) -> Result {
        if index >= self.pages {
            return Err(ENOMEM);
        }
        let entries = self.root.0.len();
        match self
            .leaves
            .get(index.wrapping_shr(entries.trailing_zeros()))
        {
            Some(leaf) => leaf.set(index & entries.wrapping_sub(1), address),
            None => self.root.set(index, address),
        }
    }

    /// Sets all pages, or fails with `EINVAL` if there are too few `addresses`.
    #[inline]
    pub fn fill(&self, mut addresses: impl Iterator<Item = DmaAddress>) -> Result {
        (0..self.pages).try_for_each(|index| self.set(index, addresses.next().ok_or(EINVAL)?))
    }

    /// A page of a ring's list.
    pub(crate) fn ring_page(&self, index: usize) -> Option<DmaAddress> {
        self.root.get(index).filter(|_| index < self.pages)
    }

    /// The pages of a ring's list.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = DmaAddress> + '_ {
        (0..self.pages).map_while(|index| self.ring_page(index))
    }

    /// The page count of a ring's list.
    pub(crate) fn ring_pages(&self) -> Result<u16> {
        if self.is_two_level() {
            return Err(EINVAL);
        }
        Ok(self.pages.try_into()?)
    }

    pub(crate) fn is_two_level(&self) -> bool {
        !self.leaves.is_empty()
    }

    /// The binary logarithm of a table's size in bytes.
    pub(crate) fn pbl_page_size_log(&self) -> u8 {
        self.root.0.size().trailing_zeros() as u8
    }
}

impl AsRef<Pbl> for Pbl {
    fn as_ref(&self) -> &Pbl {
        self
    }
}
