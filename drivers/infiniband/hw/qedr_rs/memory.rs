// SPDX-License-Identifier: GPL-2.0

//! The memory of rings, a program's or the kernel's.

use crate::device::Device;
use kernel::{prelude::*, sync::Arc};
use qed::Pbl;
use rdma::{
    umem::{Source, Umem},
    Permission,
};

/// A program's memory, with the list of its pages.
pub(crate) struct Pinned {
    list: Pbl,
    umem: Umem,
}

impl Pinned {
    /// Describes `umem` in a list that `allocate` makes for so many pages.
    pub(crate) fn new(
        umem: Umem,
        page_shift: u32,
        allocate: impl FnOnce(usize) -> Result<Pbl>,
    ) -> Result<Self> {
        let pages = umem.pages(page_shift);
        let list = allocate(pages.len())?;
        list.fill(pages)?;
        Ok(Self { list, umem })
    }
}

impl AsRef<Pbl> for Pinned {
    fn as_ref(&self) -> &Pbl {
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
    KernelCq(qed::Ring),
    KernelWork(qed::RingPages),
}

impl Ring {
    /// A program's ring, which must start on a page and have at least `least` bytes.
    pub(crate) fn user(device: &Device, address: u64, length: u64, least: usize) -> Result<Self> {
        Self::user_within(device, address, length, (least, Pbl::MAX_RING_PAGES))
    }

    /// As [`Self::user`], with at most so many `pages`.
    pub(crate) fn user_within(
        device: &Device,
        address: u64,
        length: u64,
        (least, pages): (usize, usize),
    ) -> Result<Self> {
        const PAGE: u64 = qed::PAGE_SIZE as u64;

        let most = (pages as u64).saturating_mul(PAGE);
        if address % PAGE != 0 || !(least as u64..=most).contains(&length) {
            complain!(
                device.function.device(),
                BEYOND_LIMITS,
                "a ring starts on a page and here has from {least} to {most} bytes, not {length} at offset {}",
                address % PAGE
            );
            return Err(EINVAL);
        }
        let umem = pin(device, address, length)?;
        let allocate = |pages| Pbl::for_ring(device.function.device(), pages);
        let pinned = Pinned::new(umem, PAGE.trailing_zeros(), allocate)?;
        Ok(Self::User(Arc::new(pinned, GFP_KERNEL)?))
    }

    /// Copies one of a CQ's pages, which others may be writing meanwhile.
    pub(crate) fn read_page(&self, page: usize, to: &mut [u8; qed::PAGE_SIZE]) -> Result {
        match self {
            Self::User(pinned) => pinned.umem.read(page.wrapping_mul(qed::PAGE_SIZE), to),
            Self::KernelWork(_) => Err(EINVAL),
            Self::KernelCq(ring) => {
                let words =
                    page.wrapping_mul(const { qed::PAGE_SIZE / size_of::<u64>() })..usize::MAX;
                for (bytes, index) in to.chunks_exact_mut(size_of::<u64>()).zip(words) {
                    let word = ring.read::<1>(index, 0).ok_or(EINVAL)?;
                    bytes
                        .iter_mut()
                        .zip(word.to_le_bytes())
                        .for_each(|(to, from)| *to = from);
                }
                Ok(())
            }
        }
    }

    /// Its size. It has at most [`Pbl::MAX_RING_PAGES`] pages, so that fits.
    pub(crate) fn bytes(&self) -> u32 {
        self.as_ref().pages().wrapping_mul(qed::PAGE_SIZE) as u32
    }
}

impl AsRef<Pbl> for Ring {
    fn as_ref(&self) -> &Pbl {
        match self {
            Self::User(pinned) => &pinned.list,
            Self::KernelCq(ring) => ring.as_ref(),
            Self::KernelWork(pages) => pages.as_ref(),
        }
    }
}
