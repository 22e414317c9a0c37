// SPDX-License-Identifier: GPL-2.0

//! The part of a connected QP that events and its CQs reach, and the events that it raises.

use super::{backlog::Backlog, state::Machine};
use crate::{
    device::{Device, Qedr},
    events::Events,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Full, Release},
        new_mutex, Arc, Mutex,
    },
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};
use qed::QpEvent;
use rdma::qp::{Event, EventHandler, Init, Kind, Modify, Report, State};

const DELIVER: u64 = 0;
const REVIEW: u64 = 1;
const QUERY: u64 = 2;

#[pin_data]
pub(crate) struct Shared {
    /// `None` while the QP is being created or destroyed.
    #[pin]
    machine: Mutex<Option<Machine>>,
    client: EventHandler,
    #[pin]
    backlog: Backlog,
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
    pub(crate) is_xrc_target: bool,
    events: Arc<Events>,
    /// Dropped last: holds up the adapter's removal while work is queued.
    _function: qed::Function,
}

impl Shared {
    pub(super) fn new(device: &Device, init: &Init<'_, Qedr>) -> Result<Arc<Self>> {
        let backlog = Backlog::new()?;
        let shared = pin_init!(Self {
            machine <- new_mutex!(None),
            client: init.event_handler.clone(),
            backlog <- backlog,
            uses_srq: matches!(init.kind, Kind::Rc { srq: Some(_), .. } | Kind::XrcTarget(_)),
            raised_fatal: AtomicFlag::new(false),
            raised_last_wqe: AtomicFlag::new(false),
            counted_failure: AtomicFlag::new(false),
            deliver <- new_work!("qedr_rs::qp::deliver"),
            review <- new_work!("qedr_rs::qp::review"),
            query <- new_work!("qedr_rs::qp::query"),
            is_xrc_target: matches!(init.kind, Kind::XrcTarget(_)),
            events: device.events.clone(),
            _function: device.function.clone(),
        });
        Arc::pin_init(shared, GFP_KERNEL)
    }

    pub(super) fn start(this: &Arc<Self>, machine: Machine) {
        let mut slot = this.machine.lock();
        // A CQ that failed before now found no machine to fail.
        let lost_cq = slot.insert(machine).has_lost_cq();
        drop(slot);
        if lost_cq {
            Self::fail_with_cq(this);
        }
    }

    /// Destroys firmware's QP.
    pub(super) fn stop(&self) {
        *self.machine.lock() = None;
    }

    /// Has the client told of `event`, after those before it. It does not sleep.
    fn raise(this: &Arc<Self>, event: Event) {
        if this.backlog.push(event).is_err() {
            return this.events.stray(&event);
        }
        this.events.handlers.enqueue::<_, DELIVER>(this.clone());
    }

    fn raise_failure(this: &Arc<Self>, event: Event) {
        if !this.counted_failure.xchg(true, Full) {
            this.events.counters.qp_failures.raise();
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

    /// Passes on an event of firmware's.
    pub(crate) fn handle(this: &Arc<Self>, event: QpEvent) {
        match event {
            QpEvent::Established => return Self::raise(this, Event::Established),
            QpEvent::Drained => return Self::raise(this, Event::Drained),
            QpEvent::InvalidRequest => Self::raise_failure(this, Event::InvalidRequest),
            QpEvent::AccessError => Self::raise_failure(this, Event::AccessError),
            QpEvent::Catastrophic => Self::raise_failure(this, Event::Fatal),
            QpEvent::LastWqe => {}
        }
        Self::has_failed(this);
    }

    /// One of the QP's CQs has failed.
    pub(crate) fn fail_with_cq(this: &Arc<Self>) {
        if let Some(machine) = &mut *this.machine.lock() {
            machine.fail(&this.events.device);
            Self::raise_failure(this, Event::Fatal);
            Self::has_failed(this);
        }
    }

    /// Runs a verb on the state machine, and raises what is due in the state that it leaves.
    fn run<T>(this: &Arc<Self>, verb: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        let machine = &mut *this.machine.lock();
        let machine = machine.as_mut().ok_or(EINVAL)?;
        let result = verb(machine);
        match machine.state() {
            State::Error => {
                if !this.events.waits_for_firmware() {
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

    /// Has what is due in the QP's state done, soon.
    pub(crate) fn review(this: &Arc<Self>) {
        this.events.work.enqueue::<_, REVIEW>(this.clone());
    }

    /// A completion says that this QP, which has an SRQ, may have failed. Has firmware asked, soon.
    pub(crate) fn may_have_failed(this: &Arc<Self>) {
        this.events.work.enqueue::<_, QUERY>(this.clone());
    }

    pub(super) fn modify(this: &Arc<Self>, device: &Device, modify: &Modify) -> Result {
        Self::run(this, |machine| {
            // Shutting a QP down must not fail for want of memory.
            let next = modify.next_state(machine.state())?;
            if !matches!(next, State::Reset | State::Error) {
                this.backlog.reserve()?;
            }
            machine.modify(device, modify)
        })
    }

    pub(super) fn query(this: &Arc<Self>) -> Result<Report> {
        Self::run(this, Machine::query)
    }
}

impl_has_work! {
    impl HasWork<Self, DELIVER> for Shared { self.deliver }
    impl HasWork<Self, REVIEW> for Shared { self.review }
    impl HasWork<Self, QUERY> for Shared { self.query }
}

impl WorkItem<QUERY> for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let query = |machine: &mut Machine| match machine.state() {
            State::Error => Ok(()),
            _ => machine.query().map(drop),
        };
        Self::run(&this, query).ok();
    }
}

impl WorkItem<REVIEW> for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Self::run(&this, |_| Ok(())).ok();
    }
}

impl WorkItem<DELIVER> for Shared {
    type Pointer = Arc<Self>;

    /// A work item never runs twice at once, which keeps the order.
    fn run(this: Arc<Self>) {
        while let Some(event) = this.backlog.pop() {
            this.client.raise(event);
        }
    }
}
