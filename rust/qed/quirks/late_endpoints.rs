// SPDX-License-Identifier: GPL-2.0

//! An iWARP endpoint keeps its callback's context for as long as firmware pleases.
//!
//! One that a SYN has made outlives its listener, and one whose connection never closes outlives its
//! QP. So a context is a cookie that is never reused, and is looked up among those that still exist.

use crate::ops::Qed;
use core::ptr;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};

/// What a cookie stands for.
pub(crate) trait Handler: Send + Sync {
    /// Called in qed's tasklet with interrupts off, one event at a time.
    ///
    /// # Safety
    ///
    /// The arguments must be those of a running callback of an endpoint that has this handler's cookie.
    unsafe fn event(&self, params: &raw::qed_iwarp_cm_event_params, info: &raw::qed_iwarp_cm_info);
}

/// A handler, and its adapter.
type Entry = (Arc<dyn Handler>, Qed);

struct Handlers {
    /// A tree cannot be made in a constant.
    by_cookie: Option<RBTree<usize, Entry>>,
    last_cookie: usize,
}

kernel::sync::global_lock! {
    // SAFETY: `init` is called before any adapter is added.
    unsafe(uninit) static HANDLERS: SpinLockIrq<Handlers> = Handlers {
        by_cookie: None,
        last_cookie: 0,
    };
}

/// # Safety
///
/// It must be called once, before the first [`Cookie`] is made.
pub(crate) unsafe fn init() {
    // SAFETY: By the safety requirement.
    unsafe { HANDLERS.init() };
}

/// Lets a handler receive events until it is dropped.
pub(crate) struct Cookie(usize);

impl Cookie {
    /// `qed` is the adapter whose endpoints are to get it.
    pub(crate) fn new(qed: Qed, handler: Arc<dyn Handler>) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let mut handlers = HANDLERS.lock();
        let cookie = handlers.last_cookie.checked_add(1).ok_or(EOVERFLOW)?;
        handlers.last_cookie = cookie;
        let tree = handlers.by_cookie.get_or_insert_with(RBTree::new);
        tree.insert(node.into_node(cookie, (handler, qed)));
        Ok(Self(cookie))
    }

    /// The `cb_context` that goes with [`callback`].
    pub(crate) fn context(&self) -> *mut c_void {
        ptr::without_provenance_mut(self.0)
    }
}

impl Drop for Cookie {
    fn drop(&mut self) {
        let mut handlers = HANDLERS.lock();
        let removed = handlers
            .by_cookie
            .as_mut()
            .map(|it| it.remove_node(&self.0));
        // The handler's last reference may sleep.
        drop(handlers);
        drop(removed);
    }
}

/// # Safety
///
/// Only qed may call this, as the `event_cb` of an endpoint.
pub(crate) unsafe extern "C" fn callback(
    context: *mut c_void,
    params: *mut raw::qed_iwarp_cm_event_params,
) -> c_int {
    // SAFETY: qed passes an event with its endpoint's `cm_info`. It leaves the status of an exception
    // unset, so that is read only for the other events. Both are copied, because a handler's last
    // event lets another thread free the endpoint.
    let (params, info) = unsafe {
        let has_status = (*params).event <= raw::QED_IWARP_EVENT_CLOSE;
        let copy = raw::qed_iwarp_cm_event_params {
            event: (*params).event,
            cm_info: (*params).cm_info,
            ep_context: (*params).ep_context,
            status: if has_status { (*params).status } else { 0 },
        };
        (copy, (*params).cm_info.read())
    };
    let handlers = HANDLERS.lock();
    let found = handlers.by_cookie.as_ref();
    let Some((handler, qed)) = found.and_then(|tree| tree.get(&context.addr())) else {
        return 0;
    };
    if params.event != raw::QED_IWARP_EVENT_ACTIVE_MPA_REPLY {
        // SAFETY: This is that callback, and the context is the handler's cookie.
        unsafe { handler.event(&params, &info) };
        return 0;
    }
    // qed takes a lock for this that needs interrupts on.
    let qed = *qed;
    drop(handlers);
    let mut rtr = raw::qed_iwarp_send_rtr_in {
        ep_context: params.ep_context,
    };
    // SAFETY: The endpoint is in its callback, so it and its adapter are live. Its QP is not destroyed
    // before its last event.
    unsafe { call!(qed.rdma, iwarp_send_rtr(qed.context, &mut rtr)) }
}
