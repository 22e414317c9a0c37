// SPDX-License-Identifier: GPL-2.0

//! Creating and destroying RC and XRC QPs.

use super::{
    layout::Layout,
    machine::Machine,
    plan::{self, Plan, Queues, Receives},
    state::QpState,
};
use crate::{
    context::DoorbellRecord,
    cq::{Generation, QpInfo, Reservation},
    datapath::qp::{self as datapath, KernelQp},
    device::{Caller, Device, Qedr},
    events::QpListener,
    memory::Ring,
    removal::Waiter,
    table::Subscription,
};
use hsi::{
    abi,
    doorbell::{receive_flags, SEND_OFFSET},
    limits::MAX_SGES,
    ELEMENT_BYTES,
};
use kernel::{prelude::*, sync::Arc};
use qed::{
    qp::{Kind, Requester, WorkQueue},
    Pbl,
};
use rdma::qp::{Capacity, Init};

pub(crate) struct Connected {
    pub(super) number: u32,
    pub(super) capacity: Capacity,
    layout: Layout,
    pub(super) state: Arc<QpState>,
    records: [DoorbellRecord; 2],
    /// On iWARP, the record of a program's second receive doorbell.
    flags_record: Option<qed::FixedDoorbell>,
    pub(super) kernel: Option<Arc<KernelQp>>,
    waiter: Option<Subscription<dyn Waiter>>,
    /// Given up only when the CQs have been scrubbed.
    reservations: [Option<Reservation>; 2],
    subscription: Subscription<dyn QpListener>,
    /// What firmware's events call it.
    handle: u64,
}

/// What differs between a program's queues and the kernel's, to firmware.
struct Owner<'a> {
    send_ring: Ring,
    receive_ring: Option<Ring>,
    dpi: &'a qed::Dpi,
    cqe_handle: u64,
    privileged: bool,
    edpm_mode: bool,
}

impl Connected {
    pub(super) fn new(
        device: &Device,
        init: &Init<'_, Qedr>,
        caller: Option<Caller<'_>>,
    ) -> Result<Self> {
        let (plan, capacity) = Plan::new(device, init)?;
        let state = QpState::new(device, init, caller.is_none())?;
        let (subscription, handle) = device.events.subscribe_qp(state.clone())?;
        let mut qp = Self {
            number: 0,
            capacity,
            layout: Layout::default(),
            subscription,
            handle,
            state,
            records: Default::default(),
            flags_record: None,
            kernel: None,
            waiter: None,
            reservations: [None, None],
        };

        let machine = match (plan, caller) {
            (Plan::XrcTgt(domain), _) => {
                let hardware = qp.hardware(device, Kind::XrcTgt(domain.id))?;
                Machine::new(hardware, init.signal_all, qp.cqs(), None)
            }
            (Plan::Queues(queues), Some(caller)) => {
                qp.for_program(device, init, &queues, caller)?
            }
            (Plan::Queues(queues), None) => qp.for_kernel(device, init, &queues)?,
        };
        QpState::start(&qp.state, machine);
        if qp.kernel.is_some() || !device.is_roce() {
            qp.waiter = Some(device.watchdog.subscribe(qp.state.clone())?);
        }
        Ok(qp)
    }

    pub(super) fn describe(&self, details: &mut rdma::Details) -> Result {
        self.layout.describe(details)?;
        self.subscription.describe(details)
    }

    fn cqs(&self) -> [Option<Generation>; 2] {
        self.reservations
            .each_ref()
            .map(|it| Some(it.as_ref()?.generation.clone()))
    }

    fn hardware(&mut self, device: &Device, kind: Kind<'_, Ring>) -> Result<qed::qp::Qp<Ring>> {
        let hardware = qed::qp::Qp::new(&device.function, self.handle, kind)?;
        self.number = hardware.number();
        self.layout.requester_icid = hardware.requester_icid();
        self.layout.responder_icid = hardware.responder_icid();
        Ok(hardware)
    }

    /// Makes room for the queues in their CQs, and describes them to qed.
    fn with_queues(
        &mut self,
        device: &Device,
        signal_all: bool,
        queues: &Queues<'_>,
        owner: Owner<'_>,
    ) -> Result<qed::qp::Qp<Ring>> {
        self.layout.dpi = Some(owner.dpi.index());
        self.layout.send_bytes = Some(owner.send_ring.bytes());
        self.layout.receive_bytes = owner.receive_ring.as_ref().map(Ring::bytes);
        let [send, receive] = &mut self.reservations;
        let (shape, cq) = queues.send;
        let uses_srq = matches!(queues.receive, Some((Receives::Srq(_), _)));
        let qp = || QpInfo {
            listener: self.state.clone(),
            cqe_handle: owner.cqe_handle,
            uses_srq,
        };
        let cq = send
            .insert(cq.reserve(device, Some(qp()), plan::demand(shape))?)
            .cq_id;
        let requester = Requester {
            pd: queues.pd.id(),
            dpi: owner.dpi,
            sq: WorkQueue {
                ring: owner.send_ring,
                cq,
            },
            cqe_handle: owner.cqe_handle,
            signal_all,
            privileged: owner.privileged,
            edpm_mode: owner.edpm_mode,
        };
        let Some((receives, cq)) = queues.receive else {
            return self.hardware(device, Kind::XrcIni(requester));
        };

        let cq = receive
            .insert(cq.reserve(device, Some(qp()), receives.demand())?)
            .cq_id;
        let receives = match receives {
            Receives::Srq(srq) => qed::qp::Receives::Srq(srq.id(), cq),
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
        let bytes = |elements: u32| (elements as usize).wrapping_mul(ELEMENT_BYTES);
        let (send_pages, receive_pages) = match device.is_roce() {
            true => (Pbl::MAX_RING_PAGES, Pbl::MAX_RING_PAGES),
            false => (qed::iwarp::MAX_SQ_PAGES, qed::iwarp::MAX_RQ_PAGES),
        };
        let send = (bytes(device.protocol.max_send_elements()), send_pages);
        let receive = (bytes(MAX_SGES), receive_pages);

        let request: abi::QpRequest = caller.udata.request(abi::QpRequest::SIZE)?;
        let has_rq = matches!(queues.receive, Some((Receives::Own(_), _)));
        let owner = Owner {
            send_ring: Ring::user_within(device, request.sq_addr, request.sq_len, send)?,
            receive_ring: has_rq
                .then(|| Ring::user_within(device, request.rq_addr, request.rq_len, receive))
                .transpose()?,
            dpi: &caller.context.dpi,
            cqe_handle: (u64::from(request.qp_handle_hi) << 32) | u64::from(request.qp_handle_lo),
            privileged: false,
            edpm_mode: caller.context.has_new_push_format(),
        };
        let hardware = self.with_queues(device, init.signal_all, queues, owner)?;

        let [send, receive] = &mut self.records;
        *send = DoorbellRecord::new::<u32>(&caller, SEND_OFFSET)?;
        let mut response = abi::QpResponse {
            qp_id: hardware.number(),
            atomic_supported: device.limits().atomics.into(),
            sq_db_offset: SEND_OFFSET,
            sq_icid: hardware.requester_icid(),
            sq_db_rec_addr: send.key(),
            ..Default::default()
        };
        if has_rq {
            response.rq_db_offset = device.protocol.receive_offset();
            response.rq_icid = hardware.responder_icid();
            *receive = DoorbellRecord::new::<u32>(&caller, response.rq_db_offset)?;
            response.rq_db_rec_addr = receive.key();
            if let Some(offset) = device.protocol.receive_flags_offset() {
                let value = receive_flags(response.rq_icid);
                self.flags_record =
                    Some(qed::FixedDoorbell::new(&caller.context.dpi, offset, value)?);
                response.rq_db2_offset = offset;
            }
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
        // A kernel client's request has no field for the SRQ that an XRC sender must name.
        let (receives, recv_cq) = queues.receive.ok_or(EOPNOTSUPP)?;
        let receives = match receives {
            Receives::Own(shape) => datapath::Receives::Own(shape),
            Receives::Srq(srq) => datapath::Receives::Srq(srq.kernel()?),
        };
        let (send, receives) = (
            (queues.send.0, queues.send.1.kernel()?),
            (receives, recv_cq.kernel()?),
        );
        let builder = datapath::Builder::new(device, init, send, receives, self.state.clone())?;
        let (send_ring, receive_ring) = builder.rings();
        let owner = Owner {
            send_ring,
            receive_ring,
            dpi: &device.dpi,
            cqe_handle: builder.handle().into(),
            privileged: true,
            edpm_mode: false,
        };
        let hardware = self.with_queues(device, init.signal_all, queues, owner)?;
        self.kernel = Some(builder.build(device, init, &hardware)?);
        let kernel = self.kernel.clone();
        Ok(Machine::new(hardware, init.signal_all, self.cqs(), kernel))
    }
}

impl Drop for Connected {
    fn drop(&mut self) {
        (self.records, self.flags_record) = Default::default();
        self.state.stop();
        if let Some(queues) = &self.kernel {
            queues.scrub();
        }
    }
}
