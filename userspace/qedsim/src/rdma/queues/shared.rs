// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A shared receive queue. It has no doorbell: firmware reads its counts when it needs a receive.

use super::{completion::CompletionQueues, receive::Receive, work::List};
use crate::{
    bus::Bus,
    formats::{
        commands::{AsyncEvent, CreateSrq},
        queues::*,
        Hex,
    },
    net::roce::Remote,
    ring::Ring,
};
use messages::qedsim::BAD_WQE;

#[derive(Clone, Copy)]
pub(crate) struct Xrc {
    pub domain: u16,
    pub cq: u16,
    pub privileged: bool,
}

pub(crate) struct SharedQueue {
    pub pd: u16,
    pub xrc: Option<Xrc>,
    /// Send the limit event, once, when fewer receives than this are left.
    pub limit: u32,
    number: u16,
    ring: Ring,
    producers: u64,
    taken: SrqProducers,
}

impl SharedQueue {
    pub fn new(it: CreateSrq, cqs: &mut CompletionQueues) -> Result<Self, String> {
        let pages = it.pages_in_srq_pbl.into();
        let ring = Ring::with_page_size(it.pbl_base_addr, pages, it.page_size.into(), ELEMENT)?;
        let cq = it
            .xrc_flag
            .then(|| cqs.attach(it.xrc_srq_cq_cid))
            .transpose()?;
        Ok(Self {
            pd: it.pd_id,
            xrc: cq.map(|cq| Xrc {
                domain: it.xrc_domain,
                cq,
                privileged: it.reserved_key_en,
            }),
            limit: 0,
            number: it.srq,
            ring,
            producers: it.producers_addr.0,
            taken: SrqProducers::default(),
        })
    }

    pub fn take(&mut self, bus: &mut Bus) -> Option<Receive> {
        let posted: SrqProducers = bus.load(self.producers);
        let left = posted
            .wqe_prod
            .wrapping_sub(self.taken.wqe_prod)
            .checked_sub(1)?;
        let header: SrqHeader = bus.load(self.ring.next(bus));
        let sges = (0..header.num_sges).map(|_| bus.load::<SrqSge>(self.ring.next(bus)));
        let list: Vec<_> = sges
            .map(|sge| Remote {
                address: sge.addr.0,
                key: sge.l_key,
                length: sge.length,
            })
            .collect();
        let (srq, wr_id) = (self.number, header.wr_id);
        bus.trace(format_args!(
            "wqe srq_receive srq={srq} wr_id={wr_id}{}",
            List(&list)
        ));

        let elements = posted.sge_prod.wrapping_sub(self.taken.sge_prod);
        let needed = 1 + u32::from(header.num_sges);
        let counted = (needed..=self.ring.slots()).contains(&elements);
        if !counted {
            let text =
                format!("SRQ {srq}: {elements} elements are posted, and a receive has {needed}");
            bus.violation(BAD_WQE, text);
        }
        self.taken.wqe_prod = self.taken.wqe_prod.wrapping_add(1);
        self.taken.sge_prod = self.taken.sge_prod.wrapping_add(needed);
        if left < self.limit {
            self.limit = 0;
            bus.raise(AsyncEvent::SrqLimit, Hex(srq.into()));
        }
        Some(Receive {
            unusable: !counted || list.len() > RDMA_MAX_SGE_PER_RQ_WQE,
            list,
            wr_id,
            xrc: self.xrc.map(|xrc| (srq, xrc.cq)),
        })
    }
}
