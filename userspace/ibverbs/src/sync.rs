// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the data path synchronizes with. The model tests get loom's stand-ins.

#[cfg(not(loom))]
pub(crate) use core::{cell::Cell, hint::spin_loop, sync::atomic};
#[cfg(loom)]
pub(crate) use loom::{cell::Cell, hint::spin_loop, sync::atomic};

/// A number that no other live thread has, and that is not zero.
#[cfg(not(loom))]
pub(crate) fn this_thread() -> usize {
    // SAFETY: `pthread_self` takes no argument, and POSIX lets any thread call it at any time.
    unsafe { libc::pthread_self() as usize }
}

#[cfg(loom)]
pub(crate) fn this_thread() -> usize {
    loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
    PLACE.with(|place| (&raw const **place).addr())
}

/// With [`heavy_fence`] in another thread, this acts as a full fence. It costs no instruction.
#[inline]
pub(crate) fn light_fence() {
    #[cfg(not(loom))]
    atomic::compiler_fence(atomic::Ordering::SeqCst);
    #[cfg(loom)]
    atomic::fence(atomic::Ordering::SeqCst);
}

/// Has every running thread of the process pass a full fence. It needs [`prepare_heavy_fence`].
pub(crate) fn heavy_fence() {
    atomic::fence(atomic::Ordering::SeqCst);
    // It fails while the kernel is short of memory.
    while !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        core::hint::spin_loop();
    }
}

/// Returns whether [`heavy_fence`] works from now on.
pub(crate) fn prepare_heavy_fence() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

fn membarrier(command: core::ffi::c_int) -> bool {
    // SAFETY: The system call takes no pointer and changes no memory, whatever the command.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}
