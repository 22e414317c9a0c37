// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Direct push: a doorbell that is followed by a copy of the work request, so that the adapter
//! need not fetch it.
//!
//! The ring holds the work request too, and that is what runs here. The copy is compared with it.

use super::{
    queues::{send::SendQueue, work::Data},
    transport::Path,
};
use crate::{
    bus::Bus,
    formats::{queues::*, Format},
    net::roce::Header,
};
use messages::qedsim::BAD_PUSH;
use std::collections::BTreeMap;

const WORD: usize = 8;

/// A push has ended. One that was disturbed has no payload, and is only a doorbell.
pub(super) struct Step {
    pub header: PushHeader,
    pub payload: Option<Vec<u8>>,
}

#[derive(Default)]
struct Window {
    /// The first half of a header that is written 4 bytes at a time.
    half: [u8; 4],
    /// The push that has had the window to itself so far.
    open: Option<(PushHeader, Vec<u8>)>,
    /// Bytes that headers have announced and that have not come. Threads share the window, so
    /// while there are any, nobody knows whose the next bytes are.
    owed: usize,
}

#[derive(Default)]
pub(super) struct Pushes(BTreeMap<(u16, u64), Window>);

fn payload_size(header: &PushHeader) -> usize {
    usize::from(header.size.saturating_sub(1)) * WORD
}

impl Pushes {
    /// Takes a write of 4 or 8 bytes, which can end two pushes.
    pub fn write(&mut self, dpi: u16, offset: u64, data: &[u8]) -> [Option<Step>; 2] {
        let window = self.0.entry((dpi, offset / WINDOW_SIZE)).or_default();
        match ((offset % WINDOW_SIZE) as usize, data.len()) {
            (0, WORD) => window.begin(PushHeader::parse(data)),
            (0, _) => {
                window.half.copy_from_slice(data);
                [None, None]
            }
            (4, _) => window.begin(PushHeader::parse(&[&window.half, data].concat())),
            (offset, _) => [window.extend(offset - WORD, data), None],
        }
    }

    /// Drops the pushes that a program, killed perhaps, left unfinished on a requester that ends.
    pub fn forget(&mut self, icid: u16) {
        for window in self.0.values_mut() {
            if window
                .open
                .take_if(|(header, _)| header.icid == icid)
                .is_some()
            {
                window.owed = 0;
            }
        }
    }
}

impl Window {
    fn abort(&mut self) -> Option<Step> {
        self.open.take().map(|(header, _)| Step {
            header,
            payload: None,
        })
    }

    fn begin(&mut self, header: PushHeader) -> [Option<Step>; 2] {
        let aborted = self.abort();
        let alone = self.owed == 0 && payload_size(&header) > 0;
        self.owed += payload_size(&header);
        self.open = Some((header, Vec::new()));
        [aborted, if alone { None } else { self.abort() }]
    }

    fn extend(&mut self, offset: usize, data: &[u8]) -> Option<Step> {
        self.owed = self.owed.saturating_sub(data.len());
        let (_, payload) = self.open.as_mut()?;
        if offset != payload.len() {
            return self.abort();
        }
        payload.extend(data);
        let done = self
            .open
            .take_if(|(header, payload)| payload.len() >= payload_size(header));
        done.map(|(header, payload)| Step {
            header,
            payload: Some(payload),
        })
    }
}

/// Checks a push against the work request that was just fetched. Only RoCE has a `path`.
pub(super) fn verify(
    bus: &Bus,
    queue: &SendQueue,
    path: Option<&Path>,
    header: PushHeader,
    payload: &[u8],
) {
    let result = PushType::try_from(header.dpm_type).and_then(|kind| match kind {
        PushType::Legacy => verify_legacy(queue.last_wqe(), payload),
        PushType::Enhanced => {
            let path = path.ok_or("an enhanced push on iWARP")?;
            Ok(verify_enhanced(queue, path, header, payload)?)
        }
    });
    if let Err(text) = result {
        bus.violation(BAD_PUSH, format_args!("icid {}: {text}", header.icid));
    }
}

/// The payload is the WQE, with the bytes of each word reversed.
fn verify_legacy(wqe: &[u8], payload: &[u8]) -> Result<(), String> {
    let pushed: Vec<_> = payload
        .chunks(WORD)
        .flat_map(|word| word.iter().rev())
        .copied()
        .collect();
    if pushed != wqe {
        return Err(format!("pushed {pushed:02x?}, but the ring has {wqe:02x?}"));
    }
    Ok(())
}

/// The payload is a whole packet from the end of its BTH on.
fn verify_enhanced(
    queue: &SendQueue,
    path: &Path,
    push: PushHeader,
    payload: &[u8],
) -> Result<(), &'static str> {
    let route = path.route;
    if route.source == route.destination {
        return Err("an enhanced push to the QP's own address");
    }
    // libqedr leaves the XRC header out of the size that it announces.
    let Some(work) = queue.works.back().filter(|_| !path.xrc) else {
        return Ok(());
    };
    let data = match &work.data {
        Data::Inline(data) => &data[..],
        Data::Gather(_) if work.length == 0 => &[],
        Data::Gather(_) => return Err("an enhanced push of data that is not inline"),
    };
    let header = Header {
        first: true,
        last: true,
        ..work.request().ok_or("not a request")?
    };
    let mut packet = Vec::new();
    header.write_extensions(&mut packet);
    packet.extend(data);

    if (push.opcode, push.s_flg) != (header.opcode(), work.solicited) {
        Err("the opcode or the solicited flag differs from the ring's")
    } else if push.completion_flg != work.signaled {
        Err("the completion flag differs from the ring's")
    } else if usize::from(push.wqe_size) != packet.len() || !payload.starts_with(&packet) {
        Err("the packet differs from the work request in the ring")
    } else {
        Ok(())
    }
}
