// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a program can get wrong ends in error completions and events, never in a violation.

use super::verbs::*;
use crate::{
    formats::{commands::*, queues::*},
    net::roce::Remote,
    Config,
};
use std::time::Duration;
use SendStatus::WorkRequestFlushedErr as Flushed;

#[test]
fn a_bad_local_buffer_fails_in_order_and_flushes_the_rest() {
    let (mut rig, mut a, b) = looped();
    let buffer = rig.buffer(1000);
    let write = |local| Wr::new(RequestType::RdmaWr, &[local], buffer);
    let quiet = |wr: Wr| wr.with(|head| head.comp_flg = false);
    rig.post(
        &mut a,
        &[
            write(buffer),
            quiet(write(part(buffer, 1, 1000))),
            quiet(write(buffer)),
        ],
    );
    assert_eq!(
        rig.sent(&mut a),
        [
            (1, SendStatus::Ok),
            (2, SendStatus::LocalProtectionErr),
            (3, Flushed)
        ]
    );
    assert_eq!(
        (rig.failed(&a), rig.failed(&b), rig.events()),
        (true, false, vec![])
    );

    assert_eq!(rig.outcome(&mut a, write(buffer)), Flushed);
    rig.post_receive(&mut a, &[buffer]);
    assert_eq!(
        rig.received(&mut a),
        [(1, ReceiveStatus::WorkRequestFlushedErr)]
    );
}

#[test]
fn too_many_buffers_or_bytes() {
    let huge = Remote {
        length: 1 << 31,
        ..Remote::default()
    };
    for (list, status) in [
        (&[Remote::default(); 5][..], SendStatus::LocalQpOperationErr),
        (&[huge; 3], SendStatus::LocalLengthErr),
    ] {
        let (mut rig, mut a, _) = looped();
        assert_eq!(
            rig.outcome(&mut a, Wr::new(RequestType::Send, list, Remote::default())),
            status
        );
    }
}

#[test]
fn remote_access_is_checked() {
    type Spoil = (fn(&mut RegisterTid), fn(Remote) -> Remote);
    let spoils: [Spoil; 6] = [
        (
            |_| {},
            |it| Remote {
                key: it.key ^ 1,
                ..it
            },
        ),
        (|_| {}, |it| Remote { key: 0, ..it }),
        (
            |_| {},
            |it| Remote {
                address: it.address - 8,
                ..it
            },
        ),
        (
            |_| {},
            |it| Remote {
                address: it.address + 8,
                ..it
            },
        ),
        (|it| it.pd = 1, |it| it),
        (
            |it| (it.remote_read, it.remote_write, it.remote_atomic) = (false, false, false),
            |it| it,
        ),
    ];
    for (region, aim) in spoils {
        for kind in [
            RequestType::RdmaWr,
            RequestType::RdmaRd,
            RequestType::AtomicAdd,
        ] {
            let (mut rig, mut a, b) = looped();
            let (local, remote) = (rig.filled(&[1; 8]), rig.buffer_with(8, region));
            let wr = match kind {
                RequestType::AtomicAdd => Wr::atomic(
                    kind,
                    local,
                    aim(remote),
                    WqeOperands {
                        cmp_data: 0,
                        swap_data: 1,
                    },
                ),
                _ => Wr::new(kind, &[local], aim(remote)),
            };
            assert_eq!(rig.outcome(&mut a, wr), SendStatus::RemoteAccessErr);
            assert_eq!(rig.events(), [(AsyncEvent::LocalAccessErr, b.icid.into())]);
            assert!(rig.failed(&b));
            assert_eq!(
                (rig.contents(local), rig.read(remote.address - 8, 24)),
                (vec![1; 8], vec![0; 24])
            );
        }
    }
}

#[test]
fn an_operation_that_the_qp_forbids_is_an_invalid_request() {
    let (mut rig, mut a, b) = looped_with(Config::default(), &|it, _| it.rdma_wr_en = false);
    let buffer = rig.buffer(8);
    let status = rig.outcome(&mut a, Wr::new(RequestType::RdmaWr, &[buffer], buffer));
    assert_eq!(status, SendStatus::RemoteInvalidRequestErr);
    assert_eq!(
        rig.events(),
        [(AsyncEvent::LocalInvalidRequestErr, b.icid.into())]
    );
}

#[test]
fn a_bad_receive_fails_both_ends() {
    for (length, key_change, send, receive) in [
        (
            599,
            0,
            SendStatus::RemoteInvalidRequestErr,
            ReceiveStatus::LocalLengthErr,
        ),
        (
            600,
            1,
            SendStatus::RemoteOperationErr,
            ReceiveStatus::LocalProtectionErr,
        ),
    ] {
        let (mut rig, mut a, mut b) = looped();
        let buffer = rig.buffer(600);
        rig.post_receive(
            &mut b,
            &[Remote {
                length,
                key: buffer.key + key_change,
                ..buffer
            }],
        );
        rig.post_receive(&mut b, &[buffer]);
        assert_eq!(rig.outcome(&mut a, Wr::send(buffer)), send);
        assert_eq!(
            rig.received(&mut b),
            [(1, receive), (2, ReceiveStatus::WorkRequestFlushedErr)]
        );
    }
}

#[test]
fn retries_for_a_receive_run_out() {
    let (mut rig, mut a, b) = looped_with(Config::default(), &|_, it| it.rnr_nak_cnt = 3);
    assert_eq!(
        rig.outcome(&mut a, Wr::send(Remote::default())),
        SendStatus::RnrNakRetryCntErr
    );
    assert_eq!(
        (rig.adapter.stats().retransmissions, rig.failed(&b)),
        (3, false)
    );
}

#[test]
fn retries_for_a_silent_peer_run_out_no_sooner_than_the_timeouts() {
    let [(mut near, mut a), _] = wired(Config::default(), &|_, it| it.err_retry_cnt = 2);
    near.post(
        &mut a,
        &[Wr::send(Remote::default()), Wr::send(Remote::default())],
    );
    near.wait(Duration::from_millis(16 + 32 + 63));
    assert_eq!(near.sent(&mut a), []);
    near.wait(Duration::from_millis(1));
    assert_eq!(
        near.sent(&mut a),
        [(1, SendStatus::TransportRetryCntErr), (2, Flushed)]
    );
}

#[test]
fn a_timeout_of_zero_is_for_ever() {
    let [(mut near, mut a), _] = wired(Config::default(), &|_, it| it.ack_timeout_val = 0);
    near.post(&mut a, &[Wr::send(Remote::default())]);
    near.wait(1000 * SECOND);
    assert_eq!(
        (near.sent(&mut a), near.adapter.stats().tx_frames),
        (vec![], 1)
    );
}

#[test]
fn packets_from_another_address_are_ignored() {
    let (mut rig, mut a, _) = looped_with(Config::default(), &|_, it| it.src_gid.0[15] = 9);
    let write = Wr::new(RequestType::RdmaWr, &[], Remote::default());
    assert_eq!(rig.outcome(&mut a, write), SendStatus::TransportRetryCntErr);
}

#[test]
fn flushes_are_merged_only_on_request() {
    for (merge_flushes, counts) in [(false, &[1, 2, 3][..]), (true, &[3])] {
        let (mut rig, mut a, _) = looped_with(
            Config {
                merge_flushes,
                ..Config::default()
            },
            &|_, _| {},
        );
        rig.post(&mut a, &vec![Wr::send(Remote::default()); 3]);
        rig.modify(&a, |it| it.move_to_err_flg = true);
        let expected: Vec<_> = counts.iter().map(|&count| (count, Flushed)).collect();
        assert_eq!(rig.sent(&mut a), expected);
    }
}

#[test]
fn a_region_that_goes_during_a_read_is_not_touched_again() {
    let (mut rig, mut a, _) = looped();
    let (source, target) = (rig.filled(&[1; 400_000]), rig.buffer(400_000));
    rig.post(&mut a, &[Wr::new(RequestType::RdmaRd, &[target], source)]);
    rig.rdma(
        RdmaCommand::DeregisterMr,
        0,
        &DeregisterTid {
            itid: source.key >> 8,
        },
    );
    rig.wait(SECOND);
    assert_eq!(rig.sent(&mut a), [(1, SendStatus::RemoteAccessErr)]);
    let got = rig.contents(target);
    assert_eq!((got[0], got[399_999]), (1, 0));
}
