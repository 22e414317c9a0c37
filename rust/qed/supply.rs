// SPDX-License-Identifier: GPL-2.0

//! Numbers for which qed logs every refusal, without a rate limit. Any program could flood the log
//! that way, so qed is asked for one too many only once.

use crate::ops;
use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

struct Count {
    taken: u32,
    /// How many were taken when qed ran out. It does not publish all of its limits.
    limit: u32,
}

/// The numbers of one kind.
#[pin_data]
pub(crate) struct Supply {
    #[pin]
    count: Mutex<Count>,
}

impl Supply {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            count <- new_mutex!(Count { taken: 0, limit: u32::MAX }),
        })
    }

    /// Runs an operation of qed's that takes a number, unless there is known to be none.
    pub(crate) fn take(&self, operation: impl FnOnce() -> c_int) -> Result {
        let mut count = self.count.lock();
        if count.taken >= count.limit {
            return Err(ENOMEM);
        }
        let status = operation();
        if status == 0 {
            count.taken = count.taken.saturating_add(1);
        } else if status == EINVAL.to_errno() {
            count.limit = count.taken;
        }
        ops::allocated(status)
    }

    /// Runs an operation that gives a number back if it succeeds.
    pub(crate) fn give_back(&self, operation: impl FnOnce() -> Result) -> Result {
        let mut count = self.count.lock();
        operation().inspect(|()| count.taken = count.taken.saturating_sub(1))
    }
}

/// Those of an adapter.
#[pin_data]
pub(crate) struct Supplies {
    #[pin]
    pub(crate) pds: Supply,
    #[pin]
    pub(crate) xrcds: Supply,
    #[pin]
    srqs: Supply,
    #[pin]
    xrc_srqs: Supply,
}

impl Supplies {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            pds <- Supply::new(),
            xrcds <- Supply::new(),
            srqs <- Supply::new(),
            xrc_srqs <- Supply::new(),
        })
    }

    pub(crate) fn srqs(&self, is_xrc: bool) -> &Supply {
        match is_xrc {
            true => &self.xrc_srqs,
            false => &self.srqs,
        }
    }
}
