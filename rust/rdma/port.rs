// SPDX-License-Identifier: GPL-2.0

//! The port of a RoCE device. The core keeps its GID table from the interface's addresses.

use crate::{Device, Driver};
use kernel::{error::from_result, prelude::*};

/// The only partition key: full membership of the default partition.
pub const PARTITION_KEY: u16 = 0xffff;

/// The most payload in a packet.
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
pub struct Attributes {
    /// Whether it can carry traffic.
    pub up: bool,
    /// Its speed in Mbit/s.
    pub speed: u32,
    /// Its present MTU.
    pub mtu: Option<Mtu>,
    /// The longest message, in bytes.
    pub max_message: u32,
    /// The size of its GID table, which must not change.
    pub gids: u16,
    /// Its virtual lanes, in the code of the `PortInfo` attribute.
    pub virtual_lanes: u8,
}

impl Attributes {
    fn fill(&self, to: &mut raw::ib_port_attr) {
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
        to.gid_tbl_len = self.gids.into();
        to.pkey_tbl_len = 1;
        to.port_cap_flags = raw::IB_UVERBS_PCF_CM_SUP;
        to.set_ip_gids(1);
    }
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.query_port = Some(query::<T>);
    ops.get_port_immutable = Some(immutable::<T>);
    ops.get_link_layer = Some(link_layer);
    ops.query_pkey = Some(partition_key);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `query_port`.
unsafe extern "C" fn query<T: Driver>(
    device: *mut raw::ib_device,
    _port: u32,
    attributes: *mut raw::ib_port_attr,
) -> c_int {
    // SAFETY: The core passes its device, and zeroed attributes of its own.
    let (device, attributes) = unsafe { (Device::<T>::from_raw(device), &mut *attributes) };
    from_result(|| device.port().map(|port| port.fill(attributes)).and(Ok(0)))
}

/// # Safety
///
/// Only the core may call this, as `T`'s `get_port_immutable`.
unsafe extern "C" fn immutable<T: Driver>(
    device: *mut raw::ib_device,
    _port: u32,
    immutable: *mut raw::ib_port_immutable,
) -> c_int {
    // SAFETY: The core passes its device, and a structure that nobody reads yet.
    let (device, immutable) = unsafe { (Device::<T>::from_raw(device), &mut *immutable) };
    from_result(|| {
        *immutable = raw::ib_port_immutable {
            gid_tbl_len: device.port()?.gids.into(),
            pkey_tbl_len: 1,
            core_cap_flags: raw::QEDR_RS_ROCE_PORT_CAPS,
            max_mad_size: raw::QEDR_RS_MAD_SIZE,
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
unsafe extern "C" fn partition_key(
    _device: *mut raw::ib_device,
    _port: u32,
    index: u16,
    key: *mut u16,
) -> c_int {
    if index != 0 {
        return EINVAL.to_errno();
    }
    // SAFETY: By the safety requirement.
    unsafe { key.write(PARTITION_KEY) };
    0
}
