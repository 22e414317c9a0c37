// SPDX-License-Identifier: GPL-2.0

//! Leaving out a kind of object.

use crate::{ah, iw, mmap, mw, srq, ucontext, xrcd, Driver};
use kernel::prelude::*;

/// Stands for an object that a [`Driver`] does not have. The core gets no callbacks for it.
///
/// # Examples
///
/// ```
/// # use rdma::{Driver, Unsupported};
/// // Such a driver says `type Srq = Unsupported;`.
/// fn without_srqs<T: Driver<Srq = Unsupported>>() {}
/// ```
pub enum Unsupported {}

#[vtable]
impl<T: Driver> ucontext::Operations<T> for Unsupported {
    type OwnerModule = T::OwnerModule;
}

impl mmap::Mapping for Unsupported {
    fn memory(&self) -> mmap::Memory<'_> {
        match *self {}
    }
}

#[vtable]
impl<T: Driver> xrcd::Operations<T> for Unsupported {
    type OwnerModule = T::OwnerModule;
}

#[vtable]
impl<T: Driver> ah::Operations<T> for Unsupported {
    type OwnerModule = T::OwnerModule;
}

#[vtable]
impl<T: Driver> iw::Operations<T> for Unsupported {
    type OwnerModule = T::OwnerModule;
}

#[vtable]
impl<T: Driver> mw::Operations<T> for Unsupported {
    type OwnerModule = T::OwnerModule;

    fn rkey(&self) -> u32 {
        match *self {}
    }
}

#[vtable]
impl<T: Driver> srq::Operations<T> for Unsupported {
    type OwnerModule = T::OwnerModule;

    fn capacity(&self) -> srq::Capacity {
        match *self {}
    }
}
