// SPDX-License-Identifier: GPL-2.0

//! Passes the news of an iWARP QP's connection to its client, and notes what firmware needs in return.

use crate::events::to_client;
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, SpinLockIrq},
};
use qed::iwarp::ConnectionEvent;
use rdma::iw;

/// What is to be done to the QP, where one may sleep.
#[derive(Clone, Copy, Default)]
pub(super) struct Due {
    /// The peer has closed its half.
    pub(super) close: bool,
    pub(super) abort: bool,
    /// Firmware has closed the connection because one of the CQs was full.
    pub(super) overrun: bool,
}

#[derive(Default)]
struct Inner {
    client: Option<iw::Connection>,
    in_handshake: bool,
    has_overflowed: bool,
    due: Due,
}

impl Inner {
    fn give_up(&mut self, error: Error) {
        self.in_handshake = false;
        if let Some(client) = &self.client {
            client.closed(Err(error), &[]);
        }
    }
}

#[pin_data]
pub(super) struct Connection {
    #[pin]
    inner: SpinLockIrq<Inner>,
}

impl Connection {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            inner <- new_spinlock_irq!(Inner::default()),
        })
    }

    /// Has `client` hear of the handshake that `start` begins. Calls must not overlap.
    pub(super) fn begin(&self, client: iw::Connection, start: impl FnOnce() -> Result) -> Result {
        let mut inner = self.inner.lock();
        if inner.client.is_some() {
            return Err(EISCONN);
        }
        (inner.client, inner.in_handshake) = (Some(client), true);
        drop(inner);
        start().inspect_err(|_| {
            let mut inner = self.inner.lock();
            (inner.client, inner.in_handshake) = (None, false);
        })
    }

    pub(super) fn is_in_handshake(&self) -> bool {
        self.inner.lock().in_handshake
    }

    /// Returns whether something is [due](Self::take_due). It does not sleep.
    pub(super) fn event(&self, event: ConnectionEvent<'_>) -> bool {
        let inner = &mut *self.inner.lock();
        let Some(client) = &inner.client else {
            return false;
        };
        inner.in_handshake = false;
        match event {
            ConnectionEvent::Established(peer) => {
                if let Err(error) = client.established(&to_client(peer)) {
                    client.closed(Err(error), &[]);
                    inner.due.abort = true;
                }
            }
            ConnectionEvent::Failed(error, private_data) => {
                client.closed(Err(error), private_data);
                inner.due.abort = true;
            }
            ConnectionEvent::Disconnected(result) => {
                client.disconnected(result);
                inner.due.close |= result.is_ok();
                inner.due.abort |= result.is_err();
            }
            // Firmware may yet say which CQ it was.
            ConnectionEvent::CqOverflow => inner.has_overflowed = true,
            ConnectionEvent::Closed(result) => {
                client.closed(result, &[]);
                inner.due.overrun = inner.has_overflowed;
            }
        }
        inner.due.close || inner.due.abort || inner.due.overrun
    }

    pub(super) fn take_due(&self) -> Due {
        core::mem::take(&mut self.inner.lock().due)
    }

    /// Gives the client its last event without waiting for firmware, unless it has had that.
    pub(super) fn give_up(&self, error: Error) {
        self.inner.lock().give_up(error);
    }

    /// Gives up if the handshake has not ended. Should it yet succeed, an abort becomes due.
    pub(super) fn time_out(&self) {
        let mut inner = self.inner.lock();
        if inner.in_handshake {
            inner.give_up(ETIMEDOUT);
        }
    }
}
