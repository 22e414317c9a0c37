// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The spin lock of a queue.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

/// Proof that the provider was called for a control verb, and so not from under a [`Lock`].
pub struct Control(());

impl Control {
    /// # Safety
    ///
    /// The calling thread must have no reference to the contents of a [`Lock`], and no other token.
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }
}

fn this_thread() -> usize {
    // SAFETY: It has no requirements.
    unsafe { libc::pthread_self() as usize }
}

/// A spin lock, unless the program has promised to use the object from one thread at a time.
///
/// A *section* keeps it across calls, from `ibv_start_poll` or `ibv_wr_start` to the matching end.
///
/// # Invariants
///
/// Only a thread that has acquired the lock makes a reference to the value. `section` is that
/// thread's id during a section of a lock that is `needed`, and otherwise zero.
#[repr(C)]
pub struct Lock<T> {
    taken: AtomicU32,
    needed: bool,
    value: UnsafeCell<T>,
    section: AtomicUsize,
}

// SAFETY: By the invariant, one thread at a time has the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// `needed` may be false only on the program's promise, which is part of the verbs contract.
    pub(crate) fn new(value: T, needed: bool) -> Self {
        Self {
            taken: AtomicU32::new(0),
            needed,
            section: AtomicUsize::new(0),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    fn acquire(&self) {
        while self.needed && self.taken.swap(1, Acquire) != 0 {
            while self.taken.load(Relaxed) != 0 {
                core::hint::spin_loop();
            }
        }
    }

    /// Runs `action` under the lock, for the data path.
    ///
    /// # Safety
    ///
    /// The calling thread must have no reference to the value.
    #[inline(always)]
    pub(crate) unsafe fn locked<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.acquire();
        // SAFETY: The lock keeps other threads out, and the caller has no reference.
        let result = action(unsafe { self.held() });
        self.taken.store(0, Release);
        result
    }

    /// Runs `action` under the lock, even from within the calling thread's own section.
    pub fn with<R>(&self, _control: &mut Control, action: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: The token shows that this thread has no reference, and it stays borrowed. Only
        // this thread stores its own id, and only while it holds the lock.
        unsafe {
            if self.section.load(Relaxed) == this_thread() {
                action(self.held())
            } else {
                self.locked(action)
            }
        }
    }

    /// Starts a section.
    #[inline(always)]
    pub(crate) fn enter(&self) {
        if self.needed {
            self.enter_shared();
        }
    }

    #[inline(never)]
    fn enter_shared(&self) {
        self.acquire();
        self.section.store(this_thread(), Relaxed);
    }

    /// # Safety
    ///
    /// The calling thread must hold the lock, and have no other reference to the value.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn held(&self) -> &mut T {
        // SAFETY: The caller's promise.
        unsafe { &mut *self.value.get() }
    }

    /// Ends a section.
    ///
    /// # Safety
    ///
    /// The calling thread must be in one, and have no reference to the value.
    #[inline(always)]
    pub(crate) unsafe fn leave(&self) {
        self.section.store(0, Relaxed);
        self.taken.store(0, Release);
    }
}
