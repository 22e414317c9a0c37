// SPDX-License-Identifier: GPL-2.0 OR MIT

//! libibverbs' log, which is silent unless `VERBS_LOG_LEVEL` is set.

use std::{fmt, slice::IterMut};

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

/// Logs one line as an error. It does not allocate, and cuts a long line short.
#[cold]
pub fn log_error(message: fmt::Arguments<'_>) {
    let line = c_string::<256>(message);
    // SAFETY: The format takes one string, and the last byte of `line` is still zero. The function
    // does not use its context.
    unsafe {
        sys::__verbs_log(
            core::ptr::null_mut(),
            sys::VERBS_LOG_ERR,
            c"%s\n".as_ptr(),
            line.as_ptr(),
        )
    }
}
