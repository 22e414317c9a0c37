// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Send queues.

use hsi::abi::QpResponse;
use hsi::limits::MAX_SGES;
use hsi::{
    Command, KeyRange, PostError, Protocol, PushPolicy, PushWindow, SendOptions, SendQueue,
    Transfer, WqeInfo,
};
use ibverbs::{
    barrier, opcode, shadow, Buffer, CreateQp, Errno, Payload, Register, Result, SendWr,
};

use crate::context::Context;
use crate::cq::Attachment;
use crate::ring::{refusal, sges, Doorbell, WorkRing};

/// The send queue's registers in the context's DPI.
struct Registers {
    push: Register<[u64; hsi::doorbell::PUSH_BYTES / 8]>,
    doorbell: Doorbell<u32>,
}

impl PushWindow for Registers {
    #[inline]
    fn write(&self, word: usize, value: u64) {
        self.push.write(word, value);
    }

    #[inline]
    fn flush(&self) {
        barrier::flush_writes();
    }

    #[inline]
    fn ring(&self, value: u32) {
        self.doorbell.register.write(value);
    }

    #[inline]
    fn record(&self, value: u32) {
        self.doorbell.record.write(value);
    }
}

pub(crate) struct Queue {
    pub(crate) open: bool,
    pub(crate) push: PushPolicy,
    protocol: Protocol,
    atomics: bool,
    /// Whether the QP has failed before firmware had a requester, so that the CQ flushes requests.
    flushing: bool,
    ring: SendQueue<WorkRing>,
    shadow: shadow::Producer<WqeInfo>,
    registers: Registers,
    cq: Attachment,
}

impl Queue {
    pub(crate) fn new(
        context: &Context,
        command: &CreateQp<'_, Context>,
        response: &QpResponse,
        ring: Buffer,
        (shadow, cq): (shadow::Producer<WqeInfo>, Attachment),
    ) -> Result<Self> {
        Ok(Self {
            open: context.protocol == Protocol::Iwarp,
            // Enhanced push waits until the path is known.
            push: PushPolicy {
                enhanced_below: 0,
                ..context.push
            },
            protocol: context.protocol,
            atomics: response.atomic_supported != 0,
            flushing: false,
            ring: SendQueue::new(
                WorkRing(ring),
                response.sq_icid,
                command.signal_all,
                context.protocol,
            ),
            shadow,
            registers: Registers {
                push: context.dpi.register(0)?,
                doorbell: context.doorbell(
                    command.file(),
                    response.sq_db_offset,
                    response.sq_db_rec_addr,
                )?,
            },
            cq,
        })
    }

    pub(crate) fn start_flushing(&mut self) {
        self.flushing = true;
    }

    pub(crate) fn reset(&mut self) {
        self.flushing = false;
        self.cq.reset(&mut self.shadow);
        self.registers.record(self.ring.reset());
    }

    #[inline(always)]
    fn post_sges(&mut self, wr: SendWr<'_>, payload: impl Payload) -> Result {
        let Some(transfer) = transfer(wr, self.protocol) else {
            return self.post_command(wr, payload);
        };
        let (buffers, options) = (payload.sges()?, options(wr));
        self.shadow.stage(
            wr.wr_id(),
            #[inline(always)]
            |shadow| {
                let posted = self
                    .ring
                    .post(|| shadow.oldest(), options, transfer, sges(buffers));
                posted.map_err(|error| refusal(error, buffers))
            },
        )
    }

    #[inline(never)]
    fn post_inline(&mut self, wr: SendWr<'_>, payload: impl Payload) -> Result {
        let (Some(transfer), Some(data)) = (transfer(wr, self.protocol), payload.inline_data())
        else {
            return self.post_sges(wr, payload);
        };
        // The limit on SGEs holds for an inline request too, as in libqedr.
        let buffers = payload.sges()?;
        if buffers.len() > MAX_SGES as usize {
            return Err(refusal(PostError::Invalid, buffers));
        }
        let options = options(wr);
        self.shadow.stage(wr.wr_id(), |shadow| {
            let posted = self
                .ring
                .post_inline(|| shadow.oldest(), options, transfer, data);
            posted.map_err(|error| too_long(error, self.protocol, payload))
        })
    }

    /// Posts a request that moves no message.
    #[inline(never)]
    fn post_command(&mut self, wr: SendWr<'_>, payload: impl Payload) -> Result {
        let command = match wr.opcode() {
            opcode::ATOMIC_CMP_AND_SWP | opcode::ATOMIC_FETCH_AND_ADD
                if self.protocol == Protocol::Roce =>
            {
                self.atomic(wr, payload.sges()?)?
            }
            opcode::LOCAL_INV => Command::LocalInv(wr.invalidate_rkey()),
            opcode::BIND_MW => {
                let ibverbs::Bind {
                    rkey: key,
                    access,
                    addr,
                    length,
                    lkey,
                } = wr.bind()?;
                Command::BindMw {
                    range: KeyRange {
                        key,
                        access,
                        addr,
                        length,
                    },
                    lkey,
                }
            }
            other => {
                log!(
                    BEYOND_LIMITS,
                    "the adapter has no opcode {other} on {}",
                    self.protocol.name()
                );
                return Err(Errno::INVALID);
            }
        };
        let options = options(wr);
        let window_bytes = || match command {
            Command::BindMw { range, .. } => range.length,
            _ => 0,
        };
        self.shadow.stage(wr.wr_id(), |shadow| {
            let posted = self.ring.post_command(|| shadow.oldest(), options, command);
            posted.map_err(|error| too_large(error, "window", (1 << 40) - 1, window_bytes()))
        })
    }

    #[inline]
    fn atomic(&self, wr: SendWr<'_>, buffers: &[ibverbs::Sge]) -> Result<Command> {
        if !self.atomics {
            log!(
                NO_ATOMICS,
                "refused an atomic operation, which this host's PCIe path cannot complete"
            );
            return Err(Errno::INVALID);
        }
        let Some(result) = sges(buffers).next().filter(|_| buffers.len() == 1) else {
            log!(
                BEYOND_LIMITS,
                "an atomic operation has exactly 1 SGE, not {}",
                buffers.len()
            );
            return Err(Errno::INVALID);
        };
        let ibverbs::Atomic {
            target,
            compare_add,
            swap,
        } = wr.atomic();
        let target = remote(target);
        Ok(match wr.opcode() {
            opcode::ATOMIC_CMP_AND_SWP => Command::CompareSwap {
                target,
                compare: compare_add,
                swap,
                result,
            },
            _ => Command::FetchAdd {
                target,
                add: compare_add,
                result,
            },
        })
    }
}

#[inline]
fn options(wr: SendWr<'_>) -> SendOptions {
    SendOptions {
        flags: wr.send_flags(),
        xrc_srq: wr.remote_srqn(),
    }
}

/// What a request does, if it moves a message in a way that `protocol` has.
#[inline]
fn transfer(wr: SendWr<'_>, protocol: Protocol) -> Option<Transfer> {
    let immediates = protocol == Protocol::Roce;
    Some(match wr.opcode() {
        opcode::RDMA_WRITE => Transfer::write(remote(wr.remote())),
        opcode::RDMA_WRITE_WITH_IMM if immediates => {
            Transfer::write_with_imm(remote(wr.remote()), wr.imm_data())
        }
        opcode::SEND => Transfer::send(),
        opcode::SEND_WITH_IMM if immediates => Transfer::send_with_imm(wr.imm_data()),
        opcode::SEND_WITH_INV => Transfer::send_with_inv(wr.invalidate_rkey()),
        opcode::RDMA_READ => Transfer::read(remote(wr.remote())),
        _ => return None,
    })
}

#[inline]
fn remote(ibverbs::Remote { addr, rkey }: ibverbs::Remote) -> hsi::Remote {
    hsi::Remote { addr, rkey }
}

/// The error for a request that `hsi` has not taken, and that is invalid only by its `bytes`.
#[cold]
fn too_large(error: PostError, what: &str, limit: u64, bytes: u64) -> Errno {
    if error == PostError::Full {
        return Errno::NO_MEMORY;
    }
    log!(
        BEYOND_LIMITS,
        "a request's {what} has at most {limit} bytes, not {bytes}"
    );
    Errno::INVALID
}

#[cold]
fn too_long(error: PostError, protocol: Protocol, payload: impl Payload) -> Errno {
    let pieces = payload.inline_data().into_iter().flatten();
    too_large(
        error,
        "inline data",
        protocol.max_inline().into(),
        pieces.fold(0, |sum: u64, piece| sum.saturating_add(piece.len() as u64)),
    )
}

impl ibverbs::SendQueue for Queue {
    #[inline]
    fn is_open(&self) -> bool {
        self.open
    }

    #[inline(always)]
    fn post(&mut self, wr: SendWr<'_>, payload: impl Payload) -> Result {
        if payload.is_inline() {
            return self.post_inline(wr, payload);
        }
        self.post_sges(wr, payload)
    }

    fn set_xrc_srq(&mut self, number: u32) {
        if self.shadow.has_staged() {
            self.ring.set_xrc_srq(number);
        }
    }

    #[inline(always)]
    fn commit(&mut self) {
        let Some(list) = self.shadow.commit() else {
            return;
        };
        if self.flushing {
            let _no_requester_to_ring = self.ring.commit(list.posted.end);
            return self.cq.flush();
        }
        self.ring
            .commit_and_push(list.posted, list.was_idle, &self.push, &self.registers);
    }

    fn abort(&mut self) {
        self.shadow.abort();
        self.ring.abort();
    }
}
