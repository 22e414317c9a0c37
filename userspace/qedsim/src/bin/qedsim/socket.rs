// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the two sockets have in common.

use crate::about;
use std::{
    fs, io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

/// A listening socket that removes its name when it is dropped.
pub struct Listener(UnixListener, PathBuf);

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        Ok(Self(
            UnixListener::bind(path).map_err(about(path))?,
            path.into(),
        ))
    }

    pub fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.0.accept().map_err(about(&self.1))?.0)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Its directory may be gone already.
        let _ = fs::remove_file(&self.1);
    }
}

/// Bytes that have been read from a stream, and do not make a whole message yet.
pub struct Inbox {
    bytes: Box<[u8]>,
    filled: usize,
}

impl Inbox {
    /// No message may be longer than `size`.
    pub fn new(size: usize) -> Self {
        Self {
            bytes: vec![0; size].into(),
            filled: 0,
        }
    }

    /// Has `read` add bytes. Returns false if the stream has ended, or its writer was killed.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<bool> {
        use io::ErrorKind::{ConnectionReset, Interrupted, WouldBlock};
        match read(&mut self.bytes[self.filled..]) {
            Ok(size) => {
                self.filled += size;
                Ok(size > 0)
            }
            Err(error) if error.kind() == ConnectionReset => Ok(false),
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Passes each whole message to `take`, and says whether it holds the last byte that was read.
    /// `size` gives the length of a message from its first `N` bytes.
    pub fn drain<const N: usize>(
        &mut self,
        size: fn(&[u8; N]) -> usize,
        mut take: impl FnMut(&[u8], bool),
    ) -> io::Result<()> {
        let mut rest = &self.bytes[..self.filled];
        while let Some(size) = rest.first_chunk().map(size) {
            if !(N..=self.bytes.len()).contains(&size) {
                return Err(io::Error::other(format!(
                    "a message of {size} bytes on a socket"
                )));
            }
            let Some((message, after)) = rest.split_at_checked(size) else {
                break;
            };
            take(message, after.is_empty());
            rest = after;
        }
        let start = self.filled - rest.len();
        self.bytes.copy_within(start..self.filled, 0);
        self.filled -= start;
        Ok(())
    }
}
