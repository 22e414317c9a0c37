// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a responder gets its receives from, and how it completes them.

use super::{completion::CompletionQueues, work::List, WorkRing};
use crate::{
    bus::Bus,
    formats::{
        commands::{AsyncEvent, CreateResponder},
        queues::*,
        Format, Hex,
    },
    net::roce::Remote,
    rdma::{
        regions::{Denied, Owner},
        Resources,
    },
    ring::Ring,
};
use std::collections::VecDeque;

/// A receive work request.
#[derive(Default)]
pub(crate) struct Receive {
    pub list: Vec<Remote>,
    /// It cannot be used: it has too many buffers, or is malformed.
    pub unusable: bool,
    /// On an SRQ, the program's name for it.
    pub wr_id: Hex,
    /// On an XRC SRQ, the SRQ's number and CQ.
    pub xrc: Option<(u16, u16)>,
}

enum Source {
    Own {
        ring: WorkRing,
        posted: VecDeque<Receive>,
        cq: u16,
    },
    Shared {
        srq: u16,
        cq: u16,
    },
    /// Each request names an SRQ of this domain.
    Xrc {
        domain: u16,
    },
}

pub(crate) struct ReceiveQueue {
    source: Source,
    handle: Hex,
    owner: Owner,
}

impl ReceiveQueue {
    pub fn new(icid: u16, it: &CreateResponder, shared: &mut Resources) -> Result<Self, String> {
        let source = if it.xrc_flag {
            Source::Xrc {
                domain: it.xrc_domain,
            }
        } else if it.srq_flg {
            shared
                .srqs
                .get(&it.srq)
                .filter(|srq| srq.xrc.is_none())
                .ok_or("no such SRQ")?;
            Source::Shared {
                srq: it.srq,
                cq: shared.cqs.attach(it.cq_cid)?,
            }
        } else {
            let ring = WorkRing::new(icid, Ring::new(it.rq_pbl_addr, it.rq_num_pages, ELEMENT)?);
            Source::Own {
                ring,
                posted: VecDeque::new(),
                cq: shared.cqs.attach(it.cq_cid)?,
            }
        };
        let owner = Owner {
            pd: it.pd,
            qp: icid,
            privileged: it.reserved_key_en,
        };
        Ok(Self {
            source,
            handle: it.qp_handle_for_cqe,
            owner,
        })
    }

    pub fn cq(&self) -> Option<u16> {
        match self.source {
            Source::Own { cq, .. } | Source::Shared { cq, .. } => Some(cq),
            Source::Xrc { .. } => None,
        }
    }

    pub fn srq(&self) -> Option<u16> {
        match self.source {
            Source::Shared { srq, .. } => Some(srq),
            _ => None,
        }
    }

    pub fn is_shared(&self) -> bool {
        !matches!(self.source, Source::Own { .. })
    }

    /// Whose keys a request may use, given the XRC SRQ that it names.
    pub fn owner(&self, shared: &Resources, xrc_srq: u32) -> Result<Owner, AsyncEvent> {
        let Source::Xrc { domain } = self.source else {
            return Ok(self.owner);
        };
        let srq = u16::try_from(xrc_srq)
            .ok()
            .and_then(|number| shared.srqs.get(&number));
        match srq.and_then(|srq| Some((srq.xrc?, srq.pd))) {
            Some((xrc, pd)) if xrc.domain == domain => Ok(Owner {
                pd,
                privileged: xrc.privileged,
                ..self.owner
            }),
            Some(_) => Err(AsyncEvent::XrcDomainErr),
            None => Err(AsyncEvent::InvalidXrcethErr),
        }
    }

    /// Writes `data` at `offset` in the buffers of a receive, for a request of `owner`.
    pub fn fill(
        &self,
        bus: &Bus,
        shared: &Resources,
        owner: Owner,
        Receive { list, .. }: &Receive,
        offset: u32,
        data: &[u8],
    ) -> Result<(), ReceiveStatus> {
        let room: u64 = list.iter().map(|entry| u64::from(entry.length)).sum();
        if u64::from(offset) + data.len() as u64 > room {
            return Err(ReceiveStatus::LocalLengthErr);
        }
        let srq = self.srq().and_then(|srq| shared.srqs.get(&srq));
        let owner = Owner {
            pd: srq.map_or(owner.pd, |srq| srq.pd),
            ..owner
        };
        let placed = shared
            .regions
            .scatter(bus, owner, list, offset as usize, data);
        placed.map_err(|Denied| ReceiveStatus::LocalProtectionErr)
    }

    pub fn locate(&mut self, list: Option<Hex>) {
        if let Source::Own { ring, .. } = &mut self.source {
            ring.locate(list);
        }
    }

    /// Fetches the work requests that a doorbell announces.
    pub fn ring(&mut self, bus: &Bus, value: u16) {
        let Source::Own { ring, posted, .. } = &mut self.source else {
            return;
        };
        for _ in 0..ring.ring(value) {
            let fetched = (!ring.lost).then(|| fetch(bus, ring));
            let list = fetched.and_then(|it| it.map_err(|text| ring.lose(bus, &text)).ok());
            posted.push_back(Receive {
                unusable: list
                    .as_ref()
                    .is_none_or(|list| list.len() > RDMA_MAX_SGE_PER_RQ_WQE),
                list: list.unwrap_or_default(),
                ..Receive::default()
            });
        }
    }

    pub fn take(&mut self, bus: &mut Bus, shared: &mut Resources, xrc_srq: u32) -> Option<Receive> {
        let srq = match &mut self.source {
            Source::Own { posted, .. } => return posted.pop_front(),
            Source::Shared { srq, .. } => *srq,
            Source::Xrc { .. } => xrc_srq as u16,
        };
        shared.srqs.get_mut(&srq)?.take(bus)
    }

    /// Completes a receive that was taken. `entry` says what came of it.
    pub fn complete(
        &mut self,
        bus: &mut Bus,
        cqs: &mut CompletionQueues,
        receive: Receive,
        entry: ReceiveCqe,
        solicited: bool,
    ) {
        let (kind, number, cq) = match (&mut self.source, receive.xrc) {
            (Source::Own { ring, posted, cq }, _) => {
                let count = ring.complete(receive.list.len() as u8);
                let flushed = entry.status == ReceiveStatus::WorkRequestFlushedErr as u8;
                if flushed && bus.config.merge_flushes && !posted.is_empty() {
                    return;
                }
                (CqeType::ResponderRq, count, *cq)
            }
            (Source::Shared { srq, cq }, _) => (CqeType::ResponderSrq, *srq, *cq),
            (Source::Xrc { .. }, Some((srq, cq))) => (CqeType::ResponderXrcSrq, srq, cq),
            (Source::Xrc { .. }, None) => return,
        };
        let entry = ReceiveCqe {
            r#type: kind as u8,
            rq_cons_or_srq_id: number,
            srq_wr_id: receive.wr_id,
            qp_handle: self.handle,
            ..entry
        };
        cqs.push(
            bus,
            cq,
            &entry,
            solicited || entry.status != ReceiveStatus::Ok as u8,
        );
    }

    pub fn abandon(
        &mut self,
        bus: &mut Bus,
        cqs: &mut CompletionQueues,
        receive: Receive,
        status: ReceiveStatus,
    ) {
        let entry = ReceiveCqe {
            status: status as u8,
            ..ReceiveCqe::default()
        };
        self.complete(bus, cqs, receive, entry, false);
    }

    /// Flushes the QP's own receives. Those of an SRQ stay for its other QPs.
    pub fn flush(&mut self, bus: &mut Bus, cqs: &mut CompletionQueues) {
        while let Source::Own { posted, .. } = &mut self.source {
            let Some(receive) = posted.pop_front() else {
                break;
            };
            self.abandon(bus, cqs, receive, ReceiveStatus::WorkRequestFlushedErr);
        }
    }
}

fn fetch(bus: &Bus, ring: &mut WorkRing) -> Result<Vec<Remote>, String> {
    let first = ReceiveSge::parse(&ring.fetch(bus)?);
    if first.num_sges == 0 {
        return Err("a receive without elements".into());
    }
    let mut list = Vec::with_capacity(first.num_sges.into());
    for index in 0..first.num_sges {
        let sge = if index == 0 {
            first
        } else {
            ReceiveSge::parse(&ring.fetch(bus)?)
        };
        if index > 0 && sge.num_sges != 0 {
            return Err("num_sges in an element that is not a receive's first".into());
        }
        let key = (sge.l_key_hi << 26) | sge.l_key_lo;
        list.push(Remote {
            address: sge.addr.0,
            key,
            length: sge.length,
        });
    }
    bus.trace(format_args!(
        "wqe receive icid={}{}",
        ring.icid,
        List(&list)
    ));
    Ok(list)
}
