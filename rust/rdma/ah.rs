// SPDX-License-Identifier: GPL-2.0

//! Addresses, and address handles.

use crate::{object::Object, pd, port::Gid, Caller, Device, Driver};
use core::mem::ManuallyDrop;
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*};
use kernel_ext::net::MacAddress;

/// What carries the packets.
///
/// # Examples
///
/// ```
/// # use rdma::ah::Network;
/// fn has_udp_header(network: Network) -> bool {
///     network != Network::Ethernet
/// }
/// ```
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
///
/// # Examples
///
/// ```
/// # use rdma::ah::Address;
/// fn is_loopback(address: &Address) -> bool {
///     address.source_gid == address.destination_gid
/// }
/// ```
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Address {
    pub port_num: u32,
    pub network: Network,
    pub source_gid: [u8; 16],
    pub source_gid_index: u8,
    pub source_mac: MacAddress,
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
        const PRIORITY_SHIFT: u16 = 13;

        let source = from.grh.sgid_attr;
        if from.type_ != raw::RDMA_AH_ATTR_TYPE_ROCE || source.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The entry is held. Any GID is valid as bytes, and the type is RoCE.
        let (source, destination_gid, destination_mac) = unsafe {
            (
                Gid::from_raw(source)?,
                *from.grh.dgid.raw,
                from.__bindgen_anon_1.roce.dmac,
            )
        };
        let priority = u16::from(from.sl & 7) << PRIORITY_SHIFT;
        Ok(Self {
            port_num: from.port_num,
            network: source.network,
            source_gid: source.gid,
            source_gid_index: from.grh.sgid_index,
            source_mac: source.mac,
            destination_gid,
            destination_mac,
            vlan: source.vlan_id.map(|id| priority | id),
            service_level: from.sl,
            traffic_class: from.grh.traffic_class,
            hop_limit: from.grh.hop_limit,
            flow_label: from.grh.flow_label,
        })
    }

    pub(crate) fn fill(&self, to: &mut raw::rdma_ah_attr) {
        to.type_ = raw::RDMA_AH_ATTR_TYPE_ROCE;
        to.port_num = self.port_num;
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

/// The driver's part of an address handle. Dropping it may not sleep.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{ah, Device, Driver};
/// struct MyAh(ah::Address);
///
/// #[vtable]
/// impl<T: Driver> ah::Operations<T> for MyAh {
/// #   type OwnerModule = T::OwnerModule;
///     fn create(_: &Device<T>, _: &T::Pd, address: ah::Address) -> Result<Self> {
///         Ok(Self(address))
///     }
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one for a kernel client. It may not sleep.
    fn create(_device: &Device<T>, _pd: &T::Pd, _address: Address) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Creates one for a program.
    fn create_user(
        _device: &Device<T>,
        _pd: &T::Pd,
        _address: Address,
        _caller: Caller<'_, T>,
    ) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

pub(crate) type RawAh<T> = Object<raw::ib_ah, <T as Driver>::Ah>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_ah = RawAh::<T>::SIZE;
    ops.destroy_ah = Some(destroy::<T>);
    if T::Ah::HAS_CREATE {
        ops.create_ah = Some(create::<T>);
    }
    if T::Ah::HAS_CREATE_USER {
        ops.create_user_ah = Some(create::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `create_ah` or `create_user_ah`.
unsafe extern "C" fn create<T: Driver>(
    ah: *mut raw::ib_ah,
    init: *mut raw::rdma_ah_init_attr,
    udata: *mut raw::ib_udata,
) -> c_int {
    // SAFETY: The core holds the domain and the attributes' GID entry, and passes null or the
    // command's `udata`.
    let ((device, pd), address, caller) = unsafe {
        (
            pd::parts::<T>((*ah).pd),
            Address::from_raw(&*(*init).ah_attr),
            Caller::from_raw(udata),
        )
    };
    let data = address.and_then(|address| match caller {
        None if T::Ah::HAS_CREATE => T::Ah::create(device, pd, address),
        Some(caller) if T::Ah::HAS_CREATE_USER => T::Ah::create_user(device, pd, address, caller),
        _ => Err(EOPNOTSUPP),
    });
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
