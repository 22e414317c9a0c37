// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs suites in their order, side by side where they allow it.

use std::{
    io,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
};

use crate::suite::{Run, Suite};

/// Runs every suite, and hands each to `report` as it ends.
pub fn run_all(suites: &[Suite], mut report: impl FnMut(Run)) -> io::Result<()> {
    let workers = thread::available_parallelism()?.get();
    for group in suites.chunk_by(|first, second| first.parallel && second.parallel) {
        let next = &AtomicUsize::new(0);
        let (sender, runs) = mpsc::channel();
        thread::scope(|scope| {
            for sender in vec![sender; workers] {
                scope.spawn(move || {
                    while let Some(suite) = group.get(next.fetch_add(1, Ordering::Relaxed)) {
                        if sender.send(suite.run()).is_err() {
                            break;
                        }
                    }
                });
            }
            runs.into_iter().try_for_each(|run| run.map(&mut report))
        })?;
    }
    Ok(())
}
