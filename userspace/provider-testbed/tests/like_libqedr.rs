// SPDX-License-Identifier: GPL-2.0 OR MIT

//! For the same verbs, the adapter gets the same WQEs, doorbell writes and flushes as from libqedr.

#![cfg(target_arch = "x86_64")]

use testbed::{sys::*, Bed, Cq, Event, Qp, QpOptions, Receives, Sends, Wc};

fn open(library: impl AsRef<std::path::Path>) -> Bed {
    // SAFETY: It is one of the two providers, and the tests of this file keep the bed's rules.
    unsafe { Bed::new(library) }
}

/// Runs `scenario` on a new QP of each provider, and compares what it returns.
#[track_caller]
fn compare<T: PartialEq + std::fmt::Debug>(
    beds: &[Bed; 2],
    case: &str,
    scenario: impl Fn(&Bed, &Cq, &Qp) -> T,
) {
    let [theirs, ours] = beds.each_ref().map(|bed| {
        let cq = bed.cq(64, None).unwrap();
        scenario(
            bed,
            &cq,
            &bed.qp(
                &cq,
                QpOptions {
                    depth: 64,
                    ..Default::default()
                },
            )
            .unwrap(),
        )
    });
    assert_eq!(ours, theirs, "{case}");
}

fn beds() -> [Bed; 2] {
    [open(testbed::LIBQEDR), open(testbed::libqedr_rs())]
}

/// What the adapter sees of an action. A flush with nothing to flush makes no difference.
fn events(bed: &Bed, action: impl FnMut()) -> Vec<Event> {
    let mut events = bed.trace(action).events;
    events.dedup_by(|a, b| (*a, *b) == (Event::Flush, Event::Flush));
    events
}

/// Posts a list on the idle queue and again on the busy one.
fn compare_sends(beds: &[Bed; 2], count: usize, opcode: u32, flags: u32, lengths: &[u32]) {
    compare(
        beds,
        &format!("{count} of opcode {opcode}, flags {flags}, lengths {lengths:?}"),
        |bed, _, qp| {
            let mut sends = Sends::new(count, opcode, flags, lengths);
            let idle = events(bed, || qp.send(&mut sends).unwrap());
            (
                idle,
                events(bed, || qp.send(&mut sends).unwrap()),
                qp.rings(256),
            )
        },
    );
}

const WITH_DATA: [u32; 5] = [
    IBV_WR_SEND,
    IBV_WR_SEND_WITH_IMM,
    IBV_WR_SEND_WITH_INV,
    IBV_WR_RDMA_WRITE,
    IBV_WR_RDMA_WRITE_WITH_IMM,
];

#[test]
fn buffers_and_legacy_pushes() {
    let beds = beds();
    for (opcode, flags) in WITH_DATA.into_iter().chain([IBV_WR_RDMA_READ]).zip(1..) {
        for lengths in [&[][..], &[8192], &[8193], &[1, 2, 3, 4]] {
            compare_sends(&beds, 1, opcode, flags, lengths);
        }
        compare_sends(&beds, 3, opcode, flags, &[64]);
    }
    compare_sends(&beds, 1, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_SEND_SIGNALED, &[8]);
    compare_sends(&beds, 2, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, &[8]);
}

#[test]
fn inline_data_and_enhanced_pushes() {
    let beds = beds();
    for (opcode, flags) in WITH_DATA.into_iter().zip(2..) {
        for lengths in [
            &[1][..],
            &[4],
            &[5],
            &[12],
            &[16],
            &[56],
            &[67],
            &[256],
            &[7, 0, 30],
        ] {
            compare_sends(&beds, 1, opcode, IBV_SEND_INLINE | flags, lengths);
        }
    }
}

#[test]
fn receives() {
    let beds = beds();
    for lengths in [&[][..], &[64], &[1, 2, 3, 4]] {
        compare(&beds, &format!("{lengths:?}"), |bed, _, qp| {
            let mut receives = Receives::new(1, lengths);
            (
                [0; 3].map(|_| events(bed, || qp.receive(&mut receives).unwrap())),
                qp.rings(32),
            )
        });
    }
}

#[test]
fn polling_and_arming() {
    compare(&beds(), "polls", |bed, cq, qp| {
        qp.send(&mut Sends::new(
            9,
            IBV_WR_RDMA_READ,
            IBV_SEND_SIGNALED,
            &[64],
        ))
        .unwrap();
        (1..=9).for_each(|count| cq.write(qp.sent(count, 0)));
        let mut out = [Wc::default(); 6];
        let mut seen = vec![
            events(bed, || assert_eq!(cq.poll(&mut out[..1]), 1)),
            events(bed, || cq.arm(true)),
        ];
        seen.extend([6, 2, 0].map(|due| events(bed, || assert_eq!(cq.poll(&mut out), due))));
        (
            seen,
            bed.cq_record(cq),
            out.map(|wc| (wc.wr_id, wc.status, wc.opcode, wc.byte_len)),
        )
    });
}
