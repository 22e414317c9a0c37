// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completion queues.

use core::sync::atomic::Ordering::Relaxed;

use hsi::abi::{CqRequest, CqResponse};
use hsi::doorbell::{Arm, Merge};
use hsi::{Completion, CompletionQueue, CqShape, Direction, Key, Owners};
use ibverbs::{page_bytes, Cq, CreateCq, Errno, Result, Shared, Watched, WorkCompletion};

use crate::context::Context;
use crate::members::{Demand, Member, Members};
use crate::overrun;
use crate::ring::{allocate, log_refusal, Resource, Ring};

pub(crate) struct Queue {
    ring: CompletionQueue<Ring>,
    pub(crate) members: Members,
    /// The `cqe` that the program is told.
    cqe: u32,
    /// `Some` if it ignores overruns.
    pinned: Option<overrun::Pinned>,
}

pub(crate) fn create(context: &Context, command: &mut CreateCq<'_>) -> Result<(Queue, Watched)> {
    let (cqe, page) = (command.cqe, page_bytes());
    let limit = context.limits.max_cqes.min(hsi::limits::max_cqe(page));
    let ordinary = match command.extended && !command.ignore_overrun {
        true => CqShape::for_extended_polling(cqe, page),
        false => CqShape::with_margin(cqe, page),
    };
    let ordinary = ordinary.filter(|_| cqe <= limit).ok_or_else(|| {
        log!(
            BEYOND_LIMITS,
            "a CQ has from 1 to {limit} entries, not {}",
            cqe as i32
        );
        Errno::INVALID
    })?;
    let (shape, reservations, pinned) = match command.ignore_overrun {
        true => overrun::plan(cqe).map(|(shape, it, pinned)| (shape, Some(it), Some(pinned)))?,
        false => (ordinary, None, None),
    };
    let buffer = allocate(command.domain, shape.ring_bytes(), Resource::Cq)?;
    let (addr, len) = buffer.range();
    // The kernel works out the ring from `cqe` again, and this one gives the same.
    let response: CqResponse = command
        .execute(
            shape.max_capacity(),
            ordinary.capacity(),
            CqRequest { addr, len },
        )
        .inspect_err(|error| log_refusal("a CQ", len, error))?;

    // Until the first doorbell, the record is zero: a command that does nothing.
    let doorbell =
        context.doorbell::<u64>(command.file(), response.db_offset, response.db_rec_addr)?;
    let watched = buffer.watched();
    let queue = Queue {
        ring: CompletionQueue::new(Ring(buffer), shape, response.icid, Merge::Set),
        members: Members::new(doorbell, reservations)?,
        cqe: ordinary.capacity(),
        pinned,
    };
    Ok((queue, watched))
}

impl Queue {
    /// Promises room for a queue's entries.
    pub(crate) fn reserve(&mut self, demand: &Demand) -> Result {
        if !self.members.has_room(demand) {
            self.forget_destroyed();
        }
        self.members.reserve(demand)
    }

    /// Removes the destroyed QPs whose receives from an SRQ have all been polled.
    fn forget_destroyed(&mut self) {
        for index in 0..self.members.places() {
            if let Some(key) = self.members.destroyed_at(index) {
                self.forget_if_polled(key);
            }
        }
    }

    fn forget_if_polled(&mut self, key: Key) {
        let (ring, members) = (&mut self.ring, &self.members);
        let waiting = |member| ring.has_entries_of(members, member, Direction::Receive);
        if !members.find(key).is_some_and(waiting) {
            self.members.remove(key);
        }
    }

    /// Removes the XRC SRQ with that id, if there is one, and its entries.
    pub(crate) fn evict_xrc(&mut self, id: u16) {
        if let Some(srq) = self.members.find_xrc(id) {
            self.ring
                .scrub(&self.members, srq, Direction::Receive, drop);
            self.members.remove_xrc(id);
        }
    }

    /// Whether the CQ was armed. It no longer is, because the caller sends the event.
    fn take_arming(&mut self) -> bool {
        let armed = self.ring.is_armed();
        self.ring.notified();
        armed
    }

    /// The next flush that the provider makes itself. Call it only when the ring is empty.
    #[cold]
    fn next_flushed(&mut self) -> Option<WorkCompletion> {
        let (member, completion) = self.members.next_flushed()?;
        Some(numbered(member, completion))
    }
}

/// The place of one of a QP's queues in its CQ.
#[derive(Clone)]
pub(crate) struct Link {
    cq: Cq<Queue>,
    pub(crate) key: Key,
    direction: Direction,
}

impl Link {
    pub(crate) fn new(
        cq: &Cq<Queue>,
        member: &Shared<Member>,
        direction: Direction,
        demand: Demand,
    ) -> Result<Self> {
        let key = cq.with(|cq| {
            if cq.members.is_full() {
                cq.forget_destroyed();
            }
            cq.reserve(&demand)?;
            cq.members.add(member, direction, demand)
        })?;
        Ok(Self {
            cq: cq.clone(),
            key,
            direction,
        })
    }

    /// Has the CQ flush all that is outstanding on a queue which firmware does not serve.
    #[cold]
    pub(crate) fn flush(&self) {
        if self
            .cq
            .with(|cq| cq.members.flush(self.key) && cq.take_arming())
        {
            self.cq.notify();
        }
    }

    /// Removes the entries of a queue that has been reset. `empty` then runs while no poll does.
    pub(crate) fn reset(&self, empty: impl FnOnce()) {
        self.cq.with(|cq| {
            self.scrub(cq);
            cq.members.stop_flushing(self.key);
            empty();
        });
    }

    fn scrub(&self, cq: &mut Queue) {
        if let Some(member) = cq.members.find(self.key) {
            cq.ring.scrub(&cq.members, member, self.direction, drop);
        }
    }

    /// Removes a destroyed QP's queue. The receives that it has taken from an SRQ are still the
    /// program's, so it stays until those have been polled.
    pub(crate) fn remove(&self) {
        self.cq.with(|cq| {
            if cq.members.keep_for_srq(self.key) {
                cq.forget_if_polled(self.key);
            } else {
                self.scrub(cq);
                cq.members.remove(self.key);
            }
        });
    }
}

#[inline(always)]
fn numbered(member: &Member, completion: Completion) -> WorkCompletion {
    let number = member.number.load(Relaxed);
    // As with libqedr, `src_qp` tells which XRC SRQ a receive came from.
    let (qp, source) = completion.xrc_qp.map_or((number, 0), |qp| (qp, number));
    WorkCompletion {
        completion,
        qp,
        source,
    }
}

impl ibverbs::CompletionQueue for Queue {
    #[inline(always)]
    fn next(&mut self, sink: impl FnOnce(WorkCompletion)) -> bool {
        let mut sink = Some(sink);
        let mut show = |completion| sink.take().map(|sink| sink(completion)).is_some();
        self.ring.next(
            &self.members,
            #[inline(always)]
            |member, completion| _ = show(numbered(member, completion)),
        ) || self.members.is_flushing() && self.next_flushed().is_some_and(show)
    }

    #[inline(always)]
    fn next_sent(&mut self, sink: impl FnOnce(WorkCompletion)) -> bool {
        self.ring.next_sent(
            &self.members,
            #[inline(always)]
            |member, completion| sink(numbered(member, completion)),
        )
    }

    #[inline(always)]
    fn next_received(&mut self, sink: impl FnOnce(WorkCompletion)) -> bool {
        self.ring.next_received(
            &self.members,
            #[inline(always)]
            |member, completion| sink(numbered(member, completion)),
        )
    }

    #[inline(always)]
    fn poll(&mut self, budget: usize, mut sink: impl FnMut(usize, WorkCompletion)) -> usize {
        let mut done = self.ring.poll(
            &self.members,
            budget,
            #[inline(always)]
            |index, member, completion| sink(index, numbered(member, completion)),
        );
        while self.members.is_flushing() && done < budget {
            let Some(flushed) = self.next_flushed() else {
                break;
            };
            sink(done, flushed);
            done += 1;
        }
        done
    }

    #[inline(always)]
    fn poll_quickly(&mut self, sink: impl FnOnce(WorkCompletion)) -> Option<usize> {
        self.ring.poll_sent(&self.members, |member, completion| {
            sink(numbered(member, completion))
        })
    }

    #[inline(always)]
    fn report(&mut self) {
        self.ring.report(&self.members);
    }

    #[inline(always)]
    fn watch(&self) -> (usize, bool) {
        self.ring.watch()
    }

    #[inline(always)]
    fn is_flushing(&self) -> bool {
        self.members.is_flushing()
    }

    fn flush_all(&mut self) {
        self.members.flush_all();
    }

    #[inline]
    fn arm(&mut self, arm: Arm) -> bool {
        self.ring.arm(&self.members, arm);
        self.members.is_flushing() && self.members.has_flushed() && self.take_arming()
    }

    fn notified(&mut self) {
        self.ring.notified();
    }

    fn resize(&mut self, cqe: u32) -> Result<u32> {
        let shape = self.ring.shape();
        let Some(resized) = shape.resized(cqe) else {
            let limit = shape.max_capacity();
            log!(
                CQ_CANNOT_GROW,
                "this CQ's ring holds {limit} entries, not {cqe}; create the CQ larger"
            );
            return Err(Errno::UNSUPPORTED);
        };
        // With reservations, it is they that bound what the ring has to hold.
        if self.pinned.is_none() {
            self.ring.resize(&self.members, resized);
        }
        self.cqe = self.cqe.max(cqe);
        Ok(self.cqe)
    }
}
