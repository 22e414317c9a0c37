// SPDX-License-Identifier: GPL-2.0

//! Posting a kernel client's requests to a connected QP.

use crate::{
    cq::{Berth, Ledger, Source},
    device::Qedr,
    memory::{KernelRing, KernelWriter},
};
use hsi::{CountedQueue, PostError, SendQueue};
use kernel::{
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use rdma::wr::{self, Lone, Operation, Posting, ReceiveList, SendList, Ticket};

/// What becomes of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gate {
    /// It is refused.
    Closed,
    /// It goes into the ring, which firmware does not serve yet.
    Early,
    /// It goes to firmware, which also flushes it if the QP has failed.
    Open,
    /// The driver completes it as flushed.
    Flushing,
}

impl Gate {
    /// A queue that is being flushed may go on: that does not touch its ring.
    pub(super) fn close(&mut self) {
        if *self != Self::Flushing {
            *self = Self::Closed;
        }
    }
}

pub(super) struct Producer<Q> {
    pub(super) gate: Gate,
    pub(super) queue: Q,
    pub(super) ledger: Arc<Ledger>,
    pub(super) posting: Posting,
    pub(super) doorbell: qed::Doorbell<u32>,
}

impl<Q> Producer<Q> {
    /// The QP has been reset, and the queue emptied.
    pub(super) fn restart(&mut self, berth: &Berth, idle_doorbell: u32) {
        self.gate = Gate::Closed;
        self.doorbell.record(idle_doorbell);
        berth.update(|source| source.reset(&mut self.posting));
    }

    /// The QP has failed. Firmware flushes only a queue that it serves, and only into a working CQ.
    pub(super) fn fail(&mut self, berth: &Berth) {
        if self.gate != Gate::Open || berth.cq_has_failed() {
            self.gate = Gate::Flushing;
            berth.update(Source::start_flushing);
        }
    }

    /// Deals with a list at a gate that does not lead to the ring. `accept` enters it in the journal.
    #[cold]
    fn divert(&mut self, berth: &Berth, accept: impl FnOnce(&mut Posting) -> Result) -> Result {
        if self.gate == Gate::Closed {
            return Err(EINVAL);
        }
        let result = accept(&mut self.posting);
        berth.update(|_| ());
        result
    }
}

#[inline(always)]
pub(crate) fn refusal(error: PostError) -> Error {
    match error {
        PostError::Full => ENOMEM,
        PostError::Invalid => EINVAL,
    }
}

#[inline(always)]
pub(crate) fn buffers(sges: &[wr::Sge]) -> impl ExactSizeIterator<Item = hsi::Sge> + Clone + '_ {
    sges.iter().map(buffer)
}

#[inline(always)]
fn buffer(sge: &wr::Sge) -> hsi::Sge {
    hsi::Sge {
        address: sge.address,
        length: sge.length,
        key: sge.key,
    }
}

#[inline(always)]
fn request(ticket: Ticket, send: &wr::Send<'_, Qedr>) -> hsi::Request {
    hsi::Request {
        id: ticket,
        flags: send.flags(),
        xrc_srq: 0,
    }
}

/// What moves a message, in firmware's terms.
#[inline(always)]
fn transfer(operation: &Operation<'_, Qedr>) -> Option<hsi::Operation> {
    Some(match *operation {
        Operation::Send => hsi::Operation::send(),
        Operation::SendWithImmediate(immediate) => hsi::Operation::send_immediate(immediate),
        Operation::SendWithInvalidate(key) => hsi::Operation::send_invalidate(key),
        Operation::Write(to) => hsi::Operation::write(remote(to)),
        Operation::WriteWithImmediate(to, immediate) => {
            hsi::Operation::write_immediate(remote(to), immediate)
        }
        Operation::Read(from) => hsi::Operation::read(remote(from)),
        Operation::ReadWithInvalidate(from) => hsi::Operation::read_invalidate(remote(from)),
        _ => return None,
    })
}

#[inline(always)]
fn remote(wr::Remote { address, key }: wr::Remote) -> hsi::Remote {
    hsi::Remote { address, key }
}

#[pin_data]
pub(super) struct SendHalf {
    #[pin]
    pub(super) producer: SpinLockIrq<Producer<SendQueue<KernelRing>>>,
    pub(super) berth: Berth,
    pub(super) atomics: bool,
}

impl SendHalf {
    #[inline(always)]
    pub(super) fn post_lone(&self, lone: &mut Lone<'_, wr::Send<'_, Qedr>>) -> Option<()> {
        let producer = &mut *self.producer.lock();
        if producer.gate != Gate::Open {
            return None;
        }
        let (queue, ledger) = (&mut producer.queue, &*producer.ledger);
        lone.post(
            &mut producer.posting,
            #[inline(always)]
            |ticket, send, sge| {
                let request = || request(ticket, send);
                match send.operation().ok()? {
                    // By far the commonest, and shorter with its fields known.
                    Operation::Send => queue
                        .transfer_one(ledger, || (request(), hsi::Operation::send(), buffer(sge))),
                    other => {
                        let transfer = transfer(&other)?;
                        queue.transfer_one(ledger, || (request(), transfer, buffer(sge)))
                    }
                }
                .then_some(())
            },
        )?;
        producer.doorbell.ring(queue.commit(ledger)?);
        Some(())
    }

    #[inline(always)]
    pub(super) fn post(&self, requests: &mut SendList<'_, Qedr>) -> Result {
        let producer = &mut *self.producer.lock();
        if producer.gate != Gate::Open {
            return producer.divert(&self.berth, |journal| requests.post(journal, |_, _| Ok(())));
        }
        let (queue, ledger) = (&mut producer.queue, &*producer.ledger);
        let result = requests.post(&mut producer.posting, |ticket, request| {
            self.stage(queue, ledger, ticket, request)
        });
        if let Some(posted) = queue.commit(ledger) {
            producer.doorbell.ring(posted);
        }
        result
    }

    #[inline(always)]
    fn stage(
        &self,
        queue: &mut SendQueue<KernelRing>,
        ledger: &Ledger,
        ticket: Ticket,
        send: wr::Send<'_, Qedr>,
    ) -> Result {
        let (request, operation) = (request(ticket, &send), send.operation()?);
        let Some(transfer) = transfer(&operation) else {
            return self.stage_other(queue, ledger, request, operation, send.sges()?);
        };
        match send.inline_data() {
            Some(pieces) => queue.inline_list(ledger, request, transfer, pieces),
            None => queue.transfer(ledger, request, transfer, buffers(send.sges()?)),
        }
        .map_err(refusal)
    }

    /// Stages an operation that moves no message.
    #[inline(never)]
    fn stage_other(
        &self,
        queue: &mut SendQueue<KernelRing>,
        ledger: &Ledger,
        request: hsi::Request,
        operation: Operation<'_, Qedr>,
        sges: &[wr::Sge],
    ) -> Result {
        match operation {
            Operation::CompareSwap {
                target,
                compare,
                swap,
            } if self.atomics => {
                let atomic = hsi::Atomic::CompareSwap { compare, swap };
                queue.atomic(ledger, request, atomic, remote(target), buffers(sges))
            }
            Operation::FetchAdd(target, addend) if self.atomics => {
                let atomic = hsi::Atomic::FetchAdd(addend);
                queue.atomic(ledger, request, atomic, remote(target), buffers(sges))
            }
            Operation::Invalidate(key) => queue.invalidate(ledger, request, key),
            Operation::Register {
                mr,
                key,
                access,
                address,
                length,
                page_size,
            } if page_size.is_power_of_two() => {
                let region = hsi::Registration {
                    key,
                    access: hsi::Access(access.into()),
                    address,
                    length,
                    page_shift: page_size.trailing_zeros(),
                    page_list: mr.fast_list()?.address(),
                };
                queue.register(ledger, request, region)
            }
            _ => Err(PostError::Invalid),
        }
        .map_err(refusal)
    }
}

#[pin_data]
pub(super) struct ReceiveHalf {
    /// `None` if the QP has an SRQ.
    #[pin]
    pub(super) producer: SpinLockIrq<Option<Producer<CountedQueue<KernelWriter>>>>,
    pub(super) berth: Berth,
}

impl ReceiveHalf {
    #[inline(always)]
    pub(super) fn post_lone(&self, lone: &mut Lone<'_, ()>) -> Option<()> {
        let producer = &mut *self.producer.lock();
        let producer = producer.as_mut().filter(|it| it.gate == Gate::Open)?;
        let (queue, ledger) = (&mut producer.queue, &*producer.ledger);
        let posted = lone.post(
            &mut producer.posting,
            #[inline(always)]
            |ticket, sge| queue.post_one(buffer(sge)).map(|()| ticket),
        )?;
        producer.doorbell.ring(queue.commit(ledger, posted as u32));
        Some(())
    }

    #[inline(always)]
    pub(super) fn post(&self, requests: &mut ReceiveList<'_>) -> Result {
        let producer = &mut *self.producer.lock();
        let producer = producer.as_mut().ok_or(EINVAL)?;
        if !matches!(producer.gate, Gate::Early | Gate::Open) {
            return producer.divert(&self.berth, |journal| requests.post(journal, |_, _| Ok(())));
        }
        let (queue, ledger) = (&mut producer.queue, &*producer.ledger);
        let mut posted = None;
        let result = requests.post(&mut producer.posting, |ticket, sges| {
            queue.post(buffers(sges)).map_err(refusal)?;
            posted = Some(ticket);
            Ok(())
        });
        if let Some(posted) = posted {
            producer.doorbell.ring(queue.commit(ledger, posted as u32));
        }
        result
    }
}
