// SPDX-License-Identifier: GPL-2.0

//! A RoCE device for kernel clients whose wire leads nowhere, on the [`rdma`] abstraction.
//!
//! Datagrams are sent and lost. Nothing arrives, and a send on a connection fails its QP.

#![forbid(unsafe_code)]

mod cq;
mod qp;

use kernel::{
    dma::DmaAddress,
    faux, fmt,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kernel_ext::{net, workqueue::OwnedQueue};
use rdma::{
    ah,
    device::{Attributes, DriverId},
    mr, pd, port, Caller, Counter, Device, Unsupported,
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
        };
        let (bound, netdev) = (parent.as_ref().as_ref(), net::Device::loopback());
        Ok(Self {
            _registration: rdma::Registration::in_software(
                bound,
                netdev,
                Arc::new(null, GFP_KERNEL)?,
            )?,
            _parent: parent,
        })
    }
}

struct Null {
    /// Runs the clients' completion handlers, which a verb may not call itself.
    work: Arc<OwnedQueue>,
    qps_created: Atomic<u32>,
}

impl rdma::Driver for Null {
    type Module = NullModule;
    const ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;
    const NAME: &'static str = "null";
    const DESCRIPTION: &'static str = "RoCE device without a wire";
    const COUNTERS: &'static [Counter<Self>] = &[Counter {
        name: c"qps_created",
        read: |null| null.qps_created.load(Relaxed).into(),
    }];

    type Pd = Empty;
    type Ah = Empty;
    type Mr = Empty;
    type Cq = cq::Cq;
    type Qp = qp::Qp;
    type Context = Unsupported;
    type Mapping = Unsupported;
    type Xrcd = Unsupported;
    type Mw = Unsupported;
    type Srq = Unsupported;

    fn attributes(&self) -> Attributes {
        Attributes {
            guid: *b"\x02null\0\0\x01",
            completion_vectors: 1,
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

    fn port(&self) -> Result<port::Attributes> {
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

impl ah::Operations<Null> for Empty {
    fn create(_: &Device<Null>, _: ah::Address) -> Result<Self> {
        Ok(Self)
    }
}

impl mr::Operations<Null> for Empty {
    fn create(_: &Device<Null>, _: &Self, kind: mr::Kind) -> Result<Self> {
        matches!(kind, mr::Kind::Dma(_))
            .then_some(Self)
            .ok_or(EOPNOTSUPP)
    }

    fn key(&self) -> u32 {
        0
    }

    fn set_page(&self, _: usize, _: DmaAddress) -> Result {
        Err(EINVAL)
    }

    fn prepare_to_drop(&mut self) -> Result {
        Ok(())
    }
}
