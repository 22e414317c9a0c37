// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The management CPU: the board's settings, the mailbox, and the link.

use crate::{bus::Bus, formats::chip::*};

// Our layout of its scratchpad. qed finds each part through a table or a register.
const SECTION_TABLE: u32 = MCP_REG_SCRATCH + 0x100;
const NVM_POINTER: u32 = MCP_REG_SCRATCH + 0x200;
const SECTION_SIZE: u32 = 0x2000;
const NVM: u32 = section(PUBLIC_MAX_SECTIONS);

const fn section(number: u32) -> u32 {
    MCP_REG_SCRATCH + SECTION_SIZE * (number + 1)
}

/// The driver writes a command here, after its parameters.
pub(crate) const MAILBOX: u32 = section(PUBLIC_DRV_MB);
const MESSAGES: u32 = section(PUBLIC_MFW_MB);

pub(crate) struct Management {
    cable: bool,
    /// The driver has asked for a link, and wants to hear of changes.
    link_wanted: bool,
}

impl Management {
    pub fn new(bus: &mut Bus, cable: bool) -> Self {
        let [a, b, c, d, e, f] = bus.config.mac;
        let function = section(PUBLIC_FUNC);
        let bandwidth = (1 << FUNC_MF_CFG_MIN_BW_SHIFT) | (100 << FUNC_MF_CFG_MAX_BW_SHIFT);
        let capabilities =
            NVM_CFG1_GLOB_DEVICE_CAPABILITIES_ETHERNET | NVM_CFG1_GLOB_DEVICE_CAPABILITIES_ROCE;
        for (address, value) in [
            (MISC_REG_SHARED_MEM_ADDR, SECTION_TABLE),
            (SECTION_TABLE, PUBLIC_MAX_SECTIONS),
            (MESSAGES, MFW_DRV_MSG_MAX),
            (section(PUBLIC_GLOBAL) + GLOBAL_MAX_PORTS, 1),
            (function + FUNC_MTU, 1500),
            (function + FUNC_CONFIG, bandwidth),
            (function + FUNC_MAC_UPPER, u32::from_be_bytes([0, 0, a, b])),
            (function + FUNC_MAC_LOWER, u32::from_be_bytes([c, d, e, f])),
            (MISC_REG_GEN_PURP_CR0, NVM_POINTER),
            (NVM_POINTER + 4, NVM - MCP_REG_SCRATCH),
            (NVM + NVM_MF_MODE, NVM_SINGLE_FUNCTION),
            (NVM + NVM_PORT_MODE, NVM_CFG1_GLOB_NETWORK_PORT_MODE_1X25G),
            (NVM + NVM_CAPABILITIES, capabilities),
            (
                NVM + NVM_SPEEDS,
                NVM_CFG1_PORT_DRV_SPEED_CAPABILITY_MASK_25G,
            ),
        ] {
            bus.registers.set(address, value);
        }
        for number in 0..PUBLIC_MAX_SECTIONS {
            let words = ((SECTION_SIZE / 4) << 16) | ((section(number) - MCP_REG_SCRATCH) / 4);
            bus.registers.set(SECTION_TABLE + 4 + 4 * number, words);
        }
        let mut this = Self {
            cable,
            link_wanted: false,
        };
        this.want_link(bus, false);
        this
    }

    pub fn cable(&self) -> bool {
        self.cable
    }

    /// Answers the command that was just written to [`MAILBOX`].
    pub fn command(&mut self, bus: &mut Bus, header: u32) {
        let (reply, parameter) = match header & !DRV_MSG_SEQ_NUMBER_MASK {
            // Loading as the chip's second function spares qed 240,000 register writes.
            DRV_MSG_CODE_LOAD_REQ => {
                let reply = (0..LOAD_REPLY_SIZE).map(|offset| MAILBOX + MAILBOX_DATA + offset);
                for address in reply.chain([MESSAGES + MESSAGE_COUNTS, MESSAGES + MESSAGE_ACKS]) {
                    bus.registers.set(address, 0);
                }
                (FW_MSG_CODE_DRV_LOAD_FUNCTION, 0)
            }
            DRV_MSG_CODE_LOAD_DONE => (FW_MSG_CODE_DRV_LOAD_DONE, 0),
            DRV_MSG_CODE_UNLOAD_REQ => {
                self.want_link(bus, false);
                (FW_MSG_CODE_DRV_UNLOAD_FUNCTION, 0)
            }
            DRV_MSG_CODE_UNLOAD_DONE => (FW_MSG_CODE_DRV_UNLOAD_DONE, 0),
            DRV_MSG_CODE_GET_PF_RDMA_PROTOCOL if bus.config.no_rdma => {
                (FW_MSG_CODE_OK, FW_MB_PARAM_GET_PF_RDMA_NONE)
            }
            DRV_MSG_CODE_GET_PF_RDMA_PROTOCOL if bus.config.iwarp => {
                (FW_MSG_CODE_OK, FW_MB_PARAM_GET_PF_RDMA_IWARP)
            }
            DRV_MSG_CODE_GET_PF_RDMA_PROTOCOL => (FW_MSG_CODE_OK, FW_MB_PARAM_GET_PF_RDMA_ROCE),
            command @ (DRV_MSG_CODE_INIT_PHY | DRV_MSG_CODE_LINK_RESET) => {
                self.want_link(bus, command == DRV_MSG_CODE_INIT_PHY);
                (FW_MSG_CODE_OK, 0)
            }
            DRV_MSG_CODE_NIG_DRAIN => {
                bus.faults.needs_drain = false;
                (FW_MSG_CODE_OK, 0)
            }
            _ => (FW_MSG_CODE_UNSUPPORTED, 0),
        };
        bus.registers
            .set(MAILBOX + MAILBOX_REPLY_PARAMETER, parameter);
        bus.registers.set(
            MAILBOX + MAILBOX_REPLY,
            reply | header & DRV_MSG_SEQ_NUMBER_MASK,
        );
    }

    fn want_link(&mut self, bus: &mut Bus, wanted: bool) {
        self.link_wanted = wanted;
        bus.port.link = wanted && self.cable;
        let up = LINK_STATUS_LINK_UP | LINK_STATUS_SPEED_AND_DUPLEX_25G;
        let status = if bus.port.link { up } else { 0 };
        bus.registers
            .set(section(PUBLIC_PORT) + PORT_LINK_STATUS, status);
    }

    pub fn set_cable(&mut self, bus: &mut Bus, cable: bool) {
        if std::mem::replace(&mut self.cable, cable) != cable && self.link_wanted {
            self.want_link(bus, true);
            send_message(bus, MFW_DRV_MSG_LINK_CHANGE);
        }
    }

    /// Has qed recover, which it does by unloading and loading again.
    pub fn report_crash(&self, bus: &mut Bus) {
        send_message(bus, MFW_DRV_MSG_ERROR_RECOVERY);
    }

    /// Keeps the driver's attention until it has acknowledged every message.
    pub fn remind(&self, bus: &mut Bus) {
        let [sent, seen] =
            [MESSAGE_COUNTS, MESSAGE_ACKS].map(|at| bus.registers.get_wide(MESSAGES + at));
        if sent != seen {
            bus.raise_attention();
        }
    }
}

/// Counts a frame in the MAC's statistics, at [`PORT_SENT`] or [`PORT_RECEIVED`].
pub(crate) fn count_frame(bus: &mut Bus, direction: u32, frame: &[u8]) {
    let bytes = section(PUBLIC_PORT) + direction;
    bus.registers.add_wide(bytes, frame.len() as u64);
    bus.registers.add_wide(bytes + 8 * (1 + cast_of(frame)), 1);
}

/// Where a frame is counted: 0 for unicast, 1 for multicast and 2 for broadcast.
pub(crate) fn cast_of(frame: &[u8]) -> u32 {
    match frame {
        [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, ..] => 2,
        [first, ..] => u32::from(first & 1),
        [] => 0,
    }
}

/// A message is a step of its own 8-bit counter.
fn send_message(bus: &mut Bus, message: u32) {
    let address = MESSAGES + MESSAGE_COUNTS + message;
    let mut counts = bus.registers.get(address).to_be_bytes();
    let count = &mut counts[message as usize % 4];
    *count = count.wrapping_add(1);
    bus.registers.set(address, u32::from_be_bytes(counts));
}
