// SPDX-License-Identifier: GPL-2.0

//! The RDMA device, and the limits that it advertises.

use crate::{ah, context, counters, cq, domain, events::Events, flags, mr, mw, qp, srq};
use kernel::{fmt, page::PAGE_SIZE, prelude::*, sync::Arc};
use rdma::{
    device::{Attributes, DriverId},
    port::{self, Mtu},
};

pub(crate) type Device = rdma::Device<Qedr>;
pub(crate) type Caller<'a> = rdma::Caller<'a, Qedr>;

pub(crate) struct Qedr {
    pub(crate) events: Arc<Events>,
    /// The doorbells of kernel clients.
    pub(crate) window: Arc<qed::Window>,
    pub(crate) error_watch: Arc<cq::ErrorWatch>,
    pub(crate) xrcds: domain::XrcdNumbers,
    pub(crate) function: qed::Function,
}

impl Qedr {
    pub(crate) fn new(function: &qed::Function, events: Arc<Events>) -> Result<Self> {
        Ok(Self {
            error_watch: cq::ErrorWatch::new(function, events.clone())?,
            events,
            window: Arc::new(qed::Window::new(function)?, GFP_KERNEL)?,
            xrcds: domain::XrcdNumbers::new()?,
            function: function.clone(),
        })
    }

    pub(crate) fn limits(&self) -> &qed::Limits {
        self.function.limits()
    }

    /// Refuses a value that is above its limit, and logs both.
    pub(crate) fn check_limit<T: PartialOrd + fmt::Display>(
        &self,
        object: &str,
        field: &str,
        value: T,
        limit: T,
    ) -> Result {
        if value > limit {
            complain!(
                self.function.device(),
                BEYOND_LIMITS,
                "{object} has a {field} of at most {limit}, not {value}"
            );
            return Err(EINVAL);
        }
        Ok(())
    }

    /// The reads and atomic operations that a QP can have under way, in each direction.
    pub(crate) fn max_reads(&self) -> u8 {
        let limits = self.limits();
        let most = limits.max_reads_out.min(limits.max_reads_in);
        most.checked_ilog2().map_or(0, |log| 1 << log)
    }

    /// The most pages of a fast registration.
    pub(crate) fn max_fast_pages(&self) -> u32 {
        self.limits().max_mr / 8
    }

    pub(crate) fn mtu(&self) -> Option<Mtu> {
        Mtu::within(self.function.netdev().mtu())
    }
}

impl rdma::Driver for Qedr {
    type Module = crate::QedrRs;
    const ID: DriverId = DriverId::Qedr;
    const ABI_VERSION: u32 = hsi::abi::VERSION;
    const NAME: &'static str = "qedr";
    const DESCRIPTION: &'static str = "QLogic 579xx RoCE HCA";
    const COUNTERS: &'static [rdma::Counter<Self>] = counters::ALL;

    type Context = context::Context;
    type Mapping = context::Mapping;
    type Pd = domain::Pd;
    type Xrcd = domain::Xrcd;
    type Mr = mr::Mr;
    type Mw = mw::Mw;
    type Cq = cq::Cq;
    type Srq = srq::Srq;
    type Qp = qp::Qp;
    type Ah = ah::Ah;

    fn attributes(&self) -> Attributes {
        let limits = self.limits();
        let windows = flags::memory_windows.value();
        Attributes {
            fw_ver: u32::from_be_bytes(limits.firmware_version).into(),
            guid: limits.guid,
            vendor_id: limits.vendor_id,
            vendor_part_id: limits.vendor_part_id,
            hw_ver: limits.hardware_version,
            completion_vectors: self.events.vectors(),
            // A region that does not start on a page takes one more.
            max_mr_size: mr::MAX_BYTES.saturating_sub(qed::PAGE_SIZE as u64),
            page_size_cap: limits.page_sizes,
            max_qp: limits.max_qp,
            max_qp_wr: limits.max_wr,
            max_sge: limits.max_sge,
            max_cq: limits.max_cq,
            max_cqe: hsi::limits::max_cqe(PAGE_SIZE),
            max_mr: limits.max_mr,
            max_mw: if windows { limits.max_mr } else { 0 },
            max_pd: limits.max_pd,
            // Programs read this too, and can create none. Only QP1 has a use for them.
            max_ah: 0,
            max_qp_rd_atom: self.max_reads().into(),
            max_qp_init_rd_atom: self.max_reads().into(),
            max_srq: limits.max_srq,
            max_srq_wr: limits.max_srq_wr,
            max_srq_sge: limits.max_srq_sge,
            max_fast_reg_page_list_len: self.max_fast_pages(),
            local_ca_ack_delay: limits.ack_delay,
            // Firmware's reserved key.
            local_dma_lkey: Some(0),
            atomics: limits.atomics,
            xrc: true,
        }
    }

    fn port(&self) -> Result<port::Attributes> {
        let link = self.function.link()?;
        Ok(port::Attributes {
            // The core's port events follow the interface, so the state must too.
            up: self.function.netdev().is_up(),
            speed: link.speed,
            mtu: self.mtu(),
            max_message: link.max_message,
            gids: 128,
            virtual_lanes: 4,
        })
    }

    fn firmware_version(&self) -> impl fmt::Display {
        Version(self.limits().firmware_version)
    }

    fn model(&self) -> impl fmt::Display {
        Model(self.function.pci().device_id())
    }
}

struct Version([u8; 4]);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, revision, build] = self.0;
        write!(f, "{major}.{minor}.{revision}.{build}")
    }
}

struct Model(u16);

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FastLinQ QL{:x} RoCE", self.0)
    }
}
