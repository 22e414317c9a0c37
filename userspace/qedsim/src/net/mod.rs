// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The port, what travels through it, and the queues that carry whole frames.

pub(crate) mod ethernet;
mod filter;
pub(crate) mod frame;
pub(crate) mod iwarp;
pub(crate) mod ll2;
mod offload;
pub(crate) mod port;
pub(crate) mod roce;
pub(crate) mod tcp;
mod transmit;
