// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The provider's log, which is silent unless `VERBS_LOG_LEVEL` is set.

use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::{fmt, mem, ptr, slice::IterMut};

use crate::environment::variable;
use crate::Errno;

type Logger = fn(Errno, fmt::Arguments<'_>);

/// [`Provider::refused`](crate::Provider::refused) of the provider that this library has. It is no
/// `OnceLock`, which can panic.
///
/// # Invariants
///
/// It is null or a [`Logger`].
static REFUSED: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

pub(crate) fn set_logger(logger: Logger) {
    REFUSED.store(logger as *mut (), Relaxed);
}

/// Has the provider log why a verb fails with `error`, and returns that.
#[cold]
pub(crate) fn refused(error: Errno, reason: fmt::Arguments<'_>) -> Errno {
    // SAFETY: `set_logger` is the only writer of `REFUSED` and keeps its invariant. Null is `None`.
    let logger = unsafe { mem::transmute::<*mut (), Option<Logger>>(REFUSED.load(Relaxed)) };
    logger.inspect(|log| log(error, reason));
    error
}

/// Returns from the function with the `Errno` of that name and a logged reason, unless the condition
/// holds.
macro_rules! ensure {
    ($condition:expr, $error:ident, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::log::refused($crate::Errno::$error, format_args!($($reason)+)));
        }
    };
}

struct Cursor<'a>(IterMut<'a, u8>);

impl fmt::Write for Cursor<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes()
            .zip(&mut self.0)
            .for_each(|(from, to)| *to = from);
        Ok(())
    }
}

/// Formats a C string, cut short if it does not fit. Unlike `io::Write`, it cannot panic.
pub fn c_string<const N: usize>(text: fmt::Arguments<'_>) -> [u8; N] {
    let mut bytes = [0; N];
    if let Some((_terminator, room)) = bytes.split_last_mut() {
        let _ = fmt::write(&mut Cursor(room.iter_mut()), text);
    }
    bytes
}

/// Logs one line as an error: to `VERBS_LOG_FILE`, or without that to standard error, where
/// libibverbs itself prints only if it was built for debugging. It does not allocate, and cuts a long
/// line short.
#[cold]
pub fn log_error(message: fmt::Arguments<'_>) {
    // On bytes, because the pattern methods of `str` can panic.
    let is_on = |level: &str| {
        let digits = level
            .as_bytes()
            .strip_prefix(b"0x")
            .unwrap_or(level.as_bytes());
        digits
            .iter()
            .find(|&&digit| digit != b'0')
            .is_some_and(u8::is_ascii_digit)
    };
    if !variable(c"VERBS_LOG_LEVEL", is_on).unwrap_or(false) {
        return;
    }
    let (format, line) = (c"%s\n".as_ptr(), c_string::<320>(message));
    // SAFETY: The format takes one string, and `c_string` leaves the last byte of `line` zero.
    // libibverbs' `__verbs_log` does not use its context, so that may be null.
    unsafe {
        if variable(c"VERBS_LOG_FILE", |_| ()).is_some() {
            sys::__verbs_log(
                core::ptr::null_mut(),
                sys::VERBS_LOG_ERR,
                format,
                line.as_ptr(),
            );
        } else {
            dprintf(libc::STDERR_FILENO, format, line.as_ptr());
        }
    }
}

extern "C" {
    fn dprintf(file: core::ffi::c_int, format: *const core::ffi::c_char, ...) -> core::ffi::c_int;
}
