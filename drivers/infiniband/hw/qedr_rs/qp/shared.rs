// SPDX-License-Identifier: GPL-2.0

//! The part of a connected QP that events and its CQs reach, and the events that it raises.

use super::state::Machine;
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
use rdma::qp::{Event, Init, Kind, Modify, Report, State};

const RAISE_LAST_WQE: u64 = 0;
const REVIEW: u64 = 1;
const QUERY: u64 = 2;

#[pin_data]
pub(crate) struct Shared {
    /// `None` while the QP is being created or destroyed.
    #[pin]
    machine: Mutex<Option<Machine>>,
    client: rdma::qp::Handle,
    uses_srq: bool,
    // Each is raised once between resets, whether firmware or the driver notices first.
    raised_fatal: AtomicFlag,
    raised_last_wqe: AtomicFlag,
    counted_failure: AtomicFlag,
    #[pin]
    raise_last_wqe: Work<Self, RAISE_LAST_WQE>,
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
        let shared = pin_init!(Self {
            machine <- new_mutex!(None),
            client: init.handle(),
            uses_srq: matches!(init.kind, Kind::Rc { srq: Some(_), .. } | Kind::XrcTarget(_)),
            raised_fatal: AtomicFlag::new(false),
            raised_last_wqe: AtomicFlag::new(false),
            counted_failure: AtomicFlag::new(false),
            raise_last_wqe <- new_work!("qedr_rs::qp::raise_last_wqe"),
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

    fn raise_failure(&self, event: Event) {
        if !self.counted_failure.xchg(true, Full) {
            self.events.counters.qp_failures.raise();
        }
        if event != Event::Fatal || !self.raised_fatal.xchg(true, Full) {
            self.client.raise(event);
        }
    }

    /// The QP is in the error state. A client that drains it waits for this event, which firmware
    /// is not known to send.
    fn has_failed(this: &Arc<Self>) {
        if this.uses_srq && !this.raised_last_wqe.xchg(true, Full) {
            this.events.work.enqueue::<_, RAISE_LAST_WQE>(this.clone());
        }
    }

    /// Passes on an event of firmware's.
    pub(crate) fn handle(this: &Arc<Self>, event: QpEvent) {
        match event {
            QpEvent::Established => return this.client.raise(Event::Established),
            QpEvent::Drained => return this.client.raise(Event::Drained),
            QpEvent::InvalidRequest => this.raise_failure(Event::InvalidRequest),
            QpEvent::AccessError => this.raise_failure(Event::AccessError),
            QpEvent::Catastrophic => this.raise_failure(Event::Fatal),
            QpEvent::LastWqe => {}
        }
        Self::has_failed(this);
    }

    /// One of the QP's CQs has failed.
    pub(crate) fn fail_with_cq(this: &Arc<Self>) {
        if let Some(machine) = &mut *this.machine.lock() {
            machine.fail(&this.events.device);
            this.raise_failure(Event::Fatal);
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
        Self::run(this, |machine| machine.modify(device, modify))
    }

    pub(super) fn query(this: &Arc<Self>) -> Result<Report> {
        Self::run(this, Machine::query)
    }
}

impl_has_work! {
    impl HasWork<Self, RAISE_LAST_WQE> for Shared { self.raise_last_wqe }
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

impl WorkItem<RAISE_LAST_WQE> for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.client.raise(Event::LastWqeReached);
    }
}
