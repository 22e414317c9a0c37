// SPDX-License-Identifier: GPL-2.0

//! Workarounds for the behaviour of qed and qede, which are used unpatched.
//!
//! Each says what qed does, and then what is done about it. Those that need no state are in this
//! file. The others have a file each:
//!
//! | Module | What qed or qede does |
//! |---|---|
//! | [`icids`] | Frees a QP's icids at a reset, and never those of an unconnected XRC INI QP |
//! | [`id_limits`] | Logs every failure to allocate an id, without a rate limit |
//! | [`iwarp_stop`] | Gives up stopping iWARP while a connection is left, even a half-open one, and cleans up badly |
//! | [`late_endpoints`] | Reports on an iWARP endpoint after its listener or its QP has gone |
//! | [`late_events`] | Delivers asynchronous events after `rdma_stop` |
//! | [`late_notify`] | Calls `notify` during and after `remove` |
//! | [`qp_destroy`] | Frees its record of a QP even if the destroy fails |
//! | [`qp_state`] | Records a QP's new state even if the ramrod fails, and cannot query every QP |
//! | [`readd`] | Never adds the driver to an adapter again after a recovery |
//! | [`recovery`] | Reports success for ramrods that it skips during a recovery |
//! | [`tid`] | Leaks a tid when its allocation fails, and hides a failed deregistration |

pub(crate) mod icids;
pub(crate) mod id_limits;
pub(crate) mod iwarp_stop;
pub(crate) mod late_endpoints;
pub(crate) mod late_events;
pub(crate) mod late_notify;
pub(crate) mod qp_destroy;
pub(crate) mod qp_state;
pub(crate) mod readd;
pub(crate) mod recovery;
pub(crate) mod tid;

use kernel::{
    error::to_result,
    prelude::*,
    sync::rcu,
    time::{delay::fsleep, Delta},
};

/// How many bytes must lie between a doorbell and the end of its DPI.
///
/// `db_recovery_add` checks that the doorbell is inside the BAR, but takes its width in bits for a
/// number of bytes.
pub(crate) const DB_RECOVERY_SPAN: u32 = u64::BITS;

/// Converts the status of an operation that allocates an id from one of qed's bitmaps.
///
/// qed returns `EINVAL` when the bitmap is full. Callers expect `ENOMEM`.
pub(crate) fn id_alloc_result(status: c_int) -> Result {
    to_result(status).map_err(|error| if error == EINVAL { ENOMEM } else { error })
}

/// Whether a ramrod that failed with `error` may have reached firmware, and may yet take effect.
///
/// qed stops waiting for a completion with one of these errors, and cannot cancel the ramrod.
pub(crate) fn timed_out(error: Error) -> bool {
    error == EBUSY || error == EAGAIN
}

/// Runs an operation that destroys a firmware object, and repeats it while memory is short.
///
/// qed allocates a page for firmware's answer, and sometimes the ramrod itself, and cannot be given
/// either beforehand. If that fails, it has not sent the ramrod. The wait is about as long as qed's
/// for a completion, so that a process that is killed for lack of memory still ends.
pub(crate) fn retry_on_enomem(mut operation: impl FnMut() -> c_int) -> c_int {
    const RETRY_DELAY: Delta = Delta::from_millis(50);
    const MAX_RETRIES: u32 = 200;

    for _ in 0..MAX_RETRIES {
        match operation() {
            status if status == ENOMEM.to_errno() => fsleep(RETRY_DELAY),
            status => return status,
        }
    }
    operation()
}

/// Whether `cdev`, as passed to the `add` callback, belongs to an adapter that is gone.
///
/// qede goes on offering an adapter that it has failed to recover, with a null `cdev`.
pub(crate) fn recovery_failed(cdev: *mut raw::qed_dev) -> bool {
    cdev.is_null()
}

/// Stops both queues of an LL2 connection, given a call of `ll2_terminate_connection`.
///
/// qed stops the Tx queue and then the Rx queue, but returns at the first failure. It skips a queue
/// that it has tried before, so a second call reaches the Rx queue.
pub(crate) fn terminate_ll2(mut terminate: impl FnMut() -> Result) {
    terminate().or_else(|_| terminate()).ok();
}

/// After a failed stop qed would report late packets of the connection, even to a module that has gone.
///
/// # Safety
///
/// `handle` must be a connection of `context` whose queues have been set up, and not be used again.
pub(crate) unsafe fn abandon_ll2(context: *mut c_void, handle: u8) {
    // SAFETY: By the safety requirement.
    unsafe { raw::qedr_rs_qed_ll2_stop_callbacks(context, handle) };
    flush_tasklet();
}

/// Waits for qed's tasklet, which qed does not do before it frees what that uses: the queues of a
/// terminated LL2 connection, or an iWARP endpoint whose handshake has just failed. A tasklet is an
/// RCU read section.
pub(crate) fn flush_tasklet() {
    rcu::synchronize_rcu();
}
