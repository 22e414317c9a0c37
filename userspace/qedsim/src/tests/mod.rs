// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tests of the whole adapter, through a small driver, with fake memory, clock and wire.

mod chip;
mod completions;
mod errors;
mod ethernet;
mod faults;
pub mod fuzz;
mod iwarp;
mod keys;
mod pushes;
mod random;
mod rig;
mod shared_queues;
mod transfers;
mod verbs;
mod violations;
