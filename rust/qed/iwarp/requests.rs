// SPDX-License-Identifier: GPL-2.0

//! The requests for connections that wait for an answer.
//!
//! Each holds one of the 256 connection ids that qed sets aside for SYNs, until it is answered. So a
//! table of that size always has room, and the tasklet allocates nothing.

use super::{
    cm_info,
    event::{Request, RequestId},
};
use crate::{
    dev::QedDev,
    event::Callbacks,
    quirks::{
        self,
        late_endpoints::{Cookie, Handler},
    },
};
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
    time::{Delta, Instant, Monotonic},
};

/// `QED_IWARP_PREALLOC_CNT`.
const CAPACITY: usize = 256;

/// An endpoint that has had its request, and no answer.
///
/// # Invariants
///
/// Only this value may answer it, and it is live until then while its adapter's firmware runs.
pub(crate) struct Pending(NonNull<c_void>);

impl Pending {
    pub(super) fn context(&self) -> *mut c_void {
        self.0.as_ptr()
    }
}

// SAFETY: Any thread may answer an endpoint.
unsafe impl Send for Pending {}

struct Entry {
    id: RequestId,
    endpoint: Pending,
    arrival: Instant<Monotonic>,
    /// Whether the listener has taken it on.
    is_wanted: bool,
}

struct Table {
    entries: KVec<Entry>,
    last_id: usize,
}

/// The part that the tasklet reaches.
#[pin_data]
struct Inbox {
    #[pin]
    table: SpinLockIrq<Table>,
    /// How many rejections firmware has not finished.
    rejecting: Atomic<i32>,
    listener: Arc<dyn Callbacks>,
}

impl Handler for Inbox {
    unsafe fn event(&self, params: &raw::qed_iwarp_cm_event_params, info: &raw::qed_iwarp_cm_info) {
        if params.event == raw::QED_IWARP_EVENT_PASSIVE_COMPLETE {
            return self.rejecting.add(-1, Relaxed);
        }
        let is_request = params.event == raw::QED_IWARP_EVENT_MPA_REQUEST;
        let Some(endpoint) = NonNull::new(params.ep_context).filter(|_| is_request) else {
            return;
        };
        // The lock keeps an answer, which changes `info`, from overtaking us.
        let mut table = self.table.lock();
        table.last_id = table.last_id.wrapping_add(1);
        let id = RequestId(table.last_id);
        let (local, remote) = cm_info::addresses(info);
        // SAFETY: This event brings a request, and the result is used within its callback.
        let request = unsafe { cm_info::incoming(info) }.map(|params| Request {
            id,
            local,
            remote,
            params,
        });
        // INVARIANT: qed reports a request once, and then waits.
        let entry = Entry {
            id,
            endpoint: Pending(endpoint),
            arrival: Instant::now(),
            is_wanted: self.listener.request(request.as_ref()),
        };
        table.entries.push_within_capacity(entry).ok();
    }
}

/// The passive side of an adapter. All its listeners share one cookie.
pub(crate) struct Requests {
    inbox: Arc<Inbox>,
    pub(super) cookie: Cookie,
}

impl Requests {
    pub(crate) fn new(dev: &QedDev, listener: Arc<dyn Callbacks>) -> Result<Arc<Self>> {
        let table = Table {
            entries: KVec::with_capacity(CAPACITY, GFP_KERNEL)?,
            last_id: 0,
        };
        let inbox = pin_init!(Inbox {
            table <- new_spinlock_irq!(table),
            rejecting: Atomic::new(0),
            listener,
        });
        let inbox = Arc::pin_init(inbox, GFP_KERNEL)?;
        let cookie = Cookie::new(dev.qed, inbox.clone())?;
        Ok(Arc::new(Self { inbox, cookie }, GFP_KERNEL)?)
    }

    fn take_if(&self, wanted: impl Fn(&Entry) -> bool) -> Option<Pending> {
        let entries = &mut self.inbox.table.lock().entries;
        let index = entries.iter().position(wanted)?;
        Some(entries.remove(index).ok()?.endpoint)
    }

    /// Fails with `ECONNRESET` if the request has been answered.
    pub(crate) fn take(&self, id: RequestId) -> Result<Pending> {
        self.take_if(|entry| entry.id == id).ok_or(ECONNRESET)
    }

    /// Whether no request waits.
    pub(crate) fn is_empty(&self) -> bool {
        self.inbox.table.lock().entries.is_empty()
    }

    /// Whether firmware has finished all rejections.
    pub(crate) fn is_quiet(&self) -> bool {
        self.inbox.rejecting.load(Relaxed) <= 0
    }

    /// Rejects the request `id`.
    ///
    /// # Safety
    ///
    /// `dev` must be the adapter that `self` was made for, and its iWARP must be running.
    pub(crate) unsafe fn reject(&self, dev: &QedDev, id: RequestId, data: &[u8]) -> Result {
        cm_info::outgoing_length(data)?;
        // SAFETY: By the safety requirement, and the endpoint is from our table.
        unsafe { self.send_rejection(dev, self.take(id)?, data) }
    }

    /// Rejects those that the listener did not want, or that have waited for `patience`.
    ///
    /// # Safety
    ///
    /// As for [`Self::reject`].
    pub(crate) unsafe fn reject_overdue(&self, dev: &QedDev, patience: Delta) {
        let is_overdue = |entry: &Entry| !entry.is_wanted || entry.arrival.elapsed() >= patience;
        // Peers can send new requests for ever.
        for endpoint in (0..CAPACITY).map_while(|_| self.take_if(is_overdue)) {
            // SAFETY: By the safety requirement, and the endpoint is from our table.
            unsafe { self.send_rejection(dev, endpoint, &[]) }.ok();
        }
    }

    /// # Safety
    ///
    /// As for [`Self::reject`], and `endpoint` must have come from `self`.
    pub(super) unsafe fn send_rejection(
        &self,
        dev: &QedDev,
        endpoint: Pending,
        data: &[u8],
    ) -> Result {
        let qed = dev.qed;
        let mut params = raw::qed_iwarp_reject_in {
            ep_context: endpoint.context(),
            cb_context: self.cookie.context(),
            private_data: data.as_ptr().cast(),
            private_data_len: cm_info::outgoing_length(data)?,
        };
        self.inbox.rejecting.add(1, Relaxed);
        // SAFETY: The endpoint is live and ours to answer, by its invariant and the safety requirement.
        // `ENOMEM` leaves it so. The data fits qed's buffer.
        let status = quirks::retry_on_enomem(|| unsafe {
            call!(qed.rdma, iwarp_reject(qed.context, &mut params))
        });
        dev.ramrod_result(c"reject", 0u32, status)
            .inspect_err(|_| self.inbox.rejecting.add(-1, Relaxed))
    }
}
