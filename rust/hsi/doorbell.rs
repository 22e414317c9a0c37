// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The doorbell registers of a context's window, and the values that are written to them.
//!
//! Values are numbers, written little-endian in one access. The caller orders its earlier writes
//! to memory before that access, and keeps the value in the queue's recovery record.

/// The offset of the send queues' 32-bit register.
pub const SEND_OFFSET: u32 = 0x210;

/// The offset of the completion queues' 64-bit register.
pub const CQ_OFFSET: u32 = 0x260;

/// The size of the area for direct push, at the start of the window.
pub const PUSH_BYTES: usize = 0x140;

/// Tells firmware that `posted` requests have been posted in all, modulo 2^16.
#[inline]
pub(crate) const fn work(icid: u16, posted: u32) -> u32 {
    icid as u32 | (posted << 16)
}

/// Has firmware look at the count of receives that it has just been given, which iWARP needs.
#[inline]
pub const fn receive_flags(icid: u16) -> u32 {
    const POST_RQ: u32 = 1 << 1;
    work(icid, POST_RQ)
}

/// The completions for which an armed CQ raises an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    /// Solicited receives and errors.
    Solicited = 1 << 3,
    /// Any.
    Next = 1 << 4,
}

/// How the doorbell block merges a CQ's consumer count with the one that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// The new count replaces it. User CQs do this.
    Set = 1,
    /// The larger count stays. Kernel CQs do this.
    Max = 3,
}

/// The doorbell value of a CQ that is not armed and has consumed nothing.
pub fn idle_cq(icid: u16, merge: Merge) -> u64 {
    CqDoorbell::new(icid, merge).0
}

/// A CQ's doorbell value. Its upper half is the count of consumed entries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CqDoorbell(pub(crate) u64);

impl CqDoorbell {
    #[inline]
    pub(crate) fn new(icid: u16, merge: Merge) -> Self {
        Self(u64::from(icid) | ((merge as u64) << 24))
    }

    #[inline]
    pub(crate) fn armed(self, arm: Option<Arm>) -> Self {
        Self(self.0 & !0xff_0000 | (arm.map_or(0, |arm| arm as u64) << 16))
    }

    /// The value once that many more entries are consumed.
    #[inline]
    pub(crate) fn after(self, entries: u32) -> Self {
        Self(self.0.wrapping_add(u64::from(entries) << 32))
    }
}
