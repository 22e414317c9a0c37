// SPDX-License-Identifier: GPL-2.0

//! qed frees a QP's icids when the QP is reset, and never frees those of an XRC INI QP that was not
//! offloaded.
//!
//! The QP number is made from the icids, so they must be the QP's own for as long as it lives, and
//! no longer.
//!
//! qed cannot be asked for particular icids, but always gives out the lowest free pair. So we keep
//! every pair up to the highest in use allocated, whether a QP has it or not. A pair that qed has
//! freed is then the next that it gives out, and taking it back costs the same however many QPs
//! there are or have been.

use crate::{ops::Qed, quirks::qp_destroy::QedQp};
use kernel::{
    bitmap::BitmapVec,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_mutex, Mutex},
    time::{delay::fsleep, Delta},
};

type Params = raw::qed_rdma_create_qp_in_params;

/// How long, and how often, to wait for firmware to finish a destroy. qed allows it 2 seconds too.
const POLL_INTERVAL: Delta = Delta::from_micros(500);
const MAX_POLLS: u32 = 4000;

/// A responder's icid, and the requester's after it. It is *spare* if allocated but not in use.
struct IcidPair {
    /// An RC QP on these icids that is never offloaded. Resetting it makes qed free them.
    dummy_qp: QedQp,
    /// Whether a QP has them.
    in_use: bool,
    /// Whether they are taken in qed's bitmap, and will stay so.
    allocated: bool,
}

impl IcidPair {
    fn is_spare(&self) -> bool {
        self.allocated && !self.in_use
    }
}

impl Drop for IcidPair {
    fn drop(&mut self) {
        if self.allocated {
            self.dummy_qp.free_icids();
        }
    }
}

/// # Invariants
///
/// `qed` is valid, and its firmware runs.
struct IcidTable {
    qed: Qed,
    /// By responder icid, without gaps.
    pairs: RBTree<u16, IcidPair>,
    /// The responder icids of the spare pairs.
    spare: BitmapVec,
    /// How many those are. An empty bitmap is slow to search.
    spares: usize,
    /// How many pairs are not allocated.
    unallocated: usize,
}

impl IcidTable {
    /// Changes the pair at `icid`, and says whether there is one.
    fn update(&mut self, icid: u16, change: impl FnOnce(&mut IcidPair)) -> bool {
        let Some(pair) = self.pairs.get_mut(&icid) else {
            return false;
        };
        self.unallocated = self.unallocated.wrapping_sub((!pair.allocated).into());
        self.spares = self.spares.wrapping_sub(pair.is_spare().into());
        change(pair);
        self.unallocated = self.unallocated.wrapping_add((!pair.allocated).into());
        self.spares = self.spares.wrapping_add(pair.is_spare().into());
        match pair.is_spare() {
            true => self.spare.set_bit(icid.into()),
            false => self.spare.clear_bit(icid.into()),
        }
        true
    }

    /// Allocates qed's lowest free pair. Returns a dummy QP for it if the table does not have it.
    fn allocate(&mut self) -> Result<Option<QedQp>> {
        let params = Params {
            qp_type: raw::QED_RDMA_QP_TYPE_RC,
            ..Default::default()
        };
        // SAFETY: By the type invariant. The QP is dropped with the table at the latest.
        let qp = unsafe { QedQp::new(self.qed, &params) }?;
        let is_known = self.update(qp.icid, |pair| pair.allocated = true);
        Ok((!is_known).then_some(qp))
    }

    /// Allocates the pairs again that qed has freed since the last time.
    fn realloc_freed(&mut self) {
        while self.unallocated != 0 {
            match self.allocate() {
                Ok(None) => {}
                Ok(Some(mut unlisted)) => return unlisted.free_icids(),
                Err(_) => return,
            }
        }
    }

    /// The lowest spare pair. If there is none, the table grows.
    fn find_spare(&mut self) -> Result<u16> {
        // Each round takes a pair of icids, so qed ends the loop by running out.
        while self.spares == 0 {
            let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
            if let Some(dummy_qp) = self.allocate()? {
                let icid = dummy_qp.icid;
                let pair = IcidPair {
                    dummy_qp,
                    in_use: false,
                    allocated: true,
                };
                self.pairs.insert(node.into_node(icid, pair));
                self.spare.set_bit(icid.into());
                self.spares = 1;
            }
        }
        Ok(self.spare.next_bit(0).ok_or(EINVAL)?.try_into()?)
    }

    /// # Safety
    ///
    /// The result must be dropped before the table is.
    unsafe fn create_qp(&mut self, params: &Params) -> Result<QedQp> {
        let icid = self.find_spare()?;
        self.update(icid, |pair| {
            pair.dummy_qp.free_icids();
            pair.allocated = false;
        });
        // Firmware may have finished with lower pairs meanwhile, and qed gives those out first.
        loop {
            // SAFETY: By the type invariant and the safety requirement.
            let qp = unsafe { QedQp::new(self.qed, params) }?;
            let is_ours = qp.icid == icid;
            self.update(qp.icid, |pair| {
                pair.allocated = true;
                pair.in_use |= is_ours;
            });
            if is_ours {
                return Ok(qp);
            }
        }
    }

    /// Frees the highest pair if it is spare, and says whether it was.
    fn shrink(&mut self) -> bool {
        let Some(last) = self.pairs.cursor_back_mut() else {
            return false;
        };
        let (&icid, pair) = last.current();
        let is_spare = pair.is_spare();
        if is_spare {
            self.spare.clear_bit(icid.into());
            self.spares = self.spares.wrapping_sub(1);
            drop(last.remove_current());
        }
        is_spare
    }
}

/// The icids of an adapter's QPs. Its lock is never held while firmware is waited for.
#[pin_data]
pub(crate) struct Icids {
    #[pin]
    table: Mutex<IcidTable>,
}

impl Icids {
    /// # Safety
    ///
    /// `qed` must stay valid, and its firmware running, until the result has been dropped.
    pub(crate) unsafe fn new(qed: Qed) -> Result<impl PinInit<Self>> {
        // INVARIANT: By the safety requirement.
        let table = IcidTable {
            qed,
            pairs: RBTree::new(),
            spare: BitmapVec::new(1 << u16::BITS, GFP_KERNEL)?,
            spares: 0,
            unallocated: 0,
        };
        Ok(pin_init!(Self {
            table <- new_mutex!(table),
        }))
    }

    /// Creates a QP on icids that no other has. They are its own until [`Self::release`].
    ///
    /// # Safety
    ///
    /// The result must be dropped before `self` is.
    pub(super) unsafe fn create_qp(&self, params: &Params) -> Result<QedQp> {
        // SAFETY: By the safety requirement.
        let qp = unsafe { self.table.lock().create_qp(params) };
        qp.inspect_err(|_| self.trim())
    }

    /// Notes that qed will free a QP's icids, because firmware is about to destroy the QP.
    pub(super) fn before_destroy(&self, icid: u16) {
        self.table
            .lock()
            .update(icid, |pair| pair.allocated = false);
    }

    /// Waits until firmware has finished with the previous destroy of a QP, and its icids are
    /// allocated.
    pub(super) fn before_offload(&self, icid: u16) -> Result {
        for _ in 0..MAX_POLLS {
            let mut table = self.table.lock();
            if !table.pairs.get(&icid).ok_or(EINVAL)?.allocated {
                table.realloc_freed();
            }
            if table.pairs.get(&icid).ok_or(EINVAL)?.allocated {
                return Ok(());
            }
            drop(table);
            fsleep(POLL_INTERVAL);
        }
        Err(ETIMEDOUT)
    }

    /// Ends the reservation that [`Self::create_qp`] made.
    pub(super) fn release(&self, icid: u16) {
        self.table.lock().update(icid, |pair| pair.in_use = false);
        self.trim();
    }

    /// Allocates again what qed has freed, so that no later verb has much of that to do, and frees
    /// the pairs above the highest in use.
    pub(super) fn trim(&self) {
        self.table.lock().realloc_freed();
        // There may be thousands, so others get the lock in between.
        while self.table.lock().shrink() {}
    }
}
