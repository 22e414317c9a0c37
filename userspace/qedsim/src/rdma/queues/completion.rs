// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completion queues, and the notification queues that tell the driver of them.

use crate::{
    bus::Bus,
    chip::interrupts::IndexSlot,
    faults::Deed,
    formats::{
        chip::{CNQ_CONSUMERS, USTORM_QZONE_SIZE},
        commands::*,
        queues::*,
        Format, Hex,
    },
    ring::{ReportedRing, Ring},
};
use std::collections::{BTreeMap, VecDeque};

struct NotificationQueue {
    ring: ReportedRing,
    /// The register in which the driver counts what it has taken.
    consumer: u32,
    waiting: VecDeque<Hex>,
}

struct CompletionQueue {
    ring: Ring,
    handle: Hex,
    dpi: u16,
    vector: usize,
    toggle: bool,
    produced: u32,
    consumed: u32,
    /// How many of the newest entries would not wake a program that waits for solicited ones.
    unsolicited: u32,
    armed: u8,
    notifications: u16,
    overflowed: bool,
    users: u32,
}

pub(crate) struct CompletionQueues {
    queues: BTreeMap<u16, CompletionQueue>,
    vectors: Vec<NotificationQueue>,
    first_vector: u8,
    /// Queues whose QPs firmware has yet to fail.
    overflowed: Vec<u16>,
}

impl CompletionQueue {
    fn waiting(&self) -> u32 {
        self.produced.wrapping_sub(self.consumed)
    }

    fn write(&mut self, bus: &mut Bus, entry: &impl Format, solicited: bool) {
        self.toggle ^= self.ring.at_start();
        let address = self.ring.next(bus);
        let mut bytes = entry.to_bytes();
        if let Some(status) = bus.faults.cqe_status.take() {
            bytes[CQE_FLAGS + 1] = status;
        }
        if let Some(kind) = bus.faults.cqe_type.take() {
            bytes[CQE_FLAGS] = (bytes[CQE_FLAGS] & !0b110) | (kind << 1);
        }
        if let Some(length) = bus.faults.cqe_length.take() {
            bytes[CQE_LENGTH..][..4].copy_from_slice(&length.to_le_bytes());
        }
        // The entry becomes valid with its last byte to be written.
        bytes[CQE_FLAGS] |= u8::from(!self.toggle);
        bus.write(address, &bytes);
        bus.write(
            address.wrapping_add(CQE_FLAGS as u64),
            &[bytes[CQE_FLAGS] ^ 1],
        );
        self.produced = self.produced.wrapping_add(1);
        self.unsolicited = if solicited {
            0
        } else {
            self.unsolicited.saturating_add(1)
        };
    }

    /// An armed queue notifies as soon as it has an entry that the driver has not taken, even one
    /// from before it was armed.
    fn notify(&mut self, bus: &mut Bus, vectors: &mut [NotificationQueue]) {
        let any = self.armed & ARM_ANY != 0 && self.waiting() > 0;
        let solicited = self.armed & ARM_SOLICITED != 0 && self.waiting() > self.unsolicited;
        if any || solicited {
            self.armed = 0;
            self.notifications = self.notifications.wrapping_add(1);
            let Self { vector, handle, .. } = *self;
            if bus
                .faults
                .on_time(bus.now, Deed::Notification { vector, handle })
            {
                vectors[vector].waiting.push_back(handle);
            }
        }
    }
}

impl CompletionQueues {
    /// `list` is the address of the parameters of each notification queue.
    pub fn new(bus: &mut Bus, init: FuncInit, list: u64) -> Result<Self, String> {
        if init.cq_ring_mode != 0 {
            return Err("16-bit CQ doorbells are not emulated".into());
        }
        let vector = |index: u64| {
            let it: CnqParameters = bus.load(list.wrapping_add(index * CnqParameters::SIZE as u64));
            bus.trace(format_args!("command cnq{it}"));
            let ring = Ring::new(it.pbl_base_addr, it.num_pbl_pages, size_of::<Hex>())?;
            let consumer = CNQ_CONSUMERS + USTORM_QZONE_SIZE * u32::from(it.queue_zone_num);
            bus.registers.set(consumer, 0);
            let ring = ReportedRing::new(ring, IndexSlot::new(it.sb_num, it.sb_index)?);
            Ok(NotificationQueue {
                ring,
                consumer,
                waiting: VecDeque::new(),
            })
        };
        Ok(Self {
            queues: BTreeMap::new(),
            vectors: (0..init.num_cnqs.into())
                .map(vector)
                .collect::<Result<_, String>>()?,
            first_vector: init.cnq_start_offset,
            overflowed: Vec::new(),
        })
    }

    pub fn len(&self) -> usize {
        self.queues.len()
    }

    pub fn create(&mut self, icid: u16, it: CreateCq) -> Result<(), String> {
        let vector = usize::from(it.cnq_id.wrapping_sub(self.first_vector));
        if vector >= self.vectors.len() {
            return Err(format!("no notification queue {}", it.cnq_id));
        }
        if it.is_two_level_pbl != 0 {
            return Err("CQs with two levels of page lists are not emulated".into());
        }
        if self.queues.contains_key(&icid) {
            return Err("the CQ exists".into());
        }
        let ring = Ring::new(it.pbl_addr, it.pbl_num_pages, SendCqe::SIZE)?;
        let queue = CompletionQueue {
            ring: ring.cut(it.max_cqes.saturating_add(1))?,
            handle: it.cq_handle,
            dpi: it.dpi,
            vector,
            toggle: false,
            produced: 0,
            consumed: 0,
            unsolicited: 0,
            armed: 0,
            notifications: 0,
            overflowed: false,
            users: 0,
        };
        self.queues.insert(icid, queue);
        Ok(())
    }

    pub fn destroy(&mut self, icid: u16) -> Result<DestroyedCq, String> {
        let queue = self.queues.get(&icid).ok_or("no such CQ")?;
        if queue.users > 0 {
            return Err(format!("{} queues still complete into the CQ", queue.users));
        }
        let cnq_num = queue.notifications;
        self.queues.remove(&icid);
        Ok(DestroyedCq { cnq_num })
    }

    /// Counts a user of the CQ that a command names, and returns the CQ's icid.
    pub fn attach(&mut self, cid: u32) -> Result<u16, String> {
        let icid = cid as u16;
        self.queues
            .get_mut(&icid)
            .ok_or(format!("no CQ {icid}"))?
            .users += 1;
        Ok(icid)
    }

    /// Undoes [`Self::attach`], and returns how many entries the CQ has ever had.
    pub fn detach(&mut self, icid: Option<u16>) -> u32 {
        icid.and_then(|icid| self.queues.get_mut(&icid))
            .map_or(0, |queue| {
                queue.users -= 1;
                queue.produced
            })
    }

    pub fn ring(&mut self, bus: &mut Bus, dpi: u16, doorbell: CqDoorbell) -> Result<(), String> {
        let Some(queue) = self
            .queues
            .get_mut(&doorbell.icid)
            .filter(|queue| queue.dpi == dpi)
        else {
            return Ok(());
        };
        // That is what recovery finds in the record of a CQ whose doorbell has never rung.
        if doorbell.agg_cmd == DB_AGG_CMD_NOP {
            return Ok(());
        }
        let step = doorbell.value.wrapping_sub(queue.consumed) as i32;
        if i64::from(step) > i64::from(queue.waiting()) {
            return Err(format!(
                "{} entries taken of {}",
                doorbell.value, queue.produced
            ));
        }
        match doorbell.agg_cmd {
            DB_AGG_CMD_MAX if step < 0 => {}
            DB_AGG_CMD_MAX | DB_AGG_CMD_SET => queue.consumed = doorbell.value,
            other => return Err(format!("aggregation command {other}")),
        }
        queue.armed |= doorbell.agg_flags;
        queue.notify(bus, &mut self.vectors);
        Ok(())
    }

    /// Adds an entry, whose toggle bit is clear, or overflows.
    pub fn push(&mut self, bus: &mut Bus, icid: u16, entry: &impl Format, solicited: bool) {
        let Some(queue) = self.queues.get_mut(&icid) else {
            return;
        };
        let rules = bus.config.cq_overflow;
        let full = queue.waiting() >= (queue.ring.slots() - 1).saturating_sub(rules.slack);
        let fits = !full && (rules.recover || !queue.overflowed);
        let first = !std::mem::replace(&mut queue.overflowed, !fits) && !fits;

        let written = fits || (first && rules.write && queue.waiting() < queue.ring.slots());
        let name = if written { "written" } else { "lost" };
        bus.trace(format_args!("cqe {name} cq={icid}{entry}"));
        if written {
            queue.write(bus, entry, solicited);
            queue.notify(bus, &mut self.vectors);
        }
        if !rules.only_qps && (first || (!fits && rules.repeat)) {
            bus.raise(AsyncEvent::CqOverflowErr, queue.handle);
        }
        if first && (rules.fails_qps || rules.only_qps) {
            self.overflowed.push(icid);
        }
    }

    pub fn notify(&mut self, vector: usize, handle: Hex) {
        if let Some(queue) = self.vectors.get_mut(vector) {
            queue.waiting.push_back(handle);
        }
    }

    pub fn take_overflowed(&mut self) -> Option<u16> {
        self.overflowed.pop()
    }

    /// Moves as many notifications to their queues as those have room for.
    pub fn deliver_notifications(&mut self, bus: &mut Bus) {
        for queue in &mut self.vectors {
            while queue
                .ring
                .has_room(bus.registers.get(queue.consumer) as u16)
            {
                let Some(Hex(handle)) = queue.waiting.pop_front() else {
                    break;
                };
                queue.ring.push(bus, &handle.to_le_bytes());
            }
        }
    }
}
