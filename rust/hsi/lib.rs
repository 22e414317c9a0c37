// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The host-firmware interface of FastLinQ RDMA adapters: the one implementation of the data path
//! that the kernel driver and the libibverbs provider share, and the ABI between those two.
//!
//! The crate owns no memory, takes no lock and touches no register. The caller lends it rings
//! ([`WorkRing`], [`CqRing`]) and writes the doorbell values that it returns.
//!
//! A work queue has two halves, so that posting and polling need no common lock:
//!
//! - The producer ([`SendQueue`], [`ReceiveQueue`], [`SharedQueue`]) sits under the queue's lock.
//!   Requests are staged one by one, and `commit` hands them all to firmware with one doorbell.
//! - The [`Ledger`] (or [`SharedLedger`]) remembers what is outstanding. It is shared: the
//!   producer adds to it, and the [`CompletionQueue`] retires from it under the CQ's lock.
//!
//! Firmware names a QP in each CQE by a [`Handle`], which leads through the CQ's [`Table`] to the
//! QP's ledgers. Nothing that firmware writes is used as a pointer or an unchecked index.
//!
//! ```
//! use hsi::{Element, Ledger, Operation, Request, SendQueue, Sge, Shape, Slot, WorkRing};
//! use std::cell::Cell;
//!
//! struct Ring(Vec<Cell<Element>>);
//!
//! impl WorkRing for Ring {
//!     fn elements(&self) -> usize {
//!         self.0.len()
//!     }
//!     fn read(&self, index: usize) -> Element {
//!         self.0[index].get()
//!     }
//!     fn write(&self, index: usize, element: Element) {
//!         self.0[index].set(element)
//!     }
//! }
//!
//! let shape = Shape::send(16, 1, 0).ok_or(hsi::PostError::Invalid)?;
//! let ring = Ring(vec![Cell::default(); shape.ring_bytes(4096) / hsi::ELEMENT_BYTES]);
//! let ledger = Ledger::new((0..shape.slots()).map(|_| Slot::new()).collect::<Vec<_>>());
//! let mut queue = SendQueue::new(ring, shape, 7, false);
//!
//! let request = Request { id: 1, flags: hsi::SEND_SIGNALED, xrc_srq: 0 };
//! let data = Sge { address: 0x1000, length: 64, key: 0x100 };
//! queue.transfer(&ledger, request, Operation::send(), [data].into_iter())?;
//! assert_eq!(queue.commit(&ledger), Some(0x0001_0007));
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
mod counted;
mod cq;
mod cqe;
pub mod doorbell;
mod ledger;
pub mod limits;
mod overrun;
mod producer;
mod push;
mod receive;
mod ring;
mod send;
mod shape;
mod shared;
mod table;
mod wqe;

// The provider's model tests run on atomics that loom can reorder.
#[cfg(not(loom))]
use core::sync::atomic;
#[cfg(loom)]
use loom::sync::atomic;

pub use completion::{Completion, Opcode, Status, WC_WITH_IMMEDIATE, WC_WITH_INVALIDATE};
pub use counted::{CountedQueue, RingWriter};
pub use cq::{
    CompletionQueue, Direction, ErrorScan, FailedQueue, Fault, NewestEntry, Owner, Owners,
};
pub use cqe::TOGGLE_BYTE;
pub use ledger::{Ledger, Slot};
pub use overrun::{max_overrun_cqe, Reservations, DEFAULT_OVERRUN_CQE};
pub use producer::PostError;
pub use push::{PushPolicy, PushWindow};
pub use receive::ReceiveQueue;
pub use ring::{CqRing, Element, WorkRing, CQE_BYTES, ELEMENT_BYTES};
pub use send::{LaneRing, Place, SendQueue, Transfer, Transfers, LANE_ELEMENTS};
pub use shape::{CqShape, Shape};
pub use shared::{SharedLedger, SharedQueue};
pub use table::{Entry, Handle, Key, Table};
pub use wqe::{
    Access, Atomic, Binding, Operation, Registration, Remote, Request, Sge, SEND_FENCE,
    SEND_SIGNALED, SEND_SOLICITED,
};
