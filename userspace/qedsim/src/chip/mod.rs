// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parts of the chip that all protocols share.

pub(crate) mod interrupts;
pub(crate) mod management;
pub(crate) mod pci;
pub(crate) mod registers;
pub(crate) mod slow_path;
