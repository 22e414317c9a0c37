// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The size of a CQ that ignores overruns.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hsi::{CqShape, Reservations, CQE_BYTES, DEFAULT_OVERRUN_CQE};
use ibverbs::{page_bytes, Errno, Result};

/// The environment variable that says how many entries such a CQ can promise.
const SETTING: &CStr = c"QEDR_OVERRUN_CQE";

/// What such a CQ promises by default however little memory may be locked.
const LEAST_DEFAULT: u32 = 2048;

/// The bytes of all such rings in this process.
static PINNED: AtomicU64 = AtomicU64::new(0);

/// The variable's name, for a message.
pub(crate) fn setting_name() -> &'static str {
    SETTING.to_str().unwrap_or_default()
}

/// Counts a ring in [`PINNED`] until it is dropped.
pub(crate) struct Pinned(u64);

impl Drop for Pinned {
    fn drop(&mut self) {
        PINNED.fetch_sub(self.0, Relaxed);
    }
}

/// A ring cannot grow, and counts against the limit on locked memory. So these rings share half of
/// that limit, and each new one takes half of what is left of that.
fn default_entries() -> u32 {
    ibverbs::lockable_bytes().map_or(DEFAULT_OVERRUN_CQE, |limit| {
        let bytes = (limit / 2).saturating_sub(PINNED.load(Relaxed)) / 2;
        (bytes / CQE_BYTES as u64).clamp(LEAST_DEFAULT.into(), DEFAULT_OVERRUN_CQE.into()) as u32
    })
}

/// The real ring of a CQ that is asked for `cqe` entries, and its accounts.
pub(crate) fn plan(cqe: u32) -> Result<(CqShape, Reservations, Pinned)> {
    let (name, limit) = (setting_name(), hsi::max_overrun_cqe(page_bytes()));
    let setting = ibverbs::variable(SETTING, |text| {
        let entries = text.parse().ok().filter(|&entries| entries <= limit);
        entries.ok_or_else(|| {
            log!(
                BAD_OVERRUN_SETTING,
                "{name} must be a decimal number up to {limit}, not '{text}'"
            );
            Errno::INVALID
        })
    });
    let entries = setting.unwrap_or_else(|| Ok(default_entries()))?.max(cqe);
    let (shape, reservations) = Reservations::plan(entries, page_bytes()).ok_or_else(|| {
        log!(
            BAD_OVERRUN_SETTING,
            "a CQ that ignores overruns has at most {limit} entries, not {cqe}"
        );
        Errno::INVALID
    })?;
    let bytes = shape.ring_bytes() as u64;
    PINNED.fetch_add(bytes, Relaxed);
    Ok((shape, reservations, Pinned(bytes)))
}
