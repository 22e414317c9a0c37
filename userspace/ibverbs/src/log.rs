// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The provider's log, which is silent unless `VERBS_LOG_LEVEL` is set.

use std::{fmt, slice::IterMut, sync::OnceLock};

use crate::environment::variable;
use crate::Errno;

/// [`Provider::refused`](crate::Provider::refused) of the provider that this library has.
pub(crate) static REFUSED: OnceLock<fn(Errno, fmt::Arguments<'_>)> = OnceLock::new();

/// Has the provider log why a verb fails with `error`, and returns that.
#[cold]
pub(crate) fn refused(error: Errno, reason: fmt::Arguments<'_>) -> Errno {
    REFUSED.get().inspect(|log| log(error, reason));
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
    let is_on = |level: &str| level.trim_start_matches('0').starts_with(char::is_numeric);
    if !variable(c"VERBS_LOG_LEVEL", |level| {
        is_on(level.trim_start_matches("0x"))
    })
    .unwrap_or(false)
    {
        return;
    }
    let (format, line) = (c"%s\n".as_ptr(), c_string::<320>(message));
    // SAFETY: The format takes one string, and the last byte of `line` is still zero. `__verbs_log`
    // does not use its context.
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
