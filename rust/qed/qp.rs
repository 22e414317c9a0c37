// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! To firmware a QP is two objects with adjacent icids: a responder, created when the QP becomes
//! ready to receive, and a requester, created when it becomes ready to send. Until the first of
//! them exists the QP is not *offloaded*, and changing it costs no ramrod.

pub use crate::qp_attr::{AddressVector, QpAttr, QpStatus, RemoteAccess, State};

use crate::{
    doorbell::Dpi,
    function::Function,
    fw_memory::{FwMemory, Parents},
    id::{CqId, PdId, SrqId, XrcdId},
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

/// A queue pair whose rings are `M`.
pub struct Qp<M>(FwQp<(Option<M>, Option<M>)>);

impl<M: AsRef<Pbl>> Qp<M> {
    /// Creates a QP in the reset state, which events will call `event_handle`.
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

        let rings = FwMemory::new(function, "QP", rings).with_parents(parents);
        FwQp::new(&params, rings).map(Self)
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
        self.0.qp_id()
    }

    /// The icid for the receive queue's doorbell.
    pub fn responder_icid(&self) -> u16 {
        self.0.icid()
    }

    /// The icid for the send queue's doorbell.
    pub fn requester_icid(&self) -> u16 {
        self.0.icid() | 1
    }

    /// The state that it was last put in or found in.
    pub fn state(&self) -> State {
        self.0.state()
    }

    /// Applies `changes` and moves to `state`. The caller checks that verbs allow that.
    ///
    /// After a failure the QP is as it was, or in the error state.
    pub fn modify(&mut self, state: State, changes: &QpAttr) -> Result {
        self.0.modify(state, changes)
    }

    /// Asks firmware. If the QP has failed by itself, [`Self::state`] says so from then on.
    pub fn query(&mut self) -> Result<QpStatus> {
        self.0.query()
    }
}
