// SPDX-License-Identifier: GPL-2.0

//! An adapter between qede's `add` and `remove`, and starting and stopping its RDMA firmware.

use crate::{
    cnq::{Cnq, Interrupt},
    dev::QedDev,
    event::Callbacks,
    function::Function,
    iwarp::requests::Requests,
    quirks::{self, iwarp_stop, late_events::EventContext},
    trace,
};
use core::{mem, ptr};
use kernel::{device, error::to_result, prelude::*, sync::Arc};
use kernel_ext::{leak::keep_forever, net::MacAddress, rundown::Rundown};

/// An adapter that qede offers to a [`Driver`](crate::Driver).
///
/// It is only lent, so that a driver cannot exchange two, whose lives end at different times.
pub struct Adapter<'a>(&'a mut OwnedAdapter);

impl Adapter<'_> {
    /// The PCI function, for messages.
    pub fn device(&self) -> &device::Device<device::Bound> {
        self.0.dev.device()
    }

    /// Whether the adapter is set up for iWARP, and not for RoCE.
    pub fn is_iwarp(&self) -> bool {
        self.0.dev.is_iwarp()
    }

    /// The number of completion vectors.
    pub fn vectors(&self) -> u8 {
        let qed = self.0.dev.qed;
        // SAFETY: `qed` is valid by the invariant of `dev`.
        let count = unsafe { call!(qed.rdma, rdma_get_min_cnq_msix(qed.device)) };
        count.clamp(0, Firmware::MAX_VECTORS) as u8
    }

    /// Starts the RDMA firmware, unless that runs. It stops when the adapter is removed.
    ///
    /// An adapter with two engines runs iWARP only if devlink's `iwarp_cmt` is set. If not, the error is
    /// `EPERM`.
    pub fn start(&mut self, listener: Arc<dyn Callbacks>) -> Result<Function> {
        if self.vectors() == 0 {
            return Err(ENODEV);
        }
        if self.0.firmware.is_some() {
            return Err(EBUSY);
        }
        let firmware = Firmware::start(&self.0.dev, self.vectors(), listener.clone())?;
        let Firmware { requests, mtu, .. } = self.0.firmware.insert(firmware);
        // SAFETY: The firmware runs until `users` has been dropped, and these are its requests.
        unsafe {
            Function::new(
                &self.0.dev,
                self.0.users.hold(),
                listener,
                requests.clone(),
                *mtu,
            )
        }
    }
}

pub(crate) struct OwnedAdapter {
    // Dropped first: waits for the users of the firmware.
    users: Rundown,
    firmware: Option<Firmware>,
    dev: Arc<QedDev>,
}

impl OwnedAdapter {
    /// # Safety
    ///
    /// The arguments must be those of qede's `add` callback. The result must be dropped before that
    /// callback fails or the matching `remove` returns.
    pub(crate) unsafe fn new(
        cdev: *mut raw::qed_dev,
        pdev: *mut raw::pci_dev,
        netdev: *mut raw::net_device,
    ) -> Result<Self> {
        // SAFETY: The arguments are qede's by the safety requirements. The result is dropped with
        // `Self`, and its clones with `firmware` and with the `Function`s that `users` waits for.
        let dev = unsafe { QedDev::new(cdev, pdev, netdev) }?;
        Ok(Self {
            users: Rundown::new()?,
            firmware: None,
            dev,
        })
    }

    pub(crate) fn lend(&mut self) -> Adapter<'_> {
        Adapter(self)
    }

    pub(crate) fn device(&self) -> &device::Device<device::Bound> {
        self.dev.device()
    }

    pub(crate) fn is_recovering(&self) -> bool {
        self.dev.is_recovering()
    }

    /// Whether iWARP runs with an Ethernet address that the interface no longer has. qed takes that only
    /// at the start, and drops each SYN to another, even those for the host's own TCP.
    pub(crate) fn needs_restart(&self) -> bool {
        let is_stale = |it: &Firmware| it.address != self.dev.netdev().address();
        self.dev.is_iwarp() && self.firmware.as_ref().is_some_and(is_stale)
    }

    /// Waits for the firmware's users and stops it, so that it can be started again.
    pub(crate) fn stop(&mut self) -> Result {
        self.users = Rundown::new()?;
        self.firmware = None;
        Ok(())
    }
}

/// Steers all frames of an adapter with two engines to the one that runs iWARP.
struct EngineAffinity(Arc<QedDev>);

impl EngineAffinity {
    fn new(dev: &Arc<QedDev>) -> Result<Self> {
        let qed = dev.qed;
        // SAFETY: `qed` is valid by the invariant of `dev`.
        to_result(unsafe { call!(qed.rdma, iwarp_set_engine_affin(qed.device, false)) })
            .map_err(|error| if error == EINVAL { EPERM } else { error })?;
        Ok(Self(dev.clone()))
    }
}

impl Drop for EngineAffinity {
    fn drop(&mut self) {
        let qed = self.0.qed;
        // SAFETY: `qed` is valid by the invariant of the device.
        unsafe { call!(qed.rdma, iwarp_set_engine_affin(qed.device, true)) };
    }
}

/// Running RDMA firmware.
///
/// # Invariants
///
/// `rdma_init` has succeeded on `dev`, and the value is a field of its [`OwnedAdapter`].
struct Firmware {
    dev: Arc<QedDev>,
    listener: Arc<dyn Callbacks>,
    /// What it was started with.
    address: MacAddress,
    mtu: u32,
    requests: Option<Arc<Requests>>,
    // Dropped in this order.
    interrupts: KVec<Interrupt>,
    cnqs: KVec<Arc<Cnq>>,
    _events: EventContext,
    _affinity: Option<EngineAffinity>,
}

impl Firmware {
    /// The length of `cnq_pbl_list`.
    const MAX_VECTORS: c_int = 128;

    fn start(dev: &Arc<QedDev>, vectors: u8, listener: Arc<dyn Callbacks>) -> Result<Self> {
        let qed = dev.qed;
        // SAFETY: qede offers an adapter to one driver at a time, and the `Adapter` has no `Firmware`.
        unsafe { iwarp_stop::prepare_start(dev) }?;
        let is_iwarp = dev.is_iwarp();
        let affinity = (is_iwarp && dev.num_hwfns > 1)
            .then(|| EngineAffinity::new(dev))
            .transpose()?;
        let requests = is_iwarp
            .then(|| Requests::new(dev, listener.clone()))
            .transpose()?;
        let (address, mtu) = (dev.netdev().address(), dev.netdev().mtu());
        let events = EventContext::new(dev, listener.clone())?;
        let mut callbacks = events.callbacks();
        let mut params = KBox::new(raw::qed_rdma_start_in_params::default(), GFP_KERNEL)?;
        params.events = ptr::from_mut(&mut callbacks);
        params.desired_cnq = vectors;
        params.cq_mode = raw::QED_RDMA_CQ_MODE_32_BITS;
        params.max_mtu = mtu.try_into()?;
        params.mac_addr = address;

        let mut cnqs = KVec::new();
        for (vector, entry) in (0..vectors).zip(&mut params.cnq_pbl_list) {
            // SAFETY: The queue ends up in this function's locals or in `Self`, and so is dropped
            // before `dev` is.
            let cnq = unsafe { Cnq::new(dev, vector, listener.clone()) }?;
            *entry = cnq.params();
            cnqs.push(Arc::new(cnq, GFP_KERNEL)?, GFP_KERNEL)?;
        }

        // SAFETY: `qed` is valid by the invariant of `dev`. qed copies what `params` points to.
        let status = unsafe { call!(qed.rdma, rdma_init(qed.device, &mut *params)) };
        trace::command(dev.device(), c"start", 0, status);
        if let Err(error) = to_result(status) {
            if quirks::timed_out(error) {
                leak_cnqs(&*listener, cnqs, error);
            }
            return Err(error);
        }

        // INVARIANT: `rdma_init` has succeeded, and the caller stores the value in the adapter.
        let mut firmware = Self {
            dev: dev.clone(),
            listener,
            address,
            mtu,
            requests,
            interrupts: KVec::new(),
            cnqs,
            _events: events,
            _affinity: affinity,
        };
        firmware.interrupts = Interrupt::request_all(dev, &firmware.cnqs)?;
        Ok(firmware)
    }
}

/// Leaks the memory of `cnqs`, which firmware may still write.
fn leak_cnqs(listener: &dyn Callbacks, cnqs: KVec<Arc<Cnq>>, error: Error) {
    listener.leaked("RDMA function", error);
    for cnq in &cnqs {
        keep_forever(cnq.memory());
    }
}

impl Drop for Firmware {
    fn drop(&mut self) {
        // SAFETY: The firmware runs by the type invariant, and the adapter has waited for its
        // users.
        let status = unsafe { iwarp_stop::stop(&self.dev, self.requests.as_deref()) };
        let result = self.dev.ramrod_result(c"stop", 0u32, status);
        self.interrupts.clear();
        if let Err(error) = result {
            leak_cnqs(&*self.listener, mem::take(&mut self.cnqs), error);
        }
    }
}
