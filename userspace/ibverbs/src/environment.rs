// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the process has been given: environment variables, and its limit on locked memory.

use std::ffi::CStr;

/// What `read` makes of the variable `name`, without the blanks around it. `None` if it is not set or
/// is empty. `std::env` would copy it, and abort the program if memory is short.
pub fn variable<R>(name: &CStr, read: impl FnOnce(&str) -> R) -> Option<R> {
    // SAFETY: `getenv` returns null or a C string that lasts until the environment changes. As for
    // libibverbs' own variables, the program must not change that during a verb, and the lifetime
    // keeps `read` from keeping the text.
    let text = unsafe {
        let text = libc::getenv(name.as_ptr());
        (!text.is_null()).then(|| CStr::from_ptr(text))
    }?;
    let text = text.to_str().unwrap_or("\u{fffd}").trim_ascii();
    (!text.is_empty()).then(|| read(text))
}

/// How many bytes the kernel pins for this process at most. `None` if it sets no limit.
pub fn lockable_bytes() -> Option<u64> {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    const CAP_IPC_LOCK: u32 = 14;

    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // A version and a process id. Then, twice, the effective, permitted and inheritable sets.
    let (mut header, mut sets) = ([CAPABILITY_VERSION_3, 0], [0u32; 6]);
    // SAFETY: The kernel writes one `rlimit`, and for version 3 of `capget` one header and two sets
    // of three words. The locals have those sizes.
    unsafe {
        libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit);
        libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets);
    }
    let [effective, ..] = sets;
    (limit.rlim_cur != libc::RLIM_INFINITY && effective & (1 << CAP_IPC_LOCK) == 0)
        .then_some(limit.rlim_cur)
}
