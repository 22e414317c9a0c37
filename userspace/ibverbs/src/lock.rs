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

    #[inline]
    fn try_acquire(&self) -> bool {
        self.free.fetch_sub(1, Acquire) == 1
    }

    #[inline]
    pub(crate) fn is_free(&self) -> bool {
        self.free.load(Acquire) == 1
    }

    #[inline]
    pub(crate) fn wait(&self) {
        while !self.is_free() {
            spin_loop();
        }
    }

    #[inline]
    pub(crate) fn acquire(&self) {
        if !self.try_acquire() {
            self.contend();
        }
    }

    /// A waiter subtracts once for each release that it sees, so the count cannot wrap.
    #[cold]
    fn contend(&self) {
        self.wait();
        while !self.try_acquire() {
            self.wait();
        }
    }

    #[inline]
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
/// A critical *section* keeps it across calls, from `ibv_start_poll` or `ibv_wr_start` to the
/// matching end.
///
/// # Invariants
///
/// Only a thread that has acquired the lock makes a reference to the value. `section` is that
/// thread's id during a section of a lock that is needed, and otherwise zero.
pub(crate) struct Lock<T> {
    spin: Spin,
    needed: bool,
    value: UnsafeCell<T>,
    section: AtomicUsize,
    /// Lets loom see each use of the value.
    #[cfg(loom)]
    uses: loom::cell::Cell<()>,
}

// SAFETY: By the invariant, one thread at a time has the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// `needed` may be false only on the program's promise, which is part of the verbs contract.
    pub(crate) fn new(value: T, needed: bool) -> Self {
        Self {
            spin: Spin::new(),
            needed,
            section: AtomicUsize::new(0),
            value: UnsafeCell::new(value),
            #[cfg(loom)]
            uses: loom::cell::Cell::new(()),
        }
    }

    /// Runs `action` under the lock, for the data path.
    ///
    /// # Safety
    ///
    /// The calling thread must have no reference to the value.
    #[inline]
    pub(crate) unsafe fn locked<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        if self.needed {
            self.spin.acquire();
        }
        // SAFETY: The lock or the program's promise keeps other threads out, and the caller has no
        // reference.
        let result = action(unsafe { self.held() });
        self.spin.release();
        result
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
    fn is_in_section(&self) -> bool {
        self.section.load(Relaxed) == this_thread()
    }

    /// Whether a section may be open. It does not ask whose, because a runtime with threads of its own
    /// can move a task to another system thread in the middle of one.
    #[inline]
    pub(crate) fn may_be_in_section(&self) -> bool {
        !self.needed || self.section.load(Relaxed) != 0
    }

    /// Makes a section that another thread has started the calling thread's own.
    ///
    /// # Safety
    ///
    /// The calling thread must have started the open section, or have been handed it.
    pub(crate) unsafe fn adopt_section(&self) {
        if self.needed {
            self.section.store(this_thread(), Relaxed);
        }
    }

    /// Starts a section. Returns `false` if the calling thread is known to be in one already.
    #[inline]
    pub(crate) fn enter(&self) -> bool {
        !self.needed || self.acquire_for_section()
    }

    #[inline(never)]
    fn acquire_for_section(&self) -> bool {
        let thread = this_thread();
        if self.section.load(Relaxed) == thread {
            return false;
        }
        self.spin.acquire();
        self.section.store(thread, Relaxed);
        true
    }

    /// # Safety
    ///
    /// The calling thread must hold the lock, and have no other reference to the value.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn held(&self) -> &mut T {
        #[cfg(loom)]
        self.uses.set(());
        // SAFETY: By the invariant no other thread has a reference, and the caller has none.
        unsafe { &mut *self.value.get() }
    }

    /// Ends a section.
    ///
    /// # Safety
    ///
    /// The calling thread must be in one, and have no reference to the value.
    #[inline]
    pub(crate) unsafe fn leave(&self) {
        self.section.store(0, Relaxed);
        self.spin.release();
    }
}
