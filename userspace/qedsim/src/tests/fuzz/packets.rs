// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Damaged frames, for a QP with work outstanding, for QP1 and for the Ethernet queues.

use super::scene::*;
use crate::{
    formats::{chip::Protocol, commands::*, queues::*},
    net::roce::{self, Extra, Header, Kind, Route, Syndrome},
    tests::{
        ethernet::{tcp, Queues},
        verbs::*,
    },
};
use arbitrary::{Result, Unstructured};

/// No frame is a violation or reaches memory that its key does not allow. Each request ends once
/// and in order, and all that the adapter answers is well formed.
pub fn packets(mut input: Unstructured<'_>) -> Result<()> {
    let mut queues = Queues::new(*input.choose(&[Protocol::Eth, Protocol::Core])?);
    let rig = &mut queues.rig;
    let flavor = *input.choose(&[Flavor::V2Ipv4, Flavor::V2Ipv6, Flavor::V1])? as u8;
    let (mut qp, buffers) = (rig.qp(255), Buffers::new(rig));
    rig.connect(&qp, [2, 0, 0, 0, 2, 2], &qp, &|responder, requester| {
        (responder.roce_flavor, requester.roce_flavor) = (flavor, flavor);
    });
    rig.post(&mut qp, &writes(1));
    let first = rig.adapter.take_frame().unwrap();
    let first = roce::parse(&first).unwrap();
    let route = Route {
        source_mac: first.route.destination_mac,
        destination_mac: first.route.source_mac,
        source: first.route.destination,
        destination: first.route.source,
        ..first.route
    };

    for _ in 0..STEPS {
        match input.int_in_range(0..=7)? {
            _ if input.is_empty() => break,
            0 => rig.post_receive(&mut qp, &[buffers.choose(&mut input)?]),
            1 => rig.post(&mut qp, &[request(&mut input, &buffers)?]),
            2 => tick(rig),
            3 => {
                let mut frame = tcp(&[0; 64]);
                damage(&mut input, &mut frame)?;
                frame.truncate(frame.len() - input.int_in_range(0..=frame.len())?);
                rig.adapter.receive(&frame);
            }
            _ => {
                let header = header(&mut input, &buffers, first.header.psn)?;
                rig.adapter.receive(&frame(&mut input, route, &header)?);
                rig.adapter.run();
            }
        }
        while let Some(answer) = rig.adapter.take_frame() {
            let answer = roce::parse(&answer).expect("a damaged answer");
            assert!(route.is_answered_by(&answer.route) && answer.payload.len() <= MTU.into());
        }
    }
    check_completions(rig, &mut qp);
    buffers.check(rig);
    assert_eq!(rig.violations(), []);
    Ok(())
}

fn request(input: &mut Unstructured<'_>, buffers: &Buffers) -> Result<Wr> {
    use RequestType::*;
    let local = buffers.choose(input)?;
    Ok(match *input.choose(&[Send, RdmaWr, RdmaRd, AtomicAdd])? {
        AtomicAdd => Wr::atomic(AtomicAdd, local, local, WqeOperands::default()),
        kind => Wr::new(kind, &[local], local),
    })
}

fn header(input: &mut Unstructured<'_>, buffers: &Buffers, first_psn: u32) -> Result<Header> {
    use Kind::*;
    let (kind, remote) = (*input.choose(&Kind::CONNECTED)?, buffers.choose(input)?);
    let flags: u8 = input.arbitrary()?;
    let [first, last] =
        [1, 2].map(|bit| flags & bit == 0 || !matches!(kind, Send | Write | ReadResponse));
    let syndromes = [
        Syndrome::Ack,
        Syndrome::Sequence,
        Syndrome::NotReady(1),
        Syndrome::RemoteAccess,
    ];
    Ok(Header {
        kind,
        first,
        last,
        ack_request: flags & 4 != 0,
        psn: first_psn + input.int_in_range(0..=31)?,
        remote,
        operand: 1,
        syndrome: syndromes[usize::from(flags >> 6)],
        extra: match (kind, (flags >> 3) & 3) {
            (Send | Write, 1) if last => Extra::Immediate(7),
            (Send, 2) if last => Extra::Invalidate(remote.key),
            _ => Extra::None,
        },
        ..Header::default()
    })
}

/// Most have right checksums in spite of their damage, or they would get no further than those.
fn frame(input: &mut Unstructured<'_>, mut route: Route, header: &Header) -> Result<Vec<u8>> {
    let size = *input.choose(&[0, 8, 256, 1, 255, 257, 700])?;
    let fill = |payload: &mut [u8]| {
        payload.fill(0xaa);
        Ok(())
    };
    let options: u8 = input.arbitrary()?;
    route.vlan = if options & 3 == 3 { 5 } else { 0 };
    if options & 0xc == 0xc {
        route.destination_qp = 1;
    }
    let mut frame = route.frame(header, size, fill)?;
    damage(input, &mut frame)?;
    match options >> 5 {
        7 => frame.truncate(input.int_in_range(0..=frame.len())?),
        6 => {}
        _ => _ = roce::reseal(&mut frame),
    }
    Ok(frame)
}
