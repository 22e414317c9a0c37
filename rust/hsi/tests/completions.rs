// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which requests an entry retires, and what becomes of entries that make no sense.

mod common;

use common::*;
use hsi::doorbell::Arm;
use hsi::Status::{Flushed, General, RemoteAccess, Success};
use hsi::*;

const SEND_FLUSHED: u8 = 11;
const RECEIVE_FLUSHED: u8 = 7;

/// A QP with five sends outstanding, of which the second and the last are signaled.
fn five_sends() -> (Cq, Qp) {
    let mut cq = Cq::small();
    let mut qp = cq.qp(8);
    for id in 0..5 {
        qp.post(id, if id % 3 == 1 { SEND_SIGNALED } else { 0 })
            .unwrap();
    }
    (cq, qp)
}

#[test]
fn a_success_retires_the_unsignaled_requests_before_it() {
    let (mut cq, qp) = five_sends();
    cq.write(qp.sent(5, 0));
    assert_eq!(cq.drain(), [(1, Success), (4, Success)]);
    assert_eq!(qp.shadows[0].outstanding(), 0);
}

#[test]
fn an_error_belongs_to_the_last_request_even_if_that_is_unsignaled() {
    let (mut cq, qp) = five_sends();
    cq.write(qp.sent(3, 7));
    cq.write(qp.sent(5, SEND_FLUSHED));
    assert_eq!(
        cq.drain(),
        [(1, Success), (2, RemoteAccess), (3, Flushed), (4, Flushed)]
    );
}

#[test]
fn an_entry_stays_until_its_last_request_is_reported() {
    let (mut cq, qp) = five_sends();
    cq.write(qp.sent(5, SEND_FLUSHED));
    assert_eq!(cq.poll(4).len(), 4);
    assert!(cq.queue.has_cqe() && cq.doorbells().is_empty());
    assert_eq!(cq.drain(), [(4, Flushed)]);
    assert_eq!(cq.doorbells(), [0x1_0100_0009]);
}

#[test]
fn one_entry_flushes_many_receives() {
    let mut cq = Cq::small();
    let mut qp = cq.qp(4);
    (0..3).for_each(|id| qp.post_receive(id).unwrap());
    cq.write(qp.received(1, 0));
    cq.write(qp.received(3, RECEIVE_FLUSHED));
    cq.write(qp.received(3, RECEIVE_FLUSHED));
    assert_eq!(cq.drain(), [(0, Success), (1, Flushed), (2, Flushed)]);
    assert!(!cq.queue.has_cqe() && cq.faults().is_empty());
}

#[test]
fn an_unknown_status_or_set_of_flags_is_an_error() {
    let (mut cq, mut qp) = five_sends();
    (10..12).for_each(|id| qp.post_receive(id).unwrap());
    cq.write(qp.sent(1, 200));
    cq.write(qp.received(1, 99));
    let mut write_without_immediate = qp.received(2, 0);
    write_without_immediate[3] |= 1 << 53;
    cq.write(write_without_immediate);
    let polled: Vec<_> = cq
        .poll(9)
        .iter()
        .map(|it| (it.id, it.wc.status, it.wc.vendor_err))
        .collect();
    assert_eq!(
        polled,
        [(0, General, 200), (10, General, 99), (11, General, 0)]
    );
}

#[test]
fn entries_for_nothing_are_dropped_and_reported() {
    let (mut cq, qp) = five_sends();
    let gone = cq.qp(4);
    cq.queues.table.remove(gone.handle.send);
    let mut heir = cq.qp(4);
    heir.post(77, SEND_SIGNALED).unwrap();
    let mut xrc = qp.received_shared(1);
    xrc[3] |= 3 << 49;
    for entry in [
        gone.sent(1, 0),
        xrc,
        qp.sent(6, 0),
        qp.sent(0, 0),
        qp.received(1, 0),
        qp.received_shared(1),
        qp.sent(2, 0),
    ] {
        cq.write(entry);
    }
    assert_eq!(cq.drain(), [(1, Success)]);
    let faults = cq.faults();
    assert_eq!(
        (&faults[..2], &faults[2..]),
        (
            &[Fault::UnknownQueue; 2][..],
            &[Fault::UnknownRequest; 4][..]
        )
    );
}

#[test]
fn doorbells_repeat_the_arming_until_the_event() {
    let (mut cq, qp) = five_sends();
    cq.queue.arm(Arm::Solicited);
    cq.write(qp.sent(2, 0));
    cq.drain();
    assert!(cq.queue.disarm() && !cq.queue.disarm());
    cq.write(qp.sent(5, 0));
    cq.drain();
    assert_eq!(cq.doorbells(), [0x0108_0009, 0x1_0108_0009, 0x2_0100_0009]);
}

#[test]
fn scrubbing_names_the_receives_that_an_srq_loses() {
    let mut cq = Cq::small();
    let mut qp = cq.qp(2);
    (0..2).for_each(|id| _ = qp.post_shared(id).unwrap());
    cq.write(qp.received_shared(1));
    assert!(cq.queue.has_cqes_of(&mut cq.queues, qp.srq_key));
    assert!(!cq.queue.has_cqes_of(&mut cq.queues, qp.handle.send));
    assert_eq!(cq.scrub(qp.srq_key), [1]);
    assert!(!cq.queue.has_cqes_of(&mut cq.queues, qp.srq_key));
    assert_eq!(cq.drain(), []);
}

/// The reads of the ring that it takes to scrub so many QPs, with a poll after each.
fn cost_of_scrubbing(count: usize, order: fn(usize, usize) -> usize) -> usize {
    const DEPTH: usize = 64;
    let mut cq = Cq::new(CqShape::with_margin((count * DEPTH) as u32, PAGE).unwrap());
    let mut qps: Vec<_> = (0..count).map(|_| cq.qp(DEPTH as u32)).collect();
    for id in 0..DEPTH {
        for qp in &mut qps {
            qp.post_receive(id as u64).unwrap();
            cq.write(qp.received(id + 1, RECEIVE_FLUSHED));
        }
    }
    let (before, spare) = (
        CQ_READS.get(),
        cq.queue.shape().capacity() as usize - count * DEPTH,
    );
    for done in 0..count {
        cq.scrub(qps[order(done, count)].handle.receive);
        assert!(
            cq.room() >= spare + (done + 1) * DEPTH,
            "the promised room is back"
        );
        cq.poll(1);
    }
    assert_eq!(cq.drain(), []);
    assert_eq!(cq.faults(), []);
    CQ_READS.get() - before
}

#[test]
fn scrubbing_ten_times_the_qps_takes_about_ten_times_the_work() {
    for order in [
        |done, _| done,
        |done, count| count - 1 - done,
        |done, count| done * 37 % count,
    ] {
        let (few, many) = (
            cost_of_scrubbing(100, order),
            cost_of_scrubbing(1000, order),
        );
        assert!(many < 15 * few, "{few} and {many}");
    }
}

#[test]
fn a_scan_finds_each_error_once_even_after_it_has_been_lapped() {
    let mut cq = Cq::small();
    let (qp, mut scan) = (cq.qp(1), ErrorScan::new(128));
    let mut xrc = qp.received(1, 2);
    xrc[3] |= 3 << 49;
    for unseen in [0, 100, 130, 260] {
        for entry in std::iter::repeat_n(qp.sent(1, 0), unseen) {
            cq.write(entry);
            cq.drain();
        }
        for entry in [
            qp.sent(1, 7),
            qp.sent(1, SEND_FLUSHED),
            xrc,
            qp.received(1, RECEIVE_FLUSHED),
        ] {
            cq.write(entry);
        }
        let mut found = Vec::new();
        for _ in 0..3 {
            scan.advance(
                100,
                |index| Some(cq.ring.0[index as usize].get()),
                |queue| found.push(queue),
            );
        }
        assert_eq!(
            found,
            [FailedQueue::Qp(qp.handle.into()), FailedQueue::XrcSrq],
            "{unseen}"
        );
        cq.drain();
    }
}

#[test]
fn scrubbing_spares_a_qp_with_an_equal_handle() {
    // One sends into this CQ and the other receives into it. Their other halves are foreign keys.
    let mut cq = Cq::small();
    let (mut sender, mut receiver) = (cq.qp(2), cq.qp(2));
    let own_keys = sender.keys();
    let handle = Handle {
        send: sender.handle.send,
        receive: receiver.handle.receive,
    };
    (sender.handle, receiver.handle) = (handle, handle);
    sender
        .post(1, SEND_SIGNALED)
        .and(receiver.post_receive(2))
        .unwrap();
    cq.write(sender.sent(1, 0));
    cq.write(receiver.received(1, 0));
    own_keys.into_iter().for_each(|key| _ = cq.scrub(key));
    assert_eq!(cq.drain(), [(2, Success)]);
}

#[test]
fn counts_wrap_at_16_bits() {
    let mut cq = Cq::small();
    let mut qp = cq.qp(3);
    for id in (0..70_002).step_by(3) {
        (id..id + 3).for_each(|id| qp.post(id, SEND_SIGNALED).unwrap());
        (id..id + 3).for_each(|id| cq.write(qp.sent(id as usize + 1, 0)));
        assert_eq!(
            cq.drain(),
            [(id, Success), (id + 1, Success), (id + 2, Success)]
        );
    }
}

#[test]
fn a_key_of_another_kind_of_queue_is_unknown() {
    let (mut cq, mut qp) = five_sends();
    qp.post_receive(9).unwrap();
    (qp.handle.send, qp.handle.receive, qp.srq_key) =
        (qp.handle.receive, qp.handle.send, qp.handle.receive);
    for entry in [qp.sent(1, 0), qp.received(1, 0), qp.received_shared(9)] {
        cq.write(entry);
    }
    assert_eq!(cq.drain(), []);
    assert_eq!(cq.faults(), [Fault::UnknownQueue; 3]);
}

#[test]
fn the_host_flushes_only_the_queues_that_firmware_does_not_serve() {
    let (mut cq, served) = five_sends();
    let mut qp = cq.qp(4);
    assert!(!cq.queues.flush(qp.handle.receive) && !cq.queues.is_flushing());
    qp.stage(
        10,
        SendOptions::default(),
        Transfer::read(Remote::default()),
        &[],
    )
    .unwrap();
    qp.commit();
    qp.post_receive(11).unwrap();
    assert!(cq.queues.flush(qp.handle.receive) && cq.queues.flush(qp.handle.send));
    cq.write(served.sent(2, 0));
    let polled: Vec<_> = (0..4)
        .flat_map(|_| cq.poll(1))
        .map(|it| (it.id, it.wc.status, it.wc.opcode))
        .collect();
    assert_eq!(
        polled,
        [
            (1, Success, Opcode::SEND),
            (10, Flushed, Opcode::READ),
            (11, Flushed, Opcode::RECV)
        ]
    );
    assert!(!cq.queues.is_flushing());

    // Firmware's own flush comes too late, which is no fault.
    cq.write(qp.received(1, 0));
    assert_eq!((cq.drain(), cq.faults()), (vec![], vec![]));

    qp.post_receive(12).unwrap();
    assert!(cq.queues.flush(qp.handle.receive) && cq.queues.has_flushed());
    cq.queues.stop_flushing(qp.handle.receive).unwrap();
    assert_eq!(cq.drain(), []);
}

#[test]
fn a_device_that_is_gone_has_its_completions_and_then_the_flushes() {
    let (mut cq, mut qp) = five_sends();
    qp.post_shared(7).unwrap();
    cq.write(qp.sent(2, 0));
    cq.queues.flush_all();
    assert_eq!(
        cq.drain(),
        [(1, Success), (2, Flushed), (3, Flushed), (4, Flushed)]
    );
    qp.post_receive(8).unwrap();
    cq.queues.flush_all();
    assert_eq!(cq.drain(), [(8, Flushed)]);
}
