// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibv_post_recv` and `ibv_post_srq_recv`.

use core::ffi::c_int;

use hsi::limits::MAX_SGES;

use super::refuse;
use super::request::{array, sge};
use crate::qp::QpObject;
use crate::srq::SrqObject;
use crate::{Errno, Lock, Provider, ReceiveQueue};

#[cold]
fn not_ready_to_receive() -> Errno {
    let reason =
        "a QP takes receives only from INIT on, and only if it has a receive queue of its own";
    crate::log::refused(Errno::INVALID, format_args!("{reason}"))
}

/// The short case comes first, and the rest is a tail call, so that it needs no stack frame.
///
/// # Safety
///
/// The list and `bad` must be valid under the verbs contract. The lock must be from
/// [`Lock::optional`], and the calling thread must have no reference to its queue.
#[inline(always)]
unsafe fn receive<Q: ReceiveQueue>(
    lock: &Lock<Option<Q>>,
    wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The caller's promise. `try_acquire` succeeds only if there is a queue.
    unsafe {
        if let Some(only) = wr
            .as_ref()
            .filter(|wr| wr.next.is_null() && wr.num_sge == 1)
        {
            if lock.try_acquire() {
                let posted = lock
                    .held()
                    .as_mut()
                    .unwrap_unchecked()
                    .post_one(|| only.wr_id, || sge(&*only.sg_list));
                lock.release();
                if posted {
                    return 0;
                }
            }
        }
        receive_list(lock, wr, bad)
    }
}

/// # Safety
///
/// As for [`receive`].
#[inline(never)]
unsafe extern "C" fn receive_list<Q: ReceiveQueue>(
    lock: &Lock<Option<Q>>,
    mut wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The caller's promise.
    unsafe {
        lock.locked(|queue| {
            let Some(queue) = queue.as_mut().filter(|queue| queue.is_open()) else {
                return refuse(wr, bad, not_ready_to_receive());
            };
            let mut code = 0;
            while let Some(this) = wr.as_ref() {
                let sges = array(this.sg_list, this.num_sge as usize, MAX_SGES);
                if let Err(error) =
                    sges.and_then(|sges| queue.post(this.wr_id, sges.iter().map(sge)))
                {
                    code = refuse(wr, bad, error);
                    break;
                }
                wr = this.next;
            }
            queue.commit();
            code
        })
    }
}

pub(super) unsafe extern "C" fn post_recv<P: Provider>(
    qp: *mut sys::ibv_qp,
    wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { receive(&QpObject::<P>::of(qp).receive, wr, bad) }
}

pub(super) unsafe extern "C" fn post_srq_recv<P: Provider>(
    srq: *mut sys::ibv_srq,
    wr: *mut sys::ibv_recv_wr,
    bad: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { receive(&SrqObject::<P>::of(srq).queue, wr, bad) }
}
