// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Registration with libibverbs, and the devices that it then offers.

use crate::object::{Object, UninitObject};
use crate::{context, error, release, Provider, Result};

type Device = Object<sys::verbs_device, ()>;

/// Registers the provider. Without memory for that, the devices are left to other providers.
///
/// # Safety
///
/// It must run while the library is being loaded, since libibverbs' list of providers has no lock.
pub unsafe extern "C" fn register<P: Provider>() {
    crate::log::set_logger(P::refused);
    if let Ok(operations) = operations::<P>() {
        // SAFETY: The caller promises that the library is being loaded, so nothing else changes the
        // list. libibverbs keeps the pointer, and `operations` has leaked all that it leads to.
        unsafe { release::register(operations) }
    }
}

fn operations<P: Provider>() -> Result<*const sys::verbs_device_ops> {
    let (vendor, devices) = P::PCI_IDS;
    let entry = |kind: u32| sys::verbs_match_ent {
        kind: kind as u8,
        ..Default::default()
    };
    let mut by_driver = entry(sys::VERBS_MATCH_DRIVER_ID);
    by_driver.u.driver_id = P::DRIVER_ID.into();
    let mut table = Vec::new();
    table.try_reserve_exact(devices.len() + 2)?;
    let by_id = devices.iter().map(|&device| sys::verbs_match_ent {
        vendor,
        device,
        ..entry(sys::VERBS_MATCH_PCI)
    });
    let sentinel = entry(sys::VERBS_MATCH_SENTINEL);
    for row in [by_driver].into_iter().chain(by_id).chain([sentinel]) {
        error::push_reserved(&mut table, row)?;
    }

    let operations = UninitObject::<sys::verbs_device_ops, ()>::new()?.finish(());
    // SAFETY: `finish` has returned an aligned allocation for the table, which is never released
    // and which nobody else has yet.
    unsafe {
        *operations = sys::verbs_device_ops {
            name: P::NAME.as_ptr(),
            match_min_abi_version: P::ABI_VERSION,
            match_max_abi_version: P::ABI_VERSION,
            match_table: table.leak().as_ptr(),
            match_device: Some(matches),
            alloc_device: Some(allocate),
            uninit_device: Some(free),
            alloc_context: Some(context::open::<P>),
            ..Default::default()
        };
    }
    Ok(operations)
}

unsafe extern "C" fn matches(device: *mut sys::verbs_sysfs_dev) -> bool {
    // SAFETY: libibverbs passes an entry of its own device list, which it keeps valid during the
    // call.
    unsafe { !(*device).match_.is_null() }
}

extern "C" fn allocate(_: *mut sys::verbs_sysfs_dev) -> *mut sys::verbs_device {
    error::pointer(|| Ok(UninitObject::<sys::verbs_device, ()>::new()?.finish(())))
}

unsafe extern "C" fn free(device: *mut sys::verbs_device) {
    // SAFETY: libibverbs passes what `allocate` returned, once, after the last reference to the
    // device has gone.
    unsafe { Device::release(device) }
}
