// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod backlog;
mod connected;
mod connection;
mod layout;
mod machine;
mod plan;
mod state;

use crate::{
    datapath::qp::KernelQp,
    device::{Caller, Device, Qedr},
    gsi::{self, Gsi},
    memory::Ring,
};
use connected::Connected;
use kernel::{prelude::*, sync::Arc};
use rdma::{
    qp::{Capacity, Init, Modify, Report, Type},
    wr::{RecvList, SendList},
};
use state::QpState;

pub(crate) struct Qp {
    /// The data path of a kernel client's connected QP.
    kernel: Option<Arc<KernelQp>>,
    transport: Transport,
}

enum Transport {
    /// RC or XRC, which firmware runs.
    Connected(Connected),
    /// QP1, which the driver runs.
    Gsi(Gsi),
}

impl Qp {
    /// Has `start` begin an iWARP handshake, of which `client` is to hear.
    pub(crate) fn connect(
        &self,
        device: &Device,
        client: rdma::iw::Connection,
        start: impl FnOnce(&mut qed::qp::Qp<Ring>) -> Result,
    ) -> Result {
        match &self.transport {
            Transport::Connected(qp) => QpState::connect(&qp.state, device, client, start),
            Transport::Gsi(_) => Err(EINVAL),
        }
    }
}

#[vtable]
impl rdma::qp::Operations<Qedr> for Qp {
    fn create(device: &Device, init: Init<'_, Qedr>, caller: Option<Caller<'_>>) -> Result<Self> {
        let (kernel, transport) = match init.qp_type {
            Type::GSI if caller.is_some() || init.srq.is_some() || !device.is_roce() => {
                return Err(EOPNOTSUPP)
            }
            Type::GSI => (None, Transport::Gsi(Gsi::new(device, &init)?)),
            _ => {
                let qp = Connected::new(device, &init, caller)?;
                (qp.kernel.clone(), Transport::Connected(qp))
            }
        };
        Ok(Self { kernel, transport })
    }

    fn number(&self) -> u32 {
        match &self.transport {
            Transport::Connected(qp) => qp.number,
            Transport::Gsi(_) => gsi::QP_NUMBER,
        }
    }

    fn capacity(&self) -> Capacity {
        match &self.transport {
            Transport::Connected(qp) => qp.capacity,
            Transport::Gsi(qp) => qp.capacity,
        }
    }

    fn modify(&self, device: &Device, modify: &Modify, _: Option<rdma::Udata<'_>>) -> Result {
        match &self.transport {
            Transport::Connected(qp) => QpState::modify(&qp.state, device, modify),
            Transport::Gsi(qp) => qp.modify(modify),
        }
    }

    fn query(&self) -> Result<Report> {
        match &self.transport {
            Transport::Connected(qp) => QpState::query(&qp.state),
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
        match (&self.kernel, &self.transport) {
            (Some(qp), _) => qp.send.post(requests),
            (None, Transport::Gsi(qp)) => qp.post_send(requests),
            (None, Transport::Connected(_)) => Err(EINVAL),
        }
    }

    #[inline(always)]
    fn post_recv(&self, requests: &mut RecvList<'_>) -> Result {
        match (&self.kernel, &self.transport) {
            (Some(qp), _) => qp.recv.post(requests),
            (None, Transport::Gsi(qp)) => qp.post_recv(requests),
            (None, Transport::Connected(_)) => Err(EINVAL),
        }
    }
}
