// SPDX-License-Identifier: GPL-2.0

//! One connection's events, in the order that `iw_cm` allows.
//!
//! | Side | Events |
//! |---|---|
//! | Active | `CONNECT_REPLY`. If that was a success, at most one `DISCONNECT`, and then `CLOSE` |
//! | Passive | `ESTABLISHED`, even for a failure. At most one `DISCONNECT`, and then `CLOSE` |
//!
//! None may come if the call that starts the connection fails. So once an event has been sent, that
//! call succeeds.

use super::{
    address,
    id::{Id, Params, SharedId},
};
use core::net::SocketAddr;
use kernel::{prelude::*, sync::Arc};

/// Which end an id is.
#[derive(Clone, Copy)]
pub(super) enum Side {
    /// It connects, from and to these addresses.
    Active(SocketAddr, SocketAddr),
    Passive,
}

/// Which events an id has had.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// None, and the call that starts the connection is running.
    Calling,
    /// As `Calling`, and the driver has dropped the connection.
    Abandoned,
    /// None.
    Handshake,
    Established,
    Disconnecting,
    /// Its last.
    Closed,
}

/// # Invariants
///
/// `side` and `phase` are true of the id that it is stored with.
pub(super) struct State {
    side: Side,
    phase: Phase,
}

impl State {
    pub(super) fn new(side: Side) -> Self {
        let phase = Phase::Calling;
        Self { side, phase }
    }

    fn is_in_handshake(&self) -> bool {
        matches!(
            self.phase,
            Phase::Calling | Phase::Abandoned | Phase::Handshake
        )
    }
}

fn event(event: raw::iw_cm_event_type, result: Result) -> raw::iw_cm_event {
    raw::iw_cm_event {
        event,
        status: result.map_or_else(Error::to_errno, |()| 0),
        ..Default::default()
    }
}

/// The core has room for each event of a connection, so only one with private data can fail.
///
/// # Safety
///
/// As for [`Id::send`].
unsafe fn send_plain(id: &Id, kind: raw::iw_cm_event_type, result: Result) {
    // SAFETY: By the safety requirement.
    unsafe { id.send(event(kind, result), &Params::default()) }.ok();
}

impl SharedId<State> {
    /// The call that starts the connection has had `result`. Gives what to tell the core.
    pub(super) fn end_call(&self, result: Result) -> Result {
        let mut inner = self.inner.lock();
        let (id, state) = &mut *inner;
        match (state.phase, result) {
            (Phase::Calling, Ok(())) => state.phase = Phase::Handshake,
            (Phase::Calling | Phase::Abandoned, _) => {
                *id = None;
                return result.and(Err(ECONNABORTED));
            }
            (_, Ok(())) => {}
            (_, Err(error)) => {
                drop(inner);
                self.close(Err(error), &[]);
            }
        }
        Ok(())
    }

    /// See [`Connection::closed`].
    pub(super) fn close(&self, result: Result, private_data: &[u8]) {
        let (id, state) = &mut *self.inner.lock();
        let Some(id) = id.take() else { return };
        let failure = result.and(Err(ECONNRESET));
        // SAFETY: By the invariant of `state`, each event is the next that the module's table allows.
        // There are no more, because the id is gone from the state.
        unsafe {
            match (state.is_in_handshake(), state.side) {
                (true, Side::Active(..)) => {
                    let reply = event(raw::IW_CM_EVENT_CONNECT_REPLY, failure);
                    let params = Params {
                        private_data,
                        ..Default::default()
                    };
                    if id.send(reply, &params).is_err() {
                        send_plain(&id, raw::IW_CM_EVENT_CONNECT_REPLY, failure);
                    }
                }
                (true, Side::Passive) => {
                    send_plain(&id, raw::IW_CM_EVENT_ESTABLISHED, failure);
                    send_plain(&id, raw::IW_CM_EVENT_CLOSE, failure);
                }
                (false, _) => send_plain(&id, raw::IW_CM_EVENT_CLOSE, result),
            }
        }
        state.phase = Phase::Closed;
    }
}

/// The way to tell a client how its connection fares. No method sleeps, and one that does not apply any
/// more does nothing. Dropping it counts as an abort.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::iw::{Connection, Params};
/// fn whole_life(connection: Connection, reply: &Params<'_>) -> Result {
///     connection.established(reply)?;
///     connection.disconnected(Ok(()));
///     connection.closed(Ok(()), &[]);
///     Ok(())
/// }
/// ```
pub struct Connection(Arc<SharedId<State>>);

impl Connection {
    pub(super) fn new(id: Arc<SharedId<State>>) -> Self {
        Self(id)
    }

    /// The handshake has succeeded, and the QP is in RTS. A connecting client gets the peer's private
    /// data too.
    ///
    /// After an error the client has not been told, and the driver should abort the connection.
    pub fn established(&self, peer: &Params<'_>) -> Result {
        let (id, state) = &mut *self.0.inner.lock();
        let id = id.as_ref().filter(|_| state.is_in_handshake());
        let id = id.ok_or(ECONNABORTED)?;
        let mut params = *peer;
        let event = match state.side {
            Side::Active(local, remote) => raw::iw_cm_event {
                local_addr: address::to_raw(local),
                remote_addr: address::to_raw(remote),
                ..event(raw::IW_CM_EVENT_CONNECT_REPLY, Ok(()))
            },
            Side::Passive => {
                // The core would not copy it.
                params.private_data = &[];
                event(raw::IW_CM_EVENT_ESTABLISHED, Ok(()))
            }
        };
        // SAFETY: By the invariant of `state`, this is the first event for that side.
        unsafe { id.send(event, &params) }?;
        state.phase = Phase::Established;
        Ok(())
    }

    /// The peer has begun to close the connection, or with an error has reset it.
    pub fn disconnected(&self, result: Result) {
        if let (Some(id), State { phase, .. }) = &mut *self.0.inner.lock() {
            if *phase == Phase::Established {
                // SAFETY: By the invariant of the state, the id has had only its first event.
                unsafe { send_plain(id, raw::IW_CM_EVENT_DISCONNECT, result) };
                *phase = Phase::Disconnecting;
            }
        }
    }

    /// The connection is over, in order or with an error. If it never was established, that is why
    /// the handshake has failed, and `private_data` is that of the peer's rejection.
    pub fn closed(&self, result: Result, private_data: &[u8]) {
        self.0.close(result, private_data);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut inner = self.0.inner.lock();
        if inner.1.phase == Phase::Calling {
            // The call can still fail, which tells the client more.
            inner.1.phase = Phase::Abandoned;
            return;
        }
        drop(inner);
        self.closed(Err(ECONNABORTED), &[]);
    }
}
