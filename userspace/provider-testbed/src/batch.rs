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
unsafe fn begin(qp: *mut sys::ibv_qp_ex, wr: &sys::ibv_send_wr) {
    // SAFETY: The caller's promise, and such a request has something in every operand.
    unsafe {
        let (argument, rdma, atomic) = (wr.__bindgen_anon_1.imm_data, wr.wr.rdma, wr.wr.atomic);
        let (key, address) = (rdma.rkey, rdma.remote_addr);
        ((*qp).wr_id, (*qp).wr_flags) = (wr.wr_id, wr.send_flags);
        match wr.opcode {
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
            other => panic!("opcode {other} has no builder here"),
        }
        // They count at the time of the builder, not of the setter.
        ((*qp).wr_id, (*qp).wr_flags) = (!wr.wr_id, !wr.send_flags);
    }
}

/// # Safety
///
/// The calling thread must be in the QP's section, and inline data be readable.
unsafe fn set_data(qp: *mut sys::ibv_qp_ex, sges: &[sys::ibv_sge], inline: bool, as_list: bool) {
    let piece = |sge: &sys::ibv_sge| sys::ibv_data_buf {
        addr: sge.addr as *mut _,
        length: sge.length as usize,
    };
    let pieces: Vec<_> = sges.iter().map(piece).collect();
    // SAFETY: The caller's promise.
    unsafe {
        match (sges, inline, as_list) {
            ([], _, false) => {}
            ([sge], false, false) => call!(qp.wr_set_sge(sge.lkey, sge.addr, sge.length)),
            ([_], true, false) => call!(qp.wr_set_inline_data(pieces[0].addr, pieces[0].length)),
            (_, false, _) => call!(qp.wr_set_sge_list(sges.len(), sges.as_ptr())),
            (_, true, _) => call!(qp.wr_set_inline_data_list(pieces.len(), pieces.as_ptr())),
        }
    }
}

impl Qp {
    /// Posts the requests of all lists as one batch, and completes or aborts it. The lowest bits
    /// of a request's id choose between setters that mean the same, and between their orders.
    pub fn batch(&self, lists: &[Sends], complete: bool) -> c_int {
        let qp = self.raw.cast::<sys::ibv_qp_ex>();
        // SAFETY: The QP has these calls, which are in the documented order.
        unsafe {
            let xrc = (*self.raw).qp_type == sys::IBV_QPT_XRC_SEND;
            call!(qp.wr_start());
            for (wr, sges) in lists
                .iter()
                .flat_map(|sends| sends.list.iter().map(|wr| (wr, &sends.sges)))
            {
                begin(qp, wr);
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
                    sges,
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
