// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A safe API for writing a libibverbs provider. All of the provider's `unsafe` is here.
//!
//! A provider implements [`Provider`] and names it in [`provider!`]. This crate gives libibverbs
//! the C entry points, owns the objects' memory and locks, decodes work requests, and does by
//! itself the verbs that need nothing but a kernel command.
//!
//! # What is trusted
//!
//! Each `unsafe extern "C"` function relies on *the verbs contract*, which libibverbs and the program
//! uphold as they do for a provider in C:
//!
//! - Pointers are valid during the call, as the verb's manual page says.
//! - An object is *live*: this provider made it, it has not been destroyed, and its context is open.
//! - The calls between `ibv_wr_start` or `ibv_start_poll` and the matching end come from the thread
//!   that started that critical section, or from one that it has handed the section to. After such
//!   a hand-over, the first thread calls no verb on that object until the section has ended.
//! - Calls on the objects of a thread domain do not overlap, nor do polls of a single-threaded CQ.
//! - The callbacks of a parent domain work from any thread, until it is deallocated. They call no verb
//!   on a queue.
//! - No thread changes the environment while another is in a verb.
//!
//! What the adapter does with the addresses in a work request is the program's business. The provider
//! is trusted with DMA: the ring addresses in the requests that it executes are those of its own
//! [`Buffer`]s, each in its proper role and kept for as long as the kernel's object. What it puts
//! into completions goes to the program unchecked.

#![warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used)]

#[macro_use]
mod log;

pub mod barrier;
mod command;
mod context;
mod cq;
mod device;
mod domain;
mod environment;
mod error;
mod fatal;
mod lock;
mod memory;
mod mr;
mod object;
mod poll;
mod post;
mod qp;
mod release;
pub mod shadow;
mod srq;
mod sync;

pub use context::{DeviceAttributes, Open, ATOMIC_NONE};
pub use cq::{Cq, CreateCq};
#[doc(hidden)]
pub use device::register;
pub use domain::Domain;
pub use environment::{lockable_bytes, variable};
pub use error::{push_reserved, Errno, Result};
pub use lock::Control;
use lock::Lock;
pub use log::{c_string, log_error};
pub use memory::{page_bytes, Buffer, DeviceFile, Mapping, Register, SharedBuffer};
pub use object::Arc;
pub use poll::{CompletionQueue, Completions, WorkCompletion};
pub use post::{opcode, Atomic, Bind, Payload, ReceiveQueue, Remote, SendQueue, SendWr, Sge};
pub use qp::{CreateQp, Modification, Qp, QpCap, QpKind, QpParts, QpProbe, QpState};
pub use srq::{CreateSrq, Srq};
/// For counts that the data path shares without a lock. The model tests get loom's.
pub use sync::atomic::AtomicU32;

/// A provider for RDMA adapters, as the type of its open context.
///
/// Each `create` method gets a command, which it must execute once. If it fails after that, the
/// kernel's object is destroyed again.
pub trait Provider: Sized + Send + Sync + 'static {
    /// The name in libibverbs' list of providers.
    const NAME: &'static core::ffi::CStr;
    /// The kernel driver's `enum rdma_driver_id`.
    const DRIVER_ID: u32;
    /// The kernel driver's ABI version.
    const ABI_VERSION: u32;
    /// The adapters' PCI vendor and devices, for where netlink does not tell the driver's id.
    const PCI_IDS: (u16, &'static [u16]);

    /// What is under a CQ's lock.
    type Cq: CompletionQueue;
    /// What a QP has besides its queues.
    type Qp: Send + Sync;
    /// What is under a QP's send lock.
    type Sq: SendQueue;
    /// What is under a QP's receive lock.
    type Rq: ReceiveQueue;
    /// What is under an SRQ's lock.
    type Srq: ReceiveQueue;
    /// What an SRQ has besides that. Its QPs can reach it from any thread.
    type SrqData: Send + Sync;

    /// Logs why this crate makes a verb fail with `error`.
    fn refused(error: Errno, reason: core::fmt::Arguments<'_>);

    /// Opens a context.
    fn open(command: &mut Open<'_>) -> Result<Self>;

    /// Corrects what the kernel says of the device. `firmware` is the version as a number.
    fn describe(&self, attributes: &mut DeviceAttributes, firmware: u64);

    /// Whether sends and writes can carry an immediate.
    fn has_immediates(&self) -> bool;

    /// Creates a CQ. Also returns the ring that [`CompletionQueue::next_owner_word`] refers to.
    fn create_cq(&self, command: &mut CreateCq<'_>) -> Result<(Self::Cq, SharedBuffer)>;

    /// Creates a QP.
    fn create_qp(&self, command: &mut CreateQp<'_, Self>) -> Result<QpParts<Self>>;

    /// Follows a modification that the kernel has made. Calls for one QP do not overlap.
    fn qp_modified(&self, qp: &Qp<Self>, change: Modification, control: &mut Control);

    /// Follows the kernel's destruction of a QP.
    fn qp_destroyed(qp: &Qp<Self>);

    /// Creates an SRQ. Also returns its number.
    fn create_srq(
        &self,
        command: &mut CreateSrq<'_, Self>,
    ) -> Result<(Self::Srq, Self::SrqData, u32)>;

    /// Follows the kernel's destruction of an SRQ. Another thread may have been given its number already.
    fn srq_destroyed(srq: &Self::SrqData);
}

/// Registers a [`Provider`] with libibverbs when the library is loaded.
#[macro_export]
macro_rules! provider {
    ($provider:ty) => {
        #[used]
        #[link_section = ".init_array"]
        static REGISTER: unsafe extern "C" fn() = $crate::register::<$provider>;
    };
}
