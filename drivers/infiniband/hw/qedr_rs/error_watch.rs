// SPDX-License-Identifier: GPL-2.0

//! Noticing that a QP with an SRQ has failed with an error completion.
//!
//! Its owner may be waiting for `IB_EVENT_QP_LAST_WQE_REACHED`, which firmware is not known to send.
//! A poll of ours tells the driver at once. For an entry that nobody polls, or that `libqedr` does, the
//! driver looks through the rings of such QPs a few times a second. That costs firmware nothing. A
//! program can write its ring, so an error there only makes the driver ask firmware.

use crate::{events::Events, services::Services};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_condvar, new_mutex, Arc, CondVar, Mutex},
    time::msecs_to_jiffies,
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};

const PERIOD_MS: u32 = 250;

pub(crate) type Page = [u8; qed::PAGE_SIZE];

/// A CQ that is watched.
pub(crate) trait Scan: Send + Sync {
    /// Tells the QPs that have an error among its new CQEs, which it reads through `page`. Returns
    /// whether an XRC SRQ has one.
    fn scan(&self, page: &mut Page) -> bool;
}

/// A CQ, and the number of its [`Watched`]s.
type WatchedCq = (Arc<dyn Scan>, usize);

/// The CQs of an adapter that are being watched.
#[pin_data]
pub(crate) struct ErrorWatch {
    /// By their addresses.
    #[pin]
    cqs: Mutex<RBTree<usize, WatchedCq>>,
    #[pin]
    emptied: CondVar,
    /// A copy of the page that is being read.
    #[pin]
    page: Mutex<KBox<Page>>,
    #[pin]
    work: Work<Self>,
    events: Arc<Events>,
    services: Arc<Services>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

impl ErrorWatch {
    pub(crate) fn new(
        function: &qed::Function,
        events: Arc<Events>,
        services: Arc<Services>,
    ) -> Result<Arc<Self>> {
        let page = KBox::init(pin_init::init_zeroed(), GFP_KERNEL)?;
        let watch = pin_init!(Self {
            cqs <- new_mutex!(RBTree::new()),
            emptied <- new_condvar!(),
            page <- new_mutex!(page),
            work <- new_work!("qedr_rs::error_watch"),
            events,
            services,
            _function: function.clone(),
        });
        Arc::pin_init(watch, GFP_KERNEL)
    }

    /// The CQ with the lowest address from `from` on. The list is not locked while a CQ is read.
    fn next(&self, from: usize) -> Option<(usize, Arc<dyn Scan>)> {
        let cqs = self.cqs.lock();
        let cursor = cqs.cursor_lower_bound(&from)?;
        let (&address, (cq, _)) = cursor.current();
        Some((address, cq.clone()))
    }
}

impl_has_work! {
    impl HasWork<Self> for ErrorWatch { self.work }
}

impl WorkItem for ErrorWatch {
    type Pointer = Arc<Self>;

    /// One period. It queues the next for as long as any CQ is watched.
    fn run(this: Arc<Self>) {
        let mut cqs = this.cqs.lock();
        if cqs.is_empty() {
            return;
        }
        let _ = this
            .emptied
            .wait_interruptible_timeout(&mut cqs, msecs_to_jiffies(PERIOD_MS));
        drop(cqs);
        let mut from = 0;
        while let Some((address, cq)) = this.next(from) {
            if cq.scan(&mut this.page.lock()) {
                this.events.xrc_target_may_have_failed();
            }
            from = address.wrapping_add(1);
        }
        this.services.work.enqueue(this.clone());
    }
}

/// Keeps a CQ watched until it is dropped.
pub(crate) struct Watched {
    watch: Arc<ErrorWatch>,
    address: usize,
}

impl Watched {
    pub(crate) fn new(watch: &Arc<ErrorWatch>, cq: Arc<dyn Scan>) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let address = Arc::as_ptr(&cq).addr();
        let mut cqs = watch.cqs.lock();
        match cqs.get_mut(&address) {
            Some((_, users)) => *users = users.saturating_add(1),
            None => drop(cqs.insert(node.into_node(address, (cq, 1)))),
        }
        watch.services.work.enqueue(watch.clone());
        Ok(Self {
            watch: watch.clone(),
            address,
        })
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let mut cqs = self.watch.cqs.lock();
        match cqs.get_mut(&self.address) {
            Some((_, users @ 2..)) => *users = users.saturating_sub(1),
            _ => drop(cqs.remove(&self.address)),
        }
        if cqs.is_empty() {
            self.watch.emptied.notify_all();
        }
    }
}
