// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finding the errors in a CQ that somebody else polls, or nobody.

use crate::cqe::{Tail, Toggle, HANDLE_WORD, TAIL_WORD};
use crate::{QueueKind, Status};

/// A queue whose entry has an error other than a flush.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailedQueue {
    /// One of the QP with this handle.
    Qp(u64),
    /// An XRC SRQ. The entry does not tell the QP.
    XrcSrq,
}

/// Follows firmware round a ring, and only reads it. Entries that firmware overwrites between two
/// looks are missed, but somebody has polled those.
#[derive(Clone, Copy, Debug)]
pub struct ErrorScan {
    entries: u32,
    index: u32,
    toggle: Toggle,
}

impl ErrorScan {
    /// For a new ring of so many `entries`.
    #[inline]
    pub fn new(entries: u32) -> Self {
        Self {
            entries,
            index: 0,
            toggle: Toggle::FIRST,
        }
    }

    /// Looks at up to `budget` new entries, which `read` gets by their index.
    pub fn advance(
        &mut self,
        budget: u32,
        mut read: impl FnMut(u32) -> Option<[u64; 4]>,
        mut failed: impl FnMut(FailedQueue),
    ) -> Option<()> {
        let (last, last_toggle) = match self.index.checked_sub(1) {
            Some(last) => (last, self.toggle),
            None => (self.entries.checked_sub(1)?, self.toggle.inverted()),
        };
        // If the entry that was seen last has changed, firmware has gone a whole lap since.
        if !Tail(*read(last)?.get(TAIL_WORD)?).has_toggle(last_toggle) {
            self.toggle = self.toggle.inverted();
        }
        for _ in 0..budget {
            let entry = read(self.index)?;
            let tail = Tail(*entry.get(TAIL_WORD)?);
            if !tail.has_toggle(self.toggle) {
                break;
            }
            let status = match tail.kind() {
                QueueKind::Send => tail.send_status(),
                _ => tail.receive_status(),
            };
            match (status, tail.kind()) {
                (Status::Success | Status::Flushed, _) => {}
                (_, QueueKind::XrcSrq) => failed(FailedQueue::XrcSrq),
                _ => failed(FailedQueue::Qp(*entry.get(HANDLE_WORD)?)),
            }
            self.index = self.index.wrapping_add(1);
            if self.index == self.entries {
                (self.index, self.toggle) = (0, self.toggle.inverted());
            }
        }
        Some(())
    }
}
