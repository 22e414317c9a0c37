// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Seeded random runs against simple models. A failure names its seed.

mod common;

use std::collections::VecDeque;

use common::*;
use hsi::*;

/// A QP, and what the test knows of it.
struct Lane {
    qp: Qp,
    /// The ids of the sends that firmware has not completed, and whether each is signaled.
    pending: VecDeque<(u64, bool)>,
    completed: usize,
}

/// Posts, completes, polls and resets at random. Every completion must come once and in order, and
/// firmware, which here never looks for room if the CQ is `reserved`, must not overflow the ring.
fn traffic(seed: u64, mut cq: Cq, depths: [u32; 3], reserved: bool) {
    let mut random = Random(seed);
    let mut lanes: Vec<_> = depths
        .into_iter()
        .map(|depth| Lane {
            qp: cq.qp(depth),
            pending: VecDeque::new(),
            completed: 0,
        })
        .collect();
    let (mut expected, mut id) = (VecDeque::new(), 0);
    let always_signal = seed % 2 == 0;
    for _ in 0..1500 {
        let number = random.below(lanes.len());
        let (lane, depth) = (&mut lanes[number], depths[number]);
        match random.below(40) {
            0..16 => {
                for _ in 0..random.below(2 * depth as usize) {
                    let outstanding = lane.qp.books.send.outstanding();
                    let signaled =
                        always_signal || outstanding + 1 == depth || random.below(3) == 0;
                    let posted = lane.qp.post(id, if signaled { SEND_SIGNALED } else { 0 });
                    assert_eq!(posted.is_ok(), outstanding < depth, "seed {seed}");
                    lane.pending.extend(posted.map(|()| (id, signaled)));
                    id += 1;
                }
            }
            16..30 => {
                while let Some((id, signaled)) = (reserved || cq.room() > 0)
                    .then(|| lane.pending.pop_front())
                    .flatten()
                {
                    lane.completed += 1;
                    if signaled {
                        cq.write(lane.qp.sent(lane.completed, 0));
                        expected.push_back((number, id));
                    }
                }
            }
            30..36 => {
                let budget = [1, 1, 5, 64, 1000][random.below(5)];
                let polled: Vec<_> = cq
                    .poll(budget)
                    .iter()
                    .map(|completion| completion.id)
                    .collect();
                let due: Vec<_> = expected
                    .drain(..budget.min(expected.len()))
                    .map(|(_, id)| id)
                    .collect();
                assert_eq!(polled, due, "seed {seed}");
            }
            // Extended polling frees requests and reports only at its end, which may be far off.
            36..39 if reserved => {
                let mut check = |_: &Books, polled: Completion| {
                    assert_eq!(polled.id, expected.pop_front().unwrap().1)
                };
                while cq.queue.next_sent(&cq.around, &mut check)
                    || cq.queue.next_received(&cq.around, &mut check)
                    || cq.queue.next(&cq.around, &mut check)
                {}
            }
            _ => {
                cq.scrub(&lane.qp, Direction::Send);
                lane.qp.send.reset(&lane.qp.books.send);
                (lane.pending, lane.completed) = (VecDeque::new(), 0);
                expected.retain(|&(owner, _)| owner != number);
            }
        }
    }
    assert!(
        cq.drain()
            .iter()
            .map(|(id, _)| id)
            .eq(expected.iter().map(|(_, id)| id)),
        "seed {seed}"
    );
    assert_eq!(*cq.around.faults.borrow(), [], "seed {seed}");
}

#[test]
fn completions_come_once_and_in_order_through_resets() {
    SEEDS.for_each(|seed| traffic(seed, Cq::small(), [1 + seed as u32 * 2; 3], false));
}

/// The ring is large enough for discarded entries to stay in it.
#[test]
fn a_small_queue_is_reset_among_large_ones() {
    for seed in SEEDS.take(8) {
        let (shape, _) = Reservations::plan(2100, PAGE).unwrap();
        traffic(seed, Cq::new(shape), [1000, 1000, 20], true);
    }
}

#[test]
fn a_cq_with_reservations_never_overflows() {
    for seed in SEEDS.take(8) {
        let (shape, mut accounts) = Reservations::plan(3 * 169, PAGE).unwrap();
        assert!((0..3).all(|_| accounts.reserve(169)) && !accounts.reserve(1));
        traffic(seed, Cq::new(shape), [169; 3], true);
    }
}

#[test]
fn random_entries_retire_only_outstanding_requests_and_each_once() {
    for seed in SEEDS {
        let (mut random, mut cq) = (Random(seed), Cq::small());
        let mut qp = cq.qp(16);
        let mut outstanding = std::collections::HashSet::new();
        for id in 0..4000 {
            let posted = if id % 2 == 0 {
                qp.post(id, SEND_SIGNALED)
            } else {
                qp.post_receive(id)
            };
            outstanding.extend(posted.map(|()| id));
            let near = random.below(id as usize / 2 + 20);
            let status = if random.below(2) == 0 {
                0
            } else {
                random.below(14) as u8
            };
            let mut entry = [qp.sent(near, status), qp.received(near, status)][random.below(2)];
            if random.below(3) == 0 {
                entry[random.below(4)] = random.next();
            }
            cq.write(entry);
            assert!(
                cq.drain().iter().all(|(id, _)| outstanding.remove(id)),
                "seed {seed}"
            );
            assert!(!cq.queue.has_entry(), "seed {seed}");
        }
    }
}

/// Walks the send ring as firmware does, with requests of every size on a ring that is sized for
/// small ones, and with aborts. No WQE may change between its commit and its completion.
#[test]
fn a_send_ring_is_never_overwritten() {
    for seed in SEEDS {
        let (mut random, mut cq) = (Random(seed), Cq::small());
        let depth = [1, 7, 64, 100][seed as usize % 4];
        let mut qp = cq.qp(depth);
        let (mut committed, mut fetch, mut previous, mut completed) = (VecDeque::new(), 0, 0, 0);
        for round in 0..1000 {
            let mut staged = Vec::new();
            for _ in 0..random.below(12) {
                // Large requests come in spells, so that the queue goes back to counting too.
                let length = random.below(if round / 100 % 2 == 0 { 257 } else { 33 });
                let data: Vec<_> = (0..length).map(|_| random.next() as u8).collect();
                let used: usize = committed
                    .iter()
                    .chain(&staged)
                    .map(|data: &Vec<u8>| 2 + data.len().div_ceil(16))
                    .sum();
                let fits = committed.len() + staged.len() < depth as usize
                    && used + 2 + length.div_ceil(16) <= qp.rings[0].0.len();
                let (front, back) = data.split_at(random.below(length + 1));
                let posted = qp.send.inline_list(
                    &qp.books.send,
                    SIGNALED,
                    Operation::send(),
                    [front, back].into_iter(),
                );
                assert_eq!(
                    posted,
                    if fits { Ok(()) } else { Err(PostError::Full) },
                    "seed {seed}"
                );
                staged.extend(posted.map(|()| data));
            }
            if random.below(4) == 0 {
                qp.send.abort(&qp.books.send);
            } else if qp.send.commit(&qp.books.send).is_some() {
                committed.extend(staged);
            }
            for data in committed.drain(..random.below(9).min(committed.len())) {
                let [_, _, elements, before] =
                    ((qp.rings[0].at(fetch)[1] >> 32) as u32).to_le_bytes();
                let words =
                    (2..elements.into()).flat_map(|offset: usize| qp.rings[0].at(fetch + offset));
                let bytes: Vec<_> = words.flat_map(u64::to_be_bytes).collect();
                assert_eq!(
                    (before, &bytes[..data.len()]),
                    (previous, &data[..]),
                    "seed {seed}"
                );
                (fetch, previous, completed) =
                    (fetch + usize::from(elements), elements, completed + 1);
                cq.write(qp.sent(completed, 0));
            }
            cq.drain();
        }
    }
}

#[test]
fn a_receive_ring_is_never_overwritten() {
    for seed in SEEDS {
        let (mut random, mut cq) = (Random(seed), Cq::small());
        let mut qp = cq.qp(200);
        let (mut committed, mut fetch, mut completed) = (VecDeque::new(), 0, 0);
        for id in 0..4000 {
            let count = if id / 500 % 2 == 0 {
                1 + random.below(4)
            } else {
                1
            };
            let sge = Sge {
                address: id,
                ..BUFFER
            };
            let fits = committed.len() < 200
                && committed.iter().map(|(_, count)| count).sum::<usize>() + count <= 256;
            let posted = count == 1
                && qp
                    .receive
                    .post_one(&qp.books.receive, || id, || sge)
                    .is_some()
                || qp
                    .receive
                    .post(&qp.books.receive, id, vec![sge; count].into_iter())
                    .is_ok()
                    && qp.receive.commit(&qp.books.receive).is_some();
            assert_eq!(posted, fits, "seed {seed}");
            committed.extend(posted.then_some((id, count)));
            if let Some((id, count)) = (random.below(3) != 0)
                .then(|| committed.pop_front())
                .flatten()
            {
                assert_eq!(qp.rings[1].at(fetch)[1] >> 58, count as u64, "seed {seed}");
                assert!(
                    (0..count).all(|offset| qp.rings[1].at(fetch + offset)[0] == id),
                    "seed {seed}"
                );
                (fetch, completed) = (fetch + count, completed + 1);
                cq.write(qp.received(completed, 0));
                assert_eq!(cq.drain(), [(id, Status::Success)], "seed {seed}");
            }
        }
    }
}
