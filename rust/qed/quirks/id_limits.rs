// SPDX-License-Identifier: GPL-2.0

//! qed logs every failure to allocate an id, without a rate limit.
//!
//! Any program could flood the log that way. qed does not publish all of its limits either, so each
//! is learnt from the first failure, and from then on a request beyond it does not reach qed.

use crate::quirks::id_alloc_result;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, Mutex,
    },
};

/// One of qed's bitmaps of ids.
#[derive(Clone, Copy)]
pub(crate) enum IdMap {
    Pd,
    Xrcd,
    Cq,
    Srq,
    XrcSrq,
}

#[derive(Clone, Copy)]
struct Usage {
    /// How many ids are allocated, or being allocated or freed.
    used: u32,
    /// The lowest and the highest id that qed has returned.
    min: u16,
    max: u16,
    /// Whether qed has ever run out. If so, `min..=max` are all the ids that it has.
    limit_known: bool,
}

/// How full each [`IdMap`] of an adapter is.
#[pin_data]
pub(crate) struct IdLimits {
    #[pin]
    maps: Mutex<[Usage; IdMap::XrcSrq as usize + 1]>,
    /// Their limit is published.
    iwarp_qps: Atomic<u32>,
}

impl IdLimits {
    pub(crate) fn new() -> impl PinInit<Self> {
        let unused = Usage {
            used: 0,
            min: u16::MAX,
            max: 0,
            limit_known: false,
        };
        pin_init!(Self {
            maps <- new_mutex!([unused; IdMap::XrcSrq as usize + 1]),
            iwarp_qps: Atomic::new(0),
        })
    }

    /// Runs an `operation` that allocates from `map`, or fails with `ENOMEM` if that is known to be
    /// full. The operation returns qed's status and the id.
    pub(crate) fn alloc(
        &self,
        map: IdMap,
        operation: impl FnOnce() -> (c_int, u16),
    ) -> Result<u16> {
        {
            let usage = &mut self.maps.lock()[map as usize];
            if usage.limit_known && usage.used > usage.max.saturating_sub(usage.min).into() {
                return Err(ENOMEM);
            }
            usage.used = usage.used.saturating_add(1);
        }

        // Not under the lock, since it may wait for firmware.
        let (status, id) = operation();

        let usage = &mut self.maps.lock()[map as usize];
        if status == 0 {
            usage.min = usage.min.min(id);
            usage.max = usage.max.max(id);
        } else {
            usage.used = usage.used.saturating_sub(1);
            usage.limit_known |= status == EINVAL.to_errno();
        }
        id_alloc_result(status).map(|()| id)
    }

    /// Runs an `operation` that creates an iWARP QP, or fails with `ENOMEM` if there are `max_qp`.
    pub(crate) fn alloc_iwarp_qp<T>(
        &self,
        max_qp: u32,
        operation: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let result = match self.iwarp_qps.fetch_add(1, Relaxed) < max_qp {
            true => operation(),
            false => Err(ENOMEM),
        };
        result.inspect_err(|_| self.iwarp_qp_freed())
    }

    pub(crate) fn iwarp_qp_freed(&self) {
        self.iwarp_qps.fetch_sub(1, Relaxed);
    }

    /// Notes that qed has freed an id of `map`.
    pub(crate) fn freed(&self, map: IdMap) {
        let usage = &mut self.maps.lock()[map as usize];
        usage.used = usage.used.saturating_sub(1);
    }
}
