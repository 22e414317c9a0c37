// SPDX-License-Identifier: GPL-2.0

//! Passing requests for connections to a client that listens.

use super::{
    address,
    id::{Params, SharedId},
};
use crate::Device;
use core::{net::SocketAddr, ptr};
use kernel::{prelude::*, sync::Arc};

/// A peer's request for a connection.
///
/// # Examples
///
/// ```
/// # use rdma::iw::{Listener, Request};
/// fn is_taken(listener: &Listener, request: &Request<'_>) -> bool {
///     listener.matches(request.local) && listener.request(request).is_ok()
/// }
/// ```
pub struct Request<'a> {
    /// The driver's number for it, which comes back with the client's answer.
    pub id: usize,
    /// The address that it came to.
    pub local: SocketAddr,
    /// The address that it came from.
    pub remote: SocketAddr,
    /// What the peer says.
    pub params: Params<'a>,
}

/// The way to a client that listens.
///
/// # Invariants
///
/// `id` is one that the core has called `iw_create_listen` for.
///
/// # Examples
///
/// ```
/// # use rdma::iw::Listener;
/// fn is_wildcard(listener: &Listener) -> bool {
///     listener.address().ip().is_unspecified()
/// }
/// ```
pub struct Listener {
    id: Arc<SharedId<()>>,
    address: SocketAddr,
    vlan_id: Option<u16>,
    one_family: bool,
}

impl Listener {
    /// Where to listen, as the port mapper has it.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The VLAN of that address, if it has one.
    pub fn vlan_id(&self) -> Option<u16> {
        self.vlan_id
    }

    /// Whether a request to `local` is for this listener. As with a socket, the IPv6 wildcard also
    /// takes IPv4, unless the client has said otherwise.
    pub fn matches(&self, local: SocketAddr) -> bool {
        let own = self.address;
        let family = own.is_ipv6() == local.is_ipv6() || (own.is_ipv6() && !self.one_family);
        own.port() == local.port()
            && (own.ip() == local.ip() || (own.ip().is_unspecified() && family))
    }

    /// Passes `request` to the client, without sleeping. After an error the driver must reject it.
    ///
    /// Its local address must be the port's own, since `rdma_cm` finds the new id's device by that.
    ///
    /// Even after a success no answer may come: the core drops what it has queued for a listener that
    /// is being destroyed.
    pub fn request(&self, request: &Request<'_>) -> Result {
        let event = raw::iw_cm_event {
            event: raw::IW_CM_EVENT_CONNECT_REQUEST,
            local_addr: address::to_raw(request.local),
            remote_addr: address::to_raw(request.remote),
            provider_data: ptr::without_provenance_mut(request.id),
            ..Default::default()
        };
        let (id, ()) = &*self.id.inner.lock();
        let id = id.as_ref().ok_or(ESHUTDOWN)?;
        // SAFETY: A device outlives its listeners, and an iWARP one has a port.
        if !unsafe {
            raw::qedr_rs_port_has_address(id.device(), ptr::from_ref(&event.local_addr).cast())
        } {
            return Err(EADDRNOTAVAIL);
        }
        // SAFETY: By the type invariant the id takes any number of requests whose status is 0.
        unsafe { id.send(event, &request.params) }
    }
}

/// The core's end of a [`Listener`]. Dropping it cuts that off.
pub(super) struct Owner(Arc<SharedId<()>>);

impl Owner {
    /// # Safety
    ///
    /// `id` must be that of a running `iw_create_listen` of `device`. The owner must be dropped before
    /// that fails, or before `iw_destroy_listen` returns.
    pub(super) unsafe fn new<T>(
        device: &Device<T>,
        id: *mut raw::iw_cm_id,
    ) -> Result<(Self, Listener)> {
        // SAFETY: The id is live, and does not change during the callback.
        let (local, one_family) = unsafe { (&(*id).m_local_addr, (*id).afonly()) };
        let address = address::from_raw(local)?;
        let vlan_id = match address.ip().is_unspecified() {
            true => None,
            false => address::Interface::of(device, address)?.vlan_id(),
        };
        // SAFETY: The id is live, and by the safety requirement `drop` revokes it in time.
        let id = unsafe { SharedId::new(id, ()) }?;
        // INVARIANT: By the safety requirement.
        let listener = Listener {
            id: id.clone(),
            address,
            vlan_id,
            one_family,
        };
        Ok((Self(id), listener))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.revoke();
    }
}
