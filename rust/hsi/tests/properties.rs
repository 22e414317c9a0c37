// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Seeded random runs against simple models. A failure names its seed.

mod common;

use std::collections::VecDeque;

use common::*;
use hsi::*;

/// A QP, and what the test knows of it.
struct Tracked {
    qp: Qp,
    /// The ids of the sends that firmware has not completed, and whether each is signaled.
    pending: VecDeque<(u64, bool)>,
    completed: usize,
}

/// Posts, completes, polls and resets at random. Every completion must come once and in order, and
/// firmware, which here never looks for room if the CQ is `reserved`, must not overflow the ring.
fn traffic(seed: u64, mut cq: Cq, depths: [u32; 3], reserved: bool) {
    let mut random = Random(seed);
    let mut qps: Vec<_> = depths
        .into_iter()
        .map(|depth| Tracked {
            qp: cq.qp(depth),
            pending: VecDeque::new(),
            completed: 0,
        })
        .collect();
    let (mut expected, mut id) = (VecDeque::new(), 0);
    let always_signal = seed % 2 == 0;
    for _ in 0..1500 {
        let number = random.below(qps.len());
        let (it, depth) = (&mut qps[number], depths[number]);
        match random.below(40) {
            0..16 => {
                for _ in 0..random.below(2 * depth as usize) {
                    let outstanding = it.qp.shadows[0].outstanding();
                    let signaled =
                        always_signal || outstanding + 1 == depth || random.below(3) == 0;
                    let posted = it.qp.post(id, if signaled { SEND_SIGNALED } else { 0 });
                    assert_eq!(posted.is_ok(), outstanding < depth, "seed {seed}");
                    it.pending.extend(posted.map(|()| (id, signaled)));
                    id += 1;
                }
            }
            16..30 => {
                while let Some((id, signaled)) = (reserved || cq.room() > 0)
                    .then(|| it.pending.pop_front())
                    .flatten()
                {
                    it.completed += 1;
                    if signaled {
                        cq.write(it.qp.sent(it.completed, 0));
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
                while let Some(polled) = cq.poll_unreported(1).pop() {
                    assert_eq!(polled.id, expected.pop_front().unwrap().1);
                }
            }
            _ => {
                cq.scrub(it.qp.handle.send);
                it.qp.shadows[0].reset();
                assert_eq!(it.qp.send.reset(), 7);
                (it.pending, it.completed) = (VecDeque::new(), 0);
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
    assert_eq!(cq.faults(), [], "seed {seed}");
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
            assert!(!cq.queue.has_cqe(), "seed {seed}");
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
        let ring_elements = qp.ring(0).elements();
        for round in 0..1000 {
            let mut staged = Vec::new();
            for _ in 0..random.below(12) {
                // Large requests come in spells, so that both the ring and the depth are what fills.
                let length = random.below(if round / 100 % 2 == 0 { 257 } else { 33 });
                let data: Vec<_> = (0..length).map(|_| random.next() as u8).collect();
                let used: usize = committed
                    .iter()
                    .chain(&staged)
                    .map(|data: &Vec<u8>| 2 + data.len().div_ceil(16))
                    .sum();
                let fits = committed.len() + staged.len() < depth as usize
                    && used + 2 + length.div_ceil(16) <= ring_elements;
                let posted = qp.stage_inline(Transfer::send(), &data);
                assert_eq!(
                    posted,
                    if fits { Ok(()) } else { Err(PostError::Full) },
                    "seed {seed}"
                );
                staged.extend(posted.map(|()| data));
            }
            if random.below(4) == 0 {
                qp.send.abort();
                qp.shadows[0].abort();
            } else {
                committed.extend(staged);
                assert_eq!(qp.commit() >> 16, (completed + committed.len()) as u32);
            }
            let ring = qp.ring(0);
            for data in committed.drain(..random.below(9).min(committed.len())) {
                let [_, _, elements, before] = ((ring.at(fetch)[1] >> 32) as u32).to_le_bytes();
                let words = (2..elements.into()).flat_map(|offset: usize| ring.at(fetch + offset));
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
            let sge = Sge { addr: id, ..BUFFER };
            let fits = committed.len() < 200
                && committed.iter().map(|(_, count)| count).sum::<usize>() + count <= 256;
            let posted = qp.post_buffers(id, &vec![sge; count]).is_ok();
            assert_eq!(posted, fits, "seed {seed}");
            committed.extend(posted.then_some((id, count)));
            if let Some((id, count)) = (random.below(3) != 0)
                .then(|| committed.pop_front())
                .flatten()
            {
                let ring = qp.ring(1);
                assert_eq!(ring.at(fetch)[1] >> 58, count as u64, "seed {seed}");
                assert!(
                    (0..count).all(|offset| ring.at(fetch + offset)[0] == id),
                    "seed {seed}"
                );
                (fetch, completed) = (fetch + count, completed + 1);
                cq.write(qp.received(completed, 0));
                assert_eq!(cq.drain(), [(id, Status::Success)], "seed {seed}");
            }
        }
    }
}

/// Firmware takes an SRQ's WQEs in order, and the ring has room for them whatever their sizes.
#[test]
fn an_srq_ring_is_never_overwritten() {
    const DEPTH: usize = 102;
    for seed in SEEDS.take(8) {
        let (mut random, mut qp) = (Random(seed), Cq::small().qp(DEPTH as u32));
        let (mut waiting, mut fetch, mut elements) = (VecDeque::new(), 0, 0);
        for id in 0..2000 {
            let count = if id / 250 % 2 == 0 {
                random.below(5)
            } else {
                4
            };
            qp.shared
                .post(id, vec![Sge { addr: id, ..BUFFER }; count].into_iter())
                .unwrap();
            waiting.push_back((id, count));
            elements += 1 + count as u64;
            assert_eq!(qp.shared.producers(), ((id + 1) << 32) | elements);
            if waiting.len() == DEPTH {
                let (id, count) = waiting.pop_front().unwrap();
                assert_eq!(qp.ring(2).at(fetch), [id, count as u64], "seed {seed}");
                assert!(
                    (1..=count).all(|offset| qp.ring(2).at(fetch + offset)[0] == id),
                    "seed {seed}"
                );
                fetch += 1 + count;
            }
        }
    }
}
