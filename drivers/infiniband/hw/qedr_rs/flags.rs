// SPDX-License-Identifier: GPL-2.0

//! The module parameters that turn on what has not been tried on hardware.

use kernel_ext::module_flag;

module_flag!(
    "qedr_rs",
    large_pages,
    "Describe huge pages to firmware as such (untested on hardware)"
);

module_flag!(
    "qedr_rs",
    memory_windows,
    "Offer type 2 memory windows (untested on hardware)"
);
