// SPDX-License-Identifier: GPL-2.0

//! Rate limiting of messages.
//!
//! C header: [`include/linux/ratelimit.h`](srctree/include/linux/ratelimit.h)

/// Whether the module may print another limited message now.
///
/// All callers share one budget. The kernel logs how many messages it suppressed.
pub fn ratelimit() -> bool {
    // SAFETY: The helper has no preconditions, and may be called in any context.
    unsafe { raw::qedr_rs_ratelimit() }
}
