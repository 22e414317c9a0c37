// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the two sockets have in common.

use rustix::{
    fs::{flock, FlockOperation},
    io::Errno,
};
use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::{
            fs::{FileTypeExt, MetadataExt},
            net::{UnixDatagram, UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
};

/// Removes a socket that a killed process has left at `path`. Anything else there is an error.
pub fn remove_stale(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    // Of two instances that start at once, the slower must not remove the other's new socket.
    let directory = File::open(crate::directory_of(path))?;
    flock(&directory, FlockOperation::LockExclusive)?;
    let Ok(metadata) = path.symlink_metadata() else {
        return Ok(());
    };
    if !metadata.file_type().is_socket() {
        return Err(io::Error::other("it exists, and is not a socket"));
    }
    // A live instance would take a stream connection for its one client. A datagram socket never
    // reaches it: the kernel answers EPROTOTYPE, or ECONNREFUSED if nothing is bound to the file.
    match UnixDatagram::unbound()?.connect(path) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if Errno::from_io_error(&error) != Some(Errno::PROTOTYPE) => Err(error),
        _ => Err(io::Error::other("a running process listens on it")),
    }
}

fn inode(path: &Path) -> io::Result<(u64, u64)> {
    path.symlink_metadata().map(|it| (it.dev(), it.ino()))
}

/// A listening socket that removes its name when it is dropped.
pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
    inode: (u64, u64),
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        Ok(Self {
            socket: UnixListener::bind(path)?,
            path: path.into(),
            inode: inode(path)?,
        })
    }

    pub fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.socket.accept()?.0)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // The name may be gone already, or be another file's by now.
        if inode(&self.path).is_ok_and(|inode| inode == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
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
