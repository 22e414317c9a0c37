// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The spin lock of a queue.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::atomic::{AtomicI32, AtomicUsize};
use crate::sync::{spin_loop, this_thread};

/// Proof that the provider was called for a control verb, and so not from under a queue's lock.
pub struct Control(());

impl Control {
    /// # Safety
    ///
    /// The calling thread must have no reference to the contents of a [`Lock`], and no other token.
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }
}

/// A spin lock that guards nothing by itself.
pub(crate) struct Spin {
    /// One when it is free. Taking it subtracts one, which x86 does and tests in one instruction.
    free: AtomicI32,
}

impl Spin {
    pub(crate) fn new() -> Self {
        Self {
            free: AtomicI32::new(1),
        }
    }

    #[inline(always)]
    pub(crate) fn try_acquire(&self) -> bool {
        self.free.fetch_sub(1, Acquire) == 1
    }

    #[inline(always)]
    pub(crate) fn is_free(&self) -> bool {
        self.free.load(Acquire) == 1
    }

    #[inline(always)]
    pub(crate) fn wait(&self) {
        while !self.is_free() {
            spin_loop();
        }
    }

    #[inline(always)]
    pub(crate) fn acquire(&self) {
        // A waiter subtracts once for each release that it sees, so the count cannot wrap.
        while !self.try_acquire() {
            self.wait();
        }
    }

    #[inline(always)]
    pub(crate) fn release(&self) {
        #[cfg(not(loom))]
        self.free.store(1, Release);
        // loom does not order a store against a waiter's subtraction, which could miss it for ever.
        #[cfg(loom)]
        self.free.swap(1, Release);
    }
}

/// A spin lock, unless the program has promised to use the object from one thread at a time.
///
/// A *section* keeps it across calls, from `ibv_start_poll` or `ibv_wr_start` to the matching end.
///
/// # Invariants
///
/// Only a thread that has acquired the lock makes a reference to the value. `section` is that
/// thread's id during a section of a lock that is needed, and otherwise zero.
pub(crate) struct Lock<T> {
    spin: Spin,
    /// Whether [`try_acquire`](Self::try_acquire) takes it. If not, that succeeds if `unneeded`.
    quick: bool,
    unneeded: bool,
    value: UnsafeCell<T>,
    section: AtomicUsize,
    /// Lets loom see each use of the value.
    #[cfg(loom)]
    uses: loom::cell::Cell<()>,
}

// SAFETY: By the invariant, one thread at a time has the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<Option<T>> {
    /// A lock for a queue that may be absent. Its owner must keep a present one present.
    pub(crate) fn optional(queue: Option<T>, needed: bool) -> Self {
        let present = queue.is_some();
        Self {
            quick: present && needed,
            unneeded: present && !needed,
            ..Self::new(queue, needed)
        }
    }
}

impl<T> Lock<T> {
    /// `needed` may be false only on the program's promise, which is part of the verbs contract.
    pub(crate) fn new(value: T, needed: bool) -> Self {
        Self {
            spin: Spin::new(),
            quick: needed,
            unneeded: !needed,
            section: AtomicUsize::new(0),
            value: UnsafeCell::new(value),
            #[cfg(loom)]
            uses: loom::cell::Cell::new(()),
        }
    }

    /// Takes the lock if it is free. That never succeeds for an absent queue.
    #[inline(always)]
    pub(crate) fn try_acquire(&self) -> bool {
        if self.quick {
            self.spin.try_acquire()
        } else {
            self.unneeded
        }
    }

    #[inline(always)]
    pub(crate) fn acquire(&self) {
        if !self.unneeded {
            self.spin.acquire();
        }
    }

    /// # Safety
    ///
    /// The calling thread must hold the lock, and have no reference to the value.
    #[inline(always)]
    pub(crate) unsafe fn release(&self) {
        self.spin.release();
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
        unsafe {
            let result = action(self.held());
            self.release();
            result
        }
    }

    /// Runs `action` under the lock, even from within the calling thread's own section.
    pub(crate) fn with<R>(&self, _control: &mut Control, action: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: The token shows that this thread has no reference, and it stays borrowed. In its
        // own section it holds the lock.
        unsafe {
            if self.is_in_section() {
                action(self.held())
            } else {
                self.locked(action)
            }
        }
    }

    /// Whether the calling thread is in a section. Only it stores its own id.
    pub(crate) fn is_in_section(&self) -> bool {
        self.section.load(Relaxed) == this_thread()
    }

    /// Starts a section.
    #[inline(always)]
    pub(crate) fn enter(&self) {
        if !self.unneeded {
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
        #[cfg(loom)]
        self.uses.set(());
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
        // SAFETY: The caller's promise.
        unsafe { self.release() }
    }
}
