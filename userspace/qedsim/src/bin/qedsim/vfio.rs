// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The server's side of the vfio-user protocol, as far as QEMU uses it.

use crate::{memory::GuestMemory, socket::Inbox};
use qedsim::{Adapter, Region, VECTORS};
use rustix::{
    event::PollFlags,
    io::Errno,
    net::{recvmsg, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags},
};
use std::{
    fs::File,
    io::{self, IoSliceMut, Write},
    mem::{take, MaybeUninit},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    rc::Rc,
};

const VERSION: u16 = 1;
const DMA_MAP: u16 = 2;
const DMA_UNMAP: u16 = 3;
const GET_INFO: u16 = 4;
const GET_REGION_INFO: u16 = 5;
const GET_IRQ_INFO: u16 = 7;
const SET_IRQS: u16 = 8;
const REGION_READ: u16 = 9;
const REGION_WRITE: u16 = 10;
const RESET: u16 = 13;

/// An id and a command of 16 bits, then the size, the flags and an error number.
const HEADER: usize = 16;
const REPLY: u32 = 0x01;
const NO_REPLY: u32 = 0x10;
const ERROR: u32 = 0x20;

const MOST_FILES: usize = 16;
const LONGEST_ACCESS: u32 = 4096;
const REGIONS: u32 = 9;
/// INTx and MSI, of which there are none, and MSI-X.
const IRQ_KINDS: u32 = 3;
const MSIX: u32 = 2;

fn region(index: u32) -> Option<Region> {
    match index {
        0 => Some(Region::Registers),
        2 => Some(Region::Doorbells),
        4 => Some(Region::Msix),
        7 => Some(Region::Config),
        _ => None,
    }
}

/// Splits `N` words off a message.
fn words<const N: usize>(bytes: &[u8]) -> Result<([u32; N], &[u8]), Errno> {
    let (head, rest) = bytes.split_at_checked(4 * N).ok_or(Errno::INVAL)?;
    let word = |i: usize| u32::from_le_bytes(std::array::from_fn(|j| head[4 * i + j]));
    Ok((std::array::from_fn(word), rest))
}

fn bytes<const N: usize>(words: [u32; N]) -> Vec<u8> {
    words.map(u32::to_le_bytes).concat()
}

fn wide(low: u32, high: u32) -> u64 {
    (u64::from(high) << 32) | u64::from(low)
}

/// What the client has set up.
struct Session {
    memory: Rc<GuestMemory>,
    vectors: [Option<File>; VECTORS],
    /// A bit for each vector that is waiting for its file.
    pending: u32,
}

pub struct Client {
    stream: UnixStream,
    inbox: Inbox,
    /// The files that came with the last bytes that were read.
    files: Vec<File>,
    replies: Vec<u8>,
    session: Session,
}

impl Client {
    pub fn new(stream: UnixStream, memory: Rc<GuestMemory>) -> Self {
        Self {
            stream,
            inbox: Inbox::new(64 << 10),
            files: Vec::new(),
            replies: Vec::new(),
            session: Session {
                memory,
                vectors: Default::default(),
                pending: 0,
            },
        }
    }

    pub fn source(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.stream.as_fd(), PollFlags::IN)
    }

    /// Serves the messages that have come. Returns false once the client has gone.
    pub fn receive(&mut self, adapter: &mut Adapter) -> io::Result<bool> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let open = self.inbox.fill(|room| {
            let room = &mut [IoSliceMut::new(room)];
            Ok(recvmsg(&self.stream, room, &mut ancillary, RecvFlags::CMSG_CLOEXEC)?.bytes)
        })?;
        // A read ends with the first message that has files. Any older files are those of a
        // message that an earlier read cut short.
        let mut older = take(&mut self.files);
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(files) = message {
                self.files.extend(files.map(File::from));
            }
        }

        let size = |start: &[u8; HEADER]| words(start).map_or(0, |([_, size], _)| size as usize);
        self.inbox.drain(size, |message, last| {
            let mut files = take(&mut older);
            if last {
                files.append(&mut self.files);
            }
            let Ok(([id, _, flags, _], body)) = words(message) else {
                return;
            };
            let (flag, error, body) =
                match self.session.serve(adapter, (id >> 16) as u16, body, files) {
                    Ok(body) => (0, 0, body),
                    Err(errno) => (ERROR, errno.raw_os_error() as u32, Vec::new()),
                };
            if flags & NO_REPLY == 0 {
                self.replies.extend(bytes([
                    id,
                    (HEADER + body.len()) as u32,
                    REPLY | flag,
                    error,
                ]));
                self.replies.extend(body);
            }
        })?;
        self.files.append(&mut older);
        Ok(open)
    }

    /// If the client has gone, the next [`Self::receive`] says so.
    pub fn reply(&mut self) {
        let _ = self.stream.write_all(&self.replies);
        self.replies.clear();
    }

    /// Signals the vectors that have a bit in `vectors`.
    pub fn interrupt(&mut self, vectors: u32) -> io::Result<()> {
        let Session {
            pending,
            vectors: files,
            ..
        } = &mut self.session;
        *pending |= vectors;
        for (vector, file) in files.iter_mut().enumerate() {
            if let Some(file) = file.as_mut().filter(|_| *pending & (1 << vector) != 0) {
                file.write_all(&1u64.to_ne_bytes())?;
                *pending &= !(1 << vector);
            }
        }
        Ok(())
    }
}

impl Session {
    /// Returns the body of the reply.
    fn serve(
        &mut self,
        adapter: &mut Adapter,
        command: u16,
        body: &[u8],
        files: Vec<File>,
    ) -> Result<Vec<u8>, Errno> {
        match command {
            REGION_READ | REGION_WRITE => {
                let ([low, high, index, count], data) = words(body)?;
                let region = region(index)
                    .filter(|_| count <= LONGEST_ACCESS)
                    .ok_or(Errno::INVAL)?;
                let mut reply = bytes([low, high, index, count]);
                if command == REGION_WRITE {
                    adapter.write(region, wide(low, high), data);
                } else {
                    let start = reply.len();
                    reply.resize(start + count as usize, 0);
                    adapter.read(region, wide(low, high), &mut reply[start..]);
                }
                Ok(reply)
            }
            DMA_MAP => self.map(body, files.first()).map(|()| Vec::new()),
            DMA_UNMAP => {
                const ALL: u32 = 2;
                let ([_, flags, low, high, size_low, size_high], _) = words(body)?;
                let start = wide(low, high);
                let end = start.saturating_add(wide(size_low, size_high));
                self.memory.unmap(if flags & ALL != 0 {
                    0..u64::MAX
                } else {
                    start..end
                });
                Ok(body.into())
            }
            SET_IRQS => self.set_vectors(body, files).map(|()| Vec::new()),
            RESET => {
                adapter.reset();
                self.pending = 0;
                Ok(Vec::new())
            }
            _ => describe(command, body),
        }
    }

    /// Memory that comes without a file, such as a ROM, stays out of the adapter's reach.
    fn map(&self, body: &[u8], file: Option<&File>) -> Result<(), Errno> {
        let ([_, flags, offset_low, offset_high, low, high, size_low, size_high], _) = words(body)?;
        let Some(file) = file else { return Ok(()) };
        let offset = wide(offset_low, offset_high);
        let bytes = offset..offset.saturating_add(wide(size_low, size_high));
        let mapped = self.memory.map(
            wide(low, high),
            file,
            bytes,
            [flags & 1 != 0, flags & 2 != 0],
        );
        mapped.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::INVAL))
    }

    fn set_vectors(&mut self, body: &[u8], files: Vec<File>) -> Result<(), Errno> {
        const TRIGGER: u32 = 0x20;
        let ([_, flags, index, start, count], _) = words(body)?;
        if index != MSIX || flags & TRIGGER == 0 {
            return Ok(());
        }
        // No vectors means all of them, and no file takes the old one away.
        let (start, count) = (start as usize, count as usize);
        let range = if count == 0 {
            0..VECTORS
        } else {
            start..start + count
        };
        let mut files = files.into_iter();
        self.vectors
            .get_mut(range)
            .ok_or(Errno::INVAL)?
            .fill_with(|| files.next());
        Ok(())
    }
}

/// Answers the commands with which the client learns what kind of device this is.
fn describe(command: u16, body: &[u8]) -> Result<Vec<u8>, Errno> {
    const RESETTABLE_PCI: u32 = 3;
    const READ_WRITE: u32 = 3;
    const BY_EVENTFD: u32 = 1;
    match command {
        VERSION => {
            let limits =
                format!(r#""max_msg_fds":{MOST_FILES},"max_data_xfer_size":{LONGEST_ACCESS}"#);
            Ok(format!("\0\0\0\0{{\"capabilities\":{{{limits}}}}}\0").into())
        }
        GET_INFO => Ok(bytes([16, RESETTABLE_PCI, REGIONS, IRQ_KINDS])),
        GET_REGION_INFO => match words(body)?.0 {
            [_, _, index @ ..REGIONS] => {
                let (flags, size) =
                    region(index).map_or((0, 0), |it| (READ_WRITE, it.size() as u32));
                Ok(bytes([32, flags, index, 0, size, 0, 0, 0]))
            }
            _ => Err(Errno::INVAL),
        },
        GET_IRQ_INFO => match words(body)?.0 {
            [_, _, MSIX] => Ok(bytes([16, BY_EVENTFD, MSIX, VECTORS as u32])),
            [_, _, index @ ..IRQ_KINDS] => Ok(bytes([16, 0, index, 0])),
            _ => Err(Errno::INVAL),
        },
        _ => Err(Errno::NOTSUP),
    }
}
