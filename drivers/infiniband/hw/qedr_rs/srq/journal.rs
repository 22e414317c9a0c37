// SPDX-License-Identifier: GPL-2.0

//! Posting to a kernel client's SRQ, and the requests that are outstanding there.

use crate::{
    memory::KernelRing,
    qp::{buffers, refusal},
};
use hsi::{limits::MAX_SGES, Sge, Shape, SharedLedger, SharedQueue};
use kernel::{
    prelude::*,
    sync::{
        barrier::{dma_mb, Write},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};
use rdma::wr::{Pool, ReceiveList, Ticket};

/// The buffers of a request. Its WQE may be overwritten as soon as firmware has fetched it.
#[derive(Clone, Default)]
struct Buffers {
    count: usize,
    sges: [Sge; MAX_SGES as usize],
}

struct Producer {
    queue: SharedQueue<KernelRing>,
    /// One for each slot of the pool.
    buffers: KVVec<Buffers>,
}

impl Producer {
    fn buffers_of(buffers: &mut [Buffers], ticket: Ticket) -> Option<&mut Buffers> {
        buffers.get_mut(ticket as usize & buffers.len().wrapping_sub(1))
    }
}

/// The CQs of the SRQ's QPs retire its requests.
#[pin_data]
pub(crate) struct Journal {
    pub(crate) ledger: SharedLedger,
    pub(crate) pool: Pool,
    #[pin]
    producer: SpinLockIrq<Producer>,
    /// Where firmware reads the producer counts.
    counts: qed::Ring,
}

impl Journal {
    pub(super) fn new(
        shape: Shape,
        ring: KernelRing,
        counts: qed::Ring,
        client: &rdma::srq::Handle,
    ) -> Result<Arc<Self>> {
        let pool = Pool::new(client.clone(), shape.depth())?;
        let producer = Producer {
            queue: SharedQueue::new(ring, shape),
            buffers: KVVec::from_elem(Buffers::default(), pool.slots(), GFP_KERNEL)?,
        };
        let journal = pin_init!(Self {
            ledger: SharedLedger::new(),
            pool,
            producer <- new_spinlock_irq!(producer),
            counts,
        });
        Arc::pin_init(journal, GFP_KERNEL)
    }

    fn commit(&self, queue: &mut SharedQueue<KernelRing>) {
        let counts = queue.commit(&self.ledger);
        dma_mb(Write);
        self.counts.write(0, [counts]);
    }

    pub(super) fn post(&self, requests: &mut ReceiveList<'_>) -> Result {
        let producer = &mut *self.producer.lock();
        let result = requests.post_shared(&self.pool, |ticket, sges| {
            let kept = Producer::buffers_of(&mut producer.buffers, ticket).ok_or(EINVAL)?;
            producer
                .queue
                .post(&self.ledger, ticket, buffers(sges))
                .map_err(refusal)?;
            kept.count = sges.len();
            kept.sges
                .iter_mut()
                .zip(buffers(sges))
                .for_each(|(to, from)| *to = from);
            Ok(())
        });
        self.commit(&mut producer.queue);
        result
    }

    /// Gives firmware a request again, which a QP had completed when it was destroyed. The client
    /// cannot be told: it would follow the completion's pointer to the QP.
    pub(crate) fn post_again(&self, ticket: Ticket) {
        let producer = &mut *self.producer.lock();
        let Some(kept) = Producer::buffers_of(&mut producer.buffers, ticket) else {
            return;
        };
        if self.pool.is_pending(ticket) && self.ledger.retire() {
            // It takes the place that it has just freed.
            let sges = kept.sges.iter().copied().take(kept.count);
            producer.queue.post(&self.ledger, ticket, sges).ok();
            self.commit(&mut producer.queue);
        }
    }
}
