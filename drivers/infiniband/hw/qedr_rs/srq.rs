// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, ordinary and XRC.

use crate::{
    cq::Reservation,
    datapath::{ring::WorkRing, srq::KernelSrq},
    device::{Caller, Device, Qedr},
    events::{SrqListener, SrqSubscription},
    memory::{self, Ring},
};
use hsi::{abi, Demand, Shape};
use kernel::{
    dma::DmaAddress,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use qed::{srq::SrqId, Pbl};
use rdma::{
    srq::{Capacity, Event, Init},
    umem::Umem,
    wr::RecvList,
};

/// The size of the largest request: a header and its buffers.
const LARGEST_REQUEST: usize = (1 + hsi::limits::MAX_SGES as usize) * hsi::ELEMENT_BYTES;

/// The part that events reach.
struct SrqState {
    client: rdma::srq::Handle,
    limit: Atomic<u32>,
}

impl SrqListener for SrqState {
    fn event(&self, event: Event) {
        if let Event::LimitReached = event {
            self.limit.store(0, Relaxed);
        }
        self.client.raise(event);
    }
}

/// Where firmware reads the two producer counts, which take up one word.
enum Producers {
    User(Umem),
    Kernel(qed::Ring),
}

struct Memory {
    ring: Ring,
    producers: Producers,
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
            producers: Producers::User(memory::pin(device, request.prod_pair_addr, WORD)?),
        })
    }

    fn producers_address(&self) -> Result<DmaAddress> {
        match &self.producers {
            Producers::User(umem) => Ok(umem.start()),
            Producers::Kernel(page) => page.address::<1>(0).ok_or(EINVAL),
        }
    }
}

impl AsRef<Pbl> for Memory {
    fn as_ref(&self) -> &Pbl {
        self.ring.as_ref()
    }
}

pub(crate) struct Srq {
    // Dropped in this order.
    _subscription: SrqSubscription,
    hardware: qed::srq::Srq<Memory>,
    /// An XRC SRQ's.
    _reservation: Option<Reservation>,
    kernel: Option<Arc<KernelSrq>>,
    state: Arc<SrqState>,
    capacity: Capacity,
    ring_bytes: u32,
}

impl Srq {
    pub(crate) fn id(&self) -> SrqId {
        self.hardware.id()
    }

    /// The data path of a kernel client's SRQ.
    pub(crate) fn kernel(&self) -> Result<Arc<KernelSrq>> {
        self.kernel.clone().ok_or(EINVAL)
    }

    /// What it needs in the CQ of a QP that uses it.
    pub(crate) fn demand(&self) -> Demand {
        Demand {
            depth: self.capacity.max_wr,
            srq: Some(u16::from(self.id()).into()),
        }
    }
}

#[vtable]
impl rdma::srq::Operations<Qedr> for Srq {
    fn create(device: &Device, init: Init<'_, Qedr>, caller: Option<Caller<'_>>) -> Result<Self> {
        let Capacity { max_wr, max_sge } = init.capacity;
        let limits = device.limits();
        device.check_limit("an SRQ", "max_wr", max_wr, limits.max_srq_wr)?;
        device.check_limit("an SRQ", "max_sge", max_sge, limits.max_srq_sge)?;
        let shape = Shape::shared(max_wr, max_sge).ok_or(EINVAL)?;
        let depth = shape.depth();
        let (kernel, memory) = match &caller {
            Some(caller) => (None, Memory::user(device, caller)?),
            None if init.xrc.is_some() => return Err(EOPNOTSUPP),
            None => {
                let ring = WorkRing::new(device, shape)?;
                let page = qed::Ring::new(device.function.device(), 1)?;
                let memory = Memory {
                    ring: Ring::KernelWork(ring.0.pages()),
                    producers: Producers::Kernel(page.clone()),
                };
                (
                    Some(KernelSrq::new(depth, ring, page, &init.handle)?),
                    memory,
                )
            }
        };
        let reservation = init
            .xrc
            .map(|(_, cq)| cq.reserve(device, None, Demand { depth, srq: None }))
            .transpose()?;
        let params = qed::srq::Params {
            pd: init.pd.id(),
            producers: memory.producers_address()?,
            xrc: init
                .xrc
                .zip(reservation.as_ref())
                .map(|((domain, _), it)| (domain.id, it.cq_id)),
        };
        let state = SrqState {
            client: init.handle,
            limit: Atomic::new(0),
        };
        let state = Arc::new(state, GFP_KERNEL)?;
        let ring_bytes = memory.ring.bytes();
        let hardware = qed::srq::Srq::new(&device.function, params, memory)?;
        let srq = Self {
            _subscription: device
                .events
                .clone()
                .subscribe_srq(hardware.id(), state.clone())?,
            hardware,
            _reservation: reservation,
            kernel,
            state,
            capacity: Capacity {
                max_wr: depth,
                max_sge,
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

    fn arm(&self, limit: u32, _: Option<rdma::Udata<'_>>) -> Result {
        if limit > self.capacity.max_wr {
            return Err(EINVAL);
        }
        // First, because the event that clears it can come before the command returns.
        let before = self.state.limit.xchg(limit, Relaxed);
        self.hardware
            .arm(limit)
            .inspect_err(|_| self.state.limit.store(before, Relaxed))
    }

    fn limit(&self) -> u32 {
        self.state.limit.load(Relaxed)
    }

    #[inline]
    fn post(&self, requests: &mut RecvList<'_>) -> Result {
        self.kernel.as_ref().ok_or(EINVAL)?.post(requests)
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        details.number(c"srq_id", u16::from(self.id()).into())?;
        details.number(c"ring_bytes", self.ring_bytes)
    }
}
