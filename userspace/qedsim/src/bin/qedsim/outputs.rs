// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Standard error, and the files that the user asked for.

use crate::{about, memory::GuestMemory, options::Options};
use messages::Id;
use qedsim::Adapter;
use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

/// One fault tends to cause many. Only this many are printed.
const MOST_COMPLAINTS: u64 = 20;

pub struct Outputs {
    trace: Option<File>,
    pcap: Option<File>,
    stats: Option<File>,
    complaints: u64,
}

impl Outputs {
    pub fn create(options: &Options) -> io::Result<Self> {
        let create = |path: &Option<PathBuf>| {
            path.as_ref()
                .map(|path| File::create(path).map_err(about(path)))
                .transpose()
        };
        Ok(Self {
            trace: create(&options.trace)?,
            pcap: create(&options.pcap)?,
            stats: create(&options.stats)?,
            complaints: 0,
        })
    }

    pub fn complain(&mut self, id: Id, text: &str) {
        self.complaints += 1;
        if self.complaints <= MOST_COMPLAINTS {
            let last = if self.complaints == MOST_COMPLAINTS {
                " (no more are shown)"
            } else {
                ""
            };
            eprintln!("qedsim: {id}: {text}{last}");
        }
    }

    pub fn complaints(&self) -> u64 {
        self.complaints
    }

    /// Writes out what the adapter has recorded. Nothing is buffered, so a guest can read along.
    pub fn collect(&mut self, adapter: &mut Adapter) -> io::Result<()> {
        for violation in adapter.take_violations() {
            self.complain(violation.id, &violation.text);
        }
        if let Some(file) = &mut self.trace {
            file.write_all(adapter.take_trace().as_bytes())?;
        }
        if let Some(file) = &mut self.pcap {
            file.write_all(&adapter.take_capture())?;
        }
        Ok(())
    }

    /// The new text covers the old, so a reader never finds the file empty unless it emptied it.
    pub fn write_stats(&self, adapter: &Adapter, memory: &GuestMemory) -> io::Result<()> {
        let Some(file) = &self.stats else {
            return Ok(());
        };
        let text = format!(
            "{}mapped_bytes {}\n",
            adapter.stats(),
            memory.mapped_bytes()
        );
        file.write_all_at(text.as_bytes(), 0)?;
        file.set_len(text.len() as u64)
    }
}
