// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Send queues.

use hsi::abi::QpResponse;
use hsi::limits::MAX_MESSAGE;
use hsi::{
    Atomic, Binding, LaneRing, Ledger, Operation, PostError, PushPolicy, PushWindow, Remote,
    Request, SendQueue, Sge, Shape, Slot, Transfer, Transfers,
};
use ibverbs::{barrier, Buffer, DeviceFile, Errno, Register, Result, SendRing, Shared};

use crate::context::Context;
use crate::cq::Link;
use crate::members::Member;
use crate::ring::Doorbell;

struct Window {
    push: Register<[u64; hsi::doorbell::PUSH_BYTES / 8]>,
    doorbell: Doorbell<u32>,
}

impl PushWindow for Window {
    #[inline(always)]
    fn write(&self, word: usize, value: u64) {
        self.push.write(word, value);
    }

    #[inline(always)]
    fn flush(&self) {
        barrier::flush_writes();
    }

    #[inline(always)]
    fn ring(&self, value: u32) {
        self.doorbell.register.write(value);
    }

    #[inline(always)]
    fn record(&self, value: u32) {
        self.doorbell.record.write(value);
    }
}

pub(crate) struct Queue {
    pub(crate) open: bool,
    pub(crate) push: PushPolicy,
    atomics: bool,
    /// Whether the QP has failed before firmware had a requester, so that the CQ flushes requests.
    flushing: bool,
    ring: SendQueue<SendRing<Member>>,
    member: Shared<Member>,
    window: Window,
    link: Link,
}

impl Queue {
    pub(crate) fn new(
        context: &Context,
        file: DeviceFile<'_>,
        response: &QpResponse,
        (buffer, shape): (Buffer<2>, Shape),
        (member, link): (Shared<Member>, Link),
        signal_all: bool,
    ) -> Result<Self> {
        let doorbell = context.doorbell(file, response.sq_db_offset, response.sq_db_rec_addr)?;
        Ok(Self {
            open: false,
            // Enhanced push waits until the path is known.
            push: PushPolicy {
                enhanced_below: 0,
                ..context.push
            },
            atomics: response.atomic_supported != 0,
            flushing: false,
            ring: SendQueue::new(
                SendRing::new(buffer, member.clone()),
                shape,
                response.sq_icid,
                signal_all,
            ),
            member,
            window: Window {
                push: context.window.register(0)?,
                doorbell,
            },
            link,
        })
    }

    pub(crate) fn start_flushing(&mut self) {
        self.flushing = true;
    }

    #[cold]
    fn commit_to_flush(&mut self) {
        if self.ring.commit(&self.member.send).is_some() {
            self.link.flush();
        }
    }

    pub(crate) fn reset(&mut self) {
        self.flushing = false;
        self.ring.lift(&self.member.send);
        self.link.reset(|| self.ring.reset(&self.member.send));
        self.window.record(self.ring.doorbell(&self.member.send));
    }
}

/// The error for a request that `hsi` has not taken. `limit` is what an invalid one has passed.
#[cold]
fn refusal(error: PostError, limit: core::fmt::Arguments<'_>) -> Errno {
    if error == PostError::Invalid {
        log!(BEYOND_LIMITS, "{limit}");
    }
    error.into()
}

impl ibverbs::SendQueue for Queue {
    #[inline(always)]
    fn parts(&mut self) -> (&mut SendQueue<impl LaneRing>, &Ledger<Vec<Slot>>) {
        (&mut self.ring, &self.member.send)
    }

    #[inline(always)]
    fn is_open(&self) -> bool {
        self.open
    }

    #[inline(always)]
    fn transfer_one(&mut self, transfer: impl FnOnce() -> Transfer) -> bool {
        // A closed queue is a reset one, which refuses this.
        self.ring.transfer_one(&self.member.send, transfer)
    }

    #[inline(always)]
    fn transfer_run(&mut self, list: &mut impl Transfers) {
        self.ring.transfer_run(&self.member.send, list);
    }

    #[inline(always)]
    fn transfer(
        &mut self,
        request: Request,
        operation: Operation,
        sges: impl ExactSizeIterator<Item = Sge> + Clone,
    ) -> Result {
        self.ring
            .transfer(&self.member.send, request, operation, sges.clone())
            .map_err(|error| {
                let bytes: u64 = sges.map(|sge| u64::from(sge.length)).sum();
                refusal(
                    error,
                    format_args!("a message has at most {MAX_MESSAGE} bytes, not {bytes}"),
                )
            })
    }

    #[inline(always)]
    fn inline(&mut self, request: Request, operation: Operation, data: &[u8]) -> Result {
        Ok(self
            .ring
            .inline(&self.member.send, request, operation, data)?)
    }

    fn inline_list<'a>(
        &mut self,
        request: Request,
        operation: Operation,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result {
        Ok(self
            .ring
            .inline_list(&self.member.send, request, operation, pieces)?)
    }

    fn atomic(
        &mut self,
        request: Request,
        atomic: Atomic,
        target: Remote,
        sges: impl Iterator<Item = Sge>,
    ) -> Result {
        if !self.atomics {
            log!(
                NO_ATOMICS,
                "refused an atomic operation, which this host's PCIe path cannot complete"
            );
            return Err(Errno::INVALID);
        }
        self.ring
            .atomic(&self.member.send, request, atomic, target, sges)
            .map_err(|error| refusal(error, format_args!("an atomic operation has exactly 1 SGE")))
    }

    fn invalidate(&mut self, request: Request, key: u32) -> Result {
        Ok(self.ring.invalidate(&self.member.send, request, key)?)
    }

    fn bind(&mut self, request: Request, binding: Binding) -> Result {
        let length = binding.length;
        self.ring
            .bind(&self.member.send, request, binding)
            .map_err(|error| {
                refusal(
                    error,
                    format_args!("a window has less than 2^40 bytes, not {length}"),
                )
            })
    }

    #[inline(always)]
    fn commit(&mut self) {
        if self.flushing {
            return self.commit_to_flush();
        }
        self.ring
            .commit_and_push(&self.member.send, &self.push, &self.window);
    }
}
