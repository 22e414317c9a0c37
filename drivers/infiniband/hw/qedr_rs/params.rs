// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

use kernel_ext::module_param;

module_param!(
    "qedr_rs",
    overrun_cqe: u32 = hsi::DEFAULT_OVERRUN_CQE,
    "Completions that a kernel client's CQ with IGNORE_OVERRUN can hold"
);

module_param!(
    "qedr_rs",
    large_pages: bool = false,
    "Describe huge pages to firmware as such (untested on hardware)"
);

module_param!(
    "qedr_rs",
    memory_windows: bool = false,
    "Offer type 2 memory windows (untested on hardware)"
);
