// SPDX-License-Identifier: GPL-2.0

//! Checks what a connected QP is asked to be, and works out its queues.

use crate::{
    cq::Cq,
    device::{Device, Qedr},
    domain::Pd,
    srq::Srq,
    xrcd_ids::Xrcd,
};
use hsi::{Demand, Shape};
use kernel::prelude::*;
use rdma::qp::{Capacity, Init, Type};

/// Where a QP's receive buffers come from.
#[derive(Clone, Copy)]
pub(super) enum Receives<'a> {
    Own(Shape),
    Srq(&'a Srq),
}

impl Receives<'_> {
    pub(super) fn demand(self) -> Demand {
        match self {
            Self::Own(shape) => demand(shape),
            Self::Srq(srq) => srq.demand(),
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
    XrcTgt(&'a Xrcd),
}

impl<'a> Plan<'a> {
    /// Also gives the capacity to report, which is zero for a queue that the QP does not have.
    pub(super) fn new(device: &Device, init: &Init<'a, Qedr>) -> Result<(Self, Capacity)> {
        let receive = match init.qp_type {
            Type::RC => Some((init.srq, init.recv_cq.ok_or(EINVAL)?)),
            _ if !device.is_roce() => return Err(EOPNOTSUPP),
            Type::XRC_INI => None,
            Type::XRC_TGT => {
                return Ok((Self::XrcTgt(init.xrcd.ok_or(EINVAL)?), Capacity::default()))
            }
            _ => return Err(EOPNOTSUPP),
        };
        let (pd, send_cq) = init.pd.zip(init.send_cq).ok_or(EINVAL)?;

        let limits = device.limits();
        let check = |field, value: u32, limit| device.check_limit("a QP", field, value, limit);
        let mut size = init.capacity;
        check("max_send_wr", size.max_send_wr, limits.max_wr)?;
        check("max_send_sge", size.max_send_sge, limits.max_sge)?;
        check("max_inline_data", size.max_inline_data, limits.max_inline)?;
        let send =
            Shape::send(size.max_send_wr, size.max_send_sge, size.max_inline_data).ok_or(EINVAL)?;
        let receive = match receive {
            Some((None, cq)) => {
                check("max_recv_wr", size.max_recv_wr, limits.max_wr)?;
                check("max_recv_sge", size.max_recv_sge, limits.max_sge)?;
                let shape = Shape::receive(size.max_recv_wr, size.max_recv_sge);
                Some((Receives::Own(shape.ok_or(EINVAL)?), cq))
            }
            other => {
                (size.max_recv_wr, size.max_recv_sge) = (0, 0);
                other.and_then(|(srq, cq)| Some((Receives::Srq(srq?), cq)))
            }
        };
        let send = (send, send_cq);
        Ok((Self::Queues(Queues { pd, send, receive }), size))
    }
}
