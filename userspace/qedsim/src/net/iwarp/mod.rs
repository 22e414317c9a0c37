// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What iWARP puts in a TCP stream.

pub(crate) mod ddp;
pub(crate) mod mpa;
