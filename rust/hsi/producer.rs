// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Appending WQEs to a work ring.
//!
//! An encoder always gets one contiguous buffer that the largest WQE fits in, and so never tests for
//! the ring's end. Mostly that buffer is the ring itself. Near an end, it is a bounce buffer.

use crate::ring::{get, put};
use crate::{WorkRing, ELEMENT_BYTES};

/// Why a request was refused. The queue is as it was before that request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostError {
    /// The queue has no room until completions are polled: `ENOMEM`.
    Full,
    /// The request is beyond the adapter's [`limits`](crate::limits): `EINVAL`.
    Invalid,
}

/// What the caller keeps of a posted WQE, beside its `wr_id`, until the request is retired.
#[derive(Clone, Copy, Debug, Default)]
pub struct WqeInfo {
    /// Its offset in the ring.
    pub(crate) start: u32,
    /// For a send, the WQE's control field.
    pub(crate) control: u32,
    /// For a send, its completion's `byte_len`.
    pub(crate) length: u32,
    /// For a send, a number that changes after each signaled one. So a poll need not look at each of a
    /// run of unsignaled requests.
    pub(crate) signaled_before: u32,
}

/// The writing end of a ring whose WQEs have up to `MAX` bytes.
#[derive(Debug)]
pub(crate) struct Producer<R, const MAX: usize> {
    ring: R,
    /// The offset of the next WQE. It may be the ring's end, which stands for its start.
    pub(crate) head: usize,
    /// The ring is known to be free from `head` up to here.
    free_until: usize,
    bounce: [u8; MAX],
}

impl<R: WorkRing, const MAX: usize> Producer<R, MAX> {
    pub(crate) fn new(ring: R) -> Self {
        Self {
            ring,
            head: 0,
            free_until: 0,
            bounce: [0; MAX],
        }
    }

    /// Has `encode` write a WQE of `size` bytes, and no more. Gives its offset, and what `encode` did.
    ///
    /// `oldest` gives the oldest WQE that is still in use. It is asked only when room runs short.
    #[inline(always)]
    pub(crate) fn append<T>(
        &mut self,
        size: usize,
        oldest: impl FnOnce() -> Option<WqeInfo>,
        encode: impl FnOnce(&mut [u8; MAX]) -> Result<T, PostError>,
    ) -> Result<(u32, T), PostError> {
        if self.head.wrapping_add(size) > self.free_until {
            self.find_room(size, oldest().map(|wqe| wqe.start))?;
        }
        let start = self.head;
        let encoded = encode(self.ring.chunk(start).unwrap_or(&mut self.bounce))?;
        self.head = self.head.wrapping_add(size);
        if self.ring.chunk::<MAX>(start).is_none() {
            self.copy_in(start, size);
        }
        Ok((start as u32, encoded))
    }

    #[cold]
    #[inline(never)]
    fn find_room(&mut self, size: usize, tail: Option<u32>) -> Result<(), PostError> {
        let end = self.ring.bytes();
        if self.head >= end {
            self.head = 0;
        }
        // The free bytes are those up to `until`, and `more` at the ring's start.
        let (until, more) = match tail.map(|tail| tail as usize) {
            None => (end, self.head),
            Some(tail) if tail < self.head => (end, tail),
            Some(tail) => (tail, 0),
        };
        self.free_until = until;
        let free = until.wrapping_sub(self.head).wrapping_add(more);
        (size <= free).then_some(()).ok_or(PostError::Full)
    }

    /// Copies the WQE in the bounce buffer to `start`, and wraps the head if it has passed the end.
    #[cold]
    #[inline(never)]
    fn copy_in(&mut self, start: usize, size: usize) {
        let wqe = self.bounce.get(..size).unwrap_or_default();
        for (offset, element) in
            offsets(start, self.ring.bytes()).zip(wqe.chunks_exact(ELEMENT_BYTES))
        {
            put(
                self.ring.contiguous(offset),
                0,
                get::<ELEMENT_BYTES>(element, 0),
            );
        }
        if let Some(head) = self.head.checked_sub(self.ring.bytes()) {
            self.rewind(head);
        }
    }

    /// The WQE at `start`, followed by bytes that mean nothing. `size` finds its size in its first
    /// element.
    #[inline]
    pub(crate) fn read(&mut self, start: usize, size: impl FnOnce(&[u8]) -> usize) -> &[u8; MAX] {
        if self.ring.chunk::<MAX>(start).is_none() {
            let size = size(self.element(start));
            self.copy_out(start, size);
            return &self.bounce;
        }
        self.ring.chunk(start).unwrap_or(&mut self.bounce)
    }

    #[cold]
    fn copy_out(&mut self, start: usize, size: usize) {
        let wqe = self.bounce.get_mut(..size).unwrap_or_default();
        for (offset, element) in
            offsets(start, self.ring.bytes()).zip(wqe.chunks_exact_mut(ELEMENT_BYTES))
        {
            put(
                element,
                0,
                get::<ELEMENT_BYTES>(self.ring.contiguous(offset), 0),
            );
        }
    }

    /// The bytes of the ring from the element at `offset` on.
    pub(crate) fn element(&mut self, offset: usize) -> &mut [u8] {
        let offset = if offset < self.ring.bytes() {
            offset
        } else {
            0
        };
        self.ring.contiguous(offset)
    }

    /// The offset of the WQE of `size` bytes that ends at the head.
    pub(crate) fn last(&self, size: usize) -> usize {
        let lap = if self.head < size {
            self.ring.bytes()
        } else {
            0
        };
        self.head.wrapping_add(lap).wrapping_sub(size)
    }

    /// Goes on from `head`.
    pub(crate) fn rewind(&mut self, head: usize) {
        (self.head, self.free_until) = (head, 0);
    }
}

/// The offsets of the elements from `start` on, round a ring of `bytes`.
#[inline]
fn offsets(start: usize, bytes: usize) -> impl Iterator<Item = usize> {
    let mut next = start;
    core::iter::repeat_with(move || {
        let offset = if next < bytes { next } else { 0 };
        next = offset.wrapping_add(ELEMENT_BYTES);
        offset
    })
}
