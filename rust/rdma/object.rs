// SPDX-License-Identifier: GPL-2.0

//! The layout that all verbs objects share.

use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, AtomicFlag, Release},
        Mutex,
    },
    types::Opaque,
};

/// The core's header `H`, and then the driver's data `D`.
///
/// # Invariants
///
/// The core has allocated `Object::SIZE` bytes with `kzalloc`. `data` is initialised from the
/// success of the object's create callback to the start of its destroy callback, and the core calls
/// no verb on the object outside that time. `data` is also initialised while `listed` is set.
#[repr(C)]
pub(crate) struct Object<H, D> {
    header: Opaque<H>,
    listed: AtomicFlag,
    data: D,
}

impl<H, D> Object<H, D> {
    /// `kzalloc` aligns to any power of two that divides the size, so also as `Self` needs.
    pub(crate) const SIZE: usize = size_of::<Self>();

    fn data_of(header: *mut H) -> *mut D {
        header
            .wrapping_byte_add(core::mem::offset_of!(Self, data))
            .cast()
    }

    /// # Safety
    ///
    /// `header` must be that of an `Object<H, D>` that is not freed during `'a`.
    unsafe fn listed<'a>(header: *mut H) -> &'a AtomicFlag {
        // SAFETY: By the safety requirement, and the flag is valid from the allocation on.
        unsafe { &(*header.cast::<Self>()).listed }
    }

    /// Runs `describe` on the driver's data, unless the object has been unlisted. Kernels differ in
    /// whether resource tracking lets go of an object before its destroy callback, or after it.
    ///
    /// # Safety
    ///
    /// `header` must be that of an `Object<H, D>` that is not freed meanwhile. Its data must not be
    /// dropped meanwhile without a call of [`Self::unlist`] with the same `lock`.
    pub(crate) unsafe fn if_listed(
        header: *mut H,
        lock: &Mutex<()>,
        describe: impl FnOnce(&D) -> c_int,
    ) -> c_int {
        let _guard = lock.lock();
        // SAFETY: The object is not freed. If it is listed its data is initialised by the type
        // invariant, and the lock keeps it so.
        unsafe {
            match Self::listed(header).load(Acquire) {
                true => describe(Self::data(header)),
                false => 0,
            }
        }
    }

    /// Waits for [`Self::if_listed`], and lets it find the object no more.
    ///
    /// # Safety
    ///
    /// `header` must be that of an `Object<H, D>` that is not freed meanwhile.
    pub(crate) unsafe fn unlist(header: *mut H, lock: &Mutex<()>) {
        let _guard = lock.lock();
        // SAFETY: By the safety requirement.
        unsafe { Self::listed(header) }.store(false, Release);
    }

    /// Undoes [`Self::unlist`].
    ///
    /// # Safety
    ///
    /// `header` must be that of a created `Object<H, D>`, to whose data no mutable reference is in use.
    pub(crate) unsafe fn relist(header: *mut H) {
        // SAFETY: By the safety requirement.
        unsafe { Self::listed(header) }.store(true, Release);
    }

    /// Stores the outcome of a create callback, and gives its status.
    ///
    /// # Safety
    ///
    /// `header` must be that of an `Object<H, D>` that is being created.
    pub(crate) unsafe fn init(header: *mut H, data: Result<D>) -> c_int {
        match data {
            Ok(data) => {
                // SAFETY: The place is allocated by the type invariant, and nobody uses it yet.
                unsafe {
                    Self::data_of(header).write(data);
                    Self::listed(header).store(true, Release);
                }
                0
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// `header` must be that of a created `Object<H, D>` that is not destroyed during `'a`.
    #[inline]
    pub(crate) unsafe fn data<'a>(header: *mut H) -> &'a D {
        // SAFETY: It is initialised by the type invariant.
        unsafe { &*Self::data_of(header) }
    }

    /// As [`Self::data`], for a pointer that may be null.
    ///
    /// # Safety
    ///
    /// As for [`Self::data`], unless `header` is null.
    pub(crate) unsafe fn optional<'a>(header: *mut H) -> Option<&'a D> {
        // SAFETY: By the safety requirement.
        (!header.is_null()).then(|| unsafe { Self::data(header) })
    }

    /// Drops the driver's data.
    ///
    /// # Safety
    ///
    /// `header` must be that of a created `Object<H, D>` that is being destroyed.
    pub(crate) unsafe fn destroy(header: *mut H) {
        // SAFETY: It is initialised by the type invariant, and this is its last use.
        unsafe { ptr::drop_in_place(Self::data_of(header)) };
    }

    /// The destroy callback of most objects.
    ///
    /// # Safety
    ///
    /// As for [`Self::destroy`].
    pub(crate) unsafe extern "C" fn destroy_callback(
        header: *mut H,
        _udata: *mut raw::ib_udata,
    ) -> c_int {
        // SAFETY: By the safety requirement.
        unsafe { Self::destroy(header) };
        0
    }
}

impl<H: Default, D> Object<H, D> {
    /// Allocates an object of a kind that the core leaves to the driver, with a zeroed header.
    pub(crate) fn allocate(data: D) -> Result<*mut H> {
        let (header, listed) = (Opaque::zeroed(), AtomicFlag::new(true));
        Ok(KBox::into_raw(KBox::new(
            Self {
                header,
                listed,
                data,
            },
            GFP_KERNEL,
        )?)
        .cast())
    }

    /// # Safety
    ///
    /// `header` must have come from [`Self::allocate`], and not be used again.
    pub(crate) unsafe fn free(header: *mut H) {
        // SAFETY: By the safety requirement it is our box.
        drop(unsafe { KBox::from_raw(header.cast::<Self>()) });
    }

    /// # Safety
    ///
    /// `header` must be that of a created `Object<H, D>`, which nothing else uses during `'a`.
    pub(crate) unsafe fn data_mut<'a>(header: *mut H) -> &'a mut D {
        // SAFETY: By the safety requirement.
        unsafe { &mut *Self::data_of(header) }
    }
}
