// SPDX-License-Identifier: GPL-2.0

//! qed's QP state machine cannot be driven as verbs drive it.
//!
//! - Resetting a QP that is not offloaded frees its icids at once. So qed hears of no transition
//!   until the one that offloads the QP, and then gets all attributes together.
//! - An XRC INI QP has no responder, so it is offloaded only at RTS. Its RTR waits until then.
//! - qed records the new state even if a ramrod fails. So a failed transition is followed by one to
//!   ERR, on which qed and firmware then agree.
//! - qed cannot query a requester that has no responder. Such a query is answered from the
//!   attributes that were set.

use crate::{
    fw_memory::FwMemory,
    qp_attr::{QpAttr, QpStatus, State},
    quirks::qp_destroy::QedQp,
    trace,
};
use kernel::prelude::*;

/// A QP whose rings are `M`, in the state that verbs expect of it.
///
/// # Invariants
///
/// The icids of `qp` are reserved in the function's [`Icids`](crate::quirks::icids::Icids).
pub(crate) struct FwQp<M> {
    // Dropped before `rings`, which holds the function.
    qp: QedQp,
    state: State,
    is_xrc_ini: bool,
    /// Everything that was set since the last reset.
    settings: QpAttr,
    offloaded: bool,
    /// Whether the last reset failed, perhaps after the responder had gone.
    reset_failed: bool,
    rings: FwMemory<M>,
}

impl<M> FwQp<M> {
    pub(crate) fn new(
        params: &raw::qed_rdma_create_qp_in_params,
        rings: FwMemory<M>,
    ) -> Result<Self> {
        // SAFETY: The QP is dropped while `rings` still holds the function, which owns the icids.
        let qp = unsafe { rings.function().icids().create_qp(params) }?;
        // INVARIANT: Reserved just now.
        Ok(Self {
            qp,
            state: State::Reset,
            is_xrc_ini: params.qp_type == raw::QED_RDMA_QP_TYPE_XRC_INI,
            settings: QpAttr::default(),
            offloaded: false,
            reset_failed: false,
            rings,
        })
    }

    pub(crate) fn qp_id(&self) -> u32 {
        self.qp.qp_id
    }

    /// The responder's icid.
    pub(crate) fn icid(&self) -> u16 {
        self.qp.icid
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    pub(crate) fn modify(&mut self, state: State, changes: &QpAttr) -> Result {
        use State::*;
        // qed would create a half again that firmware has, and has room for only so many reads.
        let goes_back = matches!(
            (self.state, state),
            (_, Init | Rtr) | (Rtr | Error, Sqd) | (Error, Rts)
        );
        let limits = self.rings.function().limits();
        if (self.offloaded && goes_back)
            || changes.max_rd_atomic > Some(limits.max_qp_init_rd_atom)
            || changes.max_dest_rd_atomic > Some(limits.max_qp_rd_atom)
        {
            return Err(EINVAL);
        }
        let settings = self.settings.merged(changes);
        let first_offloaded = match self.is_xrc_ini {
            true => State::Rts,
            false => State::Rtr,
        };
        if self.offloaded {
            self.modify_or_fail(state, changes)?;
        } else if state == first_offloaded {
            self.offload(state, &settings)?;
        }

        self.set_state(state);
        self.settings = settings;
        if state == State::Reset {
            self.settings = QpAttr::default();
            if core::mem::take(&mut self.offloaded) {
                self.rings.function().icids().trim();
            }
        }
        Ok(())
    }

    fn set_state(&mut self, state: State) {
        let before = core::mem::replace(&mut self.state, state);
        if before != state {
            trace::qp_state(self.rings.function().device(), self.qp_id(), before, state);
        }
    }

    /// Traces and counts the ramrod `name`, and passes on its `result`.
    fn ramrod_result<T>(&self, name: &CStr, result: Result<T>) -> Result<T> {
        let status = result.as_ref().map_or_else(|error| error.to_errno(), |_| 0);
        self.rings
            .function()
            .ramrod_result(name, self.qp_id(), status)
            .and(result)
    }

    fn offload(&mut self, state: State, settings: &QpAttr) -> Result {
        let icids = self.rings.function().icids();
        icids.before_offload(self.qp.icid)?;
        self.offloaded = true;
        if state == State::Rtr {
            return self.modify_or_fail(state, settings);
        }
        let result = self
            .modify_or_fail(State::Rtr, settings)
            .and_then(|()| self.modify_or_fail(state, settings));
        // qed frees the icids of an XRC INI QP only if its requester was created.
        self.offloaded = result.is_ok() || self.rings.will_leak();
        result
    }

    fn modify_or_fail(&mut self, state: State, changes: &QpAttr) -> Result {
        let result = self.send_modify(state, changes);
        if state == State::Reset {
            self.reset_failed = result.is_err();
        }
        if result.is_err() {
            // qed has recorded the new state, and firmware may have made half of the transition.
            self.set_state(State::Error);
            self.send_modify(State::Error, &QpAttr::default()).ok();
        }
        result
    }

    fn send_modify(&mut self, state: State, changes: &QpAttr) -> Result {
        if state == State::Reset {
            let icids = self.rings.function().icids();
            icids.before_destroy(self.qp.icid);
        }
        let result = self.qp.modify(state, changes);
        self.rings
            .leak_on_timeout(self.ramrod_result(c"modify_qp", result))
    }

    pub(crate) fn query(&mut self) -> Result<QpStatus> {
        if !self.offloaded || self.is_xrc_ini || self.reset_failed {
            return Ok(QpStatus {
                rq_psn: self.settings.rq_psn.unwrap_or(0),
                sq_psn: self.settings.sq_psn.unwrap_or(0),
                draining: false,
                read_depths: None,
            });
        }
        let answer = self.qp.query();
        let answer = self.ramrod_result(c"query_qp", answer)?;
        if answer.state == raw::QED_ROCE_QP_STATE_ERR {
            self.set_state(State::Error);
        }
        Ok(QpStatus {
            rq_psn: answer.rq_psn,
            sq_psn: answer.sq_psn,
            draining: answer.draining,
            read_depths: None,
        })
    }
}

impl<M> Drop for FwQp<M> {
    fn drop(&mut self) {
        let icid = self.qp.icid;
        if self.offloaded {
            self.rings.function().icids().before_destroy(icid);
            let result = self.qp.reset();
            self.rings
                .leak_on_error(self.ramrod_result(c"destroy_qp", result));
        }
        // Firmware may still answer to the number of a leaked QP.
        if !self.rings.will_leak() {
            self.rings.function().icids().release(icid);
        }
    }
}
