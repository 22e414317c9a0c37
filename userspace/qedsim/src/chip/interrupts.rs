// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Status blocks, attentions, and when they interrupt.
//!
//! Status block `n` uses vector `n`. An interrupt masks its block. The driver unmasks it and says
//! how many updates it has seen, and gets another interrupt if there have been more.

use super::pci::VECTORS;
use crate::{bus::Bus, formats::chip::*};
use messages::qedsim::BAD_ACCESS;

/// The attention that the management CPU raises when it has a message.
const MANAGEMENT: u32 = 0x100;
/// The first of the attentions that the chip's blocks share.
const BLOCKS: u32 = 0x1;
const COUNT_MASK: u32 = 0xff_ffff;

/// One 16-bit index in a status block.
#[derive(Clone, Copy)]
pub(crate) struct IndexSlot {
    block: u8,
    index: u8,
}

impl IndexSlot {
    pub fn new(block: u16, index: u8) -> Result<Self, String> {
        if usize::from(block) >= VECTORS || index >= PIS_PER_SB {
            return Err(format!("no index {index} in status block {block}"));
        }
        Ok(Self {
            block: block as u8,
            index,
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Block {
    updates: u32,
    seen: u32,
    masked: bool,
}

#[derive(Default)]
pub(crate) struct Interrupts {
    blocks: [Block; VECTORS],
    attention: AttentionBlock,
    attention_seen: u16,
}

impl Bus {
    /// Publishes a queue's index.
    pub fn notify(&mut self, slot: IndexSlot, value: u16) {
        let base = self
            .registers
            .get_wide(CAU_REG_SB_ADDR_MEMORY + 8 * u32::from(slot.block));
        let block = &mut self.interrupts.blocks[usize::from(slot.block)];
        block.updates = (block.updates + 1) & COUNT_MASK;
        let updates = block.updates;
        self.write(
            base.wrapping_add(2 * u64::from(slot.index)),
            &value.to_le_bytes(),
        );
        self.write(
            base.wrapping_add(STATUS_BLOCK_PRODUCER),
            &updates.to_le_bytes(),
        );
    }

    /// Interrupts for the management CPU, unless its last attention is still being handled.
    pub fn raise_attention(&mut self) {
        let attention = &mut self.interrupts.attention;
        if (attention.atten_bits | attention.atten_ack) & MANAGEMENT == 0 {
            self.change_attention(|attention| attention.atten_bits |= MANAGEMENT);
        }
    }

    /// Interrupts for one of the chip's blocks. qed then looks at the doorbell queue.
    pub fn raise_block_attention(&mut self) {
        self.change_attention(|attention| attention.atten_bits |= BLOCKS);
    }

    fn change_attention(&mut self, change: impl FnOnce(&mut AttentionBlock)) {
        let attention = &mut self.interrupts.attention;
        change(attention);
        attention.sb_index = attention.sb_index.wrapping_add(1);
    }

    /// Returns a bit for each vector that interrupts now.
    pub fn take_interrupts(&mut self) -> u32 {
        if self.registers.get(IGU_REG_PF_CONFIGURATION) & IGU_PF_CONF_MSI_MSIX_EN == 0 {
            return 0;
        }
        let Interrupts {
            blocks,
            attention,
            attention_seen,
        } = &mut self.interrupts;
        let attention = (attention.sb_index != *attention_seen).then_some(*attention);
        let mut vectors = 0;
        for (vector, block) in blocks.iter_mut().enumerate() {
            let news = block.updates != block.seen || (vector == 0 && attention.is_some());
            if news && !std::mem::replace(&mut block.masked, true) {
                vectors |= 1 << vector;
            }
        }
        // qed writes to this block while it handles the interrupt, so write only while it does not.
        if let Some(attention) = attention.filter(|_| vectors & 1 != 0) {
            self.store(self.registers.get_wide(IGU_REG_ATTN_MSG_ADDR_L), &attention);
        }
        vectors
    }

    /// Acts on a register that was just written, if it is one of ours.
    pub fn interrupt_register_written(&mut self, address: u32, value: u32) {
        const COMMANDS_END: u32 = IGU_COMMANDS + 8 * VECTORS as u32;
        const ADDRESSES_END: u32 = CAU_REG_SB_ADDR_MEMORY + 8 * VECTORS as u32;
        match address {
            IGU_COMMANDS..COMMANDS_END => self.acknowledge(address),
            CAU_REG_SB_ADDR_MEMORY..ADDRESSES_END => {
                let block = (address - CAU_REG_SB_ADDR_MEMORY) / 8;
                self.interrupts.blocks[block as usize] = Block::default();
            }
            IGU_REG_COMMAND_REG_CTRL => self.clean_up(value),
            IGU_REG_ATTN_MSG_ADDR_L => {
                self.interrupts.attention = AttentionBlock::default();
                self.interrupts.attention_seen = 0;
            }
            // qed has masked a block's attention by the time that it acknowledges it.
            IGU_ATTENTION_SET => self.change_attention(|it| {
                it.atten_ack |= value;
                it.atten_bits &= !(value & BLOCKS);
            }),
            IGU_ATTENTION_CLEAR => self.change_attention(|it| it.atten_ack &= value),
            MISC_REG_AEU_GENERAL_ATTN_0 if value == 0 => {
                self.change_attention(|it| it.atten_bits &= !MANAGEMENT);
            }
            _ => {}
        }
    }

    fn acknowledge(&mut self, address: u32) {
        let ack: InterruptAck = self.registers.load(address);
        let block = &mut self.interrupts.blocks[(address - IGU_COMMANDS) as usize / 8];
        match ack.enable_int {
            IGU_INT_ENABLE => block.masked = false,
            IGU_INT_DISABLE => block.masked = true,
            _ => {}
        }
        match (ack.update_flag, ack.segment_access) {
            (true, false) => block.seen = ack.sb_index,
            (true, true) => self.interrupts.attention_seen = ack.sb_index as u16,
            (false, _) => {}
        }
    }

    fn clean_up(&mut self, control: u32) {
        let number = ((control >> 16) & 0xfff).wrapping_sub(IGU_CMD_INT_ACK_BASE);
        let Some(block) = self.interrupts.blocks.get_mut(number as usize) else {
            return self.violation(
                BAD_ACCESS,
                format_args!("no status block {number} to clean"),
            );
        };
        *block = Block::default();
        if number == 0 {
            self.interrupts.attention_seen = self.interrupts.attention.sb_index;
        }
        let command: Cleanup = self.registers.load(IGU_REG_COMMAND_REG_32LSB_DATA);
        let others = self.registers.get(IGU_REG_CLEANUP_STATUS_0) & !(1 << number);
        let status = others | (u32::from(command.cleanup_set) << number);
        self.registers.set(IGU_REG_CLEANUP_STATUS_0, status);
    }
}
