// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting work requests: what a provider's queues offer, and the verbs that take a list.

pub(crate) mod builder;
mod request;

use core::ffi::c_int;

pub use self::request::{opcode, Atomic, Bind, Payload, Remote, SendWr, Sge};
use crate::log::refused;
use crate::qp::{has_failed_unnoticed, QpObject};
use crate::srq::SrqObject;
use crate::{Errno, Lock, Provider, Result};

/// The provider's send queue. Its methods are called under the queue's lock.
pub trait SendQueue: Send + 'static {
    /// Whether the QP's state allows posting.
    fn is_open(&self) -> bool;

    /// Stages a request, or fails and leaves the queue as it was. Both `ibv_post_send` and the
    /// `ibv_wr_*` calls lead here.
    fn post(&mut self, wr: SendWr<'_>, payload: impl Payload) -> Result;

    /// Names the remote SRQ of the request that was staged last, on an XRC QP.
    fn set_xrc_srq(&mut self, number: u32);

    /// Hands the staged requests to the adapter.
    fn commit(&mut self);

    /// Forgets the staged requests.
    fn abort(&mut self);
}

/// The provider's receive queue, shared or not. It is used as a [`SendQueue`] is.
pub trait ReceiveQueue: Send + 'static {
    /// Whether the QP's state allows posting.
    fn is_open(&self) -> bool;

    /// Stages a receive.
    fn post(&mut self, wr_id: u64, sges: &[Sge]) -> Result;

    /// Hands the staged requests to the adapter.
    fn commit(&mut self);
}

pub(crate) fn install<P: Provider>(operations: &mut sys::verbs_context_ops) {
    operations.post_send = Some(post_send::<P>);
    operations.post_recv = Some(post_recv::<P>);
    operations.post_srq_recv = Some(post_srq_recv::<P>);
}

/// Points `bad` at the request that was refused.
///
/// # Safety
///
/// `bad` must be null or writable.
#[cold]
pub(crate) unsafe fn refuse<T>(wr: *mut T, bad: *mut *mut T, error: Errno) -> c_int {
    if !bad.is_null() {
        // SAFETY: It is not null, so the caller has promised that it is writable.
        unsafe { bad.write(wr) };
    }
    error.number()
}

#[cold]
fn not_ready_to_send() -> Errno {
    refused(
        Errno::INVALID,
        format_args!("a QP takes sends only from RTS on, and an XRC receiver takes none"),
    )
}

#[cold]
fn not_ready_to_receive() -> Errno {
    let reason =
        "a QP takes receives only from INIT on, and only if it has a receive queue of its own";
    refused(Errno::INVALID, format_args!("{reason}"))
}

unsafe extern "C" fn post_send<P: Provider>(
    header: *mut sys::ibv_qp,
    mut wr: *mut sys::ibv_send_wr,
    bad: *mut *mut sys::ibv_send_wr,
) -> c_int {
    // SAFETY: By the verbs contract the QP is a live one of `P`, the list is valid until we return, and
    // `bad` is writable. The program calls from outside the queue, so no reference to it exists.
    unsafe {
        let qp = QpObject::<P>::of(header);
        let is_xrc = qp.kind.is_xrc_send();
        let posted = qp.send.locked(|queue| {
            let Some(queue) = queue else { return None };
            if !queue.is_open() {
                return None;
            }
            let mut code = 0;
            while !wr.is_null() {
                let request = SendWr::from_raw(wr, is_xrc);
                if let Err(error) = queue.post(request, request::ListWr(request)) {
                    code = refuse(wr, bad, error);
                    break;
                }
                wr = (*wr).next;
            }
            queue.commit();
            Some(code)
        });
        posted.unwrap_or_else(|| post_to_closed::<P>(header, wr, bad))
    }
}

/// # Safety
/// The arguments must be valid for `ibv_post_send`, and the calling thread must have no reference to
/// the QP's queues.
#[cold]
unsafe fn post_to_closed<P: Provider>(
    header: *mut sys::ibv_qp,
    wr: *mut sys::ibv_send_wr,
    bad: *mut *mut sys::ibv_send_wr,
) -> c_int {
    // SAFETY: The caller passes on the program's arguments, which are valid by the verbs contract.
    // It has released the queue's lock, so this thread has no reference to the queue.
    unsafe {
        match has_failed_unnoticed::<P>(header) {
            true => post_send::<P>(header, wr, bad),
            false => refuse(wr, bad, not_ready_to_send()),
        }
    }
}

/// # Safety
///
/// The list and `bad` must be valid under the verbs contract, and the calling thread must have no
/// reference to the queue.
#[inline]
unsafe fn post_receives<Q: ReceiveQueue>(
    lock: &Lock<Option<Q>>,
    mut wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The caller promises that this thread has no reference to the queue, that `bad` is
    // writable, and that each request and its SGEs stay readable until we return.
    unsafe {
        lock.locked(|queue| {
            let Some(queue) = queue else {
                return refuse(wr, bad, not_ready_to_receive());
            };
            if !queue.is_open() {
                return refuse(wr, bad, not_ready_to_receive());
            }
            let mut code = 0;
            while let Some(request) = wr.as_ref() {
                let sges = request::sges(request.sg_list, request.num_sge);
                if let Err(error) = sges.and_then(|sges| queue.post(request.wr_id, sges)) {
                    code = refuse(wr, bad, error);
                    break;
                }
                wr = request.next;
            }
            queue.commit();
            code
        })
    }
}

unsafe extern "C" fn post_recv<P: Provider>(
    qp: *mut sys::ibv_qp,
    wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: By the verbs contract the QP is a live one of `P`, and the list and `bad` are
    // valid. No queue calls the program, so this thread has no reference to one.
    unsafe { post_receives(&QpObject::<P>::of(qp).receive, wr, bad) }
}

unsafe extern "C" fn post_srq_recv<P: Provider>(
    srq: *mut sys::ibv_srq,
    wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: By the verbs contract the SRQ is a live one of `P`, and the list and `bad` are
    // valid. No queue calls the program, so this thread has no reference to one.
    unsafe { post_receives(&SrqObject::<P>::of(srq).queue, wr, bad) }
}
