// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting to a QP's own receive queue, and to an SRQ.

use crate::limits::MAX_SGES;
use crate::producer::Producer;
use crate::ring::{pair, put};
use crate::{doorbell, PostError, Sge, WorkRing, WqeInfo, ELEMENT_BYTES};

/// The count of a request's SGEs shares a field with the key of the first, above this bit.
const COUNT_SHIFT: u32 = 26;

/// The largest key that fits. No region has it, so it stands for all that do not fit: cutting
/// those short could turn them into a valid one.
const NO_SUCH_KEY: u32 = (1 << COUNT_SHIFT) - 1;

const MAX_SGE_BYTES: usize = MAX_SGES as usize * ELEMENT_BYTES;

/// The producer of a receive queue. It is used as a [`SendQueue`](crate::SendQueue) is.
#[derive(Debug)]
pub struct ReceiveQueue<R> {
    producer: Producer<R, MAX_SGE_BYTES>,
    icid: u16,
}

impl<R: WorkRing> ReceiveQueue<R> {
    /// An empty queue. `icid` is the responder's.
    pub fn new(ring: R, icid: u16) -> Self {
        Self {
            producer: Producer::new(ring),
            icid,
        }
    }

    /// Posts a receive. Firmware wants at least one buffer, so one without any gets an empty one.
    #[inline]
    pub fn post(
        &mut self,
        oldest: impl FnOnce() -> Option<WqeInfo>,
        mut sges: impl ExactSizeIterator<Item = Sge>,
    ) -> Result<WqeInfo, PostError> {
        let count = sges.len();
        if count > MAX_SGES as usize {
            return Err(PostError::Invalid);
        }
        let (first, count) = sges
            .next()
            .map_or((Sge::default(), 1), |first| (first, count));
        let with_count = |sge: Sge, count: usize| Sge {
            lkey: sge.lkey.min(NO_SUCH_KEY) | ((count as u32) << COUNT_SHIFT),
            ..sge
        };
        let (start, ()) =
            self.producer
                .append(count.wrapping_mul(ELEMENT_BYTES), oldest, |wqe| {
                    with_count(first, count).encode_for_receive(wqe);
                    for element in wqe.chunks_exact_mut(ELEMENT_BYTES).skip(1) {
                        let Some(sge) = sges.next() else { break };
                        with_count(sge, 0).encode_for_receive(element);
                    }
                    Ok(())
                })?;
        Ok(WqeInfo {
            start,
            ..WqeInfo::default()
        })
    }

    /// The doorbell value. `posted` counts the requests since the last reset. Ring it again on the
    /// move to RTR, before which firmware has no responder to hear it.
    #[inline]
    pub fn doorbell(&self, posted: u32) -> u32 {
        doorbell::work(self.icid, posted)
    }

    /// Empties the queue of a QP that firmware has reset, and gives the value of its idle doorbell.
    #[must_use]
    pub fn reset(&mut self) -> u32 {
        self.producer.rewind(0);
        self.doorbell(0)
    }
}

/// The producer of a shared receive queue, ordinary or XRC.
///
/// An SRQ has no doorbell: firmware reads two producer counts from memory. Each WQE carries its
/// `wr_id`, which comes back in the CQE. The ring has room for the largest WQE of each request, so
/// the caller need only count them against the depth.
#[derive(Debug)]
pub struct SharedReceiveQueue<R> {
    producer: Producer<R, { ELEMENT_BYTES + MAX_SGE_BYTES }>,
    elements: u32,
    requests: u32,
}

impl<R: WorkRing> SharedReceiveQueue<R> {
    /// An empty queue, on a ring for a [`Shape::shared`](crate::Shape::shared).
    pub fn new(ring: R) -> Self {
        Self {
            producer: Producer::new(ring),
            elements: 0,
            requests: 0,
        }
    }

    /// Posts a receive.
    #[inline]
    pub fn post(
        &mut self,
        wr_id: u64,
        mut sges: impl ExactSizeIterator<Item = Sge>,
    ) -> Result<(), PostError> {
        let count = sges.len();
        if count > MAX_SGES as usize {
            return Err(PostError::Invalid);
        }
        let elements = count.wrapping_add(1);
        self.producer.append(
            elements.wrapping_mul(ELEMENT_BYTES),
            || None,
            |wqe| {
                put(wqe, 0, wr_id.to_le_bytes());
                put(wqe, 8, (count as u64).to_le_bytes());
                for element in wqe.chunks_exact_mut(ELEMENT_BYTES).skip(1) {
                    let Some(sge) = sges.next() else { break };
                    sge.encode_for_receive(element);
                }
                Ok(())
            },
        )?;
        self.elements = self.elements.wrapping_add(elements as u32);
        self.requests = self.requests.wrapping_add(1);
        Ok(())
    }

    /// How many requests have been posted in all.
    #[inline]
    pub fn posted(&self) -> u32 {
        self.requests
    }

    /// `struct rdma_srq_producers`. Store it little-endian in one access, after a barrier like
    /// `dma_wmb()`.
    #[inline]
    pub fn producers(&self) -> u64 {
        pair(self.elements, self.requests)
    }
}
