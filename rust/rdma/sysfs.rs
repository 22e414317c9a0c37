// SPDX-License-Identifier: GPL-2.0

//! The files that rdma-core's tools expect of every device: `fw_ver`, `hw_rev` and `hca_type`.

use crate::{Device, Driver};
use core::{marker::PhantomData, mem, ptr};
use kernel::{fmt::Arguments, prelude::*};

type Show =
    unsafe extern "C" fn(*mut raw::device, *mut raw::device_attribute, *mut c_char) -> isize;

const fn attribute(name: &'static CStr, show: Show) -> raw::device_attribute {
    // SAFETY: Zeros are null pointers and absent callbacks.
    let mut attribute: raw::device_attribute = unsafe { mem::zeroed() };
    attribute.attr.name = kernel::str::as_char_ptr_in_const_context(name);
    attribute.attr.mode = 0o444;
    attribute.__bindgen_anon_1.show = Some(show);
    attribute
}

struct Files<T>(PhantomData<T>);

impl<T: Driver> Files<T> {
    const REVISION: &'static raw::device_attribute = &attribute(c"hw_rev", Self::revision);
    const MODEL: &'static raw::device_attribute = &attribute(c"hca_type", Self::model);
    const LIST: &'static [*const raw::attribute; 3] =
        &[&Self::REVISION.attr, &Self::MODEL.attr, ptr::null()];
    const GROUP: &'static raw::attribute_group = &{
        // SAFETY: Zeros are null pointers and absent callbacks.
        let mut group: raw::attribute_group = unsafe { mem::zeroed() };
        group.__bindgen_anon_2.attrs_const = Self::LIST.as_ptr();
        group
    };

    /// # Safety
    ///
    /// Only sysfs may call this, for a device of `T`.
    unsafe extern "C" fn revision(
        device: *mut raw::device,
        _: *mut raw::device_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: Unregistering removes the file first, and sysfs passes its page.
        unsafe {
            let device = Device::<T>::from_raw(raw::qedr_rs_ib_device_from_dev(device));
            emit(page, fmt!("{:#x}", device.registered_attributes().hw_ver))
        }
    }

    /// # Safety
    ///
    /// Only sysfs may call this, for a device of `T`.
    unsafe extern "C" fn model(
        device: *mut raw::device,
        _: *mut raw::device_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: Unregistering removes the file first, and sysfs passes its page.
        unsafe {
            let device = Device::<T>::from_raw(raw::qedr_rs_ib_device_from_dev(device));
            emit(page, fmt!("{}", device.model()))
        }
    }

    /// # Safety
    ///
    /// Only the core may call this, as `T`'s `get_dev_fw_str`.
    unsafe extern "C" fn firmware(device: *mut raw::ib_device, text: *mut c_char) {
        // SAFETY: The core passes its device.
        let version = unsafe { Device::<T>::from_raw(device) }.firmware_version();
        let size = raw::IB_FW_VERSION_NAME_MAX as usize;
        let format = c"%pA".as_char_ptr();
        // SAFETY: The core passes a buffer of `size` bytes, and `%pA` takes a pointer to `Arguments`.
        unsafe { raw::scnprintf(text, size, format, ptr::from_ref(&fmt!("{version}"))) };
    }
}

/// # Safety
///
/// `page` must be the buffer of a sysfs `show`.
pub(crate) unsafe fn emit(page: *mut c_char, line: Arguments<'_>) -> isize {
    // SAFETY: By the safety requirement, and `%pA` takes a pointer to `Arguments`.
    unsafe { raw::sysfs_emit(page, c"%pA\n".as_char_ptr(), ptr::from_ref(&line)) as isize }
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.device_group = Files::<T>::GROUP;
    ops.get_dev_fw_str = Some(Files::<T>::firmware);
}
