// SPDX-License-Identifier: GPL-2.0

//! qede removes the RDMA driver from an adapter for a recovery, and never adds it again.
//!
//! Only a new registration with qede does that, and it takes all other adapters away from the driver
//! for a moment. So it is made once the recovery has ended, if none of those is in use.

use kernel::{
    device::Device,
    prelude::*,
    sync::{aref::ARef, new_mutex, Arc, Mutex},
    time::{delay::fsleep, Delta},
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};
use kernel_ext::{net, workqueue::OwnedQueue};

use super::late_notify;

const RETRY: Delta = Delta::from_millis(100);

/// A driver's registration with qede.
pub(crate) trait Register: Send + Sync {
    /// Unregisters, and registers again.
    fn renew(&self);

    /// Reports that `adapter` stays without the driver, because another is in use.
    fn stays_away(&self, adapter: &Device);
}

#[pin_data]
struct Job {
    /// The adapters that recoveries have taken away.
    #[pin]
    lost: Mutex<KVec<ARef<Device>>>,
    #[pin]
    work: Work<Self>,
    registration: Arc<dyn Register>,
}

impl_has_work! {
    impl HasWork<Self> for Job { self.work }
}

impl WorkItem for Job {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // qede holds RTNL throughout a recovery. A crash brings one to each port of a card.
        let Some(in_use) = net::with_rtnl(late_notify::any_in_use) else {
            fsleep(RETRY);
            if let Some((queue, job)) = &*JOB.lock() {
                queue.enqueue(job.clone());
            }
            return;
        };
        let lost = core::mem::take(&mut *this.lost.lock());
        if in_use {
            lost.iter().for_each(|it| this.registration.stays_away(it));
        } else if !lost.is_empty() {
            this.registration.renew();
        }
    }
}

kernel::sync::global_lock! {
    // SAFETY: `init` is called before any adapter is added.
    unsafe(uninit) static JOB: Mutex<Option<(OwnedQueue, Arc<Job>)>> = None;
}

/// # Safety
///
/// It must be called once, before any other function of this module.
pub(crate) unsafe fn init() {
    // SAFETY: By the safety requirement.
    unsafe { JOB.init() };
}

/// Renews a registration after recoveries, until it is dropped. There can be one at a time.
pub(crate) struct Readd(());

impl Readd {
    pub(crate) fn new(registration: Arc<dyn Register>) -> Result<Self> {
        let job = pin_init!(Job {
            lost <- new_mutex!(KVec::new()),
            work <- new_work!("qed::readd"),
            registration,
        });
        let job = Arc::pin_init(job, GFP_KERNEL)?;
        let queue = OwnedQueue::without_reserve(c"qed_readd")?;
        *JOB.lock() = Some((queue, job));
        Ok(Self(()))
    }
}

impl Drop for Readd {
    fn drop(&mut self) {
        let job = JOB.lock().take();
        // This waits for the work, which may take the lock.
        drop(job);
    }
}

/// A recovery has taken `adapter` away, or has kept it from being added.
pub(crate) fn lost(adapter: &Device) {
    if let Some((queue, job)) = &*JOB.lock() {
        if job.lost.lock().push(adapter.into(), GFP_KERNEL).is_err() {
            return job.registration.stays_away(adapter);
        }
        queue.enqueue(job.clone());
    }
}
