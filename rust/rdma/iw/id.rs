// SPDX-License-Identifier: GPL-2.0

//! The core's connection ids, and sending them events.

use core::{ptr::NonNull, slice};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};

/// What one end of a connection says in the MPA handshake.
///
/// # Examples
///
/// ```
/// # use rdma::iw::Params;
/// let params = Params { private_data: b"hello", ird: 16, ord: 16 };
/// ```
#[derive(Clone, Copy, Default)]
pub struct Params<'a> {
    /// The client's own bytes. An event can carry 255.
    pub private_data: &'a [u8],
    /// How many reads it serves at once.
    pub ird: u32,
    /// How many reads it can have outstanding.
    pub ord: u32,
}

impl<'a> Params<'a> {
    /// # Safety
    ///
    /// The private data of `from` must be null, or valid for its length during `'a`.
    pub(super) unsafe fn from_raw(from: &'a raw::iw_cm_conn_param) -> Self {
        let (data, length) = (from.private_data, from.private_data_len.into());
        // SAFETY: By the safety requirement.
        let data = (!data.is_null()).then(|| unsafe { slice::from_raw_parts(data.cast(), length) });
        Self {
            private_data: data.unwrap_or_default(),
            ird: from.ird,
            ord: from.ord,
        }
    }
}

/// A counted reference to an id.
///
/// # Invariants
///
/// The pointer is to an id on which this value holds a reference, and `iw_cm` is loaded.
pub(super) struct Id(NonNull<raw::iw_cm_id>);

impl Id {
    pub(super) fn device(&self) -> *mut raw::ib_device {
        // SAFETY: The id is live by the type invariant, and this field never changes.
        unsafe { (*self.0.as_ptr()).device }
    }

    /// Queues `event` with `params`. It does not sleep. It fails with `EMSGSIZE` if the private data is
    /// too long, and with `ENOMEM` if that cannot be copied or a listener's backlog is full.
    ///
    /// # Safety
    ///
    /// `iw_cm` must allow the event after those that the id has had.
    pub(super) unsafe fn send(&self, event: raw::iw_cm_event, params: &Params<'_>) -> Result {
        let depth = |depth: u32| depth.try_into().unwrap_or(u8::MAX);
        let data = params.private_data;
        let mut event = raw::iw_cm_event {
            private_data_len: data.len().try_into().map_err(|_| EMSGSIZE)?,
            ird: depth(params.ird),
            ord: depth(params.ord),
            ..event
        };
        if !data.is_empty() {
            event.private_data = data.as_ptr().cast_mut().cast();
        }
        let id = self.0.as_ptr();
        // SAFETY: The id is live by the type invariant, and the event is allowed by the safety
        // requirement. The handler copies the event and its private data.
        to_result(unsafe { (*id).event_handler.ok_or(EINVAL)?(id, &mut event) })
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        let id = self.0.as_ptr();
        // SAFETY: We hold a reference by the type invariant.
        unsafe { (*id).rem_ref.inspect(|rem_ref| rem_ref(id)) };
    }
}

// SAFETY: An id takes events, and is released, in any thread and any context.
unsafe impl Send for Id {}

/// An id that the driver can reach until it is revoked, and what is known of it.
#[pin_data]
pub(super) struct SharedId<S> {
    #[pin]
    pub(super) inner: SpinLockIrq<(Option<Id>, S)>,
}

impl<S: Unpin> SharedId<S> {
    /// # Safety
    ///
    /// `id` must be live, and `state` true of it. The result must be dropped or [revoked](Self::revoke)
    /// before the id's destruction ends: nothing keeps `iw_cm` loaded after that.
    pub(super) unsafe fn new(id: *mut raw::iw_cm_id, state: S) -> Result<Arc<Self>> {
        let pointer = NonNull::new(id).ok_or(EINVAL)?;
        // SAFETY: The id is live by the safety requirement.
        unsafe { (*id).add_ref.ok_or(EINVAL)?(id) };
        // INVARIANT: We have just taken the reference. The rest is by the safety requirement.
        let inner = (Some(Id(pointer)), state);
        Arc::pin_init(
            pin_init!(Self {
                inner <- new_spinlock_irq!(inner, "rdma::iw::SharedId"),
            }),
            GFP_KERNEL,
        )
    }

    /// Releases the id, which gets no more events.
    pub(super) fn revoke(&self) {
        self.inner.lock().0 = None;
    }
}
