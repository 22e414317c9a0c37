// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The headers of DDP (RFC 5041) and RDMAP (RFC 5040), which share their first bytes.

use crate::net::{frame::Reader, roce::Remote};

pub(crate) const TAGGED_HEADER: usize = 14;
pub(crate) const UNTAGGED_HEADER: usize = 18;
const READ_REQUEST: usize = 28;

const TAGGED: u8 = 0x80;
const LAST: u8 = 0x40;
const VERSION: u8 = 1;

/// A place in a tagged buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tag {
    pub key: u32,
    pub address: u64,
}

/// A place in a message of an untagged queue. Each queue numbers its messages from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Position {
    pub msn: u32,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Message {
    Write(Tag),
    ReadRequest {
        msn: u32,
        sink: Tag,
        source: Remote,
    },
    ReadResponse(Tag),
    Send {
        at: Position,
        solicited: bool,
        invalidate: Option<u32>,
    },
    Terminate(Cause),
}

/// A DDP segment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Segment<'a> {
    pub message: Message,
    pub last: bool,
    pub payload: &'a [u8],
}

/// What a Terminate says: four bits of layer, four of error type, and eight of error code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cause(pub u16);

impl Cause {
    pub const LOCAL_CATASTROPHIC: Self = Self(0x0000);
    pub const SOURCE_DENIED: Self = Self(0x0100);
    pub const CANNOT_INVALIDATE: Self = Self(0x0109);
    pub const RDMAP_VERSION: Self = Self(0x0205);
    pub const UNEXPECTED_OPCODE: Self = Self(0x0206);
    pub const MALFORMED: Self = Self(0x02ff);
    pub const INVALID_STAG: Self = Self(0x1100);
    pub const OUT_OF_BOUNDS: Self = Self(0x1101);
    pub const TAGGED_VERSION: Self = Self(0x1104);
    pub const INVALID_QUEUE: Self = Self(0x1201);
    pub const NO_BUFFER: Self = Self(0x1202);
    pub const INVALID_MSN: Self = Self(0x1203);
    pub const INVALID_OFFSET: Self = Self(0x1204);
    pub const TOO_LONG: Self = Self(0x1205);
    pub const UNTAGGED_VERSION: Self = Self(0x1206);
    pub const WRONG_CRC: Self = Self(0x2002);
    pub const INSUFFICIENT_IRD: Self = Self(0x2006);
    pub const NO_MATCHING_RTR: Self = Self(0x2007);

    /// Whether RDMAP has refused the source of a read.
    pub fn denies_read(self) -> bool {
        self.0 >> 8 == 1 && self != Self::CANNOT_INVALIDATE
    }

    /// The Terminate for this. It quotes the headers of the `culprit` if a buffer was at fault.
    pub fn terminate(self, culprit: &[u8]) -> Vec<u8> {
        const LENGTH_AND_DDP: u8 = 0xc0;
        const RDMAP: u8 = 0x20;
        let (flags, size) = match self.0 >> 8 {
            _ if self.denies_read() => (LENGTH_AND_DDP | RDMAP, UNTAGGED_HEADER + READ_REQUEST),
            0x11 => (LENGTH_AND_DDP, TAGGED_HEADER),
            0x12 => (LENGTH_AND_DDP, UNTAGGED_HEADER),
            _ => (0, 0),
        };
        let mut segment = Message::Terminate(self).header(true);
        match culprit.get(..size).filter(|_| flags != 0) {
            Some(headers) => {
                segment.extend([flags, 0]);
                segment.extend((culprit.len() as u16).to_be_bytes());
                segment.extend(headers);
            }
            None => segment.extend([0, 0]),
        }
        segment
    }
}

impl Tag {
    pub fn of(buffer: Remote) -> Self {
        Self {
            key: buffer.key,
            address: buffer.address,
        }
    }

    pub fn plus(self, bytes: u32) -> Self {
        Self {
            address: self.address.wrapping_add(bytes.into()),
            ..self
        }
    }

    pub fn range(self, length: u32) -> Remote {
        Remote {
            address: self.address,
            key: self.key,
            length,
        }
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        Some(Self {
            key: reader.u32()?,
            address: reader.u64()?,
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        [&self.key.to_be_bytes()[..], &self.address.to_be_bytes()].concat()
    }
}

impl Message {
    /// All of a segment but its payload.
    pub fn header(self, last: bool) -> Vec<u8> {
        let untagged = |words: [u32; 4]| words.map(u32::to_be_bytes).concat();
        let (opcode, fields) = match self {
            Self::Write(tag) => (0, tag.to_bytes()),
            Self::ReadRequest { msn, sink, source } => {
                let (length, source) = (source.length.to_be_bytes(), Tag::of(source).to_bytes());
                let start = untagged([0, 1, msn, 0]);
                (1, [start, sink.to_bytes(), length.into(), source].concat())
            }
            Self::ReadResponse(tag) => (2, tag.to_bytes()),
            Self::Send {
                at,
                solicited,
                invalidate,
            } => (
                3 + u8::from(invalidate.is_some()) + 2 * u8::from(solicited),
                untagged([invalidate.unwrap_or(0), 0, at.msn, at.offset]),
            ),
            Self::Terminate(Cause(cause)) => {
                let cause = cause.to_be_bytes().into();
                (7, [untagged([0, 2, 1, 0]), cause].concat())
            }
        };
        let flags = (u8::from(is_tagged(opcode)) * TAGGED) | (u8::from(last) * LAST);
        [&[flags | VERSION, (VERSION << 6) | opcode], &fields[..]].concat()
    }
}

fn is_tagged(opcode: u8) -> bool {
    matches!(opcode, 0 | 2)
}

impl<'a> Segment<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Cause> {
        let mut reader = Reader(bytes);
        let [ddp, rdmap] = reader.bytes().ok_or(Cause::MALFORMED)?;
        let (tagged, last, opcode) = (ddp & TAGGED != 0, ddp & LAST != 0, rdmap & 0xf);
        let message = match opcode {
            _ if ddp & 3 != VERSION && tagged => return Err(Cause::TAGGED_VERSION),
            _ if ddp & 3 != VERSION => return Err(Cause::UNTAGGED_VERSION),
            _ if rdmap >> 6 != VERSION => return Err(Cause::RDMAP_VERSION),
            _ if opcode > 7 || tagged != is_tagged(opcode) => return Err(Cause::UNEXPECTED_OPCODE),
            0 => Message::Write(Tag::read(&mut reader).ok_or(Cause::MALFORMED)?),
            2 => Message::ReadResponse(Tag::read(&mut reader).ok_or(Cause::MALFORMED)?),
            _ => untagged(opcode, last, &mut reader).ok_or(Cause::MALFORMED)??,
        };
        Ok(Self {
            message,
            last,
            payload: reader.0,
        })
    }
}

/// `None` if the segment has the wrong size.
fn untagged(opcode: u8, last: bool, reader: &mut Reader<'_>) -> Option<Result<Message, Cause>> {
    let (key, queue, msn, offset) = (reader.u32()?, reader.u32()?, reader.u32()?, reader.u32()?);
    Some(match (opcode, queue) {
        (3..=6, 0) => Ok(Message::Send {
            at: Position { msn, offset },
            solicited: opcode >= 5,
            invalidate: (opcode % 2 == 0).then_some(key),
        }),
        (1, 1) if offset != 0 => Err(Cause::INVALID_OFFSET),
        (1, 1) => {
            let (sink, length) = (Tag::read(reader)?, reader.u32()?);
            let source = Tag::read(reader)?.range(length);
            Ok(
                (last && reader.0.is_empty()).then_some(Message::ReadRequest {
                    msn,
                    sink,
                    source,
                })?,
            )
        }
        (7, 2) => Ok(Message::Terminate(Cause(reader.u16()?))),
        _ => Err(Cause::INVALID_QUEUE),
    })
}
