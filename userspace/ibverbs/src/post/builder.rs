// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting through the `ibv_wr_*` calls.
//!
//! A builder call fills in a request, and the setter of its data posts that as `ibv_post_send` would.
//! No call but the last can fail, so the first error is kept until `ibv_wr_complete`, which then drops
//! the whole batch.

use core::ffi::{c_int, c_void};

use super::not_ready_to_send;
use super::request::{array, opcode, sends_data, InlineBuffers, Payload, SendWr, Sges};
use crate::log::refused;
use crate::qp::{has_failed_unnoticed, QpObject};
use crate::{context, Errno, Provider, Result, SendQueue};

type Header = *mut sys::ibv_qp_ex;

/// The operations that there are builders for, besides atomic operations and binds.
pub(crate) const PLAIN_OPERATIONS: u32 = sys::IBV_QP_EX_WITH_RDMA_WRITE
    | sys::IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM
    | sys::IBV_QP_EX_WITH_SEND
    | sys::IBV_QP_EX_WITH_SEND_WITH_IMM
    | sys::IBV_QP_EX_WITH_SEND_WITH_INV
    | sys::IBV_QP_EX_WITH_RDMA_READ
    | sys::IBV_QP_EX_WITH_LOCAL_INV;

/// The state of a batch between calls. The send queue's section covers it.
///
/// # Invariants
///
/// While `waiting`, `wr` is a request without buffers. It is a bind only during `ibv_wr_bind_mw`.
#[derive(Default)]
pub(crate) struct Batch {
    wr: sys::ibv_send_wr,
    /// Whether `wr` is waiting for its data.
    waiting: bool,
    /// Whether `ibv_wr_start` has begun a batch that has not ended.
    started: bool,
    error: Option<Errno>,
}

impl Batch {
    #[inline]
    fn note(&mut self, result: Result) {
        if let Err(error) = result {
            self.error.get_or_insert(error);
        }
    }

    /// Posts the waiting request.
    #[inline(always)]
    fn post(&mut self, queue: &mut impl SendQueue, payload: impl Payload) {
        if !core::mem::take(&mut self.waiting) {
            return self.note(Err(out_of_turn()));
        }
        // SAFETY: By the type invariant the request points to nothing, or to what the running call has
        // been given.
        let result = queue.post(unsafe { SendWr::from_raw(&self.wr, true) }, payload);
        self.note(result);
    }

    /// A request that has got no setter has no data.
    #[cold]
    fn post_without_data(&mut self, queue: &mut impl SendQueue) {
        self.post(queue, Sges(&[]));
    }

    #[inline]
    fn post_inline(
        &mut self,
        queue: &mut impl SendQueue,
        buffers: InlineBuffers<'_, sys::ibv_data_buf>,
    ) {
        self.waiting &= sends_data(self.wr.opcode);
        self.post(queue, buffers);
    }
}

#[cold]
fn out_of_turn() -> Errno {
    refused(
        Errno::INVALID,
        format_args!("an ibv_wr_set_* call does not fit the QP, or the request before it"),
    )
}

/// The batch and the send queue.
///
/// # Safety
///
/// The QP must be a live one of `P` that has a send queue. During `'a`, the calling thread must be in
/// its section and have no other reference to either.
#[inline]
unsafe fn section<'a, P: Provider>(qp: Header) -> (&'a mut Batch, &'a mut P::Sq) {
    // SAFETY: The caller holds the section, which covers both, and has promised that there is a queue.
    unsafe {
        let qp = QpObject::<P>::of(qp);
        (
            &mut *qp.batch.get(),
            qp.send.held().as_mut().unwrap_unchecked(),
        )
    }
}

/// Ends the request before, and starts one with the id and the flags that the program has put in the
/// header.
///
/// # Safety
///
/// As for [`section`]. For a bind, the caller must fill it in and post it before it returns.
#[inline]
unsafe fn begin<'a, P: Provider>(qp: Header, opcode: u32) -> &'a mut sys::ibv_send_wr {
    // SAFETY: The caller holds the section, which also covers these two fields of the header.
    let ((batch, queue), wr_id, flags) = unsafe { (section::<P>(qp), (*qp).wr_id, (*qp).wr_flags) };
    if batch.waiting {
        batch.post_without_data(queue);
    }
    batch.waiting = true;
    let wr = &mut batch.wr;
    (wr.wr_id, wr.opcode, wr.send_flags) = (wr_id, opcode, flags);
    // No builder call sets it, so it would be that of the request before.
    wr.qp_type.xrc.remote_srqn = 0;
    wr
}

/// Fills in the `ibv_wr_*` calls. Only a QP that has a send queue may get to them.
pub(crate) fn extend<P: Provider>(qp: &mut sys::ibv_qp_ex) {
    macro_rules! builders {
        ($($name:ident($($argument:ident: $type:ty => $($field:ident).+),*) = $opcode:ident;)*) => {$(
            unsafe extern "C" fn $name<P: Provider>(qp: Header, $($argument: $type),*) {
                // SAFETY: By the verbs contract the calling thread is in the QP's section.
                let _wr = unsafe { begin::<P>(qp, opcode::$opcode) };
                $(_wr.$($field).+ = $argument;)*
            }
            qp.$name = Some($name::<P>);
        )*};
    }
    builders! {
        wr_send() = SEND;
        wr_send_imm(imm: u32 => __bindgen_anon_1.imm_data) = SEND_WITH_IMM;
        wr_send_inv(rkey: u32 => __bindgen_anon_1.invalidate_rkey) = SEND_WITH_INV;
        wr_rdma_read(rkey: u32 => wr.rdma.rkey, addr: u64 => wr.rdma.remote_addr) = RDMA_READ;
        wr_rdma_write(rkey: u32 => wr.rdma.rkey, addr: u64 => wr.rdma.remote_addr) = RDMA_WRITE;
        wr_rdma_write_imm(
            rkey: u32 => wr.rdma.rkey, addr: u64 => wr.rdma.remote_addr, imm: u32 => __bindgen_anon_1.imm_data
        ) = RDMA_WRITE_WITH_IMM;
        wr_atomic_cmp_swp(
            rkey: u32 => wr.atomic.rkey, addr: u64 => wr.atomic.remote_addr,
            compare: u64 => wr.atomic.compare_add, swap: u64 => wr.atomic.swap
        ) = ATOMIC_CMP_AND_SWP;
        wr_atomic_fetch_add(
            rkey: u32 => wr.atomic.rkey, addr: u64 => wr.atomic.remote_addr, add: u64 => wr.atomic.compare_add
        ) = ATOMIC_FETCH_AND_ADD;
    }
    qp.wr_local_inv = Some(local_inv::<P>);
    qp.wr_bind_mw = Some(bind_mw::<P>);
    qp.wr_set_xrc_srqn = Some(set_xrc_srqn::<P>);
    qp.wr_set_sge = Some(set_sge::<P>);
    qp.wr_set_sge_list = Some(set_sge_list::<P>);
    qp.wr_set_inline_data = Some(set_inline_data::<P>);
    qp.wr_set_inline_data_list = Some(set_inline_data_list::<P>);
    qp.wr_start = Some(start::<P>);
    qp.wr_complete = Some(complete::<P>);
    qp.wr_abort = Some(abort::<P>);
}

unsafe extern "C" fn local_inv<P: Provider>(qp: Header, rkey: u32) {
    // SAFETY: By the verbs contract the calling thread is in the QP's section.
    let (batch, queue) = unsafe {
        begin::<P>(qp, opcode::LOCAL_INV)
            .__bindgen_anon_1
            .invalidate_rkey = rkey;
        section::<P>(qp)
    };
    batch.post_without_data(queue);
}

unsafe extern "C" fn bind_mw<P: Provider>(
    qp: Header,
    mw: *mut sys::ibv_mw,
    rkey: u32,
    info: *const sys::ibv_mw_bind_info,
) {
    // SAFETY: By the verbs contract the calling thread is in the QP's section, and `info` is readable.
    // The bind is posted below.
    let (batch, queue) = unsafe {
        let bind = &mut begin::<P>(qp, opcode::BIND_MW).__bindgen_anon_2.bind_mw;
        (bind.mw, bind.rkey, bind.bind_info) = (mw, rkey, *info);
        section::<P>(qp)
    };
    batch.post_without_data(queue);
}

unsafe extern "C" fn set_xrc_srqn<P: Provider>(qp: Header, number: u32) {
    // SAFETY: By the verbs contract the QP is live, and the calling thread is in its section.
    let (xrc, (batch, queue)) =
        unsafe { (QpObject::<P>::of(qp).kind.is_xrc_send(), section::<P>(qp)) };
    if !xrc {
        return batch.note(Err(out_of_turn()));
    }
    batch.wr.qp_type.xrc.remote_srqn = number;
    if !batch.waiting {
        queue.set_xrc_srq(number);
    }
}

unsafe extern "C" fn set_sge<P: Provider>(qp: Header, lkey: u32, addr: u64, length: u32) {
    // SAFETY: By the verbs contract the calling thread is in the QP's section.
    let (batch, queue) = unsafe { section::<P>(qp) };
    batch.post(queue, Sges(&[sys::ibv_sge { addr, length, lkey }]));
}

unsafe extern "C" fn set_sge_list<P: Provider>(
    qp: Header,
    count: usize,
    sges: *const sys::ibv_sge,
) {
    // SAFETY: By the verbs contract the calling thread is in the QP's section, and has that many SGEs.
    let ((batch, queue), sges) = unsafe { (section::<P>(qp), array(sges, count)) };
    batch.post(queue, Sges(sges));
}

unsafe extern "C" fn set_inline_data<P: Provider>(qp: Header, addr: *mut c_void, length: usize) {
    // SAFETY: By the verbs contract the calling thread is in the QP's section.
    let (batch, queue) = unsafe { section::<P>(qp) };
    // INVARIANT: The program passes bytes that can be read.
    batch.post_inline(queue, InlineBuffers(&[sys::ibv_data_buf { addr, length }]));
}

unsafe extern "C" fn set_inline_data_list<P: Provider>(
    qp: Header,
    count: usize,
    buffers: *const sys::ibv_data_buf,
) {
    // SAFETY: By the verbs contract the calling thread is in the QP's section, and has that many buffers.
    let ((batch, queue), buffers) = unsafe { (section::<P>(qp), array(buffers, count)) };
    // INVARIANT: The program passes bytes that can be read.
    batch.post_inline(queue, InlineBuffers(buffers));
}

/// A second start fails the batch. The lock is taken once, and the first end releases it.
unsafe extern "C" fn start<P: Provider>(qp: Header) {
    // SAFETY: By the verbs contract the QP is a live one of `P`, and `create` gives these calls only to
    // one with a send queue. After `enter` this thread is in its section, whether or not it was before.
    let (batch, _) = unsafe {
        QpObject::<P>::of(qp).send.enter();
        section::<P>(qp)
    };
    if core::mem::replace(&mut batch.started, true) {
        batch.note(Err(unpaired()));
    }
}

#[cold]
fn unpaired() -> Errno {
    let reason = "each ibv_wr_start needs one ibv_wr_complete or ibv_wr_abort, before the next";
    refused(Errno::INVALID, format_args!("{reason}"))
}

/// Whether there is a batch to end. After a second start there is none for the second end.
///
/// # Safety
///
/// The QP must be a live one of `P` that has a send queue, to which the calling thread has no reference.
/// No other thread may be in its section.
#[inline]
unsafe fn is_started<P: Provider>(qp: Header) -> bool {
    // SAFETY: The caller promises a live QP, and that an open section is this thread's. The batch is
    // read only in one, or where the program's promise stands in for the lock.
    unsafe { QpObject::<P>::of(qp).send.may_be_in_section() && section::<P>(qp).0.started }
}

unsafe extern "C" fn complete<P: Provider>(qp: Header) -> c_int {
    // SAFETY: By the verbs contract the QP is a live one of `P`, whose context is open, and the section
    // that `is_started` finds is this thread's. It ends here. No reference from `section` is used after a
    // call that takes its own.
    unsafe {
        if !is_started::<P>(qp) {
            return unpaired().number();
        }
        if context::has_failed::<P>((*qp).qp_base.context) {
            section::<P>(qp).0.error = Some(Errno::GONE);
        } else if !section::<P>(qp).1.is_open() {
            QpObject::<P>::of(qp).send.adopt_section();
            if !has_failed_unnoticed::<P>(qp.cast()) {
                section::<P>(qp).0.note(Err(not_ready_to_send()));
            }
        }
        let (batch, queue) = section::<P>(qp);
        if batch.waiting {
            batch.post_without_data(queue);
        }
        if let Some(error) = batch.error {
            abort::<P>(qp);
            return error.number();
        }
        batch.started = false;
        queue.commit();
        QpObject::<P>::of(qp).send.leave();
        0
    }
}

unsafe extern "C" fn abort<P: Provider>(qp: Header) {
    // SAFETY: By the verbs contract the QP is a live one of `P`, and the section that `is_started` finds
    // is this thread's. It ends here, after the last use of the references.
    unsafe {
        if !is_started::<P>(qp) {
            return;
        }
        let (batch, queue) = section::<P>(qp);
        (batch.started, batch.waiting, batch.error) = (false, false, None);
        queue.abort();
        QpObject::<P>::of(qp).send.leave();
    }
}
