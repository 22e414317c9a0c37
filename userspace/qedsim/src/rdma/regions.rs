// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Memory regions and windows: who may touch which bytes, and where those are on the bus.

use crate::{
    bus::Bus,
    formats::{commands::*, queues::*},
    net::roce::Remote,
};
use std::{collections::BTreeMap, ops::Range};

const SMALLEST_PAGE_LOG: u8 = 12;

/// A kind of access. The order is that of the bits in a WQE.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    RemoteRead,
    RemoteWrite,
    Atomic,
    LocalRead,
    LocalWrite,
}

/// On whose behalf a key is used.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub pd: u16,
    pub qp: u16,
    /// May use fast registration, and the reserved key, which stands for all bus addresses.
    pub privileged: bool,
}

/// The key, the range or the access is not allowed.
pub(super) struct Denied;

/// A place in a region's memory.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Without pages, `offset` is a bus address.
    pages: Option<Pages>,
    offset: u64,
}

#[derive(Clone, Copy)]
struct Pages {
    list: u64,
    size_log: u8,
    /// The list leads to further lists, with two to the power of this many entries each.
    second_level_log: Option<u8>,
}

/// What a valid key stands for.
#[derive(Clone, Copy)]
struct Grant {
    start: u64,
    length: u64,
    place: Place,
    rights: [bool; 5],
    /// For a window: its region's task id, and the only QP that may use it.
    bound: Option<(u32, u16)>,
}

struct Region {
    kind: TidType,
    pd: u16,
    key: u8,
    second_level_log: Option<u8>,
    may_bind: bool,
    windows: u32,
    grant: Option<Grant>,
}

/// By task id, which is a key without its low byte.
#[derive(Default)]
pub(super) struct Regions(BTreeMap<u32, Region>);

impl Place {
    fn plus(self, bytes: u64) -> Self {
        Self {
            offset: self.offset.wrapping_add(bytes),
            ..self
        }
    }

    /// Where `address` is in the first of the pages.
    fn paged(list: u64, size_log: u8, second_level_log: Option<u8>, address: u64) -> Self {
        let size_log = size_log + SMALLEST_PAGE_LOG;
        let pages = Some(Pages {
            list,
            size_log,
            second_level_log,
        });
        Self {
            pages,
            offset: address % (1 << size_log),
        }
    }

    /// The bus address, and how many bytes are contiguous from it.
    pub fn locate(self, bus: &Bus) -> (u64, u64) {
        let Some(Pages {
            list,
            size_log,
            second_level_log,
        }) = self.pages
        else {
            return (self.offset, u64::MAX);
        };
        let (page, within) = (self.offset >> size_log, self.offset % (1 << size_log));
        let base = match second_level_log {
            Some(log) => bus.pointer(bus.pointer(list, page >> log), page % (1 << log)),
            None => bus.pointer(list, page),
        };
        (base.wrapping_add(within), (1 << size_log) - within)
    }

    /// Calls `visit` with each contiguous part of the next `size` bytes.
    fn walk(self, bus: &Bus, size: usize, mut visit: impl FnMut(u64, Range<usize>)) {
        let mut done = 0;
        while done < size {
            let (address, run) = self.plus(done as u64).locate(bus);
            let end = done + run.min((size - done) as u64) as usize;
            visit(address, done..end);
            done = end;
        }
    }

    pub fn read(self, bus: &Bus, data: &mut [u8]) {
        self.walk(bus, data.len(), |address, part| {
            bus.read(address, &mut data[part])
        });
    }

    pub fn write(self, bus: &Bus, data: &[u8]) {
        self.walk(bus, data.len(), |address, part| {
            bus.write(address, &data[part])
        });
    }
}

impl Grant {
    fn place_of(&self, address: u64, length: u64) -> Result<Place, Denied> {
        let offset = address.checked_sub(self.start).ok_or(Denied)?;
        let inside = offset <= self.length && length <= self.length - offset;
        inside.then(|| self.place.plus(offset)).ok_or(Denied)
    }
}

fn wide(high: u8, low: u32) -> u64 {
    (u64::from(high) << 32) | u64::from(low)
}

impl Regions {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn register(&mut self, it: RegisterTid) -> Result<(), String> {
        let kind = TidType::try_from(it.tid_type)?;
        if it.itid == RDMA_RESERVED_LKEY || self.0.contains_key(&it.itid) {
            return Err(format!("task {} is in use", it.itid));
        }
        // A list's page has 512 entries for each 4 KiB.
        let second_level_log = it.two_level_pbl.then_some(it.pbl_page_size_log + 9);
        let rights = [
            it.remote_read,
            it.remote_write,
            it.remote_atomic,
            it.local_read,
            it.local_write,
        ];
        let (start, length, place) = if it.dma_mr {
            (
                0,
                u64::MAX,
                Place {
                    pages: None,
                    offset: 0,
                },
            )
        } else {
            let place = Place::paged(it.pbl_base.0, it.page_size_log, second_level_log, it.va.0);
            (
                if it.zero_based { 0 } else { it.va.0 },
                wide(it.length_hi, it.length_lo),
                place,
            )
        };
        let grant = Grant {
            start,
            length,
            place,
            rights,
            bound: None,
        };
        let region = Region {
            kind,
            pd: it.pd,
            key: it.key,
            second_level_log,
            may_bind: it.enable_mw_bind,
            windows: 0,
            grant: (kind == TidType::RegisteredMr).then_some(grant),
        };
        self.0.insert(it.itid, region);
        Ok(())
    }

    /// A task that is not registered is no violation: after a drain, qed itself names task 0.
    pub fn deregister(&mut self, itid: u32) -> ReturnCode {
        if self.0.get(&itid).is_none_or(|region| region.windows > 0) {
            return ReturnCode::DeregisterMrBadStateErr;
        }
        let grant = self.0.remove(&itid).and_then(|region| region.grant);
        self.unbind(grant);
        ReturnCode::Ok
    }

    fn unbind(&mut self, grant: Option<Grant>) {
        let bound = grant.and_then(|grant| grant.bound);
        if let Some(parent) = bound.and_then(|(parent, _)| self.0.get_mut(&parent)) {
            parent.windows -= 1;
        }
    }

    /// The region of the owner's domain that `key` names, whatever its low byte.
    fn owned(&mut self, owner: Owner, key: u32) -> Result<&mut Region, Denied> {
        self.0
            .get_mut(&(key >> 8))
            .filter(|region| region.pd == owner.pd)
            .ok_or(Denied)
    }

    fn grant(&self, owner: Owner, key: u32) -> Result<&Grant, Denied> {
        let region = self
            .0
            .get(&(key >> 8))
            .filter(|it| it.pd == owner.pd && it.key == key as u8);
        let grant = region.and_then(|region| region.grant.as_ref());
        grant
            .filter(|grant| grant.bound.is_none_or(|(_, qp)| qp == owner.qp))
            .ok_or(Denied)
    }

    /// Checks an access. One of no bytes is allowed with any key.
    pub fn check(&self, owner: Owner, range: Remote, access: Access) -> Result<Place, Denied> {
        let local = matches!(access, Access::LocalRead | Access::LocalWrite);
        if range.length == 0 || (range.key == RDMA_RESERVED_LKEY && local && owner.privileged) {
            return Ok(Place {
                pages: None,
                offset: range.address,
            });
        }
        let grant = self.grant(owner, range.key)?;
        grant.rights[access as usize].then_some(()).ok_or(Denied)?;
        grant.place_of(range.address, range.length.into())
    }

    /// Calls `visit` with the place of each part of the `size` bytes from `offset` in a list.
    fn walk(
        &self,
        (owner, access): (Owner, Access),
        list: &[Remote],
        mut offset: usize,
        size: usize,
        mut visit: impl FnMut(Place, Range<usize>),
    ) -> Result<(), Denied> {
        let mut done = 0;
        for &entry in list {
            let skipped = offset.min(entry.length as usize);
            let part = (entry.length as usize - skipped).min(size - done);
            if part > 0 {
                visit(
                    self.check(owner, entry, access)?.plus(skipped as u64),
                    done..done + part,
                );
            }
            (offset, done) = (offset - skipped, done + part);
        }
        Ok(())
    }

    pub fn gather(
        &self,
        bus: &Bus,
        owner: Owner,
        list: &[Remote],
        offset: usize,
        data: &mut [u8],
    ) -> Result<(), Denied> {
        let who = (owner, Access::LocalRead);
        self.walk(who, list, offset, data.len(), |place, part| {
            place.read(bus, &mut data[part])
        })
    }

    pub fn scatter(
        &self,
        bus: &Bus,
        owner: Owner,
        list: &[Remote],
        offset: usize,
        data: &[u8],
    ) -> Result<(), Denied> {
        let who = (owner, Access::LocalWrite);
        self.walk(who, list, offset, data.len(), |place, part| {
            place.write(bus, &data[part])
        })
    }

    pub fn fast_register(&mut self, owner: Owner, it: &WqeFastRegister) -> Result<(), Denied> {
        let region = self.owned(owner, it.l_key)?;
        if !owner.privileged || region.kind != TidType::Fmr || region.grant.is_some() {
            return Err(Denied);
        }
        (region.key, region.may_bind) = (it.l_key as u8, it.bind_en);
        region.grant = Some(Grant {
            start: if it.zero_based { 0 } else { it.addr.0 },
            length: wide(it.length_hi, it.length_lo),
            place: Place::paged(
                it.pbl_addr.0,
                it.page_size_log,
                region.second_level_log,
                it.addr.0,
            ),
            rights: [
                it.remote_read,
                it.remote_write,
                it.enable_atomic,
                it.local_read,
                it.local_write,
            ],
            bound: None,
        });
        Ok(())
    }

    /// Binds a type 2 window.
    pub fn bind(&mut self, owner: Owner, it: &WqeBind) -> Result<(), Denied> {
        let length = wide(it.length_hi, it.length_lo);
        let parent = *self.grant(owner, it.parent_l_key)?;
        let place = parent.place_of(it.addr.0, length)?;
        let writes = it.remote_write || it.enable_atomic;
        let may_bind = self.owned(owner, it.parent_l_key)?.may_bind && parent.bound.is_none();
        let window = self.owned(owner, it.l_key)?;
        if !may_bind
            || (writes && !parent.rights[Access::LocalWrite as usize])
            || window.kind != TidType::Mw
            || window.grant.is_some()
        {
            return Err(Denied);
        }
        window.key = it.l_key as u8;
        window.grant = Some(Grant {
            start: if it.zero_based { 0 } else { it.addr.0 },
            length,
            place,
            rights: [
                it.remote_read,
                it.remote_write,
                it.enable_atomic,
                false,
                false,
            ],
            bound: Some((it.parent_l_key >> 8, owner.qp)),
        });
        self.owned(owner, it.parent_l_key)?.windows += 1;
        Ok(())
    }

    /// Invalidates a fast-registered region or a window. One that is not valid stays so.
    pub fn invalidate(&mut self, owner: Owner, key: u32) -> Result<(), Denied> {
        let usable = self.grant(owner, key).is_ok();
        let region = self.owned(owner, key)?;
        if region.kind == TidType::RegisteredMr
            || region.windows > 0
            || (region.grant.is_some() && !usable)
        {
            return Err(Denied);
        }
        let grant = region.grant.take();
        self.unbind(grant);
        Ok(())
    }
}
