// SPDX-License-Identifier: GPL-2.0

//! Lets an adapter's removal end although its firmware is dead.
//!
//! Removal waits for kernel clients, and they wait for their last completions without a limit.
//! After a crash qed pretends that every command has worked, but nothing is flushed. So a removal
//! that takes long has the driver complete those requests itself, and end the iWARP connections that are
//! being made or closed.
//!
//! Before a recovery takes the device, kernel clients see their QPs fail and get time to close them.
//! The NVMe host deletes a controller that has a queue on a device that goes, and fails its I/O. One that
//! is between two connections waits for the new device.

use crate::{
    services::Services,
    table::{self, Listeners, Subscription},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};

const PAUSE: Delta = Delta::from_millis(10);
/// How many pauses a removal may take before firmware counts as late.
const PATIENCE: u32 = 100;
/// How many pauses kernel clients get to close their QPs before a recovery.
const CLOSING: u32 = 400;
/// For what a client releases after its last QP.
const AFTERMATH: Delta = Delta::from_millis(500);

/// A kernel client's QP, or any iWARP QP.
pub(crate) trait Waiter: Send + Sync {
    /// Called once a second for as long as the removal lasts. It may not sleep.
    fn firmware_is_late(self: Arc<Self>);

    /// Called again and again before a recovery. Returns whether its client is expected to close it.
    /// It may not sleep.
    fn firmware_is_dead(self: Arc<Self>) -> bool;
}

#[pin_data]
pub(crate) struct Watchdog {
    #[pin]
    work: Work<Self>,
    over: AtomicFlag,
    waiters: Listeners<dyn Waiter>,
    services: Arc<Services>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    function: qed::Function,
}

impl Watchdog {
    pub(crate) fn new(function: &qed::Function, services: Arc<Services>) -> Result<Arc<Self>> {
        let waiters = table::listeners()?;
        let watchdog = pin_init!(Self {
            work <- new_work!("qedr_rs::removal"),
            over: AtomicFlag::new(false),
            waiters,
            services,
            function: function.clone(),
        });
        Arc::pin_init(watchdog, GFP_KERNEL)
    }

    pub(crate) fn subscribe(&self, qp: Arc<dyn Waiter>) -> Result<Subscription<dyn Waiter>> {
        Subscription::new(&self.waiters, qp)
    }

    /// Fails the QPs of kernel clients, and returns whether there are any.
    fn fail_clients(&self) -> bool {
        let mut any = false;
        for qp in self.waiters.lock().values() {
            any |= qp.clone().firmware_is_dead();
        }
        any
    }

    /// Fails the QPs of kernel clients, and waits for those to close them.
    pub(crate) fn await_clients(&self) {
        if !self.fail_clients() {
            return;
        }
        for _ in (0..CLOSING).take_while(|_| self.fail_clients()) {
            fsleep(PAUSE);
        }
        fsleep(AFTERMATH);
    }

    /// Watches over `remove`.
    pub(crate) fn during(this: &Arc<Self>, remove: impl FnOnce()) {
        this.services.removal.enqueue(this.clone());
        remove();
        this.over.store(true, Relaxed);
    }
}

impl_has_work! {
    impl HasWork<Self> for Watchdog { self.work }
}

impl WorkItem for Watchdog {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        loop {
            for _ in 0..PATIENCE {
                if this.over.load(Relaxed) {
                    return;
                }
                fsleep(PAUSE);
            }
            for qp in this.waiters.lock().values() {
                qp.clone().firmware_is_late();
            }
            if this.function.is_recovering() {
                this.fail_clients();
            }
        }
    }
}
