// SPDX-License-Identifier: GPL-2.0

//! The ids of a device's XRC domains.
//!
//! They go with the device, so that a domain which the core never destroys cannot hold up the
//! adapter's removal.

use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{new_mutex, Arc, Mutex},
};

type Allocated = Arc<Mutex<RBTree<u32, qed::Xrcd>>>;

pub(crate) struct XrcdIds(Allocated);

impl XrcdIds {
    pub(crate) fn new() -> Result<Self> {
        Arc::pin_init(new_mutex!(RBTree::new()), GFP_KERNEL).map(Self)
    }

    pub(crate) fn allocate(&self, function: &qed::Function) -> Result<Xrcd> {
        let domain = qed::Xrcd::new(function)?;
        let (id, allocated) = (domain.id(), self.0.clone());
        allocated
            .lock()
            .try_create_and_insert(id.into(), domain, GFP_KERNEL)?;
        Ok(Xrcd { id, allocated })
    }
}

impl Drop for XrcdIds {
    fn drop(&mut self) {
        *self.0.lock() = RBTree::new();
    }
}

pub(crate) struct Xrcd {
    pub(crate) id: qed::XrcdId,
    allocated: Allocated,
}

impl Drop for Xrcd {
    fn drop(&mut self) {
        self.allocated.lock().remove(&self.id.into());
    }
}
