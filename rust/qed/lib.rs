// SPDX-License-Identifier: GPL-2.0

//! The RDMA half of a FastLinQ adapter, as the qed and qede modules offer it.
//!
//! qede owns the PCI function and offers each RDMA-capable [`Adapter`] to one registered
//! [`Driver`]. Starting the adapter gives a [`Function`], from which all else is made.
//!
//! Every firmware object is a type whose destructor destroys it. Creating, modifying and dropping
//! one sends a ramrod (a firmware command) and sleeps. An object owns the memory that firmware was
//! told about, and if firmware does not confirm the object's end, that memory is never freed: see
//! [`Callbacks::leaked`].
//!
//! Firmware names objects by 64-bit handles that their creator chose. They are passed through
//! untouched, and may be stale or wrong.
//!
//! As with [`kernel::dma`], the addresses that a driver gives to the device are trusted.
//!
//! Every workaround for a behaviour of qed or qede is in the private module `quirks`.
//!
//! # Examples
//!
//! ```
//! use kernel::{prelude::*, sync::Arc};
//!
//! struct Quiet;
//!
//! impl qed::Callbacks for Quiet {
//!     fn completion(&self, _vector: u8, _handle: u64) {}
//!     fn event(&self, _event: qed::Event) {}
//!     fn leaked(&self, _object: &'static str, _error: Error) {}
//! }
//!
//! struct MyDriver(qed::Pd);
//!
//! impl qed::Driver for MyDriver {
//!     const NAME: &'static CStr = c"my_driver";
//!
//!     fn add(mut adapter: qed::Adapter<'_>) -> Result<Option<Self>> {
//!         let function = adapter.start(Arc::new(Quiet, GFP_KERNEL)?)?;
//!         Ok(Some(Self(qed::Pd::new(&function)?)))
//!     }
//!
//!     fn failed(_device: &kernel::device::Device, _error: Error) {}
//!
//!     fn is_in_use(&self) -> bool {
//!         false
//!     }
//!
//!     fn stays_away(_device: &kernel::device::Device) {}
//!
//!     fn notify(&self, _change: qed::NetdevEvent) {}
//! }
//! ```
//!
//! C headers: [`include/linux/qed/`](srctree/include/linux/qed/)

#![cfg_attr(doctest, no_std)] // rustdoc does not take it from Kbuild.

#[macro_use]
mod ops;

mod adapter;
mod cnq;
mod cq;
mod dev;
mod domain;
mod doorbell;
mod driver;
mod event;
mod function;
mod fw_memory;
mod id;
pub mod iwarp;
mod leaked_ids;
pub mod ll2;
pub mod mr;
mod pbl;
pub mod qp;
mod qp_attr;
mod quirks;
mod ring;
pub mod srq;
mod trace;

pub use adapter::Adapter;
pub use cq::{Cq, CqParams};
pub use domain::{Pd, Xrcd};
pub use doorbell::{Doorbell, DoorbellValue, Dpi, FixedDoorbell, UserDbRecord};
pub use driver::{Driver, Registration};
pub use event::{Callbacks, Event, NetdevEvent, QpEvent};
pub use function::{DeviceAttr, Function, MacCounters, PortAttr};
pub use id::{CqId, PdId, XrcdId};
pub use pbl::{Pbl, PAGE_SIZE};
pub use ring::{Ring, RingEntry, RingPages, WorkRing};
