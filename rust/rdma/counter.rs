// SPDX-License-Identifier: GPL-2.0

//! A port's counters, which `rdma statistic` and `hw_counters` in sysfs show.

use crate::{Device, Driver};
use core::{marker::PhantomData, mem};
use kernel::prelude::*;

/// An entry of [`Driver::COUNTERS`].
///
/// # Examples
///
/// ```
/// # use rdma::Counter;
/// struct MyDevice([u64; 3]);
///
/// const DROPS: Counter<MyDevice> = Counter {
///     name: c"drops",
///     read: |device, port_num| device.0.get(port_num as usize).copied().unwrap_or(0),
/// };
/// ```
pub struct Counter<T> {
    /// A file name that no other counter has.
    pub name: &'static CStr,
    /// Gives the count of a port. It may sleep.
    pub read: fn(&T, u32) -> u64,
}

/// A driver with more does not compile.
const MAX_COUNTERS: usize = 64;

struct Names<T>(PhantomData<T>);

impl<T: Driver> Names<T> {
    const ALL: &'static [raw::rdma_stat_desc; MAX_COUNTERS] = &{
        // SAFETY: Zeros are null pointers and no flags.
        let mut all: [raw::rdma_stat_desc; MAX_COUNTERS] = unsafe { mem::zeroed() };
        let mut index = 0;
        while index < T::COUNTERS.len() {
            all[index].name = kernel::str::as_char_ptr_in_const_context(T::COUNTERS[index].name);
            index += 1;
        }
        all
    };
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if !T::COUNTERS.is_empty() {
        ops.alloc_hw_port_stats = Some(allocate::<T>);
        ops.get_hw_stats = Some(read::<T>);
    }
}

extern "C" fn allocate<T: Driver>(_: *mut raw::ib_device, _port: u32) -> *mut raw::rdma_hw_stats {
    let count = T::COUNTERS.len() as c_int;
    // SAFETY: That many names are set, and the core reads them only while the device is registered.
    unsafe { raw::rdma_alloc_hw_stats_struct(Names::<T>::ALL.as_ptr(), count, 0) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `get_hw_stats`.
unsafe extern "C" fn read<T: Driver>(
    device: *mut raw::ib_device,
    counts: *mut raw::rdma_hw_stats,
    port: u32,
    _index: c_int,
) -> c_int {
    // SAFETY: The core passes its device, and a structure from `allocate`.
    let (device, values) = unsafe { (Device::<T>::from_raw(device), &raw mut (*counts).value) };
    for (index, counter) in T::COUNTERS.iter().enumerate() {
        let value = (counter.read)(device, port);
        // SAFETY: It has a value for each counter, and the core holds its lock or is its only user.
        unsafe { values.cast::<u64>().add(index).write(value) };
    }
    T::COUNTERS.len() as c_int
}
