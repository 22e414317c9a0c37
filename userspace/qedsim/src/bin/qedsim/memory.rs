// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Guest memory, which the client shares as files. This is the only `unsafe` code in qedsim.
//!
//! The guest changes this memory at any time, so no reference to it is ever made: bytes are copied
//! through raw pointers, and words are accessed atomically.

use qedsim::{Memory, Unmapped};
use rustix::mm::{mmap, munmap, MapFlags, ProtFlags};
use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::MetadataExt,
    ptr,
    rc::Rc,
    sync::atomic::{fence, AtomicU16, AtomicU32, AtomicU64, AtomicU8, Ordering::*},
};

/// A whole file, mapped. Behind an IOMMU the client offers it page by page, far more often than a
/// process may map.
///
/// # Invariants
///
/// `base` is valid for reads and writes of `size` bytes until the drop.
struct Mapping {
    base: *mut u8,
    size: usize,
}

impl Mapping {
    fn new(file: &File, size: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel picks the address, so the mapping replaces nothing.
        let base = unsafe { mmap(ptr::null_mut(), size, access, MapFlags::SHARED, file, 0) }?;
        Ok(Self {
            base: base.cast(),
            size,
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant this is our mapping, and each `Window` into it keeps it alive.
        let _ = unsafe { munmap(self.base.cast(), self.size) };
    }
}

/// A range of bus addresses.
///
/// # Invariants
///
/// `bytes` lies within `mapping`.
#[derive(Clone)]
struct Window {
    mapping: Rc<Mapping>,
    bytes: Range<usize>,
    readable: bool,
    writable: bool,
}

#[derive(Default)]
pub struct GuestMemory {
    /// By device and inode.
    files: RefCell<BTreeMap<(u64, u64), Rc<Mapping>>>,
    /// By first bus address. They do not overlap.
    windows: RefCell<BTreeMap<u64, Window>>,
}

impl GuestMemory {
    /// Shows `bytes` of `file` at `address`, to be read and to be written.
    pub fn map(
        &self,
        address: u64,
        file: &File,
        bytes: Range<u64>,
        access: [bool; 2],
    ) -> io::Result<()> {
        let about = file.metadata()?;
        let (mut files, identity) = (self.files.borrow_mut(), (about.dev(), about.ino()));
        let mapping = match files
            .get(&identity)
            .filter(|known| known.size as u64 == about.len())
        {
            Some(known) => known.clone(),
            None => Rc::new(Mapping::new(file, about.len() as usize)?),
        };
        if bytes.is_empty() || bytes.end > mapping.size as u64 {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let end = address
            .checked_add(bytes.end - bytes.start)
            .ok_or(io::ErrorKind::InvalidInput)?;
        files.insert(identity, mapping.clone());
        self.unmap(address..end);
        let ([readable, writable], bytes) = (access, bytes.start as usize..bytes.end as usize);
        self.windows.borrow_mut().insert(
            address,
            Window {
                mapping,
                bytes,
                readable,
                writable,
            },
        );
        Ok(())
    }

    pub fn unmap(&self, addresses: Range<u64>) {
        let mut windows = self.windows.borrow_mut();
        let overlaps = |(&start, window): (&u64, &Window)| {
            (start + window.bytes.len() as u64 > addresses.start).then(|| (start, window.clone()))
        };
        let hit: Vec<_> = windows
            .range(..addresses.end)
            .rev()
            .map_while(overlaps)
            .collect();
        for (start, window) in hit {
            let Range { start: first, end } = window.bytes;
            windows.remove(&start);
            if addresses.end - start < window.bytes.len() as u64 {
                let bytes = first + (addresses.end - start) as usize..end;
                windows.insert(
                    addresses.end,
                    Window {
                        bytes,
                        ..window.clone()
                    },
                );
            }
            if start < addresses.start {
                let bytes = first..first + (addresses.start - start) as usize;
                windows.insert(start, Window { bytes, ..window });
            }
        }
    }

    /// How much the adapter can reach. Behind an IOMMU, that is what the guest has mapped for it.
    pub fn mapped_bytes(&self) -> usize {
        let windows = self.windows.borrow();
        windows.values().map(|window| window.bytes.len()).sum()
    }

    /// Calls `visit` for each contiguous part of an access, with a pointer that is valid for that
    /// part during the call.
    fn walk(
        &self,
        address: u64,
        size: usize,
        allowed: fn(&Window) -> bool,
        mut visit: impl FnMut(*mut u8, Range<usize>),
    ) -> Result<(), Unmapped> {
        let windows = self.windows.borrow();
        let mut done = 0;
        while done < size {
            let address = address.checked_add(done as u64).ok_or(Unmapped)?;
            let (start, window) = windows.range(..=address).next_back().ok_or(Unmapped)?;
            let offset = (address - start) as usize;
            if offset >= window.bytes.len() || !allowed(window) {
                return Err(Unmapped);
            }
            let end = size.min(done + (window.bytes.len() - offset));
            visit(
                window
                    .mapping
                    .base
                    .wrapping_add(window.bytes.start + offset),
                done..end,
            );
            done = end;
        }
        Ok(())
    }
}

/// Moves `$data` as one word if it is an aligned one, with `$word`, and otherwise runs `$bytes`.
macro_rules! by_size {
    ($guest:ident, $data:ident, $word:ident, $bytes:expr) => {
        match ($data.len(), $guest.addr() % $data.len()) {
            (1, 0) => $word!(AtomicU8, u8),
            (2, 0) => $word!(AtomicU16, u16),
            (4, 0) => $word!(AtomicU32, u32),
            (8, 0) => $word!(AtomicU64, u64),
            _ => $bytes,
        }
    };
}

impl Memory for GuestMemory {
    fn read(&self, address: u64, data: &mut [u8]) -> Result<(), Unmapped> {
        let size = data.len();
        let copy = |guest: *mut u8, part: Range<usize>| {
            let data = &mut data[part];
            macro_rules! load {
                ($atomic:ty, $plain:ty) => {
                    data.copy_from_slice(
                        &<$atomic>::from_ptr(guest.cast())
                            .load(Relaxed)
                            .to_ne_bytes(),
                    )
                };
            }
            // SAFETY: `walk` gives a pointer that is valid for the part, `by_size` checks its
            // alignment, and `data` is not in guest memory, to which there are no references.
            unsafe {
                by_size!(
                    guest,
                    data,
                    load,
                    guest.copy_to_nonoverlapping(data.as_mut_ptr(), data.len())
                )
            }
        };
        let result = self.walk(address, size, |window| window.readable, copy);
        fence(Acquire);
        result
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<(), Unmapped> {
        let copy = |guest: *mut u8, part: Range<usize>| {
            let data = &data[part];
            macro_rules! store {
                ($atomic:ty, $plain:ty) => {
                    <$atomic>::from_ptr(guest.cast()).store(
                        <$plain>::from_ne_bytes(std::array::from_fn(|i| data[i])),
                        Relaxed,
                    )
                };
            }
            // SAFETY: As in `read`.
            unsafe {
                by_size!(
                    guest,
                    data,
                    store,
                    guest.copy_from_nonoverlapping(data.as_ptr(), data.len())
                )
            }
        };
        fence(Release);
        self.walk(address, data.len(), |window| window.writable, copy)
    }

    fn update(&self, address: u64, change: &dyn Fn(u64) -> u64) -> Result<u64, Unmapped> {
        let mut old = Err(Unmapped);
        let swap = |guest: *mut u8, part: Range<usize>| {
            if part.len() == 8 && guest.addr() % 8 == 0 {
                // SAFETY: `walk` gives a pointer that is valid for these 8 bytes, and it is aligned.
                let word = unsafe { AtomicU64::from_ptr(guest.cast()) };
                old = word
                    .fetch_update(SeqCst, SeqCst, |it| Some(change(it)))
                    .or(Err(Unmapped));
            }
        };
        self.walk(
            address,
            8,
            |window| window.readable && window.writable,
            swap,
        )?;
        old
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fs::{memfd_create, MemfdFlags};
    use std::os::unix::fs::FileExt;

    const SIZE: u64 = 256;

    /// The model says for each bus address which byte of the file it is, and if it may be written.
    #[test]
    fn accesses_agree_with_a_model_of_each_byte() {
        let file = File::from(memfd_create("guest", MemfdFlags::CLOEXEC).unwrap());
        let contents: Vec<u8> = (0..=255).collect();
        file.write_all_at(&contents, 0).unwrap();
        let (memory, mut model) = (GuestMemory::default(), [None; 2 * SIZE as usize]);
        let mut random = fastrand::Rng::with_seed(1);
        assert!(memory.map(0, &file, 1..SIZE + 1, [true; 2]).is_err());

        for _ in 0..20_000 {
            let (address, size) = (random.u64(..SIZE), random.u64(1..32));
            let cells = &mut model[address as usize..][..size as usize];
            match random.u8(..8) {
                0 | 1 => {
                    let (offset, writable) = (random.u64(..SIZE - size), random.bool());
                    memory
                        .map(address, &file, offset..offset + size, [true, writable])
                        .unwrap();
                    cells
                        .iter_mut()
                        .zip(offset..)
                        .for_each(|(cell, at)| *cell = Some((at as u8, writable)));
                }
                2 => {
                    memory.unmap(address..address + size);
                    cells.fill(None);
                }
                _ => {
                    let mut data = vec![0; size as usize];
                    let expected: Option<Vec<_>> =
                        cells.iter().map(|cell| Some(cell.as_ref()?.0)).collect();
                    assert_eq!(
                        memory.read(address, &mut data).ok().map(|()| data.clone()),
                        expected
                    );
                    let writable = cells.iter().all(|cell| cell.is_some_and(|it| it.1));
                    if expected.is_some() {
                        assert_eq!(memory.write(address, &data).is_ok(), writable);
                    }
                }
            }
            assert_eq!(memory.mapped_bytes(), model.iter().flatten().count());
        }
    }
}
