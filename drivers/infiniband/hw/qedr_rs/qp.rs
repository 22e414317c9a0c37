// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod backlog;
mod connected;
mod kernel_queues;
mod layout;
mod plan;
mod post;
mod shared;
mod state;

pub(crate) use post::{buffers, refusal};
pub(crate) use shared::Shared;

use crate::{
    device::{Caller, Device, Qedr},
    gsi::Gsi,
};
use connected::Connected;
use kernel::{prelude::*, sync::Arc};
use kernel_queues::KernelQueues;
use rdma::{
    qp::{Capacity, Init, Kind, Modify, Report},
    wr::{self, Lone, ReceiveList, SendList},
};

pub(crate) struct Qp {
    /// Those of a kernel client's connected QP, where the short ways of posting find them at once.
    queues: Option<Arc<KernelQueues>>,
    transport: Transport,
}

enum Transport {
    /// RC or XRC, which firmware runs.
    Connected(Connected),
    /// QP1, which the driver runs.
    Gsi(Gsi),
}

impl rdma::qp::Operations<Qedr> for Qp {
    fn create(device: &Device, init: Init<'_, Qedr>, caller: Option<Caller<'_>>) -> Result<Self> {
        let (queues, transport) = match init.kind {
            Kind::Gsi { .. } if caller.is_some() => return Err(EOPNOTSUPP),
            Kind::Gsi {
                send_cq,
                receive_cq,
            } => (
                None,
                Transport::Gsi(Gsi::new(device, &init, send_cq, receive_cq)?),
            ),
            _ => {
                let qp = Connected::new(device, &init, caller)?;
                (qp.queues.clone(), Transport::Connected(qp))
            }
        };
        Ok(Self { queues, transport })
    }

    fn number(&self) -> u32 {
        match &self.transport {
            Transport::Connected(qp) => qp.number,
            Transport::Gsi(_) => Gsi::NUMBER,
        }
    }

    fn capacity(&self) -> Capacity {
        match &self.transport {
            Transport::Connected(qp) => qp.capacity,
            Transport::Gsi(qp) => qp.capacity,
        }
    }

    fn modify(&self, device: &Device, modify: &Modify) -> Result {
        match &self.transport {
            Transport::Connected(qp) => Shared::modify(&qp.shared, device, modify),
            Transport::Gsi(qp) => qp.modify(modify),
        }
    }

    fn query(&self) -> Result<Report> {
        match &self.transport {
            Transport::Connected(qp) => Shared::query(&qp.shared),
            Transport::Gsi(qp) => qp.query(),
        }
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        match &self.transport {
            Transport::Connected(qp) => qp.describe(details),
            Transport::Gsi(_) => Ok(()),
        }
    }

    #[inline(always)]
    fn post_send(&self, requests: &mut SendList<'_, Qedr>) -> Result {
        match (&self.queues, &self.transport) {
            (Some(queues), _) => queues.send.post(requests),
            (None, Transport::Gsi(qp)) => qp.post_send(requests),
            (None, Transport::Connected(_)) => Err(EINVAL),
        }
    }

    #[inline(always)]
    fn post_receive(&self, requests: &mut ReceiveList<'_>) -> Result {
        match (&self.queues, &self.transport) {
            (Some(queues), _) => queues.receive.post(requests),
            (None, Transport::Gsi(qp)) => qp.post_receive(requests),
            (None, Transport::Connected(_)) => Err(EINVAL),
        }
    }

    #[inline(always)]
    fn post_lone_send(&self, request: &mut Lone<'_, wr::Send<'_, Qedr>>) {
        if let Some(queues) = &self.queues {
            queues.send.post_lone(request);
        }
    }

    #[inline(always)]
    fn post_lone_receive(&self, request: &mut Lone<'_, ()>) {
        if let Some(queues) = &self.queues {
            queues.receive.post_lone(request);
        }
    }
}
