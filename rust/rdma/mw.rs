// SPDX-License-Identifier: GPL-2.0

//! Memory windows of type 2, which programs bind by work requests.

use crate::{object::Object, pd, ucontext, Device, Driver};
use kernel::prelude::*;

/// The driver's part of a window.
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates an unbound one.
    fn create(device: &Device<T>, pd: &T::Pd) -> Result<Self>;

    /// Its first remote key.
    fn key(&self) -> u32;

    /// Runs before its program has it dropped, and keeps it alive by failing. It is left out when
    /// the context ends, so dropping must work without it.
    fn prepare_to_drop(&mut self) -> Result;
}

type RawMw<T> = Object<raw::ib_mw, <T as Driver>::Mw>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_mw = RawMw::<T>::SIZE;
    ops.alloc_mw = Some(create::<T>);
    ops.dealloc_mw = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_mw`.
unsafe extern "C" fn create<T: Driver>(mw: *mut raw::ib_mw, _: *mut raw::ib_udata) -> c_int {
    // SAFETY: The core has filled in the header, which nobody else uses yet.
    let header = unsafe { &mut *mw };
    if header.type_ != raw::IB_MW_TYPE_2 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The core holds the domain during the call.
    let (device, pd) = unsafe { pd::parts::<T>(header.pd) };
    let data = T::Mw::create(device, pd).inspect(|data| header.rkey = data.key());
    // SAFETY: The window is being created.
    unsafe { RawMw::<T>::init(mw, data) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `dealloc_mw`.
unsafe extern "C" fn destroy<T: Driver>(mw: *mut raw::ib_mw) -> c_int {
    // SAFETY: The window is being destroyed, and only programs have windows.
    if !unsafe { ucontext::is_closing::<T>((*mw).uobject) } {
        // SAFETY: The core lets nothing else use it meanwhile.
        if let Err(error) = unsafe { RawMw::<T>::data_mut(mw) }.prepare_to_drop() {
            return error.to_errno();
        }
    }
    // SAFETY: The window is being destroyed.
    unsafe { RawMw::<T>::destroy(mw) };
    0
}
