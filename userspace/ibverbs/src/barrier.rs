// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Orders the CPU's accesses as the adapter sees them. Each is a compiler barrier too.

macro_rules! barriers {
    ($($(#[$doc:meta])* $name:ident: $x86:literal, $arm:literal;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name() {
            barriers!(@one "x86_64", $x86);
            barriers!(@one "aarch64", $arm);
        }
    )*};
    (@one $architecture:literal, $instruction:literal) => {
        #[cfg(target_arch = $architecture)]
        // SAFETY: Each instruction in the table below only orders accesses. It changes no memory,
        // register or flag, and uses no stack, as the options claim.
        unsafe {
            core::arch::asm!($instruction, options(nostack, preserves_flags));
        }
    };
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("the barriers for this architecture are not known");

barriers! {
    /// Earlier writes to memory come before later ones.
    to_device: "", "dmb oshst";
    /// Earlier reads of memory that the adapter writes come before later ones. x86 never reorders
    /// loads from ordinary memory, so as in Linux's `dma_rmb()` it needs no instruction there.
    from_device: "", "dmb oshld";
    /// Earlier writes, to memory and to write-combining registers, leave the CPU before later ones.
    flush_writes: "sfence", "dsb st";
}
