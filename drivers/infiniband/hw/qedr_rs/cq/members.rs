// SPDX-License-Identifier: GPL-2.0

//! The work queues that complete into a CQ, and the room that it has promised them.

use super::Shared;
use crate::{memory::Ring, qp};
use hsi::Reservations;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use qed::srq::SrqId;

/// How many entries a work queue can have in a CQ at once.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) depth: u32,
    /// The SRQ that it is, if it is one. That counts once, however many QPs bring it.
    pub(crate) srq: Option<SrqId>,
}

#[derive(Default)]
pub(super) struct Members {
    /// `None` before firmware has the CQ, and after.
    pub(super) hardware: Option<qed::Cq<Ring>>,
    /// `Some` for a kernel client's CQ that ignores overruns.
    pub(super) reservations: Option<Reservations>,
    seats: RBTree<u64, (Arc<qp::Shared>, Demand)>,
    last_seat: u64,
}

impl Members {
    pub(super) fn fail_qps(&self) {
        for (qp, _) in self.seats.values() {
            qp::Shared::fail_with_cq(qp);
        }
    }

    /// The entries that `demand` needs beyond what the seats have.
    fn extra(&self, demand: Demand) -> u32 {
        let is_same_srq = |(_, other): &(_, Demand)| other.srq == demand.srq;
        let counted = self.reservations.is_some()
            && demand.srq.is_some()
            && self.seats.values().any(is_same_srq);
        match counted {
            true => 0,
            false => demand.depth,
        }
    }
}

impl Shared {
    /// Firmware's number for the CQ, or `EINVAL` if it can take no more work queues.
    pub(crate) fn id(&self) -> Result<qed::CqId> {
        self.usable_id(&self.members.lock())
    }

    fn usable_id(&self, members: &Members) -> Result<qed::CqId> {
        let hardware = members.hardware.as_ref().filter(|_| !self.has_failed());
        hardware.map(qed::Cq::id).ok_or(EINVAL)
    }

    /// Gives the CQ over to QP1, whose completions do not come from firmware.
    pub(crate) fn dedicate_to_software(&self) -> Result {
        let mut members = self.members.lock();
        if !members.seats.is_empty() {
            return Err(EINVAL);
        }
        self.leave_firmware(&mut members);
        Ok(())
    }
}

/// A work queue's place on a CQ. While it has it, the CQ's failure is its QP's too.
pub(crate) struct Seat {
    cq: Arc<Shared>,
    number: u64,
    pub(crate) cq_id: qed::CqId,
}

impl Seat {
    pub(crate) fn new(cq: &Arc<Shared>, qp: &Arc<qp::Shared>, demand: Demand) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let mut members = cq.members.lock();
        let cq_id = cq.usable_id(&members)?;
        let extra = members.extra(demand);
        if let Some(reservations) = &mut members.reservations {
            if !reservations.reserve(extra) {
                complain!(
                    cq.events.device,
                    CQ_RESERVATION_REFUSED,
                    "a queue of {extra} does not fit into the {} entries left; raise overrun_cqe",
                    reservations.free()
                );
                return Err(ENOMEM);
            }
        }
        let number = members.last_seat.wrapping_add(1);
        members.last_seat = number;
        members
            .seats
            .insert(node.into_node(number, (qp.clone(), demand)));
        Ok(Self {
            cq: cq.clone(),
            number,
            cq_id,
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut members = self.cq.members.lock();
        let Some((_, demand)) = members.seats.remove(&self.number) else {
            return;
        };
        let extra = members.extra(demand);
        if let Some(reservations) = &mut members.reservations {
            reservations.release(extra);
        }
    }
}
