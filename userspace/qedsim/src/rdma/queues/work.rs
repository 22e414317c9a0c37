// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A work request of a send queue: decoding it, and what it does to local memory.

use crate::{
    bus::Bus,
    formats::{commands::RDMA_RESERVED_LKEY, queues::*, Format},
    net::roce::{Extra, Header, Kind, Remote},
    rdma::regions::{Access, Denied, Owner, Regions},
};
use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    /// Something for the responder. The header lacks only what depends on the packet.
    Request(Header),
    Invalidate(u32),
    FastRegister(WqeFastRegister),
    Bind(WqeBind),
    /// It fails when the requests before it have completed.
    Fail(SendStatus),
}

pub(crate) enum Data {
    Inline(Vec<u8>),
    Gather(Vec<Remote>),
}

pub(crate) struct Work {
    pub operation: Operation,
    pub data: Data,
    pub length: u32,
    pub signaled: bool,
    pub solicited: bool,
    /// It waits for earlier reads and atomics.
    pub fence: bool,
    /// A read that invalidates the key of its first buffer when it is done.
    pub invalidates: Option<u32>,
    pub elements: u8,
}

impl Work {
    pub fn failing(status: SendStatus) -> Self {
        Self {
            operation: Operation::Fail(status),
            data: Data::Gather(Vec::new()),
            length: 0,
            signaled: false,
            solicited: false,
            fence: false,
            invalidates: None,
            elements: 0,
        }
    }

    pub fn request(&self) -> Option<Header> {
        match self.operation {
            Operation::Request(header) => Some(header),
            _ => None,
        }
    }

    /// Whether it is a read or an atomic, which only a response with data completes.
    pub fn fetches(&self) -> bool {
        matches!(self.operation, Operation::Request(Header { kind, .. })
            if kind == Kind::Read || kind.is_atomic())
    }

    pub fn list(&self) -> &[Remote] {
        match &self.data {
            Data::Inline(_) => &[],
            Data::Gather(list) => list,
        }
    }

    /// Whether it may start while `started` works have not completed, of which `fetching` are
    /// reads or atomics. A `depth` of 0 acts as 1.
    pub fn may_start(&self, started: usize, fetching: u32, depth: u32) -> bool {
        match self.operation {
            Operation::Fail(_) => false,
            // An earlier request may need the key again, to be sent again.
            Operation::Invalidate(_) => started == 0,
            _ if self.fence => fetching == 0,
            _ => !self.fetches() || fetching < depth.max(1),
        }
    }

    /// Executes a local operation, or checks the buffers of a request.
    pub fn start(&self, regions: &mut Regions, owner: Owner) -> Result<(), SendStatus> {
        match &self.operation {
            Operation::Invalidate(key) => regions.invalidate(owner, *key),
            Operation::FastRegister(wqe) => regions.fast_register(owner, wqe),
            Operation::Bind(wqe) => regions.bind(owner, wqe),
            _ if self.fetches() => return self.check(regions, owner, Access::LocalWrite),
            _ => return self.check(regions, owner, Access::LocalRead),
        }
        .map_err(|Denied| SendStatus::MemoryMgtOperationErr)
    }

    pub fn check(&self, regions: &Regions, owner: Owner, access: Access) -> Result<(), SendStatus> {
        let mut list = self.list().iter();
        let allowed = list.all(|&entry| regions.check(owner, entry, access).is_ok());
        allowed.then_some(()).ok_or(SendStatus::LocalProtectionErr)
    }

    /// Fills `payload` with its data from `offset` on.
    pub fn gather(
        &self,
        bus: &Bus,
        regions: &Regions,
        owner: Owner,
        offset: u32,
        payload: &mut [u8],
    ) -> Result<(), Denied> {
        match &self.data {
            Data::Inline(data) => {
                payload.copy_from_slice(&data[offset as usize..][..payload.len()]);
                Ok(())
            }
            Data::Gather(list) => regions.gather(bus, owner, list, offset as usize, payload),
        }
    }

    /// Places a part of its response, which may be the `last`.
    pub fn scatter(
        &self,
        bus: &Bus,
        regions: &mut Regions,
        owner: Owner,
        offset: u32,
        data: &[u8],
        last: bool,
    ) -> Result<(), SendStatus> {
        (regions.scatter(bus, owner, self.list(), offset as usize, data))
            .map_err(|Denied| SendStatus::LocalProtectionErr)?;
        let key = self.invalidates.filter(|_| last);
        key.map_or(Ok(()), |key| regions.invalidate(owner, key))
            .map_err(|Denied| SendStatus::MemoryMgtOperationErr)
    }

    /// Decodes a whole WQE. An error is something that no work request can make a provider write.
    pub fn decode(wqe: &[u8], xrc: bool) -> Result<Self, String> {
        let head = WqeHeader::parse(wqe);
        let kind = RequestType::try_from(head.req_type)?;
        let (fixed, open) = match kind {
            RequestType::LocalInvalidate => (1, false),
            RequestType::FastMr => (2, false),
            RequestType::Bind => (3, false),
            RequestType::AtomicCmpAndSwap | RequestType::AtomicAdd => (4, false),
            _ => (2, true),
        };
        if head.wqe_size < fixed || (head.wqe_size > fixed && !open) {
            return Err(format!("{kind} with {} elements", head.wqe_size));
        }
        let mut work = Self {
            signaled: head.comp_flg,
            solicited: head.se_flg,
            fence: head.rd_fence_flg,
            elements: head.wqe_size,
            ..Self::failing(SendStatus::LocalQpOperationErr)
        };
        work.operation = match kind {
            RequestType::LocalInvalidate => {
                Operation::Invalidate(WqeInvalidate::parse(wqe).inv_l_key)
            }
            RequestType::FastMr => Operation::FastRegister(WqeFastRegister::parse(wqe)),
            RequestType::Bind => Operation::Bind(WqeBind::parse(wqe)),
            _ => work.decode_request(kind, head, wqe, xrc)?,
        };
        Ok(work)
    }

    fn decode_request(
        &mut self,
        request: RequestType,
        head: WqeHeader,
        wqe: &[u8],
        xrc: bool,
    ) -> Result<Operation, String> {
        let (kind, extra) = match request {
            RequestType::SendWithImm => (Kind::Send, Extra::Immediate(head.imm_data)),
            RequestType::SendWithInvalidate => (Kind::Send, Extra::Invalidate(head.imm_data)),
            RequestType::RdmaWr => (Kind::Write, Extra::None),
            RequestType::RdmaWrWithImm => (Kind::Write, Extra::Immediate(head.imm_data)),
            RequestType::RdmaRd => (Kind::Read, Extra::None),
            RequestType::AtomicCmpAndSwap => (Kind::CompareSwap, Extra::None),
            RequestType::AtomicAdd => (Kind::FetchAdd, Extra::None),
            _ => (Kind::Send, Extra::None),
        };
        // Whatever a request of this kind does not use may be stale.
        let mut header = Header {
            kind,
            extra,
            xrc,
            ..Header::default()
        };
        header.xrc_srq = if xrc { head.xrc_srq } else { 0 };
        self.length = if kind.is_atomic() { 8 } else { head.length };
        if kind != Kind::Send {
            let WqeRemote { remote_va, r_key } = WqeRemote::parse(&wqe[ELEMENT..]);
            header.remote = Remote {
                address: remote_va.0,
                key: r_key,
                length: self.length,
            };
        }
        let mut body = &wqe[2 * ELEMENT..];
        if kind.is_atomic() {
            let operands = WqeOperands::parse(body);
            header.operand = operands.swap_data;
            header.compare = if kind == Kind::CompareSwap {
                operands.cmp_data
            } else {
                0
            };
            body = &body[ELEMENT..];
        }

        if head.inline_flg {
            if !matches!(kind, Kind::Send | Kind::Write)
                || head.length > ROCE_REQ_MAX_INLINE_DATA_SIZE
                || body.len() != (head.length as usize).next_multiple_of(ELEMENT)
            {
                return Err(format!(
                    "{request} with {} of {} inline bytes",
                    head.length,
                    body.len()
                ));
            }
            let bytes = body.chunks(8).flat_map(|word| word.iter().rev().copied());
            self.data = Data::Inline(bytes.take(head.length as usize).collect());
            return Ok(Operation::Request(header));
        }

        let sges = body.chunks(ELEMENT).map(SendSge::parse);
        let list = sges.map(|sge| Remote {
            address: sge.addr.0,
            key: sge.l_key,
            length: sge.length,
        });
        self.data = Data::Gather(list.collect());
        let total: u64 = self
            .list()
            .iter()
            .map(|entry| u64::from(entry.length))
            .sum();
        if !kind.is_atomic() && total as u32 != head.length {
            return Err(format!(
                "{request} of {} bytes whose buffers have {total}",
                head.length
            ));
        }
        if kind == Kind::Read && head.read_inv_flg {
            self.invalidates = Some(self.list().first().map_or(RDMA_RESERVED_LKEY, |it| it.key));
        }
        Ok(if self.list().len() > RDMA_MAX_SGE_PER_SQ_WQE {
            Operation::Fail(SendStatus::LocalQpOperationErr)
        } else if total > RDMA_MAX_DATA_SIZE_IN_WQE || total != u64::from(self.length) {
            Operation::Fail(SendStatus::LocalLengthErr)
        } else {
            Operation::Request(header)
        })
    }
}

/// Shows a list of buffers in the trace.
pub(super) struct List<'a>(pub &'a [Remote]);

impl fmt::Display for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(
            |(
                i,
                Remote {
                    address,
                    key,
                    length,
                },
            )| { write!(f, " addr{i}={address:#x} length{i}={length} l_key{i}={key}") },
        )
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = [self.signaled, self.solicited, self.fence].map(u8::from);
        write!(
            f,
            " size={} signaled={} solicited={} fence={}",
            self.elements, flags[0], flags[1], flags[2]
        )?;
        match self.operation {
            Operation::Request(header) => show_request(f, &header, self.length)?,
            Operation::Invalidate(key) => write!(f, " l_key={key}")?,
            Operation::FastRegister(wqe) => wqe.fmt(f)?,
            Operation::Bind(wqe) => wqe.fmt(f)?,
            Operation::Fail(status) => write!(f, " fails={status}")?,
        }
        if self.invalidates.is_some() {
            f.write_str(" read_inv=1")?;
        }
        match &self.data {
            Data::Inline(data) => write!(f, " inline_crc={}", crc32fast::hash(data)),
            Data::Gather(list) => List(list).fmt(f),
        }
    }
}

fn show_request(f: &mut fmt::Formatter<'_>, header: &Header, length: u32) -> fmt::Result {
    write!(f, " length={length}")?;
    if header.xrc {
        write!(f, " xrc_srq={}", header.xrc_srq)?;
    }
    if header.kind != Kind::Send {
        write!(
            f,
            " remote_va={:#x} r_key={}",
            header.remote.address, header.remote.key
        )?;
    }
    if header.kind.is_atomic() {
        write!(f, " swap_add={} compare={}", header.operand, header.compare)?;
    }
    match header.extra {
        Extra::None => Ok(()),
        Extra::Immediate(value) => write!(f, " imm={value}"),
        Extra::Invalidate(key) => write!(f, " invalidate={key}"),
    }
}
