// SPDX-License-Identifier: GPL-2.0

//! Noticing that a QP with an SRQ has failed with an error completion.
//!
//! Its owner may be waiting for `IB_EVENT_QP_LAST_WQE_REACHED`, which firmware is not known to send.
//! A poll of ours tells the driver at once. For an entry that nobody polls, or that `libqedr` does, the
//! driver looks through the rings of such QPs a few times a second. That costs firmware nothing. A
//! program can write its ring, so an error there only makes the driver ask firmware.

use super::Shared;
use crate::{events::Events, memory::Ring};
use hsi::{FailedQueue, CQE_BYTES};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_condvar, new_mutex, Arc, CondVar, Mutex},
    time::msecs_to_jiffies,
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};

const PERIOD_MS: u32 = 250;
/// The most entries of one ring in one period.
const BUDGET: u32 = 1 << 16;

type Page = [u8; qed::PAGE_SIZE];

/// The CQs of an adapter that are being watched.
#[pin_data]
pub(crate) struct ErrorWatch {
    /// By their addresses, each with the number of its [`Watched`]s.
    #[pin]
    cqs: Mutex<RBTree<usize, (Arc<Shared>, usize)>>,
    #[pin]
    emptied: CondVar,
    /// A copy of the page that is being read.
    #[pin]
    page: Mutex<KBox<Page>>,
    #[pin]
    work: Work<Self>,
    events: Arc<Events>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

impl ErrorWatch {
    pub(crate) fn new(function: &qed::Function, events: Arc<Events>) -> Result<Arc<Self>> {
        let page = KBox::init(pin_init::init_zeroed(), GFP_KERNEL)?;
        let watch = pin_init!(Self {
            cqs <- new_mutex!(RBTree::new()),
            emptied <- new_condvar!(),
            page <- new_mutex!(page),
            work <- new_work!("qedr_rs::cq::watch"),
            events,
            _function: function.clone(),
        });
        Arc::pin_init(watch, GFP_KERNEL)
    }

    /// The CQ with the lowest address from `from` on. The list is not locked while a CQ is read.
    fn next(&self, from: usize) -> Option<(usize, Arc<Shared>)> {
        let cqs = self.cqs.lock();
        let cursor = cqs.cursor_lower_bound(&from)?;
        let (&address, (cq, _)) = cursor.current();
        Some((address, cq.clone()))
    }

    fn look_at(&self, cq: &Shared) {
        let page = &mut **self.page.lock();
        let mut members = cq.members.lock();
        let mut xrc_failed = false;
        for index in 0..members.rings.len() {
            let Some(ring) = members.rings.get(index) else {
                break;
            };
            let (mut scan, mut copied) = (ring.scan, None);
            let read = |entry| read_entry(&ring.memory, entry, page, &mut copied);
            scan.advance(BUDGET, read, |queue| match queue {
                FailedQueue::Qp(handle) => members.may_have_failed(handle),
                FailedQueue::XrcSrq => xrc_failed = true,
            });
            if let Some(ring) = members.rings.get_mut(index) {
                ring.scan = scan;
            }
        }
        if xrc_failed {
            self.events.xrc_target_may_have_failed();
        }
    }
}

/// Reads an entry through `page`, which is a copy of the page number `copied`.
fn read_entry(
    ring: &Ring,
    entry: u32,
    page: &mut Page,
    copied: &mut Option<usize>,
) -> Option<[u64; 4]> {
    let offset = (entry as usize).checked_mul(CQE_BYTES)?;
    let number = offset / qed::PAGE_SIZE;
    if copied.replace(number) != Some(number) {
        ring.read_page(number, page).ok()?;
    }
    let mut words = page
        .get(offset % qed::PAGE_SIZE..)?
        .chunks_exact(size_of::<u64>());
    let mut word = || Some(u64::from_le_bytes(*words.next()?.first_chunk()?));
    Some([word()?, word()?, word()?, word()?])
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
            this.look_at(&cq);
            from = address.wrapping_add(1);
        }
        this.events.work.enqueue(this.clone());
    }
}

/// Keeps a CQ watched until it is dropped.
pub(super) struct Watched {
    watch: Arc<ErrorWatch>,
    address: usize,
}

impl Watched {
    pub(super) fn new(watch: &Arc<ErrorWatch>, cq: &Arc<Shared>) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let address = Arc::as_ptr(cq).addr();
        let mut cqs = watch.cqs.lock();
        match cqs.get_mut(&address) {
            Some((_, users)) => *users = users.saturating_add(1),
            None => drop(cqs.insert(node.into_node(address, (cq.clone(), 1)))),
        }
        watch.events.work.enqueue(watch.clone());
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
