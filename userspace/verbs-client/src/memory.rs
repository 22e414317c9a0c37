// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Registered memory, and windows on it.

use crate::{made, offered, Context};
use std::{
    io, ptr, slice,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

pub(crate) const REMOTE_ACCESS: u32 = sys::IBV_ACCESS_REMOTE_READ | sys::IBV_ACCESS_REMOTE_WRITE;

/// Bytes as a work request names them. The adapter checks that the key covers them.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Span {
    pub address: u64,
    pub length: u32,
    pub key: u32,
}

impl Span {
    pub(crate) fn sge(self) -> sys::ibv_sge {
        sys::ibv_sge {
            addr: self.address,
            length: self.length,
            lkey: self.key,
        }
    }
}

/// Zeroed memory that both ends of a connection can read and write.
///
/// # Invariants
///
/// `mapping` is `skipped + length` bytes that this value has mapped. `raw` is null or a region
/// within those that are not skipped.
pub struct Region {
    pub(crate) raw: *mut sys::ibv_mr,
    mapping: *mut libc::c_void,
    skipped: usize,
    length: usize,
    _context: Context,
}

impl Region {
    /// One of ordinary pages.
    pub fn new(context: &Context, length: usize) -> io::Result<Self> {
        Self::map(context, 0, length, 0, REMOTE_ACCESS)
    }

    /// One that no peer may reach.
    pub fn local(context: &Context, length: usize) -> io::Result<Self> {
        Self::map(context, 0, length, 0, 0)
    }

    /// One that windows can be bound to.
    pub fn for_windows(context: &Context, length: usize) -> io::Result<Self> {
        Self::map(
            context,
            0,
            length,
            0,
            REMOTE_ACCESS | sys::IBV_ACCESS_MW_BIND,
        )
    }

    /// Two huge pages of 2 MiB, but for the first `skipped` bytes.
    pub fn huge(context: &Context, skipped: u16) -> io::Result<Self> {
        let (skipped, flags) = (skipped.into(), libc::MAP_HUGETLB | libc::MAP_HUGE_2MB);
        Self::map(context, skipped, (4 << 20) - skipped, flags, REMOTE_ACCESS)
    }

    fn map(
        context: &Context,
        skipped: usize,
        length: usize,
        flags: i32,
        access: u32,
    ) -> io::Result<Self> {
        let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: The kernel chooses a free place.
        let mapping =
            unsafe { libc::mmap(ptr::null_mut(), skipped + length, protection, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // INVARIANT: Both are new.
        let mut region = Self {
            raw: ptr::null_mut(),
            mapping,
            skipped,
            length,
            _context: context.clone(),
        };
        let access = (access | sys::IBV_ACCESS_LOCAL_WRITE) as i32;
        let start = mapping.wrapping_byte_add(skipped);
        // SAFETY: The domain is live, and Rust sees these bytes only as atomics.
        region.raw = made(unsafe { sys::ibv_reg_mr(context.pd(), start, length, access) })?;
        Ok(region)
    }

    /// Registers it anew, for only the first `length` of its bytes. It keeps its key.
    pub fn shorten(&mut self, length: usize) -> io::Result<()> {
        let start = self.mapping.wrapping_byte_add(self.skipped);
        let (change, length) = (
            sys::IBV_REREG_MR_CHANGE_TRANSLATION as i32,
            length.min(self.length),
        );
        // SAFETY: The region is live, and covers no more than before.
        match unsafe { sys::ibv_rereg_mr(self.raw, change, ptr::null_mut(), start, length, 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: They are mapped by the type invariant.
        unsafe { slice::from_raw_parts(self.mapping.byte_add(self.skipped).cast(), self.length) }
    }

    /// A part of it, which may lie past its end. qedr's local and remote keys are the same.
    pub fn span(&self, offset: usize, length: u32) -> Span {
        Span {
            address: self.bytes().as_ptr().addr().wrapping_add(offset) as u64,
            length,
            // SAFETY: The region is live.
            key: unsafe { (*self.raw).lkey },
        }
    }

    /// Sets each byte from its offset.
    pub fn fill(&self, value: impl Fn(usize) -> u8) {
        for (offset, byte) in self.bytes().iter().enumerate() {
            byte.store(value(offset), Relaxed);
        }
    }

    /// The bytes from `offset` on.
    pub fn read(&self, offset: usize) -> impl Iterator<Item = u8> + '_ {
        self.bytes()
            .iter()
            .skip(offset)
            .map(|byte| byte.load(Relaxed))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. The kernel keeps the pages of a region that stays.
        unsafe {
            if !self.raw.is_null() {
                sys::ibv_dereg_mr(self.raw);
            }
            libc::munmap(self.mapping, self.skipped + self.length);
        }
    }
}

/// A memory window of type 2.
///
/// # Invariants
///
/// `raw` is a live window that this value owns.
pub struct Window {
    pub(crate) raw: *mut sys::ibv_mw,
    context: Context,
}

impl Window {
    /// Creates an unbound one.
    pub fn new(context: &Context) -> io::Result<Self> {
        let allocate = offered(context.operations().alloc_mw)?;
        // INVARIANT: It is new.
        Ok(Self {
            // SAFETY: The domain is live.
            raw: made(unsafe { allocate(context.pd(), sys::IBV_MW_TYPE_2) })?,
            context: context.clone(),
        })
    }

    /// One of the keys that it can be bound under.
    pub fn key(&self, variant: u8) -> u32 {
        // SAFETY: By the type invariant.
        (unsafe { (*self.raw).rkey } & !0xff) | u32::from(variant)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if let Some(free) = self.context.operations().dealloc_mw {
            // SAFETY: By the type invariant.
            unsafe { free(self.raw) };
        }
    }
}
