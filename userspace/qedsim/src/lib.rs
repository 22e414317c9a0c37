// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An emulated QLogic FastLinQ adapter, on which Linux's unmodified qed, qede and qedr run.
//!
//! This library does no I/O. Its user gives an [`Adapter`] the guest's [`Memory`], forwards the
//! guest's accesses and the wire's frames, sets the clock, calls [`Adapter::run`], and collects
//! interrupts, frames and [`Violation`]s.
//!
//! | Module | Job |
//! |---|---|
//! | `formats` | The firmware interface, checked against the kernel's headers |
//! | `chip` | PCI, registers, interrupts, the management CPU and the slow path |
//! | `net` | The port, frames, RoCE packets, TCP and iWARP's headers, and the Ethernet and LL2 queues |
//! | `rdma::queues` | Work and completion queues in guest memory |
//! | `rdma::transport` | RoCE's reliable connected protocol |
//! | `rdma::iwarp` | iWARP's connections and RDMAP streams |

#![forbid(unsafe_code)]

mod adapter;
mod bus;
mod chip;
mod config;
mod faults;
mod formats;
mod net;
mod rdma;
mod ring;
#[cfg(any(test, fuzzing))]
#[cfg_attr(not(test), allow(unused))] // The fuzz targets use the tests' driver, and no test.
mod tests;

pub use adapter::{Adapter, Region};
pub use bus::{Memory, Stats, Unmapped, Violation};
pub use chip::pci::VECTORS;
pub use config::{Config, CqOverflow, Impairments};
pub use faults::Fault;
#[cfg(any(test, fuzzing))]
pub use tests::fuzz;
