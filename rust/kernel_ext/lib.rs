// SPDX-License-Identifier: GPL-2.0

//! General abstractions that the `kernel` crate does not have yet.
//!
//! Nothing here is about RDMA or qed, and each module could move there as it is.

#![cfg_attr(doctest, no_std)] // rustdoc does not take it from Kbuild.

pub mod leak;
pub mod module_param;
pub mod net;
pub mod print;
pub mod rundown;
pub mod workqueue;
