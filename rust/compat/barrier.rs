// SPDX-License-Identifier: GPL-2.0

//! The barriers for devices.

extern "C" {
    fn qedr_rs_wmb();
    fn qedr_rs_dma_rmb();
    fn qedr_rs_dma_wmb();
}

/// The accesses that a barrier orders.
pub enum Accesses {
    /// Reads.
    Read,
    /// Writes.
    Write,
}

pub use Accesses::{Read, Write};

/// `wmb()`. It does not build for reads.
#[inline(always)]
pub fn mb(accesses: Accesses) {
    kernel::build_assert::build_assert!(matches!(accesses, Write));
    // SAFETY: A barrier touches no memory.
    unsafe { qedr_rs_wmb() }
}

/// `dma_rmb()` or `dma_wmb()`.
#[inline]
pub fn dma_mb(accesses: Accesses) {
    // SAFETY: A barrier touches no memory.
    unsafe {
        match accesses {
            Read => qedr_rs_dma_rmb(),
            Write => qedr_rs_dma_wmb(),
        }
    }
}
