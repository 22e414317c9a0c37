// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that is shared with the adapter, as the caller lends it.

/// The size of a work ring's element. A WQE is one or more of them.
pub const ELEMENT_BYTES: usize = 16;

/// The size of a CQE.
pub const CQE_BYTES: usize = 32;

/// The ring of a send, receive or shared receive queue. The adapter only reads it, and only what a
/// doorbell has announced.
pub trait WorkRing {
    /// Its size: all that firmware was given, because it wraps after the last byte.
    fn bytes(&self) -> usize;

    /// The bytes from `offset` on, as far as they are contiguous. None past the end.
    fn contiguous(&mut self, offset: usize) -> &mut [u8];

    /// The `N` bytes from `offset` on, if they are contiguous.
    #[inline]
    fn chunk<const N: usize>(&mut self, offset: usize) -> Option<&mut [u8; N]> {
        self.contiguous(offset).first_chunk_mut()
    }
}

/// The ring of a completion queue. It must be zero when firmware gets it.
pub trait CqRing {
    /// A reference to one CQE.
    type Cqe<'a>: Cqe
    where
        Self: 'a;

    /// The CQE at `index`, or `None` past the end.
    fn get(&self, index: usize) -> Option<Self::Cqe<'_>>;

    /// Keeps later reads of memory that the adapter writes behind earlier ones, as `dma_rmb()`.
    fn read_barrier();
}

/// The four little-endian 64-bit words of a CQE. Each is accessed whole, and as volatile or atomic.
pub trait Cqe: Copy {
    /// Reads a word.
    fn read(self, word: usize) -> u64;

    /// Writes a word of a CQE that firmware has finished with.
    fn write(self, word: usize, value: u64);
}

/// Stores a field of a WQE.
#[inline]
pub(crate) fn put<const N: usize>(wqe: &mut [u8], offset: usize, bytes: [u8; N]) {
    if let Some(field) = wqe.get_mut(offset..).and_then(<[u8]>::first_chunk_mut) {
        *field = bytes;
    }
}

/// Loads a field of a WQE.
#[inline]
pub(crate) fn get<const N: usize>(wqe: &[u8], offset: usize) -> [u8; N] {
    wqe.get(offset..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .unwrap_or([0; N])
}

/// Two 32-bit fields as the word that holds them.
#[inline]
pub(crate) const fn pair(low: u32, high: u32) -> u64 {
    low as u64 | ((high as u64) << 32)
}

/// The upper field of a word.
#[inline]
pub(crate) const fn high(word: u64) -> u32 {
    (word >> 32) as u32
}
