// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Damaged TCP segments, MPA frames and FPDUs, at every step of an iWARP connection.

use super::scene::*;
use crate::{
    formats::{iwarp::Transition, queues::*},
    net::iwarp::{
        ddp::{Cause, Message, Position, Tag},
        mpa::{self, REPLY, REQUEST},
    },
    tests::{
        iwarp::{node::*, stranger::*},
        verbs::*,
    },
};
use arbitrary::{Result, Unstructured};
use std::time::Duration;

/// No segment is a violation or reaches memory that its key does not allow. Events come in the
/// order that qed needs, each request ends once and in order, and every cid is released.
pub fn streams(mut input: Unstructured<'_>) -> Result<()> {
    type Start = (fn() -> Stranger, Step);
    let starts: [Start; 8] = [
        (Stranger::established, Step::Established),
        (Stranger::established, Step::Established),
        (Stranger::established, Step::Established),
        (Stranger::accepted, Step::Offloaded),
        (Stranger::called, Step::Offloaded),
        (Stranger::calling, Step::Opening),
        (Stranger::calling, Step::Opening),
        (Stranger::dialled, Step::Opening),
    ];
    let (start, step) = *input.choose(&starts)?;
    let mut peer = start();
    let buffers = Buffers::new(&mut peer.node);

    for _ in 0..STEPS {
        let (node, qp) = (&mut peer.node, &mut peer.qp);
        match input.int_in_range(0..=15)? {
            _ if input.is_empty() => break,
            0 | 1 => node.post_receive(qp, &[buffers.choose(&mut input)?]),
            2 | 3 => {
                let kinds = [RequestType::Send, RequestType::RdmaWr, RequestType::RdmaRd];
                let (kind, local) = (*input.choose(&kinds)?, buffers.choose(&mut input)?);
                node.post(qp, &[Wr::new(kind, &[local], local)]);
            }
            4 => pass(&mut [node], Duration::from_millis(300)),
            5 => {
                let offer = Offer {
                    rtrs: input.int_in_range(0..=7)?,
                    ..Offer::default()
                };
                let mut frame = mpa_frame(&offer).to_bytes(input.choose(&[REQUEST, REPLY])?);
                damage(&mut input, &mut frame)?;
                peer.send(ACK, &frame);
            }
            6 => peer.send(*input.choose(&[ACK, SYN | ACK, FIN | ACK, RST])?, &[]),
            7 => segment(&mut input, &mut peer)?,
            8 if step == Step::Established => node.move_to(qp, Transition::Closing),
            _ => {
                let fpdu = any_fpdu(&mut input, &buffers)?;
                let (first, second) = fpdu.split_at(input.int_in_range(0..=fpdu.len())?);
                peer.send(ACK, first);
                peer.send(ACK, second);
            }
        }
        peer.listen();
        for endpoint in std::mem::take(&mut peer.node.requests) {
            peer.node.offer.mode = peer.node.arrived(endpoint).1.try_into().unwrap();
            let accepts = endpoint == 0 && input.ratio(7, 8)?;
            peer.node
                .answer(endpoint, Some(&peer.qp).filter(|_| accepts));
        }
    }

    let Stranger {
        mut node, mut qp, ..
    } = peer;
    node.move_to(&qp, Transition::Error);
    pass(&mut [&mut node], TIMEOUT);
    check_flushed(&mut node, &mut qp);
    check_order(step, &node.heard(0));
    buffers.check(&node);
    node.destroy(&qp);
    assert_eq!((node.cids.len(), node.adapter.stats().cids), (0, 0));
    assert_eq!(node.violations(), []);
    Ok(())
}

/// How far a connection has come.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Opening,
    Offloaded,
    Established,
    Ended,
}

fn check_order(start: Step, events: &[String]) {
    let last = events.iter().fold(start, |step, event| {
        match (step, event.split_once(' ').unwrap()) {
            (Step::Opening, ("connect_complete", "ok")) => Step::Offloaded,
            (Step::Offloaded, ("mpa_handshake_complete", "ok")) => Step::Established,
            (Step::Offloaded, ("enhanced_mpa_reply_arrived", _))
            | (Step::Established, ("exception_detected", _)) => step,
            (Step::Opening, ("connect_complete", _))
            | (Step::Offloaded, ("mpa_handshake_complete", _))
            | (Step::Established, ("qp_in_error_state", _)) => Step::Ended,
            _ => panic!("{events:?}"),
        }
    });
    assert_eq!(last, Step::Ended, "{events:?}");
}

/// A segment near the next one. Most have right checksums in spite of their damage.
fn segment(input: &mut Unstructured<'_>, peer: &mut Stranger) -> Result<()> {
    let (seq, ack) = (peer.seq, peer.ack);
    let shifts = [0, 1, -1, 20, -20, 65_000, 65_535, i32::MAX, i32::MIN];
    peer.seq = seq.wrapping_add_signed(*input.choose(&shifts)?);
    peer.ack = ack.wrapping_add_signed(*input.choose(&shifts)?);
    peer.window = *input.choose(&[u16::MAX, 0, 1, 30])?;
    let data = vec![0; *input.choose(&[0, 1, 12, 40, 1000])?];
    let mut frame = peer.frame(
        *input.choose(&[ACK, SYN, FIN | ACK, SYN | ACK, RST])?,
        &data,
    );
    (peer.seq, peer.ack) = (seq, ack);
    if input.ratio(7, 8)? {
        damage(input, &mut frame[TCP..])?;
        seal(&mut frame);
    } else {
        damage(input, &mut frame)?;
        frame.truncate(frame.len() - input.int_in_range(0..=frame.len())?);
    }
    peer.node.adapter.receive(&frame);
    Ok(())
}

fn any_fpdu(input: &mut Unstructured<'_>, buffers: &Buffers) -> Result<Vec<u8>> {
    let (source, msn) = (buffers.choose(input)?, input.int_in_range(1..=4)?);
    let (tag, flags) = (Tag::of(source), input.arbitrary::<u8>()?);
    let messages = [
        Message::Write(tag),
        Message::ReadResponse(tag),
        Message::Send {
            at: Position {
                msn,
                offset: *input.choose(&[0, 8])?,
            },
            solicited: flags & 2 != 0,
            invalidate: (flags & 0xc == 0xc).then_some(source.key),
        },
        Message::ReadRequest {
            msn,
            sink: tag,
            source,
        },
        Message::Terminate(Cause::SOURCE_DENIED),
    ];
    let message = *input.choose(&messages)?;
    let mut segment = message.header(flags & 1 == 0);
    if !matches!(message, Message::ReadRequest { .. }) {
        segment.resize(segment.len() + source.length as usize, 0xaa);
    }
    damage(input, &mut segment)?;
    if flags >> 4 == 14 {
        segment.truncate(input.int_in_range(0..=50)?);
    }
    Ok(mpa::fpdu(&segment, flags >> 4 != 15))
}
