// SPDX-License-Identifier: GPL-2.0

//! Checks what a connected QP is asked to be, and works out its queues.

use crate::{
    cq::{Cq, Demand},
    device::{Device, Qedr},
    domain::{Pd, Xrcd},
    srq::Srq,
};
use hsi::Shape;
use kernel::prelude::*;
use rdma::{
    qp::{Capacity, Init, Kind},
    srq::Operations as _,
};

/// Where a QP's receive buffers come from.
#[derive(Clone, Copy)]
pub(super) enum Receives<'a> {
    Own(Shape),
    Shared(&'a Srq),
}

impl Receives<'_> {
    pub(super) fn demand(self) -> Demand {
        match self {
            Self::Own(shape) => demand(shape),
            Self::Shared(srq) => Demand {
                depth: srq.capacity().requests,
                srq: Some(srq.id()),
            },
        }
    }
}

pub(super) fn demand(shape: Shape) -> Demand {
    Demand {
        depth: shape.depth(),
        srq: None,
    }
}

/// The queues of an RC QP or of an XRC sender.
pub(super) struct Queues<'a> {
    pub(super) pd: &'a Pd,
    pub(super) send: (Shape, &'a Cq),
    pub(super) receive: Option<(Receives<'a>, &'a Cq)>,
}

pub(super) enum Plan<'a> {
    Queues(Queues<'a>),
    XrcTarget(&'a Xrcd),
}

impl<'a> Plan<'a> {
    /// Also gives the capacity to report, which is zero for a queue that the QP does not have.
    pub(super) fn new(device: &Device, init: &Init<'a, Qedr>) -> Result<(Self, Capacity)> {
        let (pd, send_cq, receive) = match init.kind {
            Kind::Rc {
                pd,
                send_cq,
                receive_cq,
                srq,
            } => (pd, send_cq, Some((srq, receive_cq))),
            Kind::XrcSender { pd, send_cq } => (pd, send_cq, None),
            Kind::XrcTarget(domain) => return Ok((Self::XrcTarget(domain), Capacity::default())),
            Kind::Gsi { .. } => return Err(EINVAL),
        };

        let limits = device.limits();
        let check = |field, value: u32, limit| device.check_limit("a QP", field, value, limit);
        let mut size = init.capacity;
        check("max_send_wr", size.sends, limits.max_wr)?;
        check("max_send_sge", size.send_sges, limits.max_sge)?;
        check("max_inline_data", size.inline_bytes, limits.max_inline)?;
        let send = Shape::send(size.sends, size.send_sges, size.inline_bytes).ok_or(EINVAL)?;
        let receive = match receive {
            Some((None, cq)) => {
                check("max_recv_wr", size.receives, limits.max_wr)?;
                check("max_recv_sge", size.receive_sges, limits.max_sge)?;
                let shape = Shape::receive(size.receives, size.receive_sges);
                Some((Receives::Own(shape.ok_or(EINVAL)?), cq))
            }
            other => {
                (size.receives, size.receive_sges) = (0, 0);
                other.and_then(|(srq, cq)| Some((Receives::Shared(srq?), cq)))
            }
        };
        let send = (send, send_cq);
        Ok((Self::Queues(Queues { pd, send, receive }), size))
    }
}
