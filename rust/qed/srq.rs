// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

pub use crate::id::SrqId;

use crate::{
    function::Function,
    fw_memory::FwMemory,
    id::{CqId, PdId, XrcdId},
    pbl::{Pbl, PAGE_SIZE},
    quirks::{self, id_limits::IdMap},
};
use kernel::{dma::DmaAddress, prelude::*};

/// How to create an [`Srq`].
pub struct Params {
    /// The domain of its buffers' keys.
    pub pd: PdId,
    /// Where firmware reads its two producer counts, which an SRQ has in place of a doorbell.
    pub producers: DmaAddress,
    /// For an XRC SRQ, its domain and the CQ that it completes into.
    pub xrc: Option<(XrcdId, CqId)>,
}

fn id_map(is_xrc: bool) -> IdMap {
    match is_xrc {
        true => IdMap::XrcSrq,
        false => IdMap::Srq,
    }
}

/// A shared receive queue whose ring and producer counts are in `M`.
pub struct Srq<M> {
    id: SrqId,
    is_xrc: bool,
    memory: FwMemory<M>,
}

impl<M: AsRef<Pbl> + 'static> Srq<M> {
    /// Creates an SRQ.
    pub fn new(function: &Function, params: Params, memory: M) -> Result<Self> {
        let (xrcd, cq) = params
            .xrc
            .map(|(xrcd, cq)| (xrcd.into(), cq.into()))
            .unzip();
        let parents = [Some(params.pd.into()), xrcd, cq, None];
        let is_xrc = params.xrc.is_some();
        let (xrcd, cq) = params.xrc.unwrap_or_default();
        let mut params = raw::qed_rdma_create_srq_in_params {
            pbl_base_addr: memory.as_ref().address(),
            num_pages: memory.as_ref().ring_pages()?,
            page_size: PAGE_SIZE as u16,
            prod_pair_addr: params.producers,
            pd_id: params.pd.0,
            is_xrc,
            xrcd_id: xrcd.0,
            cq_cid: cq.0.into(),
            reserved_key_en: false,
        };
        let mut answer = raw::qed_rdma_create_srq_out_params::default();
        let mut memory = FwMemory::new(function, "SRQ", memory).with_parents(parents);
        let qed = function.qed();
        let id = memory.leak_on_timeout(function.id_limits().alloc(id_map(is_xrc), || {
            // SAFETY: `function` keeps `qed` valid.
            let status = unsafe {
                call!(
                    qed.rdma,
                    rdma_create_srq(qed.context, &mut params, &mut answer)
                )
            };
            function
                .ramrod_result(c"create_srq", answer.srq_id, status)
                .ok();
            (status, answer.srq_id)
        }))?;
        Ok(Self {
            id: SrqId(id),
            is_xrc,
            memory,
        })
    }
}

impl<M> Srq<M> {
    /// Its number.
    pub fn id(&self) -> SrqId {
        self.id
    }

    /// Asks for an event when fewer than `limit` buffers remain.
    pub fn arm(&self, limit: u32) -> Result {
        let qed = self.memory.function().qed();
        let mut params = raw::qed_rdma_modify_srq_in_params {
            wqe_limit: limit,
            srq_id: self.id.0,
            is_xrc: self.is_xrc,
        };
        // SAFETY: `memory` keeps `qed` valid.
        let status = unsafe { call!(qed.rdma, rdma_modify_srq(qed.context, &mut params)) };
        self.memory
            .function()
            .ramrod_result(c"modify_srq", self.id.0, status)
    }
}

impl<M> Drop for Srq<M> {
    fn drop(&mut self) {
        if self.memory.leak_if_referenced(self.id) {
            return;
        }
        let qed = self.memory.function().qed();
        let mut params = raw::qed_rdma_destroy_srq_in_params {
            srq_id: self.id.0,
            is_xrc: self.is_xrc,
        };
        // SAFETY: `memory` keeps `qed` valid. The SRQ is live, and `ENOMEM` leaves it so.
        let status = quirks::retry_on_enomem(|| unsafe {
            call!(qed.rdma, rdma_destroy_srq(qed.context, &mut params))
        });
        let result = self
            .memory
            .function()
            .ramrod_result(c"destroy_srq", self.id.0, status);
        if result.is_ok() {
            self.memory
                .function()
                .id_limits()
                .freed(id_map(self.is_xrc));
        }
        self.memory.leak_on_error(result);
    }
}
