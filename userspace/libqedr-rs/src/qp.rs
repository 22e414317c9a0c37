// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Queue pairs: their rings, their places in their CQs, and their states.

use core::sync::atomic::Ordering::Relaxed;

use hsi::abi::{QpRequest, QpResponse};
use hsi::limits::{MAX_DEPTH, MAX_INLINE, MAX_SGES};
use hsi::{Direction, Handle, Key, Shape};
use ibverbs::{
    page_bytes, Buffer, Control, CreateQp, Errno, Modification, Qp, QpKind, QpParts, QpState,
    Result, Shared,
};

use crate::context::Context;
use crate::cq::Link;
use crate::members::{Demand, Member};
use crate::ring::{allocate, log_refusal, Resource};
use crate::{receive, send};

/// The places of a QP in its CQs.
#[derive(Default)]
pub(crate) struct Links {
    send: Option<Link>,
    receive: Option<Link>,
}

impl Links {
    fn handle(&self) -> Handle {
        let key = |link: &Option<Link>| link.as_ref().map_or(Key::default(), |link| link.key);
        Handle {
            send: key(&self.send),
            receive: key(&self.receive),
        }
    }

    /// Takes the QP out of its CQs.
    pub(crate) fn remove(&self) {
        self.send.iter().chain(&self.receive).for_each(Link::remove);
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
        check("max_inline_data", asked.max_inline_data, MAX_INLINE)?;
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
        QpKind::Reliable { srq: None, .. } => (Some(send()?), Some(receive()?)),
        QpKind::Reliable { .. } | QpKind::XrcSender(_) => (Some(send()?), None),
        QpKind::XrcTarget => (None, None),
    })
}

pub(crate) fn create(
    context: &Context,
    command: &mut CreateQp<'_, Context>,
) -> Result<QpParts<Context>> {
    let (Some(send), receive) = shapes(context, command)? else {
        let _: QpResponse = command.execute(QpRequest::default())?;
        return Ok((Links::default(), None, None));
    };
    let mut links = Links::default();
    let queues = join(command, send, receive, &mut links)
        .and_then(|member| create_queues(context, command, &links, member, send, receive));
    let (send, receive) = queues.inspect_err(|_| links.remove())?;
    Ok((links, Some(send), receive))
}

/// Gives the QP its places in its CQs, from which its handle is made. On a failure, `links` has
/// those that it got.
fn join(
    command: &mut CreateQp<'_, Context>,
    send: Shape,
    receive: Option<Shape>,
    links: &mut Links,
) -> Result<Shared<Member>> {
    let [send_cq, receive_cq] = command.kind.cqs();
    let srq = match command.kind {
        QpKind::Reliable { srq: Some(srq), .. } => Some(srq.data().clone()),
        _ => None,
    };
    let probe = srq.is_some().then(|| command.probe()).transpose()?;
    let member = Member::new(Some(send), receive, srq.clone(), probe)?;
    let link = |cq: Option<_>, direction, demand| {
        cq.map(|cq| Link::new(cq, &member, direction, demand))
            .transpose()
    };
    links.send = link(send_cq, Direction::Send, Demand::Own(send.depth()))?;
    let demand = srq.map_or(Demand::Own(receive.map_or(0, Shape::depth)), Demand::Shared);
    links.receive = link(receive_cq, Direction::Receive, demand)?;
    Ok(member)
}

fn create_queues(
    context: &Context,
    command: &mut CreateQp<'_, Context>,
    links: &Links,
    member: Shared<Member>,
    send: Shape,
    receive: Option<Shape>,
) -> Result<(send::Queue, Option<receive::Queue>)> {
    let receive_bytes = receive.map_or(0, |shape| shape.ring_bytes(page_bytes()));
    let mut send_ring: Buffer<2> = allocate(
        command.domain,
        send.ring_bytes(page_bytes()) + receive_bytes,
        Resource::Qp,
    )?;
    let receive = receive.map(|shape| (send_ring.split_off(receive_bytes), shape));

    let (sq_addr, sq_len) = send_ring.range();
    let (rq_addr, rq_len) = receive.as_ref().map_or((0, 0), |(ring, _)| ring.range());
    let handle = u64::from(links.handle());
    let (qp_handle_hi, qp_handle_lo) = ((handle >> 32) as u32, handle as u32);
    let response: QpResponse = command
        .execute(QpRequest {
            qp_handle_hi,
            qp_handle_lo,
            sq_addr,
            sq_len,
            rq_addr,
            rq_len,
        })
        .inspect_err(|error| log_refusal("a QP", sq_len + rq_len, error))?;
    member.number.store(response.qp_id, Relaxed);

    command.capacities.max_send_wr = send.depth();
    command.capacities.max_recv_wr = receive.as_ref().map_or(0, |(_, shape)| shape.depth());
    let receive = receive
        .zip(links.receive.clone())
        .map(|(ring, link)| {
            receive::Queue::new(
                context,
                command.file(),
                &response,
                ring,
                (member.clone(), link),
            )
        })
        .transpose()?;
    Ok((
        send::Queue::new(
            context,
            command.file(),
            &response,
            (send_ring, send),
            (member, links.send.clone().ok_or(Errno::INVALID)?),
            command.signal_all,
        )?,
        receive,
    ))
}

pub(crate) fn modified(
    context: &Context,
    qp: &Qp<Context>,
    change: Modification,
    control: &mut Control,
) {
    let Some(links) = &qp.data else {
        return;
    };
    let Modification { from, to, .. } = change;
    qp.with_send(control, |queue| {
        if let Some(loopback) = change.loopback {
            // The adapter cannot loop a pushed packet back, and the header that a push would need
            // on an XRC QP, which has no receive CQ, is not documented.
            let possible = !loopback && links.receive.is_some();
            queue.push.enhanced_below = if possible {
                context.push.enhanced_below
            } else {
                0
            };
        }
        queue.open = to >= QpState::Sending;
        match to {
            QpState::Reset => queue.reset(),
            // Firmware gets a requester only at RTS.
            QpState::Error if from < QpState::Sending => queue.start_flushing(),
            _ => {}
        }
    });
    qp.with_receive(control, |queue| {
        queue.open = to != QpState::Reset;
        match to {
            QpState::Reset => queue.reset(),
            QpState::ReadyToReceive => queue.announce(),
            // And a responder only at RTR.
            QpState::Error if from < QpState::ReadyToReceive => queue.start_flushing(),
            _ => {}
        }
    });
}
