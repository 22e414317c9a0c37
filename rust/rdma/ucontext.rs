// SPDX-License-Identifier: GPL-2.0

//! A program's use of a device.

use crate::{mmap, object::Object, Device, Driver, Udata};
use kernel::{
    error::VTABLE_DEFAULT_ERROR,
    prelude::*,
    sync::atomic::{Atomic, AtomicFlag, Relaxed},
};
use kernel_ext::rundown::Rundown;

/// The driver's part of a context.
///
/// When the device is removed, the core destroys each context's objects, replaces its mappings of
/// I/O memory and drops it, without waiting for the program.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{mmap, ucontext, Device, Driver, Udata};
/// struct MyContext;
///
/// #[vtable]
/// impl<T: Driver> ucontext::Operations<T> for MyContext {
/// #   type OwnerModule = T::OwnerModule;
///     fn create(_: &Device<T>, _: mmap::Table<'_, T>, udata: Udata<'_>) -> Result<Self> {
///         udata.respond(1u32.to_ne_bytes()).and(Ok(Self))
///     }
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Opens the device.
    fn create(
        _device: &Device<T>,
        _mappings: mmap::Table<'_, T>,
        _udata: Udata<'_>,
    ) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

struct Context<T: Driver> {
    data: T::Context,
    /// Whether the core has begun to destroy its objects, at close or at the device's removal.
    closing: AtomicFlag,
    /// How many memory windows it has.
    windows: Atomic<i32>,
    /// Dropped last: waits for the context's [`mmap::Entry`]s, which point to it.
    entries: Rundown,
}

type Ucontext<T> = Object<raw::ib_ucontext, Context<T>>;

/// # Safety
///
/// `context` must be a created context of `T` that is not destroyed during `'a`.
pub(crate) unsafe fn parts<'a, T: Driver>(
    context: *mut raw::ib_ucontext,
) -> (&'a T::Context, mmap::Table<'a, T>) {
    // SAFETY: By the safety requirement.
    let Context { data, entries, .. } = unsafe { Ucontext::<T>::data(context) };
    // SAFETY: `entries` is dropped before the context is freed.
    (data, unsafe { mmap::Table::new(context, entries) })
}

/// Whether an object goes with its context, and not because its program has asked. If its destroy
/// fails then, the core tries again while other objects go. At last it frees what a leftover points to,
/// so a destroy may fail only while there are [`windows`], which never do.
///
/// # Safety
///
/// `uobject` must be that of a program's object of `T` that is being destroyed.
pub(crate) unsafe fn is_closing<T: Driver>(uobject: *mut raw::ib_uobject) -> bool {
    // SAFETY: The core keeps an object's context until the object's destroy has returned.
    let context = unsafe { Ucontext::<T>::data((*uobject).context) };
    context.closing.load(Relaxed)
}

/// The count of the memory windows in an object's context.
///
/// # Safety
///
/// `uobject` must be that of a program's object of `T` that is being created or destroyed during `'a`.
pub(crate) unsafe fn windows<'a, T: Driver>(uobject: *mut raw::ib_uobject) -> &'a Atomic<i32> {
    // SAFETY: The core keeps an object's context during those callbacks.
    &unsafe { Ucontext::<T>::data((*uobject).context) }.windows
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if !T::Context::HAS_CREATE {
        return;
    }
    mmap::install::<T>(ops);
    ops.size_ib_ucontext = Ucontext::<T>::SIZE;
    ops.alloc_ucontext = Some(create::<T>);
    ops.dealloc_ucontext = Some(destroy::<T>);
    ops.ufile_hw_cleanup = Some(begin_cleanup::<T>);
    ops.disassociate_ucontext = Some(disassociate);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `alloc_ucontext`.
unsafe extern "C" fn create<T: Driver>(
    context: *mut raw::ib_ucontext,
    udata: *mut raw::ib_udata,
) -> c_int {
    let created = Rundown::new().and_then(|entries| {
        // SAFETY: The core has set the device and passes this command's `udata`. `entries` is
        // dropped here or in `destroy`, so before the context is freed.
        let (device, udata, mappings) = unsafe {
            (
                Device::from_raw((*context).device),
                Udata::from_raw(udata).ok_or(EINVAL)?,
                mmap::Table::new(context, &entries),
            )
        };
        let data = T::Context::create(device, mappings, udata)?;
        Ok(Context {
            data,
            closing: AtomicFlag::new(false),
            windows: Atomic::new(0),
            entries,
        })
    });
    // SAFETY: The context is being created.
    unsafe { Ucontext::<T>::init(context, created) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `dealloc_ucontext`.
unsafe extern "C" fn destroy<T: Driver>(context: *mut raw::ib_ucontext) {
    // SAFETY: The context is being destroyed.
    unsafe { Ucontext::<T>::destroy(context) };
}

/// # Safety
///
/// Only the core may call this, as `T`'s `ufile_hw_cleanup`.
unsafe extern "C" fn begin_cleanup<T: Driver>(file: *mut raw::ib_uverbs_file) {
    // SAFETY: The core found this callback through the file's context, which it destroys later.
    let context = unsafe { Ucontext::<T>::data((*file).ucontext) };
    context.closing.store(true, Relaxed);
}

/// The core does all the work. Having this callback is what allows it to.
extern "C" fn disassociate(_context: *mut raw::ib_ucontext) {}
