// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A work queue as its CQ sees it, and making the program's completions of firmware's.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use hsi::{Completion, Demand, WqeInfo};
use ibverbs::{shadow, Arc, AtomicU32, QpProbe, Result, WorkCompletion};

/// The counts of an SRQ's requests. Any number of CQs may retire from it at once.
pub(crate) struct SrqCounts {
    pub(crate) depth: u32,
    posted: AtomicU32,
    retired: AtomicU32,
}

impl SrqCounts {
    pub(crate) fn new(depth: u32) -> Self {
        Self {
            depth,
            posted: AtomicU32::new(0),
            retired: AtomicU32::new(0),
        }
    }

    /// Whether another request fits, after so many in all.
    #[inline]
    pub(crate) fn has_room(&self, posted: u32) -> bool {
        posted.wrapping_sub(self.retired.load(Acquire)) < self.depth
    }

    #[inline]
    pub(crate) fn set_posted(&self, posted: u32) {
        self.posted.store(posted, Release);
    }

    /// Retires a request. Returns `false` if none is outstanding.
    #[inline]
    fn retire(&self) -> bool {
        let next =
            |retired: u32| (retired != self.posted.load(Acquire)).then(|| retired.wrapping_add(1));
        self.retired.fetch_update(AcqRel, Acquire, next).is_ok()
    }
}

pub(crate) struct WorkQueue {
    /// Its outstanding requests. An SRQ has none here.
    pub(crate) shadow: shadow::Consumer<WqeInfo>,
    pub(crate) srq: Option<Arc<SrqCounts>>,
    /// The QP's or the XRC SRQ's. A QP gets it only after it has joined its CQs.
    pub(crate) number: u32,
    pub(crate) demand: Demand,
    /// For the queues of a QP with an SRQ.
    pub(crate) probe: Option<QpProbe>,
    /// Whether the QP has gone, and is kept only for the receives that it took from its SRQ.
    pub(crate) destroyed: bool,
}

impl WorkQueue {
    pub(crate) fn own(shadow: shadow::Consumer<WqeInfo>, depth: u32) -> Self {
        Self {
            shadow,
            srq: None,
            number: 0,
            demand: Demand { depth, srq: None },
            probe: None,
            destroyed: false,
        }
    }

    pub(crate) fn srq(counts: &Arc<SrqCounts>) -> Result<Self> {
        let mut queue = Self::own(shadow::new(0)?.1, counts.depth);
        // An SRQ's id can be given out again while a CQ still has its receives. This address cannot.
        queue.demand.srq = Some(core::ptr::from_ref::<SrqCounts>(counts).addr() as u64);
        queue.srq = Some(counts.clone());
        Ok(queue)
    }
}

impl hsi::WorkQueue for WorkQueue {
    #[inline]
    fn retired(&self) -> u32 {
        self.shadow.retired()
    }

    #[inline]
    fn peek(&mut self, offset: u32) -> Option<WqeInfo> {
        Some(self.shadow.peek(offset)?.1)
    }

    #[inline]
    fn skip(&mut self, offset: u32) {
        self.shadow.retire(offset);
    }

    /// Firmware is not known to tell the driver of a QP that fails with a completion. The driver needs
    /// to know, to raise `IBV_EVENT_QP_LAST_WQE_REACHED`.
    fn failed(&self) {
        self.probe.as_ref().inspect(|probe| probe.query());
    }
}

/// The program's side of a poll.
pub(crate) struct Output<'a, C>(pub(crate) &'a mut C);

impl<C: ibverbs::Completions> Output<'_, C> {
    #[inline]
    fn push(&mut self, queue: &WorkQueue, wr_id: u64, xrc_qp: Option<u32>, completion: Completion) {
        // As with libqedr, `src_qp` tells which XRC SRQ a receive came from.
        let (qp_num, src_qp) = xrc_qp.map_or((queue.number, 0), |qp| (qp, queue.number));
        self.0.push(WorkCompletion {
            wr_id,
            status: completion.status as u32,
            opcode: completion.opcode.number(),
            vendor_err: completion.vendor_err,
            byte_len: completion.byte_len,
            imm_data: completion.imm_data,
            qp_num,
            src_qp,
            wc_flags: completion.wc_flags,
        });
    }
}

impl<C: ibverbs::Completions> hsi::Completions<WorkQueue> for Output<'_, C> {
    #[inline]
    fn has_room(&self) -> bool {
        self.0.has_room()
    }

    #[inline]
    fn complete(&mut self, queue: &mut WorkQueue, offset: u32, completion: Completion) -> bool {
        let Some(wr_id) = queue.shadow.retire(offset) else {
            return false;
        };
        self.push(queue, wr_id, None, completion);
        true
    }

    #[inline]
    fn complete_srq(
        &mut self,
        queue: &mut WorkQueue,
        wr_id: u64,
        xrc_qp: Option<u32>,
        completion: Completion,
    ) -> bool {
        let retired = queue.srq.as_ref().is_some_and(|counts| counts.retire());
        if retired {
            self.push(queue, wr_id, xrc_qp, completion);
        }
        retired
    }
}
