// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The host-firmware interface of FastLinQ RDMA adapters: the one implementation of the data path
//! that the kernel driver and the libibverbs provider share, and the ABI between those two.
//!
//! The crate owns no memory, takes no lock and touches no register. The caller lends it rings
//! ([`WorkRing`], [`CqRing`]) and writes the doorbell values that it returns.
//!
//! # A request's way
//!
//! 1. Under the queue's lock, [`SendQueue`], [`ReceiveQueue`] or [`SharedReceiveQueue`] writes its WQE.
//! 2. The caller keeps the resulting [`WqeInfo`], with the `wr_id`, in the queue's *shadow ring*, and
//!    rings one doorbell for the whole list.
//! 3. Firmware writes a CQE with the QP's [`Handle`], which leads through the CQ's [`Queues`] to the
//!    other end of that shadow ring, a [`WorkQueue`].
//! 4. Under the CQ's lock, [`CompletionQueue::poll`] works out which requests the CQE covers, and has
//!    the caller's [`Completions`] retire and report them.
//!
//! So posting and polling need no common lock. Nothing that firmware writes is used as a pointer or
//! an unchecked index.
//!
//! ```
//! use hsi::{Protocol, SendOptions, SendQueue, Sge, Shape, Transfer, WorkRing};
//!
//! struct Ring(Vec<u8>);
//!
//! impl WorkRing for Ring {
//!     fn bytes(&self) -> usize {
//!         self.0.len()
//!     }
//!     fn contiguous(&mut self, offset: usize) -> &mut [u8] {
//!         self.0.get_mut(offset..).unwrap_or_default()
//!     }
//! }
//!
//! let shape = Shape::send(16, 1, 0).ok_or(hsi::PostError::Invalid)?;
//! let mut queue = SendQueue::new(Ring(vec![0; shape.ring_bytes(4096)]), 7, false, Protocol::Roce);
//! let mut shadow = Vec::new();
//!
//! let options = SendOptions { flags: hsi::SEND_SIGNALED, xrc_srq: 0 };
//! let data = Sge { addr: 0x1000, length: 64, lkey: 0x100 };
//! let wqe = queue.post(|| shadow.first().copied(), options, Transfer::send(), [data].into_iter())?;
//! shadow.push(wqe);
//! assert_eq!(queue.commit(1), 0x0001_0007);
//! # Ok::<(), hsi::PostError>(())
//! ```

#![cfg_attr(not(MODULE), no_std)] // Kbuild sets the attribute itself.
#![forbid(unsafe_code)]
#![warn(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

pub mod abi;
mod completion;
mod cq;
mod cqe;
pub mod doorbell;
pub mod limits;
mod overrun;
mod producer;
mod protocol;
mod push;
mod receive;
mod ring;
mod send;
mod shape;
mod table;
mod wqe;

pub use completion::{Completion, Opcode, Status, WC_WITH_IMM, WC_WITH_INV};
pub use cq::{
    Attached, CompletionQueue, Completions, CqHost, ErrorScan, FailedQueue, Fault, Queues,
    WorkQueue,
};
pub use cqe::{QueueKind, TAIL_WORD, TOGGLE_BIT};
pub use overrun::{max_overrun_cqe, Demand, Reservations, DEFAULT_OVERRUN_CQE};
pub use producer::{PostError, WqeInfo};
pub use protocol::Protocol;
pub use push::{PushPolicy, PushWindow};
pub use receive::{ReceiveQueue, SharedReceiveQueue};
pub use ring::{CqRing, Cqe, WorkRing, CQE_BYTES, ELEMENT_BYTES};
pub use send::{SendOptions, SendQueue};
pub use shape::{CqShape, Shape};
pub use table::{Entry, Handle, Key, Table};
pub use wqe::{
    Command, KeyRange, Remote, Sge, Transfer, SEND_FENCE, SEND_SIGNALED, SEND_SOLICITED,
};
