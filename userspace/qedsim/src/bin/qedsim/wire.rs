// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The wire: a Unix socket on which each frame follows its length, as 32 big-endian bits.

use crate::{
    about,
    socket::{Inbox, Listener},
};
use qedsim::Adapter;
use rustix::event::PollFlags;
use std::{
    io::{self, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
};

/// How many bytes are read or written at once.
const BATCH: usize = 256 << 10;

#[derive(Default, PartialEq)]
pub enum Attachment {
    #[default]
    None,
    Listen(PathBuf),
    Connect(PathBuf),
}

struct Peer {
    stream: UnixStream,
    inbox: Inbox,
    outbox: Vec<u8>,
}

/// Without a peer, frames vanish. A listener takes a new peer when the last has left.
#[derive(Default)]
pub struct Wire {
    listener: Option<Listener>,
    peer: Option<Peer>,
}

impl Peer {
    fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            inbox: Inbox::new(BATCH),
            outbox: Vec::new(),
        })
    }

    /// Sends until the adapter has no more or the socket is full.
    fn send(&mut self, adapter: &mut Adapter) -> io::Result<()> {
        loop {
            while let Some(frame) = (self.outbox.len() < BATCH)
                .then(|| adapter.take_frame())
                .flatten()
            {
                self.outbox.extend((frame.len() as u32).to_be_bytes());
                self.outbox.extend(frame);
            }
            if self.outbox.is_empty() {
                return Ok(());
            }
            match self.stream.write(&self.outbox) {
                Ok(size) => drop(self.outbox.drain(..size)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Wire {
    pub fn open(attachment: &Attachment) -> io::Result<Self> {
        let mut this = Self::default();
        match attachment {
            Attachment::None => {}
            Attachment::Listen(path) => {
                this.listener = Some(Listener::bind(path).map_err(about("--wire-listen", path))?);
            }
            Attachment::Connect(path) => {
                let stream = UnixStream::connect(path).map_err(about("--wire-connect", path))?;
                this.peer = Some(Peer::new(stream)?);
            }
        }
        Ok(this)
    }

    pub fn source(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        match &self.peer {
            Some(peer) if peer.outbox.is_empty() => Some((peer.stream.as_fd(), PollFlags::IN)),
            Some(peer) => Some((peer.stream.as_fd(), PollFlags::IN | PollFlags::OUT)),
            None => Some((self.listener.as_ref()?.as_fd(), PollFlags::IN)),
        }
    }

    /// Call it when the source is ready.
    pub fn receive(&mut self, adapter: &mut Adapter) -> io::Result<()> {
        if let Some(peer) = &mut self.peer {
            if peer.inbox.fill(|room| peer.stream.read(room))? {
                let size = |length: &[u8; 4]| 4 + u32::from_be_bytes(*length) as usize;
                return peer
                    .inbox
                    .drain(size, |message, _| adapter.receive(&message[4..]));
            }
            self.peer = None;
        } else if let Some(listener) = &self.listener {
            self.peer = Some(Peer::new(listener.accept()?)?);
        }
        Ok(())
    }

    pub fn send(&mut self, adapter: &mut Adapter) {
        self.peer.take_if(|peer| peer.send(adapter).is_err());
        while self.peer.is_none() && adapter.take_frame().is_some() {}
    }
}
