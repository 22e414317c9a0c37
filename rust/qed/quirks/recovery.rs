// SPDX-License-Identifier: GPL-2.0

//! During a firmware recovery qed reports success for ramrods that it does not send.
//!
//! qede stops the adapter's DMA only 100 ms or more later, so whoever believed such a success would
//! free memory that is still in use. The first ramrod that finds a recovery under way therefore
//! turns bus mastering off, which makes every success true. qed turns it on again when qede probes
//! anew, after our removal.

use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

/// Watches for the recovery of one adapter.
#[pin_data]
pub(crate) struct Recovery {
    #[pin]
    dma_stopped: Mutex<bool>,
}

impl Recovery {
    /// No operation of qed's tells of a recovery, so a field of its private `struct qed_dev` is
    /// read. This fails with `ENOEXEC` if the module was built from the source of another qed.
    ///
    /// # Safety
    ///
    /// `cdev` must be valid, and belong to `pdev`.
    pub(crate) unsafe fn new(
        cdev: *mut raw::qed_dev,
        pdev: *mut raw::pci_dev,
    ) -> Result<impl PinInit<Self>> {
        // SAFETY: `cdev` is valid by the safety requirement.
        if !unsafe { raw::qedr_rs_qed_layout_matches(cdev, pdev) } {
            return Err(ENOEXEC);
        }
        Ok(pin_init!(Self {
            dma_stopped <- new_mutex!(false),
        }))
    }

    /// Whether a recovery has begun, so that qed may have skipped a ramrod. If so, it returns only when
    /// the adapter can no longer reach memory.
    ///
    /// # Safety
    ///
    /// The arguments must be those that were given to [`Self::new`], and still be valid.
    #[inline]
    pub(crate) unsafe fn check(&self, cdev: *mut raw::qed_dev, pdev: *mut raw::pci_dev) -> bool {
        // SAFETY: `cdev` is valid, and `new` has checked its layout. qed does not clear the flag
        // while it is valid.
        let is_recovering = unsafe { raw::qedr_rs_qed_is_recovering(cdev) };
        if is_recovering {
            // SAFETY: `pdev` is valid by the safety requirement.
            unsafe { self.stop_dma(pdev) };
        }
        is_recovering
    }

    /// # Safety
    ///
    /// `pdev` must be valid.
    #[cold]
    unsafe fn stop_dma(&self, pdev: *mut raw::pci_dev) {
        let mut dma_stopped = self.dma_stopped.lock();
        if !core::mem::replace(&mut *dma_stopped, true) {
            // SAFETY: `pdev` is valid by the safety requirement. The second call reads from it,
            // which flushes its posted writes, and outwaits the completion timeout of its reads.
            unsafe {
                raw::pci_clear_master(pdev);
                raw::pci_wait_for_pending_transaction(pdev);
            }
        }
    }
}
