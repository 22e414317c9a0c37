// SPDX-License-Identifier: GPL-2.0

//! On iWARP, `rdma_stop` fails if any connection is left after 0.6 s, and leaves firmware running.
//!
//! A peer's half-open connection is enough, which no driver can see or end. So the call is repeated
//! until firmware has timed those out, and the requests that they turn into meanwhile are rejected.
//!
//! The error is the same as after a lost ramrod, when qed has freed everything and must not be called
//! again. Only its private state tells the two apart.
//!
//! The next start meets what a stop or a failed start has left: see [`prepare_start`].

use crate::{dev::QedDev, iwarp::requests::Requests};
use kernel::{
    error::to_result,
    io::poll::read_poll_timeout,
    prelude::*,
    sync::atomic::Relaxed,
    time::{Delta, Instant, Monotonic},
};

const PATIENCE: Delta = Delta::from_secs(60);

/// Whether iWARP has been started on `dev`, by us or by an earlier driver, and not stopped.
fn is_running(dev: &QedDev) -> bool {
    // SAFETY: The context is valid by the invariant of `dev`, which has checked qed's layout. An adapter
    // that qede offers has the RDMA state that is read.
    dev.is_iwarp() && unsafe { raw::qedr_rs_qed_iwarp_has_syn_queue(dev.qed.context) }
}

/// Makes it safe to call `rdma_init`. After `EBUSY`, only binding qede anew may help.
///
/// # Safety
///
/// No driver may be using the RDMA firmware of `dev`.
pub(crate) unsafe fn prepare_start(dev: &QedDev) -> Result {
    let qed = dev.qed;
    if is_running(dev) {
        // A start that fails at its last step frees the bitmaps, and leaves the LL2 queues running.
        // SAFETY: As in `is_running`.
        if !unsafe { raw::qedr_rs_qed_rdma_has_cid_map(qed.context) } {
            return Err(EBUSY);
        }
        // SAFETY: An earlier stop has failed before it freed anything, and there are no users.
        to_result(unsafe { call!(qed.rdma, rdma_stop(qed.context)) })?;
    }
    // qed keeps its pointers to three buffers that it has freed, and a start that fails would free those.
    // SAFETY: As in `is_running`. iWARP does not run, so nothing else uses the pointers.
    unsafe { raw::qedr_rs_qed_iwarp_forget_buffers(qed.context) };
    Ok(())
}

/// Stops the RDMA firmware of either protocol, and gives qed's status.
///
/// # Safety
///
/// The firmware of `dev` must run and have no users. `requests` must be its own.
pub(crate) unsafe fn stop(dev: &QedDev, requests: Option<&Requests>) -> c_int {
    let qed = dev.qed;
    let start = Instant::<Monotonic>::now();
    loop {
        if let Some(requests) = requests {
            // SAFETY: By the safety requirement, and a round is repeated only while iWARP runs.
            unsafe { requests.reject_overdue(dev, Delta::ZERO) };
            // The stop cuts firmware off from the wire, so let the rejections get out first.
            let is_done = || Ok(requests.is_quiet() || dev.is_recovering());
            read_poll_timeout(
                is_done,
                |&yes| yes,
                Delta::from_millis(1),
                Delta::from_secs(1),
            )
            .ok();
        }
        // SAFETY: As above.
        let status = unsafe { call!(qed.rdma, rdma_stop(qed.context)) };
        let is_hopeless = dev.has_leaked_qp.load(Relaxed) || start.elapsed() > PATIENCE;
        if status == 0 || !is_running(dev) || is_hopeless {
            return status;
        }
    }
}
