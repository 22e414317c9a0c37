// SPDX-License-Identifier: GPL-2.0

//! Making iWARP connections.
//!
//! Firmware runs TCP and the MPA handshake. qed has an *endpoint* for each connection, and reports
//! what happens to it from its tasklet. An endpoint starts with [`Qp::connect`], or with a SYN for a
//! [`Listener`]. The latter becomes a [`Request`], which waits for [`Qp::accept`] or for
//! [`Function::reject`].
//!
//! A QP has one connection in its life. Nothing can cancel a handshake, or turn an orderly close into
//! an abort: they end when the peer answers or firmware gives up.
//!
//! [`Qp::connect`]: crate::qp::Qp::connect
//! [`Qp::accept`]: crate::qp::Qp::accept
//! [`Function::reject`]: crate::Function::reject

mod cm_info;
pub(crate) mod endpoint;
pub(crate) mod event;
mod listener;
pub(crate) mod qp;
pub(crate) mod requests;

pub use event::{ConnectionEvent, Params, Request, RequestId};
pub use listener::Listener;
pub use qp::{Path, MAX_RQ_PAGES, MAX_SQ_PAGES, PATIENCE};
