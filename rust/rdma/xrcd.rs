// SPDX-License-Identifier: GPL-2.0

//! XRC domains. Programs can share one, so it belongs to no context.

use crate::{object::Object, Device, Driver, Udata};
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*};

/// The driver's part of an XRC domain.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{xrcd, Device, Driver, Udata};
/// struct MyXrcd;
///
/// #[vtable]
/// impl<T: Driver> xrcd::Operations<T> for MyXrcd {
/// #   type OwnerModule = T::OwnerModule;
///     fn create(_: &Device<T>, _: Option<Udata<'_>>) -> Result<Self> {
///         Ok(Self)
///     }
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one.
    fn create(_device: &Device<T>, _udata: Option<Udata<'_>>) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

pub(crate) type RawXrcd<T> = Object<raw::ib_xrcd, <T as Driver>::Xrcd>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if !T::Xrcd::HAS_CREATE {
        return;
    }
    ops.size_ib_xrcd = RawXrcd::<T>::SIZE;
    ops.alloc_xrcd = Some(create::<T>);
    ops.dealloc_xrcd = Some(RawXrcd::<T>::destroy_callback);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_xrcd`.
unsafe extern "C" fn create<T: Driver>(
    xrcd: *mut raw::ib_xrcd,
    udata: *mut raw::ib_udata,
) -> c_int {
    // SAFETY: The core has set the device, and passes null or the command's `udata`.
    let (device, udata) = unsafe { (Device::from_raw((*xrcd).device), Udata::from_raw(udata)) };
    let data = T::Xrcd::create(device, udata);
    // SAFETY: The domain is being created.
    unsafe { RawXrcd::<T>::init(xrcd, data) }
}
