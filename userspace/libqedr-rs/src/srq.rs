// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shared receive queues, ordinary and XRC.

use core::sync::atomic::Ordering::Relaxed;

use hsi::abi::{SrqRequest, SrqResponse};
use hsi::limits::{MAX_DEPTH, MAX_SGES};
use hsi::{QueueKind, Shape, SharedReceiveQueue};
use ibverbs::{barrier, page_bytes, Arc, CreateSrq, Errno, Result, Sge, SharedBuffer};

use crate::context::Context;
use crate::cq::Attachment;
use crate::qp::check_limit;
use crate::ring::{allocate, log_refusal, refusal, sges, Resource, WorkRing};
use crate::work_queue::{SrqCounts, WorkQueue};

/// What is under an SRQ's lock.
pub(crate) struct Queue {
    ring: SharedReceiveQueue<WorkRing>,
    /// Where firmware reads the producer counts. The C driver needs them at the start of a page.
    producers: SharedBuffer,
    counts: Arc<SrqCounts>,
}

/// What an SRQ has besides.
pub(crate) struct Data {
    pub(crate) counts: Arc<SrqCounts>,
    /// An XRC SRQ's.
    pub(crate) cq: Option<Attachment>,
}

pub(crate) fn create(
    context: &Context,
    command: &mut CreateSrq<'_, Context>,
) -> Result<(Queue, Data, u32)> {
    let (depth, max_sge) = (command.depth, command.sges);
    check_limit(
        "an SRQ",
        "max_wr",
        depth,
        context.limits.max_srq_wr.min(MAX_DEPTH),
    )?;
    check_limit("an SRQ", "max_sge", max_sge, MAX_SGES)?;
    let shape = Shape::shared(depth, max_sge)
        .filter(|_| depth != 0)
        .ok_or_else(|| {
            log!(BEYOND_LIMITS, "an SRQ has a max_wr of at least 1, not 0");
            Errno::INVALID
        })?;
    let counts = Arc::new(SrqCounts::new(depth))?;
    let ring_bytes = shape.ring_bytes(page_bytes());
    let mut ring = allocate(command.domain, ring_bytes + page_bytes(), Resource::Srq)?;
    let producers = ring.split_off(ring_bytes)?;
    let ((srq_addr, srq_len), (prod_pair_addr, _)) = (ring.range(), producers.range());

    let attach = |cq| Attachment::new(cq, WorkQueue::srq(&counts)?, QueueKind::XrcSrq);
    let cq = command.xrc_cq.map(attach).transpose()?;
    let id = command
        .execute(SrqRequest {
            prod_pair_addr,
            srq_addr,
            srq_len,
        })
        .inspect_err(|error| log_refusal("an SRQ", srq_len, error))
        .and_then(|SrqResponse { srq_id }| {
            cq.iter()
                .try_for_each(|cq| cq.set_xrc_id(srq_id))
                .and(Ok(srq_id))
        })
        .inspect_err(|_| cq.iter().for_each(Attachment::remove))?;
    let queue = Queue {
        ring: SharedReceiveQueue::new(WorkRing(ring)),
        producers: producers.into(),
        counts: counts.clone(),
    };
    Ok((queue, Data { counts, cq }, id.into()))
}

impl ibverbs::ReceiveQueue for Queue {
    #[inline]
    fn is_open(&self) -> bool {
        true
    }

    #[inline]
    fn post(&mut self, wr_id: u64, buffers: &[Sge]) -> Result {
        if !self.counts.has_room(self.ring.posted()) {
            return Err(Errno::NO_MEMORY);
        }
        self.ring
            .post(wr_id, sges(buffers))
            .map_err(|error| refusal(error, buffers))
    }

    #[inline]
    fn commit(&mut self) {
        self.counts.set_posted(self.ring.posted());
        barrier::to_device();
        if let Some(producers) = self.producers.first() {
            producers.store(self.ring.producers().to_le(), Relaxed);
        }
    }
}
