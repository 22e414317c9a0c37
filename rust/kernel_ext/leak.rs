// SPDX-License-Identifier: GPL-2.0

//! Leaking on purpose.
//!
//! C header: [`include/linux/kmemleak.h`](srctree/include/linux/kmemleak.h)

use core::mem::ManuallyDrop;
use kernel::prelude::*;

/// As [`core::mem::forget`], but kmemleak is told that what `value` owns is not lost. It sleeps.
pub fn keep_forever<T>(value: T) {
    if size_of::<T>() == 0 || !cfg!(CONFIG_DEBUG_KMEMLEAK) {
        return core::mem::forget(value);
    }
    if let Ok(kept) = KBox::new(ManuallyDrop::new(value), GFP_KERNEL) {
        // SAFETY: The pointer is to a live allocation of `kmalloc`.
        unsafe { raw::qedr_rs_kmemleak_not_leak(KBox::into_raw(kept).cast()) };
    }
}
