// SPDX-License-Identifier: GPL-2.0

//! Printing the messages of the catalogue.

use kernel::fmt;

/// Makes a message's id fit for the kernel's formatting.
pub(crate) struct Show(pub(crate) messages::Id);

impl fmt::Display for Show {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        core::fmt::Display::fmt(&self.0, f)
    }
}

/// Prints a message about a device: `say!(dev_err, device, ID, "text", ...)`.
macro_rules! say {
    ($level:ident, $device:expr, $id:ident, $($text:tt)+) => {
        ::kernel::$level!(
            $device,
            "qedr_rs: {}: {}\n",
            $crate::log::Show(::messages::driver::$id),
            ::kernel::prelude::fmt!($($text)+)
        )
    };
}

/// Prints a warning that a program or firmware could provoke at will, and so is rate-limited.
macro_rules! complain {
    ($($message:tt)+) => {
        if ::kernel_ext::print::ratelimit() {
            say!(dev_warn, $($message)+);
        }
    };
}
