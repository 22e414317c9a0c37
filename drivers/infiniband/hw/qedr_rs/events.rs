// SPDX-License-Identifier: GPL-2.0

//! Routes what firmware reports to the object that it is about.
//!
//! The handle that firmware is given names a table in its upper half, and has a key into that in its
//! lower one. It is never a pointer. Listeners are called in interrupt context.

use crate::{
    services::Services,
    table::{self, Listeners, Subscription},
};
use hsi::Key;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use qed::{
    iwarp::{self, ConnectionEvent},
    srq::SrqId,
    Event, QpEvent,
};
use rdma::iw;

/// A CQ, to firmware's events.
pub(crate) trait CqListener: Send + Sync {
    /// Firmware has put a CQE into the armed CQ.
    fn notify(&self);

    /// It has failed. Firmware may say so many times.
    fn fail(self: Arc<Self>, overrun: bool);
}

/// A QP, to firmware's events and to its CQs.
pub(crate) trait QpListener: Send + Sync {
    fn event(self: Arc<Self>, event: QpEvent);

    /// News of its iWARP connection.
    fn connection(self: Arc<Self>, event: ConnectionEvent<'_>);

    /// A CQE says that this QP, which has an SRQ, may have failed. It does not sleep.
    fn may_have_failed(self: Arc<Self>);

    /// One of its CQs has failed. It sleeps.
    fn fail_with_cq(self: Arc<Self>);

    fn is_xrc_target(&self) -> bool;
}

/// An SRQ, to firmware's events.
pub(crate) trait SrqListener: Send + Sync {
    fn event(&self, event: rdma::srq::Event);
}

/// What sees to it that each request for an iWARP connection gets an answer.
pub(crate) trait RequestWatch: Send + Sync {
    /// One has arrived.
    fn wake(self: Arc<Self>);
}

pub(crate) fn to_client(peer: iwarp::Params<'_>) -> iw::Params<'_> {
    iw::Params {
        private_data: peer.private_data,
        ird: peer.ird.into(),
        ord: peer.ord.into(),
    }
}

/// The upper half of a QP's handle. That of a CQ's is its completion vector.
const QP_TABLE: u32 = u32::MAX;

fn handle(table: u32, key: Key) -> u64 {
    (u64::from(table) << u32::BITS) | u64::from(u32::from(key))
}

fn split(handle: u64) -> (u32, Key) {
    ((handle >> u32::BITS) as u32, (handle as u32).into())
}

#[pin_data]
pub(crate) struct Events {
    /// One table for each vector, so that their interrupts share no lock.
    cqs: KVec<Listeners<dyn CqListener>>,
    qps: Listeners<dyn QpListener>,
    #[pin]
    srqs: SpinLockIrq<RBTree<SrqId, Arc<dyn SrqListener>>>,
    listeners: Listeners<iw::Listener>,
    request_watches: Listeners<dyn RequestWatch>,
    services: Arc<Services>,
}

impl Events {
    pub(crate) fn new(services: Arc<Services>, vectors: u8) -> Result<Arc<Self>> {
        let mut cqs = KVec::with_capacity(vectors.into(), GFP_KERNEL)?;
        for _ in 0..vectors {
            cqs.push(table::listeners()?, GFP_KERNEL)?;
        }
        let qps = table::listeners()?;
        let (listeners, request_watches) = (table::listeners()?, table::listeners()?);
        let events = pin_init!(Self {
            cqs,
            qps,
            srqs <- new_spinlock_irq!(RBTree::new()),
            listeners,
            request_watches,
            services,
        });
        Arc::pin_init(events, GFP_KERNEL)
    }

    pub(crate) fn vectors(&self) -> u8 {
        self.cqs.len() as u8
    }

    /// Also gives the handle that firmware is to have.
    pub(crate) fn subscribe_cq(
        &self,
        vector: u8,
        cq: Arc<dyn CqListener>,
    ) -> Result<(Subscription<dyn CqListener>, u64)> {
        let subscription = Subscription::new(self.cqs.get(usize::from(vector)).ok_or(EINVAL)?, cq)?;
        let handle = handle(vector.into(), subscription.key);
        Ok((subscription, handle))
    }

    /// Also gives the handle that firmware is to have.
    pub(crate) fn subscribe_qp(
        &self,
        qp: Arc<dyn QpListener>,
    ) -> Result<(Subscription<dyn QpListener>, u64)> {
        let subscription = Subscription::new(&self.qps, qp)?;
        let handle = handle(QP_TABLE, subscription.key);
        Ok((subscription, handle))
    }

    /// Firmware names an SRQ by its id alone, so drop the result before the SRQ gives that up.
    pub(crate) fn subscribe_srq(
        self: Arc<Self>,
        id: SrqId,
        srq: Arc<dyn SrqListener>,
    ) -> Result<SrqSubscription> {
        let node = RBTreeNode::new(id, srq, GFP_KERNEL)?;
        let replaced = self.srqs.lock().insert(node);
        drop(replaced);
        Ok(SrqSubscription { events: self, id })
    }

    pub(crate) fn subscribe_listener(
        &self,
        listener: Arc<iw::Listener>,
    ) -> Result<Subscription<iw::Listener>> {
        Subscription::new(&self.listeners, listener)
    }

    pub(crate) fn subscribe_request_watch(
        &self,
        watch: Arc<dyn RequestWatch>,
    ) -> Result<Subscription<dyn RequestWatch>> {
        Subscription::new(&self.request_watches, watch)
    }

    /// Whether there is any QP but QP1.
    pub(crate) fn has_qps(&self) -> bool {
        self.qps.lock().values().next().is_some()
    }

    /// An XRC SRQ has had an error completion, which does not say which QP has failed.
    pub(crate) fn xrc_target_may_have_failed(&self) {
        for qp in self.qps.lock().values().filter(|qp| qp.is_xrc_target()) {
            qp.clone().may_have_failed();
        }
    }

    fn with_cq(&self, handle: u64, call: impl FnOnce(&Arc<dyn CqListener>)) -> Option<()> {
        let (vector, key) = split(handle);
        self.cqs.get(vector as usize)?.lock().get(key).map(call)
    }

    fn with_qp(&self, handle: u64, call: impl FnOnce(Arc<dyn QpListener>)) -> Option<()> {
        match split(handle) {
            (QP_TABLE, key) => self.qps.lock().get(key).map(|qp| call(qp.clone())),
            _ => None,
        }
    }

    /// qed would pick the first listener on the port, whatever its IP version.
    fn route_request(&self, request: &iwarp::Request<'_>) -> Result {
        let local = request.local;
        let listeners = self.listeners.lock();
        let closest = listeners
            .values()
            .filter(|listener| listener.matches(local))
            .max_by_key(|listener| {
                let own = listener.address();
                (own.ip() == local.ip(), own.is_ipv4() == local.is_ipv4())
            });
        closest.ok_or(ECONNREFUSED)?.request(&iw::Request {
            id: request.id.0,
            local,
            remote: request.remote,
            params: to_client(request.params),
        })
    }

    fn route(&self, event: Event) -> Option<()> {
        let to_srq = |id, event| self.srqs.lock().get(&id).map(|srq| srq.event(event));
        match event {
            Event::CqOverflow(handle) => self.with_cq(handle, |cq| cq.clone().fail(true)),
            Event::CqError(handle) => self.with_cq(handle, |cq| cq.clone().fail(false)),
            Event::Qp(handle, event) => self.with_qp(handle, |qp| qp.event(event)),
            Event::SrqLimit(id) => to_srq(id, rdma::srq::Event::LimitReached),
            Event::SrqEmpty(id) => to_srq(id, rdma::srq::Event::Error),
            Event::Unknown(_) => None,
        }
    }
}

impl qed::Callbacks for Events {
    fn completion(&self, vector: u8, handle: u64) {
        if self.with_cq(handle, |cq| cq.notify()).is_none() {
            let count = self.services.counters.stale_events.increment();
            complain!(
                self.services.device,
                STRAY_EVENT,
                "dropped a notification for {handle:#x} on vector {vector} ({count} strays so far)"
            );
        }
    }

    fn event(&self, event: Event) {
        if self.route(event).is_none() {
            self.services.stray_event(&event);
        }
    }

    fn request(&self, request: Option<&iwarp::Request<'_>>) -> bool {
        for watch in self.request_watches.lock().values() {
            watch.clone().wake();
        }
        request.is_some_and(|request| self.route_request(request).is_ok())
    }

    fn connection(&self, handle: u64, event: ConnectionEvent<'_>) {
        if self.with_qp(handle, |qp| qp.connection(event)).is_none() {
            self.services.stray_event(&handle);
        }
    }

    fn leaked(&self, object: &'static str, error: Error) {
        self.services.counters.abandoned_objects.increment();
        complain!(
            self.services.device,
            DESTROY_UNCONFIRMED,
            "firmware may still use the memory of a {object} ({error:?}), so it is never freed"
        );
    }
}

/// Lets events reach an SRQ until it is dropped.
pub(crate) struct SrqSubscription {
    events: Arc<Events>,
    id: SrqId,
}

impl Drop for SrqSubscription {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.events.srqs.lock().remove_node(&self.id);
    }
}
