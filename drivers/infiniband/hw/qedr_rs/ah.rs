// SPDX-License-Identifier: GPL-2.0

//! Address handles. Only QP1 has a use for them, and firmware knows nothing of them.

use crate::{
    device::{Device, Qedr},
    domain::Pd,
};
use kernel::prelude::*;
use qed::ll2::RoceMode;
use rdma::ah::{Address, Network};

pub(crate) struct Ah(pub(crate) Address);

#[vtable]
impl rdma::ah::Operations<Qedr> for Ah {
    fn create(_: &Device, _: &Pd, address: Address) -> Result<Self> {
        Ok(Self(address))
    }
}

pub(crate) fn encapsulation(address: &Address) -> RoceMode {
    match address.network {
        Network::Ethernet => RoceMode::V1,
        Network::Ipv4 => RoceMode::V2Ipv4,
        Network::Ipv6 => RoceMode::V2Ipv6,
    }
}
