// SPDX-License-Identifier: GPL-2.0

//! The work requests of kernel clients.
//!
//! A client's `wr_id` is usually a pointer, which it follows when the request completes. So the
//! driver never sees it. Each accepted request is kept here, with what the driver wants to remember
//! of it, and a completion can only be made by retiring a request that is outstanding.
//!
//! A QP's queues complete in order. Each has a *shadow ring*, with a [`Producer`] for the thread that
//! posts and a [`Consumer`] for the one that polls. An SRQ completes in any order, and has a [`Pool`].
//!
//! # Examples
//!
//! A device without a wire takes receives, and flushes them when it is polled:
//!
//! ```
//! use kernel::prelude::*;
//! use rdma::wc::{self, Completion, Completions, Status};
//! use rdma::wr::{Consumer, Producer, RecvList};
//!
//! fn post(shadow: &mut Producer<()>, requests: &mut RecvList<'_>) -> Result {
//!     requests.post(shadow, |_, sges| match sges.len() {
//!         0..=4 => Ok(()),
//!         _ => Err(EINVAL),
//!     })
//! }
//!
//! fn poll(shadow: &mut Consumer<()>, completions: &mut Completions<'_>) {
//!     while completions.complete(shadow, 0, Completion::new(Status::WR_FLUSH_ERR, wc::RECV)) {}
//! }
//! ```
//!
//! A client's SGEs cannot be kept beyond its call:
//!
//! ```compile_fail,E0521
//! # use kernel::prelude::*;
//! # use rdma::wr::{Producer, RecvList};
//! fn post(shadow: &mut Producer<()>, requests: &mut RecvList<'_>) -> Result {
//!     let mut kept = None;
//!     requests.post(shadow, |_, sges| Ok(kept = Some(sges)))
//! }
//! ```

pub(crate) mod list;
pub(crate) mod pool;
pub(crate) mod recv;
pub(crate) mod send;
pub(crate) mod shadow;

pub use list::Sge;
pub use pool::{Pool, SrqQp};
pub use recv::RecvList;
pub use send::{Operation, Remote, SendList, SendWr};
pub use shadow::{Consumer, Producer};
