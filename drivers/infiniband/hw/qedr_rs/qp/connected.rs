// SPDX-License-Identifier: GPL-2.0

//! Creating and destroying RC and XRC QPs.

use super::{
    kernel_queues::{KernelQueues, Preparation},
    layout::Layout,
    plan::{self, Plan, Queues, Receives},
    state::Machine,
    Shared,
};
use crate::{
    context::Recovery,
    cq::{Generation, Occupant, Seat},
    device::{Caller, Device, Qedr},
    events::Subscription,
    memory::Ring,
};
use hsi::{
    abi,
    doorbell::{RECEIVE_OFFSET, SEND_OFFSET},
    limits::{MAX_SEND_ELEMENTS, MAX_SGES},
    ELEMENT_BYTES,
};
use kernel::{prelude::*, sync::Arc};
use qed::qp::{Kind, Requester, WorkQueue};
use rdma::qp::{Capacity, Init};

pub(crate) struct Connected {
    pub(super) number: u32,
    pub(super) capacity: Capacity,
    layout: Layout,
    pub(super) shared: Arc<Shared>,
    recovery: [Recovery; 2],
    pub(super) queues: Option<Arc<KernelQueues>>,
    /// Given up only when the CQs have been scrubbed.
    seats: [Option<Seat>; 2],
    subscription: Subscription,
}

/// What differs between a program's queues and the kernel's, to firmware.
struct Owner<'a> {
    send_ring: Ring,
    receive_ring: Option<Ring>,
    window: &'a qed::Window,
    cqe_handle: u64,
    privileged: bool,
    new_push_format: bool,
}

impl Connected {
    pub(super) fn new(
        device: &Device,
        init: &Init<'_, Qedr>,
        caller: Option<Caller<'_>>,
    ) -> Result<Self> {
        let (plan, capacity) = Plan::new(device, init)?;
        let shared = Shared::new(device, init)?;
        let mut qp = Self {
            number: 0,
            capacity,
            layout: Layout::default(),
            subscription: Subscription::qp(&device.events, &shared)?,
            shared,
            recovery: Default::default(),
            queues: None,
            seats: [None, None],
        };

        let machine = match (plan, caller) {
            (Plan::XrcTarget(domain), _) => {
                let hardware = qp.hardware(device, Kind::XrcTarget(domain.id))?;
                Machine::new(hardware, init.signal_all, qp.cqs(), None)
            }
            (Plan::Queues(queues), Some(caller)) => {
                qp.for_program(device, init, &queues, caller)?
            }
            (Plan::Queues(queues), None) => qp.for_kernel(device, init, &queues)?,
        };
        Shared::start(&qp.shared, machine);
        Ok(qp)
    }

    pub(super) fn describe(&self, details: &mut rdma::Details) -> Result {
        self.layout.describe(details)?;
        self.subscription.describe(details)
    }

    fn cqs(&self) -> [Option<Generation>; 2] {
        self.seats
            .each_ref()
            .map(|seat| Some(seat.as_ref()?.generation.clone()))
    }

    fn hardware(&mut self, device: &Device, kind: Kind<'_, Ring>) -> Result<qed::qp::Qp<Ring>> {
        let hardware = qed::qp::Qp::new(&device.function, self.subscription.handle(), kind)?;
        self.number = hardware.number();
        self.layout.requester_icid = hardware.requester_icid();
        self.layout.responder_icid = hardware.responder_icid();
        Ok(hardware)
    }

    /// Seats the queues on their CQs, and describes them to qed.
    fn with_queues(
        &mut self,
        device: &Device,
        signal_all: bool,
        queues: &Queues<'_>,
        owner: Owner<'_>,
    ) -> Result<qed::qp::Qp<Ring>> {
        self.layout.window = Some(owner.window.index());
        self.layout.send_bytes = Some(owner.send_ring.bytes());
        self.layout.receive_bytes = owner.receive_ring.as_ref().map(Ring::bytes);
        let [send_seat, receive_seat] = &mut self.seats;
        let (shape, cq) = queues.send;
        let uses_srq = matches!(queues.receive, Some((Receives::Shared(_), _)));
        let qp = || Occupant::Qp {
            qp: self.shared.clone(),
            cqe_handle: owner.cqe_handle,
            uses_srq,
        };
        let seat = send_seat.insert(Seat::new(device, cq, qp(), plan::demand(shape))?);
        let requester = Requester {
            pd: queues.pd.id(),
            window: owner.window,
            sq: WorkQueue {
                ring: owner.send_ring,
                cq: seat.cq_id,
            },
            cqe_handle: owner.cqe_handle,
            signal_all,
            privileged: owner.privileged,
            new_push_format: owner.new_push_format,
        };
        let Some((receives, cq)) = queues.receive else {
            return self.hardware(device, Kind::XrcSender(requester));
        };

        let seat = Seat::new(device, cq, qp(), receives.demand())?;
        let cq = receive_seat.insert(seat).cq_id;
        let receives = match receives {
            Receives::Shared(srq) => qed::qp::Receives::Shared(srq.id(), cq),
            Receives::Own(_) => {
                let ring = owner.receive_ring.ok_or(EINVAL)?;
                qed::qp::Receives::Own(WorkQueue { ring, cq })
            }
        };
        self.hardware(device, Kind::Rc(requester, receives))
    }

    fn for_program(
        &mut self,
        device: &Device,
        init: &Init<'_, Qedr>,
        queues: &Queues<'_>,
        caller: Caller<'_>,
    ) -> Result<Machine> {
        // Each ring must hold its largest request. How many fit beyond that is the provider's affair.
        const SEND: usize = MAX_SEND_ELEMENTS as usize * ELEMENT_BYTES;
        const RECEIVE: usize = MAX_SGES as usize * ELEMENT_BYTES;

        let request: abi::QpRequest = caller.udata.request(abi::QpRequest::SIZE)?;
        let has_rq = matches!(queues.receive, Some((Receives::Own(_), _)));
        let owner = Owner {
            send_ring: Ring::user(device, request.sq_addr, request.sq_len, SEND)?,
            receive_ring: has_rq
                .then(|| Ring::user(device, request.rq_addr, request.rq_len, RECEIVE))
                .transpose()?,
            window: &caller.context.window,
            cqe_handle: (u64::from(request.qp_handle_hi) << 32) | u64::from(request.qp_handle_lo),
            privileged: false,
            new_push_format: caller.context.has_new_push_format(),
        };
        let hardware = self.with_queues(device, init.signal_all, queues, owner)?;

        let [send, receive] = &mut self.recovery;
        *send = Recovery::new::<u32>(&caller, SEND_OFFSET)?;
        let mut response = abi::QpResponse {
            qp_id: hardware.number(),
            atomic_supported: device.limits().atomics.into(),
            sq_db_offset: SEND_OFFSET,
            sq_icid: hardware.requester_icid(),
            sq_db_rec_addr: send.key(),
            ..Default::default()
        };
        if has_rq {
            *receive = Recovery::new::<u32>(&caller, RECEIVE_OFFSET)?;
            response.rq_db_offset = RECEIVE_OFFSET;
            response.rq_icid = hardware.responder_icid();
            response.rq_db_rec_addr = receive.key();
        }
        caller.udata.respond(response)?;
        Ok(Machine::new(hardware, init.signal_all, self.cqs(), None))
    }

    fn for_kernel(
        &mut self,
        device: &Device,
        init: &Init<'_, Qedr>,
        queues: &Queues<'_>,
    ) -> Result<Machine> {
        let preparation = Preparation::new(device, init, queues, &self.shared)?;
        let (send_ring, receive_ring) = preparation.rings();
        let owner = Owner {
            send_ring,
            receive_ring,
            window: &device.window,
            cqe_handle: preparation.handle().into(),
            privileged: true,
            new_push_format: false,
        };
        let hardware = self.with_queues(device, init.signal_all, queues, owner)?;
        self.queues = Some(preparation.finish(device, &hardware, init.signal_all)?);
        let kernel = self.queues.clone();
        Ok(Machine::new(hardware, init.signal_all, self.cqs(), kernel))
    }
}

impl Drop for Connected {
    fn drop(&mut self) {
        self.recovery = Default::default();
        self.shared.stop();
        if let Some(queues) = &self.queues {
            queues.scrub();
        }
    }
}
