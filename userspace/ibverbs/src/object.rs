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
struct Counted<T> {
    value: T,
    references: AtomicUsize,
}

const _: () = assert!(offset_of!(Counted<u8>, value) == 0);

/// Memory for a `Counted<T>`, which is freed unless it is filled.
struct Allocation<T>(NonNull<Counted<T>>);

impl<T> Allocation<T> {
    fn new() -> Result<Self> {
        // SAFETY: The layout's size is not zero, because of the count.
        let memory = unsafe { alloc(Layout::new::<Counted<T>>()) };
        NonNull::new(memory.cast())
            .map(Self)
            .ok_or(Errno::NO_MEMORY)
    }

    /// # Safety
    ///
    /// The value must have been initialized.
    unsafe fn share(self) -> Shared<T> {
        let counted = ManuallyDrop::new(self).0;
        // SAFETY: The memory is ours.
        unsafe { (&raw mut (*counted.as_ptr()).references).write(AtomicUsize::new(1)) };
        Shared(counted, PhantomData)
    }
}

impl<T> Drop for Allocation<T> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.0.as_ptr().cast(), Layout::new::<Counted<T>>()) }
    }
}

/// Like [`std::sync::Arc`], which would end the process when memory runs out.
///
/// # Invariants
///
/// It points to an initialized `Counted<T>` from an `Allocation`, and owns one of its references.
pub struct Shared<T>(NonNull<Counted<T>>, PhantomData<T>);

// SAFETY: As for `Arc`: any holder may use the value by reference, and may be the one to drop it.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: As above, since a reference can be cloned into a holder.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// Moves `value` to the heap.
    pub fn new(value: T) -> Result<Self> {
        let allocation = Allocation::<T>::new()?;
        // SAFETY: The value is the first field of memory that is ours, and is then initialized.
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
        // SAFETY: By the invariant.
        unsafe { &self.0.as_ref().references }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: By the invariant.
        unsafe { &self.0.as_ref().value }
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        // Leaking a reference every nanosecond would take centuries to overflow 64 bits.
        self.references().fetch_add(1, Ordering::Relaxed);
        Self(self.0, PhantomData)
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        if self.references().fetch_sub(1, Ordering::AcqRel) == 1 {
            let allocation = Allocation(self.0);
            // SAFETY: That was the last reference to the initialized value.
            unsafe { allocation.0.drop_in_place() }
        }
    }
}

/// A verbs object: the C header `H` that libibverbs and the program see, and our data.
///
/// The program's pointer to the header owns one reference to a `Shared<Object>`.
#[repr(C)]
pub struct Object<H, T> {
    header: UnsafeCell<H>,
    data: T,
}

// SAFETY: The header is only reached through raw pointers, under the verbs contract.
unsafe impl<H, T: Send> Send for Object<H, T> {}
// SAFETY: As above.
unsafe impl<H, T: Sync> Sync for Object<H, T> {}

impl<H, T> Deref for Object<H, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.data
    }
}

impl<H, T> Object<H, T> {
    #[inline(always)]
    pub(crate) fn header(&self) -> *mut H {
        self.header.get()
    }

    /// The object that `header` starts.
    ///
    /// # Safety
    ///
    /// `header` must come from [`Blank::finish`] of this type, and not be released during `'a`.
    #[inline(always)]
    pub(crate) unsafe fn of<'a, C>(header: *mut C) -> &'a Self {
        // SAFETY: The header is the object's first field, and the object is alive.
        unsafe { &*header.cast() }
    }

    /// # Safety
    ///
    /// As for [`of`](Self::of).
    unsafe fn borrow<C>(header: *mut C) -> ManuallyDrop<Shared<Self>> {
        // SAFETY: The object is the first field of its `Counted`, so the pointer is not null.
        let counted = unsafe { NonNull::new_unchecked(header.cast()) };
        ManuallyDrop::new(Shared(counted, PhantomData))
    }

    /// A new reference to the object that `header` starts, or `None` for null.
    ///
    /// # Safety
    ///
    /// As for [`of`](Self::of), unless `header` is null.
    pub(crate) unsafe fn share<C>(header: *mut C) -> Option<Shared<Self>> {
        // SAFETY: The caller's promise.
        (!header.is_null()).then(|| Shared::clone(&*unsafe { Self::borrow(header) }))
    }

    /// Fails if other objects refer to this one.
    ///
    /// # Safety
    ///
    /// As for [`of`](Self::of).
    pub(crate) unsafe fn check_unused<C>(header: *mut C) -> Result {
        // SAFETY: The caller's promise.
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
        // SAFETY: The caller gives up the reference that `header` owns.
        drop(ManuallyDrop::into_inner(unsafe { Self::borrow(header) }));
    }
}

/// An object that has only a zeroed header so far. The kernel is told the header's address when
/// it creates its own object, and the data needs the kernel's answer.
pub(crate) struct Blank<H, T>(Allocation<Object<H, T>>);

impl<H: Default + Copy, T> Blank<H, T> {
    pub(crate) fn new() -> Result<Self> {
        let blank = Self(Allocation::new()?);
        // SAFETY: The memory is ours.
        unsafe { blank.header().write(H::default()) };
        Ok(blank)
    }

    pub(crate) fn header(&self) -> *mut H {
        self.0 .0.as_ptr().cast()
    }

    /// Adds the data, and returns the program's pointer.
    pub(crate) fn finish(self, data: T) -> *mut H {
        let header = self.header();
        // SAFETY: The memory is ours, and with the data the object is initialized.
        unsafe {
            (&raw mut (*header.cast::<Object<H, T>>()).data).write(data);
            core::mem::forget(self.0.share());
        }
        header
    }
}
