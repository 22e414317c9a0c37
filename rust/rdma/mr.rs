// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    details, object::Object, pd, ucontext, umem::Source, Access, Caller, Details, Device, Driver,
};
use core::cell::UnsafeCell;
use kernel::{dma::DmaAddress, error::VTABLE_DEFAULT_ERROR, prelude::*, sync::atomic::Relaxed};

/// A program's memory that is to be registered. It is not pinned yet.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{mr::UserMemory, umem::Umem, Device};
/// fn pin<T>(device: &Device<T>, memory: UserMemory) -> Result<Umem> {
///     Umem::pin(device, memory.source, memory.length, memory.access)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct UserMemory {
    /// Where it is.
    pub source: Source,
    /// Its length in bytes.
    pub length: u64,
    /// The address by which requests will name its first byte.
    pub iova: u64,
    /// What may be done to it.
    pub access: Access,
}

/// What a program changes of its region. What is `None` stays.
///
/// # Examples
///
/// ```
/// # use rdma::{mr::Changes, Driver};
/// fn needs_other_pages<T: Driver>(changes: &Changes<'_, T>) -> bool {
///     changes.translation.is_some()
/// }
/// ```
pub struct Changes<'a, T: Driver> {
    /// Its domain, be that new or not.
    pub pd: &'a T::Pd,
    /// The address in the calling process, the length, and the address by which requests will name it.
    pub translation: Option<(u64, u64, u64)>,
    /// What may be done to it.
    pub access: Option<Access>,
}

/// The driver's part of a region.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{mr, Access, Device, Driver};
/// struct MyMr;
///
/// #[vtable]
/// impl<T: Driver> mr::Operations<T> for MyMr {
/// #   type OwnerModule = T::OwnerModule;
///     fn get_dma_mr(_: &Device<T>, _: &T::Pd, _: Access) -> Result<Self> {
///         Ok(Self)
///     }
///
///     fn lkey(&self) -> u32 {
///         1
///     }
///
///     fn rkey(&self) -> u32 {
///         2
///     }
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one for all that the device can reach, by DMA address.
    fn get_dma_mr(device: &Device<T>, pd: &T::Pd, access: Access) -> Result<Self>;

    /// Registers a program's memory. There is no `caller` if the kernel does so on its behalf.
    // The core gives kernel clients no device that lacks this callback.
    fn reg_user_mr(
        _device: &Device<T>,
        _pd: &T::Pd,
        _memory: UserMemory,
        _caller: Option<Caller<'_, T>>,
    ) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    /// Changes a program's region. After a failure it need not work any more, but can be destroyed.
    fn rereg_user_mr(&mut self, _device: &Device<T>, _changes: Changes<'_, T>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Creates one of up to so many `pages`, which a kernel client will set and register by a work
    /// request.
    fn alloc_mr(_device: &Device<T>, _pd: &T::Pd, _pages: u32) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Sets a page for the next fast registration. An error ends the list there. It may not sleep.
    fn set_page(&self, _index: usize, _address: DmaAddress) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Its local key.
    fn lkey(&self) -> u32;

    /// Its remote key.
    fn rkey(&self) -> u32;

    /// Runs before a program's region is dropped, and keeps it alive by failing. It is left out
    /// where nobody could try again, so dropping must work without it. When a context ends, a region
    /// is tried again for as long as windows are left that may be bound to it.
    fn prepare_to_drop(&mut self) -> Result {
        Ok(())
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
    ops.get_dma_mr = Some(get_dma_mr::<T>);
    ops.reg_user_mr = Some(reg_user_mr::<T>);
    ops.fill_res_mr_entry = Some(describe::<T>);
    ops.dereg_mr = Some(destroy::<T>);
    if T::Mr::HAS_REG_USER_MR {
        ops.reg_user_mr_dmabuf = Some(reg_user_mr_dmabuf::<T>);
    }
    if T::Mr::HAS_REREG_USER_MR {
        ops.rereg_user_mr = Some(rereg_user_mr::<T>);
    }
    if T::Mr::HAS_ALLOC_MR {
        ops.alloc_mr = Some(alloc_mr::<T>);
        ops.map_mr_sg = Some(map::<T>);
    }
}

/// # Safety
///
/// `pd` must be one that the core passed to the running callback of `T`.
unsafe fn create<T: Driver>(
    pd: *mut raw::ib_pd,
    create: impl FnOnce(&Device<T>, &T::Pd) -> Result<T::Mr>,
) -> *mut raw::ib_mr {
    // SAFETY: By the safety requirement.
    let (device, pd) = unsafe { pd::parts::<T>(pd) };
    let created = create(device, pd).and_then(|data| {
        let (keys, pages) = ((data.lkey(), data.rkey()), UnsafeCell::new(0));
        let mr = RawMr::<T>::allocate(Region { data, pages })?;
        // SAFETY: It is new, and ours until we return it.
        unsafe { ((*mr).lkey, (*mr).rkey) = keys };
        Ok(mr)
    });
    created.unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// `pd` and `udata` must be what the core passed to the running callback of `T`.
unsafe fn create_user<T: Driver>(
    pd: *mut raw::ib_pd,
    memory: UserMemory,
    hints: *mut raw::ib_dmah,
    udata: *mut raw::ib_udata,
) -> *mut raw::ib_mr {
    if !hints.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    // SAFETY: By the safety requirement.
    unsafe {
        create::<T>(pd, |device, pd| {
            T::Mr::reg_user_mr(device, pd, memory, Caller::from_raw(udata))
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `reg_user_mr`.
unsafe extern "C" fn reg_user_mr<T: Driver>(
    pd: *mut raw::ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    hints: *mut raw::ib_dmah,
    udata: *mut raw::ib_udata,
) -> *mut raw::ib_mr {
    let (source, access) = (Source::Process(start), Access::from_raw(access));
    // SAFETY: The core passed `pd` and `udata`.
    unsafe {
        create_user::<T>(
            pd,
            UserMemory {
                source,
                length,
                iova,
                access,
            },
            hints,
            udata,
        )
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `reg_user_mr_dmabuf`.
unsafe extern "C" fn reg_user_mr_dmabuf<T: Driver>(
    pd: *mut raw::ib_pd,
    offset: u64,
    length: u64,
    iova: u64,
    fd: c_int,
    access: c_int,
    hints: *mut raw::ib_dmah,
    command: *mut raw::uverbs_attr_bundle,
) -> *mut raw::ib_mr {
    let (source, access) = (Source::DmaBuf { fd, offset }, Access::from_raw(access));
    // SAFETY: The core passed `pd` and the running command.
    unsafe {
        create_user::<T>(
            pd,
            UserMemory {
                source,
                length,
                iova,
                access,
            },
            hints,
            raw::qedr_rs_bundle_udata(command),
        )
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `rereg_user_mr`.
unsafe extern "C" fn rereg_user_mr<T: Driver>(
    mr: *mut raw::ib_mr,
    flags: c_int,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut raw::ib_pd,
    _udata: *mut raw::ib_udata,
) -> *mut raw::ib_mr {
    let has = |flag| flags as u32 & flag != 0;
    // SAFETY: The core passes a live PD, and a region from `create` that it lets no other command use.
    // Only describing could reach it meanwhile, and not while it is unlisted.
    unsafe {
        let (device, pd) = pd::parts::<T>(pd);
        let changes = Changes {
            pd,
            translation: has(raw::IB_MR_REREG_TRANS).then_some((start, length, iova)),
            access: has(raw::IB_MR_REREG_ACCESS).then(|| Access::from_raw(access)),
        };
        RawMr::<T>::unlist(mr, device.details_lock());
        let data = &mut RawMr::<T>::data_mut(mr).data;
        let result = data.rereg_user_mr(device, changes);
        ((*mr).lkey, (*mr).rkey) = (data.lkey(), data.rkey());
        RawMr::<T>::relist(mr);
        result.map_or_else(Error::to_ptr, |()| core::ptr::null_mut())
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `get_dma_mr`.
unsafe extern "C" fn get_dma_mr<T: Driver>(pd: *mut raw::ib_pd, access: c_int) -> *mut raw::ib_mr {
    // SAFETY: The core passed `pd`.
    unsafe {
        create::<T>(pd, |device, pd| {
            T::Mr::get_dma_mr(device, pd, Access::from_raw(access))
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_mr`.
unsafe extern "C" fn alloc_mr<T: Driver>(
    pd: *mut raw::ib_pd,
    kind: raw::ib_mr_type,
    pages: u32,
) -> *mut raw::ib_mr {
    if kind != raw::IB_MR_TYPE_MEM_REG {
        return EINVAL.to_ptr();
    }
    // SAFETY: The core passed `pd`.
    unsafe { create::<T>(pd, |device, pd| T::Mr::alloc_mr(device, pd, pages)) }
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
    let is_tried_again = || unsafe {
        let uobject = *(*mr).__bindgen_anon_1.uobject;
        !ucontext::is_closing::<T>(uobject) || ucontext::windows::<T>(uobject).load(Relaxed) != 0
    };
    // Kernel clients, which have no `udata`, ignore the result.
    let may_fail = !udata.is_null() && is_tried_again();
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
    // SAFETY: This is that callback, and `destroy` frees the region.
    unsafe {
        let object = (Device::<T>::from_raw((*mr).device), mr);
        details::fill(message, object, |it: &Region<T>, details| {
            it.data.describe(details)
        })
    }
}
