// SPDX-License-Identifier: GPL-2.0

//! The packets of QP1. The driver builds their headers, and firmware parses what arrives.
//!
//! For any address and payload, the emulated adapter must accept the driver's packet and read in it
//! what was asked for. It then gets the packet back, damaged.

#![no_main]

// The driver's file is compiled as it is. This crate stands in for the little that it imports.
extern crate self as kernel;
extern crate self as rdma;
#[path = "../../drivers/infiniband/hw/qedr_rs/gsi/headers.rs"]
mod headers;

use ah::{Address, Network};
use headers::{Datagram, Headers, QP_NUMBER};
use libfuzzer_sys::{
    arbitrary::{Result, Unstructured},
    fuzz_target,
};
use qedsim::fuzz::{carry_datagram, Carried};

mod prelude {
    pub type Result<T> = core::result::Result<T, i32>;
    pub const EINVAL: i32 = 22;
}

mod port {
    pub const DEFAULT_PKEY: u16 = 0xffff;
}

mod ah {
    #[derive(Clone, Copy, PartialEq)]
    pub enum Network {
        Ethernet,
        Ipv4,
        Ipv6,
    }

    pub struct Address {
        pub network: Network,
        pub source_gid: [u8; 16],
        pub destination_gid: [u8; 16],
        pub source_mac: [u8; 6],
        pub destination_mac: [u8; 6],
        pub vlan: Option<u16>,
        pub traffic_class: u8,
        pub hop_limit: u8,
        pub flow_label: u32,
    }
}

fn run(mut input: Unstructured<'_>) -> Result<()> {
    let network = *input.choose(&[Network::Ethernet, Network::Ipv4, Network::Ipv6])?;
    let length = input.arbitrary()?;
    let address = Address {
        network,
        source_gid: input.arbitrary()?,
        destination_gid: input.arbitrary()?,
        source_mac: input.arbitrary()?,
        destination_mac: input.arbitrary()?,
        vlan: input.arbitrary()?,
        traffic_class: input.arbitrary()?,
        hop_limit: input.arbitrary()?,
        flow_label: input.arbitrary()?,
    };
    let datagram = Datagram {
        address: &address,
        dest_qp_num: input.arbitrary::<u32>()? ^ QP_NUMBER,
        psn: input.int_in_range(0..=0xff_ffff)?,
        solicited: input.arbitrary()?,
        length,
    };
    let headers = Headers::new(&datagram);
    assert_eq!(headers.is_ok(), length <= 4096 && length % 4 == 0);
    let Ok(headers) = headers else { return Ok(()) };

    let payload: Vec<_> = (0..length).map(|index| index as u8).collect();
    let bytes = headers.words().map(u64::to_le_bytes);
    let frame = [&bytes.as_flattened()[..headers.length().into()], &payload].concat();
    let carried = carry_datagram(&frame, network != Network::Ethernet, &mut input)?;

    let (gid_mask, label_mask) = match network {
        Network::Ipv4 => (u32::MAX.into(), 0),
        _ => (u128::MAX, 0xf_ffff),
    };
    let gids = [address.source_gid, address.destination_gid];
    let expected = Carried {
        macs: [address.source_mac, address.destination_mac],
        gids: gids.map(|gid| (u128::from_be_bytes(gid) & gid_mask).to_be_bytes()),
        qps: [1, datagram.dest_qp_num & 0xff_ffff],
        vlan: address.vlan.unwrap_or(0),
        traffic_class: address.traffic_class,
        flow_label: address.flow_label & label_mask,
        hop_limit: address.hop_limit,
        partition_key: 0xffff,
        psn: datagram.psn,
        solicited: datagram.solicited,
        payload,
    };
    assert_eq!(carried, expected);
    Ok(())
}

fuzz_target!(|bytes: &[u8]| run(Unstructured::new(bytes)).unwrap());
