// SPDX-License-Identifier: GPL-2.0

//! Following the endpoint of a QP through its events.

use super::{
    cm_info,
    event::{ConnectionEvent, Params},
};
use crate::{
    event::{Callbacks, Event, QpEvent},
    quirks::late_endpoints::Handler,
    trace,
};
use kernel::{
    device::Device,
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Release},
        Arc,
    },
};

/// How far an endpoint has come, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Handshake,
    Established,
    /// The handshake has failed. qed uses the endpoint until its tasklet returns.
    Failed,
    Closed,
}

pub(super) struct Endpoint {
    phase: Atomic<u32>,
    /// What events call its QP.
    handle: u64,
    listener: Arc<dyn Callbacks>,
    device: ARef<Device>,
}

impl Endpoint {
    pub(super) fn new(device: &Device, listener: Arc<dyn Callbacks>, handle: u64) -> Self {
        Self {
            phase: Atomic::new(Phase::Handshake as u32),
            handle,
            listener,
            device: device.into(),
        }
    }

    pub(super) fn phase(&self) -> Phase {
        let phase = self.phase.load(Acquire);
        [Phase::Established, Phase::Failed, Phase::Closed]
            .into_iter()
            .find(|&it| it as u32 == phase)
            .unwrap_or(Phase::Handshake)
    }

    fn report(&self, event: ConnectionEvent<'_>) {
        let phase = match event {
            ConnectionEvent::Established(_) => Phase::Established,
            ConnectionEvent::Failed(..) => Phase::Failed,
            ConnectionEvent::Closed(_) => Phase::Closed,
            ConnectionEvent::Disconnected(_) | ConnectionEvent::CqOverflow => self.phase(),
        };
        self.phase.store(phase as u32, Release);
        trace::connection(&self.device, self.handle, &event);
        self.listener.connection(self.handle, event);
    }

    fn raise(&self, event: Event) {
        trace::event(&self.device, event);
        self.listener.event(event);
    }
}

impl Handler for Endpoint {
    unsafe fn event(&self, params: &raw::qed_iwarp_cm_event_params, info: &raw::qed_iwarp_cm_info) {
        // qed's word for a timeout is `EBUSY`.
        let status =
            to_result(params.status).map_err(|it| if it == EBUSY { ETIMEDOUT } else { it });
        let depths = Params {
            private_data: &[],
            ird: info.ird,
            ord: info.ord,
        };
        let fail = |event| self.raise(Event::Qp(self.handle, event));
        match (params.event, status) {
            (raw::QED_IWARP_EVENT_ACTIVE_COMPLETE, _) => {
                // SAFETY: This event ends a handshake, and the result is used within its callback.
                let reply = unsafe { cm_info::incoming(info) };
                self.report(match status {
                    Ok(()) => ConnectionEvent::Established(reply.unwrap_or(depths)),
                    Err(error) => {
                        let rejection = reply.filter(|_| error == ECONNREFUSED);
                        ConnectionEvent::Failed(error, rejection.unwrap_or(depths).private_data)
                    }
                })
            }
            (raw::QED_IWARP_EVENT_PASSIVE_COMPLETE, Ok(())) => {
                self.report(ConnectionEvent::Established(depths))
            }
            (raw::QED_IWARP_EVENT_PASSIVE_COMPLETE, Err(error)) => {
                self.report(ConnectionEvent::Failed(error, &[]))
            }
            (raw::QED_IWARP_EVENT_DISCONNECT, _) => {
                self.report(ConnectionEvent::Disconnected(status))
            }
            (raw::QED_IWARP_EVENT_CLOSE, _) => self.report(ConnectionEvent::Closed(status)),
            (raw::QED_IWARP_EVENT_CQ_OVERFLOW, _) => self.report(ConnectionEvent::CqOverflow),
            (
                raw::QED_IWARP_EVENT_REMOTE_PROTECTION_ERROR
                | raw::QED_IWARP_EVENT_LOCAL_ACCESS_ERROR,
                _,
            ) => fail(QpEvent::AccessError),
            (
                raw::QED_IWARP_EVENT_IRQ_FULL
                | raw::QED_IWARP_EVENT_RQ_EMPTY
                | raw::QED_IWARP_EVENT_LLP_TIMEOUT
                | raw::QED_IWARP_EVENT_QP_CATASTROPHIC
                | raw::QED_IWARP_EVENT_REMOTE_OPERATION_ERROR
                | raw::QED_IWARP_EVENT_TERMINATE_RECEIVED,
                _,
            ) => fail(QpEvent::Catastrophic),
            (code, _) => self.raise(Event::Unknown(code as u8)),
        }
    }
}
