// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An RC QP, from the program's side and from firmware's.

use std::ffi::c_int;

use hsi::abi::QpRequest;

use crate::{created, kernel, Bed, Cq, Fault, Receives, Sends, Srq};

/// What a QP is created with.
#[derive(Clone, Copy, Default)]
pub struct QpOptions<'a> {
    /// The depth of both queues.
    pub depth: u32,
    /// The SGEs per request that it asks for, if more than one.
    pub sges: u32,
    /// The inline bytes that it asks for.
    pub inline: u32,
    /// Whether it is connected to its own address.
    pub loopback: bool,
    /// Whether it is in a thread domain, and has the `ibv_wr_*` calls.
    pub unlocked: bool,
    /// Whether it has the `ibv_wr_*` calls without being in a thread domain.
    pub builders: bool,
    /// The `IBV_QP_EX_WITH_*` that it then asks for, besides writes.
    pub send_ops: u32,
    /// Whether it is the sender of an XRC connection.
    pub xrc: bool,
    /// The SRQ that it has instead of a receive queue.
    pub srq: Option<&'a Srq>,
    /// How its creation is to go wrong.
    pub fault: Option<Fault>,
}

/// A connected QP. Dropping destroys it.
pub struct Qp {
    pub(crate) raw: *mut sys::ibv_qp,
    icid: u16,
    request: QpRequest,
    loopback: bool,
}

// SAFETY: Verbs are thread-safe, but for those that the caller of `Bed::new` has promised to keep apart.
unsafe impl Sync for Qp {}
// SAFETY: Any thread may call verbs.
unsafe impl Send for Qp {}

impl Bed {
    /// Creates a QP whose queues both complete into `cq`, and takes it to RTS.
    pub fn qp(&self, cq: &Cq, options: QpOptions<'_>) -> Result<Qp, c_int> {
        let QpOptions {
            depth,
            sges,
            inline,
            loopback,
            unlocked,
            builders,
            send_ops,
            xrc,
            srq,
            fault,
        } = options;
        kernel::FAULT.set(fault);
        let icid = self.next_icid();
        let mut attributes = sys::ibv_qp_init_attr_ex {
            send_cq: cq.raw,
            recv_cq: cq.raw,
            cap: sys::ibv_qp_cap {
                max_send_wr: depth,
                max_recv_wr: depth,
                max_send_sge: sges.max(1),
                max_recv_sge: sges.max(1),
                max_inline_data: inline,
            },
            srq: srq.map_or(std::ptr::null_mut(), |srq| srq.raw),
            qp_type: if xrc {
                sys::IBV_QPT_XRC_SEND
            } else {
                sys::IBV_QPT_RC
            },
            comp_mask: sys::IBV_QP_INIT_ATTR_PD
                | if unlocked || builders {
                    sys::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
                } else {
                    0
                },
            pd: if unlocked { self.unlocked_pd } else { self.pd },
            send_ops_flags: (sys::IBV_QP_EX_WITH_RDMA_WRITE | send_ops).into(),
            ..Default::default()
        };
        // SAFETY: The context, the domain and the CQ are alive.
        let raw = created(unsafe {
            self.extended().create_qp_ex.unwrap()(self.context, &mut attributes)
        })?;
        let request = kernel::LAST_QP.get();
        let qp = Qp {
            raw,
            icid,
            request,
            loopback,
        };
        qp.connect();
        Ok(qp)
    }

    /// The QPs of this thread that the kernel has.
    pub fn live_qps(&self) -> usize {
        kernel::LIVE_QPS.get()
    }

    /// The doorbells that the kernel would repeat for that QP's send and receive queues.
    pub fn qp_records(&self, qp: &Qp) -> [u32; 2] {
        [qp.icid + 1, qp.icid].map(|icid| self.record(icid) as u32)
    }
}

/// The error of a post, and the index of the request that it refused.
fn posted<T>(code: c_int, list: &[T], bad: *mut T) -> Result<(), (c_int, usize)> {
    match code {
        0 => Ok(()),
        _ => Err((
            code,
            (bad as usize - list.as_ptr() as usize) / size_of::<T>(),
        )),
    }
}

impl Qp {
    fn modify(&self, qp_state: u32, mask: u32) {
        let mut attributes = sys::ibv_qp_attr {
            qp_state,
            ..Default::default()
        };
        attributes.ah_attr.grh.dgid.raw = [u8::from(!self.loopback); 16];
        let mask = (sys::IBV_QP_STATE | mask) as c_int;
        // SAFETY: The QP is alive.
        let code = unsafe { sys::ibv_modify_qp(self.raw, &mut attributes, mask) };
        assert_eq!(code, 0);
    }

    /// Takes it from RESET to RTS.
    pub fn connect(&self) {
        self.modify(sys::IBV_QPS_INIT, 0);
        self.modify(sys::IBV_QPS_RTR, sys::IBV_QP_AV);
        self.modify(sys::IBV_QPS_RTS, 0);
    }

    /// Takes it to RESET.
    pub fn reset(&self) {
        self.modify(sys::IBV_QPS_RESET, 0);
    }

    /// Its number.
    pub fn number(&self) -> u32 {
        0xff_0000 | u32::from(self.icid)
    }

    /// The bytes of its rings, which the kernel would pin.
    pub fn pinned(&self) -> u64 {
        self.request.sq_len + self.request.rq_len
    }

    /// The first `words` of its send ring and of its receive ring.
    pub fn rings(&self, words: usize) -> [Vec<u64>; 2] {
        let QpRequest {
            sq_addr,
            sq_len,
            rq_addr,
            rq_len,
            ..
        } = self.request;
        assert!((1..=sq_len.min(rq_len) / 8).contains(&(words as u64)));
        [sq_addr, rq_addr].map(|start| {
            // SAFETY: The rings are what the provider told the kernel, and the QP is alive.
            unsafe { std::slice::from_raw_parts(start as *const u64, words) }.to_vec()
        })
    }

    /// The elements of its send ring.
    pub fn send_ring(&self) -> Vec<[u64; 2]> {
        let (start, elements) = (self.request.sq_addr, self.request.sq_len as usize / 16);
        // SAFETY: As in `rings`.
        unsafe { std::slice::from_raw_parts(start as *const _, elements) }.to_vec()
    }

    fn handle(&self) -> u64 {
        (u64::from(self.request.qp_handle_hi) << 32) | u64::from(self.request.qp_handle_lo)
    }

    /// The CQE that completes its sends up to the `count`th, with firmware's `status`.
    pub fn sent(&self, count: usize, status: u8) -> [u64; 4] {
        [
            u64::from(count as u16),
            self.handle(),
            0,
            u64::from(status) << 56,
        ]
    }

    /// The CQE that completes its `count`th receive, with firmware's `status`.
    pub fn received(&self, count: usize, status: u8) -> [u64; 4] {
        [
            0,
            self.handle(),
            64 << 32,
            (u64::from(status) << 56) | (1 << 49) | (u64::from(count as u16) << 32),
        ]
    }

    /// The CQE that completes the receive `id` of its SRQ.
    pub fn received_from_srq(&self, id: u64) -> [u64; 4] {
        [id, self.handle(), 64 << 32, 2 << 49]
    }

    /// `ibv_post_send`.
    #[inline(always)]
    pub fn send(&self, sends: &mut Sends) -> Result<(), (c_int, usize)> {
        let mut bad = std::ptr::null_mut();
        // SAFETY: The QP is alive, every provider has this operation, and the list owns its parts.
        let code = unsafe {
            (*(*self.raw).context).ops.post_send.unwrap_unchecked()(
                self.raw,
                sends.list.as_mut_ptr(),
                &mut bad,
            )
        };
        posted(code, &sends.list, bad)
    }

    /// `ibv_post_recv`.
    #[inline(always)]
    pub fn receive(&self, receives: &mut Receives) -> Result<(), (c_int, usize)> {
        let mut bad = std::ptr::null_mut();
        // SAFETY: As in `send`.
        let code = unsafe {
            (*(*self.raw).context).ops.post_recv.unwrap_unchecked()(
                self.raw,
                receives.list.as_mut_ptr(),
                &mut bad,
            )
        };
        posted(code, &receives.list, bad)
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        // SAFETY: The QP is alive, and is not used again.
        assert_eq!(unsafe { sys::ibv_destroy_qp(self.raw) }, 0);
    }
}
