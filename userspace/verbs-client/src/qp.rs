// SPDX-License-Identifier: GPL-2.0 OR MIT

//! RC queue pairs.

use crate::{
    done, made, memory::REMOTE_ACCESS, offered, Context, Cq, ObjectId, Region, Span, Srq, Window,
    PORT,
};
use std::{ffi::c_int, io, ptr};

/// An `enum ibv_qp_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(u32);

#[allow(missing_docs)]
impl State {
    pub const RESET: Self = Self(sys::IBV_QPS_RESET);
    pub const DRAINING: Self = Self(sys::IBV_QPS_SQD);
    pub const ERROR: Self = Self(sys::IBV_QPS_ERR);
}

/// A connection to a QP on the same port.
#[derive(Clone, Copy)]
pub struct Path {
    /// The port's GID that both ends use.
    pub gid_index: u8,
    /// The other end's number.
    pub peer: u32,
    /// The exponent of the time that it waits for an acknowledge.
    pub timeout: u8,
    /// How often it repeats a request that was lost or found no receive. 7 is the most.
    pub retries: u8,
}

/// What a send request does. A [`Span`] is at the other end, and its length is not used.
#[allow(missing_docs)]
pub enum Operation<'a> {
    Send,
    SendWithImmediate(u32),
    Write(Span),
    WriteWithImmediate(Span, u32),
    Read(Span),
    Invalidate(u32),
    /// Binds the window to the request's buffer, which is in the region, under the key.
    Bind(&'a Window, &'a Region, u32),
}

/// A send request. It is always signalled.
#[allow(missing_docs)]
pub struct Work<'a> {
    pub id: u64,
    pub operation: Operation<'a>,
    pub buffer: Span,
    pub solicited: bool,
}

/// Calls `post` with a list that is valid until it returns, and with room for a pointer.
pub(crate) fn with_receives(
    requests: impl IntoIterator<Item = (u64, Span)>,
    post: impl FnOnce(*mut sys::ibv_recv_wr, *mut *mut sys::ibv_recv_wr) -> c_int,
) -> io::Result<()> {
    let entry = |(wr_id, span): (u64, Span)| {
        let request = sys::ibv_recv_wr {
            wr_id,
            num_sge: 1,
            ..Default::default()
        };
        (request, span.sge())
    };
    let mut list: Vec<_> = requests.into_iter().map(entry).collect();
    let mut next = ptr::null_mut();
    for (request, sge) in list.iter_mut().rev() {
        (request.next, request.sg_list) = (next, sge);
        next = request;
    }
    done(post(next, &mut ptr::null_mut()))
}

/// An RC QP.
///
/// # Invariants
///
/// `raw` is a live QP that this value owns.
pub struct Qp {
    raw: *mut sys::ibv_qp,
    depths: (u32, u32),
    pub(crate) context: Context,
    _uses: ([Cq; 2], Option<Srq>),
}

impl Qp {
    /// Creates one that completes sends into the first CQ, and receives into the second.
    pub fn new(context: &Context, cqs: [Cq; 2], srq: Option<Srq>, depth: u32) -> io::Result<Self> {
        let mut init = sys::ibv_qp_init_attr {
            send_cq: cqs[0].raw(),
            recv_cq: cqs[1].raw(),
            srq: srq.as_ref().map_or(ptr::null_mut(), Srq::raw),
            qp_type: sys::IBV_QPT_RC,
            sq_sig_all: 1,
            ..Default::default()
        };
        (init.cap.max_send_wr, init.cap.max_send_sge) = (depth, 1);
        (init.cap.max_recv_wr, init.cap.max_recv_sge) = (depth, 1);
        // SAFETY: All are live. A provider takes its objects for those of one context.
        let raw = unsafe {
            let mut owners = cqs
                .iter()
                .map(|cq| (*cq.raw()).context)
                .chain(srq.iter().map(|srq| (*srq.raw()).context));
            if owners.any(|owner| owner != context.raw()) {
                return Err(io::ErrorKind::InvalidInput.into());
            }
            made(sys::ibv_create_qp(context.pd(), &mut init))?
        };
        // INVARIANT: It is new.
        Ok(Self {
            raw,
            depths: (init.cap.max_send_wr, init.cap.max_recv_wr),
            context: context.clone(),
            _uses: (cqs, srq),
        })
    }

    /// What events call it.
    pub fn id(&self) -> ObjectId {
        ObjectId(self.raw.addr())
    }

    /// What packets call it.
    pub fn number(&self) -> u32 {
        // SAFETY: By the type invariant.
        unsafe { (*self.raw).qp_num }
    }

    /// How many sends, and how many receives, it holds.
    pub fn depths(&self) -> (u32, u32) {
        self.depths
    }

    pub(crate) fn modify(
        &self,
        state: u32,
        mut attributes: sys::ibv_qp_attr,
        mask: u32,
    ) -> io::Result<()> {
        attributes.qp_state = state;
        // SAFETY: By the type invariant.
        done(unsafe {
            sys::ibv_modify_qp(
                self.raw,
                &mut attributes,
                (mask | sys::IBV_QP_STATE) as c_int,
            )
        })
    }

    /// Changes nothing but the state.
    pub fn move_to(&self, state: State) -> io::Result<()> {
        self.modify(state.0, Default::default(), 0)
    }

    /// Takes it from the reset state to being ready to receive.
    pub fn listen(&self, path: Path) -> io::Result<()> {
        let mut to = sys::ibv_qp_attr {
            port_num: PORT,
            qp_access_flags: REMOTE_ACCESS,
            path_mtu: sys::IBV_MTU_1024,
            dest_qp_num: path.peer,
            max_dest_rd_atomic: 1,
            min_rnr_timer: 12,
            ..Default::default()
        };
        (to.ah_attr.is_global, to.ah_attr.port_num) = (1, PORT);
        let route = &mut to.ah_attr.grh;
        (route.sgid_index, route.hop_limit) = (path.gid_index, 1);
        // SAFETY: The context is open.
        done(unsafe {
            sys::ibv_query_gid(
                self.context.raw(),
                PORT,
                path.gid_index.into(),
                &mut route.dgid,
            )
        })?;

        let init = sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT | sys::IBV_QP_ACCESS_FLAGS;
        let path = sys::IBV_QP_AV | sys::IBV_QP_PATH_MTU | sys::IBV_QP_DEST_QPN;
        let responder =
            sys::IBV_QP_RQ_PSN | sys::IBV_QP_MAX_DEST_RD_ATOMIC | sys::IBV_QP_MIN_RNR_TIMER;
        self.modify(sys::IBV_QPS_INIT, to, init)?;
        self.modify(sys::IBV_QPS_RTR, to, path | responder)
    }

    /// Takes it from the reset state to being ready to send.
    pub fn connect(&self, path: Path) -> io::Result<()> {
        let to = sys::ibv_qp_attr {
            timeout: path.timeout,
            retry_cnt: path.retries,
            rnr_retry: path.retries,
            max_rd_atomic: 1,
            ..Default::default()
        };
        let retries = sys::IBV_QP_TIMEOUT | sys::IBV_QP_RETRY_CNT | sys::IBV_QP_RNR_RETRY;
        self.listen(path)?;
        self.modify(
            sys::IBV_QPS_RTS,
            to,
            retries | sys::IBV_QP_SQ_PSN | sys::IBV_QP_MAX_QP_RD_ATOMIC,
        )
    }

    /// Changes the timeout of a QP that is draining, and leaves it so.
    pub fn set_timeout(&self, timeout: u8) -> io::Result<()> {
        let to = sys::ibv_qp_attr {
            timeout,
            ..Default::default()
        };
        self.modify(sys::IBV_QPS_SQD, to, sys::IBV_QP_TIMEOUT)
    }

    /// Asks the driver for its state.
    pub fn state(&self) -> io::Result<State> {
        let (mut attributes, mut init) = (sys::ibv_qp_attr::default(), Default::default());
        // SAFETY: By the type invariant.
        done(unsafe {
            sys::ibv_query_qp(
                self.raw,
                &mut attributes,
                sys::IBV_QP_STATE as c_int,
                &mut init,
            )
        })?;
        Ok(State(attributes.qp_state))
    }

    /// Posts a request.
    pub fn send(&self, work: Work<'_>) -> io::Result<()> {
        self.send_with(work, &[])
    }

    /// Posts a request that has `more` buffers after its first. The ring then holds fewer requests.
    pub fn send_with(&self, work: Work<'_>, more: &[Span]) -> io::Result<()> {
        let mut sges: Vec<_> = [work.buffer]
            .iter()
            .chain(more)
            .map(|it| it.sge())
            .collect();
        let mut request = sys::ibv_send_wr {
            wr_id: work.id,
            sg_list: sges.as_mut_ptr(),
            num_sge: sges.len().try_into().map_err(io::Error::other)?,
            send_flags: if work.solicited {
                sys::IBV_SEND_SOLICITED
            } else {
                0
            },
            ..Default::default()
        };
        let nowhere = Span::default();
        let (opcode, remote, argument) = match work.operation {
            Operation::Send => (sys::IBV_WR_SEND, nowhere, 0),
            Operation::SendWithImmediate(value) => (sys::IBV_WR_SEND_WITH_IMM, nowhere, value),
            Operation::Write(to) => (sys::IBV_WR_RDMA_WRITE, to, 0),
            Operation::WriteWithImmediate(to, value) => {
                (sys::IBV_WR_RDMA_WRITE_WITH_IMM, to, value)
            }
            Operation::Read(from) => (sys::IBV_WR_RDMA_READ, from, 0),
            Operation::Invalidate(key) => {
                request.num_sge = 0;
                (sys::IBV_WR_LOCAL_INV, nowhere, key)
            }
            Operation::Bind(window, region, key) => {
                request.num_sge = 0;
                request.__bindgen_anon_2.bind_mw.mw = window.raw;
                request.__bindgen_anon_2.bind_mw.rkey = key;
                request.__bindgen_anon_2.bind_mw.bind_info = sys::ibv_mw_bind_info {
                    mr: region.raw,
                    addr: work.buffer.address,
                    length: work.buffer.length.into(),
                    mw_access_flags: REMOTE_ACCESS,
                };
                (sys::IBV_WR_BIND_MW, nowhere, 0)
            }
        };
        request.opcode = opcode;
        request.__bindgen_anon_1.imm_data = argument;
        request.wr.rdma.remote_addr = remote.address;
        request.wr.rdma.rkey = remote.key;
        let post = offered(self.context.operations().post_send)?;
        // SAFETY: The QP and all that the request points to are live. It is not inline, so only
        // the adapter follows its addresses.
        done(unsafe { post(self.raw, &mut request, &mut ptr::null_mut()) })
    }

    /// Posts ids with their buffers, as one list.
    pub fn receive(&self, requests: impl IntoIterator<Item = (u64, Span)>) -> io::Result<()> {
        let post = offered(self.context.operations().post_recv)?;
        // SAFETY: The QP is live, and the list is valid during the call.
        with_receives(requests, |first, refused| unsafe {
            post(self.raw, first, refused)
        })
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { sys::ibv_destroy_qp(self.raw) };
    }
}
