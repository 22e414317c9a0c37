// SPDX-License-Identifier: GPL-2.0

//! Network interfaces.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

use kernel::types::Opaque;

/// An Ethernet address, in wire order.
pub type MacAddress = [u8; 6];

/// Runs `action` under RTNL, the lock of all network configuration. It sleeps.
pub fn with_rtnl<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: Any task may take the lock.
    unsafe { raw::rtnl_lock() };
    let result = action();
    // SAFETY: This task has taken it, and safe code cannot have released it.
    unsafe { raw::rtnl_unlock() };
    result
}

/// An Ethernet interface, which need not be registered yet.
///
/// # Invariants
///
/// The wrapped `net_device` is valid, and has a six-byte address.
#[repr(transparent)]
pub struct Device(Opaque<raw::net_device>);

impl Device {
    /// Borrows a C `net_device`.
    ///
    /// # Safety
    ///
    /// `ptr` must point to an Ethernet `net_device` that stays valid for `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(ptr: *mut raw::net_device) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the invariant.
        unsafe { &*ptr.cast() }
    }

    /// The loopback interface of the first network namespace.
    pub fn loopback() -> &'static Self {
        // SAFETY: It is made at boot with an Ethernet address, and never removed.
        unsafe { Self::from_raw(raw::qedr_rs_loopback()) }
    }

    /// The C `net_device`.
    #[inline]
    pub fn as_raw(&self) -> *mut raw::net_device {
        self.0.get()
    }

    /// The largest payload of a frame, in bytes.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The `net_device` is valid by the type invariant.
        unsafe { raw::qedr_rs_netdev_mtu(self.as_raw()) }
    }

    /// The interface's address. One that is being changed may be read half old and half new.
    pub fn address(&self) -> MacAddress {
        let mut address = MacAddress::default();
        // SAFETY: By the type invariant the interface has a six-byte address, as `address` has.
        unsafe { raw::qedr_rs_netdev_address(self.as_raw(), address.as_mut_ptr()) };
        address
    }

    /// The interface's name, padded with zeros.
    pub fn name(&self) -> [u8; raw::IFNAMSIZ as usize] {
        let mut name = [0; raw::IFNAMSIZ as usize];
        // SAFETY: The `net_device` is valid by the type invariant, and `name` has room for any.
        unsafe { raw::qedr_rs_netdev_name(self.as_raw(), name.as_mut_ptr()) };
        name
    }

    /// Whether the interface is up and has a carrier.
    pub fn is_up(&self) -> bool {
        // SAFETY: The `net_device` is valid by the type invariant.
        unsafe { raw::qedr_rs_netdev_is_up(self.as_raw()) }
    }
}

// SAFETY: The methods only read fields that the networking core itself reads without a lock.
unsafe impl Sync for Device {}
