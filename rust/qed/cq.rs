// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    doorbell::Dpi,
    fw_memory::FwMemory,
    id::CqId,
    ops,
    pbl::Pbl,
    quirks::{self, id_limits::IdMap},
};
use kernel::prelude::*;

/// How to create a [`Cq`].
pub struct CqParams {
    /// What notifications and events call it.
    pub handle: u64,
    /// The slots of its ring, of which firmware leaves one free.
    pub slots: u32,
    /// The completion vector.
    pub vector: u8,
}

/// A completion queue whose ring is `M`.
pub struct Cq<M> {
    id: CqId,
    live: bool,
    ring: FwMemory<M>,
}

impl<M: AsRef<Pbl> + 'static> Cq<M> {
    /// Creates a CQ that is armed through `dpi`.
    pub fn new(dpi: &Dpi, params: CqParams, ring: M) -> Result<Self> {
        let (cq_handle_hi, cq_handle_lo) = ops::halves(params.handle);
        let mut params = raw::qed_rdma_create_cq_in_params {
            cq_handle_hi,
            cq_handle_lo,
            cq_size: params.slots.checked_sub(1).ok_or(EINVAL)?,
            cnq_id: params.vector,
            dpi: dpi.index(),
            pbl_ptr: ring.as_ref().address(),
            pbl_num_pages: ring.as_ref().ring_pages()?,
            ..Default::default()
        };
        let function = dpi.function();
        let mut ring = FwMemory::new(function, "CQ", ring);
        let qed = function.qed();
        let id = ring.leak_on_timeout(function.id_limits().alloc(IdMap::Cq, || {
            let mut id = 0;
            // SAFETY: The DPI keeps `qed` valid.
            let status =
                unsafe { call!(qed.rdma, rdma_create_cq(qed.context, &mut params, &mut id)) };
            function.ramrod_result(c"create_cq", id, status).ok();
            (status, id)
        }))?;
        Ok(Self {
            id: CqId(id),
            live: true,
            ring,
        })
    }
}

impl<M> Cq<M> {
    /// Its number.
    pub fn id(&self) -> CqId {
        self.id
    }

    /// Destroys it. If firmware confirms that, gives the low 16 bits of the number of notifications
    /// that were ever queued for it. Some may not have been delivered yet.
    pub fn destroy(mut self) -> Option<u16> {
        self.destroy_once()
    }

    fn destroy_once(&mut self) -> Option<u16> {
        if !core::mem::take(&mut self.live) || self.ring.leak_if_referenced(self.id) {
            return None;
        }
        let qed = self.ring.function().qed();
        let mut params = raw::qed_rdma_destroy_cq_in_params { icid: self.id.0 };
        let mut answer = raw::qed_rdma_destroy_cq_out_params::default();
        // SAFETY: `ring` keeps `qed` valid. The CQ was live, and `ENOMEM` leaves it so.
        let status = quirks::retry_on_enomem(|| unsafe {
            call!(
                qed.rdma,
                rdma_destroy_cq(qed.context, &mut params, &mut answer)
            )
        });
        let result = self
            .ring
            .function()
            .ramrod_result(c"destroy_cq", self.id.0, status);
        self.ring.leak_on_error(result);
        result.ok()?;
        self.ring.function().id_limits().freed(IdMap::Cq);
        Some(answer.num_cq_notif)
    }
}

impl<M> Drop for Cq<M> {
    fn drop(&mut self) {
        self.destroy_once();
    }
}
