// SPDX-License-Identifier: GPL-2.0

//! Work queues with an owner.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use core::ptr::NonNull;
use kernel::{
    prelude::*,
    workqueue::{Queue, RawWorkItem},
};

/// An unbound work queue.
///
/// Dropping it sleeps until all its work has returned, which a module needs before it is unloaded
/// and cannot get from the system's queues. Its own work must therefore not drop it.
///
/// # Invariants
///
/// The pointer is a work queue that this value owns.
pub struct OwnedQueue(NonNull<raw::workqueue_struct>);

impl OwnedQueue {
    /// Creates a queue that makes progress under memory pressure.
    pub fn new(name: &CStr) -> Result<Self> {
        Self::create(name, true)
    }

    /// Creates a queue that need not, so that its work may wait for any other.
    pub fn without_reserve(name: &CStr) -> Result<Self> {
        Self::create(name, false)
    }

    fn create(name: &CStr, mem_reclaim: bool) -> Result<Self> {
        // SAFETY: `name` is a C string, which the callee copies.
        let queue = unsafe { raw::qedr_rs_alloc_workqueue(name.as_char_ptr(), mem_reclaim) };
        // INVARIANT: The queue is new.
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }

    /// Queues `work`, unless it is queued already. There is no way to delay it, because dropping
    /// the queue does not cancel timers.
    pub fn enqueue<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, work: W) {
        // SAFETY: By the type invariant the queue lives as long as `self`.
        unsafe { Queue::from_raw(self.0.as_ptr()) }.enqueue(work);
    }
}

impl Drop for OwnedQueue {
    fn drop(&mut self) {
        // SAFETY: We own the queue by the type invariant, and no borrow of it remains.
        unsafe { raw::destroy_workqueue(self.0.as_ptr()) };
    }
}

// SAFETY: A work queue may be destroyed by any thread.
unsafe impl Send for OwnedQueue {}

// SAFETY: A shared reference only enqueues, which any thread may.
unsafe impl Sync for OwnedQueue {}
