// SPDX-License-Identifier: GPL-2.0

//! Reaching a verbs object from outside its own callbacks.

use crate::object::Object;
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, AtomicFlag, Relaxed, Release},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};

/// # Invariants
///
/// `object` is null or points to a live object, and is made null under `calls` before the object is
/// freed.
#[pin_data]
struct Inner<H> {
    object: Atomic<*mut H>,
    /// Whether the object's creator is known to have finished with it.
    in_use: AtomicFlag,
    /// Held while a client's handler runs, which must not be entered twice at once. It says whether
    /// the create callback has succeeded: the core does not take back the events of one that fails.
    #[pin]
    calls: SpinLockIrq<bool>,
}

/// A counted reference to a CQ or an SRQ, through which the driver tells its client of events. A
/// QP has an [`EventHandler`](crate::qp::EventHandler) for that.
///
/// Before the object's `create` has returned, and once its destruction has begun, it does nothing.
/// The client's handler runs inside the
/// call, so the driver must not make it from a verb, or under a lock that posting or polling takes.
///
/// # Examples
///
/// ```
/// # use rdma::cq;
/// // It may outlive the CQ.
/// fn for_the_interrupt_handler(init: &cq::Init) -> cq::Handle {
///     init.handle.clone()
/// }
/// ```
pub struct Handle<H>(Arc<Inner<H>>);

impl<H> Clone for Handle<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H> Handle<H> {
    /// Runs `call` on the object, if it has been created and is still live, and keeps it so meanwhile.
    pub(crate) fn with(&self, call: impl FnOnce(*mut H)) {
        let is_created = self.0.calls.lock();
        let object = self.peek();
        if *is_created && !object.is_null() {
            call(object);
        }
    }

    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        self.0.in_use.load(Acquire)
    }

    /// The object or null, which nothing keeps from changing.
    #[inline]
    pub(crate) fn peek(&self) -> *mut H {
        self.0.object.load(Relaxed)
    }
}

/// The object's end of its handles. Dropping it revokes them.
pub(crate) struct HandleOwner<H>(Handle<H>);

impl<H> HandleOwner<H> {
    /// # Safety
    ///
    /// `object` must stay live until the result has been dropped.
    pub(crate) unsafe fn new(object: *mut H) -> Result<Self> {
        // INVARIANT: By the safety requirement, and by `drop`.
        let inner = pin_init!(Inner {
            object: Atomic::new(object),
            in_use: AtomicFlag::new(false),
            calls <- new_spinlock_irq!(false, "rdma::Handle"),
        });
        Ok(Self(Handle(Arc::pin_init(inner, GFP_KERNEL)?)))
    }

    pub(crate) fn handle(&self) -> Handle<H> {
        self.0.clone()
    }

    pub(crate) fn mark_in_use(&self) {
        self.0 .0.in_use.store(true, Release);
    }

    /// Waits for a running handler, and lets no other start.
    pub(crate) fn revoke(&self) {
        let inner = &self.0 .0;
        let _guard = inner.calls.lock();
        inner.object.store(ptr::null_mut(), Relaxed);
    }
}

impl<H> Drop for HandleOwner<H> {
    fn drop(&mut self) {
        self.revoke();
    }
}

/// The driver's data of an object that has handles, which are revoked before it is dropped.
pub(crate) struct WithHandle<H, D> {
    pub(crate) owner: HandleOwner<H>,
    pub(crate) data: D,
}

impl<H, D> Object<H, WithHandle<H, D>> {
    /// As [`Object::init`]. The handles work only after that, since a client's handler may call verbs.
    ///
    /// # Safety
    ///
    /// As for [`Object::init`].
    pub(crate) unsafe fn init_with_handle(header: *mut H, data: Result<WithHandle<H, D>>) -> c_int {
        let handle = data.as_ref().map(|data| data.owner.handle()).ok();
        // SAFETY: By the safety requirement.
        let status = unsafe { Self::init(header, data) };
        if let Some(handle) = handle {
            *handle.0.calls.lock() = true;
        }
        status
    }
}

/// Calls a client's handler of asynchronous events, if it has one.
///
/// # Safety
///
/// The arguments must all be those of one live object, and `element` must name it.
pub(crate) unsafe fn raise(
    handler: Option<unsafe extern "C" fn(*mut raw::ib_event, *mut c_void)>,
    context: *mut c_void,
    device: *mut raw::ib_device,
    element: raw::ib_event__bindgen_ty_1,
    event: raw::ib_event_type,
) {
    let mut event = raw::ib_event {
        device,
        element,
        event,
    };
    if let Some(handler) = handler {
        // SAFETY: By the safety requirement this is the call that the client asked for.
        unsafe { handler(&mut event, context) };
    }
}
