// SPDX-License-Identifier: GPL-2.0

//! Numbers for which qed logs every refusal, without a rate limit. Any program could flood the log
//! that way, so qed is asked for one too many only once.

use crate::ops;
use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

struct Count {
    /// Those that are taken, or being taken or given back.
    taken: u32,
    /// The lowest and the highest that qed has given out.
    seen: (u16, u16),
    /// Once qed has run out, `seen` spans all that it has. It does not publish all of its limits.
    has_run_out: bool,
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
            count <- new_mutex!(Count {
                taken: 0,
                seen: (u16::MAX, 0),
                has_run_out: false,
            }),
        })
    }

    /// Runs an operation of qed's that takes a number, unless there is known to be none. It gives
    /// the status and the number.
    pub(crate) fn take(&self, operation: impl FnOnce() -> (c_int, u16)) -> Result<u16> {
        let mut count = self.count.lock();
        if count.has_run_out && count.taken > count.seen.1.saturating_sub(count.seen.0).into() {
            return Err(ENOMEM);
        }
        count.taken = count.taken.saturating_add(1);
        drop(count);

        let (status, number) = operation();
        let mut count = self.count.lock();
        if status == 0 {
            count.seen = (count.seen.0.min(number), count.seen.1.max(number));
        } else {
            count.taken = count.taken.saturating_sub(1);
            count.has_run_out |= status == EINVAL.to_errno();
        }
        ops::allocated(status).map(|()| number)
    }

    /// Notes that qed has a number back.
    pub(crate) fn give_back(&self) {
        let mut count = self.count.lock();
        count.taken = count.taken.saturating_sub(1);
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
    pub(crate) cqs: Supply,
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
            cqs <- Supply::new(),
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
