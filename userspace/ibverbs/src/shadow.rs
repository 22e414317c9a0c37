// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The shadow ring of a work queue: the `wr_id` of each outstanding request, and what the provider
//! keeps of it.
//!
//! One thread at a time posts at the [`Producer`], and one polls at the [`Consumer`]. They share no
//! lock, only two counts that run freely.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::{atomic::AtomicU32, Cell};
use crate::{Arc, Errno, Result};

/// # Invariants
///
/// `posted - retired` is at most the depth, which is at most the length of `entries`, a power of two.
/// An entry is written only by the producer, while its number is not from `retired` to `posted`.
struct Ring<D> {
    posted: AtomicU32,
    retired: AtomicU32,
    entries: Vec<Cell<(u64, D)>>,
}

// SAFETY: By the invariant, the counts hand each entry from one end to the other, with release and
// acquire.
unsafe impl<D: Send> Sync for Ring<D> {}

/// What both ends have.
///
/// # Invariants
///
/// `entries` points to the `mask + 1` entries of `ring`.
struct End<D> {
    entries: NonNull<Cell<(u64, D)>>,
    mask: u32,
    ring: Arc<Ring<D>>,
}

// SAFETY: By the invariant the pointer leads into `ring`, which is `Send` and `Sync` and moves with it.
unsafe impl<D: Send> Send for End<D> {}

impl<D> End<D> {
    #[inline]
    fn entry(&self, number: u32) -> &Cell<(u64, D)> {
        // SAFETY: By the invariant the index is in range, and `ring` keeps the entries alive.
        unsafe { self.entries.add((number & self.mask) as usize).as_ref() }
    }
}

/// Creates a shadow ring for up to `depth` requests.
pub fn new<D: Copy + Default>(depth: u32) -> Result<(Producer<D>, Consumer<D>)> {
    let length = depth.checked_next_power_of_two().ok_or(Errno::INVALID)?;
    let mut entries = Vec::new();
    entries.try_reserve_exact(length as usize)?;
    entries.resize_with(length as usize, || Cell::new(Default::default()));
    let ring = Arc::new(Ring {
        posted: AtomicU32::new(0),
        retired: AtomicU32::new(0),
        entries,
    })?;
    // INVARIANT: The vector never changes its length or moves its contents.
    let end = || End {
        entries: NonNull::from(ring.entries.as_slice()).cast(),
        mask: length - 1,
        ring: ring.clone(),
    };
    let producer = Producer {
        end: end(),
        depth,
        posted: 0,
        staged: 0,
        full_at: depth,
    };
    let consumer = Consumer {
        end: end(),
        retired: 0,
        visible: 0,
    };
    Ok((producer, consumer))
}

/// The end at which requests are posted.
///
/// # Invariants
///
/// `posted` is the ring's. The entries from there to `staged` are free in the ring, and filled.
pub struct Producer<D> {
    end: End<D>,
    depth: u32,
    posted: u32,
    staged: u32,
    /// `depth` beyond a count of retired requests that this end has acquired.
    full_at: u32,
}

/// A list that has been committed.
pub struct Committed {
    /// The count of all posted requests, before the list and after it.
    pub posted: core::ops::Range<u32>,
    /// Whether nothing was outstanding before it.
    pub was_idle: bool,
}

impl<D: Copy> Producer<D> {
    /// Stages a request, if there is room and `post` accepts it. That gets this end, to look at.
    #[inline(always)]
    pub fn stage(&mut self, wr_id: u64, post: impl FnOnce(&Self) -> Result<D>) -> Result {
        if self.staged == self.full_at {
            self.full_at = self.end.ring.retired.load(Acquire).wrapping_add(self.depth);
            if self.staged == self.full_at {
                return Err(Errno::NO_MEMORY);
            }
        }
        let data = post(self)?;
        // INVARIANT: There is room, so the consumer is done with this entry.
        self.end.entry(self.staged).set((wr_id, data));
        self.staged = self.staged.wrapping_add(1);
        Ok(())
    }

    /// The oldest request that is staged or outstanding.
    #[inline]
    pub fn oldest(&self) -> Option<D> {
        let retired = self.end.ring.retired.load(Acquire);
        (retired != self.staged).then(|| self.end.entry(retired).get().1)
    }

    /// Whether any request is staged.
    pub fn has_staged(&self) -> bool {
        self.staged != self.posted
    }

    /// How many requests have been committed since the last reset.
    #[inline]
    pub fn posted(&self) -> u32 {
        self.posted
    }

    /// Makes the staged requests outstanding, if there are any.
    #[inline]
    pub fn commit(&mut self) -> Option<Committed> {
        let posted = self.posted..self.staged;
        if posted.start == posted.end {
            return None;
        }
        let was_idle = self.end.ring.retired.load(Acquire) == posted.start;
        self.posted = posted.end;
        self.end.ring.posted.store(posted.end, Release);
        Some(Committed { posted, was_idle })
    }

    /// Forgets the staged requests.
    pub fn abort(&mut self) {
        self.staged = self.posted;
    }

    /// Forgets all requests, and counts from zero again. It does nothing unless `consumer` is the other
    /// end of this ring.
    pub fn reset(&mut self, consumer: &mut Consumer<D>) {
        if self.end.ring.same(&consumer.end.ring) {
            // INVARIANT: It becomes empty, and no other thread has either end to see it half done.
            (self.posted, self.staged, consumer.retired, consumer.visible) = (0, 0, 0, 0);
            self.full_at = self.depth;
            self.end.ring.posted.store(0, Release);
            self.end.ring.retired.store(0, Release);
        }
    }
}

/// The end at which requests are retired. They are named by their offset from the oldest.
///
/// # Invariants
///
/// `retired` is the ring's, and this end has acquired a `posted` of at least `retired + visible`.
pub struct Consumer<D> {
    end: End<D>,
    retired: u32,
    visible: u32,
}

impl<D: Copy> Consumer<D> {
    /// How many requests have been retired since the last reset.
    #[inline]
    pub fn retired(&self) -> u32 {
        self.retired
    }

    /// The `wr_id` and the data of the outstanding request at `offset`, if there are so many.
    #[inline]
    pub fn peek(&mut self, offset: u32) -> Option<(u64, D)> {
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

    /// Retires that request and those before it, and gives its `wr_id`.
    #[inline]
    pub fn retire(&mut self, offset: u32) -> Option<u64> {
        let (wr_id, _) = self.peek(offset)?;
        // INVARIANT: `offset` is below `visible`, so the sum of the two fields stays.
        self.visible -= offset + 1;
        self.retired = self.retired.wrapping_add(offset + 1);
        self.end.ring.retired.store(self.retired, Release);
        Some(wr_id)
    }
}

#[cfg(all(test, not(loom)))]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    fn stage(producer: &mut Producer<u8>, wr_id: u64) -> Result {
        producer.stage(wr_id, |_| Ok(wr_id as u8))
    }

    #[test]
    fn the_depth_holds_across_the_wrap_of_the_counts() {
        let (mut producer, mut consumer) = new(3).unwrap();
        let start = u32::MAX - 4;
        (producer.posted, producer.staged, consumer.retired) = (start, start, start);
        producer.full_at = start;
        producer.end.ring.posted.store(start, Release);
        producer.end.ring.retired.store(start, Release);
        for first in (0..12).step_by(3) {
            (first..first + 3).for_each(|id| stage(&mut producer, id).unwrap());
            assert_eq!(stage(&mut producer, 99), Err(Errno::NO_MEMORY));
            assert_eq!(
                (producer.oldest(), consumer.peek(0)),
                (Some(first as u8), None)
            );
            assert!(producer.commit().unwrap().was_idle);
            assert_eq!(
                [3, 1, 1, 0].map(|offset| consumer.retire(offset)),
                [None, Some(first + 1), None, Some(first + 2)]
            );
            assert_eq!(producer.oldest(), None);
        }
    }

    #[test]
    fn a_refusal_and_an_abort_leave_nothing() {
        let (mut producer, mut consumer) = new(2).unwrap();
        stage(&mut producer, 1).unwrap();
        producer.abort();
        assert_eq!(
            producer.stage(2, |_| Err(Errno::INVALID)),
            Err(Errno::INVALID)
        );
        assert!(!producer.has_staged() && producer.commit().is_none());
        for (id, idle) in [(3, true), (4, false)] {
            stage(&mut producer, id).unwrap();
            assert_eq!(producer.commit().unwrap().was_idle, idle);
        }
        assert_eq!(consumer.peek(0), Some((3, 3)));
    }

    #[test]
    fn a_reset_needs_both_ends_of_one_ring() {
        let ((mut producer, mut consumer), (_, mut other)) = (new(2).unwrap(), new(2).unwrap());
        stage(&mut producer, 1).unwrap();
        producer.commit();
        producer.reset(&mut other);
        assert_eq!((producer.posted(), consumer.peek(0)), (1, Some((1, 1))));
        producer.reset(&mut consumer);
        assert_eq!((producer.posted(), consumer.peek(0)), (0, None));
    }
}
