// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Queue pairs: their rings, their places in their CQs, and their states.

use core::sync::atomic::Ordering::Relaxed;

use hsi::abi::{QpRequest, QpResponse};
use hsi::{Departed, Handle, Key, Shape};
use ibverbs::{
    page_bytes, Buffer, Control, Cq, CreateQp, Errno, Modification, Qp, QpKind, QpParts, QpState,
    Result, Shared,
};

use crate::context::Context;
use crate::members::{Demand, Member};
use crate::ring::{allocate, Resource};
use crate::{cq, receive, send};

/// The place of one of a QP's queues in a CQ.
struct Link {
    key: Key,
    demand: Demand,
}

impl Link {
    fn new(
        cq: &Cq<cq::Queue>,
        member: &Shared<Member>,
        demand: Demand,
        control: &mut Control,
    ) -> Result<Self> {
        let key = cq.with(control, |cq| cq.members.add(member, &demand))?;
        Ok(Self { key, demand })
    }
}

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

    fn each<'a>(
        &'a self,
        kind: &'a QpKind<Context>,
    ) -> impl Iterator<Item = (&'a Link, &'a Cq<cq::Queue>)> {
        let links = [&self.send, &self.receive].into_iter().zip(kind.cqs());
        links.filter_map(|(link, cq)| link.as_ref().zip(cq))
    }

    /// Removes the QP's entries from its CQs.
    fn scrub(&self, kind: &QpKind<Context>, control: &mut Control) {
        for (link, cq) in self.each(kind) {
            cq.with(control, |cq| cq.scrub(Departed::Queue(link.key)));
        }
    }

    /// Removes the QP's entries from its CQs, and then the QP.
    pub(crate) fn detach(&self, kind: &QpKind<Context>, control: &mut Control) {
        self.scrub(kind, control);
        for (link, cq) in self.each(kind) {
            cq.with(control, |cq| cq.members.remove(link.key, &link.demand));
        }
    }
}

/// The shapes of the QP's send and receive queues, for those that it has.
fn shapes(
    context: &Context,
    command: &CreateQp<'_, Context>,
) -> Result<(Option<Shape>, Option<Shape>)> {
    let (asked, limits) = (command.capacities, &context.limits);
    let send = || {
        let (depth, sges, inline) = (asked.max_send_wr, asked.max_send_sge, asked.max_inline_data);
        Shape::send(depth, sges, inline)
            .filter(|_| depth <= limits.max_send_wr)
            .ok_or_else(|| {
                log!(
                    BEYOND_LIMITS,
                    "a QP cannot have {depth} sends of {sges} SGEs or {inline} inline bytes"
                );
                Errno::INVALID
            })
    };
    let receive = || {
        let (depth, sges) = (asked.max_recv_wr, asked.max_recv_sge);
        Shape::receive(depth, sges)
            .filter(|_| depth <= limits.max_recv_wr)
            .ok_or_else(|| {
                log!(
                    BEYOND_LIMITS,
                    "a QP cannot have {depth} receives of {sges} SGEs"
                );
                Errno::INVALID
            })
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
    control: &mut Control,
) -> Result<QpParts<Context>> {
    let (Some(send), receive) = shapes(context, command)? else {
        let _: QpResponse = command.execute(QpRequest::default())?;
        return Ok((Links::default(), None, None));
    };
    let mut links = Links::default();
    let queues = join(command.kind, send, receive, &mut links, control)
        .and_then(|member| create_queues(context, command, links.handle(), member, send, receive));
    let (send, receive) = queues.inspect_err(|_| links.detach(command.kind, control))?;
    Ok((links, Some(send), receive))
}

/// Gives the QP its places in its CQs, from which its handle is made. On a failure, `links` has
/// those that it got.
fn join(
    kind: &QpKind<Context>,
    send: Shape,
    receive: Option<Shape>,
    links: &mut Links,
    control: &mut Control,
) -> Result<Shared<Member>> {
    let [send_cq, receive_cq] = kind.cqs();
    let srq = match kind {
        QpKind::Reliable { srq, .. } => srq.as_ref(),
        _ => None,
    };
    let srq = srq
        .map(|srq| srq.read(control, |srq| srq.account.clone()))
        .transpose()?;
    let member = Member::new(Some(send), receive, srq.clone())?;
    let mut link = |cq: Option<_>, demand| {
        cq.map(|cq| Link::new(cq, &member, demand, control))
            .transpose()
    };
    links.send = link(send_cq, Demand::Own(send.depth()))?;
    links.receive = link(
        receive_cq,
        srq.map_or(Demand::Own(receive.map_or(0, Shape::depth)), Demand::Shared),
    )?;
    Ok(member)
}

fn create_queues(
    context: &Context,
    command: &mut CreateQp<'_, Context>,
    handle: Handle,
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
    let handle = u64::from(handle);
    let (qp_handle_hi, qp_handle_lo) = ((handle >> 32) as u32, handle as u32);
    let response: QpResponse = command.execute(QpRequest {
        qp_handle_hi,
        qp_handle_lo,
        sq_addr,
        sq_len,
        rq_addr,
        rq_len,
    })?;
    member.number.store(response.qp_id, Relaxed);

    command.capacities.max_send_wr = send.depth();
    command.capacities.max_recv_wr = receive.as_ref().map_or(0, |(_, shape)| shape.depth());
    let receive = receive
        .map(|ring| receive::Queue::new(context, command.file(), &response, ring, member.clone()))
        .transpose()?;
    Ok((
        send::Queue::new(
            context,
            command.file(),
            &response,
            (send_ring, send),
            member,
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
    if change.state == Some(QpState::Reset) {
        links.scrub(&qp.kind, control);
    }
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
        let Some(state) = change.state else { return };
        queue.open = state == QpState::Sending;
        if state == QpState::Reset {
            queue.reset();
        }
    });
    qp.with_receive(control, |queue| {
        let Some(state) = change.state else {
            return;
        };
        queue.open = state != QpState::Reset;
        match state {
            QpState::Reset => queue.reset(),
            QpState::ReadyToReceive => queue.announce(),
            QpState::Init | QpState::Sending => {}
        }
    });
}
