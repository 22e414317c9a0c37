// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Refusing posts and flushing what is outstanding, once the program has read
//! `IBV_EVENT_DEVICE_FATAL`.
//!
//! The doorbells of a device that is gone lead nowhere, so a post would succeed and its completion
//! never come. Programs reach the classic data path through the context's function pointers, and
//! replacing those costs a working device nothing. The extended calls ask
//! [`has_failed`](crate::context::has_failed).

use core::ffi::c_int;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::poll::poll_after_failure;
use crate::post::refuse;
use crate::{Errno, Provider};

/// Replaces a function pointer that other threads may be calling through. They get either one.
///
/// # Safety
///
/// `F` must be a function pointer, and `place` be writable.
unsafe fn replace<F>(place: *mut Option<F>, function: F) {
    const { assert!(size_of::<Option<F>>() == size_of::<AtomicPtr<()>>()) };
    // SAFETY: The caller promises a writable place that holds a function pointer, which has the
    // size and the alignment of an `AtomicPtr`. C reads it in one access.
    unsafe {
        AtomicPtr::<()>::from_ptr(place.cast()).store(core::mem::transmute_copy(&function), Relaxed)
    }
}

/// # Safety
///
/// `context` must be an open one of `P`.
pub(crate) unsafe fn replace_data_path<P: Provider>(context: *mut sys::ibv_context) {
    // SAFETY: The caller promises an open context, whose table `open` allocated as writable memory.
    // Each of these fields is a function pointer.
    unsafe {
        replace(&raw mut (*context).ops.post_send, post);
        replace(&raw mut (*context).ops.post_recv, post);
        replace(&raw mut (*context).ops.post_srq_recv, post);
        replace(&raw mut (*context).ops.poll_cq, poll_after_failure::<P::Cq>);
    }
}

unsafe extern "C" fn post<Q, W>(_: *mut Q, wr: *mut W, bad: *mut *mut W) -> c_int {
    // SAFETY: By the verbs contract `bad` is writable.
    unsafe { refuse(wr, bad, Errno::GONE) }
}
