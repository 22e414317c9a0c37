// SPDX-License-Identifier: GPL-2.0

//! The work requests of kernel clients.
//!
//! A client's id for a request is usually a pointer, which it follows when the request completes.
//! So the driver never sees it. Each accepted request is entered in a journal under a [`Ticket`],
//! a plain number that the driver may keep anywhere, even in the adapter. A completion is made from
//! a ticket, and a wrong or repeated ticket makes none.
//!
//! A QP's queues complete in order, and use [`Posting`] and [`Pending`]. An SRQ does not, and uses
//! a [`Pool`].
//!
//! The journals use `core`'s atomics, because each access to the kernel's is a function call.
//!
//! # Examples
//!
//! A device without a wire takes receives, and flushes them when it is polled:
//!
//! ```
//! use kernel::prelude::*;
//! use rdma::wc::{self, Completion, Completions, Status};
//! use rdma::wr::{Pending, Posting, ReceiveList};
//!
//! fn post(journal: &mut Posting, requests: &mut ReceiveList<'_>) -> Result {
//!     requests.post(journal, |_ticket, buffers| match buffers.len() {
//!         0..=4 => Ok(()),
//!         _ => Err(EINVAL),
//!     })
//! }
//!
//! fn poll(journal: &Pending, completions: &mut Completions<'_>) {
//!     let flushed = || Completion::bare(Status::FLUSHED, wc::RECEIVE);
//!     while let Some(ticket) = journal.oldest() {
//!         if !completions.complete(journal, ticket, flushed()) {
//!             break;
//!         }
//!     }
//! }
//! ```
//!
//! A client's buffer list cannot be kept beyond its call:
//!
//! ```compile_fail,E0521
//! # use kernel::prelude::*;
//! # use rdma::wr::{Posting, ReceiveList};
//! fn post(journal: &mut Posting, requests: &mut ReceiveList<'_>) -> Result {
//!     let mut kept = None;
//!     requests.post(journal, |_ticket, buffers| Ok(kept = Some(buffers)))
//! }
//! ```

mod journal;
mod lone;
mod pool;
mod receive;
mod send;

pub(crate) use journal::journal;
pub use journal::{Pending, Posting};
pub use lone::Lone;
pub use pool::{Pool, Receiver};
pub use receive::ReceiveList;
pub use send::{Operation, Remote, Send, SendList};

use kernel::prelude::*;

/// What the driver calls a request. A QP's queue numbers its requests from 1.
pub type Ticket = u64;

/// A buffer of a request.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sge {
    /// Its address under `key`.
    pub address: u64,
    /// Its length in bytes.
    pub length: u32,
    /// The local key of its region.
    pub key: u32,
}

impl Sge {
    /// Takes length and key in one load. Most adapters want them in one word again.
    ///
    /// # Safety
    ///
    /// `sge` must be valid for a read.
    #[inline(always)]
    unsafe fn read(sge: *const raw::ib_sge) -> Self {
        // SAFETY: By the safety requirement, and it is three integers in two aligned words.
        let [address, rest] = unsafe { sge.cast::<[u64; 2]>().read() };
        let (low, high) = (rest as u32, (rest >> u32::BITS) as u32);
        let (length, key) = match cfg!(target_endian = "little") {
            true => (low, high),
            false => (high, low),
        };
        Self {
            address,
            length,
            key,
        }
    }
}

static_assert!(size_of::<Sge>() == size_of::<raw::ib_sge>());

/// # Safety
///
/// `list` must point to `count` buffers that do not change during `'a`, if `count` is positive.
#[inline]
unsafe fn sges<'a>(list: *const raw::ib_sge, count: c_int) -> Result<&'a [Sge]> {
    match count {
        // SAFETY: By the safety requirement, and `Sge` has the layout of `ib_sge`.
        1.. => Ok(unsafe { core::slice::from_raw_parts(list.cast(), count as usize) }),
        0 => Ok(&[]),
        _ => Err(EINVAL),
    }
}

/// Tells a client how posting ended, given the first request that was not posted.
///
/// # Safety
///
/// `refused` must be valid for a write.
#[inline]
unsafe fn finish<W>(result: Result, rest: *const W, refused: *mut *const W) -> c_int {
    if rest.is_null() {
        return 0;
    }
    // SAFETY: By the safety requirement.
    unsafe { refused.write(rest) };
    result.err().unwrap_or(EINVAL).to_errno()
}

/// A number that no other live queue has.
#[inline]
pub(crate) fn send_queue(qp: *mut raw::ib_qp) -> usize {
    qp.addr() | 1
}

/// A number that no other live queue has.
#[inline]
pub(crate) fn receive_queue(qp: *mut raw::ib_qp) -> usize {
    qp.addr()
}
