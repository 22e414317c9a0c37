// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completion queues: creating, polling and arming them.

mod attachment;

use hsi::abi::{CqRequest, CqResponse};
use hsi::doorbell::{Arm, Merge};
use hsi::{Attached, CompletionQueue, CqShape, Entry, Fault, Key, Queues, Reservations};
use ibverbs::{page_bytes, CreateCq, Errno, Result, SharedBuffer};

pub(crate) use self::attachment::Attachment;
use crate::context::Context;
use crate::overrun;
use crate::ring::{allocate, log_refusal, CqRing, Doorbell, Resource};
use crate::work_queue::{Output, WorkQueue};

struct Host {
    doorbell: Doorbell<u64>,
    /// The XRC SRQs, by rising id.
    xrc_srqs: Vec<(u16, Key)>,
}

impl hsi::CqHost for Host {
    #[inline]
    fn ring(&self, doorbell: u64) {
        self.doorbell.ring(doorbell);
    }

    #[cold]
    fn fault(&self, fault: Fault, cqe: [u64; 4]) {
        log!(
            BAD_CQE,
            "dropped a completion entry ({fault:?}): {cqe:016x?}"
        );
    }

    #[inline]
    fn xrc_srq(&self, id: u16) -> Option<Key> {
        let index = self
            .xrc_srqs
            .binary_search_by_key(&id, |(id, _)| *id)
            .ok()?;
        self.xrc_srqs.get(index).map(|(_, key)| *key)
    }
}

pub(crate) struct Queue {
    ring: CompletionQueue<CqRing, Host>,
    queues: Queues<Vec<Entry<Attached<WorkQueue>>>>,
    /// Whether it has been armed since the provider last had an event sent. Fetching an event does not
    /// end that, because the event may be older than the arming.
    wants_event: bool,
    /// The `cqe` that the program is told.
    cqe: u32,
    /// `Some` if it ignores overruns.
    reservations: Option<(Reservations, overrun::Pinned)>,
}

pub(crate) fn create(
    context: &Context,
    command: &mut CreateCq<'_>,
) -> Result<(Queue, SharedBuffer)> {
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
    let (shape, reservations) = match command.ignore_overrun {
        true => overrun::plan(cqe).map(|(shape, it, pinned)| (shape, Some((it, pinned))))?,
        false => (ordinary, None),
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
    let (buffer, xrc_srqs) = (SharedBuffer::from(buffer), Vec::new());
    let host = Host { doorbell, xrc_srqs };
    let queue = Queue {
        ring: CompletionQueue::new(
            CqRing(buffer.clone()),
            shape,
            response.icid,
            Merge::Set,
            host,
        ),
        queues: Queues::default(),
        wants_event: false,
        cqe: ordinary.capacity(),
        reservations,
    };
    Ok((queue, buffer))
}

impl Queue {
    /// Whether a completion of the provider's making needs an event, which the caller then has sent.
    fn take_arming(&mut self) -> bool {
        self.ring.disarm();
        core::mem::take(&mut self.wants_event)
    }
}

impl ibverbs::CompletionQueue for Queue {
    const OWNER_BIT: u32 = hsi::TOGGLE_BIT;

    #[inline]
    fn poll(&mut self, completions: &mut impl ibverbs::Completions) {
        let output = &mut Output(completions);
        self.ring.poll(&mut self.queues, output);
        if self.queues.is_flushing() && !self.ring.has_cqe() {
            self.queues.poll_flushed(output);
        }
    }

    #[inline]
    fn report(&mut self) {
        self.ring.report();
    }

    #[inline]
    fn next_owner_word(&self) -> Option<(usize, bool)> {
        let (index, toggle) = self.ring.next_cqe();
        (!self.queues.is_flushing())
            .then_some((index * (hsi::CQE_BYTES / 8) + hsi::TAIL_WORD, toggle))
    }

    fn flush_all(&mut self) {
        self.queues.flush_all();
    }

    #[inline]
    fn arm(&mut self, solicited_only: bool) -> bool {
        self.ring.arm(if solicited_only {
            Arm::Solicited
        } else {
            Arm::Next
        });
        self.wants_event = true;
        self.queues.is_flushing() && self.queues.has_flushed() && self.take_arming()
    }

    fn notified(&mut self) {
        self.ring.disarm();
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
        if self.reservations.is_none() {
            self.ring.resize(resized);
        }
        self.cqe = self.cqe.max(cqe);
        Ok(self.cqe)
    }
}
