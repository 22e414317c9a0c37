// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The guest's reads and writes.

use super::{Adapter, Region};
use crate::{
    chip::{management::MAILBOX, registers::Target, slow_path::SlowPath},
    formats::{
        chip::*,
        l2::{Ll2Doorbell, LL2_DOORBELL},
        Format,
    },
    ring::PAGE,
};
use messages::qedsim::BAD_ACCESS;

impl Region {
    fn admits(self, offset: u64, size: usize) -> bool {
        let inside = offset < self.size() && size as u64 <= self.size() - offset;
        let natural = matches!(size, 1 | 2 | 4 | 8) && offset % size as u64 == 0;
        inside && (natural || matches!(self, Self::Config | Self::Msix))
    }
}

impl Adapter {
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
            Region::Config => {
                let was_bus_master = self.pci.is_bus_master();
                self.pci.write(offset as usize, data);
                if was_bus_master && !self.pci.is_bus_master() {
                    self.halt();
                }
            }
            Region::Registers => {
                for (part, offset) in data.chunks(4).zip((offset as u32..).step_by(4)) {
                    self.write_register(offset, part);
                }
            }
            Region::Doorbells if self.bus.faults.crashed => {}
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
            // qed asks for a recovery, as it does after a command that was never answered.
            MISC_REG_AEU_GENERAL_ATTN_35 if value != 0 => self.crash(),
            // qed turns DMA off, and allows a second for this register to show it.
            PGLUE_B_REG_INTERNAL_PFID_ENABLE_MASTER if self.bus.faults.crashing => {
                self.bus.registers.set(address, 1);
            }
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
            if bus.doorbell_is_dropped() {
                bus.stats.dropped_doorbells += 1;
                return Ok(());
            }
            if (offset, data.len()) == (LL2_DOORBELL, Ll2Doorbell::SIZE) {
                function.ll2.ring_receive(Ll2Doorbell::parse(data));
                return Ok(());
            }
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
        self.take_commands(producer);
        Ok(())
    }
}
