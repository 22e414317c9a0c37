// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `libqedr_rs` promises beyond libqedr, as far as that shows without an adapter.

#![cfg(target_arch = "x86_64")]

use libc::{EINVAL, EIO, ENOENT, ENOMEM};
use testbed::{sys::*, Bed, Cq, Fault, Qp, QpOptions, Receives, Sends, Wc};

fn open(library: impl AsRef<std::path::Path>) -> Bed {
    // SAFETY: It is one of the two providers, and the tests of this file keep the bed's rules.
    unsafe { Bed::new(library) }
}

fn options(depth: u32) -> QpOptions<'static> {
    QpOptions {
        depth,
        ..Default::default()
    }
}

fn ours(options: QpOptions) -> (Bed, Cq, Qp) {
    let bed = open(testbed::libqedr_rs());
    let cq = bed
        .cq(
            4096,
            Some(if options.unlocked {
                IBV_CREATE_CQ_ATTR_SINGLE_THREADED
            } else {
                0
            }),
        )
        .unwrap();
    let qp = bed.qp(&cq, options).unwrap();
    (bed, cq, qp)
}

fn writes(count: usize) -> Sends {
    Sends::new(count, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, &[64])
}

fn drain(cq: &Cq) -> Vec<(u32, u64)> {
    let mut out = [Wc::default(); 64];
    let count = cq.poll(&mut out);
    out[..count]
        .iter()
        .map(|wc| (wc.qp_num, wc.wr_id))
        .collect()
}

#[test]
fn a_small_qp_pins_at_most_a_third_of_what_libqedr_does() {
    let theirs = open(testbed::LIBQEDR);
    let pinned = theirs
        .qp(&theirs.cq(1, None).unwrap(), options(256))
        .unwrap()
        .pinned();
    assert!(3 * ours(options(256)).2.pinned() <= pinned);
}

#[test]
fn a_refused_request_is_named_and_those_before_it_are_posted() {
    let (bed, _, qp) = ours(options(4));
    let mut sends = writes(3);
    sends.set_opcode(1, IBV_WR_TSO);
    assert_eq!(qp.send(&mut sends), Err((EINVAL, 1)));
    assert_eq!(
        qp.send(&mut Sends::new(1, IBV_WR_SEND, 0, &[1; 5])),
        Err((EINVAL, 0))
    );
    assert_eq!(
        qp.send(&mut Sends::new(1, IBV_WR_SEND, IBV_SEND_INLINE, &[1 << 31])),
        Err((EINVAL, 0))
    );
    assert_eq!(
        qp.send(&mut Sends::new(
            1,
            IBV_WR_SEND,
            IBV_SEND_INLINE,
            &[1 << 31, 1 << 31, 8]
        )),
        Err((EINVAL, 0))
    );
    assert_eq!(qp.send(&mut writes(5)), Err((ENOMEM, 3)));
    assert_eq!(qp.receive(&mut Receives::new(1, &[1; 5])), Err((EINVAL, 0)));
    assert_eq!(qp.receive(&mut Receives::new(6, &[1])), Err((ENOMEM, 4)));
    assert_eq!(bed.qp_records(&qp).map(|record| record >> 16), [4, 4]);
}

#[test]
fn the_limits_on_sges_hold_for_inline_and_atomic_requests() {
    let (bed, _, qp) = ours(options(4));
    for (opcode, flags, lengths) in [
        (IBV_WR_SEND, IBV_SEND_INLINE, &[1; 5][..]),
        (IBV_WR_SEND, IBV_SEND_INLINE, &[129; 2]),
        (IBV_WR_ATOMIC_FETCH_AND_ADD, 0, &[8; 2]),
        (IBV_WR_ATOMIC_CMP_AND_SWP, 0, &[]),
    ] {
        assert_eq!(
            qp.send(&mut Sends::new(1, opcode, flags, lengths)),
            Err((EINVAL, 0)),
            "{lengths:?}"
        );
    }
    assert_eq!(bed.qp_records(&qp)[0], 0);
}

#[test]
fn the_recovery_record_follows_pushes_and_resets() {
    let (bed, _, qp) = ours(options(4));
    qp.send(&mut writes(1)).unwrap();
    qp.receive(&mut Receives::new(2, &[1])).unwrap();
    assert_eq!(bed.qp_records(&qp).map(|record| record >> 16), [1, 2]);
    qp.reset();
    assert_eq!(bed.qp_records(&qp).map(|record| record >> 16), [0, 0]);
    assert_eq!(qp.send(&mut writes(1)), Err((EINVAL, 0)));
    assert_eq!(
        qp.send(&mut Sends::new(1, IBV_WR_SEND, IBV_SEND_INLINE, &[8])),
        Err((EINVAL, 0))
    );
    assert_eq!(qp.receive(&mut Receives::new(1, &[1])), Err((EINVAL, 0)));
}

#[test]
fn a_list_takes_one_lock_and_one_doorbell_and_no_system_call() {
    let (bed, _, qp) = ours(options(64));
    let (mut sends, mut receives) = (writes(8), Receives::new(8, &[1]));
    qp.send(&mut sends).unwrap();
    for trace in [
        bed.trace(|| qp.send(&mut sends).unwrap()),
        bed.trace(|| qp.receive(&mut receives).unwrap()),
    ] {
        assert_eq!(
            (
                trace.locked,
                trace.writes(),
                trace.fences,
                trace.system_calls
            ),
            (1, 1, 2, 0)
        );
    }
}

#[test]
fn a_thread_domain_takes_no_lock() {
    let (bed, cq, qp) = ours(QpOptions {
        unlocked: true,
        ..options(64)
    });
    let (sends, mut receives) = (writes(2), Receives::new(1, &[1]));
    let trace = bed.trace(|| {
        assert_eq!(qp.build(&sends, true), 0);
        qp.receive(&mut receives).unwrap();
    });
    (1..=2).for_each(|count| cq.write(qp.sent(count, 0)));
    assert_eq!(
        (
            trace.locked,
            bed.trace(|| assert_eq!(cq.poll_extended(9, |_, _| {}), 2))
                .locked
        ),
        (0, 0)
    );
}

#[test]
fn builders_write_what_lists_do_and_an_abort_or_a_failure_leaves_nothing() {
    for flags in [IBV_SEND_SIGNALED, IBV_SEND_INLINE] {
        let ((bed, _, classic), (_, _, built)) = (
            ours(options(4)),
            ours(QpOptions {
                unlocked: true,
                ..options(4)
            }),
        );
        let mut sends = Sends::new(4, IBV_WR_RDMA_WRITE, flags, &[40]);
        assert_eq!(built.build(&writes(3), false), 0);
        assert_eq!(built.build(&writes(5), true), ENOMEM);
        assert_eq!(built.build(&sends, true), 0);
        classic.send(&mut sends).unwrap();
        assert_eq!(built.rings(24), classic.rings(24));
        assert_eq!(bed.qp_records(&classic)[0] >> 16, 4);
    }
}

#[test]
fn a_dropped_batch_does_not_open_a_closed_queue() {
    let (_, _, qp) = ours(QpOptions {
        unlocked: true,
        ..options(4)
    });
    qp.reset();
    for (complete, code) in [(true, EINVAL), (false, 0)] {
        assert_eq!(qp.build(&writes(2), complete), code);
        assert_eq!(qp.send(&mut writes(1)), Err((EINVAL, 0)));
    }
}

#[test]
fn posts_fail_and_requests_are_flushed_once_the_fatal_event_has_been_read() {
    let unlocked = QpOptions {
        unlocked: true,
        ..options(4)
    };
    let (bed, cq, qp) = ours(unlocked);
    let (srq, mut receives) = (bed.xrc_srq(&cq), Receives::new(1, &[8]));
    drop(bed.qp(&cq, unlocked));
    bed.read_event(IBV_EVENT_PORT_ERR);
    assert_eq!(qp.build(&writes(3), true), 0);
    qp.receive(&mut Receives::new(1, &[8])).unwrap();
    assert_eq!(cq.poll_codes(), [0, ENOENT]);
    cq.write(qp.sent(1, 0));

    bed.read_event(IBV_EVENT_DEVICE_FATAL);
    let (mut polled, mut out) = (Vec::new(), [Wc::default(); 9]);
    cq.poll_extended(2, |id, status| polled.push((id, status)));
    let count = cq.poll(&mut out);
    polled.extend(out[..count].iter().map(|wc| (wc.wr_id, wc.status)));
    let flushed = |id| (id, IBV_WC_WR_FLUSH_ERR);
    assert_eq!(
        polled,
        [(0, IBV_WC_SUCCESS), flushed(1), flushed(2), flushed(0)]
    );

    let later = (bed.cq(1, Some(0)).unwrap(), bed.qp(&cq, unlocked).unwrap());
    for (cq, qp) in [(cq, qp), later] {
        let records = bed.qp_records(&qp);
        assert_eq!(qp.send(&mut writes(2)), Err((EIO, 0)));
        assert_eq!(qp.build(&writes(2), true), EIO);
        assert_eq!(qp.receive(&mut receives), Err((EIO, 0)));
        assert_eq!(cq.poll_codes(), [0, ENOENT]);
        assert_eq!(bed.qp_records(&qp), records);
    }
    assert_eq!(srq.receive(&mut receives), Err(EIO));
}

#[test]
fn an_xrc_srq_can_get_the_number_of_one_that_is_being_destroyed() {
    let (bed, cq, _) = ours(options(1));
    let mut heir = None;
    bed.xrc_srq(&cq)
        .destroy(&mut || heir = Some(bed.xrc_srq(&cq)));
    cq.write(heir.unwrap().receive(&mut Receives::new(1, &[8])).unwrap());
    assert_eq!(drain(&cq).len(), 1);
}

#[test]
fn no_entry_outlives_its_qp() {
    let (bed, cq, stays) = ours(options(4));
    let (reset, destroyed) = (
        bed.qp(&cq, options(4)).unwrap(),
        bed.qp(&cq, options(4)).unwrap(),
    );
    for count in 1..=2 {
        for qp in [&reset, &stays, &destroyed] {
            qp.send(&mut writes(1)).unwrap();
            cq.write(qp.sent(count, 0));
        }
    }
    let late = destroyed.sent(1, 0);
    reset.reset();
    drop(destroyed);
    assert_eq!(bed.cq_record(&cq) >> 32, 4);
    let heir = bed.qp(&cq, options(4)).unwrap();
    heir.send(&mut writes(1)).unwrap();
    cq.write(late);
    assert_eq!(drain(&cq), [(stays.number(), 0); 2]);
}

#[test]
fn a_cq_can_be_armed_in_the_middle_of_extended_polling() {
    let (bed, cq, qp) = ours(options(4));
    qp.send(&mut writes(1)).unwrap();
    cq.write(qp.sent(1, 0));
    assert_eq!(cq.poll_extended(4, |_, _| cq.arm(false)), 1);
    assert_eq!(bed.cq_record(&cq) >> 16, 0x1_0110);
}

#[test]
fn ignoring_overruns_reserves_each_queue_until_it_is_destroyed() {
    let bed = open(testbed::libqedr_rs());
    let cq = bed.cq(1, Some(IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN)).unwrap();
    let large = bed.qp(&cq, options(32766)).unwrap();
    assert_eq!(bed.qp(&cq, options(3)).err(), Some(ENOMEM));
    let _small = bed.qp(&cq, options(2)).unwrap();
    assert_eq!(bed.qp(&cq, options(1)).err(), Some(ENOMEM));
    drop(large);
    assert!(bed.qp(&cq, options(32766)).is_ok());
}

#[test]
fn a_failed_create_leaves_no_qp_and_no_reservation() {
    let bed = open(testbed::libqedr_rs());
    let cq = bed.cq(1, Some(IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN)).unwrap();
    for (fault, error) in [(Fault::Refused, libc::EAGAIN), (Fault::BadDoorbell, EINVAL)] {
        let failed = bed.qp(
            &cq,
            QpOptions {
                fault: Some(fault),
                ..options(32767)
            },
        );
        assert_eq!((failed.err(), bed.live_qps()), (Some(error), 0));
    }
    assert!(bed.qp(&cq, options(32767)).is_ok());
}

#[test]
fn threads_that_share_a_cq_get_each_completion_once() {
    let (_, cq, qp) = ours(options(1000));
    let mut sends = writes(1000);
    for lap in 0..12 {
        qp.send(&mut sends).unwrap();
        (1..=1000).for_each(|count| cq.write(qp.sent(lap * 1000 + count, 0)));
        let poller = |budget: usize| {
            let (mut ids, mut out) = (Vec::new(), [Wc::default(); 7]);
            while let count @ 1.. = cq.poll(&mut out[..budget]) {
                ids.extend(out[..count].iter().map(|wc| wc.wr_id));
                cq.poll_extended(2, |id, _| ids.push(id));
            }
            ids
        };
        let mut ids = std::thread::scope(|scope| {
            [1, 7]
                .map(|budget| scope.spawn(move || poller(budget)))
                .map(|thread| thread.join().unwrap())
        })
        .concat();
        ids.sort();
        assert!(ids.into_iter().eq(0..1000));
    }
}
