// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The provider's own entry points, locks and shadow rings under loom, which runs a test once for each
//! interleaving of its threads, and for each older value that an atomic load may return.
//!
//! Firmware's entries are written before the threads start or after they end.

#![cfg(all(loom, target_arch = "x86_64"))]

use std::sync::Arc;

use loom::thread::{Builder, JoinHandle};
use qedr_rs as _;
use testbed::{sys::*, Bed, Cq, Qp, QpOptions, Receives, Sends, Wc};

fn open(library: impl AsRef<std::path::Path>) -> Bed {
    // SAFETY: It is one of the two providers, and the tests of this file keep the bed's rules.
    unsafe { Bed::new(library) }
}

/// The entries of the ring of a small CQ.
const CQ_RING: usize = 128;

/// Runs `body` on another thread.
fn spawn<S: Send + Sync + 'static, T: Send + 'static>(
    shared: &Arc<S>,
    body: impl FnOnce(&S) -> T + Send + 'static,
) -> JoinHandle<T> {
    let shared = shared.clone();
    let builder = Builder::new().stack_size(1 << 14);
    builder.spawn(move || body(&shared)).unwrap()
}

/// Runs `body` with two new CQs, in each order with up to three preemptions.
fn model(body: impl Fn(&Bed, &[Arc<Cq>; 2]) + Send + Sync + 'static) {
    model_with_flags(0, body);
}

fn model_with_flags(flags: u32, body: impl Fn(&Bed, &[Arc<Cq>; 2]) + Send + Sync + 'static) {
    // The provider is part of this program, whose name is empty to `dlopen`.
    thread_local!(static BED: Bed = open(""));
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    let body = Arc::new(body);
    BED.with(|_| ());
    model.check(move || {
        let run = spawn(&body, move |body| {
            BED.with(|bed| {
                let cqs = [(); 2].map(|()| Arc::new(bed.cq(1, Some(flags)).unwrap()));
                body(bed, &cqs);
                cqs.map(|cq| Arc::into_inner(cq).unwrap().destroy());
            })
        });
        run.join().unwrap();
    });
}

fn new_qp(bed: &Bed, cq: &Cq, depth: u32) -> Arc<Qp> {
    let options = QpOptions {
        depth,
        builders: true,
        ..Default::default()
    };
    Arc::new(bed.qp(cq, options).unwrap())
}

fn writes(count: usize, first_id: u64) -> Sends {
    Sends::new(count, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, &[8]).numbered(first_id)
}

/// The ways of polling.
#[derive(Clone, Copy)]
enum Poll {
    One,
    Several,
    Extended,
}

const POLLS: [Poll; 3] = [Poll::One, Poll::Several, Poll::Extended];

impl Poll {
    /// The ids of up to two completions, or of one.
    fn ids(self, cq: &Cq) -> Vec<u64> {
        let (mut ids, mut out) = (Vec::new(), [Wc::default(); 2]);
        let count = match self {
            Self::One => cq.poll(&mut out[..1]),
            Self::Several => cq.poll(&mut out),
            Self::Extended => cq.poll_extended(2, |id, _| ids.push(id)) - ids.len(),
        };
        ids.extend(out[..count].iter().map(|wc| wc.wr_id));
        ids
    }
}

fn drain(cq: &Cq) -> Vec<u64> {
    let polls = std::iter::repeat_with(|| Poll::Several.ids(cq));
    polls.take_while(|ids| !ids.is_empty()).flatten().collect()
}

#[test]
fn two_posters_get_a_place_each() {
    for batch in [false, true] {
        model(move |bed, [cq, _]| {
            let qp = new_qp(bed, cq, 4);
            qp.send(&mut writes(1, 0)).unwrap();
            let other = spawn(&qp, move |qp| match batch {
                true => assert_eq!(qp.build(&writes(2, 1), true), 0),
                false => qp.send(&mut writes(2, 1)).unwrap(),
            });
            qp.send(&mut writes(1, 3)).unwrap();
            other.join().unwrap();
            assert_eq!(bed.qp_records(&qp)[0] >> 16, 4);
            cq.write(qp.sent(4, 0));
            let ids = drain(cq);
            assert!(ids == [0, 1, 2, 3] || ids == [0, 3, 1, 2], "{ids:?}");
        });
    }
}

#[test]
fn a_poster_takes_no_slot_that_a_poller_still_reads() {
    for (poll, batch) in POLLS.into_iter().zip([false, true, false]) {
        model(move |bed, [cq, _]| {
            let qp = new_qp(bed, cq, 2);
            qp.send(&mut writes(2, 0)).unwrap();
            (1..=2).for_each(|count| cq.write(qp.sent(count, 0)));
            let poller = spawn(cq, move |cq| poll.ids(cq));
            let posted = match batch {
                true => qp.build(&writes(1, 2), true) == 0,
                false => qp.send(&mut writes(1, 2)).is_ok(),
            };
            let polled = poller.join().unwrap();
            if posted {
                cq.write(qp.sent(3, 0));
            }
            assert_eq!(
                [polled, drain(cq)].concat(),
                [0, 1, 2][..2 + usize::from(posted)]
            );
        });
    }
}

/// After a failure the provider flushes what it finds, so no CQE orders the poll after the post.
#[test]
fn a_shadow_ring_hands_each_entry_over_and_back() {
    loom::model(|| {
        let (mut producer, mut consumer) = ibverbs::shadow::new::<u64>(2).unwrap();
        let poller = loom::thread::spawn(move || {
            let mut next = 0;
            // Taking the second entry retires the first unseen, as for an unsignaled request.
            for offset in [0, 1, 0] {
                if let Some(entry) = consumer.peek(offset) {
                    next += u64::from(offset);
                    assert_eq!(
                        (entry, consumer.retire(offset)),
                        ((next, !next), Some(next))
                    );
                    next += 1;
                }
            }
            (consumer, next)
        });
        let mut posted = 0u64;
        for list in [2, 1, 1] {
            producer
                .stage(99, |_| Ok(99))
                .iter()
                .for_each(|()| producer.abort());
            for _ in 0..list {
                let staged = producer.stage(posted, |producer| {
                    assert!(producer.oldest().is_none_or(|oldest| !oldest + 1 == posted));
                    Ok(!posted)
                });
                posted += u64::from(staged.is_ok());
            }
            producer.commit();
        }
        let (mut consumer, next) = poller.join().unwrap();
        assert!(std::iter::from_fn(|| consumer.retire(0)).eq(next..posted));
    });
}

#[test]
fn a_poster_takes_no_receive_slot_that_a_poller_still_reads() {
    for poll in POLLS {
        model(move |bed, [cq, _]| {
            let qp = new_qp(bed, cq, 2);
            qp.receive(&mut Receives::new(2, &[8])).unwrap();
            cq.write(qp.received(1, 0));
            assert_eq!(drain(cq), [0]);
            qp.receive(&mut Receives::new(1, &[8])).unwrap();
            cq.write(qp.received(2, 0));
            let poller = spawn(cq, move |cq| poll.ids(cq));
            let _ = qp.receive(&mut Receives::new(1, &[8]));
            assert_eq!(poller.join().unwrap(), [1]);
        });
    }
}

/// There are entries enough for both, so neither may find the CQ empty.
#[test]
fn two_pollers_share_the_entries_across_the_end_of_the_ring() {
    for (poll, skipped) in POLLS
        .into_iter()
        .flat_map(|poll| [(poll, 0), (poll, CQ_RING - 1)])
    {
        model(move |bed, [cq, _]| {
            let qp = new_qp(bed, cq, 4);
            (0..skipped).for_each(|_| cq.write([0; 4]));
            assert_eq!(drain(cq), []);
            qp.send(&mut writes(3, 0)).unwrap();
            (1..=3).for_each(|count| cq.write(qp.sent(count, 0)));
            let other = spawn(cq, move |cq| poll.ids(cq));
            let (ours, theirs) = (Poll::One.ids(cq), other.join().unwrap());
            assert!(!ours.is_empty() && !theirs.is_empty());
            let mut ids = [ours, theirs, drain(cq)].concat();
            ids.sort();
            assert_eq!(ids, [0, 1, 2]);
        });
    }
}

#[test]
fn a_scrub_takes_only_its_own_entries_from_under_a_poller() {
    for (poll, destroy) in POLLS
        .into_iter()
        .flat_map(|poll| [(poll, false), (poll, true)])
    {
        model(move |bed, [cq, _]| {
            let (stays, leaves) = (new_qp(bed, cq, 2), new_qp(bed, cq, 2));
            stays.send(&mut writes(2, 0)).unwrap();
            leaves.send(&mut writes(2, 10)).unwrap();
            for count in 1..=2 {
                cq.write(stays.sent(count, 0));
                cq.write(leaves.sent(count, 0));
            }
            let poller = spawn(cq, move |cq| poll.ids(cq));
            match destroy {
                true => drop(leaves),
                false => leaves.reset(),
            }
            let later = drain(cq);
            assert!(later.iter().all(|&id| id < 10), "{later:?}");
            let mut ids = [poller.join().unwrap(), later].concat();
            ids.retain(|&id| id < 10);
            ids.sort();
            assert_eq!(ids, [0, 1]);
        });
    }
}

/// Each time that the biased lock is taken multiplies the orders, so coming and going are apart,
/// and the QP that comes has only one queue.
#[test]
fn qps_come_and_go_beside_the_one_poller() {
    for (poll, comes) in POLLS
        .into_iter()
        .flat_map(|poll| [(poll, false), (poll, true)])
    {
        model_with_flags(IBV_CREATE_CQ_ATTR_SINGLE_THREADED, move |bed, [cq, _]| {
            let qp = new_qp(bed, cq, 1);
            qp.send(&mut writes(1, 7)).unwrap();
            cq.write(qp.sent(1, 0));
            let other = (!comes).then(|| new_qp(bed, cq, 1));
            let poller = spawn(cq, move |cq| poll.ids(cq));
            drop(other);
            let one_queue = QpOptions {
                depth: 1,
                xrc: true,
                ..Default::default()
            };
            let _other = comes.then(|| bed.qp(cq, one_queue).unwrap());
            assert_eq!(poller.join().unwrap(), [7]);
        });
    }
}

#[test]
fn any_thread_can_arm_during_a_poll() {
    model(|bed, [cq, _]| {
        let qp = new_qp(bed, cq, 1);
        qp.send(&mut writes(1, 0)).unwrap();
        cq.write(qp.sent(1, 0));
        let poller = spawn(cq, |cq| cq.poll_extended(1, |_, _| cq.arm(false)));
        cq.arm(false);
        assert_eq!(poller.join().unwrap(), 1);
        assert_eq!(bed.cq_record(cq) >> 16, 0x1_0110);
    });
}

#[test]
fn an_srq_gets_each_place_back_once_from_two_cqs() {
    model(|bed, cqs| {
        let srq = bed.srq(2);
        let post = || srq.receive(&mut Receives::new(1, &[8])).is_ok();
        let [polled, reset] = cqs.each_ref().map(|cq| {
            let options = QpOptions {
                depth: 1,
                srq: Some(&srq),
                ..Default::default()
            };
            let qp = Arc::new(bed.qp(cq, options).unwrap());
            assert!(post());
            cq.write(qp.received_from_srq(7));
            qp
        });
        let poller = spawn(&cqs[0], |cq| Poll::One.ids(cq));
        reset.reset();
        let other = spawn(&cqs[1], |cq| Poll::One.ids(cq));
        let early = usize::from(post());
        assert_eq!(poller.join().unwrap(), [7]);
        assert_eq!(other.join().unwrap(), [7]);
        assert_eq!(early + (0..3).filter(|_| post()).count(), 2);
        drop((polled, reset));
        srq.destroy(&mut || {});
    });
}
