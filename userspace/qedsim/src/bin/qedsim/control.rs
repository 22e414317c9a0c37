// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The control file. It is a plain file, not a pipe, so that a guest can write to it through a
//! shared directory.

use crate::about;
use qedsim::Fault;
use rustix::{event::PollFlags, fs::inotify};
use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd},
    path::Path,
};

#[derive(Debug, PartialEq)]
pub enum Order {
    Link(bool),
    Stats,
    Mark(String),
    Fault(Fault),
}

impl Order {
    fn parse(line: &str) -> Result<Self, String> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["link", "up"] => Ok(Self::Link(true)),
            ["link", "down"] => Ok(Self::Link(false)),
            ["stats"] => Ok(Self::Stats),
            ["mark", ref words @ ..] => Ok(Self::Mark(words.join(" "))),
            _ => line.parse().map(Self::Fault),
        }
    }
}

pub struct Control {
    file: File,
    changes: File,
    /// The start of a line that has not ended yet.
    partial: Vec<u8>,
}

impl Control {
    /// Makes the file, or empties it.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::create(path)
            .and_then(|_| File::open(path))
            .map_err(about(path))?;
        let changes = inotify::init(inotify::CreateFlags::CLOEXEC)?;
        inotify::add_watch(&changes, path, inotify::WatchFlags::MODIFY)?;
        Ok(Self {
            file,
            changes: changes.into(),
            partial: Vec::new(),
        })
    }

    pub fn source(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.changes.as_fd(), PollFlags::IN)
    }

    /// Returns the new lines. Call it when the source is ready.
    pub fn read(&mut self) -> io::Result<Vec<Result<Order, String>>> {
        let _events = self.changes.read(&mut [0; 4096])?;
        self.file.read_to_end(&mut self.partial)?;
        let whole = self
            .partial
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |at| at + 1);
        let text: Vec<_> = self.partial.drain(..whole).collect();
        let text = String::from_utf8_lossy(&text);
        Ok(text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(Order::parse)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn only_whole_new_lines_are_orders() {
        let path = std::env::temp_dir().join(format!("qedsim-control-{}", std::process::id()));
        std::fs::write(&path, "link down\n").unwrap();
        let mut control = Control::create(&path).unwrap();
        let mut file = File::options().append(true).open(&path).unwrap();
        std::fs::remove_file(&path).unwrap();

        file.write_all(b"stats\n\nmark a  b\nlink").unwrap();
        assert_eq!(
            control.read().unwrap(),
            [Ok(Order::Stats), Ok(Order::Mark("a b".into()))]
        );
        file.write_all(b" up\nlink sideways\n").unwrap();
        assert!(matches!(
            control.read().unwrap()[..],
            [Ok(Order::Link(true)), Err(_)]
        ));
    }
}
