// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, ordinary and XRC.

mod journal;

pub(crate) use journal::Journal;

use crate::{
    cq::{Demand, Occupant, Seat},
    device::{Caller, Device, Qedr},
    events::Subscription,
    memory::{self, KernelRing, Ring},
};
use hsi::{abi, Shape};
use kernel::{
    dma::DmaAddress,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use qed::{srq::SrqId, PageList};
use rdma::{
    srq::{Capacity, Event, Init},
    umem::Umem,
    wr::ReceiveList,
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

pub(crate) struct Srq {
    // Dropped in this order.
    _subscription: Subscription,
    hardware: qed::srq::Srq<Memory>,
    /// An XRC SRQ's.
    _seat: Option<Seat>,
    journal: Option<Arc<Journal>>,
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
        self.journal.clone().ok_or(EINVAL)
    }
}

impl rdma::srq::Operations<Qedr> for Srq {
    fn create(device: &Device, init: Init<'_, Qedr>, caller: Option<Caller<'_>>) -> Result<Self> {
        let Capacity { requests, sges } = init.capacity;
        let limits = device.limits();
        device.check_limit("an SRQ", "max_wr", requests, limits.max_srq_wr)?;
        device.check_limit("an SRQ", "max_sge", sges, limits.max_srq_sge)?;
        let shape = Shape::shared(requests, sges).ok_or(EINVAL)?;
        let (journal, memory) = match &caller {
            Some(caller) => (None, Memory::user(device, caller)?),
            None if init.xrc.is_some() => return Err(EOPNOTSUPP),
            None => {
                let (ring, counts) = (
                    KernelRing::for_work(device, shape)?,
                    qed::Ring::new(device.function.device(), 1)?,
                );
                let journal = Journal::new(shape, ring.clone(), counts.clone(), &init.handle)?;
                let (ring, counts) = (Ring::Kernel(ring), Counts::Kernel(counts));
                (Some(journal), Memory { ring, counts })
            }
        };
        let demand = Demand {
            depth: shape.depth(),
            srq: None,
        };
        let seat = init
            .xrc
            .map(|(_, cq)| Seat::new(device, cq, Occupant::XrcSrq, demand))
            .transpose()?;
        let params = qed::srq::Params {
            pd: init.pd.id(),
            producers: memory.counts_address()?,
            xrc: init
                .xrc
                .zip(seat.as_ref())
                .map(|((domain, _), seat)| (domain.id, seat.cq_id)),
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
            _seat: seat,
            journal,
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
        if limit > self.capacity.requests {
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
        self.journal.as_ref().ok_or(EINVAL)?.post(requests)
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        details.number(c"srq_id", u16::from(self.id()).into())?;
        details.number(c"ring_bytes", self.ring_bytes)
    }
}
