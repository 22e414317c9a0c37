// SPDX-License-Identifier: GPL-2.0

//! Completion queues. One has no ring: polling makes completions from its work queues' journals.

use crate::Null;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};
use kernel_ext::workqueue::OwnedQueue;
use rdma::{
    cq::{Arm, Handle, Init},
    wc::{Completion, Completions, Status},
    wr::Pending,
    Caller, Device,
};

struct WorkQueue {
    journal: Pending,
    opcode: u32,
    /// How its requests end, or `None` while they wait.
    status: Option<Status>,
}

#[derive(Default)]
struct State {
    queues: RBTree<u64, WorkQueue>,
    last_key: u64,
    armed: bool,
}

impl State {
    fn has_completions(&self) -> bool {
        let is_due = |queue: &WorkQueue| queue.status.is_some() && queue.journal.oldest().is_some();
        self.queues.values().any(is_due)
    }
}

#[pin_data]
struct Shared {
    #[pin]
    state: SpinLockIrq<State>,
    #[pin]
    notify: Work<Self>,
    client: Handle,
}

impl_has_work! {
    impl HasWork<Self> for Shared { self.notify }
}

impl WorkItem for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.client.notify();
    }
}

#[derive(Clone)]
pub(crate) struct Cq {
    shared: Arc<Shared>,
    work: Arc<OwnedQueue>,
    capacity: u32,
}

impl rdma::cq::Operations<Null> for Cq {
    fn create(device: &Device<Null>, init: Init, _: Option<Caller<'_, Null>>) -> Result<Self> {
        let capacity = init.entries;
        let shared = pin_init!(Shared {
            state <- new_spinlock_irq!(State::default()),
            notify <- new_work!(),
            client: init.handle,
        });
        Ok(Self {
            shared: Arc::pin_init(shared, GFP_KERNEL)?,
            work: device.work.clone(),
            capacity,
        })
    }

    fn capacity(&self) -> u32 {
        self.capacity
    }

    fn poll(&self, completions: &mut Completions<'_>) -> Result {
        for queue in self.shared.state.lock().queues.values() {
            while let Some((ticket, status)) = queue.journal.oldest().zip(queue.status) {
                let completion = Completion::bare(status, queue.opcode);
                if !completions.complete(&queue.journal, ticket, completion) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn arm(&self, _: Arm) -> Result<bool> {
        let mut state = self.shared.state.lock();
        state.armed = true;
        Ok(state.has_completions())
    }
}

/// A work queue's place on a CQ.
pub(crate) struct Seat {
    cq: Cq,
    key: u64,
}

impl Seat {
    pub(crate) fn new(cq: &Cq, journal: Pending, opcode: u32) -> Result<Self> {
        let mut state = cq.shared.state.lock();
        state.last_key = state.last_key.wrapping_add(1);
        let key = state.last_key;
        drop(state);

        let queue = WorkQueue {
            journal,
            opcode,
            status: None,
        };
        let node = RBTreeNode::new(key, queue, GFP_KERNEL)?;
        cq.shared.state.lock().queues.insert(node);
        let cq = cq.clone();
        Ok(Self { cq, key })
    }

    /// Has all that was posted to the queue, or will be, end with `status`.
    pub(crate) fn finish(&self, status: Status) {
        let mut state = self.cq.shared.state.lock();
        if let Some(queue) = state.queues.get_mut(&self.key) {
            queue.status = Some(status);
        }
        if state.armed && state.has_completions() {
            state.armed = false;
            self.cq.work.enqueue(self.cq.shared.clone());
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.cq.shared.state.lock().queues.remove_node(&self.key);
    }
}
