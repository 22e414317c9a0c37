// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The emulator's TCP, MPA, DDP and RDMAP parsers. The body is beside its tests, whose driver it uses.

#![no_main]

use libfuzzer_sys::{arbitrary::Unstructured, fuzz_target};

fuzz_target!(|bytes: &[u8]| qedsim::fuzz::streams(Unstructured::new(bytes)).unwrap());
