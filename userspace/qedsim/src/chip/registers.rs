// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The register file, the windows through which BAR 0 shows it, and the engine that copies to it.

use super::pci::VECTORS;
use crate::{
    bus::Bus,
    formats::{chip::*, Format},
    ring::PAGE,
    Region,
};

/// The pages that the global windows show from window 2 on. The first function to load on a chip
/// sets them, and ours is told that it is not the first.
const GLOBAL_WINDOWS: [u32; 13] = [
    0x1c02, 0x1c80, 0x1d00, 0x1d01, 0x1d02, 0x1d80, 0x1d81, 0x1d82, 0x1e00, 0x1e01, 0x1e80, 0x1f00,
    0x1c08,
];

/// The firmware file has qed wait for this register, which no header names, to become 1.
const TRANSLATION_READY: u32 = 0x56_0084;

/// The size of the chip's address space.
const SPACE: u32 = 1 << 25;

/// Registers hold what was last written to them, and start as zero unless qed needs more.
pub(crate) struct Registers {
    /// The host backs only the pages that are touched.
    words: Vec<u32>,
    /// The first page of BAR 0, which says where the other pages lead.
    windows: Vec<u32>,
}

/// Where an offset in BAR 0 leads.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Window(u32),
    Register(u32),
}

impl Registers {
    pub fn new() -> Self {
        let mut this = Self {
            words: vec![0; SPACE as usize / 4],
            windows: vec![0; PAGE as usize / 4],
        };
        this.windows[PXP_PF_WINDOW_ADMIN_GLOBAL_START as usize / 4 + 2..][..GLOBAL_WINDOWS.len()]
            .copy_from_slice(&GLOBAL_WINDOWS);
        this.set(MISCS_REG_FUNCTION_HIDE, 0xffff);
        this.set(
            PGLUE_B_REG_PF_BAR0_SIZE,
            Region::Registers.size().ilog2() - 15,
        );
        this.set(
            PGLUE_B_REG_PF_BAR1_SIZE,
            Region::Doorbells.size().ilog2() - 15,
        );
        this.set(QM_REG_SDMCMDREADY, 1);
        this.set(TRANSLATION_READY, 1);
        for vector in 0..VECTORS as u8 {
            let line = MappingLine {
                valid: true,
                vector_number: vector,
                pf_valid: true,
            };
            let word = u32::from_le_bytes(std::array::from_fn(|i| line.to_bytes()[i]));
            this.set(IGU_REG_MAPPING_MEMORY + 4 * u32::from(vector), word);
        }
        this
    }

    pub fn get(&self, address: u32) -> u32 {
        self.words[(address % SPACE / 4) as usize]
    }

    pub fn get_wide(&self, address: u32) -> u64 {
        (u64::from(self.get(address + 4)) << 32) | u64::from(self.get(address))
    }

    /// Adds to a counter of 64 bits.
    pub fn add_wide(&mut self, address: u32, amount: u64) {
        let total = self.get_wide(address).wrapping_add(amount);
        self.set(address, total as u32);
        self.set(address + 4, (total >> 32) as u32);
    }

    pub fn set(&mut self, address: u32, value: u32) {
        self.words[(address % SPACE / 4) as usize] = value;
    }

    /// Decodes the registers from `address` on.
    pub fn load<T: Format>(&self, address: u32) -> T {
        let words = (address..).step_by(4).take(T::SIZE.div_ceil(4));
        T::parse(
            &words
                .flat_map(|at| self.get(at).to_le_bytes())
                .collect::<Vec<_>>(),
        )
    }

    pub fn target(&self, offset: u32) -> Target {
        let window = |at: u32| self.windows[at as usize / 4];
        let base = match (offset / PAGE).checked_sub(1) {
            None => return Target::Window(offset),
            Some(own @ ..PXP_NUM_PF_WINDOWS) => window(own * PXP_PER_PF_ENTRY_SIZE) << 2,
            Some(n) => {
                window(PXP_PF_WINDOW_ADMIN_GLOBAL_START + 4 * (n - PXP_NUM_PF_WINDOWS)) << 12
            }
        };
        Target::Register(base.wrapping_add(offset % PAGE) % SPACE)
    }

    pub fn word(&mut self, target: Target) -> &mut u32 {
        match target {
            Target::Window(offset) => &mut self.windows[offset as usize / 4],
            Target::Register(address) => &mut self.words[address as usize / 4],
        }
    }
}

impl Bus {
    /// Runs the command of a DMA engine channel. `store` writes a register, with its effects.
    pub fn run_dmae(&mut self, channel: u32, mut store: impl FnMut(&mut Self, u32, u32)) {
        const TO_HOST: u8 = 1;
        const TO_REGISTERS: u8 = 2;
        let at = DMAE_REG_CMD_MEM + channel * DmaeCommand::SIZE as u32;
        let command: DmaeCommand = self.registers.load(at);
        // A register's address is given in words.
        let registers = |start: u64| (start as u32 % (SPACE / 4) * 4..).step_by(4);

        let mut data = vec![0; 4 * usize::from(command.length_dw)];
        if command.src {
            for (word, at) in data.chunks_mut(4).zip(registers(command.source.0)) {
                word.copy_from_slice(&self.registers.get(at).to_le_bytes());
            }
        } else {
            self.read(command.source.0, &mut data);
        }
        match command.dst {
            TO_HOST => self.write(command.destination.0, &data),
            TO_REGISTERS => {
                for (word, at) in data.chunks(4).zip(registers(command.destination.0)) {
                    store(
                        self,
                        at,
                        u32::from_le_bytes(std::array::from_fn(|i| word[i])),
                    );
                }
            }
            _ => {}
        }
        if command.comp_word_en {
            self.write(command.completion.0, &command.comp_val.to_le_bytes());
        }
    }
}
