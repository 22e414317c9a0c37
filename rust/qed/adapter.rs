// SPDX-License-Identifier: GPL-2.0

//! An adapter between qede's `add` and `remove`, and starting and stopping its RDMA firmware.

use crate::{
    cnq::{Cnq, Interrupt},
    event::Subscription,
    ops::{self, Qed},
    recovery::Recovery,
    trace, Function, Listener,
};
use core::{mem, ptr};
use kernel::{
    device,
    error::to_result,
    pci,
    prelude::*,
    sync::{aref::ARef, Arc},
};
use kernel_ext::{leak::keep_forever, net, rundown::Rundown};

/// An adapter that qede offers to a [`Driver`](crate::Driver).
///
/// # Invariants
///
/// qede is bound to `pci`, and `qed` and `netdev` are valid, until this value has been dropped.
pub struct Adapter {
    // Dropped first: waits for the users of the firmware.
    users: Rundown,
    firmware: Option<Firmware>,
    pub(crate) qed: Qed,
    pub(crate) pci: ARef<pci::Device>,
    pub(crate) netdev: &'static net::Device,
    pub(crate) recovery: Arc<Recovery>,
    pub(crate) info: raw::qed_dev_rdma_info,
}

impl Adapter {
    /// # Safety
    ///
    /// The arguments must be those of qede's `add` callback. The result must be dropped before that
    /// callback fails or the matching `remove` returns.
    pub(crate) unsafe fn new(
        device: *mut raw::qed_dev,
        pci: *mut raw::pci_dev,
        netdev: *mut raw::net_device,
    ) -> Result<Self> {
        // SAFETY: Both tables are constants of qed, which this module depends on.
        let rdma = unsafe { raw::qed_get_rdma_ops().as_ref() }.ok_or(ENODEV)?;
        // SAFETY: As above.
        let common = unsafe { rdma.common.as_ref() }.ok_or(ENODEV)?;
        let mut info = raw::qed_dev_rdma_info::default();
        // SAFETY: `device` is valid by the safety requirements.
        to_result(unsafe { call!(rdma, fill_dev_info(device, &mut info)) })?;
        // SAFETY: As above.
        let context = unsafe { call!(rdma, rdma_get_rdma_ctx(device)) };
        let qed = Qed {
            rdma,
            common,
            device,
            context,
        };
        // SAFETY: `pci::Device` is a transparent wrapper of a valid `pci_dev`.
        let pci = unsafe { &*pci.cast::<pci::Device>() };

        // INVARIANT: By the safety requirements.
        Ok(Self {
            users: Rundown::new()?,
            firmware: None,
            qed,
            pci: pci.into(),
            // SAFETY: Both are from the same `add`.
            recovery: unsafe { Recovery::new(qed, pci) }?,
            // SAFETY: It is qede's interface. The reference is only lent out for the life of this
            // value or of a hold on `users`.
            netdev: unsafe { net::Device::from_raw(netdev) },
            info,
        })
    }

    /// The PCI function, for messages.
    pub fn device(&self) -> &device::Device<device::Bound> {
        let device: &device::Device = (*self.pci).as_ref();
        // SAFETY: qede is bound by the type invariant.
        unsafe { device.as_bound() }
    }

    /// Whether the adapter is set up for RoCE, and not for iWARP.
    pub fn is_roce(&self) -> bool {
        self.info.rdma_type == raw::QED_RDMA_TYPE_ROCE
    }

    /// The number of completion vectors.
    pub fn vectors(&self) -> u8 {
        // SAFETY: `qed` is valid by the type invariant.
        let count = unsafe { call!(self.qed.rdma, rdma_get_min_cnq_msix(self.qed.device)) };
        count.clamp(0, Firmware::MAX_VECTORS) as u8
    }

    /// Starts the RoCE firmware, which can be done once. It stops when the adapter is removed.
    pub fn start(&mut self, listener: Arc<dyn Listener>) -> Result<Function> {
        if !self.is_roce() || self.vectors() == 0 {
            return Err(ENODEV);
        }
        if self.firmware.is_some() {
            return Err(EBUSY);
        }
        self.firmware = Some(Firmware::start(self, listener.clone())?);
        // SAFETY: The firmware runs until `users` has been dropped.
        unsafe { Function::new(self, self.users.hold(), listener) }
    }
}

// SAFETY: `info` is plain data, and the other fields are `Send`.
unsafe impl Send for Adapter {}

/// Running RDMA firmware.
///
/// # Invariants
///
/// `rdma_init` has succeeded on `qed`, and the value is a field of that [`Adapter`].
struct Firmware {
    qed: Qed,
    listener: Arc<dyn Listener>,
    recovery: Arc<Recovery>,
    // Dropped in this order.
    interrupts: KVec<Interrupt>,
    queues: KVec<Arc<Cnq>>,
    subscription: Subscription,
}

impl Firmware {
    /// The length of `cnq_pbl_list`.
    const MAX_VECTORS: c_int = 128;

    fn start(adapter: &Adapter, listener: Arc<dyn Listener>) -> Result<Self> {
        let qed = adapter.qed;
        let vectors = adapter.vectors();
        let subscription = Subscription::new(adapter.device(), listener.clone())?;
        let mut callbacks = subscription.callbacks();
        let mut params = KBox::new(raw::qed_rdma_start_in_params::default(), GFP_KERNEL)?;
        params.events = ptr::from_mut(&mut callbacks);
        params.desired_cnq = vectors;
        params.cq_mode = raw::QED_RDMA_CQ_MODE_32_BITS;
        params.max_mtu = adapter.netdev.mtu().try_into()?;
        params.mac_addr = adapter.netdev.address();

        let mut queues = KVec::new();
        for (vector, entry) in (0..vectors).zip(&mut params.cnq_pbl_list) {
            // SAFETY: The queue ends up in this function's locals or in `Self`, and so is dropped
            // before the adapter is.
            let queue = unsafe { Cnq::new(adapter, vector, listener.clone()) }?;
            *entry = queue.params();
            queues.push(Arc::new(queue, GFP_KERNEL)?, GFP_KERNEL)?;
        }

        // SAFETY: `qed` is valid by the adapter's invariant. qed copies what `params` points to.
        let status = unsafe { call!(qed.rdma, rdma_init(qed.device, &mut *params)) };
        trace::command(adapter.device(), c"start", 0, status);
        if let Err(error) = to_result(status) {
            if ops::timed_out(error) {
                abandon(&*listener, queues, error);
            }
            return Err(error);
        }

        // INVARIANT: `rdma_init` has succeeded, and the caller stores the value in the adapter.
        let mut firmware = Self {
            qed,
            listener,
            recovery: adapter.recovery.clone(),
            interrupts: KVec::new(),
            queues,
            subscription,
        };
        firmware.interrupts = Interrupt::request_all(adapter, &firmware.queues)?;
        Ok(firmware)
    }
}

/// Leaks the memory of `queues`, which firmware may still write.
fn abandon(listener: &dyn Listener, queues: KVec<Arc<Cnq>>, error: Error) {
    listener.unconfirmed("RDMA function", error);
    for queue in &queues {
        keep_forever(queue.memory());
    }
}

impl Drop for Firmware {
    fn drop(&mut self) {
        // SAFETY: The firmware runs by the type invariant, and the adapter has waited for its users.
        let status = unsafe { call!(self.qed.rdma, rdma_stop(self.qed.context)) };
        // SAFETY: `qed` is valid by the adapter's invariant.
        unsafe { self.recovery.after_command() };
        trace::command(self.subscription.device(), c"stop", 0, status);
        self.interrupts.clear();
        if let Err(error) = to_result(status) {
            abandon(&*self.listener, mem::take(&mut self.queues), error);
        }
    }
}
