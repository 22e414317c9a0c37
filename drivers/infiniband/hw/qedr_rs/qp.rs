// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod connected;
mod kernel_queues;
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
use kernel::prelude::*;
use rdma::{
    qp::{Capacity, Init, Kind, Modify, Report},
    wr::{ReceiveList, SendList},
};

pub(crate) enum Qp {
    /// RC or XRC, which firmware runs.
    Connected(Connected),
    /// QP1, which the driver runs.
    Gsi(Gsi),
}

impl rdma::qp::Operations<Qedr> for Qp {
    fn create(device: &Device, init: Init<'_, Qedr>, caller: Option<Caller<'_>>) -> Result<Self> {
        match init.kind {
            Kind::Gsi { .. } if caller.is_some() => Err(EOPNOTSUPP),
            Kind::Gsi {
                send_cq,
                receive_cq,
            } => Gsi::new(device, &init, send_cq, receive_cq).map(Self::Gsi),
            _ => Connected::new(device, &init, caller).map(Self::Connected),
        }
    }

    fn number(&self) -> u32 {
        match self {
            Self::Connected(qp) => qp.number,
            Self::Gsi(_) => Gsi::NUMBER,
        }
    }

    fn capacity(&self) -> Capacity {
        match self {
            Self::Connected(qp) => qp.capacity,
            Self::Gsi(qp) => qp.capacity,
        }
    }

    fn modify(&self, device: &Device, modify: &Modify) -> Result {
        match self {
            Self::Connected(qp) => Shared::modify(&qp.shared, device, modify),
            Self::Gsi(qp) => qp.modify(modify),
        }
    }

    fn query(&self) -> Result<Report> {
        match self {
            Self::Connected(qp) => Shared::query(&qp.shared),
            Self::Gsi(qp) => qp.query(),
        }
    }

    #[inline(always)]
    fn post_send(&self, requests: &mut SendList<'_, Qedr>) -> Result {
        match self {
            Self::Connected(qp) => qp.queues.as_ref().ok_or(EINVAL)?.send.post(requests),
            Self::Gsi(qp) => qp.post_send(requests),
        }
    }

    #[inline(always)]
    fn post_receive(&self, requests: &mut ReceiveList<'_>) -> Result {
        match self {
            Self::Connected(qp) => qp.queues.as_ref().ok_or(EINVAL)?.receive.post(requests),
            Self::Gsi(qp) => qp.post_receive(requests),
        }
    }
}
