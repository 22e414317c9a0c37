// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

mod datagrams;
mod members;
mod poller;
mod shared;
mod source;
mod watch;

pub(crate) use datagrams::Datagrams;
pub(crate) use members::{Demand, Occupant, Seat};
pub(crate) use poller::Berth;
pub(crate) use shared::{Generation, Shared};
pub(crate) use source::{Ledger, Source, SrqUser, WorkQueue};
pub(crate) use watch::ErrorWatch;

use crate::{
    context::Recovery,
    device::{Caller, Device, Qedr},
    events::Subscription,
    memory::Ring,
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
    /// The most entries that its work queues may reserve.
    max_reserved: u32,
    vector: u8,
    window: u16,
    recovery: Recovery,
    subscription: Subscription,
}

impl Cq {
    fn start_for_program(&mut self, device: &Device, init: &Init, caller: Caller<'_>) -> Result {
        let request: abi::CqRequest = caller.udata.request(abi::CqRequest::SIZE)?;
        let shape = CqShape::new(init.entries, PAGE_SIZE).ok_or(EINVAL)?;
        // The provider works out the same size. With the flag, it says by the length how much it
        // wants for reservations.
        let bytes = match init.ignore_overrun {
            true => request.len & kernel::page::PAGE_MASK as u64,
            false => request.len.min(shape.ring_bytes() as u64),
        };
        let ring = Ring::user(device, request.addr, bytes, shape.ring_bytes())?;
        let slots: u32 = (usize::try_from(bytes)? / CQE_BYTES).try_into()?;

        self.capacity = shape.capacity();
        let reservations = init
            .ignore_overrun
            .then(|| Reservations::for_ring(slots, self.capacity));
        self.max_reserved = reservations.as_ref().map_or(u32::MAX, Reservations::free);
        let window = &caller.context.window;
        self.window = window.index();
        let id = self
            .shared
            .members
            .lock()
            .add_ring(self, window, (ring, slots), reservations)?;
        self.recovery = Recovery::new::<u64>(&caller, CQ_OFFSET)?;
        caller.udata.respond(abi::CqResponse {
            db_offset: CQ_OFFSET,
            icid: id.into(),
            db_rec_addr: self.recovery.key(),
        })
    }

    fn start_for_kernel(&mut self, device: &Device, init: &Init) -> Result {
        self.capacity = CqShape::with_margin(init.entries, PAGE_SIZE)
            .ok_or(EINVAL)?
            .capacity();
        self.window = device.window.index();
        if init.ignore_overrun {
            self.max_reserved = module_parameters::overrun_cqe.value().max(self.capacity);
        }
        self.shared
            .members
            .lock()
            .add_kernel_ring(device, self, self.capacity)?;
        Ok(())
    }
}

impl rdma::cq::Operations<Qedr> for Cq {
    fn create(device: &Device, init: Init, caller: Option<Caller<'_>>) -> Result<Self> {
        device.check_limit("a CQ", "cqe", init.entries, hsi::limits::max_cqe(PAGE_SIZE))?;
        let shared = Shared::new(device, init.handle.clone(), caller.is_none())?;
        let mut cq = Self {
            subscription: Subscription::cq(&device.events, init.vector, &shared)?,
            shared,
            capacity: 0,
            max_reserved: u32::MAX,
            vector: init.vector,
            window: 0,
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
        if !self.shared.is_kernel {
            // A program arms its CQ by a doorbell. Its provider sends this command for the event that
            // completions of its own making are due.
            Shared::wake(&self.shared);
            return Ok(false);
        }
        Ok(self.shared.poller.lock().arm(arm))
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        // QP1's are the driver's alone.
        let Some((id, ring_bytes)) = self.shared.members.lock().summary() else {
            return Ok(());
        };
        details.number(c"icid", u16::from(id).into())?;
        details.number(c"doorbell_window", self.window.into())?;
        details.number(c"vector", self.vector.into())?;
        details.number(c"ring_bytes", ring_bytes)?;
        self.subscription.describe(details)
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.recovery = Recovery::default();
        self.shared.leave_firmware(&mut self.shared.members.lock());
    }
}
