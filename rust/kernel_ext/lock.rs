// SPDX-License-Identifier: GPL-2.0

//! A spinlock for paths where each instruction counts.
//!
//! C header: [`include/linux/spinlock.h`](srctree/include/linux/spinlock.h)

use kernel::{
    prelude::*,
    sync::lock::{spinlock::SpinLockBackend, Backend, Lock},
};

/// A spinlock that is taken with `spin_lock_irqsave`.
///
/// [`SpinLockIrq`](kernel::sync::SpinLockIrq) counts how often interrupts have been disabled, which
/// costs about twenty instructions more. Without that, guards must be dropped in the reverse order
/// of their creation, or interrupts come back too early and can deadlock.
pub type SpinLockIrqSave<T> = Lock<T, IrqSaveBackend>;

/// Creates an initialiser of a [`SpinLockIrqSave`], with a lock class of its own.
#[macro_export]
macro_rules! new_spinlock_irqsave {
    ($inner:expr) => {
        $crate::lock::SpinLockIrqSave::new(
            $inner,
            ::kernel::optional_name!(),
            ::kernel::static_lock_class!(),
        )
    };
}

// Where the two operations are functions already, a shim would only add a jump. They then take the
// `raw_spinlock_t` that a `spinlock_t` consists of.
#[cfg(all(CONFIG_X86, CONFIG_SMP, not(CONFIG_PREEMPT_RT)))]
use raw::{
    _raw_spin_lock_irqsave as lock_irqsave, _raw_spin_unlock_irqrestore as unlock_irqrestore,
};
#[cfg(not(all(CONFIG_X86, CONFIG_SMP, not(CONFIG_PREEMPT_RT))))]
use raw::{
    qedr_rs_spin_lock_irqsave as lock_irqsave, qedr_rs_spin_unlock_irqrestore as unlock_irqrestore,
};

/// The backend of [`SpinLockIrqSave`].
pub struct IrqSaveBackend;

// SAFETY: The kernel's `spinlock_t` ensures mutual exclusion, and `relock` is the default, which
// locks in the same way.
unsafe impl Backend for IrqSaveBackend {
    type State = raw::spinlock_t;
    type GuardState = c_ulong;

    #[inline]
    unsafe fn init(lock: *mut Self::State, name: *const c_char, key: *mut raw::lock_class_key) {
        // SAFETY: The state is of the same type, and the requirements are the same.
        unsafe { SpinLockBackend::init(lock, name, key) }
    }

    #[inline(always)]
    unsafe fn lock(lock: *mut Self::State) -> c_ulong {
        // SAFETY: The caller passes an initialised lock.
        unsafe { lock_irqsave(lock.cast()) }
    }

    #[inline]
    unsafe fn try_lock(lock: *mut Self::State) -> Option<c_ulong> {
        let mut flags = 0;
        // SAFETY: The caller passes an initialised lock.
        unsafe { raw::qedr_rs_spin_trylock_irqsave(lock, &mut flags) }.then_some(flags)
    }

    #[inline(always)]
    unsafe fn unlock(lock: *mut Self::State, flags: &c_ulong) {
        // SAFETY: The caller holds the lock, and `flags` is from taking it.
        unsafe { unlock_irqrestore(lock.cast(), *flags) }
    }

    #[inline(always)]
    unsafe fn assert_is_held(lock: *mut Self::State) {
        // Without lockdep it is a call that does nothing.
        if cfg!(CONFIG_LOCKDEP) {
            // SAFETY: The state is of the same type, and the requirements are the same.
            unsafe { SpinLockBackend::assert_is_held(lock) }
        }
    }
}
