// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The control file. It is a plain file, not a pipe, so that a guest can write to it through a
//! shared directory.

use crate::{directory_of, options::HELP};
use qedsim::Fault;
use rustix::{
    event::PollFlags,
    fs::inotify::{self, WatchFlags},
};
use std::{
    fs::{self, File},
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    str,
};

#[derive(Debug, PartialEq)]
pub enum Order {
    Link(bool),
    Stats,
    Mark(String),
    Fault(Fault),
}

impl Order {
    /// `None` for a blank line.
    fn parse(line: &[u8]) -> Result<Option<Self>, String> {
        // UTF-16 without a byte order mark would pass for UTF-8, but for its zeros.
        let text = str::from_utf8(line).ok().filter(|it| !it.contains('\0'));
        let text = text.ok_or("it is not UTF-8, or has a NUL byte; save the file as UTF-8 text")?;
        let text = text.trim_start_matches('\u{feff}');
        Ok(Some(
            match text.split_whitespace().collect::<Vec<_>>()[..] {
                [] => return Ok(None),
                ["link", "up"] => Self::Link(true),
                ["link", "down"] => Self::Link(false),
                ["stats"] => Self::Stats,
                ["mark", ref words @ ..] => Self::Mark(words.join(" ")),
                [first, ..] => Self::Fault(text.parse().map_err(|_| not_an_order(text, first))?),
            },
        ))
    }
}

/// Quotes the help's forms of the orders that start with the word `first`.
fn not_an_order(text: &str, first: &str) -> String {
    let forms: Vec<_> = HELP
        .split(['|', '\n'])
        .map(str::trim)
        .filter(|form| form.split(' ').next() == Some(&first.to_lowercase()))
        .collect();
    match forms.is_empty() {
        true => format!("unknown order {text:?}; `qedsim --help` lists them"),
        false => format!("{text:?} does not fit `{}`", forms.join(" | ")),
    }
}

fn is_line_end(byte: &u8) -> bool {
    b"\r\n".contains(byte)
}

pub struct Control {
    path: PathBuf,
    changes: File,
    /// What the file held when it was last read. Its whole lines have been returned.
    seen: Vec<u8>,
}

impl Control {
    /// Makes the file, or empties it.
    pub fn create(path: &Path) -> io::Result<Self> {
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        File::create(path)?;
        let changes = inotify::init(inotify::CreateFlags::CLOEXEC)?;
        inotify::add_watch(&changes, path, WatchFlags::MODIFY)?;
        // Many editors save by putting a new file in the old one's place.
        let replaced = WatchFlags::CREATE | WatchFlags::MOVED_TO;
        inotify::add_watch(&changes, directory_of(path), replaced)?;
        Ok(Self {
            path: path.into(),
            changes: changes.into(),
            seen: Vec::new(),
        })
    }

    pub fn source(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.changes.as_fd(), PollFlags::IN)
    }

    /// Returns the new lines. Call it when the source is ready.
    pub fn read(&mut self) -> io::Result<Vec<Result<Order, String>>> {
        let _events = self.changes.read(&mut [0; 4096])?;
        let contents = inotify::add_watch(&self.changes, &self.path, WatchFlags::MODIFY)
            .map_err(io::Error::from)
            .and_then(|_| fs::read(&self.path));
        let contents = match contents {
            Ok(contents) if !contents.is_empty() => contents,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            // It is being saved, perhaps with the lines that it had.
            _ => return Ok(Vec::new()),
        };
        let obeyed = match contents.starts_with(&self.seen) {
            true => self.whole_lines().count(),
            false => 0,
        };
        self.seen = contents;
        let parse = |(number, line)| {
            let place = |text| format!("{}:{number}: {text}", self.path.display());
            Order::parse(line).map_err(place).transpose()
        };
        Ok(self.whole_lines().skip(obeyed).filter_map(parse).collect())
    }

    /// Each comes with its number, and without its end.
    fn whole_lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut number = 1;
        self.seen
            .split_inclusive(is_line_end)
            .filter_map(move |line| {
                let (end, text) = line.split_last().filter(|(end, _)| is_line_end(end))?;
                let numbered = (number, text);
                number += usize::from(*end == b'\n');
                Some(numbered)
            })
    }

    /// A complaint about a last line that still waits for its end.
    pub fn unfinished(&self) -> Option<String> {
        let line = self.seen.rsplit(is_line_end).next()?;
        (Order::parse(line) != Ok(None)).then(|| {
            format!(
                "{}: {:?} was not obeyed, because no newline follows it",
                self.path.display(),
                String::from_utf8_lossy(line)
            )
        })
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
        std::fs::remove_file(&path).unwrap();
    }
}
