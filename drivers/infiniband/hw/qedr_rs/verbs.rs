// SPDX-License-Identifier: GPL-2.0

//! The device as the RDMA core sees it: the types of its objects, and the limits that it advertises.

use crate::{ah, cm, context, cq, device::Qedr, domain, mr, mw, params, qp, srq, xrcd_ids};
use kernel::{fmt, page::PAGE_SIZE, prelude::*};
use kernel_ext::net;
use rdma::{device::Attributes, port, Counter, Traffic};

macro_rules! counter {
    ($name:ident) => {
        Counter {
            name: kernel::c_str!(stringify!($name)),
            read: |device, _| device.services.counters.$name.get(),
        }
    };
}

#[vtable]
impl rdma::Driver for Qedr {
    const ID: u32 = hsi::abi::DRIVER_ID;
    const ABI_VERSION: u32 = hsi::abi::VERSION;
    const NAME: &'static str = "qedr";
    const DESCRIPTION: &'static str = "QLogic 579xx RoCE HCA";
    const COUNTERS: &'static [Counter<Self>] = &[
        counter!(cq_overruns),
        counter!(cq_failures),
        counter!(qp_failures),
        counter!(stale_events),
        counter!(stale_completions),
        counter!(abandoned_objects),
        counter!(bad_datagrams),
        Counter {
            name: c"command_failures",
            read: |device, _| device.function.failed_commands(),
        },
    ];

    type Context = context::Context;
    type Mapping = context::Mapping;
    type Pd = domain::Pd;
    type Xrcd = xrcd_ids::Xrcd;
    type Mr = mr::Mr;
    type Mw = mw::Mw;
    type Cq = cq::Cq;
    type Srq = srq::Srq;
    type Qp = qp::Qp;
    type Ah = ah::Ah;
    type Listener = cm::Listener;

    fn attributes(&self) -> Attributes {
        let limits = self.limits();
        let windows = params::memory_windows.value();
        Attributes {
            protocol: match self.protocol {
                hsi::Protocol::Roce => port::Protocol::Roce,
                hsi::Protocol::Iwarp => port::Protocol::Iwarp,
            },
            fw_ver: u32::from_be_bytes(limits.fw_ver).into(),
            guid: limits.guid,
            vendor_id: limits.vendor_id,
            vendor_part_id: limits.vendor_part_id,
            hw_ver: limits.hw_ver,
            num_comp_vectors: self.events.vectors().into(),
            // A region that does not start on a page takes one more.
            max_mr_size: mr::MAX_BYTES.saturating_sub(qed::PAGE_SIZE as u64),
            page_size_cap: limits.page_size_cap,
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
            max_qp_rd_atom: self.max_rd_atomic().into(),
            max_qp_init_rd_atom: self.max_rd_atomic().into(),
            max_srq: limits.max_srq,
            max_srq_wr: limits.max_srq_wr,
            max_srq_sge: limits.max_srq_sge,
            max_fast_reg_page_list_len: self.max_fast_pages(),
            local_ca_ack_delay: limits.local_ca_ack_delay,
            // Firmware's reserved key.
            local_dma_lkey: Some(0),
            atomics: limits.atomics,
            xrc: self.is_roce(),
        }
    }

    fn port(&self, _: u32) -> Result<port::Attributes> {
        let link = self.function.query_port()?;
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

    fn netdevs(&self) -> impl Iterator<Item = &net::Device> {
        core::iter::once(self.function.netdev())
    }

    fn traffic(&self, _: u32) -> Result<[Traffic; 2]> {
        Ok(self.function.mac_counters()?.map(|mac| Traffic {
            bytes: mac.bytes,
            unicast_packets: mac.unicast_packets,
            multicast_packets: mac.multicast_packets.wrapping_add(mac.broadcast_packets),
        }))
    }

    fn firmware_version(&self) -> impl fmt::Display {
        Version(self.limits().fw_ver)
    }

    fn model(&self) -> impl fmt::Display {
        Model(self.function.pci().device_id(), self.protocol)
    }
}

struct Version([u8; 4]);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, revision, build] = self.0;
        write!(f, "{major}.{minor}.{revision}.{build}")
    }
}

struct Model(u16, hsi::Protocol);

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FastLinQ QL{:x} {}", self.0, self.1.name())
    }
}
