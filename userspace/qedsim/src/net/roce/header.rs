// SPDX-License-Identifier: GPL-2.0 OR MIT

//! InfiniBand's base transport header, and the extended headers that its opcode calls for.

use super::Route;
use crate::net::frame::Reader;

/// Packet, message and queue pair numbers have 24 bits on the wire.
pub(crate) const PSN_MASK: u32 = 0xff_ffff;

const XRC: u8 = 0xa0;
const UD_SEND_ONLY: u8 = 0x64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Send,
    Write,
    Read,
    CompareSwap,
    FetchAdd,
    ReadResponse,
    Ack,
    AtomicAck,
    Datagram,
}

impl Kind {
    /// Every kind that a connected QP can get.
    #[cfg(any(test, fuzzing))]
    pub const CONNECTED: [Self; 8] = [
        Self::Send,
        Self::Write,
        Self::Read,
        Self::CompareSwap,
        Self::FetchAdd,
        Self::ReadResponse,
        Self::Ack,
        Self::AtomicAck,
    ];

    pub fn is_response(self) -> bool {
        matches!(self, Self::ReadResponse | Self::Ack | Self::AtomicAck)
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::CompareSwap | Self::FetchAdd)
    }
}

/// What the last packet of a message may carry besides data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Extra {
    #[default]
    None,
    Immediate(u32),
    Invalidate(u32),
}

/// Memory of the responder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Remote {
    pub address: u64,
    pub key: u32,
    pub length: u32,
}

/// What an acknowledgement says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Syndrome {
    #[default]
    Ack,
    /// No receive is posted. The number encodes how long to wait.
    NotReady(u8),
    Sequence,
    InvalidRequest,
    RemoteAccess,
    RemoteOperation,
    Reserved,
}

impl Syndrome {
    fn encode(self) -> u8 {
        match self {
            Self::Ack => 0x1f, // without a count of credits
            Self::NotReady(timer) => 0x20 | timer,
            Self::Sequence => 0x60,
            Self::InvalidRequest => 0x61,
            Self::RemoteAccess => 0x62,
            Self::RemoteOperation => 0x63,
            Self::Reserved => 0x7f,
        }
    }

    fn decode(byte: u8) -> Self {
        match byte {
            0x00..=0x1f => Self::Ack,
            0x20..=0x3f => Self::NotReady(byte & 0x1f),
            0x60 => Self::Sequence,
            0x61 => Self::InvalidRequest,
            0x62 => Self::RemoteAccess,
            0x63 => Self::RemoteOperation,
            _ => Self::Reserved,
        }
    }
}

/// Each reliable opcode's kind, whether it is first and last in its message, and its extra.
const OPCODES: [(u8, Kind, bool, bool, Extra); 23] = [
    (0x00, Kind::Send, true, false, Extra::None),
    (0x01, Kind::Send, false, false, Extra::None),
    (0x02, Kind::Send, false, true, Extra::None),
    (0x03, Kind::Send, false, true, Extra::Immediate(0)),
    (0x04, Kind::Send, true, true, Extra::None),
    (0x05, Kind::Send, true, true, Extra::Immediate(0)),
    (0x06, Kind::Write, true, false, Extra::None),
    (0x07, Kind::Write, false, false, Extra::None),
    (0x08, Kind::Write, false, true, Extra::None),
    (0x09, Kind::Write, false, true, Extra::Immediate(0)),
    (0x0a, Kind::Write, true, true, Extra::None),
    (0x0b, Kind::Write, true, true, Extra::Immediate(0)),
    (0x0c, Kind::Read, true, true, Extra::None),
    (0x0d, Kind::ReadResponse, true, false, Extra::None),
    (0x0e, Kind::ReadResponse, false, false, Extra::None),
    (0x0f, Kind::ReadResponse, false, true, Extra::None),
    (0x10, Kind::ReadResponse, true, true, Extra::None),
    (0x11, Kind::Ack, true, true, Extra::None),
    (0x12, Kind::AtomicAck, true, true, Extra::None),
    (0x13, Kind::CompareSwap, true, true, Extra::None),
    (0x14, Kind::FetchAdd, true, true, Extra::None),
    (0x16, Kind::Send, false, true, Extra::Invalidate(0)),
    (0x17, Kind::Send, true, true, Extra::Invalidate(0)),
];

/// The transport headers of a packet. Fields that its opcode has no header for are ignored when
/// it is written, and zero when it is parsed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Header {
    pub kind: Kind,
    pub first: bool,
    pub last: bool,
    pub xrc: bool,
    pub solicited: bool,
    pub ack_request: bool,
    pub psn: u32,
    pub xrc_srq: u32,
    pub source_qp: u32,
    pub remote: Remote,
    /// What an atomic swaps in or adds; in its acknowledgement, what was there.
    pub operand: u64,
    pub compare: u64,
    pub syndrome: Syndrome,
    pub msn: u32,
    pub extra: Extra,
}

impl Header {
    /// The opcode, without the bits of the transport service.
    pub fn opcode(&self) -> u8 {
        let blank = match self.extra {
            Extra::None => Extra::None,
            Extra::Immediate(_) => Extra::Immediate(0),
            Extra::Invalidate(_) => Extra::Invalidate(0),
        };
        let shape = (self.kind, self.first, self.last, blank);
        let row = OPCODES
            .iter()
            .find(|row| (row.1, row.2, row.3, row.4) == shape);
        row.expect("the transport builds only reliable packets that have an opcode")
            .0
    }

    fn has_reth(&self) -> bool {
        self.first && matches!(self.kind, Kind::Write | Kind::Read)
    }

    fn has_aeth(&self) -> bool {
        self.kind.is_response() && (self.first || self.last)
    }

    pub(super) fn write(&self, route: &Route, pad: u8, out: &mut Vec<u8>) {
        const MIGRATED: u8 = 0x40;
        out.push(self.opcode() | if self.xrc { XRC } else { 0 });
        out.push((u8::from(self.solicited) << 7) | MIGRATED | (pad << 4));
        out.extend(route.p_key.to_be_bytes());
        out.extend((route.destination_qp & PSN_MASK).to_be_bytes());
        out.extend(((u32::from(self.ack_request) << 31) | self.psn & PSN_MASK).to_be_bytes());
        self.write_extensions(out);
    }

    pub fn write_extensions(&self, out: &mut Vec<u8>) {
        if self.xrc && !self.kind.is_response() {
            out.extend((self.xrc_srq & PSN_MASK).to_be_bytes());
        }
        if self.has_reth() || self.kind.is_atomic() {
            out.extend(self.remote.address.to_be_bytes());
            out.extend(self.remote.key.to_be_bytes());
        }
        if self.has_reth() {
            out.extend(self.remote.length.to_be_bytes());
        }
        if self.has_aeth() {
            let word = (u32::from(self.syndrome.encode()) << 24) | self.msn & PSN_MASK;
            out.extend(word.to_be_bytes());
        }
        if self.kind.is_atomic() || self.kind == Kind::AtomicAck {
            out.extend(self.operand.to_be_bytes());
        }
        if self.kind.is_atomic() {
            out.extend(self.compare.to_be_bytes());
        }
        if let Extra::Immediate(word) | Extra::Invalidate(word) = self.extra {
            out.extend(word.to_be_bytes());
        }
    }

    /// Also returns the partition key and the destination QP.
    pub(super) fn parse(reader: &mut Reader<'_>) -> Option<(Self, u16, u32)> {
        let [opcode, flags] = reader.bytes()?;
        let (p_key, destination_qp, sequence) = (reader.u16()?, reader.u32()?, reader.u32()?);
        let xrc = opcode & 0xe0 == XRC;
        let reliable = if xrc { opcode & !XRC } else { opcode };
        let (_, kind, first, last, extra) = match opcode {
            UD_SEND_ONLY => (opcode, Kind::Datagram, true, true, Extra::None),
            _ => *OPCODES.iter().find(|row| row.0 == reliable)?,
        };
        let mut header = Self {
            kind,
            first,
            last,
            xrc,
            solicited: flags & 0x80 != 0,
            ack_request: sequence >> 31 != 0,
            psn: sequence & PSN_MASK,
            extra,
            ..Self::default()
        };
        header.parse_extensions(reader)?;
        Some((header, p_key, destination_qp & PSN_MASK))
    }

    fn parse_extensions(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        if self.kind == Kind::Datagram {
            // The queue key comes first.
            self.source_qp = reader.u64()? as u32 & PSN_MASK;
        }
        if self.xrc && !self.kind.is_response() {
            self.xrc_srq = reader.u32()? & PSN_MASK;
        }
        if self.has_reth() || self.kind.is_atomic() {
            let (address, key) = (reader.u64()?, reader.u32()?);
            let length = if self.has_reth() { reader.u32()? } else { 8 };
            self.remote = Remote {
                address,
                key,
                length,
            };
        }
        if self.has_aeth() {
            let word = reader.u32()?;
            (self.syndrome, self.msn) = (Syndrome::decode((word >> 24) as u8), word & PSN_MASK);
        }
        if self.kind.is_atomic() || self.kind == Kind::AtomicAck {
            self.operand = reader.u64()?;
        }
        if self.kind.is_atomic() {
            self.compare = reader.u64()?;
        }
        if let Extra::Immediate(word) | Extra::Invalidate(word) = &mut self.extra {
            *word = reader.u32()?;
        }
        Some(())
    }
}
