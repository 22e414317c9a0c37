// SPDX-License-Identifier: GPL-2.0

//! The handle to an adapter whose RDMA firmware runs.

use crate::{
    ops::Qed, qp::Numbers, recovery::Recovery, supply::Supplies, taint::Tainted, trace, Adapter,
    Listener,
};
use core::ptr;
use kernel::{
    device,
    error::to_result,
    pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        new_mutex, Arc, Mutex,
    },
};
use kernel_ext::{net, rundown::Hold};

/// What qed says that the adapter is and can do.
#[derive(Clone, Copy)]
#[allow(missing_docs)] // The fields are those of `struct ib_device_attr`.
pub struct Limits {
    pub vendor_id: u32,
    pub vendor_part_id: u32,
    pub hardware_version: u32,
    /// Major, minor, revision and build.
    pub firmware_version: [u8; 4],
    /// In wire order.
    pub guid: [u8; 8],
    pub max_qp: u32,
    pub max_wr: u32,
    pub max_sge: u32,
    pub max_inline: u32,
    /// Reads and atomic operations that a requester can have outstanding.
    pub max_reads_out: u8,
    /// Reads and atomic operations that a responder can serve at once.
    pub max_reads_in: u8,
    pub max_cq: u32,
    pub max_mr: u32,
    pub max_pd: u32,
    pub max_ah: u32,
    pub max_srq: u32,
    pub max_srq_wr: u32,
    pub max_srq_sge: u32,
    pub page_sizes: u64,
    pub ack_delay: u8,
    /// Whether programs may push work requests through their doorbell window.
    pub direct_push: bool,
    /// Whether the path to host memory completes 64-bit PCIe AtomicOps.
    pub atomics: bool,
}

/// The state of the port.
pub struct Link {
    /// The speed, in Mbit/s.
    pub speed: u32,
    /// The longest message, in bytes.
    pub max_message: u32,
}

#[pin_data]
struct Shared {
    qed: Qed,
    pci: ARef<pci::Device>,
    netdev: &'static net::Device,
    limits: Limits,
    listener: Arc<dyn Listener>,
    recovery: Arc<Recovery>,
    tainted: Tainted,
    failed_commands: Atomic<u64>,
    #[pin]
    supplies: Supplies,
    #[pin]
    numbers: Numbers,
    /// Serialises `rdma_query_port`, which answers in a buffer of qed's.
    #[pin]
    port: Mutex<()>,
    // Dropped last.
    hold: Hold,
}

/// A counted reference to a running adapter. Its removal waits for all of them.
///
/// # Invariants
///
/// `hold` keeps the [`Adapter`] from being dropped, so its invariants hold, and its firmware runs.
#[derive(Clone)]
pub struct Function(Arc<Shared>);

impl Function {
    /// # Safety
    ///
    /// The firmware of `adapter` must run, and `adapter` must live, until `hold` has been dropped.
    pub(crate) unsafe fn new(
        adapter: &Adapter,
        hold: Hold,
        listener: Arc<dyn Listener>,
    ) -> Result<Self> {
        let qed = adapter.qed;
        // SAFETY: The firmware runs, and qed does not change the answer until it stops.
        let device = unsafe { call!(qed.rdma, rdma_query_device(qed.context)).as_ref() };
        let device = device.ok_or(ENODEV)?;
        let pci = ptr::from_ref::<pci::Device>(&adapter.pci).cast_mut().cast();
        // SAFETY: `pci::Device` is a transparent wrapper of a valid `pci_dev`.
        let atomics =
            unsafe { raw::pci_enable_atomic_ops_to_root(pci, raw::QEDR_RS_ATOMIC_COMP64) };

        let limits = Limits {
            vendor_id: device.vendor_id,
            vendor_part_id: device.vendor_part_id,
            hardware_version: device.hw_ver,
            firmware_version: (device.fw_ver as u32).to_be_bytes(),
            guid: device.node_guid.to_ne_bytes(),
            max_qp: device.max_qp,
            max_wr: device.max_wqe,
            max_sge: device.max_sge.into(),
            max_inline: device.max_inline.into(),
            max_reads_out: device.max_qp_req_rd_atomic_resc,
            max_reads_in: device.max_qp_resp_rd_atomic_resc,
            max_cq: device.max_cq,
            max_mr: device.max_mr,
            max_pd: device.max_pd,
            max_ah: device.max_ah,
            max_srq: device.max_srq,
            max_srq_wr: device.max_srq_wr.into(),
            max_srq_sge: device.max_srq_sge.into(),
            page_sizes: device.page_size_caps,
            ack_delay: device.dev_ack_delay,
            direct_push: adapter.info.user_dpm_enabled != 0,
            atomics: atomics == 0,
        };
        let tainted = Tainted::new()?;
        // SAFETY: `hold` is dropped after it.
        let numbers = unsafe { Numbers::new(qed) }?;
        let shared = pin_init!(Shared {
            qed,
            pci: adapter.pci.clone(),
            netdev: adapter.netdev,
            limits,
            listener,
            recovery: adapter.recovery.clone(),
            tainted,
            failed_commands: Atomic::new(0),
            supplies <- Supplies::new(),
            numbers <- numbers,
            port <- new_mutex!(()),
            hold,
        });
        // INVARIANT: By the safety requirements.
        Arc::pin_init(shared, GFP_KERNEL).map(Self)
    }

    /// Valid as long as `self` is, by the type invariant.
    #[inline]
    pub(crate) fn qed(&self) -> Qed {
        self.0.qed
    }

    pub(crate) fn listener(&self) -> &dyn Listener {
        &*self.0.listener
    }

    pub(crate) fn tainted(&self) -> &Tainted {
        &self.0.tainted
    }

    pub(crate) fn supplies(&self) -> &Supplies {
        &self.0.supplies
    }

    pub(crate) fn numbers(&self) -> &Numbers {
        &self.0.numbers
    }

    /// Traces a call of qed's that sends a `command` about `object`, and counts it if it failed.
    ///
    /// A success counts only after this: see [`crate::recovery`].
    #[inline]
    pub(crate) fn record(&self, command: &CStr, object: impl Into<u32>, status: c_int) -> Result {
        // SAFETY: `qed` is valid by the type invariant.
        unsafe { self.0.recovery.after_command() };
        trace::command(self.device(), command, object.into(), status);
        to_result(status).inspect_err(|_| self.0.failed_commands.add(1, Relaxed))
    }

    /// How many commands have failed or timed out, or were refused by qed.
    pub fn failed_commands(&self) -> u64 {
        self.0.failed_commands.load(Relaxed)
    }

    /// The PCI function.
    pub fn pci(&self) -> &ARef<pci::Device> {
        &self.0.pci
    }

    /// The PCI function, for DMA and messages.
    pub fn device(&self) -> &device::Device<device::Bound> {
        let device: &device::Device = (*self.0.pci).as_ref();
        // SAFETY: qede is bound by the type invariant.
        unsafe { device.as_bound() }
    }

    /// qede's interface.
    pub fn netdev(&self) -> &net::Device {
        self.0.netdev
    }

    /// What the adapter is and can do.
    #[inline]
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The port's present state. It sleeps.
    pub fn link(&self) -> Result<Link> {
        let qed = self.qed();
        let _guard = self.0.port.lock();
        // SAFETY: The firmware runs by the type invariant, and the guard keeps the buffer ours.
        let port = unsafe { call!(qed.rdma, rdma_query_port(qed.context)).as_ref() };
        let port = port.ok_or(ENODEV)?;
        Ok(Link {
            speed: port.link_speed.try_into().unwrap_or(0),
            max_message: port.max_msg_size.try_into()?,
        })
    }
}
