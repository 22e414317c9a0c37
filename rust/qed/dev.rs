// SPDX-License-Identifier: GPL-2.0

//! What qede passes to its `add` callback, which every other part of this crate works with.

use crate::{ops::Qed, quirks::recovery::Recovery, trace};
use core::ptr;
use kernel::{
    device,
    error::to_result,
    pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};
use kernel_ext::net;

/// A `struct qed_dev`, with its PCI function and its network interface.
///
/// # Invariants
///
/// qede is bound to `pci`, and `qed` and `netdev` are valid, as long as this value exists.
#[pin_data]
pub(crate) struct QedDev {
    pub(crate) qed: Qed,
    pub(crate) pci: ARef<pci::Device>,
    netdev: &'static net::Device,
    rdma_type: raw::qed_rdma_type,
    pub(crate) num_hwfns: u8,
    pub(crate) user_dpm_enabled: bool,
    pub(crate) failed_ramrods: Atomic<u64>,
    /// Whether firmware has kept a QP that we gave up on.
    pub(crate) has_leaked_qp: AtomicFlag,
    #[pin]
    recovery: Recovery,
}

impl QedDev {
    /// # Safety
    ///
    /// The arguments must be those of qede's `add` callback. The result and all its clones must be
    /// dropped before that callback fails or the matching `remove` returns.
    pub(crate) unsafe fn new(
        cdev: *mut raw::qed_dev,
        pdev: *mut raw::pci_dev,
        netdev: *mut raw::net_device,
    ) -> Result<Arc<Self>> {
        // SAFETY: Both tables are constants of qed, which this module depends on.
        let rdma = unsafe { raw::qed_get_rdma_ops().as_ref() }.ok_or(ENODEV)?;
        // SAFETY: As above.
        let common = unsafe { rdma.common.as_ref() }.ok_or(ENODEV)?;
        let mut info = raw::qed_dev_rdma_info::default();
        // SAFETY: `cdev` is valid by the safety requirements.
        to_result(unsafe { call!(rdma, fill_dev_info(cdev, &mut info)) })?;
        // SAFETY: As above.
        let context = unsafe { call!(rdma, rdma_get_rdma_ctx(cdev)) };
        // SAFETY: Both are from the same `add`.
        let recovery = unsafe { Recovery::new(cdev, pdev) }?;
        // SAFETY: `pci::Device` is a transparent wrapper of `pci_dev`, and `pdev` is valid.
        let pci = unsafe { &*pdev.cast::<pci::Device>() };
        // SAFETY: It is qede's interface. The reference is only handed out for the life of `Self`.
        let netdev = unsafe { net::Device::from_raw(netdev) };

        // INVARIANT: By the safety requirements.
        let dev = pin_init!(Self {
            qed: Qed {
                rdma,
                common,
                device: cdev,
                context,
            },
            pci: pci.into(),
            netdev,
            rdma_type: info.rdma_type,
            num_hwfns: info.common.num_hwfns,
            user_dpm_enabled: info.user_dpm_enabled != 0,
            failed_ramrods: Atomic::new(0),
            has_leaked_qp: AtomicFlag::new(false),
            recovery <- recovery,
        });
        Arc::pin_init(dev, GFP_KERNEL)
    }

    /// Valid as long as `self` is. `pci::Device` is a transparent wrapper.
    #[inline]
    pub(crate) fn pdev(&self) -> *mut raw::pci_dev {
        ptr::from_ref::<pci::Device>(&self.pci).cast_mut().cast()
    }

    #[inline]
    pub(crate) fn device(&self) -> &device::Device<device::Bound> {
        let device: &device::Device = (*self.pci).as_ref();
        // SAFETY: qede is bound by the type invariant.
        unsafe { device.as_bound() }
    }

    pub(crate) fn netdev(&self) -> &net::Device {
        self.netdev
    }

    pub(crate) fn is_iwarp(&self) -> bool {
        self.rdma_type == raw::QED_RDMA_TYPE_IWARP
    }

    /// See [`Recovery::check`].
    #[inline]
    pub(crate) fn is_recovering(&self) -> bool {
        // SAFETY: `recovery` was made from both, and they are valid by the type invariant.
        unsafe { self.recovery.check(self.qed.device, self.pdev()) }
    }

    /// Converts the `status` of an operation that sends a ramrod about the object `id`. It also
    /// traces the ramrod, and counts it if it failed.
    ///
    /// A success can be believed only after this: see [`crate::quirks::recovery`].
    #[inline]
    pub(crate) fn ramrod_result(&self, name: &CStr, id: impl Into<u32>, status: c_int) -> Result {
        self.is_recovering();
        trace::command(self.device(), name, id.into(), status);
        to_result(status).inspect_err(|_| self.failed_ramrods.add(1, Relaxed))
    }
}
