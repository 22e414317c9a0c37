// SPDX-License-Identifier: GPL-2.0

//! Addresses, and the address handles of kernel clients.

use crate::{object::Object, registration::PORT, Device, Driver};
use core::{mem::ManuallyDrop, ptr};
use kernel::{error::to_result, prelude::*};
use kernel_ext::net::MacAddress;

/// What carries the packets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    /// Ethernet alone: RoCE v1.
    Ethernet,
    /// UDP over IPv4.
    Ipv4,
    /// UDP over IPv6.
    Ipv6,
}

/// A resolved way to a peer. GIDs are in wire order, IPv4 addresses mapped into IPv6.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Address {
    pub network: Network,
    pub source_gid: [u8; 16],
    pub source_gid_index: u8,
    pub destination_gid: [u8; 16],
    pub destination_mac: MacAddress,
    /// The tag of the source GID's VLAN, if it has one: its id, with the low three bits of the
    /// service level as the priority.
    pub vlan: Option<u16>,
    pub service_level: u8,
    pub traffic_class: u8,
    pub hop_limit: u8,
    pub flow_label: u32,
}

impl Address {
    /// # Safety
    ///
    /// `from.grh.sgid_attr` must be null, or a GID entry that the caller holds.
    pub(crate) unsafe fn from_raw(from: &raw::rdma_ah_attr) -> Result<Self> {
        const NO_VLAN: u16 = 0xffff;
        const PRIORITY_SHIFT: u16 = 13;

        let source = from.grh.sgid_attr;
        if from.type_ != raw::RDMA_AH_ATTR_TYPE_ROCE || source.is_null() {
            return Err(EINVAL);
        }
        let mut vlan = NO_VLAN;
        // SAFETY: The entry is held, and the address is optional.
        to_result(unsafe { raw::rdma_read_gid_l2_fields(source, &mut vlan, ptr::null_mut()) })?;
        // SAFETY: The entry is held.
        let network = match unsafe { raw::qedr_rs_gid_network_type(source) } {
            raw::RDMA_NETWORK_ROCE_V1 => Network::Ethernet,
            raw::RDMA_NETWORK_IPV4 => Network::Ipv4,
            raw::RDMA_NETWORK_IPV6 => Network::Ipv6,
            _ => return Err(EINVAL),
        };
        // SAFETY: The entry is held. Any GID is valid as bytes, and the type is RoCE.
        let (source_gid, destination_gid, destination_mac) = unsafe {
            (
                *(*source).gid.raw,
                *from.grh.dgid.raw,
                from.__bindgen_anon_1.roce.dmac,
            )
        };
        let priority = u16::from(from.sl & 7) << PRIORITY_SHIFT;
        Ok(Self {
            network,
            source_gid,
            source_gid_index: from.grh.sgid_index,
            destination_gid,
            destination_mac,
            vlan: (vlan != NO_VLAN).then_some(priority | vlan),
            service_level: from.sl,
            traffic_class: from.grh.traffic_class,
            hop_limit: from.grh.hop_limit,
            flow_label: from.grh.flow_label,
        })
    }

    pub(crate) fn fill(&self, to: &mut raw::rdma_ah_attr) {
        to.type_ = raw::RDMA_AH_ATTR_TYPE_ROCE;
        to.port_num = PORT;
        to.ah_flags = raw::IB_AH_GRH as u8;
        to.sl = self.service_level;
        to.grh.dgid.raw = ManuallyDrop::new(self.destination_gid);
        to.grh.sgid_index = self.source_gid_index;
        to.grh.traffic_class = self.traffic_class;
        to.grh.hop_limit = self.hop_limit;
        to.grh.flow_label = self.flow_label;
        to.__bindgen_anon_1.roce = ManuallyDrop::new(raw::roce_ah_attr {
            dmac: self.destination_mac,
        });
    }
}

/// The driver's part of an address handle. It is created and dropped where sleep is not allowed.
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one.
    fn create(device: &Device<T>, address: Address) -> Result<Self>;
}

pub(crate) type RawAh<T> = Object<raw::ib_ah, <T as Driver>::Ah>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_ah = RawAh::<T>::SIZE;
    ops.create_ah = Some(create::<T>);
    ops.destroy_ah = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `create_ah`.
unsafe extern "C" fn create<T: Driver>(
    ah: *mut raw::ib_ah,
    init: *mut raw::rdma_ah_init_attr,
    _udata: *mut raw::ib_udata,
) -> c_int {
    // SAFETY: The core has set the device, and holds the attributes' GID entry.
    let (device, address) = unsafe {
        (
            Device::from_raw((*ah).device),
            Address::from_raw(&*(*init).ah_attr),
        )
    };
    let data = address.and_then(|address| T::Ah::create(device, address));
    // SAFETY: The handle is being created.
    unsafe { RawAh::<T>::init(ah, data) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `destroy_ah`.
unsafe extern "C" fn destroy<T: Driver>(ah: *mut raw::ib_ah, _flags: u32) -> c_int {
    // SAFETY: The handle is being destroyed.
    unsafe { RawAh::<T>::destroy(ah) };
    0
}
