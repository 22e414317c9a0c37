// SPDX-License-Identifier: GPL-2.0

//! Ending what a client or firmware leaves unanswered while an iWARP connection is made.
//!
//! A request that nobody answers would keep one of the adapter's 256 endpoints for SYNs. A client
//! whose handshake never ends could not even destroy its id.

use crate::{
    events::{Events, RequestWatch},
    services::Services,
    table::Subscription,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        new_mutex, Arc, Mutex,
    },
    time::{delay::fsleep, Delta, Instant, Monotonic},
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};

const PERIOD: Delta = Delta::from_millis(100);
/// How long a client has to answer a request.
const REQUEST_PATIENCE: Delta = Delta::from_secs(20);

/// A QP that has started a handshake.
pub(crate) trait Handshake: Send + Sync {
    fn is_pending(&self) -> bool;

    /// Tells the client that it has failed, if it is still pending.
    fn time_out(&self);
}

type Started = (Instant<Monotonic>, Arc<dyn Handshake>);

#[pin_data]
struct Timer {
    #[pin]
    handshakes: Mutex<KVec<Started>>,
    #[pin]
    work: Work<Self>,
    stopped: AtomicFlag,
    services: Arc<Services>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    function: qed::Function,
}

impl RequestWatch for Timer {
    fn wake(self: Arc<Self>) {
        self.services.work.enqueue(self.clone());
    }
}

impl_has_work! {
    impl HasWork<Self> for Timer { self.work }
}

impl WorkItem for Timer {
    type Pointer = Arc<Self>;

    /// One period. It queues the next for as long as anything waits.
    fn run(this: Arc<Self>) {
        let has_requests = this.function.reject_overdue(REQUEST_PATIENCE);
        let mut handshakes = this.handshakes.lock();
        // `retain` has a bounds check, which could panic as far as the compiler knows.
        for index in (0..handshakes.len()).rev() {
            let is_over = handshakes.get(index).is_some_and(|(start, qp)| {
                if start.elapsed() > qed::iwarp::PATIENCE {
                    qp.time_out();
                }
                !qp.is_pending()
            });
            if is_over {
                handshakes.remove(index).ok();
            }
        }
        let is_needed = has_requests || !handshakes.is_empty();
        drop(handshakes);
        if is_needed && !this.stopped.load(Relaxed) {
            fsleep(PERIOD);
            this.services.work.enqueue(this.clone());
        }
    }
}

/// Runs while something waits, until it is dropped.
pub(crate) struct CmTimer {
    timer: Arc<Timer>,
    _subscription: Subscription<dyn RequestWatch>,
}

impl CmTimer {
    pub(crate) fn new(
        function: &qed::Function,
        events: &Events,
        services: Arc<Services>,
    ) -> Result<Self> {
        let timer = pin_init!(Timer {
            handshakes <- new_mutex!(KVec::new()),
            work <- new_work!("qedr_rs::cm_timer"),
            stopped: AtomicFlag::new(false),
            services,
            function: function.clone(),
        });
        let timer = Arc::pin_init(timer, GFP_KERNEL)?;
        Ok(Self {
            _subscription: events.subscribe_request_watch(timer.clone())?,
            timer,
        })
    }

    pub(crate) fn watch(&self, qp: Arc<dyn Handshake>) -> Result {
        let entry = (Instant::now(), qp);
        self.timer.handshakes.lock().push(entry, GFP_KERNEL)?;
        self.timer.clone().wake();
        Ok(())
    }
}

impl Drop for CmTimer {
    fn drop(&mut self) {
        self.timer.stopped.store(true, Relaxed);
    }
}
