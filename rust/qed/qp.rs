// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! To firmware a RoCE QP is two objects with adjacent icids: a responder, created when the QP becomes
//! ready to receive, and a requester, created when it becomes ready to send. Until the first of
//! them exists the QP is not *offloaded*, and changing it costs no ramrod.
//!
//! An iWARP QP is one object from its creation on. It gets to RTS by [making a
//! connection](crate::iwarp).

pub use crate::qp_attr::{AddressVector, QpAttr, QpStatus, RemoteAccess, State};

use crate::{
    doorbell::Dpi,
    function::Function,
    fw_memory::{FwMemory, Parents},
    id::{CqId, PdId, SrqId, XrcdId},
    iwarp::{
        event::{Params, RequestId},
        qp::{IwarpQp, Path},
    },
    ops,
    pbl::Pbl,
    quirks::qp_state::FwQp,
};
use kernel::prelude::*;

/// A ring of work requests, and the CQ that they complete into.
pub struct WorkQueue<M> {
    /// The ring.
    pub ring: M,
    /// The CQ.
    pub cq: CqId,
}

/// Where an RC QP takes its receive buffers from.
pub enum Receives<M> {
    /// Its own queue.
    Own(WorkQueue<M>),
    /// An SRQ, completing into the given CQ.
    Srq(SrqId, CqId),
}

/// What every QP but an XRC target has.
pub struct Requester<'a, M> {
    /// The domain of its keys.
    pub pd: PdId,
    /// Where its doorbells are.
    pub dpi: &'a Dpi,
    /// Its send queue.
    pub sq: WorkQueue<M>,
    /// What its CQEs call it.
    pub cqe_handle: u64,
    /// Whether every request completes, signalled or not.
    pub signal_all: bool,
    /// Whether it may register memory and use the reserved key, as only the kernel's may.
    pub privileged: bool,
    /// Whether its owner speaks the newer format of enhanced direct push.
    pub edpm_mode: bool,
}

/// The transport of a QP, with what that needs.
pub enum Kind<'a, M> {
    /// Reliable connection.
    Rc(Requester<'a, M>, Receives<M>),
    /// The sending end of an XRC connection.
    XrcIni(Requester<'a, M>),
    /// The receiving end of an XRC connection.
    XrcTgt(XrcdId),
}

impl<M> Kind<'_, M> {
    fn parents(&self) -> Parents {
        let (requester, cq, srq) = match self {
            Self::Rc(requester, Receives::Own(queue)) => (requester, Some(queue.cq), None),
            Self::Rc(requester, Receives::Srq(srq, cq)) => (requester, Some(*cq), Some(*srq)),
            Self::XrcIni(requester) => (requester, None, None),
            Self::XrcTgt(domain) => return [Some((*domain).into()), None, None, None],
        };
        [
            Some(requester.pd.into()),
            Some(requester.sq.cq.into()),
            cq.map(Into::into),
            srq.map(Into::into),
        ]
    }
}

/// The rings of a send queue and of a receive queue.
type Rings<M> = [Option<M>; 2];

enum Transport<M> {
    Roce(FwQp<Rings<M>>),
    Iwarp(IwarpQp<Rings<M>>),
}

/// A queue pair whose rings are `M`.
pub struct Qp<M>(Transport<M>);

impl<M: AsRef<Pbl> + 'static> Qp<M> {
    /// Creates a QP in the reset state, which events will call `event_handle`.
    ///
    /// On iWARP it must be an RC QP, within [`MAX_SQ_PAGES`](crate::iwarp::MAX_SQ_PAGES) and
    /// [`MAX_RQ_PAGES`](crate::iwarp::MAX_RQ_PAGES).
    pub fn new(function: &Function, event_handle: u64, kind: Kind<'_, M>) -> Result<Self> {
        let mut params = raw::qed_rdma_create_qp_in_params::default();
        (params.qp_handle_async_hi, params.qp_handle_async_lo) = ops::halves(event_handle);
        let parents = kind.parents();
        let rings = match kind {
            Kind::Rc(requester, receives) => {
                params.qp_type = raw::QED_RDMA_QP_TYPE_RC;
                (
                    Some(requester.fill_params(&mut params)?),
                    receives.fill_params(&mut params)?,
                )
            }
            Kind::XrcIni(requester) => {
                params.qp_type = raw::QED_RDMA_QP_TYPE_XRC_INI;
                (Some(requester.fill_params(&mut params)?), None)
            }
            Kind::XrcTgt(domain) => {
                params.qp_type = raw::QED_RDMA_QP_TYPE_XRC_TGT;
                params.xrcd_id = domain.0;
                params.use_srq = true;
                (None, None)
            }
        };

        let rings = FwMemory::new(function, "QP", Rings::from(rings)).with_parents(parents);
        Ok(Self(match function.is_iwarp() {
            true => Transport::Iwarp(IwarpQp::new(params, event_handle, rings, |rings| {
                rings.each_ref().map(|ring| ring.as_ref().map(M::as_ref))
            })?),
            false => Transport::Roce(FwQp::new(&params, rings)?),
        }))
    }
}

impl<M: AsRef<Pbl>> Requester<'_, M> {
    fn fill_params(self, params: &mut raw::qed_rdma_create_qp_in_params) -> Result<M> {
        (params.qp_handle_hi, params.qp_handle_lo) = ops::halves(self.cqe_handle);
        params.pd = self.pd.0;
        params.dpi = self.dpi.index();
        params.signal_all = self.signal_all;
        params.fmr_and_reserved_lkey = self.privileged;
        params.flags = u8::from(self.edpm_mode) << raw::QED_ROCE_EDPM_MODE_SHIFT;
        params.sq_cq_id = self.sq.cq.0;
        params.sq_num_pages = self.sq.ring.as_ref().ring_pages()?;
        params.sq_pbl_ptr = self.sq.ring.as_ref().address();
        Ok(self.sq.ring)
    }
}

impl<M: AsRef<Pbl>> Receives<M> {
    fn fill_params(self, params: &mut raw::qed_rdma_create_qp_in_params) -> Result<Option<M>> {
        match self {
            Self::Own(rq) => {
                params.rq_cq_id = rq.cq.0;
                params.rq_num_pages = rq.ring.as_ref().ring_pages()?;
                params.rq_pbl_ptr = rq.ring.as_ref().address();
                Ok(Some(rq.ring))
            }
            Self::Srq(srq, cq) => {
                params.rq_cq_id = cq.0;
                params.srq_id = srq.0;
                params.use_srq = true;
                Ok(None)
            }
        }
    }
}

impl<M> Qp<M> {
    /// The number that packets call it. It stays the same through resets.
    pub fn number(&self) -> u32 {
        match &self.0 {
            Transport::Roce(qp) => qp.qp_id(),
            Transport::Iwarp(qp) => qp.icid().into(),
        }
    }

    /// The icid for the receive queue's doorbell.
    pub fn responder_icid(&self) -> u16 {
        match &self.0 {
            Transport::Roce(qp) => qp.icid(),
            Transport::Iwarp(qp) => qp.icid(),
        }
    }

    /// The icid for the send queue's doorbell.
    pub fn requester_icid(&self) -> u16 {
        match &self.0 {
            Transport::Roce(qp) => qp.icid() | 1,
            Transport::Iwarp(qp) => qp.icid(),
        }
    }

    /// The state that it was last put in or found in.
    pub fn state(&self) -> State {
        match &self.0 {
            Transport::Roce(qp) => qp.state(),
            Transport::Iwarp(qp) => qp.state(),
        }
    }

    /// Applies `changes` and moves to `state`. What qed could not follow gives `EINVAL`, but that is
    /// less than verbs forbid. After a failure the QP is as it was, or in the error state.
    ///
    /// An iWARP QP has no attributes to change, and cannot be reset. SQD starts an orderly close. The
    /// error state aborts the connection, and first waits for a handshake or a close to end.
    pub fn modify(&mut self, state: State, changes: &QpAttr) -> Result {
        match &mut self.0 {
            Transport::Roce(qp) => qp.modify(state, changes),
            Transport::Iwarp(qp) => qp.modify(state),
        }
    }

    /// Has firmware forget the QP, and so write no more of its CQEs. It is left in the error state.
    pub fn withdraw(&mut self) {
        match &mut self.0 {
            Transport::Roce(qp) => {
                for state in [State::Reset, State::Error] {
                    qp.modify(state, &QpAttr::default()).ok();
                }
            }
            Transport::Iwarp(qp) => qp.destroy(),
        }
    }

    /// Asks firmware. If the QP has failed by itself, [`Self::state`] says so from then on.
    pub fn query(&mut self) -> Result<QpStatus> {
        match &mut self.0 {
            Transport::Roce(qp) => qp.query(),
            Transport::Iwarp(qp) => Ok(qp.query()),
        }
    }

    fn iwarp(&mut self) -> Result<&mut IwarpQp<Rings<M>>> {
        match &mut self.0 {
            Transport::Roce(_) => Err(EOPNOTSUPP),
            Transport::Iwarp(qp) => Ok(qp),
        }
    }

    /// Starts an iWARP QP's connection. [`Callbacks::connection`](crate::Callbacks::connection) tells how
    /// that ends, perhaps before this returns. A second one gives `EISCONN`.
    pub fn connect(&mut self, path: &Path, params: &Params<'_>) -> Result {
        self.iwarp()?.connect(path, params)
    }

    /// As [`Self::connect`], in answer to a request.
    pub fn accept(&mut self, request: RequestId, params: &Params<'_>) -> Result {
        self.iwarp()?.accept(request, params)
    }
}
