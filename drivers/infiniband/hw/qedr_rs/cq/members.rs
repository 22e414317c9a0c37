// SPDX-License-Identifier: GPL-2.0

//! The work queues that complete into a CQ, and the rings that it has for them.
//!
//! A program's CQ has one ring. A kernel client's cannot overrun: each work queue reserves its depth in
//! a ring, and if none has that much left, the CQ gets another. Clients size their CQs for the
//! requests that they signal, but a failed QP flushes the others too.

use super::{poller::Consumer, watch::Watched, Cq, Generation, Shared};
use crate::{
    device::Device,
    memory::{KernelRing, Ring},
    qp,
};
use hsi::{ErrorScan, Reservations};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use qed::{srq::SrqId, CqId};

/// How many entries a work queue can have in a CQ at once.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) depth: u32,
    /// The SRQ that it is, if it is one. That counts once, however many QPs bring it.
    pub(crate) srq: Option<SrqId>,
}

/// Whose work queue completes into a CQ.
pub(crate) enum Occupant {
    Qp {
        qp: Arc<qp::Shared>,
        /// What its entries call it.
        cqe_handle: u64,
        uses_srq: bool,
    },
    XrcSrq,
}

struct Member {
    occupant: Occupant,
    demand: Demand,
    ring: CqId,
    /// The CQ's when it joined.
    generation: u32,
}

/// One CQ of firmware's.
pub(super) struct FirmwareCq {
    hardware: qed::Cq<Ring>,
    pub(super) memory: Ring,
    pub(super) scan: ErrorScan,
    generation: u32,
    /// `None` if it can overrun.
    reservations: Option<Reservations>,
    /// The entries that are reserved, and the work queues that complete into it.
    reserved: u32,
    users: usize,
}

#[derive(Default)]
pub(super) struct Members {
    pub(super) rings: KVec<FirmwareCq>,
    /// The low bits of the count of notifications, of the rings that have been destroyed.
    pub(super) notifications_sent: u16,
    /// Whether QP1 has the CQ, so that it gets no ring again.
    software_only: bool,
    /// By the handle in their entries, and then in the order of their coming.
    seats: RBTree<(u64, u64), Member>,
    last_seat: u64,
}

impl Members {
    /// Creates a CQ in firmware, on `memory` of so many `slots`.
    pub(super) fn add_ring(
        &mut self,
        cq: &Cq,
        window: &qed::Window,
        (memory, slots): (Ring, u32),
        reservations: Option<Reservations>,
    ) -> Result<CqId> {
        let params = qed::CqParams {
            handle: cq.subscription.handle(),
            slots,
            vector: cq.vector,
        };
        self.rings.reserve(1, GFP_KERNEL)?;
        cq.shared.start_again();
        let ring = FirmwareCq {
            generation: cq.shared.failures(),
            hardware: qed::Cq::new(window, params, memory.clone())?,
            memory,
            scan: ErrorScan::new(slots),
            reservations,
            reserved: 0,
            users: 0,
        };
        let id = ring.hardware.id();
        self.rings.push(ring, GFP_KERNEL)?;
        Ok(id)
    }

    /// Gives a kernel client's CQ a ring that can promise so many `entries`, or the most that any can.
    pub(super) fn add_kernel_ring(
        &mut self,
        device: &Device,
        cq: &Cq,
        entries: u32,
    ) -> Result<CqId> {
        let entries = entries.min(hsi::max_overrun_cqe(PAGE_SIZE));
        let (shape, reservations) = Reservations::plan(entries, PAGE_SIZE).ok_or(EINVAL)?;
        let ring = KernelRing::new(device, shape.ring_bytes())?;
        let room = KVec::with_capacity(self.rings.len().saturating_add(1), GFP_KERNEL)?;
        let memory = (Ring::Kernel(ring.clone()), shape.entries());
        let id = self.add_ring(cq, &device.window, memory, Some(reservations))?;
        let consumer = Consumer::new(&device.window, id, ring, shape)
            .inspect_err(|_| self.remove_rings(&cq.shared, |ring| ring.hardware.id() == id))?;
        let _dropped_after_the_lock = cq.shared.poller.lock().attach(consumer, room);
        Ok(id)
    }

    /// Destroys the rings that are `unwanted`.
    pub(super) fn remove_rings(&mut self, cq: &Shared, unwanted: impl Fn(&FirmwareCq) -> bool) {
        while let Some(ring) = self
            .rings
            .iter()
            .position(&unwanted)
            .and_then(|index| self.rings.remove(index).ok())
        {
            let consumer = cq.poller.lock().detach(ring.hardware.id());
            drop(consumer);
            let sent = ring.hardware.destroy().unwrap_or(0);
            self.notifications_sent = self.notifications_sent.wrapping_add(sent);
        }
    }

    /// Destroys a kernel client's rings that have failed and that no work queue uses any more.
    fn remove_dead_rings(&mut self, cq: &Shared) {
        let generation = cq.failures();
        self.remove_rings(cq, |ring| {
            cq.is_kernel && ring.generation != generation && ring.users == 0
        });
    }

    /// Firmware's number for the first ring, and the bytes of all.
    pub(super) fn summary(&self) -> Option<(CqId, u32)> {
        let bytes = self
            .rings
            .iter()
            .map(|ring| ring.memory.bytes())
            .fold(0, u32::saturating_add);
        Some((self.rings.first()?.hardware.id(), bytes))
    }

    /// Fails the QPs that came before the CQ's last failure.
    pub(super) fn fail_qps(&self, cq: &Shared) {
        let generation = cq.failures();
        for member in self.seats.values().filter(|it| it.generation != generation) {
            if let Occupant::Qp { qp, .. } = &member.occupant {
                qp::Shared::fail_with_cq(qp);
            }
        }
    }

    /// An entry with this handle has an error. Two QPs can have the same one.
    pub(super) fn may_have_failed(&self, cqe_handle: u64) {
        let mut from = (cqe_handle, 0);
        while let Some(cursor) = self.seats.cursor_lower_bound(&from) {
            let (&(handle, number), member) = cursor.current();
            match &member.occupant {
                _ if handle != cqe_handle => break,
                Occupant::Qp {
                    qp, uses_srq: true, ..
                } => qp::Shared::may_have_failed(qp),
                _ => {}
            }
            from = (handle, number.wrapping_add(1));
        }
    }

    /// The ring in which the SRQ of `demand` has its reservation already.
    fn ring_of_srq(&self, demand: Demand, generation: u32) -> Option<CqId> {
        let same =
            |member: &&Member| member.demand.srq == demand.srq && member.generation == generation;
        demand
            .srq
            .and_then(|_| self.seats.values().find(same))
            .map(|member| member.ring)
    }

    fn ring(&mut self, id: CqId) -> Option<&mut FirmwareCq> {
        self.rings.iter_mut().find(|ring| ring.hardware.id() == id)
    }

    /// Finds or makes a working ring with room for `depth` more entries, and reserves them.
    fn reserve(&mut self, device: &Device, cq: &Cq, depth: u32) -> Result<CqId> {
        self.remove_dead_rings(&cq.shared);
        let generation = cq.shared.failures();
        let working = || {
            self.rings
                .iter()
                .filter(|ring| ring.generation == generation)
        };
        let free = |ring: &FirmwareCq| {
            ring.reservations
                .as_ref()
                .map_or(u32::MAX, Reservations::free)
        };
        let reserved = working()
            .map(|ring| ring.reserved)
            .fold(0, u32::saturating_add);
        let left = cq.max_reserved.saturating_sub(reserved);
        let found = working()
            .find(|ring| free(ring) >= depth)
            .map(|ring| ring.hardware.id());
        if !cq.shared.is_kernel && working().next().is_none() || self.software_only {
            return Err(EINVAL);
        }
        if depth > left {
            let setting = if cq.shared.is_kernel {
                "raise overrun_cqe"
            } else {
                "give the CQ a longer ring"
            };
            complain!(
                cq.shared.events.device,
                CQ_RESERVATION_REFUSED,
                "a queue of {depth} does not fit into the {left} entries left; {setting}"
            );
            return Err(ENOMEM);
        }
        let id = match found {
            Some(id) => id,
            // Doubling keeps the rings few, and each poll looks at all of them.
            None => {
                self.add_kernel_ring(device, cq, reserved.saturating_add(depth).max(cq.capacity))?
            }
        };
        let ring = self.ring(id).ok_or(EINVAL)?;
        if ring
            .reservations
            .as_mut()
            .is_some_and(|it| it.reserve(depth))
        {
            ring.reserved = ring.reserved.saturating_add(depth);
        }
        Ok(id)
    }
}

impl Shared {
    /// Gives the CQ over to QP1, whose completions do not come from firmware.
    pub(crate) fn dedicate_to_software(&self) -> Result {
        let mut members = self.members.lock();
        if !members.seats.is_empty() {
            return Err(EINVAL);
        }
        members.software_only = true;
        self.leave_firmware(&mut members);
        Ok(())
    }
}

/// A work queue's place on a CQ. While it has it, the CQ's failure is its QP's too.
pub(crate) struct Seat {
    _watched: Option<Watched>,
    pub(crate) generation: Generation,
    key: (u64, u64),
    pub(crate) cq_id: CqId,
}

impl Seat {
    pub(crate) fn new(
        device: &Device,
        cq: &Cq,
        occupant: Occupant,
        demand: Demand,
    ) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let (cqe_handle, watched) = match occupant {
            Occupant::Qp {
                cqe_handle,
                uses_srq,
                ..
            } => (cqe_handle, uses_srq),
            Occupant::XrcSrq => (0, true),
        };
        let _watched = watched
            .then(|| Watched::new(&device.error_watch, &cq.shared))
            .transpose()?;

        let mut members = cq.shared.members.lock();
        let generation = Generation::of(&cq.shared);
        let cq_id = match members.ring_of_srq(demand, generation.number()) {
            Some(ring) => ring,
            None => members.reserve(device, cq, demand.depth)?,
        };
        if let Some(ring) = members.ring(cq_id) {
            ring.users = ring.users.saturating_add(1);
        }
        members.last_seat = members.last_seat.wrapping_add(1);
        let key = (cqe_handle, members.last_seat);
        let member = Member {
            occupant,
            demand,
            ring: cq_id,
            generation: generation.number(),
        };
        members.seats.insert(node.into_node(key, member));
        Ok(Self {
            _watched,
            generation,
            key,
            cq_id,
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let cq = &self.generation.cq;
        let mut members = cq.members.lock();
        let Some(Member {
            demand, generation, ..
        }) = members.seats.remove(&self.key)
        else {
            return;
        };
        let still_shared = members.ring_of_srq(demand, generation) == Some(self.cq_id);
        if let Some(ring) = members.ring(self.cq_id) {
            ring.users = ring.users.saturating_sub(1);
            if let Some(reservations) = ring.reservations.as_mut().filter(|_| !still_shared) {
                reservations.release(demand.depth);
                ring.reserved = ring.reserved.saturating_sub(demand.depth);
            }
        }
        members.remove_dead_rings(cq);
    }
}
