// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The adapter as its user sees it.

mod access;
mod commands;
mod injection;

use crate::{
    bus::Bus,
    chip::{management::Management, pci::ConfigSpace, registers::Registers, slow_path::SlowPath},
    formats::iwarp::PRS_REG_SEARCH_TCP,
    net::{
        ethernet::Ethernet,
        ll2::Ll2,
        roce::{self, Kind},
        tcp::Segment,
    },
    rdma::Rdma,
    Config, Memory, Stats, Violation,
};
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
        self.bus.faults = Default::default();
    }

    /// A frame arrives from the wire.
    pub fn receive(&mut self, frame: &[u8]) {
        if self.bus.arrive(frame) {
            self.deliver(frame, false);
        }
    }

    fn deliver(&mut self, frame: &[u8], looped: bool) {
        if !self.bus.config.iwarp {
            self.deliver_roce(frame, looped);
        } else if !self.deliver_tcp(frame, looped) {
            self.function.ethernet.receive(&mut self.bus, frame);
        }
    }

    /// Takes the segments of offloaded connections, and gives qed other SYNs.
    fn deliver_tcp(&mut self, frame: &[u8], looped: bool) -> bool {
        let (bus, function) = (&mut self.bus, &mut self.function);
        let searching = bus.registers.get(PRS_REG_SEARCH_TCP) != 0;
        let rdma = function.rdma.as_mut().filter(|_| searching);
        let Some((rdma, segment)) = rdma.and_then(|rdma| Some((rdma, Segment::parse(frame)?)))
        else {
            return false;
        };
        rdma.receive_tcp(bus, &segment)
            || (segment.is_request()
                && (looped || function.ethernet.is_own(bus, segment.destination))
                && function.ll2.receive_syn(bus, frame))
    }

    fn deliver_roce(&mut self, frame: &[u8], looped: bool) {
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
        while let Some(deed) = self.bus.faults.take_due(self.bus.now) {
            self.carry_out(deed);
        }
        while let Some(frame) = self.bus.port.returned.pop_front() {
            self.function.ethernet.receive(&mut self.bus, &frame);
        }
        for _ in 0..TURNS {
            let mut busy = self
                .function
                .rdma
                .as_mut()
                .is_some_and(|rdma| rdma.run(&mut self.bus));
            while let Some(frame) = self.bus.port.take_looped() {
                self.deliver(&frame, true);
                busy = true;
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
        let others = [
            self.bus.port.deadline(self.bus.now),
            self.bus.faults.deadline(),
        ];
        others.into_iter().flatten().chain(rdma).min()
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
        let mut stats = self.bus.stats;
        if let Some(rdma) = &self.function.rdma {
            rdma.count(&mut stats);
        }
        stats
    }
}
