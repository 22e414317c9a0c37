// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completion queues.

use core::{ffi::CStr, sync::atomic::Ordering::Relaxed};

use hsi::abi::{CqRequest, CqResponse};
use hsi::doorbell::{Arm, Merge};
use hsi::{Completion, CompletionQueue, CqShape, Departed, Reservations};
use ibverbs::{page_bytes, CreateCq, Errno, Result, Watched, WorkCompletion};

use crate::context::Context;
use crate::members::{Member, Members};
use crate::ring::{allocate, Resource, Ring};

/// The environment variable that says how many entries a CQ that ignores overruns can promise.
const OVERRUN_SETTING: &CStr = c"QEDR_OVERRUN_CQE";

/// Its name, for a message.
pub(crate) fn overrun_setting() -> &'static str {
    OVERRUN_SETTING.to_str().unwrap_or_default()
}

pub(crate) struct Queue {
    ring: CompletionQueue<Ring>,
    pub(crate) members: Members,
}

/// The real ring of a CQ that ignores overruns, and its accounts.
fn plan_overrun(cqe: u32) -> Result<(CqShape, Reservations)> {
    ibverbs::setting(OVERRUN_SETTING, hsi::DEFAULT_OVERRUN_CQE)
        .and_then(|setting| Reservations::plan(cqe, setting, page_bytes()))
        .ok_or_else(|| {
            let setting = overrun_setting();
            log!(
                BAD_OVERRUN_SETTING,
                "{setting} is not a number, or it or cqe {cqe} is too large for a ring"
            );
            Errno::INVALID
        })
}

pub(crate) fn create(context: &Context, command: &mut CreateCq<'_>) -> Result<(Queue, Watched)> {
    let (cqe, limit) = (
        command.cqe,
        context
            .limits
            .max_cqes
            .min(hsi::limits::max_cqe(page_bytes())),
    );
    let ordinary = CqShape::with_margin(cqe, page_bytes())
        .filter(|_| cqe <= limit)
        .ok_or_else(|| {
            log!(
                BEYOND_LIMITS,
                "a CQ has from 1 to {limit} entries, not {cqe}"
            );
            Errno::INVALID
        })?;
    let (shape, reservations) = command
        .ignore_overrun
        .then(|| plan_overrun(cqe))
        .transpose()?
        .unzip();
    let shape = shape.unwrap_or(ordinary);

    let buffer = allocate(command.domain, shape.ring_bytes(), Resource::Cq)?;
    let (addr, len) = buffer.range();
    // The kernel works out the ring from `cqe` again, and this one gives the same.
    let response: CqResponse = command.execute(
        shape.capacity(),
        ordinary.capacity(),
        CqRequest { addr, len },
    )?;
    // Until the first doorbell, the record is zero: a command that does nothing.
    let doorbell =
        context.doorbell::<u64>(command.file(), response.db_offset, response.db_rec_addr)?;
    let watched = buffer.watched();
    let ring = CompletionQueue::new(
        Ring(buffer),
        response.icid,
        Merge::Set,
        reservations.is_some(),
    );
    Ok((
        Queue {
            ring,
            members: Members::new(doorbell, reservations)?,
        },
        watched,
    ))
}

impl Queue {
    /// Removes the XRC SRQ with that id, if there is one, and its entries.
    pub(crate) fn evict_xrc(&mut self, id: u16) {
        if self.members.xrc_account(id).is_some() {
            self.scrub(Departed::XrcSrq(id));
            self.members.remove_xrc(id);
        }
    }

    pub(crate) fn scrub(&mut self, departed: Departed) {
        self.ring.scrub(&self.members, departed);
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
        self.ring.next(
            &self.members,
            #[inline(always)]
            |member, completion| sink(numbered(member, completion)),
        )
    }

    #[inline(always)]
    fn next_sent<const IGNORE_OVERRUN: bool>(&mut self, sink: impl FnOnce(WorkCompletion)) -> bool {
        self.ring.next_sent::<_, IGNORE_OVERRUN>(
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
        self.ring.poll(
            &self.members,
            budget,
            #[inline(always)]
            |index, member, completion| sink(index, numbered(member, completion)),
        )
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

    fn arm(&mut self, arm: Arm) {
        self.ring.arm(&self.members, arm);
    }

    fn notified(&mut self) {
        self.ring.notified();
    }
}
