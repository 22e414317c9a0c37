// SPDX-License-Identifier: GPL-2.0

//! `rdma_destroy_qp` frees qed's record of a QP even if it fails, so it cannot be tried again.
//!
//! It can fail for mere lack of memory, and firmware would then keep the QP for good. A transition
//! to RESET sends the same ramrods and can be repeated, so a QP is always reset first.

use crate::{
    ops::Qed,
    qp_attr::{QpAttr, State},
    quirks,
};
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*};

/// A `struct qed_rdma_qp`. Dropping one frees its icids only if it is offloaded: see
/// [`crate::quirks::icids`].
///
/// # Invariants
///
/// `qed` is valid, and `qp` is a QP of it that this value owns.
pub(crate) struct QedQp {
    qed: Qed,
    qp: NonNull<raw::qed_rdma_qp>,
    pub(super) icid: u16,
    pub(super) qp_id: u32,
    /// The state that it was last told to take.
    state: State,
}

impl QedQp {
    /// Creates a QP on the lowest free pair of icids. It costs no ramrod.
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
            qp_id: answer.qp_id,
            state: State::Reset,
        })
    }

    pub(super) fn modify(&mut self, state: State, changes: &QpAttr) -> Result {
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        let mut params = changes.to_params(state);
        self.state = state;
        // SAFETY: We own the QP by the type invariant, and `&mut` keeps calls on it apart.
        let mut modify = || unsafe { call!(rdma, rdma_modify_qp(context, qp, &mut params)) };
        // qed records the new state even if it fails, so only transitions that are valid from any
        // state can be repeated.
        to_result(match state {
            State::Reset | State::Error => quirks::retry_on_enomem(modify),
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

    /// Destroys the QP in firmware by way of ERR and RESET. It succeeds if firmware has confirmed
    /// that.
    pub(super) fn reset(&mut self) -> Result {
        let to_error = match self.state {
            State::Reset => return Ok(()),
            State::Error => Ok(()),
            _ => self.modify(State::Error, &QpAttr::default()),
        };
        to_error.and(self.modify(State::Reset, &QpAttr::default()))
    }

    /// Has qed free the icids of an RC QP that is not offloaded, whoever has allocated them.
    pub(super) fn free_icids(&mut self) {
        // It sends no ramrod, and so cannot fail.
        self.modify(State::Reset, &QpAttr::default()).ok();
    }
}

impl Drop for QedQp {
    fn drop(&mut self) {
        self.reset().ok();
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        // SAFETY: We own the QP by the type invariant, and this is its last use. In the reset
        // state qed only frees its record.
        unsafe { call!(rdma, rdma_destroy_qp(context, qp)) };
    }
}

// SAFETY: qed's QP is not tied to a thread.
unsafe impl Send for QedQp {}

// SAFETY: All methods take `self` or `&mut self`.
unsafe impl Sync for QedQp {}
