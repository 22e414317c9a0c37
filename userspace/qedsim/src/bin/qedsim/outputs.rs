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

/// A file whose errors name its option.
struct Output {
    file: File,
    option: &'static str,
    path: PathBuf,
}

impl Output {
    fn create(option: &'static str, path: &Option<PathBuf>) -> io::Result<Option<Self>> {
        let Some(path) = path.clone() else {
            return Ok(None);
        };
        let file = File::create(&path).map_err(about(option, &path))?;
        Ok(Some(Self { file, option, path }))
    }

    fn write(&self, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        write(&self.file).map_err(about(self.option, &self.path))
    }
}

pub struct Outputs {
    trace: Option<Output>,
    pcap: Option<Output>,
    stats: Option<Output>,
    complaints: u64,
}

impl Outputs {
    pub fn create(options: &Options) -> io::Result<Self> {
        Ok(Self {
            trace: Output::create("--trace", &options.trace)?,
            pcap: Output::create("--pcap", &options.pcap)?,
            stats: Output::create("--stats", &options.stats)?,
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
        if let Some(trace) = &self.trace {
            trace.write(|mut file| file.write_all(adapter.take_trace().as_bytes()))?;
        }
        if let Some(pcap) = &self.pcap {
            pcap.write(|mut file| file.write_all(&adapter.take_capture()))?;
        }
        Ok(())
    }

    /// The new text covers the old, so a reader never finds the file empty unless it emptied it.
    pub fn write_stats(&self, adapter: &Adapter, memory: &GuestMemory) -> io::Result<()> {
        let Some(stats) = &self.stats else {
            return Ok(());
        };
        let text = format!(
            "{}mapped_bytes {}\n",
            adapter.stats(),
            memory.mapped_bytes()
        );
        stats.write(|file| {
            file.write_all_at(text.as_bytes(), 0)?;
            file.set_len(text.len() as u64)
        })
    }
}
