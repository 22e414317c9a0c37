// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Getting and giving back whole pages.

use core::ffi::c_int;
use core::ptr::{null_mut, NonNull};
use core::sync::atomic::{
    AtomicPtr, AtomicUsize,
    Ordering::{AcqRel, Relaxed},
};

use crate::domain::{CustomMemory, Domain};
use crate::error::check;
use crate::{Errno, Result};

/// The size of the host's pages.
pub fn page_bytes() -> usize {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    if KNOWN.load(Relaxed) == 0 {
        // SAFETY: `sysconf` takes no pointer, and POSIX makes it thread-safe.
        let bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
        KNOWN.store(bytes as usize, Relaxed);
    }
    KNOWN.load(Relaxed)
}

/// How many pages are mapped at once for small rings, which then need no `mmap` of their own.
const POOL_PAGES: usize = 64;

/// What is left of those: address space that has never been touched, and so costs no memory.
///
/// # Invariants
///
/// It is null, or the start of anonymous pages that it alone owns, plus their number. That is less
/// than [`POOL_PAGES`].
static POOL: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// Whole pages, from `mmap` or from the program's allocator.
///
/// # Invariants
///
/// `start` is page-aligned, and `bytes` from it can be written until the drop.
pub(super) struct Pages {
    start: NonNull<u8>,
    bytes: usize,
    /// Whether a child process is kept from inheriting them.
    dontfork: bool,
    custom: Option<CustomMemory>,
}

// SAFETY: The pages belong to no thread, and by the verbs contract the program's allocator may be
// called from any.
unsafe impl Send for Pages {}
// SAFETY: The methods that take `&self` only read fields that never change while it is shared. They
// do not touch the pages.
unsafe impl Sync for Pages {}

impl Pages {
    pub(super) fn map(
        bytes: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> Result<Self> {
        // SAFETY: No caller passes `MAP_FIXED`, so the kernel picks a range that nothing else in
        // the process uses.
        let start = unsafe { libc::mmap(null_mut(), bytes, protection, flags, file, offset) };
        let start = NonNull::new(start.cast())
            .filter(|_| start != libc::MAP_FAILED)
            .ok_or_else(Errno::last)?;
        Ok(Self {
            start,
            bytes,
            dontfork: false,
            custom: None,
        })
    }

    /// Zeroed pages.
    pub(super) fn anonymous(bytes: usize) -> Result<Self> {
        Self::map(
            bytes,
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        )
    }

    /// Zeroed pages that the adapter can share. `resource` is for the domain's allocator.
    pub(super) fn for_ring(domain: &Domain, bytes: usize, resource: u64) -> Result<Self> {
        let mut pages = match domain.allocate(bytes, resource)? {
            Some(custom) => Self {
                start: custom.start(),
                bytes,
                dontfork: false,
                custom: Some(custom),
            },
            None => Self::from_pool(bytes).map_or_else(|| Self::anonymous(bytes), Ok)?,
        };
        // SAFETY: By the type invariant the range is mapped and belongs to `pages`, whose drop
        // undoes this. Without it, a copy on write after a fork would part the ring from the
        // adapter.
        check(unsafe { sys::ibv_dontfork_range(pages.start.as_ptr().cast(), bytes) })?;
        pages.dontfork = true;
        Ok(pages)
    }

    /// Cuts a small ring from the pool. One that is too short is replaced.
    fn from_pool(bytes: usize) -> Option<Self> {
        let page = page_bytes();
        let whole = page.checked_mul(POOL_PAGES)?;
        if !(1..=whole / 4).contains(&bytes) || bytes.checked_rem(page)? != 0 {
            return None;
        }
        let mut pool = Self::swap_pool(null_mut())
            .filter(|pool| pool.bytes >= bytes)
            .or_else(|| Self::anonymous(whole).ok())?;
        let left = pool.bytes.wrapping_sub(bytes);
        if left != 0 {
            let count = left.checked_div(page)?;
            pool.bytes = bytes;
            Self::swap_pool(pool.start.as_ptr().wrapping_add(bytes | count));
        }
        Some(pool)
    }

    /// Puts `new`, which must keep the invariant of [`POOL`], in its place.
    fn swap_pool(new: *mut u8) -> Option<Self> {
        let old = POOL.swap(new, AcqRel);
        let count = old.addr() % POOL_PAGES;
        Some(Self {
            start: NonNull::new(old.wrapping_sub(count))?,
            bytes: count.wrapping_mul(page_bytes()),
            dontfork: false,
            custom: None,
        })
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let start = self.start.as_ptr().cast();
        // SAFETY: By the type invariant the range belongs to `self`, and without `custom` it came
        // from `mmap`. `Buffer`, `SharedBuffer` and `Register` each keep `self` alive, so no
        // pointer into it is left.
        unsafe {
            if self.dontfork {
                sys::ibv_dofork_range(start, self.bytes);
            }
            if self.custom.is_none() {
                libc::munmap(start, self.bytes);
            }
        }
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    #[test]
    fn rings_from_the_pool_are_zeroed_and_apart() {
        let take = |turn: usize| {
            let pages = Pages::from_pool((turn % 16 + 1) * page_bytes()).unwrap();
            // SAFETY: By the invariant of `Pages` the range belongs to `pages`, and `from_pool`
            // maps it readable.
            let bytes =
                unsafe { core::slice::from_raw_parts_mut(pages.start.as_ptr(), pages.bytes) };
            assert_eq!(bytes.len(), (turn % 16 + 1) * page_bytes());
            assert!(bytes.iter().all(|&byte| byte == 0));
            bytes.fill(1);
            pages
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..100).map(take).step_by(3).collect::<Vec<_>>());
            }
        });
        assert!(Pages::from_pool(17 * page_bytes()).is_none());
    }
}
