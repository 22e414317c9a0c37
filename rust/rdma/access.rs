// SPDX-License-Identifier: GPL-2.0

//! Access rights of regions, windows and QPs.

use kernel::ffi::c_int;

kernel::impl_flags!(
    /// A set of [`Permission`]s. As a number it is `enum ib_access_flags`, other bits included.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rdma::{Access, Permission};
    /// let access: Access = Permission::LocalWrite | Permission::RemoteRead;
    /// ```
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Access(u32);

    /// Something that may be done to memory, besides reading it locally.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rdma::{Access, Permission};
    /// fn peer_may_write(access: Access) -> bool {
    ///     access.contains(Permission::RemoteWrite)
    /// }
    /// ```
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Permission {
        /// The adapter may write it for local requests.
        LocalWrite = raw::IB_ACCESS_LOCAL_WRITE,
        /// The peer may write it.
        RemoteWrite = raw::IB_ACCESS_REMOTE_WRITE,
        /// The peer may read it.
        RemoteRead = raw::IB_ACCESS_REMOTE_READ,
        /// The peer may operate on it atomically.
        RemoteAtomic = raw::IB_ACCESS_REMOTE_ATOMIC,
        /// Windows may be bound to it.
        BindWindows = raw::IB_ACCESS_MW_BIND,
        /// Its addresses start at zero.
        ZeroBased = raw::IB_ZERO_BASED,
    }
);

impl Access {
    /// Whether memory must be pinned for writing to have these rights.
    pub fn is_writable(self) -> bool {
        use Permission::*;
        self.contains_any(LocalWrite | RemoteWrite | RemoteAtomic | BindWindows)
    }

    #[inline]
    pub(crate) fn from_raw(flags: c_int) -> Self {
        Self(flags as u32)
    }

    pub(crate) fn to_raw(self) -> c_int {
        self.0 as c_int
    }
}
