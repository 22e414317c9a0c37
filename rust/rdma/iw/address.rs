// SPDX-License-Identifier: GPL-2.0

//! Socket addresses, and finding the way between two of them.
//!
//! C header: [`include/rdma/ib_addr.h`](srctree/include/rdma/ib_addr.h)

use crate::Device;
use core::{
    net::{Ipv4Addr, SocketAddr, SocketAddrV6},
    ptr,
};
use kernel::{error::to_result, io::poll::read_poll_timeout, prelude::*, time::Delta};
use kernel_ext::net::MacAddress;

type Storage = raw::__kernel_sockaddr_storage;

pub(super) fn from_raw(storage: &Storage) -> Result<SocketAddr> {
    let storage = ptr::from_ref(storage);
    // SAFETY: The storage is large and aligned enough for either, and any bytes are valid for them.
    let (v4, v6, octets) = unsafe {
        let v6 = storage.cast::<raw::sockaddr_in6>().read();
        let v4 = storage.cast::<raw::sockaddr_in>().read();
        (v4, v6, v6.sin6_addr.in6_u.u6_addr8)
    };
    let port = u16::from_be(v4.sin_port);
    match v4.sin_family.into() {
        raw::AF_INET => Ok((Ipv4Addr::from(u32::from_be(v4.sin_addr.s_addr)), port).into()),
        raw::AF_INET6 => Ok(SocketAddrV6::new(octets.into(), port, 0, v6.sin6_scope_id).into()),
        _ => Err(EAFNOSUPPORT),
    }
}

pub(super) fn to_raw(address: SocketAddr) -> Storage {
    let mut storage = Storage::default();
    let place = ptr::from_mut(&mut storage);
    match address {
        SocketAddr::V4(address) => {
            // SAFETY: As in `from_raw`.
            let to = unsafe { &mut *place.cast::<raw::sockaddr_in>() };
            to.sin_family = raw::AF_INET as u16;
            to.sin_port = address.port().to_be();
            to.sin_addr.s_addr = address.ip().to_bits().to_be();
        }
        SocketAddr::V6(address) => {
            // SAFETY: As in `from_raw`.
            let to = unsafe { &mut *place.cast::<raw::sockaddr_in6>() };
            to.sin6_family = raw::AF_INET6 as u16;
            to.sin6_port = address.port().to_be();
            to.sin6_addr.in6_u.u6_addr8 = address.ip().octets();
            to.sin6_scope_id = address.scope_id();
        }
    }
    storage
}

/// The network interface that has a local address.
///
/// # Invariants
///
/// It holds a reference to the namespace in its `net`.
pub(super) struct Interface(raw::rdma_dev_addr);

impl Interface {
    /// Looks in the namespace of the device's own interface.
    pub(super) fn of<T>(device: &Device<T>, local: SocketAddr) -> Result<Self> {
        // SAFETY: The device is live.
        let net = unsafe { raw::qedr_rs_get_port_net(device.as_raw(), 1) };
        if net.is_null() {
            return Err(ENODEV);
        }
        // INVARIANT: The reference is new.
        let mut this = Self(raw::rdma_dev_addr {
            net,
            bound_dev_if: match local {
                SocketAddr::V6(local) if local.ip().is_unicast_link_local() => {
                    local.scope_id().try_into()?
                }
                _ => 0,
            },
            ..Default::default()
        });
        // SAFETY: Both are valid, and the namespace is held.
        to_result(unsafe {
            raw::rdma_translate_ip(ptr::from_ref(&to_raw(local)).cast(), &mut this.0)
        })?;
        Ok(this)
    }

    pub(super) fn vlan_id(&self) -> Option<u16> {
        // SAFETY: The namespace is held by the type invariant.
        let id = unsafe { raw::qedr_rs_vlan_id(self.0.net, self.0.bound_dev_if) };
        (id != u16::MAX).then_some(id)
    }

    /// The Ethernet address of the first hop to `remote`, which is its own if that is local.
    fn neighbour<T>(
        &mut self,
        device: &Device<T>,
        local: SocketAddr,
        remote: SocketAddr,
    ) -> Result<MacAddress> {
        /// `rdma_cm` has resolved it before, so this is only for an entry that has just expired.
        const PATIENCE: Delta = Delta::from_secs(1);

        if local.is_ipv4() != remote.is_ipv4() {
            return Err(EAFNOSUPPORT);
        }
        let addresses = [local, remote].map(to_raw);
        let look = || {
            let [local, remote] = addresses.each_ref().map(|it| ptr::from_ref(it).cast());
            // SAFETY: The addresses are of one family, and the namespace is held by the type invariant.
            let hop = unsafe { raw::qedr_rs_first_hop(&mut self.0, local, remote) };
            to_result(hop).map(|()| hop as u32)
        };
        let is_known = |&hop: &u32| hop != raw::QEDR_RS_HOP_ASKED;
        let address = match read_poll_timeout(look, is_known, Delta::from_millis(1), PATIENCE)? {
            raw::QEDR_RS_HOP_LOCAL => Self::of(device, remote)?.0.src_dev_addr,
            _ => self.0.dst_dev_addr,
        };
        address.first_chunk().copied().ok_or(EINVAL)
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        // SAFETY: We hold the reference by the type invariant.
        unsafe { raw::qedr_rs_put_net(self.0.net) };
    }
}

/// The way to a peer.
///
/// # Examples
///
/// ```
/// # use rdma::iw::Route;
/// fn is_looped_back(route: &Route) -> bool {
///     route.local.ip() == route.remote.ip()
/// }
/// ```
pub struct Route {
    /// Where the connection comes from, as the port mapper has it.
    pub local: SocketAddr,
    /// Where it goes to, in the same family.
    pub remote: SocketAddr,
    /// The VLAN of the local address, if it has one.
    pub vlan_id: Option<u16>,
    /// The peer's Ethernet address, or a router's.
    pub destination_mac: MacAddress,
}

impl Route {
    /// It sleeps, and fails if there is no route or the neighbour does not answer.
    pub(super) fn resolve<T>(
        device: &Device<T>,
        local: &Storage,
        remote: &Storage,
    ) -> Result<Self> {
        let (local, remote) = (from_raw(local)?, from_raw(remote)?);
        if local.port() == 0 || remote.port() == 0 {
            return Err(EINVAL);
        }
        let mut interface = Interface::of(device, local)?;
        Ok(Self {
            local,
            remote,
            vlan_id: interface.vlan_id(),
            destination_mac: interface.neighbour(device, local, remote)?,
        })
    }
}
