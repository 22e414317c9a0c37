// SPDX-License-Identifier: GPL-2.0

//! The part of a connected QP that events and its CQs reach, and the events that it raises.

use super::{backlog::Backlog, connection::Connection, machine::Machine};
use crate::{
    cm_timer::Handshake,
    device::{Device, Qedr},
    events::QpListener,
    memory::Ring,
    removal::Waiter,
    services::Services,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Full, Relaxed, Release},
        new_mutex, Arc, Mutex,
    },
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};
use qed::{iwarp::ConnectionEvent, QpEvent};
use rdma::qp::{Event, EventHandler, Init, Modify, Report, State, Type};

const DELIVER: u64 = 0;
const REVIEW: u64 = 1;
const QUERY: u64 = 2;

#[pin_data]
pub(super) struct QpState {
    /// `None` while the QP is being created or destroyed.
    #[pin]
    machine: Mutex<Option<Machine>>,
    client: EventHandler,
    #[pin]
    backlog: Backlog,
    #[pin]
    connection: Connection,
    is_iwarp: bool,
    uses_srq: bool,
    // Each is raised once between resets, whether firmware or the driver notices first.
    raised_fatal: AtomicFlag,
    raised_last_wqe: AtomicFlag,
    counted_failure: AtomicFlag,
    #[pin]
    deliver: Work<Self, DELIVER>,
    #[pin]
    review: Work<Self, REVIEW>,
    #[pin]
    query: Work<Self, QUERY>,
    is_xrc_target: bool,
    /// See [`crate::removal`].
    firmware_is_late: AtomicFlag,
    firmware_is_dead: AtomicFlag,
    is_kernel: bool,
    services: Arc<Services>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

impl QpState {
    pub(super) fn new(
        device: &Device,
        init: &Init<'_, Qedr>,
        is_kernel: bool,
    ) -> Result<Arc<Self>> {
        let backlog = Backlog::new()?;
        let state = pin_init!(Self {
            machine <- new_mutex!(None),
            client: init.event_handler.clone(),
            backlog <- backlog,
            connection <- Connection::new(),
            is_iwarp: !device.is_roce(),
            uses_srq: init.srq.is_some() || init.qp_type == Type::XRC_TGT,
            raised_fatal: AtomicFlag::new(false),
            raised_last_wqe: AtomicFlag::new(false),
            counted_failure: AtomicFlag::new(false),
            deliver <- new_work!("qedr_rs::qp::deliver"),
            review <- new_work!("qedr_rs::qp::review"),
            query <- new_work!("qedr_rs::qp::query"),
            is_xrc_target: init.qp_type == Type::XRC_TGT,
            firmware_is_late: AtomicFlag::new(false),
            firmware_is_dead: AtomicFlag::new(false),
            is_kernel,
            services: device.services.clone(),
            _function: device.function.clone(),
        });
        Arc::pin_init(state, GFP_KERNEL)
    }

    pub(super) fn start(this: &Arc<Self>, machine: Machine) {
        let mut slot = this.machine.lock();
        // A CQ that failed before now found no machine to fail.
        let lost_cq = slot.insert(machine).has_lost_cq();
        drop(slot);
        if lost_cq {
            this.clone().fail_with_cq();
        }
    }

    /// Destroys firmware's QP.
    pub(super) fn stop(&self) {
        *self.machine.lock() = None;
    }

    /// Has the client told of `event`, after those before it. It does not sleep.
    fn raise(this: &Arc<Self>, event: Event) {
        if this.backlog.push(event).is_err() {
            return this.services.stray_event(&event);
        }
        this.services.handlers.enqueue::<_, DELIVER>(this.clone());
    }

    fn raise_failure(this: &Arc<Self>, event: Event) {
        if !this.counted_failure.xchg(true, Full) {
            this.services.counters.qp_failures.increment();
        }
        if event != Event::Fatal || !this.raised_fatal.xchg(true, Full) {
            Self::raise(this, event);
        }
    }

    /// The QP is in the error state. A client that drains it waits for this event, which firmware
    /// is not known to send.
    fn has_failed(this: &Arc<Self>) {
        if this.uses_srq && !this.raised_last_wqe.xchg(true, Full) {
            Self::raise(this, Event::LastWqeReached);
        }
    }

    /// The adapter's removal may be waiting for the end of a handshake or of a close, which dead
    /// firmware never reports.
    fn hurry_connection(this: &Arc<Self>, machine: &mut Machine) {
        let is_ending = matches!(machine.state(), State::Sqd | State::Error);
        if is_ending || this.connection.is_in_handshake() {
            machine.fail(&this.services.device);
            this.connection.give_up(ENODEV);
        }
    }

    /// Runs a verb on the state machine, and raises what is due in the state that it leaves.
    fn run<T>(this: &Arc<Self>, verb: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        let machine = &mut *this.machine.lock();
        let machine = machine.as_mut().ok_or(EINVAL)?;
        let result = verb(machine);
        let is_late = this.firmware_is_late.load(Relaxed);
        if this.firmware_is_dead.load(Relaxed) && machine.state() != State::Error {
            machine.fail(&this.services.device);
            Self::raise_failure(this, Event::Fatal);
        }
        if is_late && this.is_iwarp {
            Self::hurry_connection(this, machine);
        }
        match machine.state() {
            State::Error => {
                if is_late {
                    machine.flush_without_firmware();
                }
                Self::has_failed(this);
            }
            State::Reset => {
                this.raised_fatal.store(false, Release);
                this.raised_last_wqe.store(false, Release);
                this.counted_failure.store(false, Release);
            }
            _ => {}
        }
        result
    }

    pub(super) fn modify(this: &Arc<Self>, device: &Device, modify: &Modify) -> Result {
        Self::run(this, |machine| {
            // Shutting a QP down must not fail for want of memory. An iWARP QP has only one life.
            let next = modify.state.unwrap_or(machine.state());
            if !matches!(next, State::Reset | State::Error) && !this.is_iwarp {
                this.backlog.reserve()?;
            }
            machine.modify(device, modify)
        })
    }

    pub(super) fn connect(
        this: &Arc<Self>,
        device: &Device,
        client: rdma::iw::Connection,
        start: impl FnOnce(&mut qed::qp::Qp<Ring>) -> Result,
    ) -> Result {
        Self::run(this, |machine| {
            this.connection.begin(client, || {
                device.cm_timer.watch(this.clone())?;
                start(&mut machine.hardware)
            })
        })
    }

    pub(super) fn query(this: &Arc<Self>) -> Result<Report> {
        Self::run(this, Machine::query)
    }
}

impl QpListener for QpState {
    fn event(self: Arc<Self>, event: QpEvent) {
        match event {
            QpEvent::CommEst => return Self::raise(&self, Event::CommEst),
            QpEvent::SqDrained => return Self::raise(&self, Event::SqDrained),
            QpEvent::InvalidRequest => Self::raise_failure(&self, Event::ReqErr),
            QpEvent::AccessError => Self::raise_failure(&self, Event::AccessErr),
            QpEvent::Catastrophic => Self::raise_failure(&self, Event::Fatal),
            QpEvent::LastWqeReached => {}
        }
        // An iWARP QP works on until its connection has closed.
        if !self.is_iwarp {
            Self::has_failed(&self);
        }
    }

    fn connection(self: Arc<Self>, event: ConnectionEvent<'_>) {
        if self.connection.event(event) {
            self.services.work.enqueue::<_, REVIEW>(self.clone());
        }
        if matches!(event, ConnectionEvent::Closed(_)) {
            Self::has_failed(&self);
        }
    }

    fn may_have_failed(self: Arc<Self>) {
        self.services.work.enqueue::<_, QUERY>(self.clone());
    }

    fn fail_with_cq(self: Arc<Self>) {
        if let Some(machine) = &mut *self.machine.lock() {
            machine.fail(&self.services.device);
            Self::raise_failure(&self, Event::Fatal);
            Self::has_failed(&self);
        }
    }

    fn is_xrc_target(&self) -> bool {
        self.is_xrc_target
    }
}

impl Handshake for QpState {
    fn is_pending(&self) -> bool {
        self.connection.is_in_handshake()
    }

    fn time_out(&self) {
        self.connection.time_out();
    }
}

impl Waiter for QpState {
    fn firmware_is_late(self: Arc<Self>) {
        if !self.firmware_is_late.xchg(true, Relaxed) {
            self.services.work.enqueue::<_, REVIEW>(self.clone());
        }
    }

    fn firmware_is_dead(self: Arc<Self>) -> bool {
        if self.is_kernel && !self.firmware_is_dead.xchg(true, Relaxed) {
            self.firmware_is_late.store(true, Relaxed);
            self.services.work.enqueue::<_, REVIEW>(self.clone());
        }
        self.is_kernel
    }
}

impl_has_work! {
    impl HasWork<Self, DELIVER> for QpState { self.deliver }
    impl HasWork<Self, REVIEW> for QpState { self.review }
    impl HasWork<Self, QUERY> for QpState { self.query }
}

impl WorkItem<QUERY> for QpState {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let query = |machine: &mut Machine| match machine.state() {
            State::Error => Ok(()),
            _ => machine.query().map(drop),
        };
        Self::run(&this, query).ok();
    }
}

impl WorkItem<REVIEW> for QpState {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Self::run(&this, |machine| {
            machine.follow_connection(this.connection.take_due(), &this.services.device);
            Ok(())
        })
        .ok();
    }
}

impl WorkItem<DELIVER> for QpState {
    type Pointer = Arc<Self>;

    /// A work item never runs twice at once, which keeps the order.
    fn run(this: Arc<Self>) {
        while let Some(event) = this.backlog.pop() {
            this.client.raise(event);
        }
    }
}
