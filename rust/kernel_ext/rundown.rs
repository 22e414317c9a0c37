// SPDX-License-Identifier: GPL-2.0

//! Keeping a C resource alive until its last Rust user has gone.
//!
//! Some resources end when a C callback returns, whatever references to them remain. The callback
//! drops a [`Rundown`], which waits for every [`Hold`]. A holder that is leaked then blocks the
//! callback, and does not use freed memory.

use kernel::{
    prelude::*,
    sync::{Arc, Completion},
};

/// Completes when it is dropped.
struct Signal(Arc<Completion>);

impl Drop for Signal {
    fn drop(&mut self) {
        self.0.complete_all();
    }
}

/// A promise that the [`Rundown`] it came from has not finished dropping.
#[derive(Clone)]
pub struct Hold {
    _signal: Arc<Signal>,
}

/// Waits when it is dropped.
struct Waiter(Arc<Completion>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.wait_for_completion();
    }
}

/// The owner's side. Dropping it sleeps until every [`Hold`] has been dropped.
pub struct Rundown {
    // Dropped in this order.
    own: Hold,
    _waiter: Waiter,
}

impl Rundown {
    /// Creates a rundown that nobody holds.
    pub fn new() -> Result<Self> {
        let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let signal = Arc::new(Signal(released.clone()), GFP_KERNEL)?;
        Ok(Self {
            own: Hold { _signal: signal },
            _waiter: Waiter(released),
        })
    }

    /// Holds up the drop of `self`.
    pub fn hold(&self) -> Hold {
        self.own.clone()
    }
}
