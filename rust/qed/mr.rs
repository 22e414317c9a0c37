// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows, each of which firmware knows by a task id (tid).

use crate::{
    function::Function,
    fw_memory::FwMemory,
    id::PdId,
    pbl::{Pbl, PAGE_SIZE},
    quirks::tid::Tid,
};
use kernel::prelude::*;

/// What may be done to a region. Local reads always may.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Access {
    pub local_write: bool,
    pub remote_read: bool,
    pub remote_write: bool,
    pub remote_atomic: bool,
    pub mw_bind: bool,
}

/// Where a registered region is, as work requests name it.
#[derive(Clone, Copy)]
pub struct IovaRange {
    /// The address of its first byte.
    pub address: u64,
    /// Its length in bytes, below 2^40.
    pub length: u64,
    /// The binary logarithm of the size of each page in its list.
    pub page_shift: u32,
}

/// A key, and the memory `M` that it gives access to.
pub struct Mr<M> {
    tid: Tid,
    registered: bool,
    memory: FwMemory<M>,
}

impl<M: AsRef<Pbl> + 'static> Mr<M> {
    /// Registers the pages of `memory`.
    pub fn new(
        function: &Function,
        pd: PdId,
        extent: IovaRange,
        access: Access,
        memory: M,
    ) -> Result<Self> {
        Self::register(
            function,
            range_params(pd, extent, access, memory.as_ref())?,
            memory,
        )
    }

    /// Registers the same key anew, for other `memory` or with `None` for the same.
    ///
    /// If the key cannot be [revoked](Self::deregister), nothing has changed. After any other failure it
    /// stays revoked.
    pub fn reregister(
        &mut self,
        pd: PdId,
        extent: IovaRange,
        access: Access,
        memory: Option<M>,
    ) -> Result {
        let list = memory.as_ref().or(self.memory.memory()).ok_or(EINVAL)?;
        let params = range_params(pd, extent, access, list.as_ref())?;
        if !self.registered {
            return Err(EINVAL);
        }
        // An unanswered deregistration could yet hit the new registration.
        if self.tid.timed_out() {
            return Err(EBUSY);
        }
        self.deregister()?;
        self.memory
            .reuse(memory, [Some(pd.into()), None, None, None]);
        self.send_registration(params)
    }

    /// Creates a key that work requests later map to the pages in `memory`'s list.
    pub fn for_fast_registration(function: &Function, pd: PdId, memory: M) -> Result<Self> {
        let params = raw::qed_rdma_register_tid_in_params {
            tid_type: raw::QED_RDMA_TID_FMR,
            phy_mr: true,
            ..with_pbl(params(pd, Access::default()), memory.as_ref())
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
    pub fn for_mw(function: &Function, pd: PdId) -> Result<Self> {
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

fn range_params(
    pd: PdId,
    extent: IovaRange,
    access: Access,
    pbl: &Pbl,
) -> Result<raw::qed_rdma_register_tid_in_params> {
    let shifts = PAGE_SIZE.trailing_zeros()..u32::BITS;
    if extent.length >> 40 != 0 || !shifts.contains(&extent.page_shift) {
        return Err(EINVAL);
    }
    Ok(raw::qed_rdma_register_tid_in_params {
        tid_type: raw::QED_RDMA_TID_REGISTERED_MR,
        vaddr: extent.address,
        length: extent.length,
        page_size_log: extent.page_shift as u8,
        pbl_ptr: pbl.address(),
        ..with_pbl(params(pd, access), pbl)
    })
}

fn params(pd: PdId, access: Access) -> raw::qed_rdma_register_tid_in_params {
    raw::qed_rdma_register_tid_in_params {
        pd: pd.0,
        local_read: true,
        local_write: access.local_write,
        remote_read: access.remote_read,
        remote_write: access.remote_write,
        remote_atomic: access.remote_atomic,
        mw_bind: access.mw_bind,
        ..Default::default()
    }
}

fn with_pbl(
    params: raw::qed_rdma_register_tid_in_params,
    pbl: &Pbl,
) -> raw::qed_rdma_register_tid_in_params {
    raw::qed_rdma_register_tid_in_params {
        pbl_two_level: pbl.is_two_level(),
        pbl_page_size_log: pbl.pbl_page_size_log(),
        ..params
    }
}

impl<M> Mr<M> {
    fn register(
        function: &Function,
        params: raw::qed_rdma_register_tid_in_params,
        memory: M,
    ) -> Result<Self> {
        let parents = [Some(PdId(params.pd).into()), None, None, None];
        let mut mr = Self {
            tid: Tid::alloc(function)?,
            registered: false,
            memory: FwMemory::new(function, "MR", memory).with_parents(parents),
        };
        mr.send_registration(params).and(Ok(mr))
    }

    fn send_registration(&mut self, mut params: raw::qed_rdma_register_tid_in_params) -> Result {
        let function = self.memory.function();
        let qed = function.qed();
        params.itid = self.tid.itid();
        // SAFETY: `function` keeps `qed` valid.
        let status = unsafe { call!(qed.rdma, rdma_register_tid(qed.context, &mut params)) };
        let result = function.ramrod_result(c"register_mr", params.itid, status);
        self.registered = result.is_ok();
        self.memory.leak_on_timeout(result)
    }

    /// The key, with 0 in the byte that belongs to its user.
    pub fn key(&self) -> u32 {
        self.tid.itid() << 8
    }

    /// Revokes the key. After a failure it may still work, and this can be tried again.
    ///
    /// The error is `EINVAL` if firmware refuses, as it does while windows are bound to the region.
    /// It is `EBUSY` or `EAGAIN` if the region stays in use, or firmware does not answer.
    ///
    /// Dropping the value does the same, but has no way to fail.
    pub fn deregister(&mut self) -> Result {
        if self.registered {
            let function = self.memory.function();
            let result = self.tid.deregister(function);
            let status = result.map_or_else(Error::to_errno, |()| 0);
            function.ramrod_result(c"deregister_mr", self.tid.itid(), status)?;
            self.registered = false;
        }
        Ok(())
    }
}

impl<M> Drop for Mr<M> {
    fn drop(&mut self) {
        // Nobody else can try again, and giving up costs the memory.
        let result = self
            .deregister()
            .or_else(|error| match self.tid.timed_out() {
                true => Err(error),
                false => self.deregister(),
            });
        self.memory.leak_on_error(result);
        if !self.memory.will_leak() {
            self.tid.free(self.memory.function());
        }
    }
}
