// SPDX-License-Identifier: GPL-2.0 OR MIT

//! libibverbs' log, which is silent unless `VERBS_LOG_LEVEL` is set.

use std::{fmt, io::Write};

/// Logs one line as an error. It does not allocate, and cuts a long line short.
#[cold]
pub fn log_error(message: fmt::Arguments<'_>) {
    let mut line = [0u8; 256];
    if let Some((_terminator, mut text)) = line.split_last_mut() {
        // The only failure is a full buffer.
        let _ = text.write_fmt(message);
    }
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
