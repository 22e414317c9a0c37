// SPDX-License-Identifier: GPL-2.0

//! Barriers that cost no call where they are no instruction.

use core::sync::atomic::{compiler_fence, Ordering::SeqCst};
use kernel::sync::barrier::{dma_mb, Read};

/// `dma_rmb()`: keeps later reads of memory that a device writes behind earlier ones.
#[inline(always)]
pub fn dma_rmb() {
    if cfg!(CONFIG_X86) {
        compiler_fence(SeqCst);
    } else {
        dma_mb(Read);
    }
}
