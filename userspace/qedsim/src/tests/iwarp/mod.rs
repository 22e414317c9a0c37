// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tests of iWARP: between adapters, and against a peer that sends what it is told to.

mod bad_peers;
mod closing;
mod connecting;
pub mod node;
mod queues;
pub mod stranger;
mod transfers;
