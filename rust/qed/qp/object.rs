// SPDX-License-Identifier: GPL-2.0

//! qed's own record of a QP.

use super::{Settings, State};
use crate::ops::{self, Qed};
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*};

/// Dropping one frees its icids only if that involves firmware: see [`super::Numbers`].
///
/// # Invariants
///
/// `qed` is valid, and `qp` is a QP of it that this value owns.
pub(crate) struct Object {
    qed: Qed,
    qp: NonNull<raw::qed_rdma_qp>,
    pub(super) icid: u16,
    pub(super) number: u32,
    /// The state that it was last told to take.
    state: State,
}

impl Object {
    /// Creates a QP on the lowest free pair of icids. It costs no command.
    ///
    /// # Safety
    ///
    /// `qed` must stay valid, and its firmware running, until the result has been dropped.
    pub(super) unsafe fn new(qed: Qed, params: &raw::qed_rdma_create_qp_in_params) -> Result<Self> {
        let mut answer = raw::qed_rdma_create_qp_out_params::default();
        let params = core::ptr::from_ref(params).cast_mut();
        // SAFETY: `qed` is valid by the safety requirement, and only reads `params`.
        let qp = unsafe { call!(qed.rdma, rdma_create_qp(qed.context, params, &mut answer)) };
        // INVARIANT: The QP is new.
        Ok(Self {
            qed,
            qp: NonNull::new(qp).ok_or(ENOMEM)?,
            icid: answer.icid,
            number: answer.qp_id,
            state: State::Reset,
        })
    }

    pub(super) fn modify(&mut self, state: State, changes: &Settings) -> Result {
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        let mut params = changes.to_params(state);
        self.state = state;
        // SAFETY: We own the QP by the type invariant, and `&mut` keeps calls on it apart.
        let mut modify = || unsafe { call!(rdma, rdma_modify_qp(context, qp, &mut params)) };
        // qed takes the new state for granted, so only the steps from any state can be repeated.
        to_result(match state {
            State::Reset | State::Error => ops::retry_on_enomem(modify),
            _ => modify(),
        })
    }

    pub(super) fn query(&mut self) -> Result<raw::qed_rdma_query_qp_out_params> {
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        let mut answer = raw::qed_rdma_query_qp_out_params::default();
        // SAFETY: As in `modify`.
        to_result(unsafe { call!(rdma, rdma_query_qp(context, qp, &mut answer)) })?;
        Ok(answer)
    }

    /// Takes the QP away from firmware, and says whether firmware has confirmed that.
    ///
    /// A reset sends the same commands as qed's destroy, and unlike that can be tried again.
    pub(super) fn stop(&mut self) -> Result {
        let failed = match self.state {
            State::Reset => return Ok(()),
            State::Error => Ok(()),
            _ => self.modify(State::Error, &Settings::default()),
        };
        failed.and(self.modify(State::Reset, &Settings::default()))
    }

    /// Has qed free the icids of an RC QP that is not offloaded, whoever has allocated them.
    pub(super) fn free_icids(&mut self) {
        // It sends no command, and so cannot fail.
        self.modify(State::Reset, &Settings::default()).ok();
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.stop().ok();
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        // SAFETY: We own the QP by the type invariant, and this is its last use. In the reset
        // state qed only frees its record.
        unsafe { call!(rdma, rdma_destroy_qp(context, qp)) };
    }
}

// SAFETY: qed's QP is not tied to a thread.
unsafe impl Send for Object {}

// SAFETY: All methods take `self` or `&mut self`.
unsafe impl Sync for Object {}
