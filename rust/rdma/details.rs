// SPDX-License-Identifier: GPL-2.0

//! The driver's own fields of an object, which `rdma resource show -dd` lists.
//!
//! C header: [`include/rdma/restrack.h`](srctree/include/rdma/restrack.h)

use crate::{object::Object, Device};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
};

/// A list of named numbers. Any user can read it, so it must hold no key and no address.
///
/// # Invariants
///
/// `message` is a netlink message that only this value appends to. `table` is null, or the nest
/// that is open in it.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::Details;
/// fn describe(details: &mut Details, ring_bytes: u32) -> Result {
///     details.number(c"ring_bytes", ring_bytes)
/// }
/// ```
pub struct Details {
    message: *mut raw::sk_buff,
    table: *mut raw::nlattr,
}

type Put = unsafe extern "C" fn(*mut raw::sk_buff, *const c_char, u32) -> c_int;

impl Details {
    /// Adds a field that is shown in decimal. Pass on the error: the core then sends what it has,
    /// and asks again.
    pub fn number(&mut self, name: &CStr, value: u32) -> Result {
        self.put(raw::rdma_nl_put_driver_u32, name, value)
    }

    /// As [`Self::number`], in hexadecimal.
    pub fn hex(&mut self, name: &CStr, value: u32) -> Result {
        self.put(raw::rdma_nl_put_driver_u32_hex, name, value)
    }

    fn put(&mut self, put: Put, name: &CStr, value: u32) -> Result {
        if self.table.is_null() {
            let kind = raw::RDMA_NLDEV_ATTR_DRIVER as c_int;
            // SAFETY: The message is ours by the type invariant.
            self.table = unsafe { raw::qedr_rs_nla_nest_start(self.message, kind) };
        }
        if self.table.is_null() {
            return Err(EMSGSIZE);
        }
        // SAFETY: As above. Both functions copy the name.
        to_result(unsafe { put(self.message, name.as_char_ptr(), value) })
    }
}

/// The body of a `fill_res_*_entry` callback. After an error the core takes back the whole entry.
///
/// # Safety
///
/// `message` and `header` must be the arguments of that callback, for an `Object<H, D>` of `device`.
/// The object's destroy callback must call [`Object::unlist`] with the device's lock, or free it.
pub(crate) unsafe fn fill<T, H, D>(
    message: *mut raw::sk_buff,
    (device, header): (&Device<T>, *mut H),
    describe: impl FnOnce(&D, &mut Details) -> Result,
) -> c_int {
    // INVARIANT: The core lends us the message.
    let mut details = Details {
        message,
        table: core::ptr::null_mut(),
    };
    let fill = |data: &D| {
        from_result(|| {
            describe(data, &mut details)?;
            if !details.table.is_null() {
                // SAFETY: The nest is open by the type invariant.
                unsafe { raw::qedr_rs_nla_nest_end(details.message, details.table) };
            }
            Ok(0)
        })
    };
    // SAFETY: The core reads the object itself around this callback, so nobody frees it meanwhile.
    // The rest is the safety requirement.
    unsafe { Object::<H, D>::if_listed(header, device.details_lock(), fill) }
}
