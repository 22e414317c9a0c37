// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Bad input ends its connection with the right event, and nothing else.

use super::{node::*, stranger::*};
use crate::{
    formats::queues::*,
    net::{
        iwarp::{
            ddp::{Cause, Message, Position, Tag},
            mpa::{self, REPLY, REQUEST},
        },
        roce::Remote,
    },
    tests::verbs::*,
};

fn changed(mut bytes: Vec<u8>, place: usize, value: u8) -> Vec<u8> {
    bytes[place] = value;
    bytes
}

fn send(msn: u32, offset: u32, invalidate: Option<u32>) -> Message {
    Message::Send {
        at: Position { msn, offset },
        solicited: false,
        invalidate,
    }
}

fn read(msn: u32, source: Remote) -> Vec<u8> {
    let sink = Tag::default();
    fpdu(Message::ReadRequest { msn, sink, source }, true, &[])
}

#[test]
fn the_crc_is_that_of_the_example_in_rfc_3720() {
    let sum = crc32c::crc32c(&[0; 32]).to_le_bytes();
    assert_eq!(sum, [0xaa, 0x36, 0x91, 0x8a]);
    let mut fpdu = [&[0; 4][..], &crc32c::crc32c(&[0; 4]).to_le_bytes()].concat();
    assert_eq!(mpa::fpdu(&[], true), fpdu);
    fpdu[3] = 1;
    assert_eq!(
        mpa::take_fpdu(&mut &fpdu[..], true),
        Some(Err(mpa::WrongCrc))
    );
}

#[test]
fn a_malformed_request_or_reply_fails_the_handshake() {
    for (place, value, code) in [
        (0, b'G', "mpa_invalid_packet"),
        (16, 0xd0, "mpa_invalid_packet"), // markers
        (17, 0, "mpa_not_supported_ver"),
        (17, 3, "mpa_not_supported_ver"),
        (18, 2, "mpa_invalid_packet"), // 516 bytes
        (19, 3, "mpa_invalid_packet"), // no room for the terms
    ] {
        for (mut peer, key, event) in [
            (Stranger::calling(), REQUEST, "connect_complete"),
            (Stranger::called(), REPLY, "mpa_handshake_complete"),
        ] {
            let frame = mpa_frame(&Offer::default()).to_bytes(key);
            peer.send(ACK, &changed(frame, place, value));
            assert_eq!(peer.node.heard(0), [format!("{event} {code}")]);
            assert!(peer.reset);
            assert_eq!(peer.node.cids, [peer.qp.icid].into());
        }
    }
}

#[test]
fn a_peer_that_leaves_fails_the_handshake() {
    for (mut peer, flags, event) in [
        (
            Stranger::dialled(),
            RST,
            "connect_complete tcp_connection_rst",
        ),
        (
            Stranger::calling(),
            RST,
            "connect_complete tcp_connection_rst",
        ),
        (
            Stranger::calling(),
            FIN,
            "connect_complete mpa_invalid_packet",
        ),
        (Stranger::called(), RST, "mpa_handshake_complete mpa_rst"),
        (Stranger::called(), FIN, "mpa_handshake_complete mpa_fin"),
        (Stranger::accepted(), FIN, "mpa_handshake_complete mpa_fin"),
    ] {
        peer.send(flags | ACK, &[]);
        assert_eq!(peer.node.heard(0), [event]);
    }
}

#[test]
fn another_first_message_than_the_rtr_fails_the_handshake() {
    let mut peer = Stranger::accepted();
    peer.send(ACK, &fpdu(send(1, 0, None), true, &[]));
    assert_eq!(peer.terminated(), Some(Cause::NO_MATCHING_RTR));
    peer.send(ACK, &[]);
    assert_eq!(
        peer.node.heard(0),
        ["mpa_handshake_complete mpa_rtr_mismatch"]
    );
}

#[test]
fn a_stream_may_be_cut_anywhere_and_arrive_in_any_order() {
    let mut peer = Stranger::established();
    let (buffer, data) = (peer.node.buffer(9), pattern(1, 9));
    peer.node.post_receive(&mut peer.qp, &[buffer]);
    let parts = [
        fpdu(send(1, 0, None), false, &data[..2]),
        fpdu(send(1, 2, None), true, &data[2..]),
    ];
    let (stream, start) = (parts.concat(), peer.seq);
    for place in (0..stream.len()).map(|place| place ^ 3) {
        peer.seq = start.wrapping_add(place as u32);
        peer.send(ACK, &stream[place..=place]);
    }
    assert_eq!(peer.node.received(&mut peer.qp), [(1, ReceiveStatus::Ok)]);
    assert_eq!(peer.node.contents(buffer), data);
}

#[test]
fn data_beyond_the_window_is_dropped() {
    let mut peer = Stranger::established();
    let write = fpdu(Message::Write(Tag::default()), true, &[]).repeat(2000);
    for _ in 0..2 {
        let frame = peer.frame(ACK, &write);
        peer.node.adapter.receive(&frame);
        peer.seq = peer.seq.wrapping_add(write.len() as u32);
    }
    assert_eq!(peer.listen(), 2);
    assert_eq!(peer.node.heard(0), [""; 0]);
}

#[test]
fn a_bad_segment_is_answered_with_a_terminate() {
    const PROTECTION: &str = "remote_protection_error";
    const OPERATION: &str = "remote_operation_error";
    fn write(to: Remote) -> Vec<u8> {
        fpdu(
            Message::Write(Tag::of(to)),
            true,
            &vec![1; to.length as usize],
        )
    }
    fn header(message: Message, place: usize, value: u8) -> Vec<u8> {
        mpa::fpdu(&changed(message.header(true), place, value), true)
    }
    type Case = (fn(Remote) -> Vec<u8>, &'static str, Cause);
    let cases: [Case; 17] = [
        (|it| changed(write(it), 20, 2), OPERATION, Cause::WRONG_CRC),
        (
            |it| {
                write(Remote {
                    key: it.key + 1,
                    ..it
                })
            },
            PROTECTION,
            Cause::INVALID_STAG,
        ),
        (|it| write(part(it, 1, 8)), PROTECTION, Cause::INVALID_STAG),
        (
            |it| read(1, part(it, 0, u32::MAX)),
            PROTECTION,
            Cause::SOURCE_DENIED,
        ),
        (|it| read(2, it), OPERATION, Cause::INVALID_MSN),
        (
            |it| (1..=5).flat_map(|msn| read(msn, it)).collect(),
            "irq_full",
            Cause::NO_BUFFER,
        ),
        (
            |_| fpdu(send(2, 0, None), true, &[]),
            OPERATION,
            Cause::INVALID_MSN,
        ),
        (
            |_| fpdu(send(1, 4, None), true, &[]),
            OPERATION,
            Cause::INVALID_OFFSET,
        ),
        (
            |_| fpdu(send(1, 0, None), true, &[1; 9]),
            OPERATION,
            Cause::TOO_LONG,
        ),
        (
            |it| fpdu(send(1, 0, Some(it.key)), true, &[]),
            PROTECTION,
            Cause::CANNOT_INVALIDATE,
        ),
        (
            |_| {
                [1, 2]
                    .map(|msn| fpdu(send(msn, 0, None), true, &[]))
                    .concat()
            },
            "rq_empty",
            Cause::NO_BUFFER,
        ),
        (
            |it| fpdu(Message::ReadResponse(Tag::of(it)), true, &[1]),
            OPERATION,
            Cause::UNEXPECTED_OPCODE,
        ),
        (
            |_| header(send(1, 0, None), 0, 0x42),
            OPERATION,
            Cause::UNTAGGED_VERSION,
        ),
        (
            |_| header(send(1, 0, None), 1, 0x83),
            OPERATION,
            Cause::RDMAP_VERSION,
        ),
        (
            |_| header(send(1, 0, None), 1, 0x48),
            OPERATION,
            Cause::UNEXPECTED_OPCODE,
        ),
        (
            |_| header(send(1, 0, None), 9, 3),
            OPERATION,
            Cause::INVALID_QUEUE,
        ),
        (
            |_| mpa::fpdu(&[0x41, 0x43, 0], true),
            OPERATION,
            Cause::MALFORMED,
        ),
    ];
    for (case, (stream, name, cause)) in cases.into_iter().enumerate() {
        let mut peer = Stranger::established();
        let buffer = peer.node.buffer(8);
        peer.node.post_receive(&mut peer.qp, &[buffer]);
        peer.send(ACK, &[stream(buffer), write(buffer)].concat());
        assert_eq!(peer.terminated(), Some(cause), "{case}");
        assert_eq!(peer.node.heard(0), [exception(name)], "{case}");
        assert_eq!(peer.node.received(&mut peer.qp).len(), 1);
        assert_eq!(peer.node.read(buffer.address, 16), [0; 16]);
        if case % 2 == 0 {
            peer.send(ACK, &[]);
            assert_eq!(peer.node.heard(0), [BAD_CLOSE]);
            assert!(!peer.reset);
        } else {
            assert_eq!(peer.stay_silent(TIMEOUT), [BAD_CLOSE]);
        }
    }
}

#[test]
fn a_response_must_be_what_the_read_asked_for() {
    for (key, offset, size, cause) in [
        (1, 0, 8, Cause::INVALID_STAG),
        (0, 1, 8, Cause::OUT_OF_BOUNDS),
        (0, 0, 9, Cause::OUT_OF_BOUNDS),
        (0, 0, 7, Cause::OUT_OF_BOUNDS),
    ] {
        let mut peer = Stranger::established();
        let buffer = peer.node.buffer(16);
        let wr = Wr::new(RequestType::RdmaRd, &[part(buffer, 0, 8)], buffer);
        peer.node.post(&mut peer.qp, &[wr]);
        let mut tag = Tag::of(buffer).plus(offset);
        tag.key += key;
        peer.send(ACK, &fpdu(Message::ReadResponse(tag), true, &vec![1; size]));
        assert_eq!(peer.terminated(), Some(cause));
        assert_eq!(
            peer.node.sent(&mut peer.qp),
            [(1, SendStatus::WorkRequestFlushedErr)]
        );
        assert_eq!(peer.node.contents(buffer), [0; 16]);
    }
}
