// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shared receive queues, ordinary and XRC.

use core::sync::atomic::Ordering::Relaxed;

use hsi::abi::{SrqRequest, SrqResponse};
use hsi::{Sge, Shape, SharedLedger, SharedQueue};
use ibverbs::{barrier, page_bytes, Buffer, Control, CreateSrq, Errno, Result, Shared};

use crate::context::Context;
use crate::members::{Demand, Member, SharedAccount};
use crate::ring::{allocate, Resource};

pub(crate) struct Queue {
    ring: SharedQueue<Buffer<2>>,
    /// Where firmware reads the producer counts. The C driver needs them at the start of a page.
    producers: Buffer<2>,
    pub(crate) account: Shared<SharedAccount>,
}

pub(crate) fn create(
    context: &Context,
    command: &mut CreateSrq<'_, Context>,
    control: &mut Control,
) -> Result<(Queue, u32)> {
    let (depth, sges) = (command.depth, command.sges);
    let shape =
        Shape::shared(depth, sges).filter(|_| (1..=context.limits.max_srq_wr).contains(&depth));
    let shape = shape.ok_or_else(|| {
        log!(
            BEYOND_LIMITS,
            "an SRQ cannot have {depth} receives of {sges} SGEs"
        );
        Errno::INVALID
    })?;
    let account = Shared::new(SharedAccount {
        ledger: SharedLedger::new(),
        depth,
    })?;
    let mut buffer = allocate(
        command.domain,
        shape.ring_bytes(page_bytes()) + page_bytes(),
        Resource::Srq,
    )?;
    let producers = buffer.split_off(page_bytes());
    let (srq_addr, srq_len) = buffer.range();
    let request = SrqRequest {
        prod_pair_addr: producers.range().0,
        srq_addr,
        srq_len,
    };

    let response: SrqResponse = match command.xrc_cq {
        None => command.execute(request)?,
        Some(cq) => {
            let member = Member::new(None, None, Some(account.clone()))?;
            cq.with(control, |cq| cq.members.reserve(&Demand::Own(depth)))?;
            let joined = command.execute(request).and_then(|response: SrqResponse| {
                member.number.store(response.srq_id.into(), Relaxed);
                cq.with(control, |cq| {
                    // One that still has the id is gone from the kernel, and its destroyer is yet to get here.
                    cq.evict_xrc(response.srq_id);
                    cq.members.add_xrc(response.srq_id, member)
                })
                .map(|()| response)
            });
            joined
                .inspect_err(|_| cq.with(control, |cq| cq.members.release(&Demand::Own(depth))))?
        }
    };
    Ok((
        Queue {
            ring: SharedQueue::new(buffer, shape),
            producers,
            account,
        },
        response.srq_id.into(),
    ))
}

impl ibverbs::ReceiveQueue for Queue {
    #[inline(always)]
    fn is_open(&self) -> bool {
        true
    }

    #[inline(always)]
    fn post_one(&mut self, id: impl FnOnce() -> u64, sge: impl FnOnce() -> Sge) -> bool {
        self.post(id(), [sge()].into_iter())
            .map(|()| self.commit())
            .is_ok()
    }

    #[inline(always)]
    fn post(&mut self, id: u64, sges: impl ExactSizeIterator<Item = Sge>) -> Result {
        Ok(self.ring.post(&self.account.ledger, id, sges)?)
    }

    #[inline(always)]
    fn commit(&mut self) {
        let producers = self.ring.commit(&self.account.ledger);
        barrier::to_device();
        self.producers.write(0, [[producers]]);
    }
}
