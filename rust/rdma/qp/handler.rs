// SPDX-License-Identifier: GPL-2.0

//! Calling a QP's event handler, which unlike those of CQs and SRQs may sleep.

use crate::handle::{self, Handle};
use core::mem::ManuallyDrop;
use kernel::{
    prelude::*,
    sync::{new_condvar, new_mutex, Arc, CondVar, Mutex},
};

/// What can happen to a QP.
///
/// # Examples
///
/// ```
/// # use rdma::qp::Event;
/// fn is_failure(event: Event) -> bool {
///     matches!(event, Event::Fatal | Event::ReqErr | Event::AccessErr)
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Event {
    /// It has failed, for a reason that no completion tells.
    Fatal = raw::IB_EVENT_QP_FATAL,
    /// It has failed on a malformed request.
    ReqErr = raw::IB_EVENT_QP_REQ_ERR,
    /// It has failed on a request that it may not serve.
    AccessErr = raw::IB_EVENT_QP_ACCESS_ERR,
    /// Its first packet has arrived.
    CommEst = raw::IB_EVENT_COMM_EST,
    /// Its send queue has drained.
    SqDrained = raw::IB_EVENT_SQ_DRAINED,
    /// It has failed, and takes nothing more from its SRQ.
    LastWqeReached = raw::IB_EVENT_QP_LAST_WQE_REACHED,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Creating,
    Live,
    Destroying,
}

struct Calls {
    phase: Phase,
    running: usize,
}

/// No lock is held during a call, because a handler may destroy another QP.
///
/// # Invariants
///
/// While the phase is `Live` or a call is running, `qp` leads to a QP whose driver's data is
/// initialised.
#[pin_data]
struct Inner {
    qp: Handle<raw::ib_qp>,
    #[pin]
    calls: Mutex<Calls>,
    #[pin]
    changed: CondVar,
}

/// The way to a QP's event handler. Once the QP's destruction has begun, it does nothing.
///
/// # Examples
///
/// ```
/// # use rdma::qp::{Event, EventHandler};
/// fn in_a_work_item(client: &EventHandler) {
///     client.raise(Event::CommEst);
/// }
/// ```
#[derive(Clone)]
pub struct EventHandler(Arc<Inner>);

impl EventHandler {
    /// Tells the client of `event`, as soon as the QP has been created.
    ///
    /// The handler may sleep and may call any verb but the QP's destroy, which waits for it. So
    /// call this from a work item, with no lock held.
    ///
    /// For an XRC target it does nothing before the first modify, because the core sets up the
    /// handler after our `create`. For a kernel client's QP it does nothing until that has been asked to
    /// leave INIT or to connect, because handlers rely on what the client stores after the creation.
    pub fn raise(&self, event: Event) {
        let this = &*self.0;
        let mut calls = this.calls.lock();
        while calls.phase == Phase::Creating {
            this.changed.wait(&mut calls);
        }
        if calls.phase != Phase::Live || !this.qp.is_in_use() {
            return;
        }
        // INVARIANT: The phase is `Live`.
        calls.running = calls.running.wrapping_add(1);
        drop(calls);

        let qp = this.qp.peek();
        // SAFETY: A call is running, so the QP is live by the type invariant. These are its own
        // fields, which the core has finished writing because it is in use.
        unsafe {
            let element = raw::ib_event__bindgen_ty_1 {
                qp: ManuallyDrop::new(qp),
            };
            let (handler, context) = ((*qp).event_handler, (*qp).qp_context);
            handle::raise(handler, context, (*qp).device, element, event as u32);
        }

        let mut calls = this.calls.lock();
        calls.running = calls.running.wrapping_sub(1);
        this.changed.notify_all();
    }
}

/// The QP's end of its [`EventHandler`]. Dropping it closes it.
pub(super) struct EventHandlerOwner(EventHandler);

impl EventHandlerOwner {
    pub(super) fn new(qp: Handle<raw::ib_qp>) -> Result<Self> {
        // INVARIANT: It is not live, and no call is running.
        let inner = pin_init!(Inner {
            qp,
            calls <- new_mutex!(Calls {
                phase: Phase::Creating,
                running: 0,
            }),
            changed <- new_condvar!(),
        });
        Ok(Self(EventHandler(Arc::pin_init(inner, GFP_KERNEL)?)))
    }

    pub(super) fn handler(&self) -> EventHandler {
        self.0.clone()
    }

    /// Lets calls begin.
    ///
    /// # Safety
    ///
    /// The QP's data must be initialised, and stay so until [`Self::close`] has returned.
    pub(super) unsafe fn open(&self) {
        let this = &*self.0 .0;
        // INVARIANT: By the safety requirement.
        this.calls.lock().phase = Phase::Live;
        this.changed.notify_all();
    }

    /// Lets no more calls begin, and waits for those that are running.
    pub(super) fn close(&self) {
        let this = &*self.0 .0;
        let mut calls = this.calls.lock();
        calls.phase = Phase::Destroying;
        this.changed.notify_all();
        while calls.running != 0 {
            this.changed.wait(&mut calls);
        }
    }
}

impl Drop for EventHandlerOwner {
    fn drop(&mut self) {
        self.close();
    }
}
