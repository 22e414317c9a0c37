// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Direct push (DPM): sending a request through the doorbell window, to save the adapter a fetch.
//!
//! A legacy push carries the WQE. An enhanced push carries the packet itself, from after the base
//! transport header, and so needs inline data. The WQE is in the ring either way, because the
//! adapter may ignore a push, and it does unless the queue is idle.

use core::ops::Range;

use crate::limits::MAX_SGES;
use crate::ring::{get, high, pair};
use crate::send::control_of;
use crate::wqe::{offset, req_type, Control, HEADER_ELEMENTS};
use crate::{doorbell, SendQueue, WorkRing, ELEMENT_BYTES};

// `struct db_rdma_dpm_params`. The lowest bits count the words of the burst.
const ENHANCED: u32 = 1 << 6;
const OPCODE_SHIFT: u32 = 8;
const BYTES_SHIFT: u32 = 16;
const ACK_REQUEST: u32 = 1 << 28;
const SOLICITED: u32 = 1 << 29;
const COMPLETION: u32 = 1 << 30;

/// The elements of the largest WQE that is not inline.
const MAX_ELEMENTS: usize = (HEADER_ELEMENTS + MAX_SGES) as usize;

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
    /// The words after which a burst is flushed, an even number. With zero, only at its end.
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
    #[inline]
    fn new(window: &'a W, policy: &PushPolicy, header: u64) -> Self {
        let words_per_flush = policy.words_per_flush as usize & !1;
        window.write(0, header);
        Self {
            window,
            word: 1,
            flush_at: words_per_flush,
            words_per_flush,
        }
    }

    /// Writes a word, after a flush if one is due. None ever is before an odd word.
    #[inline]
    fn write_checked(&mut self, value: u64) {
        if self.word == self.flush_at {
            self.window.flush();
            self.flush_at = self.flush_at.wrapping_add(self.words_per_flush);
        }
        self.write(value);
    }

    #[inline]
    fn write(&mut self, value: u64) {
        self.window.write(self.word, value);
        self.word = self.word.wrapping_add(1);
    }
}

impl<R: WorkRing> SendQueue<R> {
    /// As [`commit`](Self::commit), for a list that has made the count of posted requests go over
    /// `posted`. It tells the adapter too: by a push of the first request if the queue was `idle`, and
    /// by one doorbell for whatever that leaves.
    #[inline(always)]
    pub fn commit_and_push(
        &mut self,
        posted: Range<u32>,
        idle: bool,
        policy: &PushPolicy,
        window: &impl PushWindow,
    ) {
        let (start, _) = self.committed;
        let all = self.commit(posted.end);
        window.flush();
        window.record(all);
        if idle {
            let first = doorbell::work(self.icid, posted.start.wrapping_add(1));
            let size = |wqe: &[u8]| control_of(wqe).elements().wrapping_mul(ELEMENT_BYTES);
            if push(self.producer.read(start, size), first, policy, window) {
                window.flush();
                if first == all {
                    return;
                }
            }
        }
        window.ring(all);
        window.flush();
    }
}

/// Pushes a request if the policy allows it, and returns whether it did.
#[inline]
fn push<const MAX: usize>(
    wqe: &[u8; MAX],
    doorbell: u32,
    policy: &PushPolicy,
    window: &impl PushWindow,
) -> bool {
    let (control, length) = (
        control_of(wqe),
        u32::from_le_bytes(get(wqe, offset::LENGTH)),
    );
    if control.has(Control::INLINE) {
        if length < policy.enhanced_below {
            enhanced(wqe, doorbell, policy, window);
        }
        return length < policy.enhanced_below;
    }
    if length >= policy.legacy_below || control.req_type() >= req_type::LOCAL_INV {
        return false;
    }
    let elements = control.elements();
    let mut burst = Burst::new(window, policy, pair(doorbell, ((elements as u32) << 1) | 1));
    for element in wqe
        .chunks_exact(ELEMENT_BYTES)
        .take(elements.min(MAX_ELEMENTS))
    {
        // The doorbell block reads each word in the other byte order than firmware does.
        burst.write(u64::from_be_bytes(get(element, 0)));
        burst.write_checked(u64::from_be_bytes(get(element, 8)));
    }
    true
}

/// Pushes the packet of an inline WQE.
#[inline(never)]
fn enhanced<const MAX: usize>(
    wqe: &[u8; MAX],
    doorbell: u32,
    policy: &PushPolicy,
    window: &impl PushWindow,
) {
    let control = control_of(wqe);
    let field = |offset| u32::from_le_bytes(get(wqe, offset));
    let length = field(offset::LENGTH);

    // The opcode of the base transport header, and the bytes of the headers after it.
    let (opcode, headers): (u32, u32) = match control.req_type() {
        req_type::SEND => (0x04, 0),
        req_type::SEND_WITH_IMM => (0x05, 4),
        req_type::SEND_WITH_INV => (0x17, 4),
        req_type::WRITE => (0x0a, 16),
        _ => (0x0b, 20),
    };
    let bytes = length.wrapping_add(headers);
    let words = bytes.div_ceil(8).wrapping_add(1);
    let flag = |set: bool, bit: u32| if set { bit } else { 0 };
    let signaled = control.has(Control::COMPLETION);
    let parameters = words
        | ENHANCED
        | (opcode << OPCODE_SHIFT)
        | (bytes << BYTES_SHIFT)
        | flag(signaled || policy.always_ack, ACK_REQUEST)
        | flag(control.has(Control::SOLICITED), SOLICITED)
        | flag(signaled, COMPLETION);

    // From here on a word is eight bytes of the packet, read big-endian. So is inline data.
    let mut burst = Burst::new(window, policy, pair(doorbell, parameters));
    if headers >= 16 {
        burst.write_checked(u64::from_be_bytes(get(wqe, offset::REMOTE_ADDR)));
        burst.write_checked(pair(length, field(offset::RKEY)).swap_bytes());
    }
    // An immediate moves the data by half a word, so the last word may be all carry.
    let shifted = headers & 4 != 0;
    let mut carry = field(offset::IMM_DATA);
    let data = wqe.get(offset::DATA..).unwrap_or_default();
    for word in data.chunks_exact(8).take(length.div_ceil(8) as usize) {
        let word = u64::from_le_bytes(get(word, 0));
        burst.write_checked(
            if shifted {
                pair(high(word), carry)
            } else {
                word
            }
            .swap_bytes(),
        );
        carry = word as u32;
    }
    if burst.word < words as usize {
        burst.write_checked(pair(0, carry).swap_bytes());
    }
}
