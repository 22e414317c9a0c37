// SPDX-License-Identifier: GPL-2.0

//! Keeps each QP's icids, and so its number, for as long as the QP lives, and no longer.
//!
//! qed does neither. When an offloaded QP is reset, it frees the icids as soon as firmware is done
//! with them. And it never frees those of an XRC sender that was not offloaded.
//!
//! qed cannot be asked for particular icids, but always gives out the lowest free pair. So we keep
//! every pair up to the highest in use allocated, whether a QP has it or not. A pair that qed has
//! freed is then the next that it gives out, and taking it back costs the same however many QPs
//! there are or have been.

use super::object::Object;
use crate::ops::Qed;
use kernel::{
    bitmap::BitmapVec,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_mutex, Mutex},
    time::{delay::fsleep, Delta},
};

type Params = raw::qed_rdma_create_qp_in_params;

/// How long, and how often, to wait for firmware to finish a destroy. qed allows it 2 seconds too.
const PAUSE: Delta = Delta::from_micros(500);
const MAX_PAUSES: u32 = 4000;

/// A responder's icid, and the requester's after it.
struct Pair {
    /// An RC QP on these icids that is never offloaded. Resetting it makes qed free them.
    stand_in: Object,
    /// Whether a QP has them.
    claimed: bool,
    /// Whether they are taken in qed's bitmap, and will stay so.
    allocated: bool,
}

impl Pair {
    fn is_spare(&self) -> bool {
        self.allocated && !self.claimed
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        if self.allocated {
            self.stand_in.free_icids();
        }
    }
}

/// # Invariants
///
/// `qed` is valid, and its firmware runs.
struct Table {
    qed: Qed,
    /// By responder icid, without gaps.
    pairs: RBTree<u16, Pair>,
    /// The responder icids of the spare pairs.
    spare: BitmapVec,
    /// How many those are. An empty bitmap is slow to search.
    spares: usize,
    /// How many pairs are not allocated.
    missing: usize,
}

impl Table {
    /// Changes the pair at `icid`, and says whether there is one.
    fn update(&mut self, icid: u16, change: impl FnOnce(&mut Pair)) -> bool {
        let Some(pair) = self.pairs.get_mut(&icid) else {
            return false;
        };
        self.missing = self.missing.wrapping_sub((!pair.allocated).into());
        self.spares = self.spares.wrapping_sub(pair.is_spare().into());
        change(pair);
        self.missing = self.missing.wrapping_add((!pair.allocated).into());
        self.spares = self.spares.wrapping_add(pair.is_spare().into());
        match pair.is_spare() {
            true => self.spare.set_bit(icid.into()),
            false => self.spare.clear_bit(icid.into()),
        }
        true
    }

    /// Allocates qed's lowest free pair. Gives a stand-in for it if the table does not have it.
    fn allocate(&mut self) -> Result<Option<Object>> {
        let params = Params {
            qp_type: raw::QED_RDMA_QP_TYPE_RC,
            ..Default::default()
        };
        // SAFETY: By the type invariant. The object is dropped with the table at the latest.
        let object = unsafe { Object::new(self.qed, &params) }?;
        let is_known = self.update(object.icid, |pair| pair.allocated = true);
        Ok((!is_known).then_some(object))
    }

    /// Allocates the pairs again that qed has freed since the last time.
    fn take_back(&mut self) {
        while self.missing != 0 {
            match self.allocate() {
                Ok(None) => {}
                Ok(Some(mut beyond)) => return beyond.free_icids(),
                Err(_) => return,
            }
        }
    }

    /// The lowest spare pair. If there is none, the table grows.
    fn find_spare(&mut self) -> Result<u16> {
        // Each round takes a pair of icids, so qed ends the loop by running out.
        while self.spares == 0 {
            let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
            if let Some(stand_in) = self.allocate()? {
                let icid = stand_in.icid;
                let pair = Pair {
                    stand_in,
                    claimed: false,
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
    unsafe fn claim(&mut self, params: &Params) -> Result<Object> {
        let icid = self.find_spare()?;
        self.update(icid, |pair| {
            pair.stand_in.free_icids();
            pair.allocated = false;
        });
        // Firmware may have finished with lower pairs meanwhile, and qed gives those out first.
        loop {
            // SAFETY: By the type invariant and the safety requirement.
            let object = unsafe { Object::new(self.qed, params) }?;
            let is_ours = object.icid == icid;
            self.update(object.icid, |pair| {
                pair.allocated = true;
                pair.claimed |= is_ours;
            });
            if is_ours {
                return Ok(object);
            }
        }
    }

    /// Gives the highest pair to qed for good if it is spare, and says whether it was.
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
pub(crate) struct Numbers {
    #[pin]
    table: Mutex<Table>,
}

impl Numbers {
    /// # Safety
    ///
    /// `qed` must stay valid, and its firmware running, until the result has been dropped.
    pub(crate) unsafe fn new(qed: Qed) -> Result<impl PinInit<Self>> {
        // INVARIANT: By the safety requirement.
        let table = Table {
            qed,
            pairs: RBTree::new(),
            spare: BitmapVec::new(1 << u16::BITS, GFP_KERNEL)?,
            spares: 0,
            missing: 0,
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
    pub(super) unsafe fn claim(&self, params: &Params) -> Result<Object> {
        // SAFETY: By the safety requirement.
        let object = unsafe { self.table.lock().claim(params) };
        object.inspect_err(|_| self.tidy())
    }

    /// Notes that qed will free a QP's icids, because firmware is about to destroy the QP.
    pub(super) fn before_destroy(&self, icid: u16) {
        self.table
            .lock()
            .update(icid, |pair| pair.allocated = false);
    }

    /// Waits until firmware has finished with the last life of a QP, and its icids are allocated.
    pub(super) fn before_offload(&self, icid: u16) -> Result {
        for _ in 0..MAX_PAUSES {
            let mut table = self.table.lock();
            if !table.pairs.get(&icid).ok_or(EINVAL)?.allocated {
                table.take_back();
            }
            if table.pairs.get(&icid).ok_or(EINVAL)?.allocated {
                return Ok(());
            }
            drop(table);
            fsleep(PAUSE);
        }
        Err(ETIMEDOUT)
    }

    /// Ends a claim.
    pub(super) fn release(&self, icid: u16) {
        self.table.lock().update(icid, |pair| pair.claimed = false);
        self.tidy();
    }

    /// Takes back what qed has freed, so that no later verb finds much of it, and gives up the
    /// pairs above the highest in use.
    pub(super) fn tidy(&self) {
        self.table.lock().take_back();
        // There may be thousands, so others get the lock in between.
        while self.table.lock().shrink() {}
    }
}
