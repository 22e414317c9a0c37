// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to the RDMA core, qed and qede, on top of the `kernel` crate's.
//!
//! Only the abstraction crates may use them.

#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]
#![cfg_attr(CONFIG_RUSTC_HAS_UNNECESSARY_TRANSMUTES, allow(unnecessary_transmutes))]

pub use kernel::bindings::*;
use kernel::ffi;

include!(env!("QEDR_RS_BINDINGS"));
