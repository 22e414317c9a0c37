// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! To firmware a QP is two objects with adjacent icids: a responder, created when the QP becomes
//! ready to receive, and a requester, created when it becomes ready to send. Until the first of
//! them exists the QP is not *offloaded*, and changing it costs no command.

mod numbers;
mod object;
mod settings;

pub(crate) use numbers::Numbers;
pub use settings::{Path, RemoteAccess, Settings, State};

use crate::{
    lent::Lent, ops, srq::SrqId, taint::Base, trace, CqId, Function, PageList, PdId, Window, XrcdId,
};
use kernel::prelude::*;
use object::Object;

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
    Shared(SrqId, CqId),
}

/// What every QP but an XRC target has.
pub struct Requester<'a, M> {
    /// The domain of its keys.
    pub pd: PdId,
    /// Where its doorbells are.
    pub window: &'a Window,
    /// Its send queue.
    pub sq: WorkQueue<M>,
    /// What its CQEs call it.
    pub cqe_handle: u64,
    /// Whether every request completes, signalled or not.
    pub signal_all: bool,
    /// Whether it may register memory and use the reserved key, as only the kernel's may.
    pub privileged: bool,
    /// Whether its owner speaks the newer format of enhanced direct push.
    pub new_push_format: bool,
}

/// The transport of a QP, with what that needs.
pub enum Kind<'a, M> {
    /// Reliable connection.
    Rc(Requester<'a, M>, Receives<M>),
    /// The sending end of an XRC connection.
    XrcSender(Requester<'a, M>),
    /// The receiving end of an XRC connection.
    XrcTarget(XrcdId),
}

impl<M> Kind<'_, M> {
    fn bases(&self) -> [Option<Base>; 4] {
        let (requester, cq, srq) = match self {
            Self::Rc(requester, Receives::Own(queue)) => (requester, Some(queue.cq), None),
            Self::Rc(requester, Receives::Shared(srq, cq)) => (requester, Some(*cq), Some(*srq)),
            Self::XrcSender(requester) => (requester, None, None),
            Self::XrcTarget(domain) => return [Some((*domain).into()), None, None, None],
        };
        [
            Some(requester.pd.into()),
            Some(requester.sq.cq.into()),
            cq.map(Into::into),
            srq.map(Into::into),
        ]
    }
}

/// What firmware knows of a QP that its owner does not.
pub struct Progress {
    /// The next sequence number to receive.
    pub receive_psn: u32,
    /// The next sequence number to send.
    pub send_psn: u32,
    /// Whether the send queue is still draining.
    pub draining: bool,
}

/// A queue pair whose rings are `M`.
///
/// # Invariants
///
/// The icids of `object` are claimed in the function's [`Numbers`].
pub struct Qp<M> {
    // Dropped before `rings`, which holds the function.
    object: Object,
    state: State,
    is_xrc_sender: bool,
    /// Everything that was set since the last reset.
    settings: Settings,
    offloaded: bool,
    /// Whether the last reset failed, perhaps after the responder had gone.
    half_reset: bool,
    rings: Lent<(Option<M>, Option<M>)>,
}

impl<M: AsRef<PageList>> Qp<M> {
    /// Creates a QP in the reset state, which events will call `event_handle`.
    pub fn new(function: &Function, event_handle: u64, kind: Kind<'_, M>) -> Result<Self> {
        let mut params = raw::qed_rdma_create_qp_in_params::default();
        (params.qp_handle_async_hi, params.qp_handle_async_lo) = ops::halves(event_handle);
        let bases = kind.bases();
        let rings = match kind {
            Kind::Rc(requester, receives) => {
                params.qp_type = raw::QED_RDMA_QP_TYPE_RC;
                (
                    Some(requester.describe(&mut params)?),
                    receives.describe(&mut params)?,
                )
            }
            Kind::XrcSender(requester) => {
                params.qp_type = raw::QED_RDMA_QP_TYPE_XRC_INI;
                (Some(requester.describe(&mut params)?), None)
            }
            Kind::XrcTarget(domain) => {
                params.qp_type = raw::QED_RDMA_QP_TYPE_XRC_TGT;
                params.xrcd_id = domain.0;
                params.use_srq = true;
                (None, None)
            }
        };

        // SAFETY: The object is dropped while `rings` still holds the function.
        let object = unsafe { function.numbers().claim(&params) }?;
        // INVARIANT: Claimed just now.
        Ok(Self {
            object,
            state: State::Reset,
            is_xrc_sender: params.qp_type == raw::QED_RDMA_QP_TYPE_XRC_INI,
            settings: Settings::default(),
            offloaded: false,
            half_reset: false,
            rings: Lent::new(function, "QP", rings).standing_on(bases),
        })
    }
}

impl<M: AsRef<PageList>> Requester<'_, M> {
    fn describe(self, params: &mut raw::qed_rdma_create_qp_in_params) -> Result<M> {
        (params.qp_handle_hi, params.qp_handle_lo) = ops::halves(self.cqe_handle);
        params.pd = self.pd.0;
        params.dpi = self.window.index();
        params.signal_all = self.signal_all;
        params.fmr_and_reserved_lkey = self.privileged;
        params.flags = u8::from(self.new_push_format) << raw::QED_ROCE_EDPM_MODE_SHIFT;
        params.sq_cq_id = self.sq.cq.0;
        params.sq_num_pages = self.sq.ring.as_ref().ring_pages()?;
        params.sq_pbl_ptr = self.sq.ring.as_ref().address();
        Ok(self.sq.ring)
    }
}

impl<M: AsRef<PageList>> Receives<M> {
    fn describe(self, params: &mut raw::qed_rdma_create_qp_in_params) -> Result<Option<M>> {
        match self {
            Self::Own(rq) => {
                params.rq_cq_id = rq.cq.0;
                params.rq_num_pages = rq.ring.as_ref().ring_pages()?;
                params.rq_pbl_ptr = rq.ring.as_ref().address();
                Ok(Some(rq.ring))
            }
            Self::Shared(srq, cq) => {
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
        self.object.number
    }

    /// The icid for the receive queue's doorbell.
    pub fn responder_icid(&self) -> u16 {
        self.object.icid
    }

    /// The icid for the send queue's doorbell.
    pub fn requester_icid(&self) -> u16 {
        self.object.icid | 1
    }

    /// The state that it was last put in or found in.
    pub fn state(&self) -> State {
        self.state
    }

    /// Applies `changes` and moves to `state`. The caller checks that verbs allow that.
    ///
    /// After a failure the QP is as it was, or in the error state.
    pub fn modify(&mut self, state: State, changes: &Settings) -> Result {
        let settings = self.settings.with(changes);
        let first_offloaded = match self.is_xrc_sender {
            true => State::ReadyToSend,
            false => State::ReadyToReceive,
        };
        if self.offloaded {
            self.command(state, changes)?;
        } else if state == first_offloaded {
            self.offload(state, &settings)?;
        }

        self.enter(state);
        self.settings = settings;
        if state == State::Reset {
            self.settings = Settings::default();
            if core::mem::take(&mut self.offloaded) {
                self.rings.function().numbers().tidy();
            }
        }
        Ok(())
    }

    fn enter(&mut self, state: State) {
        let before = core::mem::replace(&mut self.state, state);
        if before != state {
            trace::qp_state(self.rings.function().device(), self.number(), before, state);
        }
    }

    /// Records a `command`, and passes on its `result`.
    fn record<T>(&self, command: &CStr, result: Result<T>) -> Result<T> {
        let status = result.as_ref().map_or_else(|error| error.to_errno(), |_| 0);
        self.rings
            .function()
            .record(command, self.number(), status)
            .and(result)
    }

    fn offload(&mut self, state: State, settings: &Settings) -> Result {
        let numbers = self.rings.function().numbers();
        numbers.before_offload(self.object.icid)?;
        self.offloaded = true;
        if state == State::ReadyToReceive {
            return self.command(state, settings);
        }
        let result = self
            .command(State::ReadyToReceive, settings)
            .and_then(|()| self.command(state, settings));
        // qed frees the icids of a sender only if firmware has had it.
        self.offloaded = result.is_ok() || self.rings.in_doubt();
        result
    }

    fn command(&mut self, state: State, changes: &Settings) -> Result {
        let result = self.send_modify(state, changes);
        if state == State::Reset {
            self.half_reset = result.is_err();
        }
        if result.is_err() {
            // qed takes the new state for granted, and firmware may have done half of it.
            self.enter(State::Error);
            self.send_modify(State::Error, &Settings::default()).ok();
        }
        result
    }

    fn send_modify(&mut self, state: State, changes: &Settings) -> Result {
        if state == State::Reset {
            let numbers = self.rings.function().numbers();
            numbers.before_destroy(self.object.icid);
        }
        let result = self.object.modify(state, changes);
        self.rings.after_command(self.record(c"modify_qp", result))
    }

    /// Asks firmware. If the QP has failed by itself, [`Self::state`] says so from then on.
    pub fn query(&mut self) -> Result<Progress> {
        // qed cannot ask about a requester that has no responder, which half a reset leaves too.
        if !self.offloaded || self.is_xrc_sender || self.half_reset {
            return Ok(Progress {
                receive_psn: self.settings.receive_psn.unwrap_or(0),
                send_psn: self.settings.send_psn.unwrap_or(0),
                draining: false,
            });
        }
        let answer = self.object.query();
        let answer = self.record(c"query_qp", answer)?;
        if answer.state == raw::QED_ROCE_QP_STATE_ERR {
            self.enter(State::Error);
        }
        Ok(Progress {
            receive_psn: answer.rq_psn,
            send_psn: answer.sq_psn,
            draining: answer.draining,
        })
    }
}

impl<M> Drop for Qp<M> {
    fn drop(&mut self) {
        let icid = self.object.icid;
        if self.offloaded {
            self.rings.function().numbers().before_destroy(icid);
            let result = self.object.stop();
            self.rings.after_destroy(self.record(c"destroy_qp", result));
        }
        // Firmware may still answer to the number of a QP in doubt.
        if !self.rings.in_doubt() {
            self.rings.function().numbers().release(icid);
        }
    }
}
