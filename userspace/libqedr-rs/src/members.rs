// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The queues that complete into a CQ, and what the CQ has promised them.

use core::ops::Range;
use core::sync::atomic::{compiler_fence, AtomicU32, Ordering::Acquire};

use hsi::{
    Completion, Direction, Entry, Fault, Key, Ledger, NewestEntry, Owner, Owners, Reservations,
    Shape, SharedLedger, Slot, Table,
};
use ibverbs::{defaults, insert_growing, Errno, QpProbe, Result, Shared};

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
    /// For a QP with an SRQ.
    probe: Option<QpProbe>,
    newest_send: NewestEntry,
    newest_receive: NewestEntry,
}

impl Member {
    pub(crate) fn new(
        send: Option<Shape>,
        receive: Option<Shape>,
        srq: Option<Shared<SharedAccount>>,
        probe: Option<QpProbe>,
    ) -> Result<Shared<Self>> {
        let ledger =
            |shape: Option<Shape>| defaults(shape.map_or(0, Shape::slots)).map(Ledger::new);
        Shared::new(Self {
            number: 0.into(),
            send: ledger(send)?,
            receive: ledger(receive)?,
            srq,
            probe,
            newest_send: NewestEntry::default(),
            newest_receive: NewestEntry::default(),
        })
    }

    fn ledger(&self, direction: Direction) -> &Ledger<Vec<Slot>> {
        match direction {
            Direction::Send => &self.send,
            Direction::Receive => &self.receive,
        }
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

    fn newest_entry(&self, direction: Direction) -> Option<&NewestEntry> {
        Some(match direction {
            Direction::Send => &self.newest_send,
            Direction::Receive => &self.newest_receive,
        })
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

/// One queue of a QP, in the table of its CQ.
struct Place {
    member: Shared<Member>,
    direction: Direction,
    demand: Demand,
    /// Whether firmware does not serve the queue, so that the CQ flushes its requests itself.
    flushing: bool,
    /// Whether the QP has gone, and is kept only for the receives that it took from its SRQ.
    destroyed: bool,
}

pub(crate) struct Members {
    /// A copy of one entry of the table. Many CQs serve one QP, and this spares them the lookup.
    first: (Key, Shared<Member>),
    /// Stands in for that while there is none. It has no requests, so no entry can complete one.
    nobody: Shared<Member>,
    table: Table<Vec<Entry<Place>>>,
    /// How many of its places are taken.
    taken: usize,
    /// The places that may have requests to flush.
    to_flush: Range<usize>,
    /// Whether the device has gone, so that every queue is flushed.
    failed: bool,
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
        let nobody = Member::new(None, None, None, None)?;
        let first = (Key::default(), nobody.clone());
        Ok(Self {
            first,
            nobody,
            table: Table::new(Vec::new()),
            taken: 0,
            to_flush: 0..0,
            failed: false,
            xrc: Vec::new(),
            reservations,
            sharers: Vec::new(),
            doorbell,
        })
    }

    /// Whether [`reserve`](Self::reserve) is sure to find room.
    pub(crate) fn has_room(&self, demand: &Demand) -> bool {
        let depth = match demand {
            Demand::Own(depth) => *depth,
            Demand::Shared(srq) => srq.depth,
        };
        self.reservations
            .as_ref()
            .is_none_or(|it| it.free() >= depth)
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
            let (free, setting) = (reservations.free(), crate::overrun::setting_name());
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

    pub(crate) fn places(&self) -> usize {
        self.table.capacity()
    }

    /// Whether the table has to grow for another queue.
    pub(crate) fn is_full(&self) -> bool {
        self.taken == self.places()
    }

    /// Adds one queue of a QP, whose `demand` is reserved already. A failure releases that.
    pub(crate) fn add(
        &mut self,
        member: &Shared<Member>,
        direction: Direction,
        demand: Demand,
    ) -> Result<Key> {
        let place = Place {
            member: member.clone(),
            direction,
            demand: demand.clone(),
            flushing: false,
            destroyed: false,
        };
        let key = insert_growing(&mut self.table, place).inspect_err(|_| self.release(&demand))?;
        self.taken += 1;
        if self.first.0 == Key::default() {
            self.first = (key, member.clone());
        }
        Ok(key)
    }

    pub(crate) fn remove(&mut self, key: Key) {
        if self.first.0 == key {
            self.first = (Key::default(), self.nobody.clone());
        }
        if let Some(place) = self.table.remove(key) {
            self.taken -= 1;
            self.release(&place.demand);
        }
    }

    /// Marks the place of a destroyed QP if it stands for an SRQ, and returns whether it does.
    pub(crate) fn keep_for_srq(&mut self, key: Key) -> bool {
        self.table.get_mut(key).is_some_and(|place| {
            place.destroyed = matches!(place.demand, Demand::Shared(_));
            place.destroyed
        })
    }

    /// The key of that place, if [`keep_for_srq`](Self::keep_for_srq) has marked it.
    pub(crate) fn destroyed_at(&self, index: usize) -> Option<Key> {
        let (key, place) = self.table.at(index)?;
        place.destroyed.then_some(key)
    }

    /// Starts or goes on flushing a queue. Returns whether it has any request.
    pub(crate) fn flush(&mut self, key: Key) -> bool {
        let Some(place) = self.table.get_mut(key) else {
            return false;
        };
        place.flushing = true;
        if place.member.ledger(place.direction).outstanding() == 0 {
            return false;
        }
        let (index, old) = (key.index(), &self.to_flush);
        self.to_flush = match old.is_empty() {
            true => index..index + 1,
            false => old.start.min(index)..old.end.max(index + 1),
        };
        true
    }

    pub(crate) fn stop_flushing(&mut self, key: Key) {
        if let Some(place) = self.table.get_mut(key) {
            place.flushing = false;
        }
    }

    pub(crate) fn flush_all(&mut self) {
        // Going through all again finds a request that was being posted when the device went.
        if !self.failed || self.to_flush.is_empty() {
            (self.failed, self.to_flush) = (true, 0..self.places());
        }
    }

    #[inline(always)]
    pub(crate) fn is_flushing(&self) -> bool {
        !self.to_flush.is_empty()
    }

    /// The first place of `to_flush`, if it has a request to flush.
    fn first_to_flush(&self) -> Option<&Place> {
        let (_, place) = self.table.at(self.to_flush.start)?;
        let due = place.member.ledger(place.direction).outstanding() != 0;
        (due && (place.flushing || self.failed)).then_some(place)
    }

    /// Whether [`next_flushed`](Self::next_flushed) has a completion.
    pub(crate) fn has_flushed(&mut self) -> bool {
        while self.is_flushing() && self.first_to_flush().is_none() {
            self.to_flush.start += 1;
        }
        self.is_flushing()
    }

    pub(crate) fn next_flushed(&mut self) -> Option<(&Member, Completion)> {
        let place = self.has_flushed().then(|| self.first_to_flush())??;
        let completion = place
            .member
            .ledger(place.direction)
            .flush_oldest(place.direction)?;
        Some((&place.member, completion))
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
        let member = &*self.table.get(key)?.member;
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

    /// Firmware is not known to tell the driver of a QP that fails with a completion. The driver
    /// needs to know, to raise `IBV_EVENT_QP_LAST_WQE_REACHED`.
    #[cold]
    fn failed(&self, member: &Member) {
        member.probe.iter().for_each(QpProbe::query);
    }

    #[cold]
    fn fault(&self, fault: Fault, entry: [u64; 4]) {
        log!(
            BAD_CQE,
            "dropped a completion entry ({fault:?}): {entry:016x?}"
        );
    }
}
