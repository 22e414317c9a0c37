// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ctrl-C and `kill`, which end the run as a client's leaving does.

use rustix::event::PollFlags;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag, low_level,
};
use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    sync::{
        atomic::{AtomicBool, AtomicUsize, Ordering},
        Arc,
    },
};

pub struct Signals {
    wakeup: UnixStream,
    /// The signal's number, or 0.
    caught: Arc<AtomicUsize>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (wakeup, writer) = UnixStream::pair()?;
        let (caught, is_ending) = (Arc::default(), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            // A second one kills at once, in case a write is stuck.
            flag::register_conditional_default(signal, is_ending.clone())?;
            flag::register(signal, is_ending.clone())?;
            flag::register_usize(signal, Arc::clone(&caught), signal as usize)?;
            low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        Ok(Self { wakeup, caught })
    }

    pub fn source(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.wakeup.as_fd(), PollFlags::IN)
    }

    /// Dies of the signal that was caught, if any, so that the parent learns the cause.
    pub fn raise_again(self) -> io::Result<()> {
        match self.caught.load(Ordering::SeqCst) {
            0 => Ok(()),
            signal => low_level::emulate_default_handler(signal as i32),
        }
    }
}
