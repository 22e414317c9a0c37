// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the emulated adapter.

catalogue! {
    "qedsim", 300..=399;
}
