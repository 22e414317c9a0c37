// SPDX-License-Identifier: GPL-2.0

//! Barriers that cost no call where they are one instruction or none.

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

/// `wmb()`: keeps all later writes behind earlier ones, to write-combining I/O memory too.
#[inline(always)]
pub fn wmb() {
    #[cfg(CONFIG_X86_64)]
    // SAFETY: Each x86-64 CPU has the instruction, and it changes nothing.
    unsafe {
        core::arch::asm!("sfence", options(nostack, preserves_flags))
    };
    #[cfg(not(CONFIG_X86_64))]
    kernel::sync::barrier::mb(kernel::sync::barrier::Write);
}
