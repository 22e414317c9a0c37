// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting to a shared receive queue.
//!
//! An SRQ has no doorbell: firmware reads two producer counts from memory. Each WQE carries its
//! `wr_id`, which comes back in the CQE, so the host only counts.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::atomic::AtomicU32;
use crate::limits::MAX_SGES;
use crate::producer::Cursor;
use crate::ring::pair;
use crate::{PostError, Sge, Shape, WorkRing};

/// The counts of an SRQ's requests. Any number of completion queues may retire from it at once.
#[derive(Debug, Default)]
pub struct SharedLedger {
    posted: AtomicU32,
    retired: AtomicU32,
}

impl SharedLedger {
    /// An empty ledger.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Retires a request. Returns `false` if none is outstanding.
    #[inline(always)]
    pub fn retire(&self) -> bool {
        let next =
            |retired: u32| (retired != self.posted.load(Acquire)).then(|| retired.wrapping_add(1));
        self.retired.fetch_update(AcqRel, Acquire, next).is_ok()
    }
}

/// The producer of a shared receive queue, ordinary or XRC.
#[derive(Debug)]
pub struct SharedQueue<R> {
    ring: R,
    depth: u32,
    head: usize,
    elements: u32,
    requests: u32,
}

impl<R: WorkRing> SharedQueue<R> {
    /// An empty queue, of a shape from [`Shape::shared`].
    #[inline]
    pub fn new(ring: R, shape: Shape) -> Self {
        let depth = shape.depth.min(ring.elements() as u32 / (MAX_SGES + 1));
        Self {
            ring,
            depth,
            head: 0,
            elements: 0,
            requests: 0,
        }
    }

    /// Stages a receive.
    #[inline(always)]
    pub fn post(
        &mut self,
        ledger: &SharedLedger,
        id: u64,
        sges: impl ExactSizeIterator<Item = Sge>,
    ) -> Result<(), PostError> {
        let count = sges.len();
        if count > MAX_SGES as usize {
            return Err(PostError::Invalid);
        }
        if self.requests.wrapping_sub(ledger.retired.load(Acquire)) >= self.depth {
            return Err(PostError::Full);
        }
        let mut cursor = Cursor {
            ring: &self.ring,
            index: self.head,
        };
        cursor.write([id, count as u64]);
        sges.for_each(|sge| cursor.write(sge.for_receive()));
        self.head = cursor.index;
        self.elements = self.elements.wrapping_add(count as u32).wrapping_add(1);
        self.requests = self.requests.wrapping_add(1);
        Ok(())
    }

    /// Makes the staged requests outstanding, and returns `struct rdma_srq_producers`. Store that
    /// little-endian in one access, after a barrier like `dma_wmb()`.
    #[inline(always)]
    #[must_use]
    pub fn commit(&mut self, ledger: &SharedLedger) -> u64 {
        ledger.posted.store(self.requests, Release);
        pair(self.elements, self.requests)
    }
}
