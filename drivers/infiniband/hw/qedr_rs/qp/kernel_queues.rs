// SPDX-License-Identifier: GPL-2.0

//! The work queues of a kernel client's QP: setting them up, and keeping them in step with its
//! state.

use super::{
    plan::{Queues, Receives},
    post::{Gate, Producer, ReceiveHalf, SendHalf},
    Shared,
};
use crate::{
    cq::{self, Berth, Ledger, Source, SrqUser, WorkQueue},
    device::{Device, Qedr},
    memory::{KernelRing, KernelWriter, Ring},
};
use hsi::{doorbell, CountedQueue, SendQueue, Shape, Slot};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc},
};
use rdma::{
    qp::{Init, State},
    wr::{Pending, Posting},
};

/// A work queue that has its place in its CQ, and lacks only its icid.
struct Draft {
    shape: Shape,
    ring: KernelRing,
    ledger: Arc<Ledger>,
    posting: Posting,
}

impl Draft {
    fn new(
        device: &Device,
        (shape, slot_count): (Shape, usize),
        (posting, pending): (Posting, Pending),
        cq: &Arc<cq::Shared>,
        source: impl FnOnce(WorkQueue) -> Source,
    ) -> Result<(Self, Berth)> {
        let mut slots = KVVec::with_capacity(slot_count, GFP_KERNEL)?;
        for _ in 0..slot_count {
            slots.push(Slot::new(), GFP_KERNEL)?;
        }
        let ledger = Arc::new(Ledger::new(slots), GFP_KERNEL)?;
        let berth = Berth::new(cq, source(WorkQueue::new(ledger.clone(), pending)))?;
        let draft = Self {
            shape,
            ring: KernelRing::for_work(device, shape)?,
            ledger,
            posting,
        };
        Ok((draft, berth))
    }

    /// `queue` makes the queue's format, and gives the value of its idle doorbell.
    fn finish<Q>(
        self,
        device: &Device,
        offset: u32,
        queue: impl FnOnce(KernelRing, Shape, &Ledger) -> (Q, u32),
    ) -> Result<Producer<Q>> {
        let (queue, idle) = queue(self.ring, self.shape, &self.ledger);
        Ok(Producer {
            gate: Gate::Closed,
            queue,
            ledger: self.ledger,
            posting: self.posting,
            doorbell: qed::Doorbell::new(&device.window, offset, idle)?,
        })
    }
}

/// The queues of a QP that firmware does not know yet. It must be told their [`Self::handle`].
pub(super) struct Preparation {
    send: (Draft, Berth),
    receive: (Option<Draft>, Berth),
}

impl Preparation {
    pub(super) fn new(
        device: &Device,
        init: &Init<'_, Qedr>,
        queues: &Queues<'_>,
        qp: &Arc<Shared>,
    ) -> Result<Self> {
        // A kernel client's request has no field for the SRQ that an XRC sender must name.
        let (receives, receive_cq) = queues.receive.ok_or(EOPNOTSUPP)?;
        let (shape, send_cq) = queues.send;
        let journal = init.send_journal(shape.depth())?;
        let size = (shape, shape.slots());
        let srq_user = matches!(receives, Receives::Shared(_)).then(|| qp.clone());
        let source = |queue| Source::Send(queue, srq_user);
        let send = Draft::new(device, size, journal, &send_cq.shared, source)?;

        let cq = &receive_cq.shared;
        let receive = match receives {
            Receives::Own(shape) => {
                let journal = init.receive_journal(shape.depth())?;
                let (draft, berth) = Draft::new(device, (shape, 1), journal, cq, Source::Receive)?;
                (Some(draft), berth)
            }
            Receives::Shared(srq) => {
                let source =
                    Source::Shared(SrqUser::new(srq.journal()?, init.receiver(), qp.clone()));
                (None, Berth::new(cq, source)?)
            }
        };
        Ok(Self { send, receive })
    }

    pub(super) fn rings(&self) -> (Ring, Option<Ring>) {
        let ring = |draft: &Draft| Ring::Kernel(draft.ring.clone());
        (ring(&self.send.0), self.receive.0.as_ref().map(ring))
    }

    pub(super) fn handle(&self) -> hsi::Handle {
        hsi::Handle {
            send: self.send.1.key,
            receive: self.receive.1.key,
        }
    }

    pub(super) fn finish(
        self,
        device: &Device,
        hardware: &qed::qp::Qp<Ring>,
        signal_all: bool,
    ) -> Result<Arc<KernelQueues>> {
        let ((send, send_berth), (receive, receive_berth)) = (self.send, self.receive);
        let send = send.finish(device, doorbell::SEND_OFFSET, |ring, shape, ledger| {
            let queue = SendQueue::new(ring, shape, hardware.requester_icid(), signal_all);
            let idle = queue.doorbell(ledger);
            (queue, idle)
        })?;
        let receive = receive.map(|draft| {
            draft.finish(device, doorbell::RECEIVE_OFFSET, |ring, shape, ledger| {
                let queue =
                    CountedQueue::new(KernelWriter::from(ring), shape, hardware.responder_icid());
                let idle = queue.doorbell(ledger);
                (queue, idle)
            })
        });
        let receive = receive.transpose()?;
        let queues = pin_init!(KernelQueues {
            send <- pin_init!(SendHalf {
                producer <- new_spinlock_irq!(send),
                berth: send_berth,
                atomics: device.limits().atomics,
            }),
            receive <- pin_init!(ReceiveHalf {
                producer <- new_spinlock_irq!(receive),
                berth: receive_berth,
            }),
        });
        Arc::pin_init(queues, GFP_KERNEL)
    }
}

#[pin_data]
pub(super) struct KernelQueues {
    #[pin]
    pub(super) send: SendHalf,
    #[pin]
    pub(super) receive: ReceiveHalf,
}

impl KernelQueues {
    /// Refuses further requests, before firmware is told to reset the QP.
    pub(super) fn close(&self) {
        self.each_gate(Gate::close);
    }

    /// Holds back further requests, which are flushed once the queues [`follow`](Self::follow) to
    /// the error state.
    pub(super) fn bypass_firmware(&self) {
        self.each_gate(|gate| *gate = Gate::Flushing);
    }

    fn each_gate(&self, change: impl Fn(&mut Gate)) {
        change(&mut self.send.producer.lock().gate);
        if let Some(producer) = &mut *self.receive.producer.lock() {
            change(&mut producer.gate);
        }
    }

    /// The QP is now in `state`.
    pub(super) fn follow(&self, state: State) {
        if state == State::Reset {
            self.send.berth.scrub();
            // What the QP has taken from an SRQ is still the client's to get.
            if self.receive.producer.lock().is_some() {
                self.receive.berth.scrub();
            }
        }
        self.follow_send(state);
        self.follow_receive(state);
    }

    fn follow_send(&self, state: State) {
        let producer = &mut *self.send.producer.lock();
        match state {
            State::Reset => {
                producer.queue.reset(&producer.ledger);
                let idle = producer.queue.doorbell(&producer.ledger);
                producer.restart(&self.send.berth, idle);
            }
            State::Init | State::ReadyToReceive => {}
            State::ReadyToSend | State::Draining => producer.gate = Gate::Open,
            State::Error => producer.fail(&self.send.berth),
        }
    }

    fn follow_receive(&self, state: State) {
        let Some(producer) = &mut *self.receive.producer.lock() else {
            return;
        };
        match state {
            State::Reset => {
                producer.queue.reset(&producer.ledger);
                let idle = producer.queue.doorbell(&producer.ledger);
                producer.restart(&self.receive.berth, idle);
            }
            State::Init => producer.gate = Gate::Early,
            State::ReadyToReceive => {
                producer.gate = Gate::Open;
                // Until now there was no responder to hear the doorbell.
                let posted = producer.queue.doorbell(&producer.ledger);
                producer.doorbell.ring(posted);
            }
            State::ReadyToSend | State::Draining => {}
            State::Error => producer.fail(&self.receive.berth),
        }
    }

    /// Removes the entries of a destroyed QP from its CQs.
    pub(super) fn scrub(&self) {
        self.send.berth.scrub();
        self.receive.berth.scrub();
    }
}
