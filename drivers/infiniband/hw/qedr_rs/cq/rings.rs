// SPDX-License-Identifier: GPL-2.0

//! The CQs that firmware has for one of ours, and the work queues that complete into each.
//!
//! A program's CQ has one ring. A kernel client's cannot overrun: each work queue reserves its depth in
//! a ring, and if none has that much left, the CQ gets another. Clients size their CQs for the
//! requests that they signal, but a failed QP flushes the others too.
//!
//! A *generation* is the count of the CQ's failures. A failure ends all rings, and fails all QPs, of
//! earlier generations. A program's CQ then stays dead. A kernel client's starts again with a new ring,
//! because the core's pool goes on handing it out.

use crate::{
    datapath::cq::KernelCq, device::Device, error_watch::Page, events::QpListener, memory::Ring,
};
use hsi::{Demand, ErrorScan, FailedQueue, Reservations, CQE_BYTES};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use qed::CqId;

/// The most CQEs of one ring that a scan reads.
const SCAN_BUDGET: u32 = 1 << 16;

/// A QP that has a work queue on the CQ.
pub(crate) struct QpInfo {
    pub(crate) listener: Arc<dyn QpListener>,
    /// What its CQEs call it.
    pub(crate) cqe_handle: u64,
    pub(crate) uses_srq: bool,
}

struct WorkQueue {
    /// `None` for an XRC SRQ.
    qp: Option<QpInfo>,
    demand: Demand,
    ring: CqId,
    generation: u32,
}

/// The handle in a work queue's CQEs, which a program may give to several QPs, and a serial number.
pub(super) type QueueKey = (u64, u64);

/// One CQ of firmware's.
struct FirmwareCq {
    hardware: qed::Cq<Ring>,
    memory: Ring,
    scan: ErrorScan,
    generation: u32,
    /// `None` if it can overrun.
    reservations: Option<Reservations>,
    reserved: u32,
    work_queues: usize,
}

/// What all rings of a CQ have in common.
#[derive(Default)]
pub(super) struct Config {
    /// What firmware's events call it.
    pub(super) handle: u64,
    pub(super) vector: u8,
    pub(super) capacity: u32,
    /// The most entries that its work queues may reserve.
    pub(super) max_reserved: u32,
    /// For a kernel client's CQ.
    pub(super) poller: Option<Arc<KernelCq>>,
}

#[derive(Default)]
pub(super) struct Rings {
    pub(super) config: Config,
    rings: KVec<FirmwareCq>,
    /// The low bits of the count of notifications, of the rings that have been destroyed.
    pub(super) notifications_sent: u16,
    /// Whether QP1 has the CQ, so that it gets no ring again.
    software_only: bool,
    queues: RBTree<QueueKey, WorkQueue>,
    last_serial: u64,
}

impl Rings {
    /// Creates a CQ in firmware, on `memory` of so many `slots`.
    pub(super) fn add_ring(
        &mut self,
        dpi: &qed::Dpi,
        (memory, slots): (Ring, u32),
        reservations: Option<Reservations>,
        generation: u32,
    ) -> Result<CqId> {
        let Config { handle, vector, .. } = self.config;
        self.rings.reserve(1, GFP_KERNEL)?;
        let hardware = qed::Cq::new(
            dpi,
            qed::CqParams {
                handle,
                slots,
                vector,
            },
            memory.clone(),
        )?;
        let id = hardware.id();
        let ring = FirmwareCq {
            hardware,
            memory,
            scan: ErrorScan::new(slots),
            generation,
            reservations,
            reserved: 0,
            work_queues: 0,
        };
        self.rings.push(ring, GFP_KERNEL)?;
        Ok(id)
    }

    /// Gives a kernel client's CQ a ring that can promise so many `entries`, or the most that any can.
    pub(super) fn add_kernel_ring(
        &mut self,
        device: &Device,
        entries: u32,
        generation: u32,
    ) -> Result<CqId> {
        let poller = self.config.poller.clone().ok_or(EINVAL)?;
        let entries = entries.min(hsi::max_overrun_cqe(PAGE_SIZE));
        let (shape, reservations) = Reservations::plan(entries, PAGE_SIZE).ok_or(EINVAL)?;
        let ring = qed::Ring::new(
            device.function.device(),
            shape.ring_bytes() / qed::PAGE_SIZE,
        )?;
        let memory = (Ring::KernelCq(ring.clone()), shape.entries());
        let id = self.add_ring(&device.dpi, memory, Some(reservations), generation)?;
        poller
            .add_ring(device, id, ring, shape)
            .inspect_err(|_| self.remove_rings(|ring| ring.hardware.id() == id))?;
        Ok(id)
    }

    fn remove_rings(&mut self, unwanted: impl Fn(&FirmwareCq) -> bool) {
        while let Some(Ok(ring)) = self
            .rings
            .iter()
            .position(&unwanted)
            .map(|index| self.rings.remove(index))
        {
            if let Some(poller) = &self.config.poller {
                poller.remove_ring(ring.hardware.id());
            }
            let sent = ring.hardware.destroy().unwrap_or(0);
            self.notifications_sent = self.notifications_sent.wrapping_add(sent);
        }
    }

    /// Destroys all rings for good, unless a work queue still completes into one.
    pub(super) fn leave_firmware(&mut self) -> Result {
        if !self.queues.is_empty() {
            return Err(EINVAL);
        }
        self.software_only = true;
        self.remove_rings(|_| true);
        Ok(())
    }

    /// Destroys a kernel client's rings that have failed and that no work queue uses any more.
    fn remove_failed_rings(&mut self, generation: u32) {
        if self.config.poller.is_some() {
            self.remove_rings(|ring| ring.generation != generation && ring.work_queues == 0);
        }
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

    /// Fails the QPs that came before `generation`.
    pub(super) fn fail_qps(&self, generation: u32) {
        let failed = self
            .queues
            .values()
            .filter(|queue| queue.generation != generation);
        failed
            .filter_map(|queue| queue.qp.as_ref())
            .for_each(|qp| qp.listener.clone().fail_with_cq());
    }

    /// See [`crate::error_watch::Scan`].
    pub(super) fn scan(&mut self, page: &mut Page) -> bool {
        let mut xrc_failed = false;
        for ring in &mut self.rings {
            let mut copied = None;
            let read = |index| read_cqe(&ring.memory, index, page, &mut copied);
            ring.scan.advance(SCAN_BUDGET, read, |queue| match queue {
                FailedQueue::Qp(handle) => may_have_failed(&self.queues, handle),
                FailedQueue::XrcSrq => xrc_failed = true,
            });
        }
        xrc_failed
    }

    /// The ring in which the SRQ of `demand` has its reservation already.
    fn ring_of_srq(&self, demand: Demand, generation: u32) -> Option<CqId> {
        let same =
            |queue: &&WorkQueue| queue.demand.srq == demand.srq && queue.generation == generation;
        demand
            .srq
            .and_then(|_| self.queues.values().find(same))
            .map(|queue| queue.ring)
    }

    fn ring(&mut self, id: CqId) -> Option<&mut FirmwareCq> {
        self.rings.iter_mut().find(|ring| ring.hardware.id() == id)
    }

    /// Finds or makes a working ring with room for `depth` more entries, and reserves them.
    fn reserve(&mut self, device: &Device, depth: u32, generation: u32) -> Result<CqId> {
        self.remove_failed_rings(generation);
        let is_kernel = self.config.poller.is_some();
        let working = || {
            self.rings
                .iter()
                .filter(|ring| ring.generation == generation)
        };
        if self.software_only || (!is_kernel && working().next().is_none()) {
            return Err(EINVAL);
        }
        let reserved = working()
            .map(|ring| ring.reserved)
            .fold(0, u32::saturating_add);
        let left = self.config.max_reserved.saturating_sub(reserved);
        if depth > left {
            let remedy = if is_kernel {
                "raise overrun_cqe"
            } else {
                "give the CQ a longer ring"
            };
            complain!(
                device.services.device,
                CQ_RESERVATION_REFUSED,
                "a queue of {depth} does not fit into the {left} entries left; {remedy}"
            );
            return Err(ENOMEM);
        }
        let has_room = |ring: &&FirmwareCq| {
            ring.reservations
                .as_ref()
                .is_none_or(|it| it.free() >= depth)
        };
        let id = match working().find(has_room).map(|ring| ring.hardware.id()) {
            Some(id) => id,
            // Doubling keeps the rings few, and each poll looks at all of them.
            None => self.add_kernel_ring(
                device,
                reserved.saturating_add(depth).max(self.config.capacity),
                generation,
            )?,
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

    /// Adds a work queue, and gives the ring that it is to complete into.
    pub(super) fn add_queue(
        &mut self,
        device: &Device,
        qp: Option<QpInfo>,
        demand: Demand,
        generation: u32,
    ) -> Result<(QueueKey, CqId)> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let ring = match self.ring_of_srq(demand, generation) {
            Some(ring) => ring,
            None => self.reserve(device, demand.depth, generation)?,
        };
        if let Some(ring) = self.ring(ring) {
            ring.work_queues = ring.work_queues.saturating_add(1);
        }
        self.last_serial = self.last_serial.wrapping_add(1);
        let key = (qp.as_ref().map_or(0, |qp| qp.cqe_handle), self.last_serial);
        self.queues.insert(node.into_node(
            key,
            WorkQueue {
                qp,
                demand,
                ring,
                generation,
            },
        ));
        Ok((key, ring))
    }

    pub(super) fn remove_queue(&mut self, key: QueueKey, generation: u32) {
        let Some(queue) = self.queues.remove(&key) else {
            return;
        };
        let still_shared = self.ring_of_srq(queue.demand, queue.generation) == Some(queue.ring);
        if let Some(ring) = self.ring(queue.ring) {
            ring.work_queues = ring.work_queues.saturating_sub(1);
            if let Some(reservations) = ring.reservations.as_mut().filter(|_| !still_shared) {
                reservations.release(queue.demand.depth);
                ring.reserved = ring.reserved.saturating_sub(queue.demand.depth);
            }
        }
        self.remove_failed_rings(generation);
    }
}

/// A CQE with this handle has an error.
fn may_have_failed(queues: &RBTree<QueueKey, WorkQueue>, cqe_handle: u64) {
    let mut from = (cqe_handle, 0);
    while let Some(cursor) = queues
        .cursor_lower_bound(&from)
        .filter(|it| it.current().0 .0 == cqe_handle)
    {
        let (&(_, serial), queue) = cursor.current();
        if let Some(qp) = queue.qp.as_ref().filter(|qp| qp.uses_srq) {
            qp.listener.clone().may_have_failed();
        }
        from.1 = serial.wrapping_add(1);
    }
}

/// Reads a CQE through `page`, which is a copy of the ring's page number `copied`.
fn read_cqe(
    ring: &Ring,
    index: u32,
    page: &mut Page,
    copied: &mut Option<usize>,
) -> Option<[u64; 4]> {
    let offset = (index as usize).checked_mul(CQE_BYTES)?;
    let number = offset / qed::PAGE_SIZE;
    if copied.replace(number) != Some(number) {
        ring.read_page(number, page).ok()?;
    }
    let mut words = page
        .get(offset % qed::PAGE_SIZE..)?
        .chunks_exact(size_of::<u64>());
    let mut word = || Some(u64::from_le_bytes(*words.next()?.first_chunk()?));
    Some([word()?, word()?, word()?, word()?])
}
