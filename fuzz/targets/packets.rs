// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The emulator's packet parsers. The body is beside the emulator's tests, whose driver it uses.

#![no_main]

use libfuzzer_sys::{arbitrary::Unstructured, fuzz_target};

fuzz_target!(|bytes: &[u8]| qedsim::fuzz::packets(Unstructured::new(bytes)).unwrap());
