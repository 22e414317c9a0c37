// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Raw bindings to `infiniband/driver.h`, the interface between libibverbs and its providers.
//!
//! The interface is private and versioned. `build.rs` lists the versions that are supported.

#![no_std]
#![allow(
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals
)]
#![allow(
    unsafe_op_in_unsafe_fn,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
include!(concat!(env!("OUT_DIR"), "/version.rs"));

/// `ibv_cmd_get_context`, as it is in interface 34. Later ones can pass capabilities as files.
pub unsafe fn get_context(
    context: *mut verbs_context,
    request: *mut ibv_get_context,
    request_size: usize,
    response: *mut ib_uverbs_get_context_resp,
    response_size: usize,
) -> core::ffi::c_int {
    ibv_cmd_get_context(
        context,
        request,
        request_size,
        #[cfg(not(interface = "34"))]
        core::ptr::null_mut(),
        response,
        response_size,
    )
}
