// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory of verbs objects: counted references whose allocation can fail.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::{offset_of, ManuallyDrop};
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering};
use std::alloc::{alloc, dealloc, Layout};

use crate::{Errno, Result};

#[repr(C)]
struct ArcInner<T> {
    value: T,
    references: AtomicUsize,
}

const _: () = assert!(offset_of!(ArcInner<u8>, value) == 0);

/// Memory for an `ArcInner<T>`, which is freed unless it is filled.
struct Allocation<T>(NonNull<ArcInner<T>>);

impl<T> Allocation<T> {
    fn new() -> Result<Self> {
        // SAFETY: `alloc` needs a size that is not zero, which the count in `ArcInner` guarantees.
        let memory = unsafe { alloc(Layout::new::<ArcInner<T>>()) };
        NonNull::new(memory.cast())
            .map(Self)
            .ok_or(Errno::NO_MEMORY)
    }

    /// # Safety
    ///
    /// The value must have been initialized.
    unsafe fn share(self) -> Arc<T> {
        let inner = ManuallyDrop::new(self).0;
        // SAFETY: `new` allocated room for an `ArcInner<T>`, and `self` was the only owner of it.
        unsafe { (&raw mut (*inner.as_ptr()).references).write(AtomicUsize::new(1)) };
        Arc(inner, PhantomData)
    }
}

impl<T> Drop for Allocation<T> {
    fn drop(&mut self) {
        // SAFETY: An `Allocation` comes from `new`, or from the last `Arc` of one, so it is the
        // only owner of memory with this layout.
        unsafe { dealloc(self.0.as_ptr().cast(), Layout::new::<ArcInner<T>>()) }
    }
}

/// Like [`std::sync::Arc`], whose `new` would end the process when memory runs out.
///
/// # Invariants
///
/// It points to an initialized `ArcInner<T>` from an `Allocation`, and owns one of its references.
pub struct Arc<T>(NonNull<ArcInner<T>>, PhantomData<T>);

// SAFETY: Any holder may use the value by reference or be the one to drop it, which the bounds
// allow in any thread. The count is atomic.
unsafe impl<T: Send + Sync> Send for Arc<T> {}
// SAFETY: A reference can only be dereferenced or cloned into a holder, and the bounds allow both,
// as for `Send`.
unsafe impl<T: Send + Sync> Sync for Arc<T> {}

impl<T> Arc<T> {
    /// Moves `value` to the heap.
    pub fn new(value: T) -> Result<Self> {
        let allocation = Allocation::<T>::new()?;
        // SAFETY: `Allocation::new` has returned room for an `ArcInner<T>`, which is `repr(C)` with
        // the value first. The write initializes that, as `share` requires.
        unsafe {
            allocation.0.cast().write(value);
            Ok(allocation.share())
        }
    }

    /// Whether both refer to one value.
    pub fn same(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn references(&self) -> &AtomicUsize {
        // SAFETY: By the type invariant `self` owns a reference, which keeps the `ArcInner`
        // allocated and initialized.
        unsafe { &self.0.as_ref().references }
    }
}

impl<T> Deref for Arc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: By the type invariant `self` owns a reference, which keeps the value alive. Only
        // the last `drop` accesses it mutably.
        unsafe { &self.0.as_ref().value }
    }
}

impl<T> Clone for Arc<T> {
    fn clone(&self) -> Self {
        // Leaking a reference every nanosecond would take centuries to overflow 64 bits.
        self.references().fetch_add(1, Ordering::Relaxed);
        Self(self.0, PhantomData)
    }
}

impl<T> Drop for Arc<T> {
    fn drop(&mut self) {
        if self.references().fetch_sub(1, Ordering::AcqRel) == 1 {
            let allocation = Allocation(self.0);
            // SAFETY: By the type invariant each holder owns one count, so none is left to see the
            // value. The `AcqRel` above puts their uses before this.
            unsafe { allocation.0.drop_in_place() }
        }
    }
}

/// A verbs object: the C header `H` that libibverbs and the program see, and our data.
///
/// The program's pointer to the header owns one reference to an `Arc<Object>`.
#[repr(C)]
pub struct Object<H, T> {
    header: UnsafeCell<H>,
    data: T,
}

// SAFETY: The header is reached only through raw pointers, whose users answer for it under the
// verbs contract. The data is `Send` by the bound.
unsafe impl<H, T: Send> Send for Object<H, T> {}
// SAFETY: A shared reference gives only a raw pointer to the header, and a reference to the data,
// which is `Sync` by the bound.
unsafe impl<H, T: Sync> Sync for Object<H, T> {}

impl<H, T> Deref for Object<H, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.data
    }
}

impl<H, T> Object<H, T> {
    #[inline]
    pub(crate) fn header(&self) -> *mut H {
        self.header.get()
    }

    /// The object that `header` starts.
    ///
    /// # Safety
    ///
    /// `header` must come from [`UninitObject::finish`] of this type, and not be released during `'a`.
    #[inline]
    pub(crate) unsafe fn of<'a, C>(header: *mut C) -> &'a Self {
        // SAFETY: The caller promises a header from `finish` that is not released during `'a`.
        // `Object` is `repr(C)` with the header first.
        unsafe { &*header.cast() }
    }

    /// # Safety
    ///
    /// As for [`of`](Self::of).
    unsafe fn borrow<C>(header: *mut C) -> ManuallyDrop<Arc<Self>> {
        // SAFETY: The caller promises a header from `finish`, which is the start of an `ArcInner` and
        // so not null.
        let inner = unsafe { NonNull::new_unchecked(header.cast()) };
        ManuallyDrop::new(Arc(inner, PhantomData))
    }

    /// A new reference to the object that `header` starts, or `None` for null.
    ///
    /// # Safety
    ///
    /// As for [`of`](Self::of), unless `header` is null.
    pub(crate) unsafe fn share<C>(header: *mut C) -> Option<Arc<Self>> {
        // SAFETY: It is not null, so the caller promises a header from `finish` that still owns its
        // reference.
        (!header.is_null()).then(|| Arc::clone(&*unsafe { Self::borrow(header) }))
    }

    /// Fails if other objects refer to this one.
    ///
    /// # Safety
    ///
    /// As for [`of`](Self::of).
    pub(crate) unsafe fn check_unused<C>(header: *mut C) -> Result {
        // SAFETY: The caller promises a header from `finish` that still owns its reference.
        let references = unsafe { Self::borrow(header) }
            .references()
            .load(Ordering::Acquire);
        crate::error::require(references == 1, Errno::BUSY)
    }

    /// Drops the program's reference.
    ///
    /// # Safety
    ///
    /// As for [`of`](Self::of), and `header` must not be used afterwards.
    pub(crate) unsafe fn release<C>(header: *mut C) {
        // SAFETY: The caller promises a header from `finish`, and gives up the reference that this
        // owns.
        drop(ManuallyDrop::into_inner(unsafe { Self::borrow(header) }));
    }
}

/// An object that has only a zeroed header so far. The kernel is told the header's address when
/// it creates its own object, and the data needs the kernel's answer.
pub(crate) struct UninitObject<H, T>(Allocation<Object<H, T>>);

impl<H: Default + Copy, T> UninitObject<H, T> {
    pub(crate) fn new() -> Result<Self> {
        let uninit = Self(Allocation::new()?);
        // SAFETY: `Allocation::new` has returned room for an `ArcInner<Object>`, which nobody else
        // has. Both are `repr(C)`, so it starts with the header.
        unsafe { uninit.header().write(H::default()) };
        Ok(uninit)
    }

    pub(crate) fn header(&self) -> *mut H {
        self.0 .0.as_ptr().cast()
    }

    /// Adds the data, and returns the program's pointer.
    pub(crate) fn finish(self, data: T) -> *mut H {
        let header = self.header();
        // SAFETY: `self` is the only owner of the allocation. `new` wrote the header, so with the
        // data the object is initialized, as `share` requires.
        unsafe {
            (&raw mut (*header.cast::<Object<H, T>>()).data).write(data);
            core::mem::forget(self.0.share());
        }
        header
    }
}
