// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shared receive queues, ordinary and XRC.

use core::sync::atomic::Ordering::Relaxed;

use hsi::abi::{SrqRequest, SrqResponse};
use hsi::limits::{MAX_DEPTH, MAX_SGES};
use hsi::{Sge, Shape, SharedLedger, SharedQueue};
use ibverbs::{barrier, page_bytes, Buffer, CreateSrq, Errno, Result, Shared};

use crate::context::Context;
use crate::members::{Demand, Member, SharedAccount};
use crate::qp::check_limit;
use crate::ring::{allocate, log_refusal, Resource};

pub(crate) struct Queue {
    ring: SharedQueue<Buffer<2>>,
    /// Where firmware reads the producer counts. The C driver needs them at the start of a page.
    producers: Buffer<2>,
    account: Shared<SharedAccount>,
}

pub(crate) fn create(
    context: &Context,
    command: &mut CreateSrq<'_, Context>,
) -> Result<(Queue, Shared<SharedAccount>, u32)> {
    let (depth, sges) = (command.depth, command.sges);
    check_limit(
        "an SRQ",
        "max_wr",
        depth,
        context.limits.max_srq_wr.min(MAX_DEPTH),
    )?;
    check_limit("an SRQ", "max_sge", sges, MAX_SGES)?;
    let shape = Shape::shared(depth, sges)
        .filter(|_| depth != 0)
        .ok_or_else(|| {
            log!(BEYOND_LIMITS, "an SRQ has a max_wr of at least 1, not 0");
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

    let xrc_cq = command.xrc_cq;
    let mut execute = || -> Result<SrqResponse> {
        command
            .execute(request)
            .inspect_err(|error| log_refusal("an SRQ", srq_len, error))
    };
    let response = match xrc_cq {
        None => execute()?,
        Some(cq) => {
            let member = Member::new(None, None, Some(account.clone()), None)?;
            cq.with(|cq| cq.reserve(&Demand::Own(depth)))?;
            let joined = execute().and_then(|response| {
                member.number.store(response.srq_id.into(), Relaxed);
                cq.with(|cq| {
                    // One that still has the id is gone from the kernel, and its destroyer is yet to get here.
                    cq.evict_xrc(response.srq_id);
                    cq.members.add_xrc(response.srq_id, member)
                })
                .map(|()| response)
            });
            joined.inspect_err(|_| cq.with(|cq| cq.members.release(&Demand::Own(depth))))?
        }
    };
    Ok((
        Queue {
            ring: SharedQueue::new(buffer, shape),
            producers,
            account: account.clone(),
        },
        account,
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
