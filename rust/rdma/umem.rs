// SPDX-License-Identifier: GPL-2.0

//! A program's memory, pinned and mapped for DMA.
//!
//! C header: [`include/rdma/ib_umem.h`](srctree/include/rdma/ib_umem.h)

use crate::{Access, Device};
use core::{marker::PhantomData, ptr, ptr::NonNull};
use kernel::{
    device,
    dma::DmaAddress,
    error::{from_err_ptr, to_result},
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{aref::ARef, new_mutex, Arc, Mutex},
};
use kernel_ext::rundown::{Hold, Rundown};

/// Where memory to register is.
///
/// # Examples
///
/// ```
/// # use rdma::umem::Source;
/// fn is_dma_buf(source: Source) -> bool {
///     matches!(source, Source::DmaBuf { .. })
/// }
/// ```
#[derive(Clone, Copy)]
pub enum Source {
    /// At this address of the calling process.
    Process(u64),
    /// In a dma-buf that the calling process has open.
    DmaBuf {
        /// Its file descriptor.
        fd: c_int,
        /// The offset in it.
        offset: u64,
    },
}

/// Lets a device's memory be unmapped until the device has been unregistered, after which its parent may
/// be unbound.
#[pin_data]
pub(crate) struct DmaGate {
    #[pin]
    open: Mutex<Option<Rundown>>,
}

impl DmaGate {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let open = Some(Rundown::new()?);
        Arc::pin_init(pin_init!(Self { open <- new_mutex!(open) }), GFP_KERNEL)
    }

    fn enter(&self) -> Option<Hold> {
        self.open.lock().as_ref().map(Rundown::hold)
    }

    /// Waits for those who have entered.
    pub(crate) fn close(&self) {
        let rundown = self.open.lock().take();
        drop(rundown);
    }
}

/// Pinned memory. Dropping it sleeps. If that happens after the device's removal, it stays pinned.
///
/// # Invariants
///
/// `umem` is ours and mapped, and `_device` keeps its `ib_device` and so that one's parent in
/// memory.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{umem::{Source, Umem}, Device, Permission};
/// fn pin_ring<T>(device: &Device<T>, address: u64) -> Result<Umem> {
///     Umem::pin(device, Source::Process(address), 4096, Permission::LocalWrite.into())
/// }
/// ```
pub struct Umem {
    umem: NonNull<raw::ib_umem>,
    gate: Arc<DmaGate>,
    _device: (ARef<device::Device>, Option<ARef<device::Device>>),
}

impl Umem {
    /// Pins `length` bytes. Memory of a process counts against its locked-memory limit, and passing
    /// that gives `ENOMEM`.
    pub fn pin<T>(device: &Device<T>, source: Source, length: u64, access: Access) -> Result<Self> {
        let gate = device.dma_gate().clone();
        let parent = device.dma_device().map(ARef::from);
        let (device, access) = (device.as_raw(), access.to_raw());
        let length = usize::try_from(length)?;
        // The core takes it for granted that the caller has an address space.
        if length == 0 || current!().mm().is_none() {
            return Err(EINVAL);
        }
        let umem = from_err_ptr(match source {
            // SAFETY: The device is live. With no bundle, the address is what is pinned.
            Source::Process(address) => unsafe {
                raw::ib_umem_get_attr_or_va(device, ptr::null(), 0, address, length, access)
            },
            Source::DmaBuf { .. } if parent.is_none() => return Err(EOPNOTSUPP),
            // SAFETY: The device is live. The result starts with an `ib_umem`.
            Source::DmaBuf { fd, offset } => unsafe {
                raw::ib_umem_dmabuf_get_pinned(device, offset.try_into()?, length, fd, access)
                    .cast()
            },
        })?;
        // SAFETY: The device is live.
        let own = unsafe { device::Device::get_device(raw::qedr_rs_ib_device_dev(device)) };
        // INVARIANT: It is new.
        Ok(Self {
            umem: NonNull::new(umem).ok_or(ENOMEM)?,
            gate,
            _device: (own, parent),
        })
    }

    /// The largest of the page `sizes`, one bit each, in which the memory can be described to a
    /// device that will know its first byte as `address`. The result is a binary logarithm.
    pub fn best_page_shift(&mut self, sizes: u64, address: u64) -> Option<u32> {
        // SAFETY: It is ours by the type invariant, and `&mut` allows the write to its `iova`.
        unsafe { raw::ib_umem_find_best_pgsz(self.umem.as_ptr(), sizes as usize, address) }
            .checked_ilog2()
    }

    /// The DMA address of the first byte.
    pub fn start(&self) -> DmaAddress {
        // SAFETY: It is mapped by the type invariant, so it has a first segment.
        unsafe {
            let umem = self.umem.as_ref();
            let offset = (umem.address % PAGE_SIZE) as u64;
            raw::sg_dma_address(umem.sgt_append.sgt.sgl).wrapping_add(offset)
        }
    }

    /// Copies what is at `offset` into `to`. The program or the device may be changing it meanwhile.
    /// It sleeps.
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result {
        // SAFETY: It is live by the type invariant, and this field does not change.
        if unsafe { self.umem.as_ref() }.is_dmabuf() != 0 {
            return Err(EOPNOTSUPP);
        }
        let (umem, start) = (self.umem.as_ptr(), to.as_mut_ptr().cast());
        // SAFETY: A process's memory has pinned pages. The callee checks the range, and writes no more
        // than `to` has.
        to_result(unsafe { raw::ib_umem_copy_from(start, umem, offset, to.len()) })
    }

    /// The DMA addresses of the pages of `1 << shift` bytes that hold it.
    ///
    /// `shift` is at most [`PAGE_SHIFT`], or from [`Self::best_page_shift`].
    pub fn pages(&self, shift: u32) -> Pages<'_> {
        let size = 1u64.checked_shl(shift).unwrap_or(1 << PAGE_SHIFT);
        // SAFETY: It is live by the type invariant.
        let umem = unsafe { self.umem.as_ref() };
        let first = self.start() & size.wrapping_neg();
        let span = self
            .start()
            .wrapping_sub(first)
            .saturating_add(umem.length as u64);
        // INVARIANT: The table is mapped, with `nents` segments.
        let mut pages = Pages {
            next: 0,
            end: 0,
            size,
            segment: umem.sgt_append.sgt.sgl,
            segments: umem.sgt_append.sgt.nents,
            left: (span.saturating_add(size.wrapping_sub(1)) >> size.trailing_zeros()) as usize,
            _umem: PhantomData,
        };
        pages.next_segment();
        pages.next = first;
        pages
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        if let Some(_hold) = self.gate.enter() {
            // SAFETY: It is ours by the type invariant, and the hold keeps the parent bound.
            unsafe { raw::ib_umem_release(self.umem.as_ptr()) };
        }
    }
}

// SAFETY: Any thread may release it: it remembers the address space that it was charged to.
unsafe impl Send for Umem {}

// SAFETY: Shared references only read.
unsafe impl Sync for Umem {}

/// The iterator of [`Umem::pages`].
///
/// # Invariants
///
/// `segment` is the first of `segments` mapped segments of a [`Umem`] that lives during `'a`.
///
/// # Examples
///
/// ```
/// # use rdma::umem::Umem;
/// fn fill(page_list: &mut [u64], umem: &Umem) {
///     page_list.iter_mut().zip(umem.pages(12)).for_each(|(entry, address)| *entry = address);
/// }
/// ```
pub struct Pages<'a> {
    next: DmaAddress,
    /// Where the current segment ends.
    end: DmaAddress,
    size: u64,
    segment: *mut raw::scatterlist,
    segments: u32,
    left: usize,
    _umem: PhantomData<&'a Umem>,
}

impl Pages<'_> {
    #[inline]
    fn next_segment(&mut self) -> Option<()> {
        self.segments = self.segments.checked_sub(1)?;
        // SAFETY: By the type invariant there was a segment left.
        let (start, length) = unsafe {
            let segment = self.segment;
            // INVARIANT: One fewer is left.
            self.segment = raw::sg_next(segment);
            (raw::sg_dma_address(segment), raw::sg_dma_len(segment))
        };
        // A segment that starts inside a page goes on from the one before, which has given it.
        self.next = start.checked_next_multiple_of(self.size)?;
        self.end = start.checked_add(length.into())?;
        Some(())
    }
}

impl Iterator for Pages<'_> {
    type Item = DmaAddress;

    #[inline]
    fn next(&mut self) -> Option<DmaAddress> {
        self.left = self.left.checked_sub(1)?;
        while self.next >= self.end {
            self.next_segment()?;
        }
        let page = self.next;
        self.next = page.saturating_add(self.size);
        Some(page)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Pages<'_> {
    fn len(&self) -> usize {
        self.left
    }
}
