// SPDX-License-Identifier: GPL-2.0

//! An older kernel's `kernel` crate, with what the module uses of the newest one's.
//!
//! `Kbuild.include` finds what is lacking. Each part covers only the module's uses, and goes with
//! the last series that needs it.

#[cfg(lacks_barriers)]
mod barrier;
#[cfg(lacks_relaxed_mmio)]
pub mod io;
#[cfg(lacks_spinlock_irq)]
mod spinlock_irq;

pub use kernel::*;

/// The kernel's bindings.
#[cfg(lacks_irqreturn)]
pub mod bindings {
    pub use kernel::bindings::*;

    /// The results of an interrupt handler.
    pub mod irqreturn {
        pub use kernel::bindings::irqreturn_IRQ_HANDLED as IRQ_HANDLED;
    }
}

/// Modules.
#[cfg(lacks_owner_module)]
pub mod module {
    use kernel::{bindings, types::Opaque, ModuleMetadata, ThisModule};

    #[allow(improper_ctypes)] // Only its address is used.
    extern "C" {
        static __this_module: Opaque<bindings::module>;
    }

    /// The module `M`. That can only be this one, since each module has its own copy of this crate.
    pub const fn this_module<M: ModuleMetadata>() -> &'static ThisModule {
        // SAFETY: The linker gives every module its `struct module` under that name.
        const THIS: ThisModule = unsafe { ThisModule::from_ptr(__this_module.get()) };
        &THIS
    }
}

/// The kernel's prelude.
pub mod prelude {
    pub use kernel::prelude::*;

    #[cfg(lacks_owner_module)]
    pub use compat_macros::vtable;

    #[cfg(lacks_network_errnos)]
    macro_rules! errnos {
        ($($name:ident)*) => {$(
            #[allow(missing_docs)]
            // SAFETY: An `Error` is only a negative errno, and has its size or this would not compile.
            pub const $name: Error = unsafe { core::mem::transmute(-(kernel::bindings::$name as i32)) };
        )*};
    }

    #[cfg(lacks_network_errnos)]
    errnos!(EADDRNOTAVAIL EAFNOSUPPORT ECONNABORTED ECONNREFUSED ECONNRESET EISCONN EOPNOTSUPP ESHUTDOWN);

    /// The later name of `dma_handle`.
    #[cfg(lacks_dma_address)]
    pub trait HasDmaAddress {
        /// The device's address of the memory.
        fn dma_address(&self) -> kernel::dma::DmaAddress;
    }

    #[cfg(lacks_dma_address)]
    impl<T: kernel::ptr::KnownSize + ?Sized> HasDmaAddress for kernel::dma::Coherent<T> {
        #[inline]
        fn dma_address(&self) -> kernel::dma::DmaAddress {
            self.dma_handle()
        }
    }
}

/// Synchronisation.
pub mod sync {
    pub use kernel::sync::*;

    #[cfg(lacks_spinlock_irq)]
    pub use crate::{
        global_lock_with_irq as global_lock, new_spinlock_irq,
        spinlock_irq::{SpinLockIrq, SpinLockIrqBackend},
    };

    /// Memory barriers.
    #[cfg(lacks_barriers)]
    pub mod barrier {
        pub use crate::barrier::*;
    }

    /// RCU.
    #[cfg(lacks_synchronize_rcu)]
    pub mod rcu {
        pub use kernel::sync::rcu::*;

        /// Waits for a grace period. It sleeps.
        pub fn synchronize_rcu() {
            // SAFETY: It has no requirement but that the caller may sleep.
            unsafe { kernel::bindings::synchronize_rcu() }
        }
    }
}
