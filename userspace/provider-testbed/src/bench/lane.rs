// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A CQ with its QPs and the requests of a shape, and firmware's part in completing them.

use std::hint::black_box;
use std::rc::Rc;

use testbed::{sys::*, Bed, Cq, Qp, QpOptions, Receives, Sends, Srq, Wc};

use crate::shape::{Queue, Request, Shape, Verb, SIZE};

const DEPTH: u32 = 256;
const SEND_OPS: u32 = IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM
    | IBV_QP_EX_WITH_SEND
    | IBV_QP_EX_WITH_SEND_WITH_IMM
    | IBV_QP_EX_WITH_SEND_WITH_INV
    | IBV_QP_EX_WITH_RDMA_READ
    | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP
    | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;

/// Flags in the last word of a responder's CQE.
const CQE_IMMEDIATE: u64 = 1 << 52;
const CQE_RDMA: u64 = 1 << 53;

/// The arguments of one call.
struct Post {
    qp: Rc<Qp>,
    requests: Vec<Request>,
    sends: Sends,
    receives: Receives,
}

pub struct Lane<'a> {
    shape: &'a Shape,
    /// It keeps the QP of a shape that posts nothing.
    _qps: Vec<Rc<Qp>>,
    posts: Vec<Post>,
    srq: Option<Srq>,
    cq: Cq,
    out: Vec<Wc>,
    /// The sends and the receives that each QP has completed.
    completed: Vec<[usize; 2]>,
    /// The completions that the CQ holds.
    pending: usize,
}

impl<'a> Lane<'a> {
    pub fn new(bed: &Bed, shape: &'a Shape, unlocked: bool, seed: u64) -> Self {
        let flags = unlocked.then_some(IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
        let cq = bed.cq(DEPTH, flags).unwrap();
        let srq = match shape.queue {
            Queue::Srq => Some(bed.srq(DEPTH)),
            Queue::Xrc if shape.receives() => Some(bed.numbered_xrc_srq(&cq, DEPTH)),
            _ => None,
        };
        let options = QpOptions {
            depth: DEPTH,
            sges: shape.sges,
            inline: shape.inline.max(SIZE),
            loopback: shape.queue != Queue::Remote,
            unlocked,
            send_ops: SEND_OPS,
            xrc: shape.queue == Queue::Xrc,
            srq: srq.as_ref().filter(|_| shape.queue == Queue::Srq),
            ..Default::default()
        };
        let qps: Vec<_> = (0..shape.qps)
            .map(|_| Rc::new(bed.qp(&cq, options).unwrap()))
            .collect();
        let post = |(index, requests): (usize, Vec<Request>)| Post {
            qp: qps[index % shape.qps].clone(),
            sends: Sends::mixed(
                requests
                    .iter()
                    .map(|wr| (wr.opcode, wr.flags, &wr.lengths[..])),
            ),
            receives: Receives::new(requests.len(), &requests[0].lengths),
            requests,
        };
        Self {
            shape,
            srq,
            cq,
            posts: shape
                .posts(seed)
                .into_iter()
                .enumerate()
                .map(post)
                .collect(),
            out: vec![Wc::default(); shape.list.max(1)],
            completed: vec![[0; 2]; shape.qps],
            pending: 0,
            _qps: qps,
        }
    }

    #[inline(always)]
    fn each_post(&mut self, call: impl Fn(&mut Post) -> bool) {
        for post in &mut self.posts {
            assert!(call(post), "a post was refused");
        }
    }

    pub fn send(&mut self) {
        self.each_post(|post| post.qp.send(&mut post.sends).is_ok());
    }

    pub fn build(&mut self) {
        self.each_post(|post| post.qp.build(&post.sends, true) == 0);
    }

    pub fn receive(&mut self) {
        self.each_post(|post| post.qp.receive(&mut post.receives).is_ok());
    }

    pub fn receive_shared(&mut self) {
        let srq = self.srq.as_ref().unwrap();
        for post in &mut self.posts {
            srq.receive(&mut post.receives).unwrap();
        }
    }

    pub fn arm(&mut self) {
        self.cq.arm(false);
    }

    /// Polls at least once, and until the CQ is empty or a poll finds nothing.
    #[inline(always)]
    fn drain(&mut self, poll: impl Fn(&Cq, &mut [Wc]) -> usize) {
        loop {
            let polled = poll(&self.cq, &mut self.out);
            self.pending = self.pending.wrapping_sub(polled);
            if self.pending == 0 || polled == 0 {
                break;
            }
        }
    }

    pub fn poll(&mut self) {
        self.drain(Cq::poll);
    }

    pub fn poll_extended(&mut self) {
        self.drain(|cq, out| cq.poll_extended(out.len(), |_, status| _ = black_box(status)));
    }

    /// Writes the CQEs for one sample's requests.
    fn complete(&mut self) {
        for (index, post) in self.posts.iter().enumerate() {
            let (qp, [sent, received]) = (&post.qp, &mut self.completed[index % self.shape.qps]);
            for (id, request) in (0..).zip(&post.requests) {
                *sent += 1;
                if self.shape.sends() && request.flags & IBV_SEND_SIGNALED != 0 {
                    self.cq.write(qp.sent(*sent, 0));
                    self.pending += 1;
                }
                if self.shape.receives() {
                    *received += 1;
                    let mut cqe = match (&self.srq, self.shape.queue) {
                        (Some(srq), Queue::Xrc) => srq.received(id),
                        (Some(_), _) => qp.received_from_srq(id),
                        (None, _) => qp.received(*received, 0),
                    };
                    cqe[3] |= match request.opcode {
                        IBV_WR_SEND_WITH_IMM => CQE_IMMEDIATE,
                        IBV_WR_RDMA_WRITE_WITH_IMM => CQE_IMMEDIATE | CQE_RDMA,
                        _ => 0,
                    };
                    self.cq.write(cqe);
                    self.pending += 1;
                }
            }
        }
    }

    /// Does what comes before the measured calls.
    pub fn prepare(&mut self) {
        if matches!(self.shape.verb, Verb::Send | Verb::Receive | Verb::Arm) {
            return;
        }
        if self.shape.sends() {
            self.send();
        }
        match self.srq {
            Some(_) => self.receive_shared(),
            None if self.shape.receives() => self.receive(),
            None => {}
        }
        self.complete();
    }

    /// Empties the queues, and checks that the measured calls did their work.
    pub fn clean_up(&mut self) {
        if matches!(self.shape.verb, Verb::Send | Verb::Receive) {
            self.complete();
            self.poll();
        }
        let succeeded = self.out.iter().all(|wc| wc.status == IBV_WC_SUCCESS);
        assert!(
            self.pending == 0 && succeeded,
            "{}: wrong completions",
            self.shape.title
        );
    }
}
