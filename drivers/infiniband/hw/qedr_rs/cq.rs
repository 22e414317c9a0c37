// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

mod reservation;
mod rings;
mod state;

pub(crate) use reservation::{Generation, Reservation};
pub(crate) use rings::QpInfo;

use crate::{
    context::DoorbellRecord,
    datapath::cq::KernelCq,
    device::{Caller, Device, Qedr},
    events::CqListener,
    memory::Ring,
    table::Subscription,
};
use hsi::{
    abi,
    doorbell::{self, CQ_OFFSET},
    CqShape, Demand, Reservations, CQE_BYTES,
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};
use rdma::{
    cq::{Arm, Init},
    wc::Completions,
};
use rings::Config;
use state::CqState;

pub(crate) struct Cq {
    /// For a kernel client's CQ.
    poller: Option<Arc<KernelCq>>,
    state: Arc<CqState>,
    capacity: u32,
    vector: u8,
    dpi: u16,
    record: DoorbellRecord,
    subscription: Subscription<dyn CqListener>,
}

impl Cq {
    /// The data path of a kernel client's CQ.
    #[inline]
    pub(crate) fn kernel(&self) -> Result<&Arc<KernelCq>> {
        self.poller.as_ref().ok_or(EINVAL)
    }

    /// Makes room for a work queue of `qp`, or without that for an XRC SRQ.
    pub(crate) fn reserve(
        &self,
        device: &Device,
        qp: Option<QpInfo>,
        demand: Demand,
    ) -> Result<Reservation> {
        Reservation::new(device, &self.state, qp, demand)
    }

    /// Gives the CQ over to QP1, whose completions do not come from firmware.
    pub(crate) fn dedicate_to_software(&self) -> Result {
        self.state.leave_firmware()
    }

    fn start_for_program(
        &mut self,
        device: &Device,
        init: &Init,
        config: Config,
        caller: Caller<'_>,
    ) -> Result {
        let request: abi::CqRequest = caller.udata.request(abi::CqRequest::SIZE)?;
        let shape = CqShape::new(init.cqe, PAGE_SIZE).ok_or(EINVAL)?;
        // The provider works out the same size. With the flag, it says by the length how much it
        // wants for reservations.
        let bytes = match init.ignore_overrun {
            true => request.len & kernel::page::PAGE_MASK as u64,
            false => request.len.min(shape.ring_bytes() as u64),
        };
        let ring = Ring::user(device, request.addr, bytes, shape.ring_bytes())?;
        let slots: u32 = (usize::try_from(bytes)? / CQE_BYTES).try_into()?;

        let (capacity, dpi) = (shape.capacity(), &caller.context.dpi);
        (self.capacity, self.dpi) = (capacity, dpi.index());
        let reservations = init
            .ignore_overrun
            .then(|| Reservations::for_ring(slots, capacity));
        let max_reserved = reservations.as_ref().map_or(u32::MAX, Reservations::free);
        let id = {
            let mut rings = self.state.rings.lock();
            rings.config = Config {
                capacity,
                max_reserved,
                ..config
            };
            rings.add_ring(dpi, (ring, slots), reservations, 0)?
        };
        self.record = DoorbellRecord::new::<u64>(&caller, CQ_OFFSET)?;
        caller.udata.respond(abi::CqResponse {
            db_offset: CQ_OFFSET,
            icid: id.into(),
            db_rec_addr: self.record.key(),
        })
    }

    fn start_for_kernel(&mut self, device: &Device, init: &Init, config: Config) -> Result {
        let capacity = CqShape::with_margin(init.cqe, PAGE_SIZE)
            .ok_or(EINVAL)?
            .capacity();
        (self.capacity, self.dpi) = (capacity, device.dpi.index());
        let max_reserved = match init.ignore_overrun {
            true => crate::params::overrun_cqe.value().max(capacity),
            false => u32::MAX,
        };
        let mut rings = self.state.rings.lock();
        rings.config = Config {
            capacity,
            max_reserved,
            ..config
        };
        rings.add_kernel_ring(device, capacity, 0).map(drop)
    }
}

#[vtable]
impl rdma::cq::Operations<Qedr> for Cq {
    fn create(device: &Device, init: Init, caller: Option<Caller<'_>>) -> Result<Self> {
        device.check_limit("a CQ", "cqe", init.cqe, hsi::limits::max_cqe(PAGE_SIZE))?;
        let vector = init.comp_vector.try_into()?;
        let poller = caller
            .is_none()
            .then(|| KernelCq::new(device, init.handle.clone()))
            .transpose()?;
        let state = CqState::new(device, init.handle.clone(), poller.clone())?;
        let (subscription, handle) = device.events.subscribe_cq(vector, state.clone())?;
        let config = Config {
            handle,
            vector,
            poller: poller.clone(),
            ..Config::default()
        };
        let mut cq = Self {
            poller,
            state,
            capacity: 0,
            vector,
            dpi: 0,
            record: DoorbellRecord::default(),
            subscription,
        };
        match caller {
            Some(caller) => cq.start_for_program(device, &init, config, caller)?,
            None => cq.start_for_kernel(device, &init, config)?,
        }
        Ok(cq)
    }

    fn capacity(&self) -> u32 {
        self.capacity
    }

    #[inline(always)]
    fn poll(&self, completions: &mut Completions<'_>) -> Result {
        self.kernel()?.poll(completions);
        Ok(())
    }

    fn arm(&self, arm: Arm) -> Result<bool> {
        Ok(self.kernel()?.arm(match arm {
            Arm::Solicited => doorbell::Arm::Solicited,
            Arm::Next => doorbell::Arm::Next,
        }))
    }

    /// A program arms its CQ by a doorbell. Its provider sends this command for the event that
    /// completions of its own making are due.
    fn arm_for_program(&self, _: Arm) -> Result {
        self.state.client.notify();
        Ok(())
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        // QP1's are the driver's alone.
        let Some((id, ring_bytes)) = self.state.rings.lock().summary() else {
            return Ok(());
        };
        details.number(c"icid", u16::from(id).into())?;
        details.number(c"doorbell_window", self.dpi.into())?;
        details.number(c"vector", self.vector.into())?;
        details.number(c"ring_bytes", ring_bytes)?;
        self.subscription.describe(details)
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.record = DoorbellRecord::default();
        // The core destroys no CQ that a work queue uses.
        self.state.leave_firmware().ok();
    }
}
