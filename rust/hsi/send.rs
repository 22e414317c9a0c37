// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting to a send queue.

use crate::limits::{MAX_INLINE, MAX_MESSAGE, MAX_SEND_ELEMENTS, MAX_SGES};
use crate::producer::Producer;
use crate::ring::{get, put};
use crate::wqe::{offset, req_type, Control, Header, ATOMIC_ELEMENTS, HEADER_ELEMENTS};
use crate::{
    doorbell, Command, PostError, Protocol, Remote, Sge, Transfer, WorkRing, WqeInfo,
    ELEMENT_BYTES, SEND_FENCE, SEND_SIGNALED, SEND_SOLICITED,
};

const MAX_WQE_BYTES: usize = MAX_SEND_ELEMENTS as usize * ELEMENT_BYTES;

/// What every request on a send queue has.
#[derive(Clone, Copy, Debug, Default)]
pub struct SendOptions {
    /// `send_flags`, as the kernel and libibverbs both number them. Other bits than [`SEND_FENCE`],
    /// [`SEND_SIGNALED`] and [`SEND_SOLICITED`] are ignored.
    pub flags: u32,
    /// The remote SRQ's number on an XRC QP, and otherwise zero.
    pub xrc_srq: u32,
}

/// The producer of a send queue.
///
/// Each posting method writes one WQE or, on an error, leaves the queue as it was. Firmware sees
/// nothing before the doorbell of a [`commit`](Self::commit). `oldest` gives the oldest request that
/// has been posted and not retired. The caller counts the requests against the queue's depth, and
/// checks that the QP's state, the protocol and the host allow them.
#[derive(Debug)]
pub struct SendQueue<R> {
    pub(crate) producer: Producer<R, MAX_WQE_BYTES>,
    pub(crate) icid: u16,
    /// The elements of the last WQE.
    previous: u8,
    /// The next [`WqeInfo::signaled_before`].
    signaled: u32,
    /// The head and `previous` at the last commit.
    pub(crate) committed: (usize, u8),
    /// The flags of the control field for each combination of the request's.
    flags: [u32; 8],
    max_inline: u16,
}

impl<R: WorkRing> SendQueue<R> {
    /// An empty queue. `icid` is the requester's, and `signal_all` makes every request signaled.
    pub fn new(ring: R, icid: u16, signal_all: bool, protocol: Protocol) -> Self {
        let flags = core::array::from_fn(|asked| {
            let asked = asked as u32 | if signal_all { SEND_SIGNALED } else { 0 };
            let moved = |from: u32, to: u32| if asked & from != 0 { to } else { 0 };
            moved(SEND_FENCE, Control::READ_FENCE)
                | moved(SEND_SIGNALED, Control::COMPLETION)
                | moved(SEND_SOLICITED, Control::SOLICITED)
        });
        Self {
            producer: Producer::new(ring),
            icid,
            previous: 0,
            signaled: 0,
            committed: (0, 0),
            flags,
            max_inline: protocol.max_inline() as u16,
        }
    }

    /// Writes a WQE of so many `elements`. `payload` gets it with the header in place, writes the rest,
    /// and gives the completion's `byte_len`.
    #[inline(always)]
    fn encode(
        &mut self,
        oldest: impl FnOnce() -> Option<WqeInfo>,
        options: SendOptions,
        header: Header,
        elements: u32,
        payload: impl FnOnce(&mut [u8; MAX_WQE_BYTES]) -> Result<u32, PostError>,
    ) -> Result<WqeInfo, PostError> {
        let control = header.control
            | self
                .flags
                .get(options.flags as usize % 8)
                .copied()
                .unwrap_or(0)
            | (elements << Control::SIZE_SHIFT)
            | (u32::from(self.previous) << Control::PREVIOUS_SIZE_SHIFT);
        let size = (elements as usize).wrapping_mul(ELEMENT_BYTES);
        let (start, length) = self.producer.append(size, oldest, |wqe| {
            put(wqe, offset::IMM_DATA, header.first.to_le_bytes());
            put(wqe, offset::XRC_SRQ, options.xrc_srq.to_le_bytes());
            put(wqe, offset::CONTROL, control.to_le_bytes());
            if elements >= HEADER_ELEMENTS {
                let [addr, rkey] = header.second_element;
                put(wqe, offset::REMOTE_ADDR, addr.to_le_bytes());
                put(wqe, offset::RKEY, rkey.to_le_bytes());
            }
            payload(wqe)
        })?;
        self.previous = elements as u8;
        let signaled_before = self.signaled;
        self.signaled = signaled_before.wrapping_add(control & Control::COMPLETION);
        Ok(WqeInfo {
            start,
            control,
            length,
            signaled_before,
        })
    }

    /// Posts a send, a write or a read of registered buffers.
    #[inline(always)]
    pub fn post(
        &mut self,
        oldest: impl FnOnce() -> Option<WqeInfo>,
        options: SendOptions,
        Transfer(header): Transfer,
        mut sges: impl ExactSizeIterator<Item = Sge>,
    ) -> Result<WqeInfo, PostError> {
        if sges.len() > MAX_SGES as usize {
            return Err(PostError::Invalid);
        }
        let elements = HEADER_ELEMENTS.wrapping_add(sges.len() as u32);
        self.encode(oldest, options, header, elements, |wqe| {
            let mut length = 0u64;
            for element in data(wqe)
                .chunks_exact_mut(ELEMENT_BYTES)
                .take(MAX_SGES as usize)
            {
                let Some(sge) = sges.next() else { break };
                length = length.wrapping_add(sge.length.into());
                sge.encode_for_send(element);
            }
            if length > MAX_MESSAGE.into() {
                return Err(PostError::Invalid);
            }
            put(wqe, offset::LENGTH, (length as u32).to_le_bytes());
            Ok(length as u32)
        })
    }

    /// Posts a send or a write of the bytes of `pieces`, which go into the ring.
    #[inline]
    pub fn post_inline<'a>(
        &mut self,
        oldest: impl FnOnce() -> Option<WqeInfo>,
        options: SendOptions,
        transfer: Transfer,
        pieces: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<WqeInfo, PostError> {
        let limit = usize::from(self.max_inline).min(MAX_INLINE as usize);
        let fits = |sum: usize, piece: &[u8]| {
            Some(sum.wrapping_add(piece.len())).filter(|&sum| sum <= limit)
        };
        let length = pieces
            .clone()
            .try_fold(0, fits)
            .filter(|_| transfer.can_be_inline())
            .ok_or(PostError::Invalid)?;
        let Transfer(mut header) = transfer;
        header.control |= if length == 0 { 0 } else { Control::INLINE };
        let count = length.div_ceil(ELEMENT_BYTES);
        self.encode(
            oldest,
            options,
            header,
            HEADER_ELEMENTS.wrapping_add(count as u32),
            |wqe| {
                put(wqe, offset::LENGTH, (length as u32).to_le_bytes());
                let data = data(wqe);
                if length % ELEMENT_BYTES != 0 {
                    put(data, length & !(ELEMENT_BYTES - 1), [0; ELEMENT_BYTES]);
                }
                let mut at = 0;
                for piece in pieces {
                    copy_inline(data, at, piece);
                    at = at.wrapping_add(piece.len());
                }
                Ok(length as u32)
            },
        )
    }

    /// Posts an atomic operation, an invalidation, a registration or a bind.
    #[inline]
    pub fn post_command(
        &mut self,
        oldest: impl FnOnce() -> Option<WqeInfo>,
        mut options: SendOptions,
        command: Command,
    ) -> Result<WqeInfo, PostError> {
        let atomic = |req_type, target, operands: [u64; 2], result| {
            (
                Some(Header::new(req_type, 0, target)),
                ATOMIC_ELEMENTS,
                Some((operands, result)),
            )
        };
        // A local command has its key where the others have the SRQ.
        let mut local = |key, header, elements| {
            options.xrc_srq = key;
            (header, elements, None)
        };
        let (header, elements, operands) = match command {
            Command::CompareSwap {
                target,
                compare,
                swap,
                result,
            } => atomic(req_type::COMPARE_SWAP, target, [compare, swap], result),
            Command::FetchAdd {
                target,
                add,
                result,
            } => atomic(req_type::FETCH_ADD, target, [0, add], result),
            Command::LocalInv(key) => local(
                key,
                Some(Header::new(req_type::LOCAL_INV, 0, Remote::default())),
                1,
            ),
            Command::RegMr {
                range,
                page_shift,
                page_list,
            } => {
                let page_size = page_shift.checked_sub(12).filter(|&log| log < 32);
                let header = page_size
                    .and_then(|log| range.header(req_type::FAST_MR, log as u8, 1 << 5, page_list));
                local(range.key, header, 2)
            }
            Command::BindMw { range, lkey } => local(
                range.key,
                range.header(req_type::BIND, 0, 1, lkey.into()),
                3,
            ),
        };
        self.encode(
            oldest,
            options,
            header.ok_or(PostError::Invalid)?,
            elements,
            |wqe| {
                let Some(([compare, swap], result)) = operands else {
                    if elements > HEADER_ELEMENTS {
                        put(wqe, offset::DATA, [0; ELEMENT_BYTES]);
                    }
                    return Ok(0);
                };
                let data = data(wqe);
                put(data, 0, compare.to_le_bytes());
                put(data, 8, swap.to_le_bytes());
                result.encode_for_send(data.get_mut(ELEMENT_BYTES..).unwrap_or_default());
                Ok(size_of::<u64>() as u32)
            },
        )
    }

    /// Names the remote SRQ of the last request, unless that is a local one. It must not have been
    /// committed.
    pub fn set_xrc_srq(&mut self, number: u32) {
        let start = self
            .producer
            .last(usize::from(self.previous).wrapping_mul(ELEMENT_BYTES));
        let wqe = self.producer.element(start);
        if control_of(wqe).req_type() < req_type::LOCAL_INV {
            put(wqe, offset::XRC_SRQ, number.to_le_bytes());
        }
    }

    /// Ends a list, and gives the doorbell value. `posted` counts the requests since the last reset.
    #[inline]
    #[must_use]
    pub fn commit(&mut self, posted: u32) -> u32 {
        self.committed = (self.producer.head, self.previous);
        doorbell::work(self.icid, posted)
    }

    /// Forgets the requests since the last commit.
    pub fn abort(&mut self) {
        self.producer.rewind(self.committed.0);
        self.previous = self.committed.1;
    }

    /// Empties the queue of a QP that firmware has reset, and gives the value of its idle doorbell.
    #[must_use]
    pub fn reset(&mut self) -> u32 {
        self.committed = (0, 0);
        self.abort();
        self.commit(0)
    }
}

/// Puts `bytes` at offset `at` of the inline `data`. Firmware wants the bytes of each word reversed.
#[inline]
fn copy_inline(data: &mut [u8], mut at: usize, mut bytes: &[u8]) {
    const WORD: usize = 8;
    // It changes no offset, and spares the bounds checks.
    const MASK: usize = (MAX_INLINE as usize).next_power_of_two() - 1;

    loop {
        if at % WORD == 0 {
            while let Some((word, rest)) = bytes.split_first_chunk() {
                put(
                    data,
                    at & MASK & !(WORD - 1),
                    u64::from_be_bytes(*word).to_le_bytes(),
                );
                (at, bytes) = (at.wrapping_add(WORD), rest);
            }
        }
        let Some((&byte, rest)) = bytes.split_first() else {
            return;
        };
        put(data, (at ^ (WORD - 1)) & MASK, [byte]);
        (at, bytes) = (at.wrapping_add(1), rest);
    }
}

#[inline]
fn data(wqe: &mut [u8; MAX_WQE_BYTES]) -> &mut [u8] {
    wqe.get_mut(offset::DATA..).unwrap_or_default()
}

#[inline]
pub(crate) fn control_of(wqe: &[u8]) -> Control {
    Control(u32::from_le_bytes(get(wqe, offset::CONTROL)))
}
