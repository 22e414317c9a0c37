// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The bodies of the fuzz targets that drive a whole adapter. Each panics if a property fails.

mod datagrams;
mod packets;
mod scene;
mod streams;
mod wqes;

pub use datagrams::{carry_datagram, Carried};
pub use packets::packets;
pub use streams::streams;
pub use wqes::wqes;
