// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the data path synchronizes with. The model tests get loom's stand-ins.

#[cfg(not(loom))]
pub(crate) use core::{cell::Cell, hint::spin_loop, sync::atomic};
#[cfg(loom)]
pub(crate) use loom::{cell::Cell, hint::spin_loop, sync::atomic};

/// A number that is not zero, and that no other thread has or had. A `pthread_t` is used again when its
/// thread has ended, perhaps while a section that it has handed on is still open.
#[cfg(not(loom))]
pub(crate) fn this_thread() -> usize {
    static NEXT: atomic::AtomicUsize = atomic::AtomicUsize::new(1);
    std::thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(NEXT.fetch_add(1, atomic::Ordering::Relaxed));
    }
    NUMBER.get()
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
