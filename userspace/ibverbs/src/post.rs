// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting work requests: what a provider's queues offer, and the ways in which programs reach them.

pub(crate) mod builder;
mod lane;
mod receive;
mod request;
mod send;

use core::ffi::c_int;

use hsi::{Atomic, Binding, Operation, Remote, Request, Sge, Transfer, Transfers};
use hsi::{LaneRing, Ledger, Slot};

pub use self::lane::SendRing;
use crate::{Errno, Provider, Result};

/// The provider's send queue. Its methods are called under the queue's lock.
///
/// Those that post stage one request, or fail and leave the queue as it was.
pub trait SendQueue: Send + 'static {
    /// Its ring and its ledger, for the calls that write a request in place.
    fn parts(&mut self) -> (&mut hsi::SendQueue<impl LaneRing>, &Ledger<Vec<Slot>>);
    /// Whether the QP's state allows posting.
    fn is_open(&self) -> bool;
    /// Stages a request if that is quickly done and the queue is open, and returns whether it did.
    fn transfer_one(&mut self, transfer: impl FnOnce() -> Transfer) -> bool;
    /// Stages requests of a list for as long as that is quickly done.
    fn transfer_run(&mut self, list: &mut impl Transfers);
    /// Stages a send, a write or a read.
    fn transfer(
        &mut self,
        request: Request,
        operation: Operation,
        sges: impl ExactSizeIterator<Item = Sge> + Clone,
    ) -> Result;
    /// Stages a send or a write of inline data.
    fn inline(&mut self, request: Request, operation: Operation, data: &[u8]) -> Result;
    /// Stages a send or a write of inline data in pieces.
    fn inline_list<'a>(
        &mut self,
        request: Request,
        operation: Operation,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result;
    /// Stages an atomic operation.
    fn atomic(
        &mut self,
        request: Request,
        atomic: Atomic,
        target: Remote,
        sges: impl Iterator<Item = Sge>,
    ) -> Result;
    /// Stages the invalidation of a local key.
    fn invalidate(&mut self, request: Request, key: u32) -> Result;
    /// Stages the bind of a type 2 window.
    fn bind(&mut self, request: Request, binding: Binding) -> Result;
    /// Hands the staged requests to the adapter.
    fn commit(&mut self);
}

/// The provider's receive queue, shared or not. It is used as a [`SendQueue`] is.
pub trait ReceiveQueue: Send + 'static {
    /// Whether the QP's state allows posting.
    fn is_open(&self) -> bool;
    /// Stages and commits a receive into one buffer, if that is quickly done and the queue is open.
    fn post_one(&mut self, id: impl FnOnce() -> u64, sge: impl FnOnce() -> Sge) -> bool;
    /// Stages a receive.
    fn post(&mut self, id: u64, sges: impl ExactSizeIterator<Item = Sge>) -> Result;
    /// Hands the staged requests to the adapter.
    fn commit(&mut self);
}

pub(crate) fn install<P: Provider>(operations: &mut sys::verbs_context_ops) {
    operations.post_send = Some(send::post_send::<P>);
    operations.post_recv = Some(receive::post_recv::<P>);
    operations.post_srq_recv = Some(receive::post_srq_recv::<P>);
}

/// Refuses a send to a queue that is not open.
#[cold]
fn not_ready_to_send() -> Errno {
    let reason = "a QP takes sends only from RTS on, and an XRC receiver takes none";
    crate::log::refused(Errno::INVALID, format_args!("{reason}"))
}

/// Points `bad` at the request that was refused.
///
/// # Safety
///
/// `bad` must be null or writable.
#[inline(always)]
pub(crate) unsafe fn refuse<T>(wr: *mut T, bad: *mut *mut T, error: Errno) -> c_int {
    if !bad.is_null() {
        // SAFETY: The caller's promise.
        unsafe { bad.write(wr) };
    }
    error.number()
}
