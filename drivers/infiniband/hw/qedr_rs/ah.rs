// SPDX-License-Identifier: GPL-2.0

//! Address handles. Only QP1 has a use for them, and firmware knows nothing of them.

use crate::device::{Device, Qedr};
use kernel::prelude::*;
use qed::ll2::Encapsulation;
use rdma::ah::{Address, Network};

pub(crate) struct Ah(pub(crate) Address);

impl rdma::ah::Operations<Qedr> for Ah {
    fn create(_device: &Device, address: Address) -> Result<Self> {
        Ok(Self(address))
    }
}

pub(crate) fn encapsulation(address: &Address) -> Encapsulation {
    match address.network {
        Network::Ethernet => Encapsulation::Ethernet,
        Network::Ipv4 => Encapsulation::Ipv4,
        Network::Ipv6 => Encapsulation::Ipv6,
    }
}
