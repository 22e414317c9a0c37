// SPDX-License-Identifier: GPL-2.0

//! Leaving out a kind of object.

use crate::{mmap, mr, mw, srq, ucontext, wr::ReceiveList, xrcd, Caller, Device, Driver, Udata};
use kernel::{dma::DmaAddress, prelude::*};

/// Stands for an object that a [`Driver`] does not have. Creating one fails with `EOPNOTSUPP`.
pub enum Unsupported {}

impl<T: Driver> ucontext::Operations<T> for Unsupported {
    fn create(_: &Device<T>, _: mmap::Table<'_, T>, _: Udata<'_>) -> Result<Self> {
        Err(EOPNOTSUPP)
    }
}

impl mmap::Mapping for Unsupported {
    fn memory(&self) -> mmap::Memory<'_> {
        match *self {}
    }
}

impl<T: Driver> xrcd::Operations<T> for Unsupported {
    fn create(_: &Device<T>) -> Result<Self> {
        Err(EOPNOTSUPP)
    }
}

impl<T: Driver> mr::Operations<T> for Unsupported {
    fn create(_: &Device<T>, _: &T::Pd, _: mr::Kind) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    fn key(&self) -> u32 {
        match *self {}
    }

    fn set_page(&self, _: usize, _: DmaAddress) -> Result {
        match *self {}
    }

    fn prepare_to_drop(&mut self) -> Result {
        match *self {}
    }
}

impl<T: Driver> mw::Operations<T> for Unsupported {
    fn create(_: &Device<T>, _: &T::Pd) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    fn key(&self) -> u32 {
        match *self {}
    }

    fn prepare_to_drop(&mut self) -> Result {
        match *self {}
    }
}

impl<T: Driver> srq::Operations<T> for Unsupported {
    fn create(_: &Device<T>, _: srq::Init<'_, T>, _: Option<Caller<'_, T>>) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    fn capacity(&self) -> srq::Capacity {
        match *self {}
    }

    fn number(&self) -> u32 {
        match *self {}
    }

    fn arm(&self, _: u32) -> Result {
        match *self {}
    }

    fn limit(&self) -> u32 {
        match *self {}
    }

    fn post(&self, _: &mut ReceiveList<'_>) -> Result {
        match *self {}
    }
}
