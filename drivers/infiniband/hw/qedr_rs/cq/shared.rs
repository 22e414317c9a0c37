// SPDX-License-Identifier: GPL-2.0

//! The part of a CQ that interrupts, deferred work and its QPs reach.

use super::{members::Members, poller::Poller};
use crate::{device::Device, events::Events};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed},
        new_mutex, new_spinlock_irq, Arc, Mutex, SpinLockIrq,
    },
    time::{delay::fsleep, Delta},
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};

const FAIL_QPS: u64 = 0;
const WAKE: u64 = 1;

#[pin_data]
pub(crate) struct Shared {
    /// Empty unless this is a kernel client's CQ.
    #[pin]
    pub(super) poller: SpinLockIrq<Poller>,
    #[pin]
    pub(super) members: Mutex<Members>,
    pub(super) is_kernel: bool,
    /// Whether it has failed since it last got a ring.
    failed: AtomicFlag,
    /// How often it has failed.
    failures: Atomic<u32>,
    /// How many notifications have arrived.
    notifications: Atomic<u32>,
    client: rdma::cq::Handle,
    #[pin]
    fail_qps: Work<Self, FAIL_QPS>,
    #[pin]
    wake: Work<Self, WAKE>,
    pub(super) events: Arc<Events>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

/// A CQ until its next failure. A program's CQ then stays dead. A kernel client's starts again with
/// a new ring, because the core's pool goes on handing it out.
#[derive(Clone)]
pub(crate) struct Generation {
    pub(super) cq: Arc<Shared>,
    failures: u32,
}

impl Generation {
    pub(super) fn of(cq: &Arc<Shared>) -> Self {
        Self {
            cq: cq.clone(),
            failures: cq.failures(),
        }
    }

    pub(super) fn number(&self) -> u32 {
        self.failures
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.cq.failures() != self.failures
    }
}

impl Shared {
    pub(super) fn new(
        device: &Device,
        client: rdma::cq::Handle,
        is_kernel: bool,
    ) -> Result<Arc<Self>> {
        let shared = pin_init!(Self {
            poller <- new_spinlock_irq!(Poller::new(device.events.clone())),
            members <- new_mutex!(Members::default()),
            is_kernel,
            failed: AtomicFlag::new(false),
            failures: Atomic::new(0),
            notifications: Atomic::new(0),
            client,
            fail_qps <- new_work!("qedr_rs::cq::fail_qps"),
            wake <- new_work!("qedr_rs::cq::wake"),
            events: device.events.clone(),
            _function: device.function.clone(),
        });
        Arc::pin_init(shared, GFP_KERNEL)
    }

    pub(super) fn failures(&self) -> u32 {
        self.failures.load(Acquire)
    }

    /// It has a new ring, whose failure is news.
    pub(super) fn start_again(&self) {
        self.failed.xchg(false, Full);
    }

    /// Firmware has put an entry into the armed CQ.
    pub(crate) fn notify(&self) {
        if self.is_kernel {
            self.poller.lock().disarm();
        }
        self.client.notify();
        self.notifications.add(1, Relaxed);
    }

    /// The driver or a provider has made a completion for the armed CQ, perhaps inside one of its
    /// client's verbs.
    pub(super) fn wake(this: &Arc<Self>) {
        this.events.work.enqueue::<_, WAKE>(this.clone());
    }

    /// Fails the CQ, and with it its QPs. Firmware may report the cause many times.
    pub(crate) fn fail(this: &Arc<Self>, overrun: bool) {
        if this.failed.xchg(true, Full) {
            return;
        }
        this.failures.fetch_add(1, Full);
        let Events {
            device, counters, ..
        } = &*this.events;
        if overrun {
            counters.cq_overruns.raise();
            complain!(device, CQ_OVERRUN, "a CQ has overrun, which fails its QPs");
        } else {
            counters.cq_failures.raise();
            complain!(device, CQ_FAILED, "a CQ has failed, which fails its QPs");
        }
        this.client.fail();
        this.events.work.enqueue::<_, FAIL_QPS>(this.clone());
    }

    /// Destroys firmware's CQs, and waits for their last notifications.
    pub(super) fn leave_firmware(&self, members: &mut Members) {
        const PAUSE: Delta = Delta::from_micros(100);
        const MAX_PAUSES: u32 = 1000;

        members.remove_rings(self, |_| true);
        let sent = members.notifications_sent;
        // One that came later would do no harm, but would be reported as a stray.
        for _ in 0..MAX_PAUSES {
            if sent.wrapping_sub(self.notifications.load(Relaxed) as u16) as i16 <= 0 {
                break;
            }
            fsleep(PAUSE);
        }
    }
}

impl_has_work! {
    impl HasWork<Self, FAIL_QPS> for Shared { self.fail_qps }
    impl HasWork<Self, WAKE> for Shared { self.wake }
}

impl WorkItem<FAIL_QPS> for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.members.lock().fail_qps(&this);
    }
}

impl WorkItem<WAKE> for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.client.notify();
    }
}
