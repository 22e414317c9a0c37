// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibv_post_send`.

use core::ffi::c_int;
use core::slice;

use hsi::limits::MAX_INLINE;

use super::request::{run, SendWr, READ, SEND, WRITE};
use super::{not_ready_to_send, refuse};
use crate::qp::{has_failed_unnoticed, QpObject};
use crate::{Provider, SendQueue};

type Bad = *mut *mut sys::ibv_send_wr;

/// Sorts out a single request of a common kind. The calls are tail calls to functions that each do
/// one thing, and so have registers enough.
pub(super) unsafe extern "C" fn post_send<P: Provider>(
    header: *mut sys::ibv_qp,
    wr: *mut sys::ibv_send_wr,
    bad: Bad,
) -> c_int {
    // SAFETY: The verbs contract. Each callee gets the lock and the kind of request that it needs.
    unsafe {
        let qp = QpObject::<P>::of(header);
        if wr.is_null()
            || !(*wr).next.is_null()
            || (*wr).num_sge != 1
            || qp.xrc
            || !qp.send.try_acquire()
        {
            return lock_and_send(qp, wr, bad);
        }
        match ((*wr).send_flags < sys::IBV_SEND_INLINE, (*wr).opcode) {
            (true, WRITE) => send_one::<P, WRITE>(qp, wr, bad),
            (true, SEND) => send_one::<P, SEND>(qp, wr, bad),
            (true, READ) => send_one::<P, READ>(qp, wr, bad),
            (false, WRITE) => send_inline::<P, WRITE>(qp, wr, bad),
            (false, SEND) => send_inline::<P, SEND>(qp, wr, bad),
            _ => send_list(qp, wr, bad),
        }
    }
}

/// # Safety
///
/// As for [`send_list`]. The QP must have a send queue, and the list be one request as
/// [`SendWr::transfer`] needs it.
#[inline(never)]
unsafe extern "C" fn send_one<P: Provider, const OPCODE: u32>(
    qp: &QpObject<P>,
    wr: *mut sys::ibv_send_wr,
    bad: Bad,
) -> c_int {
    // SAFETY: The caller's promise.
    unsafe {
        if qp
            .send
            .held()
            .as_mut()
            .unwrap_unchecked()
            .transfer_one(|| SendWr(wr).transfer(OPCODE))
        {
            commit(qp)
        } else {
            send_list(qp, wr, bad)
        }
    }
}

/// # Safety
///
/// As for [`send_one`].
#[inline(never)]
unsafe extern "C" fn send_inline<P: Provider, const OPCODE: u32>(
    qp: &QpObject<P>,
    wr: *mut sys::ibv_send_wr,
    bad: Bad,
) -> c_int {
    // SAFETY: The caller's promise, which covers inline data that is within the limit.
    unsafe {
        let queue = qp.send.held().as_mut().unwrap_unchecked();
        let (request, operation, sge) = SendWr(wr).transfer(OPCODE);
        if request.flags & sys::IBV_SEND_INLINE != 0
            && (1..=MAX_INLINE).contains(&sge.length)
            && queue.is_open()
        {
            let data = slice::from_raw_parts(sge.address as *const u8, sge.length as usize);
            if queue.inline(request, operation, data).is_ok() {
                return commit(qp);
            }
        }
        send_list(qp, wr, bad)
    }
}

/// Hands over what is staged, releases the lock, and returns zero.
///
/// # Safety
///
/// The QP must have a send queue, whose lock the calling thread holds without a reference to it.
#[inline(never)]
unsafe extern "C" fn commit<P: Provider>(qp: &QpObject<P>) -> c_int {
    // SAFETY: The caller's promise.
    unsafe {
        qp.send.held().as_mut().unwrap_unchecked().commit();
        qp.send.release();
    }
    // If the compiler knew the result, it would make no tail calls to here.
    core::hint::black_box(0)
}

/// # Safety
///
/// The list and `bad` must be valid under the verbs contract.
#[inline(never)]
unsafe extern "C" fn lock_and_send<P: Provider>(
    qp: &QpObject<P>,
    wr: *mut sys::ibv_send_wr,
    bad: Bad,
) -> c_int {
    qp.send.acquire();
    // SAFETY: The caller's promise, and we have the lock.
    unsafe { send_list(qp, wr, bad) }
}

/// # Safety
///
/// As for [`send_list`].
#[cold]
unsafe extern "C" fn send_to_closed<P: Provider>(
    qp: &QpObject<P>,
    wr: *mut sys::ibv_send_wr,
    bad: Bad,
) -> c_int {
    // SAFETY: The caller's promise.
    unsafe {
        qp.send.release();
        match has_failed_unnoticed::<P>(qp.header().cast()) {
            true => lock_and_send(qp, wr, bad),
            false => refuse(wr, bad, not_ready_to_send()),
        }
    }
}

/// Posts any list, and releases the lock.
///
/// # Safety
///
/// The list and `bad` must be valid under the verbs contract. The calling thread must hold the
/// send lock, without a reference to the queue.
#[inline(never)]
unsafe extern "C" fn send_list<P: Provider>(
    qp: &QpObject<P>,
    mut wr: *mut sys::ibv_send_wr,
    bad: Bad,
) -> c_int {
    // SAFETY: The caller's promise.
    unsafe {
        let Some(queue) = qp.send.held().as_mut().filter(|queue| queue.is_open()) else {
            return send_to_closed(qp, wr, bad);
        };
        while !wr.is_null() {
            let rest = match (*wr).opcode {
                _ if qp.xrc || (*wr).send_flags >= sys::IBV_SEND_INLINE => wr,
                WRITE => run::<WRITE>(queue, SendWr(wr)),
                SEND => run::<SEND>(queue, SendWr(wr)),
                READ => run::<READ>(queue, SendWr(wr)),
                _ => wr,
            };
            if rest != wr {
                wr = rest;
            } else if let Err(error) = SendWr(wr).stage(queue, qp.xrc) {
                commit(qp);
                return refuse(wr, bad, error);
            } else {
                wr = (*wr).next;
            }
        }
        commit(qp)
    }
}
