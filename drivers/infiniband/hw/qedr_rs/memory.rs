// SPDX-License-Identifier: GPL-2.0

//! The memory of rings, a program's or the kernel's.

use crate::device::Device;
use hsi::Element;
use kernel::{prelude::*, sync::Arc};
use qed::PageList;
use rdma::{
    umem::{Source, Umem},
    Permission,
};

/// A program's memory, with the list of its pages.
pub(crate) struct Pinned {
    list: PageList,
    umem: Umem,
}

impl Pinned {
    /// Describes `umem` in a list that `allocate` makes for so many pages.
    pub(crate) fn new(
        umem: Umem,
        page_shift: u32,
        allocate: impl FnOnce(usize) -> Result<PageList>,
    ) -> Result<Self> {
        let pages = umem.pages(page_shift);
        let list = allocate(pages.len())?;
        list.fill(pages)?;
        Ok(Self { list, umem })
    }
}

impl AsRef<PageList> for Pinned {
    fn as_ref(&self) -> &PageList {
        &self.list
    }
}

/// Pins memory that a program shares with the adapter.
///
/// It is pinned for writing even if the adapter only reads it. Otherwise the program's first write
/// to a page could give it a copy that the adapter does not see.
pub(crate) fn pin(device: &Device, address: u64, length: u64) -> Result<Umem> {
    let access = Permission::LocalWrite.into();
    Umem::pin(device, Source::Process(address), length, access)
}

/// A ring, as a firmware object owns it.
#[derive(Clone)]
pub(crate) enum Ring {
    User(Arc<Pinned>),
    Kernel(KernelRing),
}

impl Ring {
    /// A program's ring, which must start on a page and have at least `least` bytes.
    pub(crate) fn user(device: &Device, address: u64, length: u64, least: usize) -> Result<Self> {
        const PAGE: u64 = qed::PAGE_SIZE as u64;
        const MOST: u64 = PageList::MAX_RING_PAGES as u64 * PAGE;

        if address % PAGE != 0 || !(least as u64..=MOST).contains(&length) {
            complain!(
                device.function.device(),
                BEYOND_LIMITS,
                "a ring starts on a page and here has from {least} to {MOST} bytes, not {length} at offset {}",
                address % PAGE
            );
            return Err(EINVAL);
        }
        let umem = pin(device, address, length)?;
        let allocate = |pages| PageList::for_ring(device.function.device(), pages);
        let pinned = Pinned::new(umem, PAGE.trailing_zeros(), allocate)?;
        Ok(Self::User(Arc::new(pinned, GFP_KERNEL)?))
    }

    /// Copies one of its pages, which others may be writing meanwhile.
    pub(crate) fn read_page(&self, page: usize, to: &mut [u8; qed::PAGE_SIZE]) -> Result {
        match self {
            Self::User(pinned) => pinned.umem.read(page.wrapping_mul(qed::PAGE_SIZE), to),
            Self::Kernel(ring) => {
                let words = page.wrapping_mul(const { qed::PAGE_SIZE / size_of::<u64>() })..usize::MAX;
                for (bytes, index) in to.chunks_exact_mut(size_of::<u64>()).zip(words) {
                    let word = ring.0.read::<1>(index, 0).ok_or(EINVAL)?;
                    bytes
                        .iter_mut()
                        .zip(word.to_le_bytes())
                        .for_each(|(to, from)| *to = from);
                }
                Ok(())
            }
        }
    }

    /// Its size. It has at most [`PageList::MAX_RING_PAGES`] pages, so that fits.
    pub(crate) fn bytes(&self) -> u32 {
        self.as_ref().pages().wrapping_mul(qed::PAGE_SIZE) as u32
    }
}

impl AsRef<PageList> for Ring {
    fn as_ref(&self) -> &PageList {
        match self {
            Self::User(pinned) => &pinned.list,
            Self::Kernel(ring) => ring.0.as_ref(),
        }
    }
}

/// A ring of a kernel client, which its firmware object and its data path share.
#[derive(Clone)]
pub(crate) struct KernelRing(qed::Ring);

impl KernelRing {
    /// `bytes` is a multiple of firmware's page size.
    pub(crate) fn new(device: &Device, bytes: usize) -> Result<Self> {
        qed::Ring::new(device.function.device(), bytes / qed::PAGE_SIZE).map(Self)
    }

    pub(crate) fn for_work(device: &Device, shape: hsi::Shape) -> Result<Self> {
        Self::new(device, shape.ring_bytes(qed::PAGE_SIZE))
    }
}

impl hsi::WorkRing for KernelRing {
    #[inline(always)]
    fn elements(&self) -> usize {
        self.0.entries::<2>()
    }

    #[inline(always)]
    fn read(&self, index: usize) -> Element {
        [0, 1].map(|word| self.0.read::<2>(index, word).unwrap_or(0))
    }

    #[inline(always)]
    fn write(&self, index: usize, element: Element) {
        self.0.write(index, element);
    }

    #[inline(always)]
    fn write_all<const N: usize>(&self, start: usize, elements: [Element; N]) {
        self.0.write_all(start, elements);
    }
}

/// A [`KernelRing`] that is only ever appended to.
pub(crate) struct KernelWriter(qed::RingWriter<2>);

impl From<KernelRing> for KernelWriter {
    fn from(ring: KernelRing) -> Self {
        Self(qed::RingWriter::new(ring.0))
    }
}

impl hsi::RingWriter for KernelWriter {
    #[inline(always)]
    fn push(&mut self, element: Element) {
        self.0.push(element);
    }

    #[inline(always)]
    fn push_if_simple(&mut self, element: Element) -> bool {
        self.0.push_in_page(element)
    }

    fn rewind(&mut self) {
        self.0.rewind();
    }
}

impl hsi::CqRing for KernelRing {
    #[inline(always)]
    fn entries(&self) -> usize {
        self.0.entries::<4>()
    }

    #[inline(always)]
    fn read(&self, index: usize, word: usize) -> u64 {
        self.0.read::<4>(index, word).unwrap_or(0)
    }

    #[inline]
    fn write(&self, index: usize, entry: [u64; 4]) {
        self.0.write(index, entry);
    }

    #[inline(always)]
    fn read_barrier(&self) {
        kernel_ext::barrier::dma_rmb();
    }
}
