// SPDX-License-Identifier: GPL-2.0

//! qed leaks a tid if it fails to set up the task's context, and can report success for a
//! deregistration that has not happened.

use crate::{function::Function, quirks};
use kernel::{
    error::to_result,
    prelude::*,
    time::{ClockSource, Delta, Monotonic},
};

/// The least that qed sleeps for a drain of the adapter's buffers.
const NIG_DRAIN_TIME: Delta = Delta::from_millis(1000);
/// The least that qed waits for the completion of a ramrod.
const RAMROD_TIMEOUT: Delta = Delta::from_millis(5000);
/// How many drains a deregistration may ask for.
const MAX_DRAINS: u32 = 3;

/// The task id of a memory region or window. Its methods take the function that allocated it.
pub(crate) struct Tid {
    itid: u32,
    timed_out: bool,
}

impl Tid {
    /// Allocates a tid, or fails with `ENOMEM` if there is none.
    ///
    /// qed takes the id from its bitmap first, and keeps it if it then fails to set up the task's
    /// context. The error tells the two steps apart.
    pub(crate) fn alloc(function: &Function) -> Result<Self> {
        let qed = function.qed();
        let mut tid = Self {
            itid: 0,
            timed_out: false,
        };
        // SAFETY: `function` keeps `qed` valid.
        let status = unsafe { call!(qed.rdma, rdma_alloc_tid(qed.context, &mut tid.itid)) };
        if [ENOMEM, EBUSY].map(Error::to_errno).contains(&status) {
            tid.free(function);
        }
        quirks::id_alloc_result(status).map(|()| tid)
    }

    pub(crate) fn itid(&self) -> u32 {
        self.itid
    }

    /// Whether firmware has ever left a deregistration unanswered.
    pub(crate) fn timed_out(&self) -> bool {
        self.timed_out
    }

    /// Deregisters the tid, and succeeds only if firmware has done so.
    ///
    /// If firmware finds the task in use, qed drains the adapter and sends a second ramrod. But
    /// that does not name the tid, and qed reports success whatever its answer. Only the time shows
    /// that this may have happened, and then we ask again.
    pub(crate) fn deregister(&mut self, function: &Function) -> Result {
        let qed = function.qed();
        for drains in 0..MAX_DRAINS {
            let start = Monotonic::ktime_get();
            // SAFETY: `function` keeps `qed` valid.
            let result = to_result(quirks::retry_on_enomem(|| unsafe {
                call!(qed.rdma, rdma_deregister_tid(qed.context, self.itid))
            }));
            // `Instant` subtracts with a check that can panic.
            let elapsed = Delta::from_nanos(Monotonic::ktime_get().wrapping_sub(start));
            match result {
                Ok(()) if elapsed < NIG_DRAIN_TIME => return Ok(()),
                Ok(()) => {}
                // The last ramrod was only slow, and the task is gone.
                Err(error) if error == EINVAL && drains != 0 => return Ok(()),
                Err(error) => {
                    // qed has the same errors for a drain that it could not start.
                    self.timed_out |= quirks::timed_out(error) && elapsed >= RAMROD_TIMEOUT;
                    return Err(error);
                }
            }
        }
        Err(EBUSY)
    }

    /// Frees the tid, which must not be used again. It stays allocated if a deregistration timed
    /// out, since that could yet hit its next owner.
    pub(crate) fn free(&mut self, function: &Function) {
        if !self.timed_out {
            let qed = function.qed();
            // SAFETY: `function` keeps `qed` valid.
            unsafe { call!(qed.rdma, rdma_free_tid(qed.context, self.itid)) };
        }
    }
}
