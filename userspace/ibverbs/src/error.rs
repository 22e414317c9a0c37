// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Errors, and the two ways in which verbs return them.

use core::ffi::c_int;
use core::num::NonZero;

/// A positive `errno` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(NonZero<c_int>);

/// The result of a verb.
pub type Result<T = ()> = core::result::Result<T, Errno>;

impl Errno {
    /// An argument is wrong.
    pub const INVALID: Self = Self::new(libc::EINVAL);
    /// There is no room.
    pub const NO_MEMORY: Self = Self::new(libc::ENOMEM);
    /// The adapter cannot do that.
    pub const UNSUPPORTED: Self = Self::new(libc::EOPNOTSUPP);
    pub(crate) const BUSY: Self = Self::new(libc::EBUSY);
    /// What the kernel also answers for a device that has been removed.
    pub(crate) const GONE: Self = Self::new(libc::EIO);

    const fn new(number: c_int) -> Self {
        match NonZero::new(number) {
            Some(number) => Self(number),
            None => Self::new(libc::EIO),
        }
    }

    /// The calling thread's `errno`.
    pub(crate) fn last() -> Self {
        Self::new(std::io::Error::last_os_error().raw_os_error().unwrap_or(0))
    }

    #[inline]
    pub(crate) fn number(self) -> c_int {
        self.0.get()
    }

    fn set(self) {
        // SAFETY: The C library guarantees that this is the address of the calling thread's own
        // `errno`, valid while the thread lives.
        unsafe { *libc::__errno_location() = self.number() }
    }
}

impl core::fmt::Display for Errno {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "errno {}", self.number())
    }
}

impl From<std::collections::TryReserveError> for Errno {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::NO_MEMORY
    }
}

/// Fails with `error` unless `condition` holds.
#[inline]
pub(crate) fn require(condition: bool, error: Errno) -> Result {
    condition.then_some(()).ok_or(error)
}

/// Reads the return value of a libibverbs command: zero, an error, or -1 with `errno` set.
pub(crate) fn check(code: c_int) -> Result {
    match code {
        0 => Ok(()),
        1.. => Err(Errno::new(code)),
        _ => Err(Errno::last()),
    }
}

/// Returns from a verb that gives zero or an error. Many callers read `errno` all the same.
pub(crate) fn code(verb: impl FnOnce() -> Result) -> c_int {
    verb()
        .inspect_err(|error| error.set())
        .map_or_else(Errno::number, |()| 0)
}

/// Returns from a verb that gives an object, or null with `errno` set.
pub(crate) fn pointer<T, U>(verb: impl FnOnce() -> Result<*mut T>) -> *mut U {
    verb()
        .inspect_err(|error| error.set())
        .map_or(core::ptr::null_mut(), <*mut T>::cast)
}

/// Appends to a vector that has room. `push` alone could allocate, and abort if that fails.
#[inline]
pub fn push_reserved<T>(vector: &mut Vec<T>, value: T) -> Result {
    require(vector.len() < vector.capacity(), Errno::NO_MEMORY)?;
    vector.push(value);
    Ok(())
}
