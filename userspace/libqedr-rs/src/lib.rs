// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `libqedr_rs`, the libibverbs provider for FastLinQ adapters.
//!
//! It joins [`hsi`], which knows the rings, to [`ibverbs`], which knows libibverbs, and works on
//! any kernel driver with version 8 of the qedr ABI.

#![forbid(unsafe_code)]
#![warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used)]

/// Logs a message of the catalogue.
macro_rules! log {
    ($id:ident, $($text:tt)*) => {
        ibverbs::log_error(format_args!("libqedr_rs: {}: {}", messages::provider::$id, format_args!($($text)*)))
    };
}

mod context;
mod cq;
mod overrun;
mod qp;
mod receive;
mod ring;
mod send;
mod srq;
mod work_queue;

ibverbs::provider!(context::Context);
