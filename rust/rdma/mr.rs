// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{details, object::Object, pd, ucontext, umem::Source, Access, Details, Device, Driver};
use core::cell::UnsafeCell;
use kernel::{dma::DmaAddress, prelude::*};

/// What a region is to hold.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A program's memory, not yet pinned.
    User {
        /// Where it is.
        source: Source,
        /// Its length in bytes.
        length: u64,
        /// The address by which requests will name its first byte.
        address: u64,
        /// What may be done to it.
        access: Access,
    },
    /// All that the device can reach, by DMA address.
    Dma(Access),
    /// Up to so many pages, which a kernel client will set and register by a work request.
    FastRegistration(u32),
}

/// The driver's part of a region.
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one.
    fn create(device: &Device<T>, pd: &T::Pd, kind: Kind) -> Result<Self>;

    /// Its local and remote key.
    fn key(&self) -> u32;

    /// Sets a page for the next fast registration. An error ends the list there. It may not sleep.
    fn set_page(&self, index: usize, address: DmaAddress) -> Result;

    /// Runs before a program's region is dropped, and keeps it alive by failing. It is left out
    /// where nobody could try again, so dropping must work without it.
    fn prepare_to_drop(&mut self) -> Result;

    /// Whether its domain has windows that may be bound to it. When a context ends, such a region
    /// may fail [`Self::prepare_to_drop`] until the windows have gone.
    fn may_have_windows(&self) -> bool {
        false
    }

    /// Gives what only the driver knows of it.
    fn describe(&self, _details: &mut Details) -> Result {
        Ok(())
    }
}

pub(crate) struct Region<T: Driver> {
    pub(crate) data: T::Mr,
    /// The pages set so far. The client maps a region from one thread at a time.
    pages: UnsafeCell<usize>,
}

pub(crate) type RawMr<T> = Object<raw::ib_mr, Region<T>>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.reg_user_mr = Some(register::<T>);
    ops.reg_user_mr_dmabuf = Some(register_dma_buf::<T>);
    ops.get_dma_mr = Some(for_dma::<T>);
    ops.alloc_mr = Some(for_fast_registration::<T>);
    ops.map_mr_sg = Some(map::<T>);
    ops.fill_res_mr_entry = Some(describe::<T>);
    ops.dereg_mr = Some(destroy::<T>);
}

/// # Safety
///
/// `pd` must be one that the core passed to the running callback of `T`.
unsafe fn create<T: Driver>(pd: *mut raw::ib_pd, kind: Result<Kind>) -> *mut raw::ib_mr {
    // SAFETY: By the safety requirement.
    let (device, pd) = unsafe { pd::parts::<T>(pd) };
    let created = kind.and_then(|kind| {
        let data = T::Mr::create(device, pd, kind)?;
        let key = data.key();
        let pages = UnsafeCell::new(0);
        let mr = RawMr::<T>::allocate(Region { data, pages })?;
        // SAFETY: It is new, and ours until we return it.
        unsafe { ((*mr).lkey, (*mr).rkey) = (key, key) };
        Ok(mr)
    });
    created.unwrap_or_else(Error::to_ptr)
}

fn user(
    source: Source,
    length: u64,
    address: u64,
    access: c_int,
    hints: *mut raw::ib_dmah,
) -> Result<Kind> {
    if !hints.is_null() {
        return Err(EOPNOTSUPP);
    }
    Ok(Kind::User {
        source,
        length,
        address,
        access: Access::from_raw(access),
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `reg_user_mr`.
unsafe extern "C" fn register<T: Driver>(
    pd: *mut raw::ib_pd,
    start: u64,
    length: u64,
    address: u64,
    access: c_int,
    hints: *mut raw::ib_dmah,
    _udata: *mut raw::ib_udata,
) -> *mut raw::ib_mr {
    let kind = user(Source::Process(start), length, address, access, hints);
    // SAFETY: The core passed `pd`.
    unsafe { create::<T>(pd, kind) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `reg_user_mr_dmabuf`.
unsafe extern "C" fn register_dma_buf<T: Driver>(
    pd: *mut raw::ib_pd,
    offset: u64,
    length: u64,
    address: u64,
    fd: c_int,
    access: c_int,
    hints: *mut raw::ib_dmah,
    _attributes: *mut raw::uverbs_attr_bundle,
) -> *mut raw::ib_mr {
    let source = Source::DmaBuf { fd, offset };
    // SAFETY: The core passed `pd`.
    unsafe { create::<T>(pd, user(source, length, address, access, hints)) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `get_dma_mr`.
unsafe extern "C" fn for_dma<T: Driver>(pd: *mut raw::ib_pd, access: c_int) -> *mut raw::ib_mr {
    // SAFETY: The core passed `pd`.
    unsafe { create::<T>(pd, Ok(Kind::Dma(Access::from_raw(access)))) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_mr`.
unsafe extern "C" fn for_fast_registration<T: Driver>(
    pd: *mut raw::ib_pd,
    kind: raw::ib_mr_type,
    pages: u32,
) -> *mut raw::ib_mr {
    let kind = (kind == raw::IB_MR_TYPE_MEM_REG).then_some(Kind::FastRegistration(pages));
    // SAFETY: The core passed `pd`.
    unsafe { create::<T>(pd, kind.ok_or(EINVAL)) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `map_mr_sg`.
unsafe extern "C" fn map<T: Driver>(
    mr: *mut raw::ib_mr,
    list: *mut raw::scatterlist,
    segments: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The region is live, and nobody else maps it. The rest is passed on as it came.
    unsafe {
        *RawMr::<T>::data(mr).pages.get() = 0;
        raw::ib_sg_to_pages(mr, list, segments, offset, Some(add_page::<T>))
    }
}

/// # Safety
///
/// Only [`map`] may have this called.
unsafe extern "C" fn add_page<T: Driver>(mr: *mut raw::ib_mr, address: u64) -> c_int {
    // SAFETY: The region is live.
    let region = unsafe { RawMr::<T>::data(mr) };
    // SAFETY: Nobody else maps it.
    let pages = unsafe { &mut *region.pages.get() };
    let result = region.data.set_page(*pages, address);
    *pages = pages.wrapping_add(1);
    result.map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// Only the core may call this, as `T`'s `dereg_mr`.
unsafe extern "C" fn destroy<T: Driver>(mr: *mut raw::ib_mr, udata: *mut raw::ib_udata) -> c_int {
    // SAFETY: The region is from `create`, and the core lets nothing else use it meanwhile.
    let data = &mut unsafe { RawMr::<T>::data_mut(mr) }.data;
    // SAFETY: Called only with `udata`, so for a program's region, whose union holds `uobject`.
    let is_closing = || unsafe { ucontext::is_closing::<T>(*(*mr).__bindgen_anon_1.uobject) };
    // Kernel clients, which have no `udata`, ignore the result.
    let may_fail = !udata.is_null() && (!is_closing() || data.may_have_windows());
    if may_fail {
        if let Err(error) = data.prepare_to_drop() {
            return error.to_errno();
        }
    }
    // SAFETY: As above, and after a success the core does not touch it again.
    unsafe { RawMr::<T>::free(mr) };
    0
}

/// # Safety
///
/// Only the core may call this, as `T`'s `fill_res_mr_entry`.
unsafe extern "C" fn describe<T: Driver>(message: *mut raw::sk_buff, mr: *mut raw::ib_mr) -> c_int {
    // SAFETY: The core lists an object after its creation, and waits for us before it destroys it.
    let data = &unsafe { RawMr::<T>::data(mr) }.data;
    // SAFETY: This is that callback.
    unsafe { details::fill(message, |details| data.describe(details)) }
}
