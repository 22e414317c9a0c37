// SPDX-License-Identifier: GPL-2.0

//! The part of a CQ that interrupts, deferred work and its QPs reach.

use super::rings::Rings;
use crate::{
    datapath::cq::KernelCq,
    device::Device,
    error_watch::{Page, Scan},
    events::CqListener,
    services::Services,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed},
        new_mutex, Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};

#[pin_data]
pub(super) struct CqState {
    #[pin]
    pub(super) rings: Mutex<Rings>,
    /// For a kernel client's CQ.
    poller: Option<Arc<KernelCq>>,
    /// How often it has failed.
    generation: Atomic<u32>,
    /// The last generation in which it was given work. Until then another failure is no news.
    used_generation: Atomic<u32>,
    /// How many notifications have arrived.
    notifications: Atomic<u32>,
    pub(super) client: rdma::cq::Handle,
    #[pin]
    fail_qps: Work<Self>,
    services: Arc<Services>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

impl CqState {
    pub(super) fn new(
        device: &Device,
        client: rdma::cq::Handle,
        poller: Option<Arc<KernelCq>>,
    ) -> Result<Arc<Self>> {
        let state = pin_init!(Self {
            rings <- new_mutex!(Rings::default()),
            poller,
            generation: Atomic::new(0),
            used_generation: Atomic::new(0),
            notifications: Atomic::new(0),
            client,
            fail_qps <- new_work!("qedr_rs::cq::fail_qps"),
            services: device.services.clone(),
            _function: device.function.clone(),
        });
        Arc::pin_init(state, GFP_KERNEL)
    }

    pub(super) fn generation(&self) -> u32 {
        self.generation.load(Acquire)
    }

    /// A work queue has got a ring of `generation`.
    pub(super) fn use_generation(&self, generation: u32) {
        self.used_generation.xchg(generation, Full);
    }

    /// Destroys firmware's CQs, and waits for their last notifications.
    pub(super) fn leave_firmware(&self) -> Result {
        const PAUSE: Delta = Delta::from_micros(100);
        const MAX_PAUSES: u32 = 1000;

        let mut rings = self.rings.lock();
        rings.leave_firmware()?;
        // One that came later would do no harm, but would be reported as a stray.
        for _ in 0..MAX_PAUSES {
            if rings
                .notifications_sent
                .wrapping_sub(self.notifications.load(Relaxed) as u16) as i16
                <= 0
            {
                break;
            }
            fsleep(PAUSE);
        }
        Ok(())
    }
}

impl CqListener for CqState {
    fn notify(&self) {
        if let Some(poller) = &self.poller {
            poller.disarm();
        }
        self.client.notify();
        self.notifications.add(1, Relaxed);
    }

    fn fail(self: Arc<Self>, overrun: bool) {
        let used = self.used_generation.load(Acquire);
        if self
            .generation
            .cmpxchg(used, used.wrapping_add(1), Full)
            .is_err()
        {
            return;
        }
        let Services {
            device,
            counters,
            work,
            ..
        } = &*self.services;
        if overrun {
            counters.cq_overruns.increment();
            complain!(device, CQ_OVERRUN, "a CQ has overrun, which fails its QPs");
        } else {
            counters.cq_failures.increment();
            complain!(device, CQ_FAILED, "a CQ has failed, which fails its QPs");
        }
        self.client.fail();
        work.enqueue(self.clone());
    }
}

impl Scan for CqState {
    fn scan(&self, page: &mut Page) -> bool {
        self.rings.lock().scan(page)
    }
}

impl_has_work! {
    impl HasWork<Self> for CqState { self.fail_qps }
}

impl WorkItem for CqState {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.rings.lock().fail_qps(this.generation());
    }
}
