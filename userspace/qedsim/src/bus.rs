// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What every part of the adapter can reach: guest memory, registers, interrupts, the port, the
//! time, and the record of what happened.

use crate::{
    chip::{interrupts::Interrupts, registers::Registers},
    faults::Faults,
    formats::{chip::Event, Format},
    net::port::Port,
    Config,
};
use messages::{qedsim::STRAY_DMA, Id};
use std::{
    cell::RefCell,
    collections::VecDeque,
    fmt::{self, Write},
    rc::Rc,
    time::Duration,
};

/// Some of an access lies outside what the guest has mapped for the adapter with that permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unmapped;

/// The guest's memory, by bus address. The guest sees accesses in the order of the calls, and an
/// aligned one of up to 8 bytes all at once.
pub trait Memory {
    /// Fills `data` from `address`.
    fn read(&self, address: u64, data: &mut [u8]) -> Result<(), Unmapped>;
    /// Copies `data` to `address`.
    fn write(&self, address: u64, data: &[u8]) -> Result<(), Unmapped>;
    /// Atomically replaces the aligned word at `address` with `change` of it, and returns the old.
    fn update(&self, address: u64, change: &dyn Fn(u64) -> u64) -> Result<u64, Unmapped>;
}

/// Something that a correct driver or provider never does.
#[derive(Clone, Debug)]
pub struct Violation {
    /// Its kind, in the message catalogue.
    pub id: Id,
    /// The details.
    pub text: String,
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Counters since the adapter was made. They display as `name value` lines.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl fmt::Display for Stats {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                $(writeln!(f, "{} {}", stringify!($name), self.$name)?;)*
                Ok(())
            }
        }
    };
}

counters! {
    /// Frames sent towards the wire, before it loses any.
    tx_frames,
    /// Their bytes.
    tx_bytes,
    /// Frames that came from the wire.
    rx_frames,
    /// Their bytes.
    rx_bytes,
    /// The payload of the reliable RDMA packets, or offloaded TCP segments, sent towards the wire, repeats included.
    rdma_tx_bytes,
    /// The payload of those that came from the wire.
    rdma_rx_bytes,
    /// Request packets, or TCP segments, that were sent again.
    retransmissions,
    /// Frames that the wire lost.
    dropped_frames,
    /// Direct pushes of a WQE.
    legacy_pushes,
    /// Direct pushes of a packet's payload.
    enhanced_pushes,
    /// Writes to RDMA doorbell pages that were dropped after an overflow.
    dropped_doorbells,
    /// `TCP_OFFLOAD` commands.
    tcp_offloads,
    /// The QPs that firmware has just now.
    qps,
    /// Its TCP connections, from their offload to their last event.
    tcp_connections,
    /// The connection ids that those two hold.
    cids,
}

pub(crate) struct Bus {
    memory: Rc<dyn Memory>,
    pub config: Config,
    pub registers: Registers,
    pub interrupts: Interrupts,
    pub port: Port,
    /// Events on their way to the event queue.
    pub events: VecDeque<Event>,
    pub faults: Faults,
    pub now: Duration,
    pub stats: Stats,
    pub violations: RefCell<Vec<Violation>>,
    pub trace: RefCell<String>,
}

impl Bus {
    pub fn new(config: Config, memory: Rc<dyn Memory>) -> Self {
        Self {
            memory,
            registers: Registers::new(),
            interrupts: Interrupts::default(),
            port: Port::new(&config),
            config,
            events: VecDeque::new(),
            faults: Faults::default(),
            now: Duration::ZERO,
            stats: Stats::default(),
            violations: RefCell::default(),
            trace: RefCell::default(),
        }
    }

    pub fn violation(&self, id: Id, text: impl fmt::Display) {
        self.trace(format_args!("violation {id} {text}"));
        let text = text.to_string();
        self.violations.borrow_mut().push(Violation { id, text });
    }

    pub fn trace(&self, line: fmt::Arguments<'_>) {
        if self.config.trace {
            // Writing to a string cannot fail.
            let _ = writeln!(self.trace.borrow_mut(), "{line}");
        }
    }

    fn stray(&self, verb: &str, address: u64, size: usize) {
        self.violation(
            STRAY_DMA,
            format_args!("cannot {verb} {size} bytes at {address:#x}"),
        );
    }

    /// Reads guest memory. As on a PCI bus, the adapter carries on after a stray access.
    pub fn read(&self, address: u64, data: &mut [u8]) {
        if self.memory.read(address, data).is_err() {
            self.stray("read", address, data.len());
            data.fill(0);
        }
    }

    pub fn write(&self, address: u64, data: &[u8]) {
        if self.memory.write(address, data).is_err() {
            self.stray("write", address, data.len());
        }
    }

    pub fn update(&self, address: u64, change: &dyn Fn(u64) -> u64) -> u64 {
        self.memory
            .update(address, change)
            .unwrap_or_else(|Unmapped| {
                self.stray("update", address, 8);
                0
            })
    }

    /// Reads entry `index` of the list of addresses at `list`.
    pub fn pointer(&self, list: u64, index: u64) -> u64 {
        let mut bytes = [0; 8];
        self.read(list.wrapping_add(8 * index), &mut bytes);
        u64::from_le_bytes(bytes)
    }

    pub fn load<T: Format>(&self, address: u64) -> T {
        let bytes = &mut [0; 256][..T::SIZE];
        self.read(address, bytes);
        T::parse(bytes)
    }

    pub fn store(&self, address: u64, value: &impl Format) {
        self.write(address, &value.to_bytes());
    }
}
