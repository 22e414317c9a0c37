// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rings and doorbells, as `hsi` wants them.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hsi::abi::DRIVER_ID;
use ibverbs::{barrier, Buffer, Domain, Errno, Register, Result, SharedBuffer};

/// What a ring is for. A parent domain's allocator gets it as the lower half of `resource_type`.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Qp = 1,
    Cq = 2,
    Srq = 3,
}

pub(crate) fn allocate(domain: &Domain, bytes: usize, resource: Resource) -> Result<Buffer> {
    Buffer::new(
        domain,
        bytes,
        (u64::from(DRIVER_ID) << 32) | resource as u64,
    )
}

/// Logs that the kernel has not created an `object` whose rings have that many `bytes`.
#[cold]
pub(crate) fn log_refusal(object: &str, bytes: u64, error: &Errno) {
    match ibverbs::lockable_bytes().filter(|_| *error == Errno::NO_MEMORY) {
        Some(limit) => log!(
            KERNEL_REFUSED,
            "the kernel refused {object} that pins {bytes} bytes ({error}); the process may pin {limit} in all"
        ),
        None => log!(KERNEL_REFUSED, "the kernel refused {object} ({error})"),
    }
}

/// The ring of a work queue.
pub(crate) struct WorkRing(pub(crate) Buffer);

impl hsi::WorkRing for WorkRing {
    #[inline]
    fn bytes(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn contiguous(&mut self, offset: usize) -> &mut [u8] {
        self.0.get_mut(offset..).unwrap_or_default()
    }

    #[inline]
    fn chunk<const N: usize>(&mut self, offset: usize) -> Option<&mut [u8; N]> {
        let offset = offset as u32 as usize;
        self.0.get_mut(offset..offset + N)?.first_chunk_mut()
    }
}

/// The ring of a CQ.
pub(crate) struct CqRing(pub(crate) SharedBuffer);

impl hsi::CqRing for CqRing {
    type Cqe<'a> = Cqe<'a>;

    #[inline]
    fn get(&self, index: usize) -> Option<Cqe<'_>> {
        self.0.entries().get(index).map(Cqe)
    }

    #[inline]
    fn read_barrier() {
        barrier::from_device();
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cqe<'a>(&'a [AtomicU64; 4]);

impl hsi::Cqe for Cqe<'_> {
    #[inline]
    fn read(self, word: usize) -> u64 {
        self.0
            .get(word)
            .map_or(0, |word| u64::from_le(word.load(Relaxed)))
    }

    fn write(self, word: usize, value: u64) {
        self.0
            .get(word)
            .inspect(|word| word.store(value.to_le(), Relaxed));
    }
}

/// The buffers of a request, in `hsi`'s terms.
#[inline]
pub(crate) fn sges(sges: &[ibverbs::Sge]) -> impl ExactSizeIterator<Item = hsi::Sge> + '_ {
    sges.iter()
        .map(|&ibverbs::Sge { addr, length, lkey }| hsi::Sge { addr, length, lkey })
}

/// The error for a request with so many `sges` that `hsi` has not taken.
#[cold]
pub(crate) fn refusal(error: hsi::PostError, sges: &[ibverbs::Sge]) -> Errno {
    use hsi::limits::{MAX_MESSAGE, MAX_SGES};

    if error == hsi::PostError::Full {
        return Errno::NO_MEMORY;
    }
    if sges.len() > MAX_SGES as usize {
        log!(
            BEYOND_LIMITS,
            "a request has at most {MAX_SGES} SGEs, not {}",
            sges.len()
        );
    } else {
        let bytes: u64 = sges.iter().map(|sge| u64::from(sge.length)).sum();
        log!(
            BEYOND_LIMITS,
            "a message has at most {MAX_MESSAGE} bytes, not {bytes}"
        );
    }
    Errno::INVALID
}

/// A doorbell register, and the record from which the kernel repeats it if the adapter drops it.
pub(crate) struct Doorbell<T> {
    pub(crate) register: Register<T>,
    pub(crate) record: Register<T>,
}

macro_rules! doorbells {
    ($($type:ty),*) => {$(
        impl Doorbell<$type> {
            /// The window is write-combining. The first fence keeps the doorbell behind the ring,
            /// and the second sends it before another thread can take the lock and ring a later one.
            #[inline]
            pub(crate) fn ring(&self, value: $type) {
                barrier::flush_writes();
                self.record.write(value);
                self.register.write(value);
                barrier::flush_writes();
            }
        }
    )*};
}

doorbells!(u32, u64);
