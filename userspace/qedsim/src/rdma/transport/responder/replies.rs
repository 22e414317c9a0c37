// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The replies that a responder owes, in the order in which it sends them.

use super::super::{distance, Path, BURST};
use crate::{
    bus::Bus,
    net::roce::{Header, Kind, Remote, Syndrome},
    rdma::regions::{Access, Denied, Owner, Regions},
};
use std::collections::VecDeque;

/// No requester that keeps to its limit of reads and atomics makes this many wait.
const MOST_REPLIES: usize = 1024;

struct Reply {
    /// The next packet. For a read, `remote` is what has yet to be sent.
    header: Header,
    /// For a read: whose key it uses, and whether it has been asked for before.
    read: Option<(Owner, bool)>,
}

#[derive(Default)]
pub(super) struct Replies(VecDeque<Reply>);

impl Replies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.0.len() < MOST_REPLIES
    }

    pub fn drop_reads(&mut self) {
        if let Some(first) = self.0.iter().position(|reply| reply.read.is_some()) {
            self.0.truncate(first);
        }
    }

    /// The answer to a repeated request goes before those to later requests.
    fn insert(&mut self, header: Header, read: Option<(Owner, bool)>) {
        let earlier = |reply: &Reply| distance(reply.header.psn.into(), header.psn) >= 0;
        let place = self.0.iter().rposition(earlier).map_or(0, |last| last + 1);
        self.0.insert(
            place,
            Reply {
                header: Header {
                    first: true,
                    last: true,
                    ..header
                },
                read,
            },
        );
    }

    pub fn acknowledge(&mut self, psn: u32, msn: u32, syndrome: Syndrome) {
        // It says all that a plain acknowledgement just before it would.
        let implied = |Reply { header, .. }: &Reply| {
            (header.kind, header.syndrome) == (Kind::Ack, Syndrome::Ack)
                && distance(header.psn.into(), psn) >= 0
        };
        if self.0.back().is_some_and(implied) {
            self.0.pop_back();
        }
        self.insert(
            Header {
                kind: Kind::Ack,
                psn,
                msn,
                syndrome,
                ..Header::default()
            },
            None,
        );
    }

    pub fn atomic(&mut self, psn: u32, msn: u32, operand: u64) {
        self.insert(
            Header {
                kind: Kind::AtomicAck,
                psn,
                msn,
                operand,
                ..Header::default()
            },
            None,
        );
    }

    /// Answers a read. A repeated one replaces what is left of its earlier answer.
    pub fn read(&mut self, request: &Header, owner: Owner, msn: u32, path: &Path, repeated: bool) {
        if repeated {
            let end = |it: &Header| u64::from(it.psn) + path.packets(it.remote.length);
            let same = |it: &Header| distance(end(it), end(request) as u32) == 0;
            self.0
                .retain(|reply| reply.read.is_none() || !same(&reply.header));
        }
        let Header { psn, remote, .. } = *request;
        let header = Header {
            kind: Kind::ReadResponse,
            psn,
            msn,
            remote,
            ..Header::default()
        };
        self.insert(header, Some((owner, repeated)));
    }

    /// Takes a turn. If a read's key has become invalid, drops all replies and returns where.
    pub fn transmit(&mut self, bus: &mut Bus, regions: &Regions, path: &Path) -> Result<(), u32> {
        for _ in 0..BURST {
            let Some(Reply { header, read }) = self.0.front_mut() else {
                break;
            };
            let Remote {
                address,
                key,
                length,
            } = header.remote;
            let size = length.min(path.mtu);
            header.last = size == length;
            let fill = |bus: &Bus, payload: &mut [u8]| {
                let Some((owner, _)) = *read else {
                    return Ok(());
                };
                let part = Remote {
                    address,
                    key,
                    length: size,
                };
                regions
                    .check(owner, part, Access::RemoteRead)
                    .map(|place| place.read(bus, payload))
            };
            match path.send(bus, *header, size, fill) {
                Ok(()) if !header.last => {
                    let address = address.wrapping_add(size.into());
                    header.remote = Remote {
                        address,
                        key,
                        length: length - size,
                    };
                    (header.first, header.psn) = (false, header.psn.wrapping_add(1));
                }
                Err(Denied) if read.is_some_and(|(_, repeated)| !repeated) => {
                    let psn = header.psn;
                    self.0.clear();
                    return Err(psn);
                }
                _ => drop(self.0.pop_front()),
            }
        }
        Ok(())
    }
}
