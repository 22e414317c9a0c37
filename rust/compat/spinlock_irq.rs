// SPDX-License-Identifier: GPL-2.0

//! A spin lock that keeps interrupts off.

use kernel::{
    bindings::{lock_class_key, spinlock_t},
    ffi::c_char,
    sync::lock::{spinlock::SpinLockBackend as Plain, Backend, Lock},
};

extern "C" {
    fn qedr_rs_interrupts_disable();
    fn qedr_rs_interrupts_enable();
}

/// A spin lock that interrupt handlers can take too.
pub type SpinLockIrq<T> = Lock<T, SpinLockIrqBackend>;

/// The backend of [`SpinLockIrq`].
pub struct SpinLockIrqBackend;

// SAFETY: The plain spin lock gives the exclusion. Each time that it is taken, interrupts have been
// disabled once more, and a guard stays on its thread, and so on its CPU, until they are enabled.
unsafe impl Backend for SpinLockIrqBackend {
    type State = spinlock_t;
    type GuardState = ();

    unsafe fn init(lock: *mut spinlock_t, name: *const c_char, key: *mut lock_class_key) {
        // SAFETY: The requirements are the same.
        unsafe { Plain::init(lock, name, key) }
    }

    #[inline]
    unsafe fn lock(lock: *mut spinlock_t) {
        // SAFETY: The requirements are the same, and `unlock` enables interrupts.
        unsafe {
            qedr_rs_interrupts_disable();
            Plain::lock(lock)
        }
    }

    #[inline]
    unsafe fn unlock(lock: *mut spinlock_t, state: &()) {
        // SAFETY: The caller holds the lock, for which interrupts have been disabled.
        unsafe {
            Plain::unlock(lock, state);
            qedr_rs_interrupts_enable();
        }
    }

    unsafe fn try_lock(lock: *mut spinlock_t) -> Option<()> {
        // SAFETY: The requirements are the same. Interrupts are enabled here, or by `unlock`.
        unsafe {
            qedr_rs_interrupts_disable();
            let taken = Plain::try_lock(lock);
            if taken.is_none() {
                qedr_rs_interrupts_enable();
            }
            taken
        }
    }

    unsafe fn assert_is_held(lock: *mut spinlock_t) {
        // SAFETY: The requirements are the same.
        unsafe { Plain::assert_is_held(lock) }
    }
}

/// Makes the initializer of a [`SpinLockIrq`], with a lock class of its own.
#[macro_export]
macro_rules! new_spinlock_irq {
    ($value:expr $(, $name:literal)? $(,)?) => {
        $crate::sync::SpinLockIrq::new($value, $crate::optional_name!($($name)?), $crate::static_lock_class!())
    };
}

/// `global_lock!`, also for a [`SpinLockIrq`].
#[macro_export]
macro_rules! global_lock_with_irq {
    (unsafe(uninit) static $name:ident: SpinLockIrq<$type:ty> = $value:expr;) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum $name {}

        impl $crate::sync::GlobalLockBackend for $name {
            const NAME: &'static $crate::str::CStr = $crate::c_str!(stringify!($name));
            type Item = $type;
            type Backend = $crate::sync::SpinLockIrqBackend;

            fn get_lock_class() -> core::pin::Pin<&'static $crate::sync::LockClassKey> {
                $crate::static_lock_class!()
            }
        }

        static $name: $crate::sync::GlobalLock<$name> = {
            let value = $value;
            // SAFETY: With `unsafe(uninit)`, the caller has promised to initialize it before any use.
            unsafe { $crate::sync::GlobalLock::new(value) }
        };
    };
    ($($other:tt)*) => { $crate::global_lock! { $($other)* } };
}
