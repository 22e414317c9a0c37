// SPDX-License-Identifier: GPL-2.0

//! Reaching a verbs object from outside its own callbacks.

use core::{
    ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, AtomicFlag, Release},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};

/// # Invariants
///
/// `object` is null or points to a live object, and is made null under `calls` before the object is
/// freed.
#[pin_data]
struct Link<H> {
    // Not the kernel's `Atomic`, whose every access is a function call: polling reads this.
    object: AtomicPtr<H>,
    /// Whether the object's creator is known to have finished with it.
    in_use: AtomicFlag,
    /// Held while a client's handler runs, which must not be entered twice at once.
    #[pin]
    calls: SpinLockIrq<()>,
}

/// A counted reference to a CQ or an SRQ, through which the driver tells its client of events. A
/// QP has an [`EventHandler`](crate::qp::EventHandler) for that.
///
/// Once the object's destruction has begun, it does nothing. The client's handler runs inside the
/// call, so the driver must not make it from a verb, or under a lock that posting or polling takes.
pub struct Handle<H>(Arc<Link<H>>);

impl<H> Clone for Handle<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H> Handle<H> {
    /// Runs `call` on the object, if it is still live, and keeps it so meanwhile.
    pub(crate) fn with(&self, call: impl FnOnce(*mut H)) {
        let _guard = self.0.calls.lock();
        let object = self.peek();
        if !object.is_null() {
            call(object);
        }
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.0.in_use.load(Acquire)
    }

    /// The object or null, which nothing keeps from changing.
    #[inline]
    pub(crate) fn peek(&self) -> *mut H {
        self.0.object.load(Relaxed)
    }
}

/// The object's end of its handles. Dropping it cuts them off.
pub(crate) struct Anchor<H>(Handle<H>);

impl<H> Anchor<H> {
    /// # Safety
    ///
    /// `object` must stay live until the result has been dropped.
    pub(crate) unsafe fn new(object: *mut H) -> Result<Self> {
        // INVARIANT: By the safety requirement, and by `drop`.
        let link = pin_init!(Link {
            object: AtomicPtr::new(object),
            in_use: AtomicFlag::new(false),
            calls <- new_spinlock_irq!((), "rdma::Handle"),
        });
        Ok(Self(Handle(Arc::pin_init(link, GFP_KERNEL)?)))
    }

    pub(crate) fn handle(&self) -> Handle<H> {
        self.0.clone()
    }

    pub(crate) fn mark_in_use(&self) {
        self.0 .0.in_use.store(true, Release);
    }

    /// Waits for a running handler, and lets no other start.
    pub(crate) fn cut(&self) {
        let link = &self.0 .0;
        let _guard = link.calls.lock();
        link.object.store(ptr::null_mut(), Relaxed);
    }
}

impl<H> Drop for Anchor<H> {
    fn drop(&mut self) {
        self.cut();
    }
}

/// The driver's data of an object that has handles, which are cut off before it is dropped.
pub(crate) struct Anchored<H, D> {
    pub(crate) anchor: Anchor<H>,
    pub(crate) data: D,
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
