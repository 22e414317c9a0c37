// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the data path synchronizes with. The model tests get loom's stand-ins.

#[cfg(not(loom))]
pub(crate) use core::{hint::spin_loop, sync::atomic};
#[cfg(loom)]
pub(crate) use loom::{hint::spin_loop, sync::atomic};

/// A number that no other live thread has, and that is not zero.
#[cfg(not(loom))]
pub(crate) fn this_thread() -> usize {
    // SAFETY: It has no requirements.
    unsafe { libc::pthread_self() as usize }
}

#[cfg(loom)]
pub(crate) fn this_thread() -> usize {
    loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
    PLACE.with(|place| (&raw const **place).addr())
}
