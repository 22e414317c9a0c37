// SPDX-License-Identifier: GPL-2.0 OR MIT

//! MPA (RFC 5044 and 6581): the frames that start a connection, and the FPDUs that follow.

use crate::{
    formats::iwarp::{Handshake, Rtr},
    net::frame::{get_u16, Reader},
};

pub(crate) const MOST_PRIVATE_DATA: usize = 512;
pub(crate) const REQUEST: &Key = b"MPA ID Req Frame";
pub(crate) const REPLY: &Key = b"MPA ID Rep Frame";

type Key = [u8; 16];

const HEADER: usize = size_of::<Key>() + 4;
const MARKERS: u8 = 0x80;
const CRC: u8 = 0x40;
const REJECT: u8 = 0x20;
const ENHANCED: u8 = 0x10;

const LENGTH_FIELD: usize = 2;
const CRC_FIELD: usize = 4;

/// A request or a reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Frame {
    pub revision: u8,
    pub crc: bool,
    pub reject: bool,
    /// The private data starts with [`Terms`].
    pub enhanced: bool,
    pub private_data: Vec<u8>,
}

/// What the sender of an enhanced frame offers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Terms {
    pub ird: u16,
    pub ord: u16,
    /// In peer-to-peer mode, a set of [`Rtr`].
    pub rtrs: Option<u8>,
}

impl Frame {
    pub fn to_bytes(&self, key: &Key) -> Vec<u8> {
        let flag = |set: bool, flag: u8| u8::from(set) * flag;
        let flags = flag(self.crc, CRC) | flag(self.reject, REJECT) | flag(self.enhanced, ENHANCED);
        let length = (self.private_data.len() as u16).to_be_bytes();
        [
            &key[..],
            &[flags, self.revision],
            &length,
            &self.private_data,
        ]
        .concat()
    }

    /// Takes a frame off the front of `stream`, once all of it is there.
    pub fn take(stream: &mut Vec<u8>, key: &Key) -> Result<Option<Self>, Handshake> {
        if stream.iter().zip(key).any(|(got, wanted)| got != wanted) {
            return Err(Handshake::MpaInvalidPacket);
        }
        let Some(&[flags, revision, high, low]) = stream.get(key.len()..HEADER) else {
            return Ok(None);
        };
        if !matches!(revision, 1 | 2) {
            return Err(Handshake::MpaNotSupportedVer);
        }
        let length = usize::from(u16::from_be_bytes([high, low]));
        let reject = key == REPLY && flags & REJECT != 0;
        let enhanced = revision == 2 && flags & ENHANCED != 0;
        let unusable = flags & MARKERS != 0 || (enhanced && length < 4);
        if length > MOST_PRIVATE_DATA || (unusable && !reject) {
            return Err(Handshake::MpaInvalidPacket);
        }
        Ok((stream.len() >= HEADER + length).then(|| Self {
            revision,
            crc: flags & CRC != 0,
            reject,
            enhanced,
            private_data: stream.drain(..HEADER + length).skip(HEADER).collect(),
        }))
    }

    pub fn terms(&self) -> Option<Terms> {
        const DEPTH: u16 = 0x3fff;
        let mut reader = Reader(&self.private_data);
        let (ird, ord) = (reader.u16()?, reader.u16()?);
        let kinds = [
            (ird & 0x4000, Rtr::Send),
            (ord & 0x8000, Rtr::Write),
            (ord & 0x4000, Rtr::Read),
        ];
        let offered = kinds.iter().filter(|(bit, _)| *bit != 0);
        self.enhanced.then(|| Terms {
            ird: ird & DEPTH,
            ord: ord & DEPTH,
            rtrs: (ird & 0x8000 != 0).then(|| offered.map(|&(_, kind)| kind as u8).sum()),
        })
    }
}

/// The longest DDP segment whose FPDU has at most `size` bytes.
pub(crate) fn capacity(size: usize) -> usize {
    size / 4 * 4 - LENGTH_FIELD - CRC_FIELD
}

pub(crate) fn fpdu(segment: &[u8], crc: bool) -> Vec<u8> {
    let mut fpdu = [&(segment.len() as u16).to_be_bytes(), segment].concat();
    fpdu.resize(fpdu.len().next_multiple_of(4), 0);
    let sum = if crc { crc32c::crc32c(&fpdu) } else { 0 };
    fpdu.extend(sum.to_le_bytes());
    fpdu
}

#[derive(Debug, PartialEq)]
pub(crate) struct WrongCrc;

/// Takes an FPDU off the front of `stream`, once all of it is there, and returns its DDP segment.
pub(crate) fn take_fpdu<'a>(
    stream: &mut &'a [u8],
    crc: bool,
) -> Option<Result<&'a [u8], WrongCrc>> {
    let end = LENGTH_FIELD + usize::from(get_u16(stream.get(..LENGTH_FIELD)?, 0));
    let (covered, rest) = stream.split_at_checked(end.next_multiple_of(4))?;
    let (sum, rest) = rest.split_first_chunk::<CRC_FIELD>()?;
    *stream = rest;
    let intact = !crc || crc32c::crc32c(covered) == u32::from_le_bytes(*sum);
    Some(intact.then(|| &covered[LENGTH_FIELD..end]).ok_or(WrongCrc))
}
