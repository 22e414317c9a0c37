// SPDX-License-Identifier: GPL-2.0

//! The work queues of a kernel client's QP: setting them up, and keeping them in step with its state.

use super::{
    cq::{Attachment, KernelCq},
    producer::{Mode, Producer},
    recv::ReceiveQueue,
    ring::WorkRing,
    send::SendQueue,
    srq::KernelSrq,
    work_queue::WorkQueue,
};
use crate::{
    device::{Device, Qedr},
    events::QpListener,
    memory::Ring,
};
use hsi::{
    doorbell::{receive_flags, SEND_OFFSET},
    QueueKind, Shape, WqeInfo,
};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc},
};
use rdma::{
    qp::{Init, State},
    wr,
};

/// Where a QP takes its receives from.
pub(crate) enum Receives {
    Own(Shape),
    Srq(Arc<KernelSrq>),
}

type Rings = (WorkRing, wr::Producer<WqeInfo>);

/// The queues of a QP that firmware does not know yet, and that therefore has no icids.
pub(crate) struct Builder {
    send: (Rings, Attachment),
    recv: (Option<Rings>, Attachment),
}

impl Builder {
    pub(crate) fn new(
        device: &Device,
        init: &Init<'_, Qedr>,
        (send, send_cq): (Shape, &Arc<KernelCq>),
        (receives, recv_cq): (Receives, &Arc<KernelCq>),
        qp: Arc<dyn QpListener>,
    ) -> Result<Self> {
        let qp = matches!(receives, Receives::Srq(_)).then_some(qp);
        let attach = |cq, shadow, srq, kind| {
            Attachment::new(
                cq,
                WorkQueue {
                    shadow,
                    srq,
                    qp: qp.clone(),
                },
                kind,
            )
        };

        let (producer, consumer) = init.send_shadow(send.depth())?;
        let send_cq = attach(send_cq, consumer, None, QueueKind::Send)?;
        let send = ((WorkRing::new(device, send)?, producer), send_cq);
        let recv = match receives {
            Receives::Own(shape) => {
                let (producer, consumer) = init.recv_shadow(shape.depth())?;
                let cq = attach(recv_cq, consumer, None, QueueKind::Receive)?;
                (Some((WorkRing::new(device, shape)?, producer)), cq)
            }
            Receives::Srq(srq) => (
                None,
                attach(
                    recv_cq,
                    init.recv_shadow(0)?.1,
                    Some((srq, init.srq_qp())),
                    QueueKind::Srq,
                )?,
            ),
        };
        Ok(Self { send, recv })
    }

    /// The send ring and the receive ring, for firmware.
    pub(crate) fn rings(&self) -> (Ring, Option<Ring>) {
        let ring = |(ring, _): &Rings| Ring::KernelWork(ring.0.pages());
        (ring(&self.send.0), self.recv.0.as_ref().map(ring))
    }

    /// What firmware is to put into the QP's CQEs.
    pub(crate) fn handle(&self) -> hsi::Handle {
        hsi::Handle {
            send: self.send.1.key,
            receive: self.recv.1.key,
        }
    }

    pub(crate) fn build(
        self,
        device: &Device,
        init: &Init<'_, Qedr>,
        hardware: &qed::qp::Qp<Ring>,
    ) -> Result<Arc<KernelQp>> {
        let (((ring, shadow), send_cq), (recv, recv_cq)) = (self.send, self.recv);
        let protocol = device.protocol;
        // Firmware has an iWARP QP from the start, and makes it ready without a verb.
        let mode = if device.is_roce() {
            Mode::Closed
        } else {
            Mode::Offloaded
        };

        let mut ring =
            hsi::SendQueue::new(ring, hardware.requester_icid(), init.signal_all, protocol);
        let doorbell = qed::Doorbell::new(&device.dpi, SEND_OFFSET, ring.reset())?;
        let send = Producer {
            mode,
            ring,
            shadow,
            doorbell,
        };
        let recv = recv.map(|(ring, shadow)| -> Result<_> {
            let ring = hsi::ReceiveQueue::new(ring, hardware.responder_icid());
            let doorbell =
                qed::Doorbell::new(&device.dpi, protocol.receive_offset(), ring.doorbell(0))?;
            Ok(Producer {
                mode,
                ring,
                shadow,
                doorbell,
            })
        });
        let recv = recv.transpose()?;
        let flags_offset = protocol.receive_flags_offset().filter(|_| recv.is_some());
        let value = receive_flags(hardware.responder_icid());
        let flags = flags_offset.map(|offset| qed::FixedDoorbell::new(&device.dpi, offset, value));
        let flags = flags.transpose()?;
        let qp = pin_init!(KernelQp {
            send <- pin_init!(SendQueue {
                producer <- new_spinlock_irq!(send),
                cq: send_cq,
                atomics: device.limits().atomics,
                immediates: device.is_roce(),
            }),
            recv <- pin_init!(ReceiveQueue {
                producer <- new_spinlock_irq!(recv),
                flags,
                cq: recv_cq,
                max_sge: init.capacity.max_recv_sge.max(1) as usize,
            }),
        });
        Arc::pin_init(qp, GFP_KERNEL)
    }
}

#[pin_data]
pub(crate) struct KernelQp {
    #[pin]
    pub(crate) send: SendQueue,
    #[pin]
    pub(crate) recv: ReceiveQueue,
}

impl KernelQp {
    fn stop(&self, mode: Mode) {
        self.send.producer.lock().stop(mode);
        if let Some(producer) = &mut *self.recv.producer.lock() {
            producer.stop(mode);
        }
    }

    /// Refuses further requests, before firmware is told to reset the QP.
    pub(crate) fn close(&self) {
        self.stop(Mode::Closed);
    }

    /// Holds back further requests, which are flushed once the queues [`follow`](Self::follow) to
    /// the error state.
    pub(crate) fn hold(&self) {
        self.stop(Mode::Held);
    }

    /// The QP is now in `state`. The flags say whether its send CQ and its receive CQ have failed.
    pub(crate) fn follow(&self, state: State, [send_cq, recv_cq]: [bool; 2]) {
        self.send.follow(state, send_cq);
        self.recv.follow(state, recv_cq);
    }

    /// Removes the CQEs of a destroyed QP.
    pub(crate) fn scrub(&self) {
        self.send.cq.scrub();
        self.recv.cq.scrub();
    }
}
