// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rings in plain memory.

use std::cell::Cell;
use std::fmt::{self, Debug};
use std::rc::Rc;

use hsi::{CqRing, Cqe, WorkRing, ELEMENT_BYTES};

use super::PAGE;

thread_local! {
    /// The words that have been read from any CQ's ring.
    pub static CQ_READS: Cell<usize> = Cell::default();
    static SNAPSHOT: Cell<Vec<u8>> = Cell::default();
}

/// A work ring that is contiguous only within a page, as the driver's are.
pub struct Memory(pub Vec<u8>);

impl WorkRing for Memory {
    fn bytes(&self) -> usize {
        self.0.len()
    }

    fn contiguous(&mut self, offset: usize) -> &mut [u8] {
        self.0
            .get_mut(offset..(offset / PAGE + 1) * PAGE)
            .unwrap_or_default()
    }
}

/// A queue owns its ring, and shows it only when it is formatted. So this takes a copy for
/// [`Snapshot::of`], and stops the formatting.
impl Debug for Memory {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        SNAPSHOT.set(self.0.clone());
        Err(fmt::Error)
    }
}

/// What firmware would read in a work ring.
pub struct Snapshot(Vec<u8>);

impl Snapshot {
    pub fn of(queue: &dyn Debug) -> Self {
        fmt::write(&mut String::new(), format_args!("{queue:?}")).unwrap_err();
        Self(SNAPSHOT.take())
    }

    pub fn elements(&self) -> usize {
        self.0.len() / ELEMENT_BYTES
    }

    /// The words of the element at `index`, going round the ring.
    pub fn at(&self, index: usize) -> [u64; 2] {
        let element = &self.0[index % self.elements() * ELEMENT_BYTES..];
        [0, 8].map(|word| u64::from_le_bytes(*element[word..].first_chunk().unwrap()))
    }
}

/// The ring of a CQ.
#[derive(Clone)]
pub struct Cqes(pub Rc<[Cell<[u64; 4]>]>);

#[derive(Clone, Copy)]
pub struct CqeRef<'a>(&'a Cell<[u64; 4]>);

impl CqRing for Cqes {
    type Cqe<'a> = CqeRef<'a>;

    fn get(&self, index: usize) -> Option<CqeRef<'_>> {
        self.0.get(index).map(CqeRef)
    }

    fn read_barrier() {}
}

impl Cqe for CqeRef<'_> {
    fn read(self, word: usize) -> u64 {
        CQ_READS.set(CQ_READS.get() + 1);
        self.0.get()[word]
    }

    fn write(self, word: usize, value: u64) {
        let mut words = self.0.get();
        words[word] = value;
        self.0.set(words);
    }
}
