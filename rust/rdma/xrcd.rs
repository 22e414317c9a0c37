// SPDX-License-Identifier: GPL-2.0

//! XRC domains. Programs can share one, so it belongs to no context.

use crate::{object::Object, Device, Driver};
use kernel::prelude::*;

/// The driver's part of an XRC domain.
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one.
    fn create(device: &Device<T>) -> Result<Self>;
}

pub(crate) type RawXrcd<T> = Object<raw::ib_xrcd, <T as Driver>::Xrcd>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_xrcd = RawXrcd::<T>::SIZE;
    ops.alloc_xrcd = Some(create::<T>);
    ops.dealloc_xrcd = Some(RawXrcd::<T>::destroy_callback);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_xrcd`.
unsafe extern "C" fn create<T: Driver>(xrcd: *mut raw::ib_xrcd, _: *mut raw::ib_udata) -> c_int {
    // SAFETY: The core has set the device.
    let data = T::Xrcd::create(unsafe { Device::from_raw((*xrcd).device) });
    // SAFETY: The domain is being created.
    unsafe { RawXrcd::<T>::init(xrcd, data) }
}
