// SPDX-License-Identifier: GPL-2.0

//! qed goes on delivering asynchronous events after `rdma_stop`, and after a failed `rdma_init`.
//!
//! It would call a module that may have been unloaded, both from its RDMA events and from an iWARP
//! endpoint that has never closed. No operation withdraws those callbacks, so the entry of qed's own
//! table through which it reaches them is cleared.

use crate::{
    dev::QedDev,
    event::{self, Callbacks, Event},
    quirks, trace,
};
use kernel::{prelude::*, sync::Arc};

struct Target {
    listener: Arc<dyn Callbacks>,
    dev: Arc<QedDev>,
}

/// Lets a listener receive events. Once it has been dropped, qed calls nothing for any RDMA event.
pub(crate) struct EventContext(Arc<Target>);

impl EventContext {
    pub(crate) fn new(dev: &Arc<QedDev>, listener: Arc<dyn Callbacks>) -> Result<Self> {
        let dev = dev.clone();
        Ok(Self(Arc::new(Target { listener, dev }, GFP_KERNEL)?))
    }

    /// The callbacks to give to qed, for the adapter of this context.
    pub(crate) fn callbacks(&self) -> raw::qed_rdma_events {
        raw::qed_rdma_events {
            context: Arc::as_ptr(&self.0).cast_mut().cast(),
            affiliated_event: Some(affiliated),
            unaffiliated_event: Some(unaffiliated),
        }
    }
}

impl Drop for EventContext {
    fn drop(&mut self) {
        // SAFETY: The context is valid by the invariant of the device, which has checked qed's layout.
        // qed's tasklet reads the entry once for each event, and skips a null one.
        unsafe { raw::qedr_rs_qed_rdma_stop_events(self.0.dev.qed.context) };
        quirks::flush_tasklet();
    }
}

/// # Safety
///
/// `context` must be that of a running callback.
unsafe fn deliver(context: *mut c_void, decode: impl FnOnce(&QedDev) -> Event) {
    // SAFETY: It is the `Target` of an `EventContext`, whose drop waits for the callback.
    let Target { listener, dev } = unsafe { &*context.cast() };
    let event = decode(dev);
    trace::event(dev.device(), event);
    listener.event(event);
}

/// # Safety
///
/// Only qed may call this, as its `affiliated_event` callback.
unsafe extern "C" fn affiliated(context: *mut c_void, code: u8, argument: *mut c_void) {
    // SAFETY: This is a callback. qed passes a `u16` with the SRQ events, and a `regpair` with the others.
    // Its context is valid by the invariant of `dev`.
    unsafe {
        deliver(context, |dev| {
            if dev.is_iwarp() {
                let first_srq_id = raw::qedr_rs_qed_first_srq_id(dev.qed.context);
                event::decode_iwarp(code, argument, first_srq_id)
            } else {
                event::decode_roce(code, argument)
            }
        })
    }
}

/// # Safety
///
/// Only qed may call this, as its `unaffiliated_event` callback.
unsafe extern "C" fn unaffiliated(context: *mut c_void, code: u8) {
    // SAFETY: This is a callback.
    unsafe { deliver(context, |_| Event::Unknown(code)) }
}
