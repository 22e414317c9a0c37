// SPDX-License-Identifier: GPL-2.0

//! qed goes on delivering asynchronous events after `rdma_stop`.
//!
//! So the context pointer that it passes back is never followed. It is only looked up in a list of
//! the contexts that still exist.

use crate::{
    dev::QedDev,
    event::{self, Callbacks, Event},
    ops::Qed,
    trace,
};
use kernel::{
    device::Device,
    prelude::*,
    sync::{aref::ARef, Arc},
};

kernel::sync::global_lock! {
    // SAFETY: `init` is called before any adapter is added.
    unsafe(uninit) static LISTENERS: SpinLockIrq<KVec<Arc<Entry>>> = KVec::new();
}

/// # Safety
///
/// It must be called once, before the first [`EventContext`] is made.
pub(crate) unsafe fn init() {
    // SAFETY: By the safety requirement.
    unsafe { LISTENERS.init() };
}

struct Entry {
    listener: Arc<dyn Callbacks>,
    device: ARef<Device>,
    /// For an adapter that runs iWARP.
    iwarp: Option<Qed>,
}

fn context_of(entry: &Arc<Entry>) -> *mut c_void {
    Arc::as_ptr(entry).cast_mut().cast()
}

/// Lets a listener receive events until it is dropped.
pub(crate) struct EventContext(Arc<Entry>);

impl EventContext {
    pub(crate) fn new(dev: &QedDev, listener: Arc<dyn Callbacks>) -> Result<Self> {
        let device: &Device = dev.device();
        let entry = Entry {
            listener,
            device: device.into(),
            iwarp: dev.is_iwarp().then_some(dev.qed),
        };
        let entry = Arc::new(entry, GFP_KERNEL)?;
        LISTENERS.lock().push(entry.clone(), GFP_ATOMIC)?;
        Ok(Self(entry))
    }

    /// The callbacks to give to qed.
    pub(crate) fn callbacks(&self) -> raw::qed_rdma_events {
        raw::qed_rdma_events {
            context: context_of(&self.0),
            affiliated_event: Some(affiliated),
            unaffiliated_event: Some(unaffiliated),
        }
    }
}

impl Drop for EventContext {
    fn drop(&mut self) {
        let mut listeners = LISTENERS.lock();
        if let Some(index) = listeners.iter().position(|it| Arc::ptr_eq(it, &self.0)) {
            // `self` has another reference, so this does not drop the listener under the lock.
            drop(listeners.remove(index));
        }
        if listeners.is_empty() {
            *listeners = KVec::new();
        }
    }
}

fn deliver(context: *mut c_void, decode: impl FnOnce(&Entry) -> Event) {
    let listeners = LISTENERS.lock();
    if let Some(entry) = listeners.iter().find(|it| context_of(it) == context) {
        let event = decode(entry);
        trace::event(&entry.device, event);
        entry.listener.event(event);
    }
}

/// # Safety
///
/// Only qed may call this, as its `affiliated_event` callback.
unsafe extern "C" fn affiliated(context: *mut c_void, code: u8, argument: *mut c_void) {
    // SAFETY: qed passes a `u16` with the SRQ events, and a `regpair` with the others. It is calling for
    // the entry's adapter, whose context is therefore valid.
    deliver(context, |entry| unsafe {
        match entry.iwarp {
            Some(qed) => {
                event::decode_iwarp(code, argument, raw::qedr_rs_qed_first_srq_id(qed.context))
            }
            None => event::decode_roce(code, argument),
        }
    });
}

extern "C" fn unaffiliated(context: *mut c_void, code: u8) {
    deliver(context, |_| Event::Unknown(code));
}
