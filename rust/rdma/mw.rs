// SPDX-License-Identifier: GPL-2.0

//! Memory windows of type 2, which programs bind by work requests.

use crate::{object::Object, pd, ucontext, Caller, Device, Driver};
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*, sync::atomic::Relaxed};

/// The driver's part of a window.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{mw, Caller, Device, Driver};
/// struct MyMw(u32);
///
/// #[vtable]
/// impl<T: Driver> mw::Operations<T> for MyMw {
/// #   type OwnerModule = T::OwnerModule;
///     fn create(_: &Device<T>, _: &T::Pd, _: Caller<'_, T>) -> Result<Self> {
///         Ok(Self(0x100))
///     }
///
///     fn rkey(&self) -> u32 {
///         self.0
///     }
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates an unbound one.
    fn create(_device: &Device<T>, _pd: &T::Pd, _caller: Caller<'_, T>) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Its first remote key.
    fn rkey(&self) -> u32;

    /// Runs before its program has it dropped, and keeps it alive by failing. It is left out when
    /// the context ends, so dropping must work without it.
    fn prepare_to_drop(&mut self) -> Result {
        Ok(())
    }
}

type RawMw<T> = Object<raw::ib_mw, <T as Driver>::Mw>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if !T::Mw::HAS_CREATE {
        return;
    }
    ops.size_ib_mw = RawMw::<T>::SIZE;
    ops.alloc_mw = Some(create::<T>);
    ops.dealloc_mw = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_mw`.
unsafe extern "C" fn create<T: Driver>(mw: *mut raw::ib_mw, udata: *mut raw::ib_udata) -> c_int {
    // SAFETY: The core has filled in the header, which nobody else uses yet.
    let header = unsafe { &mut *mw };
    if header.type_ != raw::IB_MW_TYPE_2 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The core holds the domain during the call, and passes the command's `udata`.
    let ((device, pd), caller) = unsafe { (pd::parts::<T>(header.pd), Caller::from_raw(udata)) };
    let data = caller
        .ok_or(EINVAL)
        .and_then(|caller| T::Mw::create(device, pd, caller));
    let data = data.inspect(|data| header.rkey = data.rkey());
    // SAFETY: The window is being created, and the core has given it its `uobject`.
    unsafe {
        ucontext::windows::<T>(header.uobject).add(i32::from(data.is_ok()), Relaxed);
        RawMw::<T>::init(mw, data)
    }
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
    unsafe {
        ucontext::windows::<T>((*mw).uobject).add(-1, Relaxed);
        RawMw::<T>::destroy(mw);
    }
    0
}
