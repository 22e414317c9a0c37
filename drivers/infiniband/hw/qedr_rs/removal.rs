// SPDX-License-Identifier: GPL-2.0

//! Lets an adapter's removal end although its firmware is dead.
//!
//! Removal waits for kernel clients, and they wait for their last completions without a limit.
//! After a crash qed pretends that every command has worked, and does not tell us. So a removal
//! that takes long has the driver complete those requests itself.

use crate::{device::Qedr, events::Events};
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
/// How many pauses firmware gets to show progress.
const PATIENCE: u32 = 100;

#[pin_data]
pub(crate) struct Watchdog {
    #[pin]
    work: Work<Self>,
    over: AtomicFlag,
    events: Arc<Events>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

impl Watchdog {
    pub(crate) fn new(device: &Qedr) -> Result<Arc<Self>> {
        let watchdog = pin_init!(Self {
            work <- new_work!("qedr_rs::removal"),
            over: AtomicFlag::new(false),
            events: device.events.clone(),
            _function: device.function.clone(),
        });
        Arc::pin_init(watchdog, GFP_KERNEL)
    }

    /// Watches over `remove`.
    pub(crate) fn during(this: &Arc<Self>, remove: impl FnOnce()) {
        this.events.work.enqueue(this.clone());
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
            this.events.stop_waiting_for_firmware();
        }
    }
}
