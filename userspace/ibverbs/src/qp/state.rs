// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Modifying and querying a QP, and keeping the provider in step with its state.

use core::ffi::c_int;
use core::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use super::QpObject;
use crate::error::{self, check};
use crate::log::refused;
use crate::{context, Arc, Control, Provider, Result};

/// The states of a QP that matter to its queues, in the order in which it passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QpState {
    /// RESET.
    Reset,
    /// INIT.
    Init,
    /// RTR.
    Rtr,
    /// RTS or SQD.
    Rts,
    /// ERR. A QP that fails by itself while it is sending may go on counting as that.
    Error,
}

impl QpState {
    fn from_raw(state: sys::ibv_qp_state) -> Self {
        match state {
            sys::IBV_QPS_RESET => Self::Reset,
            sys::IBV_QPS_INIT => Self::Init,
            sys::IBV_QPS_RTR => Self::Rtr,
            sys::IBV_QPS_ERR => Self::Error,
            _ => Self::Rts,
        }
    }
}

/// What a modification changed.
pub struct Modification {
    /// The state before.
    pub from: QpState,
    /// The state now, which may be the same.
    pub to: QpState,
    /// If it set the path: whether that may lead back to the QP's own address.
    pub loopback: Option<bool>,
}

/// Asks the kernel whether the QP is in the error state.
///
/// # Safety
///
/// `qp` must be allocated, and its context open.
unsafe fn is_in_error(qp: *mut sys::ibv_qp) -> bool {
    let (mut attributes, mut initial, mut request) = Default::default();
    let (mask, bytes) = (sys::IBV_QP_STATE as c_int, size_of::<sys::ibv_query_qp>());
    // SAFETY: The caller promises an allocated header and an open context, which is all that the
    // command reads. Its answers go to locals, and `request` is one of `bytes`.
    let code = unsafe {
        sys::ibv_cmd_query_qp(qp, &mut attributes, mask, &mut initial, &mut request, bytes)
    };
    code == 0 && attributes.qp_state == sys::IBV_QPS_ERR
}

/// Tells the provider that the QP has gone from `state` to `to`.
///
/// # Safety
///
/// `header` must be a live QP of `P`, and `state` the contents of its mutex. The calling thread must
/// have no reference to the QP's queues.
unsafe fn notify_provider<P: Provider>(
    header: *mut sys::ibv_qp,
    state: &mut QpState,
    to: QpState,
    loopback: Option<bool>,
) {
    let from = core::mem::replace(state, to);
    let change = Modification { from, to, loopback };
    // SAFETY: The caller promises a live QP of `P`, whose context is open by the verbs contract. It
    // also promises that this thread has no reference to the queues, as the token requires.
    unsafe {
        let provider = context::provider::<P>((*header).context);
        provider.qp_modified(QpObject::<P>::of(header), change, &mut Control::new());
    }
}

/// Whether a QP that refuses sends has failed by itself in RTR, and takes them from now on.
///
/// # Safety
///
/// `header` must be a live QP of `P`, and the calling thread must have no reference to its queues.
#[cold]
pub(crate) unsafe fn has_failed_unnoticed<P: Provider>(header: *mut sys::ibv_qp) -> bool {
    // SAFETY: The caller promises a live QP of `P`, and that this thread has no reference to its
    // queues. `state` is that QP's, as `notify_provider` requires.
    unsafe {
        // Whoever has the mutex may be waiting for this thread's `ibv_wr_*` section.
        let Ok(mut state) = QpObject::<P>::of(header).state.try_lock() else {
            return false;
        };
        let failed = *state == QpState::Rtr && is_in_error(header);
        if failed {
            notify_provider::<P>(header, &mut state, QpState::Error, None);
        }
        failed
    }
}

pub(super) unsafe extern "C" fn query_qp<P: Provider>(
    header: *mut sys::ibv_qp,
    attributes: *mut sys::ibv_qp_attr,
    mask: c_int,
    initial: *mut sys::ibv_qp_init_attr,
) -> c_int {
    let mut request = sys::ibv_query_qp::default();
    let bytes = size_of_val(&request);
    // SAFETY: By the verbs contract the QP is a live one of `P`, and both answers are writable. No
    // queue calls the program, so this thread has no reference to one. `request` is a local of
    // `bytes`.
    error::code(|| unsafe {
        let qp = QpObject::<P>::of(header);
        // Only before RTS does a failure change anything for the provider. A modification that is
        // under way will tell it the state anyway.
        let state = qp
            .state
            .try_lock()
            .ok()
            .filter(|state| **state < QpState::Rts);
        check(sys::ibv_cmd_query_qp(
            header,
            attributes,
            mask,
            initial,
            &mut request,
            bytes,
        ))?;
        if let Some((capacities, signal_all)) = qp.created {
            ((*attributes).cap, (*initial).cap) = (capacities, capacities);
            (*initial).sq_sig_all = signal_all.into();
        }
        if let (Some(mut state), sys::IBV_QPS_ERR) = (state, (*attributes).qp_state) {
            notify_provider::<P>(header, &mut state, QpState::Error, None);
        }
        Ok(())
    })
}

/// Whether a path's source and destination are one GID, or that cannot be told.
///
/// # Safety
///
/// `context` must be open.
unsafe fn is_loopback(context: *mut sys::ibv_context, path: &sys::ibv_ah_attr) -> bool {
    let (mut source, index) = (sys::ibv_gid::default(), path.grh.sgid_index.into());
    // SAFETY: The caller promises an open context. Every member of the GID union covers the same 16
    // bytes, so `raw` is initialized.
    unsafe {
        sys::ibv_query_gid(context, path.port_num, index, &mut source) != 0
            || source.raw == path.grh.dgid.raw
    }
}

pub(super) unsafe extern "C" fn modify_qp<P: Provider>(
    header: *mut sys::ibv_qp,
    attributes: *mut sys::ibv_qp_attr,
    mask: c_int,
) -> c_int {
    let mut request = sys::ibv_modify_qp::default();
    let bytes = size_of_val(&request);
    let has = |field: u32| mask as u32 & field != 0;
    // SAFETY: By the verbs contract the QP is a live one of `P`, and the fields that the mask names
    // are set. No queue calls the program, so this thread has no reference to one. `request` is a
    // local of `bytes`.
    error::code(|| unsafe {
        let qp = QpObject::<P>::of(header);
        let state = &mut *qp.state.lock().unwrap_or_else(PoisonError::into_inner);
        let to = match has(sys::IBV_QP_STATE) {
            true => QpState::from_raw((*attributes).qp_state),
            false => *state,
        };
        if let Err(error) = check(sys::ibv_cmd_modify_qp(
            header,
            attributes,
            mask,
            &mut request,
            bytes,
        )) {
            let (number, from) = ((*header).qp_num, *state);
            // A driver may put the QP in the error state when a modification fails.
            if from < QpState::Rts && is_in_error(header) {
                notify_provider::<P>(header, state, QpState::Error, None);
            }
            return Err(refused(
                error,
                format_args!("the kernel did not take QP {number:#x} from {from:?} to {to:?} with mask {mask:#x} ({error}); see its log"),
            ));
        }
        let loopback =
            has(sys::IBV_QP_AV).then(|| is_loopback((*header).context, &(*attributes).ah_attr));
        notify_provider::<P>(header, state, to, loopback);
        Ok(())
    })
}

/// The header of a QP.
struct Header(NonNull<sys::ibv_qp>);

// SAFETY: The pointer is used only to query the QP, which libibverbs allows from any thread.
unsafe impl Send for Header {}

/// Has the kernel look at a QP, from any thread and for as long as the QP exists.
///
/// # Invariants
///
/// A header in the mutex is allocated, and the command that creates its QP has returned.
#[derive(Clone)]
pub struct QpProbe(Arc<Mutex<Option<Header>>>);

impl QpProbe {
    /// Queries the QP. A driver that does not see completions learns so that it has failed.
    pub fn query(&self) {
        if let Ok(Some(Header(qp))) = self.0.lock().as_deref() {
            // SAFETY: By the type invariant the header is allocated, and the mutex holds off
            // `ProbeRegistration::drop`. `if_open` keeps its context open.
            unsafe { context::if_open((*qp.as_ptr()).context, || _ = is_in_error(qp.as_ptr())) };
        }
    }
}

/// The QP's end of its [`QpProbe`]s. Dropping it cuts them off.
pub(super) struct ProbeRegistration(QpProbe);

impl ProbeRegistration {
    /// Its probes do nothing yet.
    pub(super) fn new() -> Result<Self> {
        Arc::new(Mutex::new(None)).map(|shared| Self(QpProbe(shared)))
    }

    /// # Safety
    ///
    /// The kernel must have created `qp`, which must stay allocated until `self` has been dropped.
    pub(super) unsafe fn connect(&self, qp: *mut sys::ibv_qp) {
        // INVARIANT: By the safety requirement, and by `drop`.
        *self.0 .0.lock().unwrap_or_else(PoisonError::into_inner) = NonNull::new(qp).map(Header);
    }

    pub(super) fn probe(&self) -> QpProbe {
        self.0.clone()
    }
}

impl Drop for ProbeRegistration {
    fn drop(&mut self) {
        *self.0 .0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
