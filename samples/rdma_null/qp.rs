// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: RC, and the QP1 that the core asks of every RoCE device.

use crate::{cq::Seat, Null, MAX_DEPTH};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, new_spinlock_irq, SpinLockIrq},
};
use rdma::{
    qp::{Attributes, Capacity, Init, Kind, Modify, Report, State},
    wc::{self, Status},
    wr::{Posting, ReceiveList, SendList},
    Caller, Details, Device,
};

const QP1: u32 = 1;

struct Queues {
    state: State,
    attributes: Attributes,
    sends: Posting,
    receives: Posting,
}

pub(crate) struct Qp {
    number: u32,
    capacity: Capacity,
    queues: Pin<KBox<SpinLockIrq<Queues>>>,
    send_seat: Seat,
    receive_seat: Seat,
}

impl Qp {
    /// Runs a verb, and then lets the CQs have what it has made due.
    fn run(&self, verb: impl FnOnce(&mut Queues) -> Result) -> Result {
        let mut queues = self.queues.lock();
        let result = verb(&mut queues);
        if queues.state == State::Error {
            self.send_seat.finish(Status::FLUSHED);
            self.receive_seat.finish(Status::FLUSHED);
        } else if self.number == QP1 {
            self.send_seat.finish(Status::SUCCESS);
        }
        result
    }
}

impl rdma::qp::Operations<Null> for Qp {
    fn create(
        device: &Device<Null>,
        init: Init<'_, Null>,
        _: Option<Caller<'_, Null>>,
    ) -> Result<Self> {
        let (send_cq, receive_cq) = match init.kind {
            Kind::Rc {
                send_cq,
                receive_cq,
                ..
            }
            | Kind::Gsi {
                send_cq,
                receive_cq,
            } => (send_cq, receive_cq),
            _ => return Err(EOPNOTSUPP),
        };
        let capacity = init.capacity;
        if capacity.sends.max(capacity.receives) > MAX_DEPTH {
            return Err(EINVAL);
        }
        let (sends, sent) = init.send_journal(capacity.sends)?;
        let (receives, received) = init.receive_journal(capacity.receives)?;
        let queues = Queues {
            state: State::Reset,
            attributes: Attributes::default(),
            sends,
            receives,
        };
        // No packet names a QP, so the numbers may repeat.
        let serial = device.qps_created.fetch_add(1, Relaxed) & 0xffff;
        Ok(Self {
            number: match init.kind {
                Kind::Gsi { .. } => QP1,
                _ => 0x1_0000 | serial,
            },
            capacity,
            queues: KBox::pin_init(new_spinlock_irq!(queues), GFP_KERNEL)?,
            send_seat: Seat::new(send_cq, sent, wc::SEND)?,
            receive_seat: Seat::new(receive_cq, received, wc::RECEIVE)?,
        })
    }

    fn number(&self) -> u32 {
        self.number
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn modify(&self, _: &Device<Null>, modify: &Modify) -> Result {
        self.run(|queues| {
            let next = modify.next_state(queues.state)?;
            // A reset would have to empty the journals.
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
            if !matches!(queues.state, State::ReadyToSend | State::Error) {
                return Err(EINVAL);
            }
            if self.number != QP1 {
                queues.state = State::Error;
            }
            requests.post(&mut queues.sends, |_, _| Ok(()))
        })
    }

    fn post_receive(&self, requests: &mut ReceiveList<'_>) -> Result {
        self.run(|queues| match queues.state {
            State::Reset => Err(EINVAL),
            _ => requests.post(&mut queues.receives, |_, _| Ok(())),
        })
    }

    fn describe(&self, details: &mut Details) -> Result {
        details.number(c"send_depth", self.capacity.sends)?;
        details.number(c"receive_depth", self.capacity.receives)
    }
}
