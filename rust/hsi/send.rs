// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posting to a send queue.

mod lane;
mod run;

use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;

use crate::limits::{MAX_INLINE, MAX_MESSAGE, MAX_SGES};
use crate::producer::Producer;
use crate::ring::{high, pair};
use crate::wqe::{self, kind, Control, HEADER_ELEMENTS};
use crate::{
    Atomic, Binding, Element, Ledger, Opcode, Operation, PostError, Registration, Remote, Request,
    Sge, Shape, Slot, WorkRing, ELEMENT_BYTES, SEND_FENCE, SEND_SIGNALED, SEND_SOLICITED,
};

pub use lane::{LaneRing, Place, LANE_ELEMENTS};
pub use run::{Transfer, Transfers};

/// What the first element of a WQE and the request's slot are made from.
#[derive(Clone, Copy)]
struct Head {
    kind: u8,
    flags: u8,
    opcode: Opcode,
    /// The first twelve bytes of the WQE.
    fields: (u64, u32),
    /// The completion's `byte_len`.
    length: u32,
}

impl Head {
    #[inline(always)]
    fn element(self, control: u32) -> Element {
        [self.fields.0, pair(self.fields.1, control)]
    }

    /// The control field. `flags` has its flags for each combination of the request's.
    #[inline(always)]
    fn control(self, flags: &[u32; 8], request: Request, elements: u32, previous: u32) -> u32 {
        let asked = flags.get(request.flags as usize & 7).copied().unwrap_or(0);
        Control {
            kind: self.kind,
            flags: self.flags,
            elements: elements as u8,
            previous: 0,
        }
        .encode()
            | asked
            | previous
    }

    #[inline(always)]
    fn remember(self, slot: &Slot, control: u32) {
        slot.length.store(self.length, Relaxed);
        slot.opcode.store(self.opcode.0, Relaxed);
        slot.control.store(control, Relaxed);
    }

    #[inline(always)]
    fn transfer(request: Request, operation: Operation, length: u32) -> Self {
        let Operation {
            kind,
            flags,
            opcode,
            argument,
            ..
        } = operation;
        Self {
            kind,
            flags,
            opcode,
            fields: (pair(argument, length), request.xrc_srq),
            length,
        }
    }

    #[inline(always)]
    fn other(kind: u8, opcode: Opcode, fields: (u64, u32), length: u32) -> Self {
        Self {
            kind,
            flags: 0,
            opcode,
            fields,
            length,
        }
    }
}

/// The producer of a send queue.
///
/// Each posting method stages one request or, on an error, leaves the queue as it was. Firmware
/// sees nothing before [`commit`](Self::commit). Every call takes the same ledger. Whether the QP's
/// state and the host allow a request is for the caller to check.
#[derive(Debug)]
pub struct SendQueue<R> {
    pub(crate) producer: Producer<R>,
    /// The elements of the last WQE, where the next one's control field has them.
    previous: u32,
    /// The flags of the control field for each combination of the request's.
    flags: [u32; 8],
    /// Where the producer was when the lane was last in use.
    paused: (u32, u32, u32),
}

impl<R: WorkRing> SendQueue<R> {
    /// An empty queue. `icid` is the requester's, and `signal_all` makes every request signaled.
    #[inline]
    pub fn new(ring: R, shape: Shape, icid: u16, signal_all: bool) -> Self {
        let flags = core::array::from_fn(|asked| {
            let asked = asked as u32 | if signal_all { SEND_SIGNALED } else { 0 };
            let moved = |from: u32, to: u8| if asked & from != 0 { to } else { 0 };
            Control::flags(
                moved(SEND_FENCE, wqe::READ_FENCE)
                    | moved(SEND_SIGNALED, wqe::COMPLETION)
                    | moved(SEND_SOLICITED, wqe::SOLICITED),
            )
        });
        Self {
            producer: Producer::new(ring, shape, icid),
            previous: 0,
            flags,
            paused: (0, 0, 0),
        }
    }

    /// Fills in the slot's fields for a send, and returns the next WQE's first element.
    #[inline(always)]
    fn open(&mut self, slot: &Slot, request: Request, head: Head, elements: u32) -> Element {
        let control = head.control(&self.flags, request, elements, self.previous);
        self.previous = Control::following(elements as u8);
        head.remember(slot, control);
        head.element(control)
    }

    /// Stages a WQE of fixed size. `build` puts the given first element before the others.
    #[inline(always)]
    fn fixed<S: Deref<Target = [Slot]>, const N: usize>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        head: Head,
        build: impl FnOnce(Element) -> [Element; N],
    ) -> Result<(), PostError> {
        let slot = self.producer.claim(ledger, N as u32)?;
        let first = self.open(slot, request, head, N as u32);
        let end = self.producer.write(self.producer.head, build(first));
        self.producer.stage(slot, request.id, end);
        Ok(())
    }

    /// Stages a send, a write or a read of registered buffers.
    #[inline(always)]
    pub fn transfer<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        operation: Operation,
        sges: impl ExactSizeIterator<Item = Sge> + Clone,
    ) -> Result<(), PostError> {
        let only = || (request, operation, sges.clone().next().unwrap_or_default());
        if sges.len() == 1 && self.transfer_one(ledger, only) {
            return Ok(());
        }
        if sges.len() > MAX_SGES as usize {
            return Err(PostError::Invalid);
        }
        let length = total_length(sges.clone());
        if length > MAX_MESSAGE {
            return Err(PostError::Invalid);
        }
        let elements = HEADER_ELEMENTS.wrapping_add(sges.len() as u32);
        let slot = self.producer.claim(ledger, elements)?;
        let first = self.open(
            slot,
            request,
            Head::transfer(request, operation, length),
            elements,
        );
        let data = self
            .producer
            .write(self.producer.head, [first, operation.remote.encode()]);
        let mut cursor = self.producer.cursor(data);
        sges.for_each(|sge| cursor.write(sge.for_send()));
        self.producer.stage(slot, request.id, cursor.index as u32);
        Ok(())
    }

    /// Stages a send or a write whose data is copied into the ring.
    #[inline(always)]
    pub fn inline<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        operation: Operation,
        data: &[u8],
    ) -> Result<(), PostError> {
        if data.len() > MAX_INLINE as usize || !operation.can_be_inline() {
            return Err(PostError::Invalid);
        }
        let bytes = data.len() as u32;
        let elements = HEADER_ELEMENTS.wrapping_add(bytes.wrapping_add(15) / 16);
        let slot = self.producer.claim(ledger, elements)?;
        let flags = if data.is_empty() { 0 } else { wqe::INLINE };
        let head = Head {
            flags,
            ..Head::transfer(request, operation, bytes)
        };
        let first = self.open(slot, request, head, elements);
        let mut index = self
            .producer
            .write(self.producer.head, [first, operation.remote.encode()]);
        let mut rest = data;
        while let Some((line, after)) = rest
            .split_first_chunk::<64>()
            .filter(|_| self.producer.is_straight(index, 4))
        {
            index = self.producer.write::<4>(index, inline_elements(line));
            rest = after;
        }
        while let Some((chunk, after)) = rest.split_first_chunk::<ELEMENT_BYTES>() {
            index = self.producer.write::<1>(index, inline_elements(chunk));
            rest = after;
        }
        if let Some(tail) = inline_tail(data) {
            index = self.producer.write(index, [tail]);
        }
        self.producer.stage(slot, request.id, index);
        Ok(())
    }

    /// As [`inline`](Self::inline), with the data in pieces.
    #[inline(never)]
    pub fn inline_list<'a, S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        operation: Operation,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), PostError> {
        let mut data = [0; MAX_INLINE as usize];
        let mut length = 0usize;
        for piece in pieces {
            let room = data
                .get_mut(length..)
                .and_then(|rest| rest.get_mut(..piece.len()));
            room.ok_or(PostError::Invalid)?.copy_from_slice(piece);
            length = length.wrapping_add(piece.len());
        }
        self.inline(
            ledger,
            request,
            operation,
            data.get(..length).ok_or(PostError::Invalid)?,
        )
    }

    /// Stages an atomic operation. `sges` must be one buffer, which gets the old value.
    #[inline]
    pub fn atomic<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        atomic: Atomic,
        target: Remote,
        mut sges: impl Iterator<Item = Sge>,
    ) -> Result<(), PostError> {
        let (Some(result), None) = (sges.next(), sges.next()) else {
            return Err(PostError::Invalid);
        };
        let (kind, opcode, operands) = match atomic {
            Atomic::CompareSwap { compare, swap } => {
                (kind::COMPARE_SWAP, Opcode::COMPARE_SWAP, [compare, swap])
            }
            Atomic::FetchAdd(addend) => (kind::FETCH_ADD, Opcode::FETCH_ADD, [0, addend]),
        };
        let head = Head::other(kind, opcode, (0, request.xrc_srq), 8);
        self.fixed(ledger, request, head, |first| {
            [first, target.encode(), operands, result.for_send()]
        })
    }

    /// Stages the invalidation of a local key.
    #[inline]
    pub fn invalidate<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        key: u32,
    ) -> Result<(), PostError> {
        let head = Head::other(kind::INVALIDATE, Opcode::INVALIDATE, (0, key), 0);
        self.fixed(ledger, request, head, |first| [first])
    }

    /// Stages a fast registration.
    #[inline]
    pub fn register<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        region: Registration,
    ) -> Result<(), PostError> {
        let second = region.encode().ok_or(PostError::Invalid)?;
        let head = Head::other(
            kind::REGISTER,
            Opcode::REGISTER,
            (region.address, region.key),
            0,
        );
        self.fixed(ledger, request, head, |first| [first, second])
    }

    /// Stages the bind of a memory window.
    #[inline]
    pub fn bind<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        request: Request,
        window: Binding,
    ) -> Result<(), PostError> {
        let second = window.encode().ok_or(PostError::Invalid)?;
        let head = Head::other(kind::BIND, Opcode::BIND, (window.address, window.key), 0);
        self.fixed(ledger, request, head, |first| {
            [first, second, Element::default()]
        })
    }

    /// Names the remote SRQ of the request that was staged last, unless that is a local one.
    #[inline]
    pub fn set_xrc_srq<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>, number: u32) {
        let staged = self.producer.staged;
        if let Some(last) = ledger
            .slot(staged.wrapping_sub(1))
            .filter(|_| staged != ledger.posted())
            .filter(|last| (last.control.load(Relaxed) as u8) < kind::INVALIDATE)
        {
            self.write_xrc_srq(last.start.load(Relaxed), number);
        }
    }

    #[inline]
    fn write_xrc_srq(&self, start: u32, number: u32) {
        let [fields, control] = self.producer.cursor(start).read();
        self.producer
            .cursor(start)
            .write([fields, pair(number, high(control))]);
    }

    /// Makes the staged requests outstanding. Returns the doorbell value, if there were any.
    #[inline(always)]
    #[must_use]
    pub fn commit<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) -> Option<u32> {
        self.producer.commit(ledger)
    }

    /// Forgets the staged requests.
    #[inline]
    pub fn abort<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) {
        let posted = ledger.posted();
        if let Some(first) = ledger
            .slot(posted)
            .filter(|_| posted != self.producer.staged)
        {
            let start = first.start.load(Relaxed);
            self.previous = first.control.load(Relaxed) & Control::following(u8::MAX);
            self.producer.rewind(posted, start);
        }
    }

    /// The doorbell value for what has been committed.
    #[inline]
    pub fn doorbell<S: Deref<Target = [Slot]>>(&self, ledger: &Ledger<S>) -> u32 {
        self.producer.doorbell(ledger.posted())
    }

    /// Empties the queue of a QP that firmware has reset. Scrub its CQ first.
    #[inline]
    pub fn reset<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) {
        self.previous = 0;
        self.producer.reset(ledger);
    }
}

#[inline(always)]
fn total_length(sges: impl Iterator<Item = Sge>) -> u32 {
    sges.fold(0, |sum, sge| sum.saturating_add(sge.length))
}

/// The last element of inline data, if the data does not fill it.
#[inline(always)]
fn inline_tail(data: &[u8]) -> Option<Element> {
    let bytes = Some(data.len() % ELEMENT_BYTES).filter(|&bytes| bytes != 0)?;
    let end = match data.last_chunk() {
        Some(chunk) => u128::from_be_bytes(*chunk),
        None => data
            .iter()
            .fold(0, |end, &byte| (end << 8) | u128::from(byte)),
    };
    let tail = end.wrapping_shl((ELEMENT_BYTES.wrapping_sub(bytes) as u32).wrapping_mul(8));
    Some([(tail >> 64) as u64, tail as u64])
}

/// Inline data as firmware wants it: with the bytes of each word reversed.
#[inline(always)]
fn inline_elements<const N: usize>(data: &[u8]) -> [Element; N] {
    let mut elements = [Element::default(); N];
    for (word, bytes) in elements
        .as_flattened_mut()
        .iter_mut()
        .zip(data.chunks_exact(8))
    {
        *word = bytes
            .first_chunk()
            .map_or(0, |bytes| u64::from_be_bytes(*bytes));
    }
    elements
}
