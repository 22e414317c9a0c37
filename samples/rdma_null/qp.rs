// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: RC, UD, and the QP1 that the core asks of every RoCE port.

use crate::{cq::Attachment, Null, MAX_DEPTH};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, new_spinlock_irq, SpinLockIrq},
};
use rdma::{
    qp::{Attributes, Capacity, Init, Modify, Report, State, Type},
    wc::{self, Status},
    wr::{Producer, RecvList, SendList},
    Caller, Details, Device, Udata,
};

const QP1: u32 = 1;

struct Queues {
    state: State,
    attributes: Attributes,
    sends: Producer<()>,
    receives: Producer<()>,
}

pub(crate) struct Qp {
    number: u32,
    is_connected: bool,
    capacity: Capacity,
    queues: Pin<KBox<SpinLockIrq<Queues>>>,
    send_cq: Attachment,
    receive_cq: Attachment,
}

impl Qp {
    /// Runs a verb, and then lets the CQs have what it has made due.
    fn run(&self, verb: impl FnOnce(&mut Queues) -> Result) -> Result {
        let mut queues = self.queues.lock();
        let result = verb(&mut queues);
        if queues.state == State::Error {
            self.send_cq.finish(Status::WR_FLUSH_ERR);
            self.receive_cq.finish(Status::WR_FLUSH_ERR);
        } else if !self.is_connected {
            self.send_cq.finish(Status::SUCCESS);
        }
        result
    }
}

#[vtable]
impl rdma::qp::Operations<Null> for Qp {
    fn create(
        device: &Device<Null>,
        init: Init<'_, Null>,
        _: Option<Caller<'_, Null>>,
    ) -> Result<Self> {
        if !matches!(init.qp_type, Type::RC | Type::UD | Type::GSI) {
            return Err(EOPNOTSUPP);
        }
        let (send_cq, receive_cq) = init.send_cq.zip(init.recv_cq).ok_or(EINVAL)?;
        let capacity = init.capacity;
        if capacity.max_send_wr.max(capacity.max_recv_wr) > MAX_DEPTH {
            return Err(EINVAL);
        }
        let (sends, sent) = init.send_shadow(capacity.max_send_wr)?;
        let (receives, received) = init.recv_shadow(capacity.max_recv_wr)?;
        let queues = Queues {
            state: State::Reset,
            attributes: Attributes::default(),
            sends,
            receives,
        };
        // No packet names a QP, so the numbers may repeat.
        let serial = device.qps_created.fetch_add(1, Relaxed) & 0xffff;
        Ok(Self {
            number: match init.qp_type {
                Type::GSI => QP1,
                _ => 0x1_0000 | serial,
            },
            is_connected: init.qp_type == Type::RC,
            capacity,
            queues: KBox::pin_init(new_spinlock_irq!(queues), GFP_KERNEL)?,
            send_cq: Attachment::new(send_cq, sent, wc::SEND)?,
            receive_cq: Attachment::new(receive_cq, received, wc::RECV)?,
        })
    }

    fn number(&self) -> u32 {
        self.number
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn modify(&self, _: &Device<Null>, modify: &Modify, _: Option<Udata<'_>>) -> Result {
        self.run(|queues| {
            let next = modify.next_state(queues.state)?;
            // A reset would have to empty the shadow rings.
            if next == State::Reset && queues.state != State::Reset {
                return Err(EOPNOTSUPP);
            }
            queues.state = next;
            queues.attributes.update(&modify.changes);
            Ok(())
        })
    }

    fn query(&self) -> Result<Report> {
        let queues = self.queues.lock();
        Ok(Report {
            state: queues.state,
            draining: false,
            signal_all: true,
            attributes: queues.attributes,
        })
    }

    fn post_send(&self, requests: &mut SendList<'_, Null>) -> Result {
        self.run(|queues| {
            if !matches!(queues.state, State::Rts | State::Error) {
                return Err(EINVAL);
            }
            if self.is_connected {
                queues.state = State::Error;
            }
            requests.post(&mut queues.sends, |_, wr| match self.is_connected {
                true => Ok(()),
                false => wr.destination().map(drop),
            })
        })
    }

    fn post_recv(&self, requests: &mut RecvList<'_>) -> Result {
        self.run(|queues| match queues.state {
            State::Reset => Err(EINVAL),
            _ => requests.post(&mut queues.receives, |_, _| Ok(())),
        })
    }

    fn describe(&self, details: &mut Details) -> Result {
        details.number(c"send_depth", self.capacity.max_send_wr)?;
        details.number(c"receive_depth", self.capacity.max_recv_wr)
    }
}
