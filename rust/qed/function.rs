// SPDX-License-Identifier: GPL-2.0

//! The handle to an adapter whose RDMA firmware runs.

use crate::{
    dev::QedDev,
    event::Callbacks,
    iwarp::{event::RequestId, requests::Requests},
    leaked_ids::LeakedIds,
    ops::Qed,
    quirks::{icids::Icids, id_limits::IdLimits},
};
use kernel::{
    device, pci,
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed, new_mutex, Arc, Mutex},
    time::Delta,
};
use kernel_ext::{net, rundown::Hold};

/// What qed says that the adapter is and can do.
#[derive(Clone, Copy)]
#[allow(missing_docs)] // The fields are those of `struct ib_device_attr`.
pub struct DeviceAttr {
    pub vendor_id: u32,
    pub vendor_part_id: u32,
    pub hw_ver: u32,
    /// Major, minor, revision and build.
    pub fw_ver: [u8; 4],
    /// In wire order.
    pub guid: [u8; 8],
    pub max_qp: u32,
    pub max_wr: u32,
    pub max_sge: u32,
    pub max_inline: u32,
    /// Reads and atomic operations that a requester can have outstanding.
    pub max_qp_init_rd_atom: u8,
    /// Reads and atomic operations that a responder can serve at once.
    pub max_qp_rd_atom: u8,
    pub max_cq: u32,
    pub max_mr: u32,
    pub max_pd: u32,
    pub max_ah: u32,
    pub max_srq: u32,
    pub max_srq_wr: u32,
    pub max_srq_sge: u32,
    pub page_size_cap: u64,
    pub local_ca_ack_delay: u8,
    /// Whether programs may push work requests through their doorbell window.
    pub user_dpm_enabled: bool,
    /// Whether it runs RoCE, and the path to host memory completes 64-bit PCIe AtomicOps.
    pub atomics: bool,
}

/// The state of the port.
pub struct PortAttr {
    /// The speed, in Mbit/s.
    pub speed: u32,
    /// The longest message, in bytes.
    pub max_message: u32,
}

/// What the port's MAC has counted in one direction: Ethernet and RDMA, of all its PCI functions.
#[allow(missing_docs)]
pub struct MacCounters {
    pub bytes: u64,
    pub unicast_packets: u64,
    pub multicast_packets: u64,
    pub broadcast_packets: u64,
}

#[pin_data]
struct FunctionInner {
    dev: Arc<QedDev>,
    limits: DeviceAttr,
    listener: Arc<dyn Callbacks>,
    /// For iWARP.
    requests: Option<Arc<Requests>>,
    /// The interface's MTU when the firmware was started.
    start_mtu: u32,
    leaked_ids: LeakedIds,
    #[pin]
    id_limits: IdLimits,
    #[pin]
    icids: Icids,
    /// Serialises `rdma_query_port`, which answers in a buffer of qed's.
    #[pin]
    port: Mutex<()>,
    /// Serialises what changes LL2 connections and filters, for which qed has no lock.
    #[pin]
    ll2: Mutex<()>,
    // Dropped last.
    hold: Hold,
}

/// A counted reference to a running adapter. Its removal waits for all of them.
///
/// # Invariants
///
/// The RDMA firmware of `dev` runs: `hold` keeps it from being stopped. `requests` are its own.
#[derive(Clone)]
pub struct Function(Arc<FunctionInner>);

impl Function {
    /// # Safety
    ///
    /// The firmware of `dev` must run, and its removal must wait, until `hold` has been dropped. It
    /// must have `requests` of its own if it is iWARP's, and none otherwise.
    pub(crate) unsafe fn new(
        dev: &Arc<QedDev>,
        hold: Hold,
        listener: Arc<dyn Callbacks>,
        requests: Option<Arc<Requests>>,
        start_mtu: u32,
    ) -> Result<Self> {
        let qed = dev.qed;
        // SAFETY: The firmware runs, and qed does not change the answer until it stops.
        let device = unsafe { call!(qed.rdma, rdma_query_device(qed.context)).as_ref() };
        let device = device.ok_or(ENODEV)?;
        // SAFETY: `dev` keeps its `pci_dev` valid.
        let atomics =
            unsafe { raw::pci_enable_atomic_ops_to_root(dev.pdev(), raw::QEDR_RS_ATOMIC_COMP64) };

        let limits = DeviceAttr {
            vendor_id: device.vendor_id,
            vendor_part_id: device.vendor_part_id,
            hw_ver: device.hw_ver,
            fw_ver: (device.fw_ver as u32).to_be_bytes(),
            guid: device.node_guid.to_ne_bytes(),
            max_qp: device.max_qp,
            max_wr: device.max_wqe,
            max_sge: device.max_sge.into(),
            max_inline: device.max_inline.into(),
            max_qp_init_rd_atom: device.max_qp_req_rd_atomic_resc,
            max_qp_rd_atom: device.max_qp_resp_rd_atomic_resc,
            max_cq: device.max_cq,
            max_mr: device.max_mr,
            max_pd: device.max_pd,
            max_ah: device.max_ah,
            max_srq: device.max_srq,
            max_srq_wr: device.max_srq_wr.into(),
            max_srq_sge: device.max_srq_sge.into(),
            page_size_cap: device.page_size_caps,
            local_ca_ack_delay: device.dev_ack_delay,
            user_dpm_enabled: dev.user_dpm_enabled,
            atomics: atomics == 0 && !dev.is_iwarp(),
        };
        let leaked_ids = LeakedIds::new()?;
        // SAFETY: `hold` is dropped after it.
        let icids = unsafe { Icids::new(qed) }?;
        let inner = pin_init!(FunctionInner {
            dev: dev.clone(),
            limits,
            listener,
            requests,
            start_mtu,
            leaked_ids,
            id_limits <- IdLimits::new(),
            icids <- icids,
            port <- new_mutex!(()),
            ll2 <- new_mutex!(()),
            hold,
        });
        // INVARIANT: By the safety requirements.
        Arc::pin_init(inner, GFP_KERNEL).map(Self)
    }

    /// Valid as long as `self` is, by the type invariant.
    #[inline]
    pub(crate) fn qed(&self) -> Qed {
        self.0.dev.qed
    }

    pub(crate) fn dev(&self) -> &QedDev {
        &self.0.dev
    }

    pub(crate) fn listener(&self) -> &Arc<dyn Callbacks> {
        &self.0.listener
    }

    /// Fails unless the function runs iWARP.
    pub(crate) fn requests(&self) -> Result<&Requests> {
        self.0.requests.as_deref().ok_or(EOPNOTSUPP)
    }

    pub(crate) fn ll2_lock(&self) -> &Mutex<()> {
        &self.0.ll2
    }

    pub(crate) fn leaked_ids(&self) -> &LeakedIds {
        &self.0.leaked_ids
    }

    pub(crate) fn id_limits(&self) -> &IdLimits {
        &self.0.id_limits
    }

    pub(crate) fn icids(&self) -> &Icids {
        &self.0.icids
    }

    /// See [`QedDev::ramrod_result`].
    #[inline]
    pub(crate) fn ramrod_result(&self, name: &CStr, id: impl Into<u32>, status: c_int) -> Result {
        self.0.dev.ramrod_result(name, id, status)
    }

    /// How many commands have failed or timed out, or were refused by qed.
    pub fn failed_commands(&self) -> u64 {
        self.0.dev.failed_ramrods.load(Relaxed)
    }

    /// The PCI function.
    pub fn pci(&self) -> &ARef<pci::Device> {
        &self.0.dev.pci
    }

    /// The PCI function, for DMA and messages.
    pub fn device(&self) -> &device::Device<device::Bound> {
        self.0.dev.device()
    }

    /// qede's interface.
    pub fn netdev(&self) -> &net::Device {
        self.0.dev.netdev()
    }

    /// Whether it runs iWARP, and not RoCE.
    pub fn is_iwarp(&self) -> bool {
        self.0.requests.is_some()
    }

    /// The largest payload of its frames. On iWARP, qed's buffers keep the size that they started with.
    pub fn mtu(&self) -> u32 {
        let now = self.netdev().mtu();
        if self.is_iwarp() {
            now.min(self.0.start_mtu)
        } else {
            now
        }
    }

    /// Refuses a request for an iWARP connection, or fails with `ECONNRESET` if that has been answered.
    pub fn reject(&self, request: RequestId, private_data: &[u8]) -> Result {
        // SAFETY: By the type invariant.
        unsafe { self.requests()?.reject(self.dev(), request, private_data) }
    }

    /// Refuses the requests that [`Callbacks::request`] did not want, and those that have waited for
    /// `patience`. Returns whether any still waits.
    pub fn reject_overdue(&self, patience: Delta) -> bool {
        self.requests().is_ok_and(|requests| {
            // SAFETY: By the type invariant.
            unsafe { requests.reject_overdue(self.dev(), patience) };
            !requests.is_empty()
        })
    }

    /// What the adapter is and can do.
    #[inline]
    pub fn limits(&self) -> &DeviceAttr {
        &self.0.limits
    }

    /// Whether a firmware recovery has begun. If so, the adapter no longer reaches memory. It sleeps.
    pub fn is_recovering(&self) -> bool {
        self.dev().is_recovering()
    }

    /// What the port has sent, and what it has received, since its interface was last brought up. It sleeps.
    pub fn mac_counters(&self) -> Result<[MacCounters; 2]> {
        let mut stats = KBox::new(raw::qed_eth_stats::default(), GFP_KERNEL)?;
        // SAFETY: `qed` is valid by the type invariant.
        unsafe { raw::qedr_rs_qed_get_stats(self.qed().device, &mut *stats) };
        // qed gives zeros then.
        if self.is_recovering() {
            return Err(ENODEV);
        }
        let stats = &stats.common;
        Ok([
            MacCounters {
                bytes: stats.tx_mac_bytes,
                unicast_packets: stats.tx_mac_uc_packets,
                multicast_packets: stats.tx_mac_mc_packets,
                broadcast_packets: stats.tx_mac_bc_packets,
            },
            MacCounters {
                bytes: stats.rx_mac_bytes,
                unicast_packets: stats.rx_mac_uc_packets,
                multicast_packets: stats.rx_mac_mc_packets,
                broadcast_packets: stats.rx_mac_bc_packets,
            },
        ])
    }

    /// The port's present state. It sleeps.
    pub fn query_port(&self) -> Result<PortAttr> {
        let qed = self.qed();
        let _guard = self.0.port.lock();
        // SAFETY: The firmware runs by the type invariant, and the guard keeps the buffer ours.
        let port = unsafe { call!(qed.rdma, rdma_query_port(qed.context)).as_ref() };
        let port = port.ok_or(ENODEV)?;
        Ok(PortAttr {
            speed: port.link_speed.try_into().unwrap_or(0),
            max_message: port.max_msg_size.try_into()?,
        })
    }
}
