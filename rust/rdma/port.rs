// SPDX-License-Identifier: GPL-2.0

//! Ports, which are numbered from 1. The core keeps a RoCE port's GID table from the addresses of its
//! network interface. An iWARP port has one GID: its Ethernet address, and then zeros.

use crate::{ah::Network, Device, Driver};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
};

/// The only partition key: full membership of the default partition.
pub const DEFAULT_PKEY: u16 = 0xffff;

/// What a device's ports speak. It decides the node type, and which callbacks the core gets.
///
/// # Examples
///
/// ```
/// # use rdma::{device::Attributes, port::Protocol};
/// let attributes = Attributes { protocol: Protocol::RoceV2, ..Default::default() };
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// RoCE v1 and v2.
    #[default]
    Roce,
    /// RoCE v2 alone.
    RoceV2,
    /// iWARP. Such a device has one port, and needs [`iw::Operations`](crate::iw::Operations).
    Iwarp,
}

impl Protocol {
    pub(crate) fn node_type(self) -> u8 {
        match self {
            Self::Roce | Self::RoceV2 => raw::RDMA_NODE_IB_CA as u8,
            Self::Iwarp => raw::RDMA_NODE_RNIC as u8,
        }
    }

    fn core_cap_flags(self) -> u32 {
        match self {
            Self::Roce => raw::QEDR_RS_PORT_ROCE_V1 | raw::QEDR_RS_PORT_ROCE_V2,
            Self::RoceV2 => raw::QEDR_RS_PORT_ROCE_V2,
            Self::Iwarp => raw::QEDR_RS_PORT_IWARP,
        }
    }
}

/// An entry of a port's GID table.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::port::Gid;
/// fn add_gid(table: &mut [[u8; 16]], entry: &Gid) -> Result {
///     *table.get_mut(usize::from(entry.index)).ok_or(EINVAL)? = entry.gid;
///     Ok(())
/// }
/// ```
pub struct Gid {
    /// The port.
    pub port_num: u32,
    /// Its place in the table.
    pub index: u16,
    /// In wire order, an IPv4 address mapped into IPv6.
    pub gid: [u8; 16],
    /// What carries its packets.
    pub network: Network,
    /// The id of its VLAN, if it has one.
    pub vlan_id: Option<u16>,
    /// The address of its interface, which need not be the port's.
    pub mac: kernel_ext::net::MacAddress,
}

impl Gid {
    /// # Safety
    ///
    /// `entry` must be a RoCE GID entry that the caller holds.
    pub(crate) unsafe fn from_raw(entry: *const raw::ib_gid_attr) -> Result<Self> {
        const NO_VLAN: u16 = 0xffff;

        let (mut vlan_id, mut mac) = (NO_VLAN, [0u16; 3]);
        // SAFETY: The entry is held, `mac` has six bytes and is aligned for the copy, and any GID is valid as bytes.
        unsafe {
            to_result(raw::rdma_read_gid_l2_fields(
                entry,
                &mut vlan_id,
                mac.as_mut_ptr().cast(),
            ))?;
            let [[a, b], [c, d], [e, f]] = mac.map(u16::to_ne_bytes);
            Ok(Self {
                port_num: (*entry).port_num,
                index: (*entry).index,
                gid: *(*entry).gid.raw,
                network: match raw::qedr_rs_gid_network_type(entry) {
                    raw::RDMA_NETWORK_ROCE_V1 => Network::Ethernet,
                    raw::RDMA_NETWORK_IPV4 => Network::Ipv4,
                    raw::RDMA_NETWORK_IPV6 => Network::Ipv6,
                    _ => return Err(EINVAL),
                },
                vlan_id: (vlan_id != NO_VLAN).then_some(vlan_id),
                mac: [a, b, c, d, e, f],
            })
        }
    }
}

/// The most payload in a packet.
///
/// # Examples
///
/// ```
/// # use rdma::port::Mtu;
/// let payload = Mtu::within(1500).map(Mtu::bytes);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mtu(raw::ib_mtu);

impl Mtu {
    pub(crate) fn from_raw(mtu: raw::ib_mtu) -> Option<Self> {
        (raw::IB_MTU_256..=raw::IB_MTU_4096)
            .contains(&mtu)
            .then_some(Self(mtu))
    }

    pub(crate) fn to_raw(self) -> raw::ib_mtu {
        self.0
    }

    /// The largest that fits into an interface's MTU, if any does.
    pub fn within(ethernet: u32) -> Option<Self> {
        // SAFETY: The function only computes.
        Self::from_raw(unsafe { raw::qedr_rs_iboe_get_mtu(ethernet.try_into().ok()?) })
    }

    /// From 256 to 4096.
    pub fn bytes(self) -> u16 {
        128u16.wrapping_shl(self.0)
    }
}

/// The state of a port.
///
/// # Examples
///
/// ```
/// # use rdma::port::{Attributes, Mtu};
/// let mtu = Mtu::within(9000);
/// let port = Attributes { up: true, speed: 25_000, mtu, max_message: 1 << 30, gids: 16, virtual_lanes: 1 };
/// ```
pub struct Attributes {
    /// Whether it can carry traffic.
    pub up: bool,
    /// Its speed in Mbit/s.
    pub speed: u32,
    /// Its present MTU.
    pub mtu: Option<Mtu>,
    /// The longest message, in bytes.
    pub max_message: u32,
    /// The size of its GID table on RoCE, which must not change.
    pub gids: u16,
    /// Its virtual lanes, in the code of the `PortInfo` attribute.
    pub virtual_lanes: u8,
}

impl Attributes {
    /// The sizes of its tables of GIDs and of partition keys.
    fn tables(&self, is_iwarp: bool) -> (u16, u16) {
        if is_iwarp {
            (1, 0)
        } else {
            (self.gids, 1)
        }
    }

    fn fill(&self, is_iwarp: bool, to: &mut raw::ib_port_attr) {
        let (state, physical) = match self.up {
            true => (raw::IB_PORT_ACTIVE, raw::IB_PORT_PHYS_STATE_LINK_UP),
            false => (raw::IB_PORT_DOWN, raw::IB_PORT_PHYS_STATE_DISABLED),
        };
        // The InfiniBand link whose rate is nearest.
        let (speed, width) = match self.speed {
            100_000.. => (raw::IB_SPEED_EDR, raw::IB_WIDTH_4X),
            50_000.. => (raw::IB_SPEED_HDR, raw::IB_WIDTH_1X),
            40_000.. => (raw::IB_SPEED_QDR, raw::IB_WIDTH_4X),
            25_000.. => (raw::IB_SPEED_EDR, raw::IB_WIDTH_1X),
            20_000.. => (raw::IB_SPEED_DDR, raw::IB_WIDTH_4X),
            10_000.. => (raw::IB_SPEED_QDR, raw::IB_WIDTH_1X),
            _ => (raw::IB_SPEED_SDR, raw::IB_WIDTH_1X),
        };
        to.state = state;
        to.phys_state = physical as u8;
        to.active_speed = speed as u16;
        to.active_width = width as u8;
        to.max_mtu = raw::IB_MTU_4096;
        to.active_mtu = self.mtu.map_or(0, Mtu::to_raw);
        to.max_msg_sz = self.max_message;
        to.max_vl_num = self.virtual_lanes;
        let (gids, pkeys) = self.tables(is_iwarp);
        to.gid_tbl_len = gids.into();
        to.pkey_tbl_len = pkeys;
        to.port_cap_flags = raw::IB_UVERBS_PCF_CM_SUP;
        to.set_ip_gids(1);
    }
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.query_port = Some(query::<T>);
    ops.get_port_immutable = Some(immutable::<T>);
    ops.get_link_layer = Some(link_layer);
}

/// The callbacks that only RoCE has.
pub(crate) const fn install_roce<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.query_pkey = Some(query_pkey);
    if T::HAS_ADD_GID {
        ops.add_gid = Some(add_gid::<T>);
        ops.del_gid = Some(del_gid::<T>);
    }
}

/// The callbacks that only iWARP has.
pub(crate) const fn install_iwarp(ops: &mut raw::ib_device_ops) {
    ops.query_gid = Some(query_gid);
}

/// # Safety
///
/// Only the core may call this, as a `query_gid`.
unsafe extern "C" fn query_gid(
    device: *mut raw::ib_device,
    port: u32,
    _index: c_int,
    gid: *mut raw::ib_gid,
) -> c_int {
    // SAFETY: The core passes its device, and room for a GID, which is longer than an Ethernet address.
    unsafe {
        gid.write_bytes(0, 1);
        raw::qedr_rs_port_address(device, port, gid.cast())
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `add_gid`.
unsafe extern "C" fn add_gid<T: Driver>(
    entry: *const raw::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: The core holds the entry, which is one of its device.
    let (device, gid) = unsafe { (Device::<T>::from_raw((*entry).device), Gid::from_raw(entry)) };
    from_result(|| device.add_gid(&gid?).and(Ok(0)))
}

/// # Safety
///
/// Only the core may call this, as `T`'s `del_gid`.
unsafe extern "C" fn del_gid<T: Driver>(
    entry: *const raw::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: The core holds the entry, which is one of its device.
    unsafe { Device::<T>::from_raw((*entry).device).del_gid((*entry).port_num, (*entry).index) };
    0
}

/// # Safety
///
/// Only the core may call this, as `T`'s `query_port`.
unsafe extern "C" fn query<T: Driver>(
    device: *mut raw::ib_device,
    port: u32,
    attributes: *mut raw::ib_port_attr,
) -> c_int {
    // SAFETY: The core passes its device, and zeroed attributes of its own.
    let (device, attributes) = unsafe { (Device::<T>::from_raw(device), &mut *attributes) };
    from_result(|| {
        device
            .port(port)
            .map(|port| port.fill(device.is_iwarp(), attributes))
            .and(Ok(0))
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `get_port_immutable`.
unsafe extern "C" fn immutable<T: Driver>(
    device: *mut raw::ib_device,
    port: u32,
    immutable: *mut raw::ib_port_immutable,
) -> c_int {
    // SAFETY: The core passes its device, and a structure that nobody reads yet.
    let (device, immutable) = unsafe { (Device::<T>::from_raw(device), &mut *immutable) };
    from_result(|| {
        let (gids, pkeys) = device.port(port)?.tables(device.is_iwarp());
        *immutable = raw::ib_port_immutable {
            gid_tbl_len: gids.into(),
            pkey_tbl_len: pkeys.into(),
            core_cap_flags: device.protocol().core_cap_flags(),
            max_mad_size: match device.is_iwarp() {
                true => 0,
                false => raw::QEDR_RS_MAD_SIZE,
            },
        };
        Ok(0)
    })
}

extern "C" fn link_layer(_device: *mut raw::ib_device, _port: u32) -> raw::rdma_link_layer {
    raw::IB_LINK_LAYER_ETHERNET
}

/// # Safety
///
/// `key` must be valid for a write.
unsafe extern "C" fn query_pkey(
    _device: *mut raw::ib_device,
    _port: u32,
    index: u16,
    key: *mut u16,
) -> c_int {
    if index != 0 {
        return EINVAL.to_errno();
    }
    // SAFETY: By the safety requirement.
    unsafe { key.write(DEFAULT_PKEY) };
    0
}
