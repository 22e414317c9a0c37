// SPDX-License-Identifier: GPL-2.0

//! The events of a QP that its client has yet to hear of, oldest first.
//!
//! They come in interrupts, and the client's handler may sleep for as long as it likes. But only a
//! modify lets an event happen again, so that makes room for them in advance.

use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, SpinLockIrq},
};
use rdma::qp::Event;

/// More than a QP can raise until it is next moved to a working state.
const ROOM: usize = 16;

#[pin_data]
pub(super) struct Backlog {
    #[pin]
    events: SpinLockIrq<KVec<Event>>,
}

impl Backlog {
    pub(super) fn new() -> Result<impl PinInit<Self>> {
        let events = KVec::with_capacity(2 * ROOM, GFP_KERNEL)?;
        Ok(pin_init!(Self {
            events <- new_spinlock_irq!(events),
        }))
    }

    /// Allocates only if the client is far behind. Calls must not overlap.
    pub(super) fn reserve(&self) -> Result {
        let events = self.events.lock();
        let capacity = events.capacity();
        if events.len().saturating_add(ROOM) <= capacity {
            return Ok(());
        }
        drop(events);

        let mut other = KVec::with_capacity(capacity.saturating_mul(2), GFP_KERNEL)?;
        let mut events = self.events.lock();
        for &event in events.iter() {
            other.push_within_capacity(event)?;
        }
        core::mem::swap(&mut *events, &mut other);
        Ok(())
    }

    /// Fails only if firmware keeps repeating itself.
    pub(super) fn push(&self, event: Event) -> Result {
        Ok(self.events.lock().push_within_capacity(event)?)
    }

    pub(super) fn pop(&self) -> Option<Event> {
        self.events.lock().remove(0).ok()
    }
}
