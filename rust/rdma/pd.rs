// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::{object::Object, Caller, Device, Driver};
use kernel::prelude::*;

/// The driver's part of a protection domain.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{pd, Caller, Device, Driver};
/// struct MyPd;
///
/// impl<T: Driver> pd::Operations<T> for MyPd {
///     fn create(_: &Device<T>, caller: Option<Caller<'_, T>>) -> Result<Self> {
///         caller.map_or(Ok(()), |caller| caller.udata.respond([0; 4])).and(Ok(Self))
///     }
/// }
/// ```
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one, for a program or for the kernel.
    fn create(device: &Device<T>, caller: Option<Caller<'_, T>>) -> Result<Self>;
}

pub(crate) type RawPd<T> = Object<raw::ib_pd, <T as Driver>::Pd>;

/// # Safety
///
/// `pd` must be one that the core passed to a callback of `T`, and `'a` within that call.
pub(crate) unsafe fn parts<'a, T: Driver>(pd: *mut raw::ib_pd) -> (&'a Device<T>, &'a T::Pd) {
    // SAFETY: By the safety requirement.
    unsafe { (Device::from_raw((*pd).device), RawPd::<T>::data(pd)) }
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_pd = RawPd::<T>::SIZE;
    ops.alloc_pd = Some(create::<T>);
    ops.dealloc_pd = Some(RawPd::<T>::destroy_callback);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_pd`.
unsafe extern "C" fn create<T: Driver>(pd: *mut raw::ib_pd, udata: *mut raw::ib_udata) -> c_int {
    // SAFETY: The core has set the device, and passes null or this command's `udata`.
    let (device, caller) = unsafe { (Device::from_raw((*pd).device), Caller::from_raw(udata)) };
    let data = T::Pd::create(device, caller);
    // SAFETY: The domain is being created.
    unsafe { RawPd::<T>::init(pd, data) }
}
