// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Environment variables. `std::env` copies them, and aborts the program if memory is short.

use std::ffi::CStr;

/// The number in the variable `name`, or `default` if it is not set. `None` if it is no number.
pub fn setting(name: &CStr, default: u32) -> Option<u32> {
    // SAFETY: `name` is a C string. As for libibverbs' own variables, the program must not change
    // its environment during a call.
    let text = unsafe {
        let text = libc::getenv(name.as_ptr());
        (!text.is_null()).then(|| CStr::from_ptr(text))
    };
    text.map_or(Some(default), |text| text.to_str().ok()?.parse().ok())
}
