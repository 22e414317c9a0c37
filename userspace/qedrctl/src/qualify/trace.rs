// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Firmware's events before the driver has filtered them, from its tracepoint.

use super::rig::{Outcome, Rig, Stop, QUIET};
use crate::host;
use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    thread,
};

/// A trace buffer of our own, so that nobody else's tracing changes.
const INSTANCE: &str = "/sys/kernel/tracing/instances/qedrctl";

struct Instance;

impl Drop for Instance {
    fn drop(&mut self) {
        fs::remove_dir(INSTANCE).ok();
    }
}

pub(super) struct Trace {
    /// What precedes an event's name in this adapter's lines.
    prefix: String,
    // Dropped in this order: an instance cannot be removed while a file of it is open.
    pipe: File,
    _instance: Instance,
}

impl Trace {
    pub(super) fn start(rig: &Rig) -> Outcome<Self> {
        let start = || -> io::Result<Self> {
            // One that a killed run has left goes. One that is in use stays, and we give up.
            fs::remove_dir(INSTANCE).ok();
            fs::create_dir(INSTANCE)?;
            let (_instance, path) = (Instance, Path::new(INSTANCE));
            let pipe = host::open_without_waiting(path.join("trace_pipe"))?;
            fs::write(path.join("events/qedr_rs/qedr_rs_event/enable"), "1")?;
            let prefix = format!("qedr_rs_event: {} ", rig.target.address);
            Ok(Self {
                prefix,
                pipe,
                _instance,
            })
        };
        start().map_err(|error| Stop::Skipped(format!("it needs root and tracefs: {error}")))
    }

    /// Waits for late events, and counts those called `name`.
    pub(super) fn count(mut self, name: &str) -> Outcome<usize> {
        thread::sleep(QUIET);
        let mut text = Vec::new();
        match self.pipe.read_to_end(&mut text) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(String::from_utf8_lossy(&text)
                .matches(&format!("{}{name} ", self.prefix))
                .count()),
        }
    }
}
