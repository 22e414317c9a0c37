// SPDX-License-Identifier: GPL-2.0

//! Writing a device driver on the kernel's RDMA core.
//!
//! A driver implements [`Driver`] for its per-device data, and names there one type for each verbs
//! object. Each of those implements the `Operations` trait of its module, and leaves out the verbs
//! that it does not have; [`Unsupported`] leaves out a whole object. A [`Registration`] then
//! makes the device known to kernel clients and to programs.
//!
//! # Objects
//!
//! The core allocates an object and fills in its header. The driver's `create` returns its own
//! part, which is stored behind that header and dropped when the object is destroyed. So:
//!
//! - A failed `create` is undone by dropping its locals. That includes a failure to send the
//!   response to the program, which is why that comes last.
//! - Destroying cannot fail, as the core often frees the object whatever the driver says.
//! - Calls on one object can overlap, so all methods take `&self`.
//! - An object can outlive those that it was made from: a kernel client may free a PD before its
//!   QPs. It is lent them only during `create`, and shares what it needs through an `Arc`.
//!
//! Interrupts reach the client of a CQ or an SRQ through a [`Handle`]. A QP's handler may sleep, so
//! work items reach it through a [`qp::EventHandler`]. Both stop working when the object is
//! destroyed.
//!
//! An iWARP device also makes its own connections: see [`iw`].
//!
//! # Contexts
//!
//! Posting, polling, arming, mapping a fast-registration MR and all that concerns address handles
//! may be called with interrupts off. All else may sleep. See
//! `Documentation/infiniband/core_locking.rst`.
//!
//! # What is trusted
//!
//! Kernel clients use the ids of their work requests as pointers. [`wr`] makes sure that each id
//! comes back at most once, only to its owner, in the order of its queue, with its own opcode, and
//! for a receive that has buffers, with a length that they hold.
//!
//! What the adapter does is the driver's word, as all DMA is: what it has done to buffers and keys,
//! that it has finished with a request, and that it has finished with a QP after
//! [`qp::Event::LastWqeReached`] and the completions before that.
//!
//! # Examples
//!
//! `samples/rdma_null` is a whole driver without hardware.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

#![cfg_attr(doctest, no_std)] // rustdoc does not take it from Kbuild.

mod access;
pub mod ah;
mod counter;
pub mod cq;
mod details;
pub mod device;
mod handle;
pub mod iw;
pub mod mmap;
pub mod mr;
pub mod mw;
mod object;
pub mod pd;
pub mod port;
pub mod qp;
mod registration;
pub mod srq;
mod sysfs;
mod traffic;
pub mod ucontext;
mod udata;
pub mod umem;
mod unsupported;
pub mod wc;
pub mod wr;
pub mod xrcd;

pub use access::{Access, Permission};
pub use counter::Counter;
pub use details::Details;
pub use device::{Device, Driver};
pub use handle::Handle;
pub use registration::Registration;
pub use traffic::Traffic;
pub use udata::{Caller, Udata};
pub use unsupported::Unsupported;
