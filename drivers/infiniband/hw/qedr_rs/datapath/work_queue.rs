// SPDX-License-Identifier: GPL-2.0

//! A work queue as its CQ sees it, and making the client's completions of firmware's.

use super::srq::KernelSrq;
use crate::events::QpListener;
use hsi::WqeInfo;
use kernel::sync::Arc;
use rdma::{
    wc::{Completion, Completions, Extra, Status},
    wr::{Consumer, SrqQp},
};

pub(super) struct WorkQueue {
    /// Its outstanding requests. An SRQ has none here.
    pub(super) shadow: Consumer<WqeInfo>,
    pub(super) srq: Option<(Arc<KernelSrq>, SrqQp)>,
    /// Its QP, if that has an SRQ. Firmware is not known to report that a QP has failed with a
    /// completion, and the client of such a QP waits for `IB_EVENT_QP_LAST_WQE_REACHED`.
    pub(super) qp: Option<Arc<dyn QpListener>>,
}

impl WorkQueue {
    /// The CQE of its SRQ's request `tag` has been removed unpolled.
    pub(super) fn lost(&self, tag: u64) {
        if let Some((srq, _)) = &self.srq {
            srq.post_again(tag);
        }
    }
}

impl hsi::WorkQueue for WorkQueue {
    #[inline]
    fn retired(&self) -> u32 {
        self.shadow.retired()
    }

    #[inline]
    fn peek(&mut self, offset: u32) -> Option<WqeInfo> {
        self.shadow.peek(offset)
    }

    #[inline]
    fn skip(&mut self, offset: u32) {
        self.shadow.skip(offset);
    }

    fn failed(&self) {
        if let Some(qp) = &self.qp {
            qp.clone().may_have_failed();
        }
    }
}

#[inline]
fn convert(completion: hsi::Completion) -> Completion {
    Completion {
        status: Status::from_number(completion.status as u32),
        opcode: completion.opcode.number(),
        byte_len: completion.byte_len,
        vendor_err: completion.vendor_err,
        extra: match completion.wc_flags {
            hsi::WC_WITH_IMM => Extra::Imm(completion.imm_data),
            hsi::WC_WITH_INV => Extra::Invalidated(completion.imm_data),
            _ => Extra::None,
        },
    }
}

/// The client's side of a poll.
pub(super) struct Output<'a, 'call>(pub(super) &'a mut Completions<'call>);

impl hsi::Completions<WorkQueue> for Output<'_, '_> {
    #[inline]
    fn has_room(&self) -> bool {
        self.0.has_room()
    }

    #[inline(always)]
    fn complete(
        &mut self,
        queue: &mut WorkQueue,
        offset: u32,
        completion: hsi::Completion,
    ) -> bool {
        self.0
            .complete(&mut queue.shadow, offset, convert(completion))
    }

    #[inline(always)]
    fn complete_srq(
        &mut self,
        queue: &mut WorkQueue,
        tag: u64,
        _: Option<u32>,
        completion: hsi::Completion,
    ) -> bool {
        matches!(&queue.srq, Some((srq, qp)) if srq.complete(self.0, tag, qp, convert(completion)))
    }
}
