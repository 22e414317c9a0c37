// SPDX-License-Identifier: GPL-2.0

//! Relaxed writes to one register.

use core::marker::PhantomData;
use kernel::bindings;

pub use kernel::io::poll;

/// Accesses without barriers.
pub struct RelaxedMmioBackend;

/// A way to access registers of type `V`.
pub trait IoCapable<V> {
    /// # Safety
    ///
    /// `address` must be that of a mapped and aligned register.
    #[doc(hidden)]
    unsafe fn write(address: usize, value: V);
}

macro_rules! capable {
    ($($type:ty: $write:ident),*) => {$(
        impl IoCapable<$type> for RelaxedMmioBackend {
            #[inline]
            unsafe fn write(address: usize, value: $type) {
                // SAFETY: By the safety requirement.
                unsafe { bindings::$write(value, address as *mut _) }
            }
        }
    )*};
}

capable!(u32: writel_relaxed, u64: writeq_relaxed);

/// The address of a register.
pub struct MmioRaw(usize);

impl MmioRaw {
    /// The register at `address`.
    #[inline]
    pub fn new(address: usize) -> Self {
        Self(address)
    }
}

/// A register.
///
/// # Invariants
///
/// The address is mapped, and aligned for a `V`.
pub struct Mmio<V>(usize, PhantomData<V>);

impl<V> Mmio<V> {
    /// # Safety
    ///
    /// `raw` must meet the type invariant for as long as the result is used.
    #[inline]
    pub unsafe fn from_raw(raw: MmioRaw) -> Self {
        Self(raw.0, PhantomData)
    }

    /// The register, for access without barriers.
    #[inline]
    pub fn relaxed(self) -> impl Io<V>
    where
        RelaxedMmioBackend: IoCapable<V>,
    {
        Relaxed(self)
    }
}

struct Relaxed<V>(Mmio<V>);

/// A register that can be written.
pub trait Io<V> {
    /// Writes it.
    fn write_val(self, value: V);
}

impl<V> Io<V> for Relaxed<V>
where
    RelaxedMmioBackend: IoCapable<V>,
{
    #[inline]
    fn write_val(self, value: V) {
        // SAFETY: By the invariant of `Mmio`.
        unsafe { RelaxedMmioBackend::write(self.0 .0, value) }
    }
}
