// SPDX-License-Identifier: GPL-2.0

//! Routes what firmware reports to the object that it is about.
//!
//! Firmware is given a [`Name`]: a slot and a generation in one of these tables, never a pointer.
//! An object handles its event under the table's lock, so once it has been withdrawn no event is being
//! handled or can be. A QP only queues it there, because its client's handler may sleep.

use crate::{counters::Counters, cq, gsi, qp, srq, table, table::Table};
use hsi::Key;
use kernel::{
    device,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{
        aref::ARef,
        atomic::{AtomicFlag, Relaxed},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};
use kernel_ext::workqueue::OwnedQueue;
use qed::{srq::SrqId, Event};

/// The table that a [`Name`] is in: the CQs of a vector, or this.
const QPS: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Name {
    table: u32,
    key: Key,
}

impl From<u64> for Name {
    fn from(handle: u64) -> Self {
        Self {
            table: (handle >> 32) as u32,
            key: (handle as u32).into(),
        }
    }
}

type CqTable = SpinLockIrq<Table<Arc<cq::Shared>>>;

#[pin_data]
pub(crate) struct Events {
    /// One table for each vector, so that their interrupts share no lock.
    cqs: KVec<Pin<KBox<CqTable>>>,
    #[pin]
    qps: SpinLockIrq<Table<Arc<qp::Shared>>>,
    #[pin]
    srqs: SpinLockIrq<RBTree<SrqId, Arc<srq::Shared>>>,
    #[pin]
    datagram_qps: SpinLockIrq<Table<Arc<gsi::Shared>>>,
    pub(crate) counters: Counters,
    firmware_is_late: AtomicFlag,
    /// For what an event or a verb leads to and cannot do itself. The adapter holds the last
    /// reference to `self`, because all that is queued here holds up the adapter's removal.
    pub(crate) work: OwnedQueue,
    /// For the event handlers of QPs, which may wait for what `work` does.
    pub(crate) handlers: OwnedQueue,
    pub(crate) device: ARef<device::Device>,
}

impl Events {
    pub(crate) fn new(device: &device::Device, vectors: u8) -> Result<Arc<Self>> {
        let mut cqs = KVec::with_capacity(vectors.into(), GFP_KERNEL)?;
        for _ in 0..vectors {
            let table = KBox::pin_init(new_spinlock_irq!(Table::default()), GFP_KERNEL)?;
            cqs.push(table, GFP_KERNEL)?;
        }
        let work = OwnedQueue::new(c"qedr_rs")?;
        let handlers = OwnedQueue::new(c"qedr_rs_events")?;
        let events = pin_init!(Self {
            cqs,
            qps <- new_spinlock_irq!(Table::default()),
            srqs <- new_spinlock_irq!(RBTree::new()),
            datagram_qps <- new_spinlock_irq!(Table::default()),
            counters: Counters::new(),
            firmware_is_late: AtomicFlag::new(false),
            work,
            handlers,
            device: device.into(),
        });
        Arc::pin_init(events, GFP_KERNEL)
    }

    pub(crate) fn vectors(&self) -> u8 {
        self.cqs.len() as u8
    }

    /// Has the driver complete what kernel clients are waiting for: see [`crate::removal`].
    pub(crate) fn stop_waiting_for_firmware(&self) {
        if !self.firmware_is_late.xchg(true, Relaxed) {
            self.qps.lock().values().for_each(qp::Shared::review);
        }
        for qp in self.datagram_qps.lock().values() {
            qp.flush_if_stuck();
        }
    }

    /// An XRC SRQ has had an error completion, which does not say which QP has failed.
    pub(crate) fn xrc_target_may_have_failed(&self) {
        let qps = self.qps.lock();
        qps.values()
            .filter(|qp| qp.is_xrc_target)
            .for_each(qp::Shared::may_have_failed);
    }

    pub(crate) fn waits_for_firmware(&self) -> bool {
        !self.firmware_is_late.load(Relaxed)
    }

    /// Counts and logs an event that goes nowhere.
    pub(crate) fn stray(&self, event: &dyn core::fmt::Debug) {
        let count = self.counters.stale_events.raise();
        complain!(
            self.device,
            STRAY_EVENT,
            "dropped the event {event:x?} ({count} strays so far)"
        );
    }

    fn with_cq(&self, handle: u64, handler: impl FnOnce(&Arc<cq::Shared>)) -> Option<()> {
        let Name { table, key } = handle.into();
        self.cqs.get(table as usize)?.lock().get(key).map(handler)
    }

    fn route(&self, event: Event) -> Option<()> {
        match event {
            Event::CqOverflow(handle) => self.with_cq(handle, |cq| cq::Shared::fail(cq, true)),
            Event::CqError(handle) => self.with_cq(handle, |cq| cq::Shared::fail(cq, false)),
            Event::Qp(handle, event) => {
                let name = Some(Name::from(handle)).filter(|name| name.table == QPS)?;
                let qps = self.qps.lock();
                qps.get(name.key).map(|qp| qp::Shared::handle(qp, event))
            }
            Event::SrqLimit(id) => self.srqs.lock().get(&id).map(|srq| srq.reached_limit()),
            Event::SrqEmpty(id) => self.srqs.lock().get(&id).map(|srq| srq.ran_empty()),
            Event::Unknown(_) => None,
        }
    }
}

impl qed::Listener for Events {
    fn completion(&self, vector: u8, handle: u64) {
        if self.with_cq(handle, |cq| cq.notify()).is_none() {
            let count = self.counters.stale_events.raise();
            complain!(
                self.device,
                STRAY_EVENT,
                "dropped a notification for {handle:#x} on vector {vector} ({count} strays so far)"
            );
        }
    }

    fn event(&self, event: Event) {
        if self.route(event).is_none() {
            self.stray(&event);
        }
    }

    fn unconfirmed(&self, object: &'static str, error: Error) {
        self.counters.abandoned_objects.raise();
        complain!(
            self.device,
            DESTROY_UNCONFIRMED,
            "firmware may still use the memory of a {object} ({error:?}), so it is never freed"
        );
    }
}

enum Place {
    Slot(Name),
    Srq(SrqId),
    Datagrams(Key),
}

/// Lets events reach an object until it is dropped.
pub(crate) struct Subscription {
    events: Arc<Events>,
    place: Place,
}

impl Subscription {
    fn new(events: &Arc<Events>, place: Place) -> Self {
        let events = events.clone();
        Self { events, place }
    }

    pub(crate) fn cq(events: &Arc<Events>, vector: u8, cq: &Arc<cq::Shared>) -> Result<Self> {
        let cqs = events.cqs.get(usize::from(vector)).ok_or(EINVAL)?;
        let key = table::insert(cqs, |table| table, cq.clone())?;
        let table = vector.into();
        Ok(Self::new(events, Place::Slot(Name { table, key })))
    }

    pub(crate) fn qp(events: &Arc<Events>, qp: &Arc<qp::Shared>) -> Result<Self> {
        let key = table::insert(&events.qps, |table| table, qp.clone())?;
        Ok(Self::new(events, Place::Slot(Name { table: QPS, key })))
    }

    pub(crate) fn datagram_qp(events: &Arc<Events>, qp: &Arc<gsi::Shared>) -> Result<Self> {
        let key = table::insert(&events.datagram_qps, |table| table, qp.clone())?;
        Ok(Self::new(events, Place::Datagrams(key)))
    }

    /// Firmware names an SRQ by its id alone, so drop this before the SRQ gives that up.
    pub(crate) fn srq(events: &Arc<Events>, id: SrqId, srq: &Arc<srq::Shared>) -> Result<Self> {
        let node = RBTreeNode::new(id, srq.clone(), GFP_KERNEL)?;
        let replaced = events.srqs.lock().insert(node);
        drop(replaced);
        Ok(Self::new(events, Place::Srq(id)))
    }

    /// What firmware is to call a CQ or a QP.
    pub(crate) fn handle(&self) -> u64 {
        match self.place {
            Place::Slot(name) => (u64::from(name.table) << 32) | u64::from(u32::from(name.key)),
            Place::Srq(_) | Place::Datagrams(_) => 0,
        }
    }

    /// Gives the low half of that handle, by which a traced event is matched with its object.
    pub(crate) fn describe(&self, details: &mut rdma::Details) -> Result {
        details.hex(c"event_handle", self.handle() as u32)
    }
}

impl Drop for Subscription {
    /// The table's reference may be the last, and so is dropped after the lock.
    fn drop(&mut self) {
        match self.place {
            Place::Slot(Name { table: QPS, key }) => {
                let _qp = self.events.qps.lock().remove(key);
            }
            Place::Slot(Name { table, key }) => {
                let cqs = self.events.cqs.get(table as usize);
                let _cq = cqs.and_then(|cqs| cqs.lock().remove(key));
            }
            Place::Srq(id) => {
                let _srq = self.events.srqs.lock().remove_node(&id);
            }
            Place::Datagrams(key) => {
                let _qp = self.events.datagram_qps.lock().remove(key);
            }
        }
    }
}
