// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting through the `ibv_wr_*` calls.
//!
//! A builder call begins a request in the queue's lane, and the setter of its data finishes it
//! there. What does not fit the lane becomes a draft, which the setter stages as `ibv_post_send`
//! would. No call but the last can fail, so the first error is kept until `ibv_wr_complete`, which
//! then drops the whole batch.

use core::ffi::{c_int, c_void};
use core::slice;

use hsi::limits::{MAX_INLINE, MAX_SGES};
use hsi::{Atomic, Operation, Remote, Request};

use super::not_ready_to_send;
use super::request::{array, binding, inline, sge};
use crate::log::refused;
use crate::qp::{has_failed_unnoticed, QpObject};
use crate::{Errno, Provider, Result, SendQueue};

type Header = *mut sys::ibv_qp_ex;

/// The operations that there are builders for, besides atomic operations and binds.
pub(crate) const PLAIN_OPERATIONS: u32 = sys::IBV_QP_EX_WITH_RDMA_WRITE
    | sys::IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM
    | sys::IBV_QP_EX_WITH_SEND
    | sys::IBV_QP_EX_WITH_SEND_WITH_IMM
    | sys::IBV_QP_EX_WITH_SEND_WITH_INV
    | sys::IBV_QP_EX_WITH_RDMA_READ
    | sys::IBV_QP_EX_WITH_LOCAL_INV;

/// A request that waits for its data outside the lane.
#[derive(Clone, Copy)]
enum Draft {
    Transfer(Operation),
    Atomic(Atomic, Remote),
}

/// The state of a batch between calls. The send queue's lock covers it. While it has a draft, the
/// queue has no lane.
#[derive(Default)]
pub(crate) struct Batch {
    draft: Option<Draft>,
    request: Request,
    error: Option<Errno>,
}

impl Batch {
    #[inline(always)]
    fn note(&mut self, result: Result) {
        if let Err(error) = result {
            self.error.get_or_insert(error);
        }
    }

    /// Stages the draft with registered buffers.
    #[inline(never)]
    fn gather(&mut self, queue: &mut impl SendQueue, sges: Result<&[sys::ibv_sge]>) {
        let sges = sges.map(|sges| sges.iter().map(sge));
        let staged = match (self.draft.take(), sges) {
            (Some(Draft::Transfer(operation)), Ok(sges)) => {
                queue.transfer(self.request, operation, sges)
            }
            (Some(Draft::Atomic(atomic, target)), Ok(sges)) => {
                queue.atomic(self.request, atomic, target, sges)
            }
            (_, Err(error)) => Err(error),
            (None, _) => Err(out_of_turn()),
        };
        self.note(staged);
    }

    /// A draft that got no setter has no data.
    #[inline(always)]
    fn settle(&mut self, queue: &mut impl SendQueue) {
        if self.draft.is_some() {
            self.gather(queue, Ok(&[]));
        }
    }
}

#[cold]
fn out_of_turn() -> Errno {
    let reason = "an ibv_wr_set_* call does not fit the QP, or the request before it";
    refused(Errno::INVALID, format_args!("{reason}"))
}

/// The batch and the send queue.
///
/// # Safety
///
/// The QP must be a live one of `P` that has a send queue. During `'a`, the calling thread must be
/// in its section and have no other reference to either.
#[inline(always)]
unsafe fn section<'a, P: Provider>(qp: Header) -> (&'a mut Batch, &'a mut P::Sq) {
    // SAFETY: The caller's promise, and the section covers the batch too.
    unsafe {
        let qp = QpObject::<P>::of(qp);
        let queue = qp.send.held().as_mut().unwrap_unchecked();
        (&mut *qp.batch.get(), queue)
    }
}

/// As [`section`], after lifting the lane. A request that was begun in it becomes the draft.
///
/// # Safety
///
/// As for [`section`].
#[inline(always)]
unsafe fn off_lane<'a, P: Provider>(qp: Header) -> (&'a mut Batch, &'a mut P::Sq) {
    // SAFETY: The caller's promise.
    let (batch, queue) = unsafe { section::<P>(qp) };
    let (ring, ledger) = queue.parts();
    if let Some((request, operation)) = ring.lift(ledger) {
        (batch.request, batch.draft) = (request, Some(Draft::Transfer(operation)));
    }
    (batch, queue)
}

/// The id and the flags that the program has put in the header.
///
/// # Safety
///
/// As for [`section`].
#[inline(always)]
unsafe fn request(qp: Header) -> Request {
    // SAFETY: The caller's promise.
    unsafe {
        Request {
            id: (*qp).wr_id,
            flags: (*qp).wr_flags,
            xrc_srq: 0,
        }
    }
}

/// Ends the request before, and starts one outside the lane.
///
/// # Safety
///
/// As for [`section`].
#[inline(always)]
unsafe fn next_request<'a, P: Provider>(qp: Header) -> (&'a mut Batch, &'a mut P::Sq) {
    // SAFETY: The caller's promise.
    unsafe {
        let (batch, queue) = off_lane::<P>(qp);
        batch.settle(queue);
        batch.request = request(qp);
        (batch, queue)
    }
}

/// Starts a transfer in a new lane, or else as a draft.
///
/// # Safety
///
/// As for [`section`].
#[inline(never)]
unsafe fn begin_slowly<P: Provider>(qp: Header, operation: Operation) {
    // SAFETY: The caller's promise.
    let (batch, queue) = unsafe { next_request::<P>(qp) };
    let (ring, ledger) = queue.parts();
    ring.lay(ledger);
    if !ring.begin(|| batch.request, operation) {
        batch.draft = Some(Draft::Transfer(operation));
    }
}

/// Fills in the `ibv_wr_*` calls. Only a QP that has a send queue may get to them, and `threaded`
/// must say whether that needs its lock.
pub(crate) fn extend<P: Provider>(qp: &mut sys::ibv_qp_ex, threaded: bool) {
    macro_rules! transfers {
        ($($name:ident($($argument:ident: $type:ty),*) => $operation:expr;)*) => {$(
            unsafe extern "C" fn $name<P: Provider>(qp: Header, $($argument: $type),*) {
                #[inline(never)]
                unsafe extern "C" fn slowly<P: Provider>(qp: Header, $($argument: $type),*) {
                    let operation = $operation;
                    // SAFETY: The verbs contract: the calling thread is in the QP's section.
                    unsafe { begin_slowly::<P>(qp, operation) }
                }
                let operation = $operation;
                // SAFETY: As above.
                unsafe {
                    if !section::<P>(qp).1.parts().0.begin(|| request(qp), operation) {
                        slowly::<P>(qp, $($argument),*);
                    }
                }
            }
            qp.$name = Some($name::<P>);
        )*};
    }
    transfers! {
        wr_send() => Operation::send();
        wr_send_imm(immediate: u32) => Operation::send_immediate(immediate);
        wr_send_inv(key: u32) => Operation::send_invalidate(key);
        wr_rdma_read(key: u32, address: u64) => Operation::read(Remote { address, key });
        wr_rdma_write(key: u32, address: u64) => Operation::write(Remote { address, key });
        wr_rdma_write_imm(key: u32, address: u64, immediate: u32) =>
            Operation::write_immediate(Remote { address, key }, immediate);
    }
    qp.wr_atomic_cmp_swp = Some(compare_swap::<P>);
    qp.wr_atomic_fetch_add = Some(fetch_add::<P>);
    qp.wr_local_inv = Some(local_inv::<P>);
    qp.wr_bind_mw = Some(bind_mw::<P>);
    qp.wr_set_xrc_srqn = Some(set_xrc_srqn::<P>);
    qp.wr_set_sge = Some(set_sge::<P>);
    qp.wr_set_sge_list = Some(set_sge_list::<P>);
    qp.wr_set_inline_data = Some(set_inline_data::<P>);
    qp.wr_set_inline_data_list = Some(set_inline_data_list::<P>);
    qp.wr_abort = Some(abort::<P>);
    if threaded {
        qp.wr_start = Some(start::<P, true>);
        qp.wr_complete = Some(complete::<P, true>);
    } else {
        qp.wr_start = Some(start::<P, false>);
        qp.wr_complete = Some(complete::<P, false>);
    }
}

unsafe extern "C" fn compare_swap<P: Provider>(
    qp: Header,
    key: u32,
    address: u64,
    compare: u64,
    swap: u64,
) {
    let atomic = Atomic::CompareSwap { compare, swap };
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe { next_request::<P>(qp) }.0.draft = Some(Draft::Atomic(atomic, Remote { address, key }));
}

unsafe extern "C" fn fetch_add<P: Provider>(qp: Header, key: u32, address: u64, addend: u64) {
    let atomic = Atomic::FetchAdd(addend);
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe { next_request::<P>(qp) }.0.draft = Some(Draft::Atomic(atomic, Remote { address, key }));
}

unsafe extern "C" fn local_inv<P: Provider>(qp: Header, key: u32) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    let (batch, queue) = unsafe { next_request::<P>(qp) };
    batch.note(queue.invalidate(batch.request, key));
}

unsafe extern "C" fn bind_mw<P: Provider>(
    qp: Header,
    mw: *mut sys::ibv_mw,
    key: u32,
    info: *const sys::ibv_mw_bind_info,
) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    let ((batch, queue), binding) = unsafe { (next_request::<P>(qp), binding(mw, key, &*info)) };
    batch.note(binding.and_then(|binding| queue.bind(batch.request, binding)));
}

unsafe extern "C" fn set_xrc_srqn<P: Provider>(qp: Header, number: u32) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    let (xrc, (batch, queue)) = unsafe { (QpObject::<P>::of(qp).xrc, section::<P>(qp)) };
    let (ring, ledger) = queue.parts();
    if !xrc {
        batch.note(Err(out_of_turn()));
    } else if batch.draft.is_some() {
        batch.request.xrc_srq = number;
    } else if ring.is_begun() {
        ring.set_begun_xrc_srq(number);
    } else {
        ring.set_xrc_srq(ledger, number);
    }
}

unsafe extern "C" fn set_sge<P: Provider>(qp: Header, lkey: u32, addr: u64, length: u32) {
    #[inline(never)]
    unsafe extern "C" fn slowly<P: Provider>(qp: Header, lkey: u32, addr: u64, length: u32) {
        // SAFETY: The verbs contract: the calling thread is in the QP's section.
        let (batch, queue) = unsafe { off_lane::<P>(qp) };
        batch.gather(queue, Ok(&[sys::ibv_sge { addr, length, lkey }]));
    }
    let sge = sge(&sys::ibv_sge { addr, length, lkey });
    // SAFETY: As above.
    unsafe {
        if !section::<P>(qp).1.parts().0.finish_one(sge) {
            slowly::<P>(qp, lkey, addr, length);
        }
    }
}

unsafe extern "C" fn set_sge_list<P: Provider>(
    qp: Header,
    count: usize,
    sges: *const sys::ibv_sge,
) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe {
        let (sges, (ring, _)) = (array(sges, count, MAX_SGES), section::<P>(qp).1.parts());
        if !sges.is_ok_and(|sges| ring.finish_list(sges.iter().map(sge))) {
            let (batch, queue) = off_lane::<P>(qp);
            batch.gather(queue, sges);
        }
    }
}

unsafe extern "C" fn set_inline_data<P: Provider>(qp: Header, addr: *mut c_void, length: usize) {
    #[inline(never)]
    unsafe extern "C" fn slowly<P: Provider>(qp: Header, addr: *mut c_void, length: usize) {
        // SAFETY: The verbs contract, as for `set_inline_data`.
        unsafe { set_inline_data_list::<P>(qp, 1, &sys::ibv_data_buf { addr, length }) }
    }
    // SAFETY: The verbs contract: the calling thread is in the QP's section, and data that is within
    // the limit is readable.
    unsafe {
        let (ring, _) = section::<P>(qp).1.parts();
        if !(1..=MAX_INLINE as usize).contains(&length)
            || !ring.finish_inline(slice::from_raw_parts(addr.cast(), length))
        {
            slowly::<P>(qp, addr, length);
        }
    }
}

unsafe extern "C" fn set_inline_data_list<P: Provider>(
    qp: Header,
    count: usize,
    pieces: *const sys::ibv_data_buf,
) {
    // SAFETY: The verbs contract, as for `set_inline_data`.
    unsafe {
        let (batch, queue) = off_lane::<P>(qp);
        let (operation, pieces) = match (batch.draft.take(), array(pieces, count, MAX_INLINE)) {
            (Some(Draft::Transfer(operation)), Ok(pieces)) => (operation, pieces),
            (_, Err(error)) => return batch.note(Err(error)),
            _ => return batch.note(Err(out_of_turn())),
        };
        batch.note(inline(queue, batch.request, operation, pieces, |piece| {
            (piece.addr.cast(), piece.length)
        }));
    }
}

unsafe extern "C" fn start<P: Provider, const THREADED: bool>(qp: Header) {
    // SAFETY: The verbs contract. A section of a lock that is not needed starts by itself.
    unsafe {
        if THREADED {
            QpObject::<P>::of(qp).send.enter();
        }
        section::<P>(qp).1.parts().0.resume();
    }
}

unsafe extern "C" fn complete<P: Provider, const THREADED: bool>(qp: Header) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the QP's section, which ends here.
    unsafe {
        let (batch, queue) = section::<P>(qp);
        if batch.draft.is_some()
            || batch.error.is_some()
            || queue.parts().0.is_begun()
            || !queue.is_open()
        {
            return complete_slowly::<P>(qp);
        }
        queue.parts().0.pause();
        queue.commit();
        if THREADED {
            QpObject::<P>::of(qp).send.leave();
        }
        0
    }
}

#[inline(never)]
unsafe extern "C" fn complete_slowly<P: Provider>(qp: Header) -> c_int {
    // SAFETY: The verbs contract, as for `complete`. A lock that is not needed can be left too.
    unsafe {
        if !section::<P>(qp).1.is_open() && !has_failed_unnoticed::<P>(qp.cast()) {
            section::<P>(qp).0.note(Err(not_ready_to_send()));
        }
        let (batch, queue) = off_lane::<P>(qp);
        batch.settle(queue);
        let Some(error) = batch.error else {
            return complete::<P, true>(qp);
        };
        abort::<P>(qp);
        error.number()
    }
}

#[inline(never)]
unsafe extern "C" fn abort<P: Provider>(qp: Header) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section, which ends here.
    unsafe {
        let (batch, queue) = off_lane::<P>(qp);
        *batch = Batch::default();
        let (ring, ledger) = queue.parts();
        ring.abort(ledger);
        QpObject::<P>::of(qp).send.leave();
    }
}
