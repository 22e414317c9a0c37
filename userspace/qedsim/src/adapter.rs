// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The adapter as its user sees it, and the dispatch of accesses, commands and frames.

use crate::{
    bus::Bus,
    chip::{
        management::{Management, MAILBOX},
        pci::ConfigSpace,
        registers::{Registers, Target},
        slow_path::{Command, Reply, SlowPath},
    },
    formats::{chip::*, commands::ReturnCode, Format},
    net::{
        ethernet::Ethernet,
        ll2::Ll2,
        roce::{self, Kind},
    },
    rdma::Rdma,
    ring::PAGE,
    Config, Memory, Stats, Violation,
};
use messages::qedsim::{BAD_ACCESS, BAD_COMMAND};
use std::{mem::take, rc::Rc, time::Duration};

/// An address space of the PCI function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// Configuration space.
    Config,
    /// BAR 0.
    Registers,
    /// BAR 2.
    Doorbells,
    /// BAR 4. The virtual machine monitor emulates the table in it.
    Msix,
}

impl Region {
    /// Its size in bytes.
    pub const fn size(self) -> u64 {
        match self {
            Self::Config => 4 << 10,
            Self::Registers => 128 << 10,
            Self::Doorbells => 8 << 20,
            Self::Msix => 64 << 10,
        }
    }

    fn admits(self, offset: u64, size: usize) -> bool {
        let inside = offset < self.size() && size as u64 <= self.size() - offset;
        let natural = matches!(size, 1 | 2 | 4 | 8) && offset % size as u64 == 0;
        inside && (natural || matches!(self, Self::Config | Self::Msix))
    }
}

/// What firmware knows while the function is loaded.
#[derive(Default)]
struct Function {
    slow_path: Option<SlowPath>,
    ethernet: Ethernet,
    ll2: Ll2,
    rdma: Option<Rdma>,
}

/// One port of a FastLinQ adapter, with one PCI function.
pub struct Adapter {
    bus: Bus,
    pci: ConfigSpace,
    management: Management,
    function: Function,
}

impl Adapter {
    /// An adapter that has just been powered on.
    pub fn new(config: Config, memory: Rc<dyn Memory>) -> Self {
        let (pci, cable) = (ConfigSpace::new(config.atomics), !config.link_down);
        let mut bus = Bus::new(config, memory);
        let management = Management::new(&mut bus, cable);
        Self {
            bus,
            pci,
            management,
            function: Function::default(),
        }
    }

    /// Resets the PCI function. The cable and the counters stay as they are.
    pub fn reset(&mut self) {
        self.unload();
        self.bus.registers = Registers::new();
        self.bus.interrupts = Default::default();
        self.management = Management::new(&mut self.bus, self.management.cable());
    }

    fn unload(&mut self) {
        self.function = Function::default();
        self.bus.events.clear();
    }

    fn admits(&self, region: Region, offset: u64, size: usize) -> bool {
        let admitted = region.admits(offset, size);
        if !admitted {
            let text = format!("an access of {size} bytes at {offset:#x} of {region:?}");
            self.bus.violation(BAD_ACCESS, text);
        }
        admitted
    }

    /// The guest reads from a region.
    pub fn read(&mut self, region: Region, offset: u64, data: &mut [u8]) {
        data.fill(0);
        if !self.admits(region, offset, data.len()) {
            return;
        }
        match region {
            Region::Config => self.pci.read(offset as usize, data),
            Region::Registers => {
                for (part, offset) in data.chunks_mut(4).zip((offset as u32..).step_by(4)) {
                    let target = self.bus.registers.target(offset);
                    let word = self.bus.registers.word(target).to_le_bytes();
                    part.copy_from_slice(&word[offset as usize % 4..][..part.len()]);
                }
            }
            Region::Doorbells | Region::Msix => {}
        }
    }

    /// The guest writes to a region.
    pub fn write(&mut self, region: Region, offset: u64, data: &[u8]) {
        if !self.admits(region, offset, data.len()) {
            return;
        }
        match region {
            Region::Config => self.pci.write(offset as usize, data),
            Region::Registers => {
                for (part, offset) in data.chunks(4).zip((offset as u32..).step_by(4)) {
                    self.write_register(offset, part);
                }
            }
            Region::Doorbells => {
                if let Err(text) = self.ring(offset, data) {
                    self.bus
                        .violation(BAD_ACCESS, format!("doorbell at {offset:#x}: {text}"));
                }
            }
            Region::Msix => {}
        }
    }

    fn write_register(&mut self, offset: u32, part: &[u8]) {
        let target = self.bus.registers.target(offset);
        let word = self.bus.registers.word(target);
        let mut bytes = word.to_le_bytes();
        bytes[offset as usize % 4..][..part.len()].copy_from_slice(part);
        let value = u32::from_le_bytes(bytes);
        *word = value;

        let Target::Register(address) = target else {
            return;
        };
        match address {
            MAILBOX => self.management.command(&mut self.bus, value),
            // The clean-up of whatever an earlier driver left behind.
            XSDM_REG_OPERATION_GEN => {
                self.unload();
                self.bus.registers.set(FINAL_CLEANUP_ACK, 1);
            }
            DMAE_REG_GO_C0..=DMAE_REG_GO_C31 => {
                self.bus
                    .run_dmae((address - DMAE_REG_GO_C0) / 4, |bus, address, value| {
                        bus.registers.set(address, value);
                        bus.interrupt_register_written(address, value);
                    });
            }
            _ => self.bus.interrupt_register_written(address, value),
        }
    }

    /// BAR 2 starts with a word for each connection of the kernel. The pages of RDMA follow.
    fn ring(&mut self, offset: u64, data: &[u8]) -> Result<(), String> {
        let (bus, function) = (&mut self.bus, &mut self.function);
        let pages = u64::from(bus.registers.get(DORQ_REG_PF_MIN_ADDR_REG1)) * u64::from(PAGE);
        if let Some(offset) = offset.checked_sub(pages) {
            let size = u64::from(PAGE) << (bus.registers.get(DORQ_REG_PF_DPI_BIT_SHIFT) % 32);
            // A program may keep its page mapped, and ring, while the driver is being removed.
            let Some(rdma) = &mut function.rdma else {
                return Ok(());
            };
            return rdma.ring(bus, (offset / size) as u16, offset % size, data);
        }
        if data.len() != CoreDoorbell::SIZE {
            return Err(format!("{} bytes", data.len()));
        }
        let (cid, producer) = ((offset / 4) as u16, CoreDoorbell::parse(data).producer);
        if function.ethernet.ring(bus, cid, producer) || function.ll2.ring(bus, cid, producer) {
            return Ok(());
        }
        match &function.slow_path {
            None => function.slow_path = Some(SlowPath::open(bus, cid)?),
            Some(slow_path) if slow_path.cid == cid => {}
            Some(_) => return Err(format!("connection {cid} has no queue")),
        }
        while let Some(command) = self.next_command(producer) {
            self.obey(command);
        }
        Ok(())
    }

    fn next_command(&mut self, producer: u16) -> Option<Command> {
        self.function.slow_path.as_mut()?.next(&self.bus, producer)
    }

    fn obey(&mut self, command: Command) {
        match self.execute(command) {
            Ok(Reply::Event(code)) => command.complete(&mut self.bus, code),
            Ok(Reply::Sent) => {}
            Err(text) => {
                let Command {
                    protocol,
                    code,
                    cid,
                    ..
                } = command;
                let text = format!("command {code} of protocol {protocol} on cid {cid}: {text}");
                self.bus.violation(BAD_COMMAND, text);
                command.complete(&mut self.bus, ReturnCode::GeneralErr as u8);
            }
        }
    }

    fn execute(&mut self, command: Command) -> Result<Reply, String> {
        let (bus, function) = (&mut self.bus, &mut self.function);
        let slow_path = function
            .slow_path
            .as_mut()
            .ok_or("the function has stopped")?;
        match Protocol::try_from(command.protocol)? {
            Protocol::Common => match CommonCommand::try_from(command.code)? {
                name @ CommonCommand::PfStart => slow_path.start(command.parameters(bus, name))?,
                name @ CommonCommand::PfStop => {
                    command.trace(bus, name);
                    command.complete(bus, 0);
                    slow_path.deliver_events(bus);
                    self.unload();
                    return Ok(Reply::Sent);
                }
                name @ (CommonCommand::PfUpdate | CommonCommand::Empty) => command.trace(bus, name),
            },
            _ if !slow_path.started() => return Err("the function has not started".into()),
            Protocol::Eth => return function.ethernet.execute(bus, command),
            Protocol::Core => function.ll2.execute(bus, command)?,
            Protocol::Roce | Protocol::Iwarp => {
                return Rdma::execute(&mut function.rdma, bus, command)
            }
        }
        Ok(Reply::OK)
    }

    /// A frame arrives from the wire.
    pub fn receive(&mut self, frame: &[u8]) {
        if self.bus.arrive(frame) {
            self.deliver(frame, false);
        }
    }

    fn deliver(&mut self, frame: &[u8], looped: bool) {
        let (bus, function) = (&mut self.bus, &mut self.function);
        match (&mut function.rdma, roce::parse(frame)) {
            (Some(_), Ok(packet)) if packet.header.kind == Kind::Datagram => {
                if looped || function.ethernet.is_own(bus, packet.route.destination_mac) {
                    function.ll2.receive(bus, &packet);
                }
            }
            (Some(rdma), Ok(packet)) => {
                if !looped {
                    bus.stats.rdma_rx_bytes += packet.payload.len() as u64;
                }
                rdma.receive(bus, &packet);
            }
            (Some(_), Err(roce::Rejected::Damaged)) => {}
            _ => function.ethernet.receive(bus, frame),
        }
    }

    /// Sets the clock, which counts from any fixed moment and never goes back.
    pub fn set_time(&mut self, now: Duration) {
        self.bus.now = now;
    }

    /// Does a bounded amount of the work that accesses, frames and the clock have caused.
    pub fn run(&mut self) {
        const TURNS: usize = 16;
        for _ in 0..TURNS {
            let busy = self
                .function
                .rdma
                .as_mut()
                .is_some_and(|rdma| rdma.run(&mut self.bus));
            while let Some(frame) = self.bus.port.take_looped() {
                self.deliver(&frame, true);
            }
            if !busy {
                break;
            }
        }
        if let Some(rdma) = &mut self.function.rdma {
            rdma.deliver_notifications(&mut self.bus);
        }
        if let Some(slow_path) = &mut self.function.slow_path {
            slow_path.deliver_events(&mut self.bus);
        }
        self.management.remind(&mut self.bus);
    }

    /// When [`Self::run`] or [`Self::take_frame`] next has something to do, if nothing happens first.
    pub fn deadline(&self) -> Option<Duration> {
        let rdma = self
            .function
            .rdma
            .as_ref()
            .and_then(|rdma| rdma.deadline(&self.bus));
        rdma.into_iter()
            .chain(self.bus.port.deadline(self.bus.now))
            .min()
    }

    /// Plugs the cable in, or pulls it.
    pub fn set_link(&mut self, up: bool) {
        self.management.set_cable(&mut self.bus, up);
    }

    /// Puts a line of the user's in the trace.
    pub fn mark(&mut self, text: &str) {
        self.bus.trace(format_args!("mark {text}"));
    }

    /// Returns a bit for each MSI-X vector that is to be signalled.
    pub fn take_interrupts(&mut self) -> u32 {
        self.bus.take_interrupts()
    }

    /// Returns the next frame for the wire. While frames are not taken, RDMA senders pause.
    pub fn take_frame(&mut self) -> Option<Vec<u8>> {
        self.bus.port.take_frame(self.bus.now)
    }

    /// Returns the violations since the last call.
    pub fn take_violations(&mut self) -> Vec<Violation> {
        self.bus.violations.take()
    }

    /// Returns the lines of the trace since the last call.
    pub fn take_trace(&mut self) -> String {
        self.bus.trace.take()
    }

    /// Returns the next part of a pcap file of all frames: sent, received and looped back.
    pub fn take_capture(&mut self) -> Vec<u8> {
        self.bus.port.capture.as_mut().map(take).unwrap_or_default()
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        self.bus.stats
    }
}
