// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Queue pairs: their rings, their places in their CQs, and their states.

use hsi::abi::{QpRequest, QpResponse};
use hsi::limits::{MAX_DEPTH, MAX_SGES};
use hsi::{Handle, Key, Protocol, QueueKind, Shape};
use ibverbs::{
    page_bytes, shadow, Control, CreateQp, Errno, Modification, Qp, QpKind, QpParts, QpState,
    Result,
};

use crate::context::Context;
use crate::cq::Attachment;
use crate::ring::{allocate, log_refusal, Resource};
use crate::work_queue::WorkQueue;
use crate::{receive, send};

/// The places of a QP in its CQs.
#[derive(Default)]
pub(crate) struct Attachments {
    send: Option<Attachment>,
    receive: Option<Attachment>,
}

impl Attachments {
    fn handle(&self) -> Handle {
        let key = |it: &Option<Attachment>| it.as_ref().map_or(Key::default(), |it| it.key);
        Handle {
            send: key(&self.send),
            receive: key(&self.receive),
        }
    }

    fn each(&self) -> impl Iterator<Item = &Attachment> {
        self.send.iter().chain(&self.receive)
    }

    /// Takes the QP out of its CQs.
    pub(crate) fn remove(&self) {
        self.each().for_each(Attachment::remove);
    }
}

/// Refuses a capacity that is above its limit.
pub(crate) fn check_limit(object: &str, field: &str, value: u32, limit: u32) -> Result {
    if value > limit {
        log!(
            BEYOND_LIMITS,
            "{object} has a {field} of at most {limit}, not {value}"
        );
        return Err(Errno::INVALID);
    }
    Ok(())
}

/// The shapes of the QP's send and receive queues, for those that it has.
fn shapes(
    context: &Context,
    command: &CreateQp<'_, Context>,
) -> Result<(Option<Shape>, Option<Shape>)> {
    let (asked, limits) = (command.capacities, &context.limits);
    let check = |field, value, limit: u32| check_limit("a QP", field, value, limit);
    let send = || {
        check(
            "max_send_wr",
            asked.max_send_wr,
            limits.max_send_wr.min(MAX_DEPTH),
        )?;
        check("max_send_sge", asked.max_send_sge, MAX_SGES)?;
        check(
            "max_inline_data",
            asked.max_inline_data,
            context.protocol.max_inline(),
        )?;
        Shape::send(asked.max_send_wr, asked.max_send_sge, asked.max_inline_data)
            .ok_or(Errno::INVALID)
    };
    let receive = || {
        check(
            "max_recv_wr",
            asked.max_recv_wr,
            limits.max_recv_wr.min(MAX_DEPTH),
        )?;
        check("max_recv_sge", asked.max_recv_sge, MAX_SGES)?;
        Shape::receive(asked.max_recv_wr, asked.max_recv_sge).ok_or(Errno::INVALID)
    };
    Ok(match command.kind {
        QpKind::Rc { srq: None, .. } => (Some(send()?), Some(receive()?)),
        QpKind::XrcSend(_) | QpKind::XrcRecv if context.protocol == Protocol::Iwarp => {
            log!(NOT_SUPPORTED, "iWARP has no XRC");
            return Err(Errno::UNSUPPORTED);
        }
        QpKind::Rc { .. } | QpKind::XrcSend(_) => (Some(send()?), None),
        QpKind::XrcRecv => (None, None),
    })
}

pub(crate) fn create(
    context: &Context,
    command: &mut CreateQp<'_, Context>,
) -> Result<QpParts<Context>> {
    let (Some(send), receive) = shapes(context, command)? else {
        let _: QpResponse = command.execute(QpRequest::default())?;
        return Ok((Attachments::default(), None, None));
    };
    let mut attachments = Attachments::default();
    let queues = create_queues(context, command, send, receive, &mut attachments);
    let (send, receive) = queues.inspect_err(|_| attachments.remove())?;
    Ok((attachments, Some(send), receive))
}

/// The QP joins its CQs first, because its handle is made from its places there. On a failure,
/// `attachments` has those that it got.
fn create_queues(
    context: &Context,
    command: &mut CreateQp<'_, Context>,
    send: Shape,
    receive: Option<Shape>,
    attachments: &mut Attachments,
) -> Result<(send::Queue, Option<receive::Queue>)> {
    let [send_cq, recv_cq] = command.kind.cqs();
    let srq = match command.kind {
        QpKind::Rc { srq: Some(srq), .. } => Some(&srq.data().counts),
        _ => None,
    };
    let probe = srq.is_some().then(|| command.probe()).transpose()?;
    let attach = |cq: Option<_>, queue, kind| {
        let probe = probe.clone();
        Attachment::new(
            cq.ok_or(Errno::INVALID)?,
            WorkQueue { probe, ..queue },
            kind,
        )
    };
    let attach_own = |cq, shape: Shape, kind, place: &mut Option<Attachment>| -> Result<_> {
        let (producer, consumer) = shadow::new(shape.depth())?;
        let attachment = attach(cq, WorkQueue::own(consumer, shape.depth()), kind)?;
        Ok((producer, place.insert(attachment).clone()))
    };
    let send_end = attach_own(send_cq, send, QueueKind::Send, &mut attachments.send)?;
    let receive_end = receive
        .map(|shape| attach_own(recv_cq, shape, QueueKind::Receive, &mut attachments.receive));
    let receive_end = receive_end.transpose()?;
    if let Some(srq) = srq {
        attachments.receive = Some(attach(recv_cq, WorkQueue::srq(srq)?, QueueKind::Srq)?);
    }

    let [send_bytes, receive_bytes] =
        [Some(send), receive].map(|shape| shape.map_or(0, |it| it.ring_bytes(page_bytes())));
    let mut send_ring = allocate(command.domain, send_bytes + receive_bytes, Resource::Qp)?;
    let receive_ring = send_ring.split_off(send_bytes)?;
    let (sq_addr, sq_len) = send_ring.range();
    let (rq_addr, rq_len) = receive.map_or((0, 0), |_| receive_ring.range());
    let handle = u64::from(attachments.handle());
    let (qp_handle_hi, qp_handle_lo) = ((handle >> 32) as u32, handle as u32);
    let request = QpRequest {
        qp_handle_hi,
        qp_handle_lo,
        sq_addr,
        sq_len,
        rq_addr,
        rq_len,
    };
    let response: QpResponse = command
        .execute(request)
        .inspect_err(|error| log_refusal("a QP", sq_len + rq_len, error))?;
    attachments
        .each()
        .for_each(|it| it.set_number(response.qp_id));

    command.capacities.max_send_wr = send.depth();
    command.capacities.max_recv_wr = receive.map_or(0, Shape::depth);
    let receive = receive_end
        .map(|end| receive::Queue::new(context, command.file(), &response, receive_ring, end));
    Ok((
        send::Queue::new(context, command, &response, send_ring, send_end)?,
        receive.transpose()?,
    ))
}

pub(crate) fn modified(
    context: &Context,
    qp: &Qp<Context>,
    change: Modification,
    control: &mut Control,
) {
    // Firmware has an iWARP QP from the start, and changes its state without a verb.
    if context.protocol == Protocol::Iwarp {
        return;
    }
    let Modification { from, to, .. } = change;
    qp.with_send(control, |queue| {
        if let Some(loopback) = change.loopback {
            // The adapter cannot loop a pushed packet back, and the header that a push would need
            // on an XRC QP is not documented.
            let possible = !loopback && !qp.kind.is_xrc_send();
            queue.push.enhanced_below = if possible {
                context.push.enhanced_below
            } else {
                0
            };
        }
        queue.open = to >= QpState::Rts;
        match to {
            QpState::Reset => queue.reset(),
            // Firmware gets a requester only at RTS.
            QpState::Error if from < QpState::Rts => queue.start_flushing(),
            _ => {}
        }
    });
    qp.with_receive(control, |queue| {
        queue.open = to != QpState::Reset;
        match to {
            QpState::Reset => queue.reset(),
            QpState::Rtr => queue.announce(),
            // And a responder only at RTR.
            QpState::Error if from < QpState::Rtr => queue.start_flushing(),
            _ => {}
        }
    });
}
