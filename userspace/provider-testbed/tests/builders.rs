// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whatever mix of `ibv_wr_*` batches, aborts, lists and resets a queue gets, it writes the WQEs and
//! gives the completions that `ibv_post_send` alone does.

#![cfg(target_arch = "x86_64")]

use testbed::{sys::*, Bed, Cq, Qp, QpOptions, Sends, Step::*, Wc};

fn open(library: impl AsRef<std::path::Path>) -> Bed {
    // SAFETY: It is one of the two providers, and the tests of this file keep the bed's rules.
    unsafe { Bed::new(library) }
}

const DEPTH: usize = 40;
const INLINE: u32 = 64;

/// Numbers below a bound, from a linear congruential generator.
fn below(seed: &mut u64, bound: usize) -> usize {
    *seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
    (*seed >> 33) as usize % bound
}

/// A request. Only an `oversize` one may have more inline data than the QP asked for.
fn request(seed: &mut u64, oversize: bool) -> Sends {
    let mut below = |bound| below(seed, bound);
    let opcode = match below(20) {
        0 => IBV_WR_LOCAL_INV,
        1 => IBV_WR_ATOMIC_FETCH_AND_ADD,
        other => [
            IBV_WR_SEND,
            IBV_WR_SEND_WITH_IMM,
            IBV_WR_SEND_WITH_INV,
            IBV_WR_RDMA_READ,
            IBV_WR_RDMA_WRITE,
            IBV_WR_RDMA_WRITE_WITH_IMM,
        ][other % 6],
    };
    let (pieces, inline) = match opcode {
        IBV_WR_LOCAL_INV | IBV_WR_ATOMIC_FETCH_AND_ADD => (1, 0),
        IBV_WR_RDMA_READ => (below(5), 0),
        _ => ([1, below(5)][below(2)], [0, IBV_SEND_INLINE][below(2)]),
    };
    let most = if oversize { 256 } else { INLINE as usize };
    let lengths: Vec<_> = (0..pieces)
        .map(|_| below(most / pieces + 1) as u32)
        .collect();
    Sends::new(1, opcode, below(8) as u32 | inline, &lengths).numbered(below(1 << 30) as u64)
}

/// Has firmware complete the sends up to the `count`th, and returns what the program sees.
fn complete(cq: &Cq, qp: &Qp, count: usize) -> Vec<(u64, u32, u32)> {
    let mut out = [Wc::default(); DEPTH + 1];
    cq.write(qp.sent(count, 0));
    let polled = cq.poll(&mut out);
    let fields = |wc: &Wc| (wc.wr_id, wc.opcode, wc.byte_len);
    out[..polled].iter().map(fields).collect()
}

fn run(options: QpOptions<'_>, mut seed: u64) {
    let bed = open(testbed::libqedr_rs());
    let [(cq, qp), (plain_cq, plain)] = [(); 2].map(|()| {
        let cq = bed.cq(8, None).unwrap();
        let qp = bed.qp(&cq, options).unwrap();
        (cq, qp)
    });
    let (mut posted, mut completed, mut head) = (0, 0, 0);
    for step in 0..3000 {
        let oversize = step % 500 >= 400;
        let count = 1 + below(&mut seed, 6);
        let mut lists: Vec<_> = (0..count).map(|_| request(&mut seed, oversize)).collect();
        match below(&mut seed, 100) {
            _ if step % 500 == 0 => {
                for qp in [&qp, &plain] {
                    qp.reset();
                    qp.connect();
                }
                (posted, completed, head) = (0, 0, 0);
                continue;
            }
            0..3 => {
                qp.batch(&lists, false);
                continue;
            }
            3..30 if posted > completed => {
                completed += 1 + below(&mut seed, posted - completed);
                assert_eq!(
                    complete(&cq, &qp, completed),
                    complete(&plain_cq, &plain, completed)
                );
                continue;
            }
            30..45 => lists.retain_mut(|sends| qp.send(sends).is_ok()),
            _ => {
                let (code, fits) = (qp.batch(&lists, true), posted + count <= completed + DEPTH);
                assert!(oversize || fits == (code == 0), "step {step}: {code}");
                if code != 0 {
                    assert_eq!(code, libc::ENOMEM);
                    lists.clear();
                }
            }
        }
        lists
            .iter_mut()
            .for_each(|sends| plain.send(sends).unwrap());
        posted += lists.len();
        assert_eq!(bed.qp_records(&qp)[0] >> 16, posted as u32, "step {step}");
        let (ring, plain_ring) = (qp.send_ring(), plain.send_ring());
        for _ in &lists {
            for _ in 0..(plain_ring[head][1] >> 48) as u8 {
                assert_eq!(ring[head], plain_ring[head], "step {step}, element {head}");
                head = (head + 1) % ring.len();
            }
        }
    }
}

#[test]
fn batches_write_what_lists_do() {
    for (seed, unlocked, xrc) in [(1, false, false), (2, true, false), (3, true, true)] {
        let options = QpOptions {
            depth: DEPTH as u32,
            inline: INLINE,
            builders: true,
            unlocked,
            xrc,
            ..Default::default()
        };
        run(options, seed);
    }
}

#[test]
fn a_setter_that_does_not_suit_its_request_drops_the_batch() {
    let bed = open(testbed::libqedr_rs());
    let options = QpOptions {
        depth: 8,
        builders: true,
        ..Default::default()
    };
    let qp = bed.qp(&bed.cq(8, None).unwrap(), options).unwrap();
    let good = || Sends::new(2, IBV_WR_SEND, 0, &[8]);
    for (opcode, flags, lengths) in [
        (IBV_WR_RDMA_READ, IBV_SEND_INLINE, &[8][..]),
        (IBV_WR_SEND, IBV_SEND_INLINE, &[257]),
        (IBV_WR_SEND, 0, &[(1 << 31) + 1]),
        (IBV_WR_SEND, 0, &[1 << 31, 1]),
        (IBV_WR_SEND, 0, &[1; 5]),
        (IBV_WR_SEND, IBV_SEND_INLINE, &[129; 2]),
        (IBV_WR_ATOMIC_FETCH_AND_ADD, 0, &[8; 2]),
        (IBV_WR_ATOMIC_FETCH_AND_ADD, 0, &[]),
        (IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_SEND_INLINE, &[8]),
    ] {
        let lists = [good(), Sends::new(1, opcode, flags, lengths), good()];
        assert_eq!(qp.batch(&lists, true), libc::EINVAL, "{lengths:?}");
        assert_eq!(bed.qp_records(&qp)[0], 0);
    }
}

fn with_builders(bed: &Bed, unlocked: bool, xrc: bool) -> Qp {
    let options = QpOptions {
        depth: 8,
        builders: true,
        unlocked,
        xrc,
        ..Default::default()
    };
    bed.qp(&bed.cq(8, None).unwrap(), options).unwrap()
}

#[test]
fn a_request_does_not_inherit_the_remote_srq() {
    let bed = open(testbed::libqedr_rs());
    let qp = with_builders(&bed, false, true);
    assert_eq!(
        qp.steps(&[
            Start,
            Send,
            XrcSrq(5),
            Send,
            Send,
            XrcSrq(6),
            Complete,
            Start,
            Send,
            Complete
        ]),
        [0, 0]
    );
    let ring = qp.send_ring();
    assert_eq!([0, 2, 4, 6].map(|wqe| ring[wqe][1] as u32), [5, 0, 6, 0]);
}

#[test]
fn a_second_start_fails_the_batch_and_leaves_the_queue_usable() {
    let bed = open(testbed::libqedr_rs());
    for unlocked in [false, true] {
        let qp = with_builders(&bed, unlocked, false);
        assert_eq!(
            qp.steps(&[Start, Send, Start, Send, Complete, Complete, Abort]),
            [libc::EINVAL; 2]
        );
        assert_eq!(bed.qp_records(&qp)[0], 0);
        qp.send(&mut Sends::new(1, IBV_WR_SEND, 0, &[8])).unwrap();
        assert_eq!(qp.steps(&[Start, Send, Complete]), [0]);
        assert_eq!(bed.qp_records(&qp)[0] >> 16, 2);
    }
}

#[test]
fn a_batch_can_move_to_another_thread() {
    let bed = open(testbed::libqedr_rs());
    let qp = with_builders(&bed, false, false);
    qp.steps(&[Start, Send]);
    let theirs = std::thread::scope(|scope| scope.spawn(|| qp.steps(&[Complete])).join());
    assert_eq!(theirs.unwrap(), [0]);
    assert_eq!(qp.steps(&[Start, Send, Complete]), [0]);
    assert_eq!(bed.qp_records(&qp)[0] >> 16, 2);
}
