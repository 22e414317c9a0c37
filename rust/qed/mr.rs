// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows, which firmware calls tasks.

use crate::{lent::Lent, ops, Function, PageList, PdId, PAGE_SIZE};
use kernel::{
    error::to_result,
    prelude::*,
    time::{ClockSource, Delta, Monotonic},
};

/// The least that qed sleeps for a drain of the adapter's buffers.
const DRAIN: Delta = Delta::from_millis(1000);
/// The least that qed waits for firmware's answer.
const TIMEOUT: Delta = Delta::from_millis(5000);
/// How many drains a deregistration may ask for.
const MAX_DRAINS: u32 = 3;

/// What may be done to a region. Local reads always may.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Access {
    pub local_write: bool,
    pub remote_read: bool,
    pub remote_write: bool,
    pub remote_atomic: bool,
    pub bind_windows: bool,
}

/// Where a registered region is, as work requests name it.
pub struct Extent {
    /// The address of its first byte.
    pub address: u64,
    /// Its length in bytes, below 2^40.
    pub length: u64,
    /// The binary logarithm of the size of each page in its list.
    pub page_shift: u32,
}

/// A key, and the memory `M` that it gives access to.
pub struct Mr<M> {
    task: u32,
    registered: bool,
    /// Whether a deregistration was never answered. It could yet hit the task's next owner.
    unanswered: bool,
    memory: Lent<M>,
}

impl<M: AsRef<PageList>> Mr<M> {
    /// Registers the pages of `memory`.
    pub fn new(
        function: &Function,
        pd: PdId,
        extent: Extent,
        access: Access,
        memory: M,
    ) -> Result<Self> {
        let shifts = PAGE_SIZE.trailing_zeros()..u32::BITS;
        if extent.length >> 40 != 0 || !shifts.contains(&extent.page_shift) {
            return Err(EINVAL);
        }
        let params = raw::qed_rdma_register_tid_in_params {
            tid_type: raw::QED_RDMA_TID_REGISTERED_MR,
            vaddr: extent.address,
            length: extent.length,
            page_size_log: extent.page_shift as u8,
            pbl_ptr: memory.as_ref().address(),
            ..with_list(params(pd, access), memory.as_ref())
        };
        Self::register(function, params, memory)
    }

    /// Creates a key that work requests later map to the pages in `memory`'s list.
    pub fn for_fast_registration(function: &Function, pd: PdId, memory: M) -> Result<Self> {
        let params = raw::qed_rdma_register_tid_in_params {
            tid_type: raw::QED_RDMA_TID_FMR,
            phy_mr: true,
            ..with_list(params(pd, Access::default()), memory.as_ref())
        };
        Self::register(function, params, memory)
    }
}

impl Mr<()> {
    /// Creates a key under which addresses are DMA addresses.
    pub fn for_dma(function: &Function, pd: PdId, access: Access) -> Result<Self> {
        let params = raw::qed_rdma_register_tid_in_params {
            tid_type: raw::QED_RDMA_TID_REGISTERED_MR,
            dma_mr: true,
            ..params(pd, access)
        };
        Self::register(function, params, ())
    }

    /// Creates an unbound type 2 memory window.
    pub fn window(function: &Function, pd: PdId) -> Result<Self> {
        let smallest = PAGE_SIZE.trailing_zeros() as u8;
        let params = raw::qed_rdma_register_tid_in_params {
            tid_type: raw::QED_RDMA_TID_MW,
            pd: pd.0,
            page_size_log: smallest,
            pbl_page_size_log: smallest,
            ..Default::default()
        };
        Self::register(function, params, ())
    }
}

fn params(pd: PdId, access: Access) -> raw::qed_rdma_register_tid_in_params {
    raw::qed_rdma_register_tid_in_params {
        pd: pd.0,
        local_read: true,
        local_write: access.local_write,
        remote_read: access.remote_read,
        remote_write: access.remote_write,
        remote_atomic: access.remote_atomic,
        mw_bind: access.bind_windows,
        ..Default::default()
    }
}

fn with_list(
    params: raw::qed_rdma_register_tid_in_params,
    list: &PageList,
) -> raw::qed_rdma_register_tid_in_params {
    raw::qed_rdma_register_tid_in_params {
        pbl_two_level: list.has_two_levels(),
        pbl_page_size_log: list.table_shift(),
        ..params
    }
}

impl<M> Mr<M> {
    fn register(
        function: &Function,
        mut params: raw::qed_rdma_register_tid_in_params,
        memory: M,
    ) -> Result<Self> {
        let qed = function.qed();
        // SAFETY: `function` keeps `qed` valid.
        let status = unsafe { call!(qed.rdma, rdma_alloc_tid(qed.context, &mut params.itid)) };
        // qed keeps the id if it then fails to set up the task's context.
        if ![ENOMEM, EBUSY].map(Error::to_errno).contains(&status) {
            ops::allocated(status)?;
        }
        let mut mr = Self {
            task: params.itid,
            registered: false,
            unanswered: false,
            memory: Lent::new(function, "MR", memory).standing_on([
                Some(PdId(params.pd).into()),
                None,
                None,
                None,
            ]),
        };
        to_result(status)?;

        // SAFETY: As above.
        let status = unsafe { call!(qed.rdma, rdma_register_tid(qed.context, &mut params)) };
        mr.memory
            .after_command(function.record(c"register_mr", mr.task, status))?;
        mr.registered = true;
        Ok(mr)
    }

    /// The key, with 0 in the byte that belongs to its user.
    pub fn key(&self) -> u32 {
        self.task << 8
    }

    /// Revokes the key. After a failure it may still work, and this can be tried again.
    ///
    /// The error is `EINVAL` if firmware refuses, as it does while windows are bound to the region.
    /// It is `EBUSY` or `EAGAIN` if the region stays in use, or firmware does not answer.
    ///
    /// Dropping the value does the same, but has no way to fail.
    pub fn revoke(&mut self) -> Result {
        if self.registered {
            let result = self.deregister();
            let status = result.map_or_else(Error::to_errno, |()| 0);
            let function = self.memory.function();
            function.record(c"deregister_mr", self.task, status)?;
            self.registered = false;
        }
        Ok(())
    }

    /// If firmware finds the task in use, qed drains the adapter and sends a second command. But
    /// that does not name the task, and qed reports success whatever its answer. Only the time
    /// shows that this may have happened, and then we ask again.
    fn deregister(&mut self) -> Result {
        let qed = self.memory.function().qed();
        for drains in 0..MAX_DRAINS {
            let start = Monotonic::ktime_get();
            // SAFETY: `memory` keeps `qed` valid.
            let result = to_result(ops::retry_on_enomem(|| unsafe {
                call!(qed.rdma, rdma_deregister_tid(qed.context, self.task))
            }));
            // `Instant` subtracts with a check that can panic.
            let elapsed = Delta::from_nanos(Monotonic::ktime_get().wrapping_sub(start));
            match result {
                Ok(()) if elapsed < DRAIN => return Ok(()),
                Ok(()) => {}
                // The last command was only slow, and the task is gone.
                Err(error) if error == EINVAL && drains != 0 => return Ok(()),
                Err(error) => {
                    // qed has the same errors for a drain that it could not start.
                    self.unanswered |= ops::timed_out(error) && elapsed >= TIMEOUT;
                    return Err(error);
                }
            }
        }
        Err(EBUSY)
    }
}

impl<M> Drop for Mr<M> {
    fn drop(&mut self) {
        // Nobody else can try again, and giving up costs the memory.
        let result = self.revoke().or_else(|error| match self.unanswered {
            true => Err(error),
            false => self.revoke(),
        });
        self.memory.after_destroy(result);
        if !self.memory.in_doubt() && !self.unanswered {
            let qed = self.memory.function().qed();
            // SAFETY: `memory` keeps `qed` valid.
            unsafe { call!(qed.rdma, rdma_free_tid(qed.context, self.task)) };
        }
    }
}
