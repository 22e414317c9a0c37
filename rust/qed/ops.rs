// SPDX-License-Identifier: GPL-2.0

//! Calling through qed's tables of operations.

use kernel::prelude::*;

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

/// Splits a handle as qed's parameters want it: the high half, then the low one.
pub(crate) fn halves(handle: u64) -> (u32, u32) {
    ((handle >> 32) as u32, handle as u32)
}
