// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways in which the driver lays a ring out in pages.

use crate::{bus::Bus, chip::interrupts::IndexSlot, formats::Hex};

pub(crate) const PAGE: u32 = 4096;

/// The adapter's place in a ring whose pages are named by a page list.
pub(crate) struct Ring {
    list: u64,
    page_size: u32,
    entry_size: u32,
    slots: u32,
    position: u32,
}

impl Ring {
    pub fn new(list: Hex, pages: impl Into<u32>, entry_size: usize) -> Result<Self, String> {
        Self::with_page_size(list, pages.into(), PAGE, entry_size)
    }

    pub fn with_page_size(
        list: Hex,
        pages: u32,
        page_size: u32,
        entry_size: usize,
    ) -> Result<Self, String> {
        let entry_size = entry_size as u32;
        if pages == 0 || page_size < PAGE || !page_size.is_power_of_two() {
            return Err(format!("a ring of {pages} pages of {page_size} bytes"));
        }
        let slots = pages * (page_size / entry_size);
        Ok(Self {
            list: list.0,
            page_size,
            entry_size,
            slots,
            position: 0,
        })
    }

    /// Makes the ring wrap after `slots` entries.
    pub fn cut(self, slots: u32) -> Result<Self, String> {
        if !(1..=self.slots).contains(&slots) {
            return Err(format!(
                "{slots} entries in a ring with room for {}",
                self.slots
            ));
        }
        Ok(Self { slots, ..self })
    }

    pub fn set_list(&mut self, list: Hex) {
        self.list = list.0;
    }

    pub fn slots(&self) -> u32 {
        self.slots
    }

    pub fn at_start(&self) -> bool {
        self.position == 0
    }

    /// Returns the address of the current entry, and moves past it.
    pub fn next(&mut self, bus: &Bus) -> u64 {
        let per_page = self.page_size / self.entry_size;
        let page = bus.pointer(self.list, (self.position / per_page).into());
        let offset = self.position % per_page * self.entry_size;
        self.position = (self.position + 1) % self.slots;
        page.wrapping_add(offset.into())
    }
}

/// A ring that the adapter goes through, telling the driver how far it is in a status block.
pub(crate) struct ReportedRing {
    ring: Ring,
    slot: IndexSlot,
    index: u16,
}

impl ReportedRing {
    pub fn new(ring: Ring, slot: IndexSlot) -> Self {
        Self {
            ring,
            slot,
            index: 0,
        }
    }

    /// How many entries the adapter has passed.
    pub fn index(&self) -> u16 {
        self.index
    }

    /// Whether another entry fits, when the driver has taken `consumed`.
    pub fn has_room(&self, consumed: u16) -> bool {
        u32::from(self.index.wrapping_sub(consumed)) < self.ring.slots.min(u16::MAX.into())
    }

    pub fn next(&mut self, bus: &Bus) -> u64 {
        self.index = self.index.wrapping_add(1);
        self.ring.next(bus)
    }

    pub fn report(&self, bus: &mut Bus) {
        bus.notify(self.slot, self.index);
    }

    /// Writes the next entry and reports it.
    pub fn push(&mut self, bus: &mut Bus, entry: &[u8]) {
        bus.write(self.next(bus), entry);
        self.report(bus);
    }
}

/// The adapter's place in a ring whose pages each end in a link to the next. The driver's index
/// counts the entries that the links displace.
#[derive(Clone, Copy)]
pub(crate) struct Chain {
    page: u64,
    entry_size: u16,
    index: u16,
}

impl Chain {
    const LINK_SIZE: u16 = 16;

    pub fn new(first_page: Hex, entry_size: u16) -> Self {
        Self {
            page: first_page.0,
            entry_size,
            index: 0,
        }
    }

    /// Returns the address of the next entry, unless the driver's `producer` has not passed it.
    pub fn next(&mut self, bus: &Bus, producer: u16) -> Option<u64> {
        if self.index == producer {
            return None;
        }
        let mut offset = self.index.wrapping_mul(self.entry_size) % PAGE as u16;
        if offset == PAGE as u16 - Self::LINK_SIZE {
            self.page = bus.pointer(self.page.wrapping_add(offset.into()), 0);
            self.index = self.index.wrapping_add(Self::LINK_SIZE / self.entry_size);
            offset = 0;
        }
        self.index = self.index.wrapping_add(1);
        Some(self.page.wrapping_add(offset.into()))
    }
}
