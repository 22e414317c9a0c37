// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting any requests through the `ibv_wr_*` calls.

use std::ffi::c_int;

use crate::{Qp, Sends};

/// Calls one of the QP's function pointers.
macro_rules! call {
    ($qp:ident.$name:ident($($argument:expr),*)) => {
        (*$qp).$name.unwrap()($qp, $($argument),*)
    };
}

/// # Safety
///
/// The calling thread must be in the QP's section, and the request be one of [`Sends`].
#[inline(always)]
unsafe fn begin(qp: *mut sys::ibv_qp_ex, wr: &sys::ibv_send_wr, opcode: u32) {
    // SAFETY: The caller's promise, and such a request has something in every operand.
    unsafe {
        let (argument, rdma, atomic) = (wr.__bindgen_anon_1.imm_data, wr.wr.rdma, wr.wr.atomic);
        let (key, address) = (rdma.rkey, rdma.remote_addr);
        ((*qp).wr_id, (*qp).wr_flags) = (wr.wr_id, wr.send_flags);
        match opcode {
            sys::IBV_WR_SEND => call!(qp.wr_send()),
            sys::IBV_WR_SEND_WITH_IMM => call!(qp.wr_send_imm(argument)),
            sys::IBV_WR_SEND_WITH_INV => call!(qp.wr_send_inv(argument)),
            sys::IBV_WR_RDMA_READ => call!(qp.wr_rdma_read(key, address)),
            sys::IBV_WR_RDMA_WRITE => call!(qp.wr_rdma_write(key, address)),
            sys::IBV_WR_RDMA_WRITE_WITH_IMM => call!(qp.wr_rdma_write_imm(key, address, argument)),
            sys::IBV_WR_LOCAL_INV => call!(qp.wr_local_inv(argument)),
            sys::IBV_WR_ATOMIC_FETCH_AND_ADD => {
                call!(qp.wr_atomic_fetch_add(atomic.rkey, address, atomic.compare_add))
            }
            sys::IBV_WR_ATOMIC_CMP_AND_SWP => {
                call!(qp.wr_atomic_cmp_swp(atomic.rkey, address, atomic.compare_add, atomic.swap))
            }
            other => panic!("opcode {other} has no builder here"),
        }
    }
}

/// # Safety
///
/// The calling thread must be in the QP's section, and inline data be readable.
#[inline(always)]
unsafe fn set_data(
    qp: *mut sys::ibv_qp_ex,
    (sges, pieces): &(Vec<sys::ibv_sge>, Vec<sys::ibv_data_buf>),
    inline: bool,
    as_list: bool,
) {
    // SAFETY: The caller's promise.
    unsafe {
        match (&sges[..], inline, as_list) {
            ([], _, false) => {}
            ([sge], false, false) => call!(qp.wr_set_sge(sge.lkey, sge.addr, sge.length)),
            ([_], true, false) => call!(qp.wr_set_inline_data(pieces[0].addr, pieces[0].length)),
            (_, false, _) => call!(qp.wr_set_sge_list(sges.len(), sges.as_ptr())),
            (_, true, _) => call!(qp.wr_set_inline_data_list(pieces.len(), pieces.as_ptr())),
        }
    }
}

/// One step of a batch, for programs that break its rules.
pub enum Step {
    /// `ibv_wr_start`.
    Start,
    /// `ibv_wr_send`, without data. Only a thread that has started a batch may take this step.
    Send,
    /// `ibv_wr_set_xrc_srqn`, with the same condition.
    XrcSrq(u32),
    /// `ibv_wr_complete`.
    Complete,
    /// `ibv_wr_abort`.
    Abort,
}

impl Qp {
    /// Makes those calls, and returns what each `ibv_wr_complete` does.
    pub fn steps(&self, steps: &[Step]) -> Vec<c_int> {
        let (qp, mut codes) = (self.raw.cast::<sys::ibv_qp_ex>(), Vec::new());
        for step in steps {
            // SAFETY: By the contract of `Bed::new` the QP has these calls, and no other thread is in a
            // batch. `libqedr_rs` checks the pairing of starts and ends.
            unsafe {
                match *step {
                    Step::Start => call!(qp.wr_start()),
                    Step::Send => call!(qp.wr_send()),
                    Step::XrcSrq(number) => call!(qp.wr_set_xrc_srqn(number)),
                    Step::Complete => codes.push(call!(qp.wr_complete())),
                    Step::Abort => call!(qp.wr_abort()),
                }
            }
        }
        codes
    }
}

/// An instance of [`build_as`].
pub(crate) type Builder = unsafe fn(*mut sys::ibv_qp_ex, &Sends);

/// The `OPCODE` of [`build_as`] that looks at each request, as a program with mixed ones must.
const ANY: u32 = u32::MAX;

/// Makes the calls for each request. A program knows its opcode and setter when it is compiled, so
/// for a fair benchmark these are constants where the requests agree.
///
/// # Safety
///
/// The calling thread must be in the QP's section. Unless `OPCODE` is [`ANY`], the QP must not be
/// XRC, and each request have that opcode, one buffer, and inline data if and only if `INLINE`.
unsafe fn build_as<const OPCODE: u32, const INLINE: bool>(qp: *mut sys::ibv_qp_ex, sends: &Sends) {
    // SAFETY: The caller's promise, and `Sends` owns the buffers that its requests point to.
    unsafe {
        if OPCODE == ANY {
            let xrc = (*qp).qp_base.qp_type == sys::IBV_QPT_XRC_SEND;
            for (wr, buffers) in sends.list.iter().zip(&sends.buffers) {
                begin(qp, wr, wr.opcode);
                if xrc {
                    call!(qp.wr_set_xrc_srqn(wr.qp_type.xrc.remote_srqn));
                }
                set_data(
                    qp,
                    buffers,
                    wr.send_flags & sys::IBV_SEND_INLINE != 0,
                    false,
                );
            }
            return;
        }
        for wr in &sends.list {
            begin(qp, wr, OPCODE);
            let sge = *wr.sg_list;
            match INLINE {
                true => call!(qp.wr_set_inline_data(sge.addr as *mut _, sge.length as usize)),
                false => call!(qp.wr_set_sge(sge.lkey, sge.addr, sge.length)),
            }
        }
    }
}

/// The instance of [`build_as`] for those requests on an RC QP.
pub(crate) fn builder(list: &[sys::ibv_send_wr]) -> Builder {
    let kind = |wr: &sys::ibv_send_wr| {
        (
            wr.opcode,
            wr.num_sge,
            wr.send_flags & sys::IBV_SEND_INLINE != 0,
        )
    };
    let first = list.first().map(kind);
    macro_rules! choose {
        ($($opcode:ident),*) => {
            match first.filter(|first| list.iter().all(|wr| kind(wr) == *first)) {
                $(Some((sys::$opcode, 1, false)) => build_as::<{ sys::$opcode }, false>,
                Some((sys::$opcode, 1, true)) => build_as::<{ sys::$opcode }, true>,)*
                _ => build_as::<ANY, false>,
            }
        };
    }
    choose!(
        IBV_WR_SEND,
        IBV_WR_SEND_WITH_IMM,
        IBV_WR_RDMA_READ,
        IBV_WR_RDMA_WRITE,
        IBV_WR_RDMA_WRITE_WITH_IMM
    )
}

impl Qp {
    /// Posts requests that have data with the fewest calls, and completes or aborts the batch.
    #[inline(always)]
    pub fn build(&self, sends: &Sends, complete: bool) -> c_int {
        let qp = self.raw.cast::<sys::ibv_qp_ex>();
        // SAFETY: The QP has these calls, which are in the documented order. `Sends` keeps its
        // builder in step with its requests.
        unsafe {
            call!(qp.wr_start());
            match (*self.raw).qp_type {
                sys::IBV_QPT_XRC_SEND => build_as::<ANY, false>(qp, sends),
                _ => (sends.builder)(qp, sends),
            }
            if complete {
                return call!(qp.wr_complete());
            }
            call!(qp.wr_abort());
            0
        }
    }

    /// Posts the requests of all lists as one batch, and completes or aborts it. The lowest bits
    /// of a request's id choose between setters that mean the same, and between their orders.
    pub fn batch(&self, lists: &[Sends], complete: bool) -> c_int {
        let qp = self.raw.cast::<sys::ibv_qp_ex>();
        // SAFETY: The QP has these calls, which are in the documented order.
        unsafe {
            let xrc = (*self.raw).qp_type == sys::IBV_QPT_XRC_SEND;
            call!(qp.wr_start());
            for (wr, buffers) in lists
                .iter()
                .flat_map(|sends| sends.list.iter().zip(&sends.buffers))
            {
                begin(qp, wr, wr.opcode);
                // They count at the time of the builder, not of the setter.
                ((*qp).wr_id, (*qp).wr_flags) = (!wr.wr_id, !wr.send_flags);
                if wr.opcode == sys::IBV_WR_LOCAL_INV {
                    continue;
                }
                let name_srq = |now: u64| {
                    if xrc && wr.wr_id & 1 == now {
                        call!(qp.wr_set_xrc_srqn(wr.qp_type.xrc.remote_srqn));
                    }
                };
                name_srq(0);
                set_data(
                    qp,
                    buffers,
                    wr.send_flags & sys::IBV_SEND_INLINE != 0,
                    wr.wr_id & 6 == 6,
                );
                name_srq(1);
            }
            if complete {
                return call!(qp.wr_complete());
            }
            call!(qp.wr_abort());
            0
        }
    }
}
