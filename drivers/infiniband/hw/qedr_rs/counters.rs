// SPDX-License-Identifier: GPL-2.0

//! What has gone wrong on an adapter since the driver took it.

use crate::device::Qedr;
use kernel::sync::atomic::{Atomic, Relaxed};
use rdma::Counter;

pub(crate) struct Count(Atomic<u64>);

impl Count {
    /// Adds one, and gives the sum.
    pub(crate) fn raise(&self) -> u64 {
        self.0.fetch_add(1, Relaxed).wrapping_add(1)
    }
}

macro_rules! counters {
    ($($name:ident)*) => {
        pub(crate) struct Counters {
            $(pub(crate) $name: Count,)*
        }

        impl Counters {
            pub(crate) fn new() -> Self {
                Self { $($name: Count(Atomic::new(0)),)* }
            }
        }

        pub(crate) const ALL: &[Counter<Qedr>] = &[
            $(Counter {
                name: kernel::c_str!(stringify!($name)),
                read: |device| device.events.counters.$name.0.load(Relaxed),
            },)*
            Counter {
                name: c"command_failures",
                read: |device| device.function.failed_commands(),
            },
        ];
    };
}

counters! {
    cq_overruns cq_failures qp_failures stale_events stale_completions abandoned_objects
    bad_datagrams
}
