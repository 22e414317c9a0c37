// SPDX-License-Identifier: GPL-2.0

//! Posting to a kernel client's SRQ, and the requests that are outstanding there.

use super::ring::{errno, sges, WorkRing};
use hsi::{limits::MAX_SGES, Sge, SharedReceiveQueue};
use kernel::{
    prelude::*,
    sync::{
        barrier::{dma_mb, Write},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};
use rdma::{
    wc::{Completion, Completions},
    wr::{Pool, RecvList, SrqQp},
};

/// The SGEs of a request. Its WQE may be overwritten as soon as firmware has fetched it.
#[derive(Default)]
struct Sges {
    count: usize,
    list: [Sge; MAX_SGES as usize],
}

struct Queue {
    ring: SharedReceiveQueue<WorkRing>,
    pool: Pool<Sges>,
}

/// The CQs of the SRQ's QPs retire its requests. Firmware has a request's tag for its `wr_id`.
#[pin_data]
pub(crate) struct KernelSrq {
    #[pin]
    queue: SpinLockIrq<Queue>,
    /// Where firmware reads the producer counts.
    producers: qed::Ring,
}

impl KernelSrq {
    pub(crate) fn new(
        depth: u32,
        ring: WorkRing,
        producers: qed::Ring,
        client: &rdma::srq::Handle,
    ) -> Result<Arc<Self>> {
        let queue = Queue {
            ring: SharedReceiveQueue::new(ring),
            pool: Pool::new(client.clone(), depth)?,
        };
        let srq = pin_init!(Self {
            queue <- new_spinlock_irq!(queue),
            producers,
        });
        Arc::pin_init(srq, GFP_KERNEL)
    }

    fn commit(&self, ring: &SharedReceiveQueue<WorkRing>) {
        dma_mb(Write);
        self.producers.write(0, [ring.producers()]);
    }

    #[inline]
    pub(crate) fn post(&self, requests: &mut RecvList<'_>) -> Result {
        let Queue { ring, pool } = &mut *self.queue.lock();
        let result = requests.post_srq(pool, |tag, list| {
            ring.post(tag, sges(list)).map_err(errno)?;
            let mut kept = Sges {
                count: list.len(),
                ..Sges::default()
            };
            kept.list
                .iter_mut()
                .zip(sges(list))
                .for_each(|(to, from)| *to = from);
            Ok(kept)
        });
        self.commit(ring);
        result
    }

    #[inline]
    pub(super) fn complete(
        &self,
        completions: &mut Completions<'_>,
        tag: u64,
        qp: &SrqQp,
        completion: Completion,
    ) -> bool {
        let completed = completions.complete_srq(&mut self.queue.lock().pool, tag, qp, completion);
        // It is still outstanding if the poll has met a QP that is being destroyed.
        completed || self.post_again(tag)
    }

    /// Gives firmware a request again, which a QP had completed when it was destroyed. The client
    /// cannot be told: it would follow the completion's pointer to the QP.
    /// Returns whether the request is outstanding.
    #[cold]
    pub(super) fn post_again(&self, tag: u64) -> bool {
        let Queue { ring, pool } = &mut *self.queue.lock();
        let Some(kept) = pool.get(tag) else {
            return false;
        };
        // Firmware has fetched its old WQE, so the ring has room.
        let list = kept.list.get(..kept.count).unwrap_or_default();
        ring.post(tag, list.iter().copied()).ok();
        self.commit(ring);
        true
    }
}
