// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The queues in guest memory. Nothing here knows of packets or sequence numbers.

pub(super) mod completion;
pub(super) mod receive;
pub(super) mod send;
pub(super) mod shared;
pub(super) mod work;

use crate::{
    bus::Bus,
    formats::{queues::ELEMENT, Hex},
    ring::Ring,
};
use messages::qedsim::BAD_WQE;

/// The ring of a send or receive queue, whose doorbell counts work requests.
///
/// Work requests are fetched when the doorbell rings, so the trace does not depend on timing.
struct WorkRing {
    icid: u16,
    ring: Ring,
    posted: u16,
    completed: u16,
    /// The elements of the work requests in between.
    used: u32,
    /// A malformed work request hides where the next ones start, or the ring was never found.
    lost: bool,
}

impl WorkRing {
    fn new(icid: u16, ring: Ring) -> Self {
        Self {
            icid,
            ring,
            posted: 0,
            completed: 0,
            used: 0,
            lost: false,
        }
    }

    /// Says where the page list is, or that firmware will never know.
    fn locate(&mut self, list: Option<Hex>) {
        match list {
            Some(list) => self.ring.set_list(list),
            None => self.lost = true,
        }
    }

    /// Returns how many work requests a doorbell adds. One that qed's recovery rings again may be
    /// behind, and adds none.
    fn ring(&mut self, value: u16) -> u16 {
        let added = value.wrapping_sub(self.posted);
        if added > 1 << 15 {
            return 0;
        }
        self.posted = value;
        added
    }

    fn fetch(&mut self, bus: &Bus) -> Result<[u8; ELEMENT], String> {
        if self.used == self.ring.slots() {
            return Err("it overwrites work requests that have not completed".into());
        }
        self.used += 1;
        let mut element = [0; ELEMENT];
        bus.read(self.ring.next(bus), &mut element);
        Ok(element)
    }

    fn lose(&mut self, bus: &Bus, reason: &str) {
        bus.violation(BAD_WQE, format_args!("icid {}: {reason}", self.icid));
        self.lost = true;
    }

    /// Frees a work request's elements, and returns the count that its completion entry carries.
    fn complete(&mut self, elements: u8) -> u16 {
        self.used -= u32::from(elements);
        self.completed = self.completed.wrapping_add(1);
        self.completed
    }
}
