// SPDX-License-Identifier: GPL-2.0

//! The send queue of a kernel client's QP.

use super::{
    cq::Attachment,
    producer::{Mode, Producer},
    ring::{errno, sges, WorkRing},
};
use crate::device::Qedr;
use hsi::{Command, KeyRange, SendOptions, Transfer, WqeInfo};
use kernel::{prelude::*, sync::SpinLockIrq};
use rdma::{
    qp::State,
    wr::{self, Operation, SendList, SendWr},
};

type Ring = hsi::SendQueue<WorkRing>;

#[pin_data]
pub(crate) struct SendQueue {
    #[pin]
    pub(super) producer: SpinLockIrq<Producer<Ring>>,
    pub(super) cq: Attachment,
    /// Whether the host can complete atomic operations.
    pub(super) atomics: bool,
    /// Whether the protocol has immediates.
    pub(super) immediates: bool,
}

#[inline]
fn remote(wr::Remote { addr, rkey }: wr::Remote) -> hsi::Remote {
    hsi::Remote { addr, rkey }
}

impl SendQueue {
    #[inline(always)]
    pub(crate) fn post(&self, requests: &mut SendList<'_, Qedr>) -> Result {
        let producer = &mut *self.producer.lock();
        if producer.mode != Mode::Offloaded {
            return producer.post_without_firmware(&self.cq, |shadow| {
                requests.post(shadow, |_, _| Ok(WqeInfo::default()))
            });
        }
        let Producer {
            ring,
            shadow,
            doorbell,
            ..
        } = producer;
        let before = shadow.posted();
        let result = requests.post(
            shadow,
            #[inline(always)]
            |shadow, wr| self.encode(ring, shadow, wr),
        );
        if shadow.posted() != before {
            doorbell.ring(ring.commit(shadow.posted()));
        }
        result
    }

    /// Writes the WQE of one request.
    #[inline(always)]
    fn encode(
        &self,
        ring: &mut Ring,
        shadow: &wr::Producer<WqeInfo>,
        wr: SendWr<'_, Qedr>,
    ) -> Result<WqeInfo> {
        let (oldest, options) = (
            || shadow.oldest(),
            SendOptions {
                flags: wr.send_flags(),
                xrc_srq: 0,
            },
        );
        let transfer = match wr.operation()? {
            Operation::Send => Transfer::send(),
            Operation::SendWithImm(imm_data) if self.immediates => {
                Transfer::send_with_imm(imm_data)
            }
            Operation::SendWithInv(rkey) => Transfer::send_with_inv(rkey),
            Operation::RdmaWrite(to) => Transfer::write(remote(to)),
            Operation::RdmaWriteWithImm(to, imm_data) if self.immediates => {
                Transfer::write_with_imm(remote(to), imm_data)
            }
            Operation::RdmaRead(from) => Transfer::read(remote(from)),
            Operation::RdmaReadWithInv(from) => Transfer::read_with_inv(remote(from)),
            other => {
                return ring
                    .post_command(oldest, options, self.command(other, &wr)?)
                    .map_err(errno)
            }
        };
        match wr.inline_data() {
            Some(data) => ring.post_inline(oldest, options, transfer, data),
            None => ring.post(oldest, options, transfer, sges(wr.sges()?)),
        }
        .map_err(errno)
    }

    /// An operation that moves no message, in firmware's terms.
    #[inline(always)]
    fn command(&self, operation: Operation<'_, Qedr>, wr: &SendWr<'_, Qedr>) -> Result<Command> {
        let result = || {
            let list = wr.sges()?;
            sges(list)
                .next()
                .filter(|_| self.atomics && list.len() == 1)
                .ok_or(EINVAL)
        };
        Ok(match operation {
            Operation::CompareSwap {
                target,
                compare,
                swap,
            } => Command::CompareSwap {
                target: remote(target),
                compare,
                swap,
                result: result()?,
            },
            Operation::FetchAdd(target, add) => Command::FetchAdd {
                target: remote(target),
                add,
                result: result()?,
            },
            Operation::LocalInv(key) => Command::LocalInv(key),
            Operation::RegMr {
                mr,
                key,
                access,
                iova,
                length,
                page_size,
            } if page_size.is_power_of_two() => Command::RegMr {
                range: KeyRange {
                    key,
                    access: access.into(),
                    addr: iova,
                    length,
                },
                page_shift: page_size.trailing_zeros(),
                page_list: mr.fast_list()?.address(),
            },
            _ => return Err(EINVAL),
        })
    }

    /// The QP is now in `state`.
    pub(super) fn follow(&self, state: State, cq_has_failed: bool) {
        let producer = &mut *self.producer.lock();
        match state {
            State::Reset => {
                let idle = producer.ring.reset();
                producer.reset(&self.cq, idle);
            }
            State::Init | State::Rtr | State::Sqe => {}
            State::Rts | State::Sqd => producer.mode = Mode::Offloaded,
            State::Error => producer.fail(&self.cq, cq_has_failed),
        }
    }
}
