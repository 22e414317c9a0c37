// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Registration with libibverbs, and the devices that it then offers.

use crate::object::{Blank, Object};
use crate::{context, error, Provider, Result};

type Device = Object<sys::verbs_device, ()>;

/// Registers the provider. Without memory for that, the devices are left to other providers.
///
/// # Safety
///
/// It must run while the library is being loaded, since libibverbs' list of providers has no lock.
pub unsafe extern "C" fn register<P: Provider>() {
    crate::log::REFUSED.get_or_init(|| P::refused);
    if let Ok(operations) = operations::<P>() {
        // SAFETY: libibverbs keeps the pointer, and all that it leads to is leaked or static.
        unsafe { sys::verbs_register_driver(operations) }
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

    let operations = Blank::<sys::verbs_device_ops, ()>::new()?.finish(());
    // SAFETY: The object is new, and nobody else has it yet.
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

/// Leaves an adapter in iWARP mode to another provider.
unsafe extern "C" fn matches(device: *mut sys::verbs_sysfs_dev) -> bool {
    // SAFETY: The verbs contract.
    unsafe { !(*device).match_.is_null() && (*device).node_type == sys::IBV_NODE_CA }
}

extern "C" fn allocate(_: *mut sys::verbs_sysfs_dev) -> *mut sys::verbs_device {
    error::pointer(|| Ok(Blank::<sys::verbs_device, ()>::new()?.finish(())))
}

unsafe extern "C" fn free(device: *mut sys::verbs_device) {
    // SAFETY: libibverbs gives back what `allocate` returned.
    unsafe { Device::release(device) }
}
