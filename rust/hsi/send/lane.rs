// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The short way for a request that comes in two calls, as those of `ibv_wr_*` do: first the
//! operation, and then its data.
//!
//! A *lane* is a stretch of the ring and of the ledger in which requests within the stride are
//! known to fit without wrapping. Each call writes its part of the WQE there, in place. Any other
//! way of staging leaves the lane behind, so [`lift`](SendQueue::lift) it first, or enclose the use
//! of the lane in [`resume`](SendQueue::resume) and [`pause`](SendQueue::pause).

use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;

use super::{inline_elements, inline_tail, total_length, Head, SendQueue};
use crate::limits::{MAX_INLINE, MAX_MESSAGE, MAX_SGES};
use crate::ring::high;
use crate::wqe::{self, Control, HEADER_ELEMENTS};
use crate::{
    Element, Ledger, Opcode, Operation, Remote, Request, Sge, Slot, WorkRing, ELEMENT_BYTES,
};

/// The elements that every request has room for in a lane: those of a WQE of one buffer.
pub const LANE_ELEMENTS: u32 = HEADER_ELEMENTS + 1;

// Offsets in the WQE of a send, a write or a read.
const ARGUMENT: usize = 0;
const LENGTH: usize = 4;
const XRC_SRQ: usize = 8;
const CONTROL: usize = 12;
const REMOTE_ADDRESS: usize = 16;
const REMOTE_KEY: usize = 24;
const DATA: usize = HEADER_ELEMENTS as usize * ELEMENT_BYTES;

/// A request's slot, and the bytes of its WQE.
pub type Place<'a> = (&'a Slot, &'a mut [u8]);

/// A send queue's ring that can keep a place in itself and in the queue's ledger.
pub trait LaneRing: WorkRing {
    /// Lays the lane from the slot of `serial` and the element `start`, for up to `count` requests
    /// of up to `stride` elements. It ends before the last slot or element is passed.
    fn lay(&mut self, serial: u32, start: u32, count: u32, stride: u32);

    /// Leaves no lane.
    fn lift(&mut self);

    /// Begins the next request, and gives its first [`LANE_ELEMENTS`]. `None` at the lane's end, or
    /// if one is begun already.
    fn begin(&mut self) -> Option<Place<'_>>;

    /// The slot of the request that is begun and not finished.
    fn begun(&self) -> Option<&Slot>;

    /// Finishes the request with that many elements, and gives them. `None` if none is begun, or
    /// if they are more than the stride.
    fn finish(&mut self, elements: u32) -> Option<Place<'_>>;
}

#[inline(always)]
fn put<const N: usize>(wqe: &mut [u8], offset: usize, bytes: [u8; N]) {
    if let Some(field) = wqe.get_mut(offset..).and_then(<[u8]>::first_chunk_mut) {
        *field = bytes;
    }
}

/// Writes [`Sge::for_send`] field by field, which spares packing them into words.
#[inline(always)]
fn put_sge(element: &mut [u8], sge: Sge) {
    put(element, 0, sge.length.to_le_bytes());
    put(element, 4, sge.address.to_le_bytes());
    put(element, 12, sge.key.to_le_bytes());
}

#[inline(always)]
fn put_element(bytes: &mut [u8], [low, high]: Element) {
    put(bytes, 0, low.to_le_bytes());
    put(bytes, 8, high.to_le_bytes());
}

/// Corrects a WQE that was begun as one of a single buffer.
#[inline(always)]
fn resize(slot: &Slot, wqe: &mut [u8], elements: u32, flags: u8) {
    let change = Control {
        flags,
        elements: (elements ^ LANE_ELEMENTS) as u8,
        ..Control::default()
    };
    let control = slot.control.load(Relaxed) ^ change.encode();
    slot.control.store(control, Relaxed);
    put(wqe, CONTROL, control.to_le_bytes());
}

impl<R: LaneRing> SendQueue<R> {
    /// Lays a lane over the room that counting finds. There is none after a reset or an abort.
    #[inline(always)]
    pub fn lay<S: Deref<Target = [Slot]>>(&mut self, ledger: &Ledger<S>) {
        let producer = &mut self.producer;
        let (count, stride) = (producer.credit(ledger).unwrap_or(0), producer.stride());
        producer
            .ring
            .lay(producer.staged, producer.head, count, stride);
    }

    /// Leaves no lane, and gives back the request that was begun in it and has no data yet.
    #[inline]
    pub fn lift<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
    ) -> Option<(Request, Operation)> {
        let begun = self.is_begun();
        self.producer.ring.lift();
        let slot = ledger.slot(self.producer.staged).filter(|_| begun)?;
        let mut cursor = self.producer.cursor(self.producer.head);
        let (first, [address, key]) = (cursor.read(), cursor.read());
        let asked = self.flags.last().map_or(0, |all| high(first[1]) & all);
        let request = Request {
            id: slot.id.load(Relaxed),
            flags: self.flags.iter().position(|&flags| flags == asked)? as u32,
            xrc_srq: first[1] as u32,
        };
        let Control { kind, flags, .. } = Control::of([0, first[1] ^ (u64::from(asked) << 32)]);
        let operation = Operation {
            kind,
            flags,
            opcode: Opcode(slot.opcode.load(Relaxed)),
            argument: first[0] as u32,
            remote: Remote {
                address,
                key: key as u32,
            },
        };
        Some((request, operation))
    }

    /// Notes where the lane is, before requests may be staged in other ways.
    #[inline(always)]
    pub fn pause(&mut self) {
        self.paused = self.producer.position();
    }

    /// Keeps the lane only if nothing has happened to the queue since [`pause`](Self::pause).
    #[inline(always)]
    pub fn resume(&mut self) {
        if self.paused != self.producer.position() {
            self.producer.ring.lift();
        }
    }

    /// Whether a request is begun in the lane and has no data yet.
    #[inline(always)]
    pub fn is_begun(&self) -> bool {
        self.producer.ring.begun().is_some()
    }

    /// Begins a request in the lane, and returns whether it could.
    #[inline(always)]
    pub fn begin(&mut self, request: impl FnOnce() -> Request, operation: Operation) -> bool {
        let Some((slot, wqe)) = self.producer.ring.begin() else {
            return false;
        };
        put(wqe, REMOTE_ADDRESS, operation.remote.address.to_le_bytes());
        put(
            wqe,
            REMOTE_KEY,
            u64::from(operation.remote.key).to_le_bytes(),
        );
        put(wqe, ARGUMENT, u64::from(operation.argument).to_le_bytes());
        let request = request();
        let head = Head::transfer(request, operation, 0);
        let control = head.control(&self.flags, request, LANE_ELEMENTS, self.previous);
        put(wqe, XRC_SRQ, request.xrc_srq.to_le_bytes());
        put(wqe, CONTROL, control.to_le_bytes());
        slot.id.store(request.id, Relaxed);
        slot.start.store(self.producer.head, Relaxed);
        slot.opcode.store(operation.opcode.0, Relaxed);
        slot.control.store(control, Relaxed);
        true
    }

    /// Stages the request that is begun, with the data that `fill` writes.
    #[inline(always)]
    fn finish(&mut self, elements: u32, length: u32, fill: impl FnOnce(&Slot, &mut [u8])) -> bool {
        let Some((slot, wqe)) = self.producer.ring.finish(elements) else {
            return false;
        };
        put(wqe, LENGTH, length.to_le_bytes());
        slot.length.store(length, Relaxed);
        fill(slot, wqe);
        self.previous = Control::following(elements as u8);
        self.producer.head = self.producer.head.wrapping_add(elements);
        self.producer.staged = self.producer.staged.wrapping_add(1);
        true
    }

    /// Stages the request that is begun, with one buffer. Like the two methods after it, it returns
    /// `false` and changes nothing if there is none, or if it takes more than the short way.
    #[inline(always)]
    pub fn finish_one(&mut self, sge: Sge) -> bool {
        sge.length < MAX_MESSAGE
            && self.finish(LANE_ELEMENTS, sge.length, |_, wqe| {
                put_sge(wqe.get_mut(DATA..).unwrap_or_default(), sge)
            })
    }

    /// Stages the request that is begun, with any buffers.
    #[inline(always)]
    pub fn finish_list(&mut self, sges: impl ExactSizeIterator<Item = Sge> + Clone) -> bool {
        let length = total_length(sges.clone());
        let elements = HEADER_ELEMENTS.wrapping_add(sges.len() as u32);
        sges.len() <= MAX_SGES as usize
            && length <= MAX_MESSAGE
            && self.finish(elements, length, |slot, wqe| {
                resize(slot, wqe, elements, 0);
                let data = wqe.get_mut(DATA..).unwrap_or_default();
                data.chunks_exact_mut(ELEMENT_BYTES)
                    .zip(sges)
                    .for_each(|(element, sge)| put_sge(element, sge));
            })
    }

    /// Stages the request that is begun, with inline data.
    #[inline(always)]
    pub fn finish_inline(&mut self, data: &[u8]) -> bool {
        let sends = |slot: &Slot| slot.opcode.load(Relaxed) != Opcode::READ.0;
        if !(1..=MAX_INLINE as usize).contains(&data.len())
            || !self.producer.ring.begun().is_some_and(sends)
        {
            return false;
        }
        let length = data.len() as u32;
        let elements = HEADER_ELEMENTS.wrapping_add(length.wrapping_add(15) / 16);
        self.finish(elements, length, |slot, wqe| {
            resize(slot, wqe, elements, wqe::INLINE);
            let room = wqe.get_mut(DATA..).unwrap_or_default();
            if let Some((tail, last)) =
                inline_tail(data).zip(room.last_chunk_mut::<ELEMENT_BYTES>())
            {
                put_element(last, tail);
            }
            let chunks = data.chunks_exact(ELEMENT_BYTES);
            for (bytes, chunk) in room.chunks_exact_mut(ELEMENT_BYTES).zip(chunks) {
                let [element] = inline_elements(chunk);
                put_element(bytes, element);
            }
        })
    }

    /// Names the remote SRQ of the request that is begun.
    #[inline]
    pub fn set_begun_xrc_srq(&mut self, number: u32) {
        self.write_xrc_srq(self.producer.head, number);
    }
}
