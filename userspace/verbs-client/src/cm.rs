// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A connection through librdmacm, from an address of this machine to itself.

use crate::{done, is_readable, made, Qp};
use socket2::SockAddr;
use std::{
    ffi::CStr,
    io,
    net::{IpAddr, SocketAddr},
    ptr,
    rc::Rc,
    time::Duration,
};

#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    nonstandard_style,
    unsafe_op_in_unsafe_fn
)]
mod cma {
    use sys::{ibv_context, ibv_qp_attr};
    include!(concat!(env!("OUT_DIR"), "/rdma_cma.rs"));
}

/// # Invariants
///
/// It holds a live event channel that it owns.
struct Channel(*mut cma::rdma_event_channel);

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. Each id keeps its channel alive, so none is left.
        unsafe { cma::rdma_destroy_event_channel(self.0) };
    }
}

/// # Invariants
///
/// `raw` is a live id on `channel` that this value owns. Its events have all been acknowledged.
struct Id {
    raw: *mut cma::rdma_cm_id,
    channel: Rc<Channel>,
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { cma::rdma_destroy_id(self.raw) };
    }
}

/// Makes an error say which step it comes from.
fn during(step: &'static str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{step}: {error}"))
}

fn parameters(qp: &Qp) -> cma::rdma_conn_param {
    cma::rdma_conn_param {
        qp_num: qp.number(),
        responder_resources: 1,
        initiator_depth: 1,
        retry_count: 7,
        rnr_retry_count: 7,
        ..Default::default()
    }
}

impl Id {
    /// A new id with a channel of its own, on a free port of `address`.
    fn bind(address: IpAddr) -> io::Result<Self> {
        // SAFETY: It has no requirements.
        let channel = made(unsafe { cma::rdma_create_event_channel() })
            .map_err(during("/dev/infiniband/rdma_cm"))?;
        // INVARIANT: The channel is new.
        let (channel, mut raw) = (Rc::new(Channel(channel)), ptr::null_mut());
        // SAFETY: By the invariant of `Channel`.
        done(unsafe {
            cma::rdma_create_id(channel.0, &mut raw, ptr::null_mut(), cma::RDMA_PS_TCP)
        })
        .map_err(during("rdma_create_id"))?;
        // INVARIANT: The id is new.
        let id = Self { raw, channel };
        let address = SockAddr::from(SocketAddr::new(address, 0));
        // SAFETY: By the type invariant. The address is as long as its family says, and only read.
        done(unsafe { cma::rdma_bind_addr(id.raw, address.as_ptr().cast_mut().cast()) })
            .map_err(during("rdma_bind_addr"))?;
        Ok(id)
    }

    /// Waits for the channel's next event, which must be of that kind. Returns the id that a
    /// connection request brings.
    fn expect(&self, kind: u32, patience: Duration) -> io::Result<Option<Self>> {
        // SAFETY: The library has a static string for every number.
        let name = |kind| unsafe { CStr::from_ptr(cma::rdma_event_str(kind)) }.to_string_lossy();
        // SAFETY: By the invariant of `Channel`.
        if !is_readable(unsafe { (*self.channel.0).fd }, patience) {
            return Err(io::Error::other(format!("{} did not come", name(kind))));
        }
        let mut event = ptr::null_mut();
        // SAFETY: As above. After a success the event is valid until it is acknowledged.
        let (raw, found, status) = unsafe {
            done(cma::rdma_get_cm_event(self.channel.0, &mut event))?;
            let fields = ((*event).id, (*event).event, (*event).status);
            cma::rdma_ack_cm_event(event);
            fields
        };
        // INVARIANT: A request brings a new id on the listener's channel.
        let request = (found == cma::RDMA_CM_EVENT_CONNECT_REQUEST).then(|| Self {
            raw,
            channel: self.channel.clone(),
        });
        // iWARP reports a failed accept as established, with a status.
        match found == kind && (status == 0 || kind != cma::RDMA_CM_EVENT_ESTABLISHED) {
            true => Ok(request),
            false => Err(io::Error::other(format!(
                "{}, status {status}",
                name(found)
            ))),
        }
    }

    /// Takes `qp` from the reset state to being ready to send, as the connection requires.
    fn set_up(&self, qp: &Qp) -> io::Result<()> {
        for qp_state in [sys::IBV_QPS_INIT, sys::IBV_QPS_RTR, sys::IBV_QPS_RTS] {
            let mut attributes = sys::ibv_qp_attr {
                qp_state,
                ..Default::default()
            };
            let mut mask = 0;
            // SAFETY: By the type invariant.
            done(unsafe { cma::rdma_init_qp_attr(self.raw, &mut attributes, &mut mask) })
                .map_err(during("rdma_init_qp_attr"))?;
            qp.modify(qp_state, attributes, mask as u32)
                .map_err(during("ibv_modify_qp"))?;
        }
        Ok(())
    }
}

/// An id that is bound to an address of this machine.
pub struct Listener {
    id: Id,
    address: IpAddr,
}

/// The ids of both ends. Dropping it disconnects them.
pub struct Connection {
    ids: [Id; 2],
}

impl Connection {
    /// Has the client disconnect, and waits until both ends have heard that it is over.
    pub fn close(&self, patience: Duration) -> io::Result<()> {
        // SAFETY: By the invariant of `Id`.
        done(unsafe { cma::rdma_disconnect(self.ids[0].raw) })
            .map_err(during("rdma_disconnect"))?;
        let is_over = |id: &Id| {
            id.expect(cma::RDMA_CM_EVENT_DISCONNECTED, patience)
                .map(drop)
        };
        self.ids.iter().try_for_each(is_over)
    }
}

impl Listener {
    /// Fails unless the address is one of this network namespace, on an RDMA device.
    pub fn bind(address: IpAddr) -> io::Result<Self> {
        let id = Id::bind(address)?;
        Ok(Self { id, address })
    }

    /// Whether rdma_cm chose that device. Of several that have the address, it takes the first.
    pub fn is_on(&self, device: &str) -> bool {
        // SAFETY: By the invariant of `Id`. Its context is null, or open for as long as it lives.
        unsafe { (*self.id.raw).verbs.as_ref() }.is_some_and(|context| {
            // SAFETY: An open context keeps its device, and with it the name.
            let name = unsafe { CStr::from_ptr(sys::ibv_get_device_name(context.device)) };
            name.to_bytes() == device.as_bytes()
        })
    }

    /// Has `client` ask for a connection. Gives its id, and that of the request.
    fn request(&self, client: &Qp, patience: Duration) -> io::Result<[Id; 2]> {
        let (listener, active) = (&self.id, Id::bind(self.address)?);
        let timeout = patience.as_millis().try_into().unwrap_or(i32::MAX);
        // SAFETY: By the invariant of `Id`, all ids are live. The addresses and parameters outlive
        // their calls, which only read them, and the parameters have no private data.
        unsafe {
            done(cma::rdma_listen(listener.raw, 1)).map_err(during("rdma_listen"))?;
            let port = u16::from_be(cma::rdma_get_src_port(listener.raw));
            let to = SockAddr::from(SocketAddr::new(self.address, port));
            let to = to.as_ptr().cast_mut().cast();
            done(cma::rdma_resolve_addr(
                active.raw,
                ptr::null_mut(),
                to,
                timeout,
            ))
            .map_err(during("rdma_resolve_addr"))?;
            active.expect(cma::RDMA_CM_EVENT_ADDR_RESOLVED, patience)?;
            done(cma::rdma_resolve_route(active.raw, timeout))
                .map_err(during("rdma_resolve_route"))?;
            active.expect(cma::RDMA_CM_EVENT_ROUTE_RESOLVED, patience)?;
            done(cma::rdma_connect(active.raw, &mut parameters(client)))
                .map_err(during("rdma_connect"))?;

            let request = listener.expect(cma::RDMA_CM_EVENT_CONNECT_REQUEST, patience)?;
            let source = |id: &Id| {
                let peer = &(*id.raw).route.addr.__bindgen_anon_2;
                match self.address {
                    IpAddr::V4(_) => IpAddr::from(peer.dst_sin.sin_addr.s_addr.to_ne_bytes()),
                    IpAddr::V6(_) => IpAddr::from(peer.dst_sin6.sin6_addr.__in6_u.__u6_addr8),
                }
            };
            let passive = request
                .filter(|request| source(request) == self.address)
                .ok_or(io::Error::other("another machine's request came first"))?;
            Ok([active, passive])
        }
    }

    /// Connects two new QPs of the chosen device. No step takes longer than `patience`.
    pub fn connect(self, client: &Qp, server: &Qp, patience: Duration) -> io::Result<Connection> {
        let [active, passive] = self.request(client, patience)?;
        // On iWARP the handshake itself makes the QPs ready.
        let is_iwarp = client.context.is_iwarp();
        if !is_iwarp {
            passive.set_up(server)?;
        }
        // SAFETY: By the invariant of `Id`. The parameters are only read, and have no private data.
        done(unsafe { cma::rdma_accept(passive.raw, &mut parameters(server)) })
            .map_err(during("rdma_accept"))?;
        if is_iwarp {
            active.expect(cma::RDMA_CM_EVENT_ESTABLISHED, patience)?;
        } else {
            active.expect(cma::RDMA_CM_EVENT_CONNECT_RESPONSE, patience)?;
            active.set_up(client)?;
            // SAFETY: By the invariant of `Id`.
            done(unsafe { cma::rdma_establish(active.raw) }).map_err(during("rdma_establish"))?;
        }
        passive.expect(cma::RDMA_CM_EVENT_ESTABLISHED, patience)?;
        Ok(Connection {
            ids: [active, passive],
        })
    }

    /// Rejects a request of `client`, and waits until that has heard so.
    pub fn reject(self, client: &Qp, patience: Duration) -> io::Result<()> {
        let [active, passive] = self.request(client, patience)?;
        // SAFETY: By the invariant of `Id`. There is no private data.
        done(unsafe { cma::rdma_reject(passive.raw, ptr::null(), 0) })
            .map_err(during("rdma_reject"))?;
        active
            .expect(cma::RDMA_CM_EVENT_REJECTED, patience)
            .map(drop)
    }
}
