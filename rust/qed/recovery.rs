// SPDX-License-Identifier: GPL-2.0

//! Ending DMA when a firmware recovery has begun.
//!
//! From then on qed reports success for commands that it does not send, but qede stops the adapter's
//! DMA only 100 ms or more later. Whoever believed such a success would free memory that is still
//! in use. So the first command that finds a recovery under way turns bus mastering off, which
//! makes every success true. qed turns it on again when qede probes anew, after our removal.

use crate::ops::Qed;
use core::ptr;
use kernel::{
    pci,
    prelude::*,
    sync::{aref::ARef, new_mutex, Arc, Mutex},
};

/// Watches for the recovery of one adapter.
#[pin_data]
pub(crate) struct Recovery {
    qed: Qed,
    pci: ARef<pci::Device>,
    #[pin]
    dma_is_over: Mutex<bool>,
}

/// `pci::Device` is a transparent wrapper.
fn raw_pci(pci: &pci::Device) -> *mut raw::pci_dev {
    ptr::from_ref(pci).cast_mut().cast()
}

impl Recovery {
    /// Fails with `ENOEXEC` if this module was built from the source of another qed.
    ///
    /// # Safety
    ///
    /// `qed` must be valid, and belong to `pci`.
    pub(crate) unsafe fn new(qed: Qed, pci: &pci::Device) -> Result<Arc<Self>> {
        // SAFETY: By the safety requirement.
        if !unsafe { raw::qedr_rs_qed_layout_matches(qed.device, raw_pci(pci)) } {
            return Err(ENOEXEC);
        }
        let recovery = pin_init!(Self {
            qed,
            pci: pci.into(),
            dma_is_over <- new_mutex!(false),
        });
        Arc::pin_init(recovery, GFP_KERNEL)
    }

    /// If qed may have skipped a command, returns only when the adapter can no longer reach memory.
    ///
    /// # Safety
    ///
    /// The `qed` that was given to [`Self::new`] must still be valid.
    #[inline]
    pub(crate) unsafe fn after_command(&self) {
        // SAFETY: By the safety requirement. qed does not clear the flag while it is valid.
        if unsafe { raw::qedr_rs_qed_is_recovering(self.qed.device) } {
            self.stop_dma();
        }
    }

    #[cold]
    fn stop_dma(&self) {
        let mut dma_is_over = self.dma_is_over.lock();
        if !core::mem::replace(&mut *dma_is_over, true) {
            // SAFETY: We hold a reference to the device. The second call reads from it, which
            // flushes its posted writes, and outwaits the completion timeout of its reads.
            unsafe {
                raw::pci_clear_master(raw_pci(&self.pci));
                raw::pci_wait_for_pending_transaction(raw_pci(&self.pci));
            }
        }
    }
}
