// SPDX-License-Identifier: GPL-2.0

//! Completion queues. One has no ring: polling makes completions from its work queues' shadow rings.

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
    wr::Consumer,
    Caller, Device,
};

struct WorkQueue {
    shadow: Consumer<()>,
    opcode: u32,
    /// How its requests end, or `None` while they wait.
    status: Option<Status>,
}

#[derive(Default)]
struct Queues {
    queues: RBTree<u64, WorkQueue>,
    last_key: u64,
    armed: bool,
}

impl Queues {
    fn has_completions(&mut self) -> bool {
        self.queues
            .values_mut()
            .any(|queue| queue.status.is_some() && queue.shadow.peek(0).is_some())
    }
}

#[pin_data]
struct Inner {
    #[pin]
    state: SpinLockIrq<Queues>,
    #[pin]
    notify: Work<Self>,
    client: Handle,
}

impl_has_work! {
    impl HasWork<Self> for Inner { self.notify }
}

impl WorkItem for Inner {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.client.notify();
    }
}

#[derive(Clone)]
pub(crate) struct Cq {
    inner: Arc<Inner>,
    work: Arc<OwnedQueue>,
    capacity: u32,
}

#[vtable]
impl rdma::cq::Operations<Null> for Cq {
    fn create(device: &Device<Null>, init: Init, _: Option<Caller<'_, Null>>) -> Result<Self> {
        let capacity = init.cqe;
        let inner = pin_init!(Inner {
            state <- new_spinlock_irq!(Queues::default()),
            notify <- new_work!(),
            client: init.handle,
        });
        Ok(Self {
            inner: Arc::pin_init(inner, GFP_KERNEL)?,
            work: device.work.clone(),
            capacity,
        })
    }

    fn capacity(&self) -> u32 {
        self.capacity
    }

    fn poll(&self, completions: &mut Completions<'_>) -> Result {
        for queue in self.inner.state.lock().queues.values_mut() {
            if let Some(status) = queue.status {
                while completions.complete(
                    &mut queue.shadow,
                    0,
                    Completion::new(status, queue.opcode),
                ) {}
            }
        }
        Ok(())
    }

    fn arm(&self, _: Arm) -> Result<bool> {
        let mut state = self.inner.state.lock();
        state.armed = true;
        Ok(state.has_completions())
    }
}

/// A work queue's place on a CQ.
pub(crate) struct Attachment {
    cq: Cq,
    key: u64,
}

impl Attachment {
    pub(crate) fn new(cq: &Cq, shadow: Consumer<()>, opcode: u32) -> Result<Self> {
        let mut state = cq.inner.state.lock();
        state.last_key = state.last_key.wrapping_add(1);
        let key = state.last_key;
        drop(state);

        let queue = WorkQueue {
            shadow,
            opcode,
            status: None,
        };
        let node = RBTreeNode::new(key, queue, GFP_KERNEL)?;
        cq.inner.state.lock().queues.insert(node);
        let cq = cq.clone();
        Ok(Self { cq, key })
    }

    /// Has all that was posted to the queue, or will be, end with `status`.
    pub(crate) fn finish(&self, status: Status) {
        let mut state = self.cq.inner.state.lock();
        if let Some(queue) = state.queues.get_mut(&self.key) {
            queue.status = Some(status);
        }
        if state.armed && state.has_completions() {
            state.armed = false;
            self.cq.work.enqueue(self.cq.inner.clone());
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.cq.inner.state.lock().queues.remove_node(&self.key);
    }
}
