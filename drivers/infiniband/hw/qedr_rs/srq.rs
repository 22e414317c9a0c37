// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, ordinary and XRC.

use crate::{
    device::{Caller, Device, Qedr},
    events::Subscription,
    memory::{self, KernelRing, Ring},
    qp::{buffers, refusal},
};
use hsi::{abi, Shape, SharedLedger, SharedQueue};
use kernel::{
    dma::DmaAddress,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        barrier::{dma_mb, Write},
        Arc,
    },
};
use kernel_ext::{lock::SpinLockIrqSave, new_spinlock_irqsave};
use qed::{srq::SrqId, PageList};
use rdma::{
    srq::{Capacity, Event, Init},
    umem::Umem,
    wr::{Pool, ReceiveList},
};

/// The size of the largest request: a header and its buffers.
const LARGEST_REQUEST: usize = (1 + hsi::limits::MAX_SGES as usize) * hsi::ELEMENT_BYTES;

/// The part that events reach.
pub(crate) struct Shared {
    client: rdma::srq::Handle,
    limit: Atomic<u32>,
}

impl Shared {
    pub(crate) fn reached_limit(&self) {
        self.limit.store(0, Relaxed);
        self.client.raise(Event::LimitReached);
    }

    pub(crate) fn ran_empty(&self) {
        self.client.raise(Event::Error);
    }
}

/// The outstanding requests of a kernel client's SRQ, which the CQs of its QPs retire.
pub(crate) struct Journal {
    pub(crate) ledger: SharedLedger,
    pub(crate) pool: Pool,
}

/// Where firmware reads the two producer counts, which take up one word.
enum Counts {
    User(Umem),
    Kernel(qed::Ring),
}

struct Memory {
    ring: Ring,
    counts: Counts,
}

impl Memory {
    fn user(device: &Device, caller: &Caller<'_>) -> Result<Self> {
        const WORD: u64 = size_of::<u64>() as u64;

        let request: abi::SrqRequest = caller.udata.request(abi::SrqRequest::SIZE)?;
        if request.prod_pair_addr % WORD != 0 {
            return Err(EINVAL);
        }
        Ok(Self {
            ring: Ring::user(device, request.srq_addr, request.srq_len, LARGEST_REQUEST)?,
            counts: Counts::User(memory::pin(device, request.prod_pair_addr, WORD)?),
        })
    }

    fn counts_address(&self) -> Result<DmaAddress> {
        match &self.counts {
            Counts::User(umem) => Ok(umem.start()),
            Counts::Kernel(page) => page.address::<1>(0).ok_or(EINVAL),
        }
    }
}

impl AsRef<PageList> for Memory {
    fn as_ref(&self) -> &PageList {
        self.ring.as_ref()
    }
}

/// What a kernel client posts through.
struct Producer {
    queue: Pin<KBox<SpinLockIrqSave<SharedQueue<KernelRing>>>>,
    counts: qed::Ring,
    journal: Arc<Journal>,
}

impl Producer {
    fn new(device: &Device, shape: Shape, client: &rdma::srq::Handle) -> Result<(Self, Memory)> {
        let ring = KernelRing::for_work(device, shape)?;
        let counts = qed::Ring::new(device.function.device(), 1)?;
        let memory = Memory {
            ring: Ring::Kernel(ring.clone()),
            counts: Counts::Kernel(counts.clone()),
        };
        let journal = Journal {
            ledger: SharedLedger::new(),
            pool: Pool::new(client.clone(), shape.depth())?,
        };
        let producer = Self {
            queue: KBox::pin_init(
                new_spinlock_irqsave!(SharedQueue::new(ring, shape)),
                GFP_KERNEL,
            )?,
            counts,
            journal: Arc::new(journal, GFP_KERNEL)?,
        };
        Ok((producer, memory))
    }

    fn post(&self, requests: &mut ReceiveList<'_>) -> Result {
        let Journal { ledger, pool } = &*self.journal;
        let mut queue = self.queue.lock();
        let result = requests.post_shared(pool, |ticket, sges| {
            queue.post(ledger, ticket, buffers(sges)).map_err(refusal)
        });
        let counts = queue.commit(ledger);
        dma_mb(Write);
        self.counts.write(0, [counts]);
        result
    }
}

pub(crate) struct Srq {
    // Dropped in this order.
    _subscription: Subscription,
    hardware: qed::srq::Srq<Memory>,
    producer: Option<Producer>,
    shared: Arc<Shared>,
    capacity: Capacity,
    ring_bytes: u32,
}

impl Srq {
    pub(crate) fn id(&self) -> SrqId {
        self.hardware.id()
    }

    /// The journal of a kernel client's SRQ.
    pub(crate) fn journal(&self) -> Result<Arc<Journal>> {
        Ok(self.producer.as_ref().ok_or(EINVAL)?.journal.clone())
    }
}

impl rdma::srq::Operations<Qedr> for Srq {
    fn create(device: &Device, init: Init<'_, Qedr>, caller: Option<Caller<'_>>) -> Result<Self> {
        let Capacity { requests, sges } = init.capacity;
        let limits = device.limits();
        let shape = Shape::shared(requests, sges)
            .filter(|_| requests <= limits.max_srq_wr && sges <= limits.max_srq_sge)
            .ok_or(EINVAL)?;
        let (producer, memory) = match &caller {
            Some(caller) => (None, Memory::user(device, caller)?),
            None if init.xrc.is_some() => return Err(EOPNOTSUPP),
            None => {
                Producer::new(device, shape, &init.handle).map(|(it, memory)| (Some(it), memory))?
            }
        };
        let params = qed::srq::Params {
            pd: init.pd.id(),
            producers: memory.counts_address()?,
            xrc: match init.xrc {
                Some((domain, cq)) => Some((domain.id, cq.shared.id()?)),
                None => None,
            },
        };
        let shared = Shared {
            client: init.handle,
            limit: Atomic::new(0),
        };
        let shared = Arc::new(shared, GFP_KERNEL)?;
        let ring_bytes = memory.ring.bytes();
        let hardware = qed::srq::Srq::new(&device.function, params, memory)?;
        let srq = Self {
            _subscription: Subscription::srq(&device.events, hardware.id(), &shared)?,
            hardware,
            producer,
            shared,
            capacity: Capacity {
                requests: shape.depth(),
                sges,
            },
            ring_bytes,
        };
        if let Some(caller) = caller {
            let srq_id = srq.id().into();
            caller.udata.respond(abi::SrqResponse { srq_id })?;
        }
        Ok(srq)
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn number(&self) -> u32 {
        u16::from(self.id()).into()
    }

    fn arm(&self, limit: u32) -> Result {
        if limit >= self.capacity.requests {
            return Err(EINVAL);
        }
        // First, because the event that clears it can come before the command returns.
        let before = self.shared.limit.xchg(limit, Relaxed);
        self.hardware
            .arm(limit)
            .inspect_err(|_| self.shared.limit.store(before, Relaxed))
    }

    fn limit(&self) -> u32 {
        self.shared.limit.load(Relaxed)
    }

    fn post(&self, requests: &mut ReceiveList<'_>) -> Result {
        self.producer.as_ref().ok_or(EINVAL)?.post(requests)
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        details.number(c"srq_id", u16::from(self.id()).into())?;
        details.number(c"ring_bytes", self.ring_bytes)
    }
}
