// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The lock of a CQ's ring. No thread holds it while the program runs, so any verb may wait for it.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::lock::Spin;
use crate::sync::{atomic::AtomicBool, heavy_fence, light_fence, prepare_heavy_fence, spin_loop};

/// A spin lock that can be *biased* to the one thread at a time that polls.
///
/// That thread then takes no locked instruction: it only says that it is polling, and looks whether
/// the spin lock is taken. Everyone else takes the spin lock, and pays for the fence that both need.
///
/// # Invariants
///
/// A reference to the value is made only by the holder of `spin`, after it has seen `polling` clear,
/// or by the poller of a biased lock, between setting `polling` and clearing it, after it has seen
/// `spin` free.
pub(super) struct PollLock<T> {
    spin: Spin,
    biased: bool,
    polling: AtomicBool,
    value: UnsafeCell<T>,
    /// Lets loom see each use of the value.
    #[cfg(loom)]
    uses: loom::cell::Cell<()>,
}

// SAFETY: By the invariant, one thread at a time has the value.
unsafe impl<T: Send> Sync for PollLock<T> {}

/// Whether a CQ that one thread at a time polls can have a biased lock in this process.
pub(crate) fn can_be_biased() -> bool {
    prepare_heavy_fence()
}

impl<T> PollLock<T> {
    /// # Safety
    ///
    /// If `biased`, [`can_be_biased`] must have said so, and the program must have promised that
    /// polls do not overlap.
    pub(super) unsafe fn new(value: T, biased: bool) -> Self {
        Self {
            spin: Spin::new(),
            biased,
            polling: AtomicBool::new(false),
            value: UnsafeCell::new(value),
            #[cfg(loom)]
            uses: loom::cell::Cell::new(()),
        }
    }

    /// Runs `action` under the lock, for a poll.
    ///
    /// # Safety
    ///
    /// The call must be one of those that the program has promised to keep apart on a biased lock, and
    /// the calling thread must have no reference to the value.
    #[inline]
    pub(super) unsafe fn polling<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        if !self.biased {
            self.spin.acquire();
        } else if !self.announce_poll() {
            self.give_way();
        }
        // SAFETY: Either we hold `spin`, and there is no other kind of poller, or we are the one poller
        // and have seen `spin` free after setting `polling`.
        let result = action(unsafe { self.held() });
        match self.biased {
            true => self.polling.store(false, Release),
            false => self.spin.release(),
        }
        result
    }

    /// Returns whether the poller of a biased lock may go ahead.
    #[inline]
    fn announce_poll(&self) -> bool {
        self.polling.store(true, Relaxed);
        light_fence();
        self.spin.is_free()
    }

    #[cold]
    fn give_way(&self) {
        loop {
            self.polling.store(false, Release);
            self.spin.wait();
            if self.announce_poll() {
                return;
            }
        }
    }

    /// # Safety
    ///
    /// The calling thread must hold the lock, and have no other reference to the value.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    unsafe fn held(&self) -> &mut T {
        #[cfg(loom)]
        self.uses.set(());
        // SAFETY: By the invariant no other thread has a reference, and the caller has none.
        unsafe { &mut *self.value.get() }
    }

    #[cold]
    fn wait_for_poller(&self) {
        heavy_fence();
        while self.polling.load(Acquire) {
            spin_loop();
        }
    }

    /// Runs `action` under the lock, from any thread.
    #[inline]
    pub(super) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.spin.acquire();
        if self.biased {
            self.wait_for_poller();
        }
        // SAFETY: We hold `spin`. After the fence, a poller either has been seen and has finished,
        // or sees `spin` taken. A thread that had a reference already would still be waiting above.
        let result = action(unsafe { self.held() });
        self.spin.release();
        result
    }
}
