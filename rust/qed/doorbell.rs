// SPDX-License-Identifier: GPL-2.0

//! Doorbells, and the records from which qed rings them again after the adapter has dropped some.

use crate::{function::Function, quirks};
use core::ops::Range;
use kernel::{
    error::to_result,
    io::{Io, IoCapable, Mmio, MmioRaw, RelaxedMmioBackend},
    page::Page,
    prelude::*,
    sync::{
        barrier::{mb, Write},
        Arc,
    },
    types::Opaque,
};

/// A doorbell page index: the part of the doorbell BAR for one user. Only doorbells in the
/// DPI that a queue was created with act on that queue.
///
/// # Invariants
///
/// `params` describes a DPI that this value owns, and that is mapped while `function` lives.
pub struct Dpi {
    params: raw::qed_rdma_add_user_out_params,
    function: Function,
}

impl Dpi {
    /// Takes a free DPI, or fails with `ENOMEM`.
    pub fn new(function: &Function) -> Result<Self> {
        let qed = function.qed();
        let mut params = raw::qed_rdma_add_user_out_params::default();
        // SAFETY: `function` keeps `qed` valid.
        quirks::id_alloc_result(unsafe {
            call!(qed.rdma, rdma_add_user(qed.context, &mut params))
        })?;
        // INVARIANT: qed has just given it to us.
        Ok(Self {
            params,
            function: function.clone(),
        })
    }

    /// Its number.
    pub fn index(&self) -> u16 {
        self.params.dpi
    }

    /// The DPI's physical addresses.
    pub fn addresses(&self) -> Range<u64> {
        let start = self.params.dpi_phys_addr;
        start..start.saturating_add(self.size().into())
    }

    /// The DPI's size in bytes.
    pub fn size(&self) -> u32 {
        self.params.dpi_size
    }

    /// Into how many parts it is divided, so that CPUs can push requests at the same time.
    pub fn wid_count(&self) -> u16 {
        self.params.wid_count
    }

    /// The adapter.
    pub fn function(&self) -> &Function {
        &self.function
    }
}

impl Drop for Dpi {
    fn drop(&mut self) {
        let qed = self.function.qed();
        // SAFETY: `function` keeps `qed` valid, and we own the DPI by the type invariant.
        unsafe { call!(qed.rdma, rdma_remove_user(qed.context, self.params.dpi)) };
    }
}

// SAFETY: The only pointer is to I/O memory, which any thread may use.
unsafe impl Send for Dpi {}

// SAFETY: As for `Send`.
unsafe impl Sync for Dpi {}

mod sealed {
    pub trait Width: Copy + Send + 'static {
        const WIDTH: raw::qed_db_rec_width;
    }

    impl Width for u32 {
        const WIDTH: raw::qed_db_rec_width = raw::DB_REC_WIDTH_32B;
    }

    impl Width for u64 {
        const WIDTH: raw::qed_db_rec_width = raw::DB_REC_WIDTH_64B;
    }
}

/// What a doorbell takes: `u32` or `u64`.
pub trait DoorbellValue: sealed::Width {}

impl DoorbellValue for u32 {}
impl DoorbellValue for u64 {}

/// An entry of qed's recovery list.
///
/// # Invariants
///
/// `doorbell` lies in `dpi`, aligned for its value, and is listed with `record`.
struct Listing {
    doorbell: *mut c_void,
    record: *mut c_void,
    dpi: Arc<Dpi>,
}

impl Listing {
    /// # Safety
    ///
    /// `record` must be valid for reads of a `V` until the result has been dropped.
    unsafe fn new<V: DoorbellValue>(
        dpi: &Arc<Dpi>,
        offset: u32,
        record: *mut c_void,
        space: raw::qed_db_rec_space,
    ) -> Result<Self> {
        if offset.saturating_add(quirks::DB_RECOVERY_SPAN) > dpi.size()
            || offset as usize % size_of::<V>() != 0
        {
            return Err(EINVAL);
        }
        let doorbell = dpi.params.dpi_addr.wrapping_byte_add(offset as usize);
        let qed = dpi.function.qed();
        // SAFETY: The DPI keeps `qed` valid, and `drop` unlists the record.
        to_result(unsafe {
            call!(
                qed.common,
                db_recovery_add(qed.device, doorbell, record, V::WIDTH, space)
            )
        })?;
        // INVARIANT: Checked and listed just now.
        Ok(Self {
            doorbell,
            record,
            dpi: dpi.clone(),
        })
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let qed = self.dpi.function.qed();
        // SAFETY: The DPI keeps `qed` valid. The call fails only for a record that is not listed.
        unsafe {
            call!(
                qed.common,
                db_recovery_del(qed.device, self.doorbell, self.record)
            )
        };
    }
}

// SAFETY: Any thread may unlist the record.
unsafe impl Send for Listing {}

// SAFETY: The only use of a shared reference is a write to I/O memory.
unsafe impl Sync for Listing {}

/// A doorbell that the kernel rings. It must not be dropped with interrupts off.
pub struct Doorbell<V: DoorbellValue> {
    // Dropped in this order.
    listing: Listing,
    record: KBox<Opaque<V>>,
}

impl<V: DoorbellValue> Doorbell<V> {
    /// The doorbell `offset` bytes into `dpi`. Recovery rings `idle` until it has been rung.
    pub fn new(dpi: &Arc<Dpi>, offset: u32, idle: V) -> Result<Self> {
        let record = KBox::new(Opaque::new(idle), GFP_KERNEL)?;
        let address = record.get().cast();
        // SAFETY: The record is a `V` on the heap, and is dropped after the listing.
        let listing = unsafe { Listing::new::<V>(dpi, offset, address, raw::DB_REC_KERNEL) }?;
        Ok(Self { listing, record })
    }

    /// Rings it, after all earlier writes to memory.
    #[inline]
    pub fn ring(&self, value: V)
    where
        RelaxedMmioBackend: IoCapable<V>,
    {
        // SAFETY: The doorbell is mapped and aligned by the listing's invariant.
        let doorbell = unsafe { Mmio::<V>::from_raw(MmioRaw::new(self.listing.doorbell.addr())) };
        mb(Write);
        self.record(value);
        doorbell.relaxed().write_val(value);
        // The BAR is write-combining: send this doorbell before the next can be merged with it.
        mb(Write);
    }

    /// Changes what recovery would ring, without ringing.
    #[inline]
    pub fn record(&self, value: V) {
        // SAFETY: The record is ours, and a volatile write of an aligned word may race with qed.
        unsafe { self.record.get().write_volatile(value) };
    }
}

/// A [`Doorbell`] that always gets the same value. Its record is all that it has to do if a program rings it.
pub struct FixedDoorbell {
    // Dropped in this order.
    listing: Listing,
    value: KBox<u32>,
}

impl FixedDoorbell {
    /// The doorbell `offset` bytes into `dpi`.
    pub fn new(dpi: &Arc<Dpi>, offset: u32, value: u32) -> Result<Self> {
        let value = KBox::new(value, GFP_KERNEL)?;
        let address = core::ptr::from_ref::<u32>(&value).cast_mut().cast();
        // SAFETY: The record is on the heap, never changes, and is dropped after the listing.
        let listing = unsafe { Listing::new::<u32>(dpi, offset, address, raw::DB_REC_KERNEL) }?;
        Ok(Self { listing, value })
    }

    /// Rings it, right after another that has ordered the writes to memory.
    #[inline]
    pub fn ring(&self) {
        // SAFETY: The doorbell is mapped and aligned by the listing's invariant.
        let doorbell = unsafe { Mmio::<u32>::from_raw(MmioRaw::new(self.listing.doorbell.addr())) };
        doorbell.relaxed().write_val(*self.value);
        mb(Write);
    }
}

/// The recovery record of a doorbell that a program rings: the start of a page that it maps.
pub struct UserDbRecord {
    // Dropped in this order.
    _listing: Listing,
    page: Arc<Page>,
}

impl UserDbRecord {
    /// Lists a new page as the record of the doorbell `offset` bytes into `dpi`. qed tells records
    /// apart by their addresses alone.
    pub fn new<V: DoorbellValue>(dpi: &Arc<Dpi>, offset: u32) -> Result<Self> {
        let page = Page::alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO)?;
        let page = Arc::new(page, GFP_KERNEL)?;
        // SAFETY: The page is live.
        let address = unsafe { raw::qedr_rs_page_address(page.as_ptr()) };
        if address.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The page is mapped, and is dropped after the listing.
        let listing = unsafe { Listing::new::<V>(dpi, offset, address, raw::DB_REC_USER) }?;
        Ok(Self {
            _listing: listing,
            page,
        })
    }

    /// The page, for the program to map.
    pub fn page(&self) -> &Arc<Page> {
        &self.page
    }
}
