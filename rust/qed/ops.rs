// SPDX-License-Identifier: GPL-2.0

//! Calling through qed's tables of operations.

use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta},
};

/// What identifies one adapter to qed.
///
/// # Invariants
///
/// The pointers came from qede's `add` callback. They are valid until its `remove` callback
/// returns, so whoever keeps a copy must say why that has not happened.
#[derive(Clone, Copy)]
pub(crate) struct Qed {
    pub(crate) rdma: &'static raw::qed_rdma_ops,
    pub(crate) common: &'static raw::qed_common_ops,
    pub(crate) device: *mut raw::qed_dev,
    pub(crate) context: *mut c_void,
}

// SAFETY: qed's operations may be called from any thread, and take their own locks. Those that do
// not are wrapped in methods with `&mut self`.
unsafe impl Send for Qed {}

// SAFETY: As for `Send`.
unsafe impl Sync for Qed {}

/// The result of calling an operation that qed does not have.
pub(crate) trait Absent {
    fn absent() -> Self;
}

impl Absent for () {
    fn absent() {}
}

impl Absent for u8 {
    fn absent() -> Self {
        0
    }
}

impl Absent for c_int {
    fn absent() -> Self {
        EOPNOTSUPP.to_errno()
    }
}

impl Absent for u32 {
    fn absent() -> Self {
        c_int::absent() as u32
    }
}

impl<T> Absent for *mut T {
    fn absent() -> Self {
        core::ptr::null_mut()
    }
}

/// Calls an entry of a table of operations. The caller provides the `unsafe` block.
macro_rules! call {
    ($table:expr, $operation:ident($($argument:expr),* $(,)?)) => {
        match $table.$operation {
            Some(operation) => operation($($argument),*),
            None => $crate::ops::Absent::absent(),
        }
    };
}

/// Converts the status of an operation that takes an id from one of qed's bitmaps.
///
/// qed says `EINVAL` when the bitmap is full.
pub(crate) fn allocated(status: c_int) -> Result {
    kernel::error::to_result(status).map_err(|error| if error == EINVAL { ENOMEM } else { error })
}

/// Whether a command that failed with `error` may have reached firmware and may yet take effect.
pub(crate) fn timed_out(error: Error) -> bool {
    error == EBUSY || error == EAGAIN
}

/// Runs an operation that takes an object away from firmware, and waits out a shortage of memory.
///
/// qed allocates a page for firmware's answer, and sometimes the command itself, and cannot be given
/// either beforehand. If that fails, it has not sent the command. The wait is about as long as qed's
/// for an answer, so that a process that is killed for lack of memory still ends.
pub(crate) fn retry_on_enomem(mut operation: impl FnMut() -> c_int) -> c_int {
    const PAUSE: Delta = Delta::from_millis(50);
    const MAX_PAUSES: u32 = 200;

    for _ in 0..MAX_PAUSES {
        match operation() {
            status if status == ENOMEM.to_errno() => fsleep(PAUSE),
            status => return status,
        }
    }
    operation()
}

/// Splits a handle as qed's parameters want it: the high half, then the low one.
pub(crate) fn halves(handle: u64) -> (u32, u32) {
    ((handle >> 32) as u32, handle as u32)
}
