// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Refusing posts and flushing what is outstanding once the program has read `IBV_EVENT_DEVICE_FATAL`.
//!
//! The doorbells of a device that is gone lead nowhere, so a post would succeed and its completion
//! never come. Programs reach the data path through function pointers, in the context and in each
//! extended QP and CQ. Replacing those costs a working device nothing.

use core::ffi::c_int;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hsi::{Entry, Key, Table};

use crate::poll::poll_after_failure;
use crate::post::refuse;
use crate::{Errno, Provider, Result, Shared};

type StartPoll = unsafe extern "C" fn(*mut sys::ibv_cq_ex, *mut sys::ibv_poll_cq_attr) -> c_int;

/// The header of an object that has calls of its own.
#[derive(Clone, Copy)]
pub(crate) enum Extended {
    Qp(*mut sys::ibv_qp_ex),
    /// With what replaces its `start_poll`.
    Cq(*mut sys::ibv_cq_ex, StartPoll),
}

// SAFETY: Only the function pointers of the header are written, and atomically.
unsafe impl Send for Extended {}

/// Replaces a function pointer that other threads may be calling through. They get either one.
///
/// # Safety
///
/// `F` must be a function pointer, and `place` be writable.
unsafe fn replace<F>(place: *mut Option<F>, function: F) {
    const { assert!(size_of::<Option<F>>() == size_of::<AtomicPtr<()>>()) };
    // SAFETY: The caller's promise. A function pointer has the layout of an `AtomicPtr`.
    unsafe {
        AtomicPtr::<()>::from_ptr(place.cast()).store(core::mem::transmute_copy(&function), Relaxed)
    }
}

impl Extended {
    /// # Safety
    ///
    /// The header must be allocated.
    unsafe fn fail(self) {
        // SAFETY: The caller's promise.
        unsafe {
            match self {
                Self::Qp(qp) => replace(&raw mut (*qp).wr_complete, complete),
                Self::Cq(cq, start_poll) => replace(&raw mut (*cq).start_poll, start_poll),
            }
        }
    }
}

/// # Invariants
///
/// Each header in `objects` is allocated.
struct State {
    failed: bool,
    objects: Table<Vec<Entry<Extended>>>,
}

/// Whether a context's device has failed, and the objects that must then be changed.
#[derive(Clone)]
pub(crate) struct Health(Shared<Mutex<State>>);

/// Keeps an object among those of a [`Health`].
pub(crate) struct Listing(Health, Key);

impl Health {
    pub(crate) fn new() -> Result<Self> {
        Shared::new(Mutex::new(State {
            failed: false,
            objects: Table::new(Vec::new()),
        }))
        .map(Self)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    ///
    /// The header must have its calls, and stay allocated until the result is dropped.
    pub(crate) unsafe fn list(&self, object: Extended) -> Result<Listing> {
        let mut state = self.state();
        let key = crate::insert_growing(&mut state.objects, object)?;
        if state.failed {
            // SAFETY: The caller's promise.
            unsafe { object.fail() };
        }
        Ok(Listing(self.clone(), key))
    }

    /// # Safety
    ///
    /// `context` must be an open one of `P`.
    pub(crate) unsafe fn fail<P: Provider>(&self, context: *mut sys::ibv_context) {
        let mut state = self.state();
        state.failed = true;
        // SAFETY: The caller's promise and the invariant.
        unsafe {
            replace(&raw mut (*context).ops.post_send, post);
            replace(&raw mut (*context).ops.post_recv, post);
            replace(&raw mut (*context).ops.post_srq_recv, post);
            replace(&raw mut (*context).ops.poll_cq, poll_after_failure::<P::Cq>);
            state.objects.values().for_each(|object| object.fail());
        }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.state().objects.remove(self.1);
    }
}

unsafe extern "C" fn post<Q, W>(_: *mut Q, wr: *mut W, bad: *mut *mut W) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { refuse(wr, bad, Errno::GONE) }
}

unsafe extern "C" fn complete(qp: *mut sys::ibv_qp_ex) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the QP's section, which ends here.
    unsafe { (*qp).wr_abort.map(|abort| abort(qp)) };
    Errno::GONE.number()
}
