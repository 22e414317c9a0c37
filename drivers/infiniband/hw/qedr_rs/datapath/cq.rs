// SPDX-License-Identifier: GPL-2.0

//! Polling and arming a kernel client's CQ.
//!
//! Besides firmware's CQEs it gives completions that the driver makes: those of QP1, and the flushes
//! that firmware would never send. A client that drains a QP waits for those for ever.

use super::{
    datagrams::Datagrams,
    ring::CqRing,
    work_queue::{Output, WorkQueue},
};
use crate::{device::Device, services::Services, table};
use hsi::{
    doorbell::{self, Arm, Merge},
    Attached, CompletionQueue, CqShape, Entry, Fault, Key, QueueKind, Queues, WqeInfo,
};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};
use rdma::{wc::Completions, wr::Producer};

/// What `hsi` needs around one of firmware's CQs.
struct Host {
    id: qed::CqId,
    doorbell: qed::Doorbell<u64>,
    services: Arc<Services>,
}

impl hsi::CqHost for Host {
    #[inline]
    fn ring(&self, doorbell: u64) {
        self.doorbell.ring(doorbell);
    }

    #[cold]
    fn fault(&self, fault: Fault, cqe: [u64; 4]) {
        let (count, what) = (
            self.services.counters.stale_completions.increment(),
            (fault, cqe),
        );
        complain!(
            self.services.device,
            STRAY_COMPLETION,
            "dropped a CQ entry: {what:x?} ({count} strays so far)"
        );
    }
}

#[derive(Default)]
struct Poller {
    rings: KVec<CompletionQueue<CqRing, Host>>,
    /// The ring that the next poll starts with, so that a busy one cannot starve the others.
    turn: usize,
    queues: Queues<KVVec<Entry<Attached<WorkQueue>>>>,
    /// QP1's send and receive queue. A CQ that has one has no rings.
    datagrams: [Option<KBox<Datagrams>>; 2],
    armed: Option<Arm>,
}

impl Poller {
    fn has_cqe(&self) -> bool {
        self.rings.iter().any(CompletionQueue::has_cqe)
    }

    fn scrub(&mut self, key: Key) {
        for ring in &mut self.rings {
            ring.scrub(&mut self.queues, key, WorkQueue::lost);
        }
    }
}

#[pin_data]
pub(crate) struct KernelCq {
    #[pin]
    poller: SpinLockIrq<Poller>,
    client: rdma::cq::Handle,
    /// Notifies the client of a completion of the driver's, which may be made inside one of its verbs.
    #[pin]
    notify: Work<Self>,
    services: Arc<Services>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

impl KernelCq {
    pub(crate) fn new(device: &Device, client: rdma::cq::Handle) -> Result<Arc<Self>> {
        let cq = pin_init!(Self {
            poller <- new_spinlock_irq!(Poller::default()),
            client,
            notify <- new_work!("qedr_rs::cq::notify"),
            services: device.services.clone(),
            _function: device.function.clone(),
        });
        Arc::pin_init(cq, GFP_KERNEL)
    }

    /// Starts polling firmware's CQ `id`. Calls must not overlap.
    pub(crate) fn add_ring(
        &self,
        device: &Device,
        id: qed::CqId,
        memory: qed::Ring,
        shape: CqShape,
    ) -> Result {
        let idle = doorbell::idle_cq(id.into(), Merge::Max);
        let host = Host {
            id,
            doorbell: qed::Doorbell::new(&device.dpi, doorbell::CQ_OFFSET, idle)?,
            services: self.services.clone(),
        };
        let mut ring = CompletionQueue::new(CqRing(memory), shape, id.into(), Merge::Max, host);
        let count = self.poller.lock().rings.len().saturating_add(1);
        let mut other = KVec::with_capacity(count, GFP_KERNEL)?;

        let poller = &mut *self.poller.lock();
        poller.armed.inspect(|&arm| ring.arm(arm));
        core::mem::swap(&mut poller.rings, &mut other);
        for ring in Iterator::chain(other.drain_all(), [ring]) {
            poller.rings.push_within_capacity(ring).ok();
        }
        Ok(())
    }

    pub(crate) fn remove_ring(&self, id: qed::CqId) {
        let _dropped_after_the_lock = {
            let rings = &mut self.poller.lock().rings;
            rings
                .iter()
                .position(|ring| ring.host.id == id)
                .map(|index| rings.remove(index))
        };
    }

    #[inline(always)]
    pub(crate) fn poll(&self, completions: &mut Completions<'_>) {
        let poller = &mut *self.poller.lock();
        let count = poller.rings.len();
        for _ in 0..count {
            let index = if poller.turn < count { poller.turn } else { 0 };
            poller.turn = index.wrapping_add(1);
            if let Some(ring) = poller.rings.get_mut(index) {
                ring.poll(&mut poller.queues, &mut Output(completions));
                ring.report();
            }
            if !completions.has_room() {
                return;
            }
        }
        if count == 0 {
            poller
                .datagrams
                .iter_mut()
                .flatten()
                .for_each(|queue| queue.poll(completions));
        }
        if poller.queues.is_flushing() && !poller.has_cqe() {
            poller.queues.poll_flushed(&mut Output(completions));
        }
    }

    /// Returns whether a completion is waiting already.
    pub(crate) fn arm(&self, arm: Arm) -> bool {
        let poller = &mut *self.poller.lock();
        poller.armed = Some(arm);
        poller.rings.iter_mut().for_each(|ring| ring.arm(arm));
        poller.has_cqe()
            || poller.queues.has_flushed()
            || poller
                .datagrams
                .iter_mut()
                .flatten()
                .any(|queue| queue.has_completion())
    }

    /// Firmware has sent the notification.
    pub(crate) fn disarm(&self) {
        let poller = &mut *self.poller.lock();
        poller.armed = None;
        poller.rings.iter_mut().for_each(|ring| _ = ring.disarm());
    }

    /// Runs `change`, and notifies the armed client if that says that a completion is due.
    fn update(this: &Arc<Self>, change: impl FnOnce(&mut Poller) -> bool) {
        let poller = &mut *this.poller.lock();
        if change(poller) && poller.armed.take().is_some() {
            this.services.work.enqueue(this.clone());
        }
    }
}

impl_has_work! {
    impl HasWork<Self> for KernelCq { self.notify }
}

impl WorkItem for KernelCq {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.client.notify();
    }
}

/// The place of a work queue in its CQ.
pub(super) struct Attachment {
    cq: Arc<KernelCq>,
    pub(super) key: Key,
}

impl Attachment {
    pub(super) fn new(cq: &Arc<KernelCq>, queue: WorkQueue, kind: QueueKind) -> Result<Self> {
        let key = table::insert(
            &cq.poller,
            |poller| &mut poller.queues.table,
            Attached::new(queue, kind),
        )?;
        Ok(Self {
            cq: cq.clone(),
            key,
        })
    }

    /// Has the CQ flush all that is outstanding on a queue which firmware does not serve.
    pub(super) fn flush(&self) {
        KernelCq::update(&self.cq, |poller| poller.queues.flush(self.key));
    }

    /// Removes the CQEs of a queue that firmware has stopped.
    pub(super) fn scrub(&self) {
        self.cq.poller.lock().scrub(self.key);
    }

    /// Removes the CQEs of a queue that has been reset, and empties its shadow ring.
    pub(super) fn reset(&self, shadow: &mut Producer<WqeInfo>) {
        let poller = &mut *self.cq.poller.lock();
        poller.scrub(self.key);
        if let Some(queue) = poller.queues.stop_flushing(self.key) {
            shadow.reset(&mut queue.shadow);
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.cq.poller.lock().queues.table.remove(self.key);
    }
}

/// The place of one of QP1's queues in its CQ.
pub(crate) struct GsiAttachment {
    cq: Arc<KernelCq>,
    index: usize,
}

impl GsiAttachment {
    pub(crate) fn new(cq: &Arc<KernelCq>, queue: Datagrams) -> Result<Self> {
        let queue = KBox::new(queue, GFP_KERNEL)?;
        let mut poller = cq.poller.lock();
        let (index, place) = poller
            .datagrams
            .iter_mut()
            .enumerate()
            .find(|(_, it)| it.is_none())
            .ok_or(EINVAL)?;
        *place = Some(queue);
        Ok(Self {
            cq: cq.clone(),
            index,
        })
    }

    /// Changes the queue, and notifies the armed client if a completion is then due.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Datagrams)) {
        KernelCq::update(&self.cq, |poller| {
            let queue = poller
                .datagrams
                .get_mut(self.index)
                .and_then(Option::as_mut);
            queue.is_some_and(|queue| {
                change(queue);
                queue.has_completion()
            })
        });
    }
}

impl Drop for GsiAttachment {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self
            .cq
            .poller
            .lock()
            .datagrams
            .get_mut(self.index)
            .map(Option::take);
    }
}
