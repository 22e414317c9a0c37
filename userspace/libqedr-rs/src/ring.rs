// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rings and doorbells, as `hsi` wants them.

use hsi::CqRing;
use ibverbs::{barrier, Buffer, Domain, Errno, Register, Result};

/// What a ring is for. A parent domain's allocator gets it as the lower half of `resource_type`.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Qp = 1,
    Cq = 2,
    Srq = 3,
}

pub(crate) fn allocate<const N: usize>(
    domain: &Domain,
    bytes: usize,
    resource: Resource,
) -> Result<Buffer<N>> {
    Buffer::new(
        domain,
        bytes,
        (u64::from(ibverbs::DRIVER_QEDR) << 32) | resource as u64,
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

/// The ring of a CQ.
pub(crate) struct Ring(pub(crate) Buffer<4>);

impl CqRing for Ring {
    #[inline(always)]
    fn entries(&self) -> usize {
        self.0.entries()
    }

    #[inline(always)]
    fn read(&self, index: usize, word: usize) -> u64 {
        self.0.read(index, word)
    }

    fn write(&self, index: usize, entry: [u64; 4]) {
        self.0.write(index, [entry]);
    }

    #[inline(always)]
    fn read_barrier(&self) {
        barrier::from_device();
    }

    #[inline(always)]
    fn read_valid<const WORDS: usize>(&self, index: usize) -> [u64; WORDS] {
        self.0.acquire(index)
    }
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
            #[inline(always)]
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
