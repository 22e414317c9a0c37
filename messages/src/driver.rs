// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the kernel module.

catalogue! {
    "Driver", 1..=199;
}
