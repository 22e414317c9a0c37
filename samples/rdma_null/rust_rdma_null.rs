// SPDX-License-Identifier: GPL-2.0

//! A RoCE device with two ports whose wires lead nowhere, on the [`rdma`] abstraction.
//!
//! Datagrams are sent and lost. Nothing arrives, and a send on a connection fails its QP. Programs
//! can create objects, address handles among them, but have no rings to post to.

#![forbid(unsafe_code)]

mod cq;
mod qp;

use kernel::{
    faux, fmt,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kernel_ext::{net, workqueue::OwnedQueue};
use rdma::{
    ah, device::Attributes, mmap, mr, pd, port, ucontext, Access, Caller, Counter, Device, Udata,
    Unsupported,
};

module! {
    type: NullModule,
    name: "rust_rdma_null",
    description: "RDMA driver sample without hardware",
    license: "GPL",
}

const MAX_DEPTH: u32 = 4096;

struct NullModule {
    // Dropped in this order.
    _registration: rdma::Registration<Null>,
    _parent: faux::Registration,
}

impl kernel::Module for NullModule {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let parent = faux::Registration::new(c"rust-rdma-null", None)?;
        let null = Null {
            work: Arc::new(OwnedQueue::new(c"rust_rdma_null")?, GFP_KERNEL)?,
            qps_created: Atomic::new(0),
            gids: [Atomic::new(0), Atomic::new(0)],
        };
        let bound = parent.as_ref().as_ref();
        Ok(Self {
            _registration: rdma::Registration::in_software(bound, Arc::new(null, GFP_KERNEL)?)?,
            _parent: parent,
        })
    }
}

struct Null {
    /// Runs the clients' completion handlers, which a verb may not call itself.
    work: Arc<OwnedQueue>,
    qps_created: Atomic<u32>,
    /// How many GIDs each port has.
    gids: [Atomic<u32>; 2],
}

impl Null {
    fn gids(&self, port_num: u32) -> &Atomic<u32> {
        &self.gids[usize::from(port_num == 2)]
    }
}

#[vtable]
impl rdma::Driver for Null {
    const ID: u32 = 0;
    const ABI_VERSION: u32 = 1;
    const NAME: &'static str = "null";
    const DESCRIPTION: &'static str = "RoCE device without a wire";
    const COUNTERS: &'static [Counter<Self>] = &[
        Counter {
            name: c"qps_created",
            read: |null, _| null.qps_created.load(Relaxed).into(),
        },
        Counter {
            name: c"gids",
            read: |null, port_num| null.gids(port_num).load(Relaxed).into(),
        },
    ];

    type Pd = Empty;
    type Ah = Empty;
    type Mr = Empty;
    type Cq = cq::Cq;
    type Qp = qp::Qp;
    type Context = Empty;
    type Mapping = Unsupported;
    type Xrcd = Unsupported;
    type Listener = Unsupported;
    type Mw = Unsupported;
    type Srq = Unsupported;

    fn netdevs(&self) -> impl Iterator<Item = &net::Device> {
        [net::Device::loopback(); 2].into_iter()
    }

    fn attributes(&self) -> Attributes {
        Attributes {
            protocol: port::Protocol::RoceV2,
            guid: *b"\x02null\0\0\x01",
            num_comp_vectors: 1,
            max_qp: 1 << 16,
            max_qp_wr: MAX_DEPTH,
            max_sge: 4,
            max_cq: 1 << 16,
            max_cqe: 1 << 20,
            max_pd: 1 << 16,
            max_ah: 1 << 16,
            local_dma_lkey: Some(0),
            ..Default::default()
        }
    }

    fn port(&self, _: u32) -> Result<port::Attributes> {
        let netdev = net::Device::loopback();
        Ok(port::Attributes {
            up: netdev.is_up(),
            speed: 0,
            mtu: port::Mtu::within(netdev.mtu()),
            max_message: 1 << 30,
            gids: 16,
            virtual_lanes: 1,
        })
    }

    fn add_gid(&self, gid: &port::Gid) -> Result {
        self.gids(gid.port_num).add(1, Relaxed);
        Ok(())
    }

    fn del_gid(&self, port_num: u32, _: u16) {
        self.gids(port_num).fetch_sub(1, Relaxed);
    }

    fn firmware_version(&self) -> impl fmt::Display {
        "none"
    }

    fn model(&self) -> impl fmt::Display {
        "null"
    }
}

/// An object of which the device need not remember anything.
struct Empty;

impl pd::Operations<Null> for Empty {
    fn create(_: &Device<Null>, _: Option<Caller<'_, Null>>) -> Result<Self> {
        Ok(Self)
    }
}

#[vtable]
impl ucontext::Operations<Null> for Empty {
    fn create(_: &Device<Null>, _: mmap::Table<'_, Null>, _: Udata<'_>) -> Result<Self> {
        Ok(Self)
    }
}

#[vtable]
impl ah::Operations<Null> for Empty {
    fn create(_: &Device<Null>, _: &Self, _: ah::Address) -> Result<Self> {
        Ok(Self)
    }

    /// A provider that builds its own packets needs the peer's MAC address, and the port.
    fn create_user(
        _: &Device<Null>,
        _: &Self,
        address: ah::Address,
        caller: Caller<'_, Null>,
    ) -> Result<Self> {
        let [a, b, c, d, e, f] = address.destination_mac;
        caller
            .udata
            .respond([a, b, c, d, e, f, address.port_num as u8, 0])?;
        Ok(Self)
    }
}

#[vtable]
impl mr::Operations<Null> for Empty {
    fn get_dma_mr(_: &Device<Null>, _: &Self, _: Access) -> Result<Self> {
        Ok(Self)
    }

    fn lkey(&self) -> u32 {
        0
    }

    fn rkey(&self) -> u32 {
        1
    }
}
