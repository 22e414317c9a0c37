// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ring on which firmware gets its commands, and the queue on which it answers.

use super::interrupts::IndexSlot;
use crate::{
    bus::Bus,
    formats::{chip::*, Format, Hex},
    ring::{ReportedRing, Ring, PAGE},
};
use std::fmt::Display;

/// A command, which the kernel's sources call a ramrod.
#[derive(Clone, Copy)]
pub(crate) struct Command {
    pub protocol: u8,
    pub code: u8,
    /// The connection that it is about.
    pub cid: u16,
    pub echo: u16,
    /// The address of its parameters.
    pub data: u64,
}

/// How a command ended, unless it was a violation.
pub(crate) enum Reply {
    /// An event carries this return code.
    Event(u8),
    /// The handler has answered on another queue.
    Sent,
}

impl Reply {
    pub const OK: Self = Self::Event(0);
}

impl Command {
    /// Traces a command whose parameters do not matter.
    pub fn trace(&self, bus: &Bus, name: impl Display) {
        bus.trace(format_args!("command {name} cid={}", self.cid));
    }

    /// Fetches and traces the parameters.
    pub fn parameters<T: Format>(&self, bus: &Bus, name: impl Display) -> T {
        let parameters = bus.load(self.data);
        bus.trace(format_args!("command {name} cid={}{parameters}", self.cid));
        parameters
    }

    pub fn complete(&self, bus: &mut Bus, fw_return_code: u8) {
        bus.events.push_back(Event {
            protocol_id: self.protocol,
            opcode: self.code,
            echo: self.echo,
            fw_return_code,
            ..Event::default()
        });
    }
}

/// The slow path of a function that is starting or has started.
pub(crate) struct SlowPath {
    pub cid: u16,
    ring: u64,
    consumer: u16,
    events: Option<ReportedRing>,
}

impl SlowPath {
    /// Finds the ring through the context of the connection whose doorbell rang.
    pub fn open(bus: &Bus, cid: u16) -> Result<Self, String> {
        const CONTEXTS_PER_LINE: u32 = 0x1_0000 / CONTEXT_SIZE;
        const VALID: u64 = 1 << 52;
        let (line, place) = (
            u32::from(cid) / CONTEXTS_PER_LINE,
            u32::from(cid) % CONTEXTS_PER_LINE,
        );
        let entry = bus.registers.get_wide(PSWRQ2_REG_ILT_MEMORY + 8 * line);
        if entry & VALID == 0 {
            return Err(format!("connection {cid} has no context"));
        }
        let offset = u64::from(place * CONTEXT_SIZE) + CONTEXT_SPQ_BASE;
        let ring = bus.pointer((entry << 12).wrapping_add(offset), 0);
        Ok(Self {
            cid,
            ring,
            consumer: 0,
            events: None,
        })
    }

    /// Takes the next command before `producer`.
    pub fn next(&mut self, bus: &Bus, producer: u16) -> Option<Command> {
        const SLOTS: u16 = (PAGE as usize / SlowPathElement::SIZE) as u16;
        if !(1..=SLOTS).contains(&producer.wrapping_sub(self.consumer)) {
            return None;
        }
        let offset = usize::from(self.consumer % SLOTS) * SlowPathElement::SIZE;
        let element: SlowPathElement = bus.load(self.ring.wrapping_add(offset as u64));
        self.consumer = self.consumer.wrapping_add(1);
        Some(Command {
            protocol: element.protocol,
            code: element.command,
            cid: element.cid as u16,
            echo: element.echo,
            data: element.data_ptr.0,
        })
    }

    pub fn started(&self) -> bool {
        self.events.is_some()
    }

    pub fn start(&mut self, start: PfStart) -> Result<(), String> {
        if self.started() {
            return Err("the function has already started".into());
        }
        let ring = Ring::new(
            start.event_ring_pbl_addr,
            start.event_ring_num_pages,
            Event::SIZE,
        )?;
        let slot = IndexSlot::new(start.event_ring_sb_id, start.event_ring_sb_index)?;
        self.events = Some(ReportedRing::new(ring, slot));
        Ok(())
    }

    /// Moves as many waiting events to the event queue as it has room for.
    pub fn deliver_events(&mut self, bus: &mut Bus) {
        let Some(queue) = &mut self.events else {
            return;
        };
        while queue.has_room(bus.registers.get(EVENT_CONSUMER) as u16) {
            let Some(event) = bus.events.pop_front() else {
                break;
            };
            queue.push(bus, &event.to_bytes());
        }
    }
}

impl Bus {
    /// Queues an event that answers no command.
    pub fn raise_event(&mut self, protocol: Protocol, opcode: u8, data: u64, fw_return_code: u8) {
        self.events.push_back(Event {
            protocol_id: protocol as u8,
            opcode,
            fw_return_code,
            data: Hex(data),
            r#async: true,
            ..Event::default()
        });
    }
}
