// SPDX-License-Identifier: GPL-2.0

//! What firmware reports without being asked.
//!
//! C header: [`include/linux/qed/roce_common.h`](srctree/include/linux/qed/roce_common.h)

use crate::{srq::SrqId, trace};
use kernel::{
    device::Device,
    prelude::*,
    sync::{aref::ARef, Arc},
};

/// What happened to a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QpEvent {
    /// The first packet has arrived.
    Established,
    /// The send queue has drained.
    Drained,
    /// The QP has failed, and takes nothing more from its SRQ.
    LastWqe,
    /// The QP has failed on a malformed request.
    InvalidRequest,
    /// The QP has failed on a request that it may not serve.
    AccessError,
    /// The QP has failed for another reason.
    Catastrophic,
}

/// An asynchronous event. The numbers are the handles that were given at creation.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// A CQ had no room for an entry.
    CqOverflow(u64),
    /// A CQ has failed for another reason.
    CqError(u64),
    /// An event of a QP.
    Qp(u64, QpEvent),
    /// An SRQ has fallen below its limit.
    SrqLimit(SrqId),
    /// An SRQ has run out of buffers.
    SrqEmpty(SrqId),
    /// An event with a code that this crate does not know.
    Unknown(u8),
}

/// Receives what an adapter reports.
pub trait Listener: Send + Sync {
    /// The armed CQ with `handle` has a new entry. Called in the hard interrupt of `vector`.
    fn completion(&self, vector: u8, handle: u64);

    /// Called with interrupts off, one event at a time.
    fn event(&self, event: Event);

    /// Firmware has not confirmed that it is done with an `object`, whose memory is therefore
    /// kept out of use for good.
    fn unconfirmed(&self, object: &'static str, error: Error);
}

kernel::sync::global_lock! {
    /// qed goes on delivering events after it has been stopped, so the context that it is given
    /// is only ever looked up here.
    // SAFETY: `init` is called before any adapter is added.
    unsafe(uninit) static LISTENERS: SpinLockIrq<KVec<Arc<Subscriber>>> = KVec::new();
}

/// # Safety
///
/// It must be called once, before the first [`Subscription`] is made.
pub(crate) unsafe fn init() {
    // SAFETY: By the safety requirement.
    unsafe { LISTENERS.init() };
}

struct Subscriber {
    listener: Arc<dyn Listener>,
    device: ARef<Device>,
}

fn context_of(subscriber: &Arc<Subscriber>) -> *mut c_void {
    Arc::as_ptr(subscriber).cast_mut().cast()
}

/// Lets a listener receive events until it is dropped.
pub(crate) struct Subscription(Arc<Subscriber>);

impl Subscription {
    pub(crate) fn new(device: &Device, listener: Arc<dyn Listener>) -> Result<Self> {
        let device = device.into();
        let subscriber = Arc::new(Subscriber { listener, device }, GFP_KERNEL)?;
        LISTENERS.lock().push(subscriber.clone(), GFP_ATOMIC)?;
        Ok(Self(subscriber))
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0.device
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

impl Drop for Subscription {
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

fn deliver(context: *mut c_void, event: Event) {
    let listeners = LISTENERS.lock();
    if let Some(subscriber) = listeners.iter().find(|it| context_of(it) == context) {
        trace::event(&subscriber.device, event);
        subscriber.listener.event(event);
    }
}

/// # Safety
///
/// `argument` must point to a `u16` if `code` is one of the two SRQ events, and to a `regpair`
/// otherwise.
unsafe extern "C" fn affiliated(context: *mut c_void, code: u8, argument: *mut c_void) {
    // SAFETY: Called only for the SRQ events below.
    let srq = || SrqId(unsafe { argument.cast::<u16>().read() });
    // SAFETY: Called only for the other events. A `regpair` is a little-endian 64-bit number,
    // aligned as its halves are.
    let handle = || u64::from_le(unsafe { argument.cast::<u64>().read_unaligned() });
    let qp = |event| Event::Qp(handle(), event);

    let event = match code.into() {
        raw::ROCE_ASYNC_EVENT_SRQ_LIMIT => Event::SrqLimit(srq()),
        raw::ROCE_ASYNC_EVENT_SRQ_EMPTY => Event::SrqEmpty(srq()),
        raw::ROCE_ASYNC_EVENT_CQ_OVERFLOW_ERR => Event::CqOverflow(handle()),
        raw::ROCE_ASYNC_EVENT_CQ_ERR | raw::ROCE_ASYNC_EVENT_XRC_SRQ_CATASTROPHIC_ERR => {
            Event::CqError(handle())
        }
        raw::ROCE_ASYNC_EVENT_COMM_EST => qp(QpEvent::Established),
        raw::ROCE_ASYNC_EVENT_SQ_DRAINED => qp(QpEvent::Drained),
        raw::ROCE_ASYNC_EVENT_LAST_WQE_REACHED => qp(QpEvent::LastWqe),
        raw::ROCE_ASYNC_EVENT_LOCAL_INVALID_REQUEST_ERR => qp(QpEvent::InvalidRequest),
        raw::ROCE_ASYNC_EVENT_LOCAL_ACCESS_ERR
        | raw::ROCE_ASYNC_EVENT_XRC_DOMAIN_ERR
        | raw::ROCE_ASYNC_EVENT_INVALID_XRCETH_ERR => qp(QpEvent::AccessError),
        raw::ROCE_ASYNC_EVENT_QP_CATASTROPHIC_ERR
        | raw::ROCE_ASYNC_EVENT_LOCAL_CATASTROPHIC_ERR => qp(QpEvent::Catastrophic),
        _ => Event::Unknown(code),
    };
    deliver(context, event);
}

extern "C" fn unaffiliated(context: *mut c_void, code: u8) {
    deliver(context, Event::Unknown(code));
}
