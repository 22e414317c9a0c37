// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

mod datagrams;
mod members;
mod poller;
mod shared;
mod source;

pub(crate) use datagrams::Datagrams;
pub(crate) use members::{Demand, Seat};
pub(crate) use poller::Berth;
pub(crate) use shared::Shared;
pub(crate) use source::{Ledger, Source, WorkQueue};

use crate::{
    context::Recovery,
    device::{Caller, Device, Qedr},
    events::Subscription,
    memory::{KernelRing, Ring},
    module_parameters,
};
use hsi::{abi, doorbell::CQ_OFFSET, CqShape, Reservations, CQE_BYTES};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};
use rdma::{
    cq::{Arm, Init},
    wc::Completions,
};

pub(crate) struct Cq {
    pub(crate) shared: Arc<Shared>,
    capacity: u32,
    vector: u8,
    window: u16,
    ring_bytes: u32,
    recovery: Recovery,
    subscription: Subscription,
}

impl Cq {
    /// Creates the CQ in firmware, on a `ring` of so many `slots`.
    fn start(&mut self, window: &qed::Window, slots: u32, ring: Ring) -> Result<qed::CqId> {
        let params = qed::CqParams {
            handle: self.subscription.handle(),
            slots,
            vector: self.vector,
        };
        (self.window, self.ring_bytes) = (window.index(), ring.bytes());
        let hardware = qed::Cq::new(window, params, ring)?;
        let id = hardware.id();
        self.shared.members.lock().hardware = Some(hardware);
        Ok(id)
    }

    fn start_for_program(&mut self, device: &Device, init: &Init, caller: Caller<'_>) -> Result {
        let request: abi::CqRequest = caller.udata.request(abi::CqRequest::SIZE)?;
        let shape = CqShape::new(init.entries, PAGE_SIZE).ok_or(EINVAL)?;
        // The provider works out the same size. With the flag, it keeps the reservations itself and
        // says by the length how much it needs for them.
        let bytes = match init.ignore_overrun {
            true => request.len & kernel::page::PAGE_MASK as u64,
            false => request.len.min(shape.ring_bytes() as u64),
        };
        let ring = Ring::user(device, request.addr, bytes, shape.ring_bytes())?;
        let slots = (usize::try_from(bytes)? / CQE_BYTES).try_into()?;

        self.capacity = shape.capacity();
        let id = self.start(&caller.context.window, slots, ring)?;
        self.recovery = Recovery::new::<u64>(&caller, CQ_OFFSET)?;
        caller.udata.respond(abi::CqResponse {
            db_offset: CQ_OFFSET,
            icid: id.into(),
            db_rec_addr: self.recovery.key(),
        })
    }

    fn start_for_kernel(&mut self, device: &Device, init: &Init) -> Result {
        let mut shape = CqShape::with_margin(init.entries, PAGE_SIZE).ok_or(EINVAL)?;
        self.capacity = shape.capacity();
        if init.ignore_overrun {
            let setting = module_parameters::overrun_cqe.value();
            let (large, reservations) =
                Reservations::plan(self.capacity, setting, PAGE_SIZE).ok_or(EINVAL)?;
            shape = large;
            self.shared.members.lock().reservations = Some(reservations);
        }
        let ring = KernelRing::new(device, shape.ring_bytes())?;
        let lent = Ring::Kernel(ring.clone());
        let id = self.start(&device.window, shape.entries(), lent)?;
        let consumer = poller::Consumer::new(&device.window, id, ring, init.ignore_overrun)?;
        self.shared.poller.lock().attach(consumer);
        Ok(())
    }
}

impl rdma::cq::Operations<Qedr> for Cq {
    fn create(device: &Device, init: Init, caller: Option<Caller<'_>>) -> Result<Self> {
        let shared = Shared::new(device, init.handle.clone(), caller.is_none())?;
        let mut cq = Self {
            subscription: Subscription::cq(&device.events, init.vector, &shared)?,
            shared,
            capacity: 0,
            vector: init.vector,
            window: 0,
            ring_bytes: 0,
            recovery: Recovery::default(),
        };
        match caller {
            Some(caller) => cq.start_for_program(device, &init, caller)?,
            None => cq.start_for_kernel(device, &init)?,
        }
        Ok(cq)
    }

    fn capacity(&self) -> u32 {
        self.capacity
    }

    #[inline]
    fn poll(&self, completions: &mut Completions<'_>) -> Result {
        self.shared.poller.lock().poll(completions);
        Ok(())
    }

    fn arm(&self, arm: Arm) -> Result<bool> {
        Ok(self.shared.poller.lock().arm(arm))
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        // QP1's are the driver's alone.
        let Some(id) = self
            .shared
            .members
            .lock()
            .hardware
            .as_ref()
            .map(qed::Cq::id)
        else {
            return Ok(());
        };
        details.number(c"icid", u16::from(id).into())?;
        details.number(c"doorbell_window", self.window.into())?;
        details.number(c"vector", self.vector.into())?;
        details.number(c"ring_bytes", self.ring_bytes)?;
        self.subscription.describe(details)
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.recovery = Recovery::default();
        self.shared.leave_firmware(&mut self.shared.members.lock());
    }
}
