// SPDX-License-Identifier: GPL-2.0

//! qed's own record of a QP.

use super::{Settings, State};
use crate::ops::Qed;
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{error::to_result, prelude::*};

/// Dropping one gives its icids back, unless it is an XRC sender that was never offloaded.
///
/// # Invariants
///
/// `qed` is valid, and `qp` is a QP of it that this value owns.
pub(crate) struct Object {
    qed: Qed,
    qp: NonNull<raw::qed_rdma_qp>,
    pub(super) icid: u16,
    pub(super) number: u32,
    /// The state that it was last told to take, if any.
    state: Option<State>,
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
            state: None,
        })
    }

    pub(super) fn modify(&mut self, state: State, changes: &Settings) -> Result {
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        let mut params = changes.to_params(state);
        self.state = Some(state);
        // SAFETY: We own the QP by the type invariant, and `&mut` keeps calls on it apart.
        to_result(unsafe { call!(rdma, rdma_modify_qp(context, qp, &mut params)) })
    }

    pub(super) fn query(&mut self) -> Result<raw::qed_rdma_query_qp_out_params> {
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        let mut answer = raw::qed_rdma_query_qp_out_params::default();
        // SAFETY: As in `modify`.
        to_result(unsafe { call!(rdma, rdma_query_qp(context, qp, &mut answer)) })?;
        Ok(answer)
    }

    /// Drops it, and says whether firmware has confirmed that.
    pub(super) fn destroy(self) -> Result {
        // SAFETY: `ManuallyDrop` rules out any later use.
        unsafe { ManuallyDrop::new(self).free() }
    }

    /// Drops a new object, but leaves its icids taken.
    pub(super) fn destroy_keeping_icids(mut self) {
        self.state = Some(State::Reset);
    }

    /// # Safety
    ///
    /// `self` must not be used or dropped afterwards.
    unsafe fn free(&mut self) -> Result {
        // qed frees no icids in the reset state, and destroys nothing that is connected.
        let last = match self.state {
            None => Some(State::Init),
            Some(State::Reset | State::Init | State::Error) => None,
            Some(_) => Some(State::Error),
        };
        let stopped = last.map_or(Ok(()), |state| self.modify(state, &Settings::default()));
        let (Qed { rdma, context, .. }, qp) = (self.qed, self.qp.as_ptr());
        // SAFETY: We own the QP by the type invariant. qed frees it whatever it returns.
        let destroyed = to_result(unsafe { call!(rdma, rdma_destroy_qp(context, qp)) });
        stopped.and(destroyed)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: This is the last use.
        unsafe { self.free() }.ok();
    }
}

// SAFETY: qed's QP is not tied to a thread.
unsafe impl Send for Object {}

// SAFETY: All methods take `self` or `&mut self`.
unsafe impl Sync for Object {}
