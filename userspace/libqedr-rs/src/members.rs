// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The queues that complete into a CQ, and what the CQ has promised them.

use core::sync::atomic::{compiler_fence, AtomicU32, Ordering::Acquire};

use hsi::{
    Entry, Fault, Key, Ledger, Owner, Owners, Reservations, Shape, SharedLedger, Slot, Table,
};
use ibverbs::{defaults, insert_growing, Errno, Result, Shared};

use crate::ring::Doorbell;

/// An SRQ, as the CQs of its QPs see it.
pub(crate) struct SharedAccount {
    pub(crate) ledger: SharedLedger,
    pub(crate) depth: u32,
}

/// A QP or an XRC SRQ, as its CQs see it. The ledger of a queue that it lacks has no slots.
pub(crate) struct Member {
    /// The QP's or the SRQ's number. A QP gets it only after it has joined its CQs.
    pub(crate) number: AtomicU32,
    pub(crate) send: Ledger<Vec<Slot>>,
    pub(crate) receive: Ledger<Vec<Slot>>,
    pub(crate) srq: Option<Shared<SharedAccount>>,
}

impl Member {
    pub(crate) fn new(
        send: Option<Shape>,
        receive: Option<Shape>,
        srq: Option<Shared<SharedAccount>>,
    ) -> Result<Shared<Self>> {
        let ledger =
            |shape: Option<Shape>| defaults(shape.map_or(0, Shape::slots)).map(Ledger::new);
        Shared::new(Self {
            number: 0.into(),
            send: ledger(send)?,
            receive: ledger(receive)?,
            srq,
        })
    }
}

impl Owner for Member {
    type Slots = Vec<Slot>;

    #[inline(always)]
    fn send(&self) -> Option<&Ledger<Vec<Slot>>> {
        Some(&self.send)
    }

    #[inline(always)]
    fn receive(&self) -> Option<&Ledger<Vec<Slot>>> {
        Some(&self.receive)
    }

    #[inline(always)]
    fn shared(&self) -> Option<&SharedLedger> {
        self.srq.as_ref().map(|srq| &srq.ledger)
    }
}

/// What one of a QP's queues can put into a CQ.
#[derive(Clone)]
pub(crate) enum Demand {
    /// The depth of a queue of its own.
    Own(u32),
    /// The depth of an SRQ, which all its QPs on that CQ share.
    Shared(Shared<SharedAccount>),
}

pub(crate) struct Members {
    /// A copy of one entry of the table. Many CQs serve one QP, and this spares them the lookup.
    first: (Key, Shared<Member>),
    /// Stands in for that while there is none. It has no requests, so no entry can complete one.
    nobody: Shared<Member>,
    table: Table<Vec<Entry<Shared<Member>>>>,
    /// The XRC SRQs, by rising id.
    xrc: Vec<(u16, Shared<Member>)>,
    /// Only a CQ that ignores overruns keeps these.
    reservations: Option<Reservations>,
    /// The SRQs that have a reservation, and how many QPs use each.
    sharers: Vec<(Shared<SharedAccount>, u32)>,
    doorbell: Doorbell<u64>,
}

impl Members {
    pub(crate) fn new(doorbell: Doorbell<u64>, reservations: Option<Reservations>) -> Result<Self> {
        let nobody = Member::new(None, None, None)?;
        let first = (Key::default(), nobody.clone());
        Ok(Self {
            first,
            nobody,
            table: Table::new(Vec::new()),
            xrc: Vec::new(),
            reservations,
            sharers: Vec::new(),
            doorbell,
        })
    }

    /// Promises room for a queue's entries.
    pub(crate) fn reserve(&mut self, demand: &Demand) -> Result {
        let Some(reservations) = &mut self.reservations else {
            return Ok(());
        };
        let depth = match demand {
            Demand::Own(depth) => *depth,
            Demand::Shared(srq) => {
                if let Some((_, users)) = self.sharers.iter_mut().find(|(known, _)| known.same(srq))
                {
                    *users += 1;
                    return Ok(());
                }
                self.sharers.try_reserve(1)?;
                srq.depth
            }
        };
        if !reservations.reserve(depth) {
            let (free, setting) = (reservations.free(), crate::cq::overrun_setting());
            log!(OVERRUN_RING_FULL, "a queue of {depth} does not fit in the {free} entries that its CQ has left; raise {setting}");
            return Err(Errno::NO_MEMORY);
        }
        if let Demand::Shared(srq) = demand {
            ibverbs::push_reserved(&mut self.sharers, (srq.clone(), 1))?;
        }
        Ok(())
    }

    /// Takes back what [`reserve`](Self::reserve) promised.
    pub(crate) fn release(&mut self, demand: &Demand) {
        let Some(reservations) = &mut self.reservations else {
            return;
        };
        match demand {
            Demand::Own(depth) => reservations.release(*depth),
            Demand::Shared(srq) => self.sharers.retain_mut(|(known, users)| {
                *users -= u32::from(known.same(srq));
                if *users == 0 {
                    reservations.release(srq.depth);
                }
                *users != 0
            }),
        }
    }

    /// Adds one queue of a QP.
    pub(crate) fn add(&mut self, member: &Shared<Member>, demand: &Demand) -> Result<Key> {
        self.reserve(demand)?;
        let inserted = insert_growing(&mut self.table, member.clone());
        let key = inserted.inspect_err(|_| self.release(demand))?;
        if self.first.0 == Key::default() {
            self.first = (key, member.clone());
        }
        Ok(key)
    }

    pub(crate) fn remove(&mut self, key: Key, demand: &Demand) {
        if self.first.0 == key {
            self.first = (Key::default(), self.nobody.clone());
        }
        self.table.remove(key);
        self.release(demand);
    }

    /// Adds an XRC SRQ, whose depth is reserved already.
    pub(crate) fn add_xrc(&mut self, id: u16, member: Shared<Member>) -> Result {
        self.xrc.try_reserve(1)?;
        self.xrc.insert(
            self.xrc.partition_point(|(other, _)| *other < id),
            (id, member),
        );
        Ok(())
    }

    pub(crate) fn xrc_account(&self, id: u16) -> Option<&Shared<SharedAccount>> {
        self.find_xrc(id)?.srq.as_ref()
    }

    pub(crate) fn remove_xrc(&mut self, id: u16) {
        if let Some(depth) = self.xrc_account(id).map(|srq| srq.depth) {
            self.release(&Demand::Own(depth));
        }
        self.xrc.retain(|(other, _)| *other != id);
    }
}

impl Owners for Members {
    type Owner = Member;

    #[inline(always)]
    fn find(&self, key: Key) -> Option<&Member> {
        if key == self.first.0 {
            return Some(&self.first.1);
        }
        let member = &**self.table.get(key)?;
        // Or the compiler merges the two ways before their loads, which makes the first longer.
        compiler_fence(Acquire);
        Some(member)
    }

    fn find_xrc(&self, srq: u16) -> Option<&Member> {
        let index = self.xrc.binary_search_by_key(&srq, |(id, _)| *id).ok()?;
        self.xrc.get(index).map(|(_, member)| &**member)
    }

    #[inline(always)]
    fn ring(&self, doorbell: u64) {
        self.doorbell.ring(doorbell);
    }

    #[cold]
    fn fault(&self, fault: Fault, entry: [u64; 4]) {
        log!(
            BAD_CQE,
            "dropped a completion entry ({fault:?}): {entry:016x?}"
        );
    }
}
