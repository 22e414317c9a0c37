// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Limits of the firmware interface, on which the driver and the provider must agree.

use core::{iter::successors, ops::Range};

/// Scatter/gather entries in one work request of any kind.
pub const MAX_SGES: u32 = 4;

/// Bytes of inline data in one work request, on the [`Protocol`](crate::Protocol) that has more.
pub const MAX_INLINE: u32 = 256;

/// Ring elements of the largest send WQE of either protocol.
pub const MAX_SEND_ELEMENTS: u32 = 18;

/// Bytes in one message.
pub const MAX_MESSAGE: u32 = 1 << 31;

/// Outstanding requests of one work queue. Firmware counts them in 16 bits.
pub const MAX_DEPTH: u32 = 32767;

/// The size of the pages in a ring's page list, whatever the host's page size.
pub const RING_PAGE_BYTES: usize = 4096;

/// Pages of one ring. qed counts them in 16 bits.
pub const MAX_RING_PAGES: usize = 65535;

/// The largest `cqe`, on a host with pages of `page_bytes`: its ring, with the spare entry and
/// rounded up to a page, is within [`MAX_RING_PAGES`].
#[inline]
pub const fn max_cqe(page_bytes: usize) -> u32 {
    let bytes = (MAX_RING_PAGES * RING_PAGE_BYTES) & !page_bytes.wrapping_sub(1);
    (bytes / crate::CQE_BYTES).saturating_sub(1) as u32
}

/// Groups the numbers of a ring's `pages` by the host's pages, of `page_bytes`, that hold them.
pub fn ring_blocks(pages: usize, page_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let step = (page_bytes / RING_PAGE_BYTES).max(1);
    let block = move |start: usize| start..start.saturating_add(step).min(pages);
    successors(Some(block(0)), move |last| Some(block(last.end))).take_while(|it| !it.is_empty())
}
