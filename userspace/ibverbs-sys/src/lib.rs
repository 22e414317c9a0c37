// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Raw bindings to `infiniband/driver.h`, the interface between libibverbs and its providers.
//!
//! The interface is private. These are the declarations of one release of rdma-core, [`RELEASE`].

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
include!(concat!(env!("OUT_DIR"), "/release.rs"));
