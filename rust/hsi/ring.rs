// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that is shared with the adapter, as the caller lends it.
//!
//! Words are passed as numbers, and an implementation stores them little-endian. Access must be
//! volatile or atomic. Every index that this crate passes is below the ring's length.

/// The size of a work ring's element.
pub const ELEMENT_BYTES: usize = 16;

/// The size of a CQ's entry.
pub const CQE_BYTES: usize = 32;

/// One element of a work ring: its two 64-bit words.
pub type Element = [u64; 2];

/// The ring of a send, receive or shared receive queue. The adapter only reads it.
pub trait WorkRing {
    /// The number of elements: all that firmware was given, because it wraps after the last.
    fn elements(&self) -> usize;

    /// Reads an element back.
    fn read(&self, index: usize) -> Element;

    /// Writes an element.
    fn write(&self, index: usize, element: Element);

    /// Writes elements that end before the ring does. A contiguous ring can do that faster.
    #[inline(always)]
    fn write_all<const N: usize>(&self, start: usize, elements: [Element; N]) {
        for (offset, element) in elements.into_iter().enumerate() {
            self.write(start.wrapping_add(offset), element);
        }
    }
}

/// The ring of a completion queue. It must be zero when firmware gets it.
pub trait CqRing {
    /// The number of entries, which is [`CqShape::entries`](crate::CqShape::entries).
    fn entries(&self) -> usize;

    /// Reads one of the four 64-bit words of an entry.
    fn read(&self, index: usize, word: usize) -> u64;

    /// Writes an entry that firmware has finished with.
    fn write(&self, index: usize, entry: [u64; 4]);

    /// Keeps later reads of memory that the adapter writes behind earlier ones, as `dma_rmb()`.
    fn read_barrier(&self);

    /// Reads the first words of an entry, after a [`read_barrier`](Self::read_barrier).
    #[inline(always)]
    fn read_valid<const WORDS: usize>(&self, index: usize) -> [u64; WORDS] {
        self.read_barrier();
        core::array::from_fn(|word| self.read(index, word))
    }
}

/// The index after `index` in a ring of `length`.
#[inline(always)]
pub(crate) fn following(index: usize, length: usize) -> usize {
    let next = index.wrapping_add(1);
    if next < length {
        next
    } else {
        0
    }
}

/// Two 32-bit fields as the word that holds them.
#[inline(always)]
pub(crate) const fn pair(low: u32, high: u32) -> u64 {
    low as u64 | ((high as u64) << 32)
}

/// The upper field of a word.
#[inline(always)]
pub(crate) const fn high(word: u64) -> u32 {
    (word >> 32) as u32
}
