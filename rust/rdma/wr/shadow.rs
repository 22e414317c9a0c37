// SPDX-License-Identifier: GPL-2.0

//! The shadow ring of a work queue that completes in order.
//!
//! Its two ends share no lock, only two counts that run freely.

use super::list::{QueueId, Request};
use crate::handle::Handle;
use core::{cell::Cell, ptr::NonNull};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc,
    },
};

/// # Invariants
///
/// `posted - retired` is at most the length of `entries`, a power of two. The entries from `retired`
/// to `posted` hold the outstanding requests, and only the producer writes the others.
struct Ring<D> {
    posted: Atomic<u32>,
    retired: Atomic<u32>,
    entries: KVVec<Cell<(Request, D)>>,
}

// SAFETY: By the invariant, the counts hand each entry from one end to the other, with release and
// acquire. Both ends may copy an outstanding entry at once.
unsafe impl<D: Send + Sync> Sync for Ring<D> {}

/// What both ends have.
///
/// # Invariants
///
/// `entries` points to the `mask + 1` entries of `ring`.
struct End<D> {
    entries: NonNull<Cell<(Request, D)>>,
    mask: u32,
    ring: Arc<Ring<D>>,
}

// SAFETY: The pointer leads into the ring, which is `Send` and `Sync`.
unsafe impl<D: Send + Sync> Send for End<D> {}

impl<D> End<D> {
    #[inline]
    fn entry(&self, number: u32) -> &Cell<(Request, D)> {
        // SAFETY: By the invariant the index is in range, and `ring` keeps the entries alive.
        unsafe { self.entries.add((number & self.mask) as usize).as_ref() }
    }
}

/// Creates the shadow ring of `queue`, which belongs to `qp` and completes into `cq`. It must be
/// the only one of that queue, because clients rely on the order of its completions.
pub(crate) fn new<D: Copy + Default>(
    queue: QueueId,
    qp: Handle<raw::ib_qp>,
    cq: *mut raw::ib_cq,
    depth: u32,
    may_reorder: bool,
) -> Result<(Producer<D>, Consumer<D>)> {
    let length = depth.checked_next_power_of_two().ok_or(EINVAL)?;
    let ring = Ring {
        posted: Atomic::new(0),
        retired: Atomic::new(0),
        entries: KVVec::from_elem(Cell::default(), length as usize, GFP_KERNEL)?,
    };
    let ring = Arc::new(ring, GFP_KERNEL)?;
    // INVARIANT: The vector never changes its length or moves its contents.
    let end = || End {
        entries: NonNull::from(ring.entries.as_slice()).cast(),
        mask: length - 1,
        ring: ring.clone(),
    };
    let producer = Producer {
        end: end(),
        queue,
        depth,
        posted: 0,
        full_at: depth,
        may_reorder,
    };
    let consumer = Consumer {
        end: end(),
        retired: 0,
        visible: 0,
        cq: cq.addr(),
        qp,
    };
    Ok((producer, consumer))
}

/// The end of a shadow ring at which requests are posted, each with the driver's data `D`.
///
/// # Invariants
///
/// `posted` is from the ring's `posted` to `full_at`, which is `depth` beyond a count of retired
/// requests that this end has acquired. All requests were posted to `queue`.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::wr::{Producer, RecvList};
/// fn post(requests: &mut RecvList<'_>, shadow: &mut Producer<()>, doorbell: fn(u32)) -> Result {
///     let result = requests.post(shadow, |_, _| Ok(()));
///     doorbell(shadow.posted());
///     result
/// }
/// ```
pub struct Producer<D> {
    end: End<D>,
    pub(super) queue: QueueId,
    depth: u32,
    posted: u32,
    full_at: u32,
    may_reorder: bool,
}

impl<D: Copy> Producer<D> {
    /// Adds a request if there is room and `post` accepts it. The consumer sees it after a commit.
    #[inline(always)]
    pub(super) fn stage(
        &mut self,
        request: Request,
        post: impl FnOnce(&Self) -> Result<D>,
    ) -> Result {
        if self.posted == self.full_at {
            self.full_at = self.end.ring.retired.load(Acquire).wrapping_add(self.depth);
            if self.posted == self.full_at {
                return Err(ENOMEM);
            }
        }
        let data = post(self)?;
        // INVARIANT: There is room, so the consumer is done with this entry.
        self.end.entry(self.posted).set((request, data));
        self.posted = self.posted.wrapping_add(1);
        Ok(())
    }

    #[inline]
    pub(super) fn commit(&mut self) {
        self.end.ring.posted.store(self.posted, Release);
    }

    /// How many requests have been accepted since the last reset.
    #[inline]
    pub fn posted(&self) -> u32 {
        self.posted
    }

    /// The data of the oldest request that has not been retired.
    #[inline]
    pub fn oldest(&self) -> Option<D> {
        let retired = self.end.ring.retired.load(Acquire);
        (retired != self.posted).then(|| self.end.entry(retired).get().1)
    }

    /// Forgets all requests without completing them, and counts from zero again. It does nothing
    /// unless `consumer` is the other end of this ring.
    pub fn reset(&mut self, consumer: &mut Consumer<D>) {
        if Arc::ptr_eq(&self.end.ring, &consumer.end.ring) {
            // INVARIANT: It becomes empty, and no other thread has either end to see it half done.
            (self.posted, self.full_at) = (0, self.depth);
            (consumer.retired, consumer.visible) = (0, 0);
            self.end.ring.posted.store(0, Release);
            self.end.ring.retired.store(0, Release);
        }
    }

    /// Makes the outstanding request at `offset` the newest. It does nothing unless `consumer` is the
    /// other end of this ring, and that is QP1's receive queue.
    ///
    /// The MAD layer minds no order there. Other clients free a request when a later one has completed.
    pub fn move_to_back(&mut self, consumer: &mut Consumer<D>, offset: u32) {
        if self.may_reorder && Arc::ptr_eq(&self.end.ring, &consumer.end.ring) {
            let entry = |offset| self.end.entry(consumer.retired.wrapping_add(offset));
            // INVARIANT: Outstanding requests only change places, and no other thread has either end.
            for next in offset.saturating_add(1)..self.posted.wrapping_sub(consumer.retired) {
                entry(next).set(entry(next - 1).replace(entry(next).get()));
            }
        }
    }
}

/// The end of a shadow ring at which requests are retired. They are named by their offset from the
/// oldest.
///
/// # Invariants
///
/// `retired` is the ring's, and this end has acquired a `posted` of at least `retired + visible`.
/// While `qp` is live, the requests are its own, and complete into the CQ at address `cq`.
///
/// # Examples
///
/// ```
/// # use rdma::wr::Consumer;
/// /// The data of each request is whether it is signaled.
/// fn retire_unsignaled(shadow: &mut Consumer<bool>) {
///     while shadow.peek(0) == Some(false) {
///         shadow.skip(0);
///     }
/// }
/// ```
pub struct Consumer<D> {
    end: End<D>,
    retired: u32,
    visible: u32,
    cq: usize,
    qp: Handle<raw::ib_qp>,
}

impl<D: Copy> Consumer<D> {
    /// How many requests have been retired since the last reset.
    #[inline]
    pub fn retired(&self) -> u32 {
        self.retired
    }

    #[inline]
    fn get(&mut self, offset: u32) -> Option<(Request, D)> {
        if offset >= self.visible {
            self.visible = self
                .end
                .ring
                .posted
                .load(Acquire)
                .wrapping_sub(self.retired);
        }
        (offset < self.visible).then(|| self.end.entry(self.retired.wrapping_add(offset)).get())
    }

    /// The data of the outstanding request at `offset`, if there are so many.
    #[inline]
    pub fn peek(&mut self, offset: u32) -> Option<D> {
        Some(self.get(offset)?.1)
    }

    #[inline]
    fn take(&mut self, offset: u32) -> Option<Request> {
        let (request, _) = self.get(offset)?;
        // INVARIANT: `offset` is below `visible`, so the sum of the two fields stays.
        let count = offset.wrapping_add(1);
        self.visible = self.visible.wrapping_sub(count);
        self.retired = self.retired.wrapping_add(count);
        self.end.ring.retired.store(self.retired, Release);
        Some(request)
    }

    /// Retires that request and those before it, without a completion.
    #[inline]
    pub fn skip(&mut self, offset: u32) {
        self.take(offset);
    }

    /// Retires them, if they complete into `cq`. Gives the last, and the QP, which is null
    /// if it is being destroyed.
    #[inline]
    pub(crate) fn retire(
        &mut self,
        offset: u32,
        cq: *mut raw::ib_cq,
    ) -> Option<(Request, *mut raw::ib_qp)> {
        if self.cq != cq.addr() {
            return None;
        }
        Some((self.take(offset)?, self.qp.peek()))
    }
}
