// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Direct push (DPM): sending a request through the doorbell window, to save the adapter a fetch.
//!
//! A legacy push carries the WQE. An enhanced push carries the packet itself, from after the base
//! transport header, and so needs inline data. The WQE is in the ring either way, because the
//! adapter may ignore a push, and it does unless the queue is idle.

use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;

use crate::producer::Cursor;
use crate::ring::{high, pair};
use crate::wqe::{self, kind, Control};
use crate::{Ledger, SendQueue, Slot, WorkRing};

// `struct db_rdma_dpm_params`. The lowest bits count the words of the burst.
const ENHANCED: u32 = 1 << 6;
const OPCODE_SHIFT: u32 = 8;
const BYTES_SHIFT: u32 = 16;
const ACK_REQUEST: u32 = 1 << 28;
const SOLICITED: u32 = 1 << 29;
const COMPLETION: u32 = 1 << 30;

/// The start of a context's doorbell window, which is mapped write-combining.
pub trait PushWindow {
    /// Writes the 64-bit word with that index, little-endian.
    fn write(&self, word: usize, value: u64);

    /// Sends out what has been written, to memory and to the window, before any later write.
    fn flush(&self);

    /// Writes the send queue's ordinary doorbell register. It needs no barrier of its own.
    fn ring(&self, value: u32);

    /// Writes the send queue's recovery record.
    fn record(&self, value: u32);
}

/// Which requests of a QP are pushed.
#[derive(Clone, Copy, Debug, Default)]
pub struct PushPolicy {
    /// Messages shorter than this get a legacy push, unless they are inline. Zero turns it off.
    pub legacy_below: u32,
    /// Inline messages shorter than this get an enhanced push. Zero turns it off, as it must be
    /// for a QP that is connected to its own address and for an XRC QP.
    pub enhanced_below: u32,
    /// The words after which a burst is flushed. With zero, only at its end.
    pub words_per_flush: u32,
    /// Whether firmware wants the acknowledge request on every enhanced push. The older kind takes
    /// that bit for the completion flag.
    pub always_ack: bool,
}

/// The words of a push, on their way into the window.
struct Burst<'a, W> {
    window: &'a W,
    word: usize,
    flush_at: usize,
    words_per_flush: usize,
}

impl<'a, W: PushWindow> Burst<'a, W> {
    #[inline(always)]
    fn new(window: &'a W, policy: &PushPolicy, header: u64) -> Self {
        let words_per_flush = policy.words_per_flush as usize;
        window.write(0, header);
        Self {
            window,
            word: 1,
            flush_at: words_per_flush,
            words_per_flush,
        }
    }

    #[inline(always)]
    fn write(&mut self, value: u64) {
        if self.word == self.flush_at {
            self.window.flush();
            self.flush_at = self.flush_at.wrapping_add(self.words_per_flush);
        }
        self.window.write(self.word, value);
        self.word = self.word.wrapping_add(1);
    }
}

impl<R: WorkRing> SendQueue<R> {
    /// As [`commit`](Self::commit), and tells the adapter too: by a push of the first request if
    /// the queue was idle, and by one doorbell for whatever that leaves.
    #[inline(always)]
    pub fn commit_and_push<S: Deref<Target = [Slot]>>(
        &mut self,
        ledger: &Ledger<S>,
        policy: &PushPolicy,
        window: &impl PushWindow,
    ) {
        let (first, staged) = (ledger.posted(), self.producer.staged);
        if first == staged {
            return;
        }
        let idle = first == ledger.retired();
        ledger.set_posted(staged);
        let doorbell = self.producer.doorbell(staged);
        window.flush();
        window.record(doorbell);
        if let Some(slot) = ledger.slot(first).filter(|_| idle) {
            let pushed = self.producer.doorbell(first.wrapping_add(1));
            if self.push(slot, pushed, policy, window) {
                window.flush();
                if pushed == doorbell {
                    return;
                }
            }
        }
        window.ring(doorbell);
        window.flush();
    }

    /// Pushes the request in `slot`, if the policy allows it.
    #[inline(always)]
    fn push(
        &self,
        slot: &Slot,
        doorbell: u32,
        policy: &PushPolicy,
        window: &impl PushWindow,
    ) -> bool {
        let (start, length) = (slot.start.load(Relaxed), slot.length.load(Relaxed));
        let control = slot.control.load(Relaxed);
        if control & Control::flags(wqe::INLINE) != 0 {
            return length < policy.enhanced_below
                && enhanced(self.producer.cursor(start), doorbell, policy, window);
        }
        // Requests that never leave the host are those from this kind, a power of two, up.
        let local = Control {
            kind: !(kind::INVALIDATE - 1),
            ..Control::default()
        }
        .encode();
        if length >= policy.legacy_below || control & local != 0 {
            return false;
        }
        // A WQE of one buffer fits in the usual transaction, and needs no loop.
        let elements = (control >> 16) as u8;
        if elements != 3 || !self.producer.is_straight(start, 3) || policy.words_per_flush < 7 {
            legacy(
                self.producer.cursor(start),
                elements,
                doorbell,
                policy,
                window,
            );
            return true;
        }
        let read = |offset: usize| {
            self.producer
                .ring
                .read((start as usize).wrapping_add(offset))
        };
        let wqe = [read(0), read(1), read(2)];
        window.write(0, pair(doorbell, 7));
        for (word, value) in (1..).zip(wqe.as_flattened()) {
            window.write(word, value.swap_bytes());
        }
        true
    }
}

/// Pushes the WQE at `cursor`.
#[inline(never)]
fn legacy<R: WorkRing>(
    mut cursor: Cursor<'_, R>,
    elements: u8,
    doorbell: u32,
    policy: &PushPolicy,
    window: &impl PushWindow,
) {
    let mut burst = Burst::new(
        window,
        policy,
        pair(doorbell, (u32::from(elements) << 1) | 1),
    );
    for _ in 0..elements {
        // The doorbell block reads each word in the other byte order than firmware does.
        let [low, high] = cursor.read();
        burst.write(low.swap_bytes());
        burst.write(high.swap_bytes());
    }
}

/// Pushes the packet of the inline WQE at `cursor`.
#[inline(never)]
fn enhanced<R: WorkRing>(
    mut cursor: Cursor<'_, R>,
    doorbell: u32,
    policy: &PushPolicy,
    window: &impl PushWindow,
) -> bool {
    let first = cursor.read();
    let control = Control::of(first);
    let (argument, length) = (first[0] as u32, high(first[0]));
    let [address, key] = cursor.read();
    // The opcode of the base transport header, and the bytes of the headers after it.
    let (opcode, headers): (u32, u32) = match control.kind {
        kind::SEND => (0x04, 0),
        kind::SEND_IMMEDIATE => (0x05, 4),
        kind::SEND_INVALIDATE => (0x17, 4),
        kind::WRITE => (0x0a, 16),
        _ => (0x0b, 20),
    };
    let bytes = length.wrapping_add(headers);
    let words = bytes.div_ceil(8).wrapping_add(1);
    let flag = |set: bool, bit: u32| if set { bit } else { 0 };
    let signaled = control.flags & wqe::COMPLETION != 0;
    let parameters = words
        | ENHANCED
        | (opcode << OPCODE_SHIFT)
        | (bytes << BYTES_SHIFT)
        | flag(signaled || policy.always_ack, ACK_REQUEST)
        | flag(control.flags & wqe::SOLICITED != 0, SOLICITED)
        | flag(signaled, COMPLETION);

    // From here on a word is eight bytes of the packet, read big-endian. So is inline data.
    let mut burst = Burst::new(window, policy, pair(doorbell, parameters));
    if headers >= 16 {
        burst.write(address.swap_bytes());
        burst.write(pair(length, key as u32).swap_bytes());
    }
    // An immediate moves the data by half a word, so the last word may be all carry.
    let shifted = headers & 4 != 0;
    let mut carry = argument;
    let mut left = length.div_ceil(8);
    while left != 0 {
        for data in cursor.read().into_iter().take(left as usize) {
            burst.write(
                if shifted {
                    pair(high(data), carry)
                } else {
                    data
                }
                .swap_bytes(),
            );
            carry = data as u32;
        }
        left = left.saturating_sub(2);
    }
    if burst.word < words as usize {
        burst.write(pair(0, carry).swap_bytes());
    }
    true
}
