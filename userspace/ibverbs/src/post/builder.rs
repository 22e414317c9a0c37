// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting through the `ibv_wr_*` calls.
//!
//! A builder call leaves a draft, and the setter of its data stages it. No call but the last can
//! fail, so the first error is kept until `ibv_wr_complete`, which then drops the whole batch.

use core::ffi::{c_int, c_void};

use hsi::limits::{MAX_INLINE, MAX_SGES};
use hsi::{Atomic, Operation, Remote, Request, Sge};

use super::request::{array, binding, inline, sge};
use super::send::commit;
use crate::qp::QpObject;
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

#[derive(Clone, Copy, Default)]
#[repr(u8)]
enum Draft {
    /// No request has been started, or the last one needs no setter.
    #[default]
    None,
    /// The last request has got its data, and is staged.
    Staged,
    Transfer(Operation),
    Atomic(Atomic, Remote),
}

/// The state of a batch between calls. The send queue's lock covers it.
#[derive(Default)]
pub(crate) struct Batch {
    draft: Draft,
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
        let draft = core::mem::replace(&mut self.draft, Draft::Staged);
        self.note(
            sges.map(|sges| sges.iter().map(sge))
                .and_then(|sges| match draft {
                    Draft::Transfer(operation) => queue.transfer(self.request, operation, sges),
                    Draft::Atomic(atomic, target) => {
                        queue.atomic(self.request, atomic, target, sges)
                    }
                    Draft::None | Draft::Staged => Err(Errno::INVALID),
                }),
        );
    }

    #[inline(always)]
    fn lacks_data(&self) -> bool {
        matches!(self.draft, Draft::Transfer(_) | Draft::Atomic(..))
    }

    /// A draft that got no setter has no data.
    #[inline(always)]
    fn settle(&mut self, queue: &mut impl SendQueue) {
        if self.lacks_data() {
            self.gather(queue, Ok(&[]));
        }
    }
}

/// Runs `action` on the batch and the send queue.
///
/// # Safety
///
/// The QP must be a live one of `P`, and the calling thread in its section.
#[inline(always)]
unsafe fn within<P: Provider>(qp: Header, action: impl FnOnce(&mut Batch, &mut P::Sq)) {
    // SAFETY: The caller's promise, and the section covers the batch too.
    unsafe {
        let qp = QpObject::<P>::of(qp);
        if let Some(queue) = qp.send.held() {
            action(&mut *qp.batch.get(), queue);
        }
    }
}

/// The id and the flags that the program has put in the header.
///
/// # Safety
///
/// As for [`within`].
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

/// Starts a request.
///
/// # Safety
///
/// As for [`within`].
#[inline(always)]
unsafe fn begin<P: Provider>(qp: Header, start: impl FnOnce(&mut Batch, &mut P::Sq) -> Draft) {
    // SAFETY: The caller's promise.
    unsafe {
        within::<P>(qp, |batch, queue| {
            batch.settle(queue);
            batch.request = request(qp);
            batch.draft = start(batch, queue);
        });
    }
}

/// Fills in the `ibv_wr_*` calls, for a QP that has a send queue.
pub(crate) fn extend<P: Provider>(qp: &mut sys::ibv_qp_ex) {
    macro_rules! builders {
        ($($name:ident($($argument:ident: $type:ty),*) => $draft:expr;)*) => {$(
            unsafe extern "C" fn $name<P: Provider>(qp: Header, $($argument: $type),*) {
                #[inline(never)]
                unsafe extern "C" fn slowly<P: Provider>(qp: Header, $($argument: $type),*) {
                    let draft = $draft;
                    // SAFETY: The verbs contract: the calling thread is in the QP's section.
                    unsafe { begin::<P>(qp, |_, _| draft) }
                }
                let draft = $draft;
                // SAFETY: As above, and the QP has a send queue, or it would not have these calls.
                unsafe {
                    let batch = &mut *QpObject::<P>::of(qp).batch.get();
                    if batch.lacks_data() {
                        return slowly::<P>(qp, $($argument),*);
                    }
                    (batch.request, batch.draft) = (request(qp), draft);
                }
            }
            qp.$name = Some($name::<P>);
        )*};
    }
    builders! {
        wr_send() => Draft::Transfer(Operation::send());
        wr_send_imm(immediate: u32) => Draft::Transfer(Operation::send_immediate(immediate));
        wr_send_inv(key: u32) => Draft::Transfer(Operation::send_invalidate(key));
        wr_rdma_read(key: u32, address: u64) => Draft::Transfer(Operation::read(Remote { address, key }));
        wr_rdma_write(key: u32, address: u64) => Draft::Transfer(Operation::write(Remote { address, key }));
        wr_rdma_write_imm(key: u32, address: u64, immediate: u32) =>
            Draft::Transfer(Operation::write_immediate(Remote { address, key }, immediate));
        wr_atomic_cmp_swp(key: u32, address: u64, compare: u64, swap: u64) =>
            Draft::Atomic(Atomic::CompareSwap { compare, swap }, Remote { address, key });
        wr_atomic_fetch_add(key: u32, address: u64, addend: u64) =>
            Draft::Atomic(Atomic::FetchAdd(addend), Remote { address, key });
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

unsafe extern "C" fn local_inv<P: Provider>(qp: Header, key: u32) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe {
        begin::<P>(qp, |batch, queue| {
            batch.note(queue.invalidate(batch.request, key));
            Draft::None
        });
    }
}

unsafe extern "C" fn bind_mw<P: Provider>(
    qp: Header,
    mw: *mut sys::ibv_mw,
    key: u32,
    info: *const sys::ibv_mw_bind_info,
) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe {
        begin::<P>(qp, |batch, queue| {
            batch.note(
                binding(mw, key, &*info).and_then(|binding| queue.bind(batch.request, binding)),
            );
            Draft::None
        });
    }
}

unsafe extern "C" fn set_xrc_srqn<P: Provider>(qp: Header, number: u32) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe {
        let xrc = QpObject::<P>::of(qp).xrc;
        within::<P>(qp, |batch, queue| match batch.draft {
            _ if !xrc => batch.note(Err(Errno::INVALID)),
            Draft::Staged if batch.error.is_none() => queue.set_xrc_srq(number),
            _ => batch.request.xrc_srq = number,
        });
    }
}

unsafe extern "C" fn set_sge<P: Provider>(header: Header, key: u32, address: u64, length: u32) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section. It has a send queue, or
    // it would not have these calls.
    unsafe {
        let qp = QpObject::<P>::of(header);
        let batch = &mut *qp.batch.get();
        if let Draft::Transfer(operation) = &batch.draft {
            let transfer = || {
                (
                    batch.request,
                    *operation,
                    Sge {
                        address,
                        length,
                        key,
                    },
                )
            };
            if qp
                .send
                .held()
                .as_mut()
                .unwrap_unchecked()
                .transfer_one(transfer)
            {
                batch.draft = Draft::Staged;
                return;
            }
        }
        set_sge_slowly::<P>(header, key, address, length);
    }
}

#[inline(never)]
unsafe extern "C" fn set_sge_slowly<P: Provider>(qp: Header, lkey: u32, addr: u64, length: u32) {
    // SAFETY: The verbs contract, as for `set_sge`.
    unsafe { set_sge_list::<P>(qp, 1, &sys::ibv_sge { addr, length, lkey }) }
}

unsafe extern "C" fn set_sge_list<P: Provider>(
    qp: Header,
    count: usize,
    sges: *const sys::ibv_sge,
) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe {
        within::<P>(qp, |batch, queue| {
            batch.gather(queue, array(sges, count, MAX_SGES))
        })
    }
}

unsafe extern "C" fn set_inline_data<P: Provider>(
    header: Header,
    addr: *mut c_void,
    length: usize,
) {
    // SAFETY: As for `set_sge`, and the contract covers data that is within the limit.
    unsafe {
        let qp = QpObject::<P>::of(header);
        let batch = &mut *qp.batch.get();
        let (Draft::Transfer(operation), Ok(data)) =
            (batch.draft, array(addr.cast(), length, MAX_INLINE))
        else {
            return batch.note(Err(Errno::INVALID));
        };
        batch.draft = Draft::Staged;
        let queue = qp.send.held().as_mut().unwrap_unchecked();
        batch.note(queue.inline(batch.request, operation, data));
    }
}

unsafe extern "C" fn set_inline_data_list<P: Provider>(
    qp: Header,
    count: usize,
    pieces: *const sys::ibv_data_buf,
) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section.
    unsafe {
        within::<P>(qp, |batch, queue| {
            let draft = core::mem::replace(&mut batch.draft, Draft::Staged);
            let (Draft::Transfer(operation), Ok(pieces)) =
                (draft, array(pieces, count, MAX_INLINE))
            else {
                return batch.note(Err(Errno::INVALID));
            };
            batch.note(inline(queue, batch.request, operation, pieces, |piece| {
                (piece.addr.cast(), piece.length)
            }));
        });
    }
}

unsafe extern "C" fn start<P: Provider>(qp: Header) {
    // SAFETY: The verbs contract.
    unsafe { QpObject::<P>::of(qp) }.send.enter();
}

unsafe extern "C" fn complete<P: Provider>(header: Header) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the QP's section, which ends here.
    unsafe {
        let qp = QpObject::<P>::of(header);
        let batch = &mut *qp.batch.get();
        if batch.lacks_data()
            || batch.error.is_some()
            || !qp.send.held().as_ref().is_some_and(P::Sq::is_open)
        {
            return complete_slowly::<P>(header);
        }
        batch.draft = Draft::None;
        qp.send.keep();
        commit(qp)
    }
}

#[inline(never)]
unsafe extern "C" fn complete_slowly<P: Provider>(qp: Header) -> c_int {
    // SAFETY: The verbs contract, as for `complete`.
    unsafe {
        let mut error = Some(Errno::INVALID);
        within::<P>(qp, |batch, queue| {
            batch.settle(queue);
            error = batch.error.or(error.filter(|_| !queue.is_open()));
        });
        let Some(error) = error else {
            return complete::<P>(qp);
        };
        abort::<P>(qp);
        error.number()
    }
}

#[inline(never)]
unsafe extern "C" fn abort<P: Provider>(qp: Header) {
    // SAFETY: The verbs contract: the calling thread is in the QP's section, which ends here.
    unsafe {
        within::<P>(qp, |batch, queue| {
            *batch = Batch::default();
            queue.abort();
        });
        QpObject::<P>::of(qp).send.leave();
    }
}
