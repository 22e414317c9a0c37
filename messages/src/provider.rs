// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the libibverbs provider.

catalogue! {
    "Provider", 200..=299;
}
