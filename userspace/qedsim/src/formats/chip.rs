// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Registers, interrupts and the management CPU's shared memory.

use super::Hex;

/// From qed_int.h, which cannot be compiled outside the kernel.
pub(crate) const IGU_PF_CONF_MSI_MSIX_EN: u32 = 2;

constants! {
    PXP_NUM_PF_WINDOWS: u32 = 12;
    PXP_PER_PF_ENTRY_SIZE: u32 = 8;
    PXP_PF_WINDOW_ADMIN_GLOBAL_START: u32 = 0x200;
    PXP_BAR0_START_TSDM: u32 = 0x1c8_0000;
    PXP_BAR0_START_MSDM: u32 = 0x1d0_0000;
    PXP_BAR0_START_USDM: u32 = 0x1d8_0000;
    IGU_COMMANDS as "PXP_BAR0_START_IGU + 8 * IGU_CMD_INT_ACK_BASE": u32 = 0x1c0_2000;
    IGU_ATTENTION_SET as "PXP_BAR0_START_IGU + 8 * IGU_CMD_ATTN_BIT_SET_UPPER": u32 = 0x1c0_2f88;
    IGU_ATTENTION_CLEAR as "PXP_BAR0_START_IGU + 8 * IGU_CMD_ATTN_BIT_CLR_UPPER": u32 = 0x1c0_2f90;
    IGU_CMD_INT_ACK_BASE: u32 = 0x400;
    IGU_INT_ENABLE: u8 = 0;
    IGU_INT_DISABLE: u8 = 1;
    PIS_PER_SB: u8 = 12;
    STATUS_BLOCK_PRODUCER as "offsetof(struct status_block, prod_index)": u64 = 28;

    CAU_REG_SB_ADDR_MEMORY: u32 = 0x1c_8000;
    DMAE_REG_CMD_MEM: u32 = 0xc800;
    DMAE_REG_GO_C0: u32 = 0xc048;
    DMAE_REG_GO_C31: u32 = 0xc0c4;
    DORQ_REG_PF_DPI_BIT_SHIFT: u32 = 0x10_0450;
    DORQ_REG_PF_MIN_ADDR_REG1: u32 = 0x10_0400;
    DORQ_REG_PF_OVFL_STICKY: u32 = 0x10_09d0;
    IGU_REG_ATTN_MSG_ADDR_L: u32 = 0x18_0820;
    IGU_REG_CLEANUP_STATUS_0: u32 = 0x18_0980;
    IGU_REG_COMMAND_REG_32LSB_DATA: u32 = 0x18_0840;
    IGU_REG_COMMAND_REG_CTRL: u32 = 0x18_0848;
    IGU_REG_MAPPING_MEMORY: u32 = 0x18_4000;
    IGU_REG_PF_CONFIGURATION: u32 = 0x18_0800;
    MCP_REG_SCRATCH: u32 = 0xe2_0000;
    MISC_REG_AEU_GENERAL_ATTN_0: u32 = 0x8400;
    MISC_REG_AEU_GENERAL_ATTN_35: u32 = 0x848c;
    MISC_REG_GEN_PURP_CR0: u32 = 0x8c80;
    MISC_REG_SHARED_MEM_ADDR: u32 = 0x8c20;
    MISCS_REG_FUNCTION_HIDE: u32 = 0x96f0;
    PGLUE_B_REG_INTERNAL_PFID_ENABLE_MASTER: u32 = 0x2a_a16c;
    PGLUE_B_REG_PF_BAR0_SIZE: u32 = 0x2a_ae60;
    PGLUE_B_REG_PF_BAR1_SIZE: u32 = 0x2a_ae64;
    PSWRQ2_REG_ILT_MEMORY: u32 = 0x26_0000;
    QM_REG_SDMCMDREADY: u32 = 0x2f_1e10;
    XSDM_REG_OPERATION_GEN: u32 = 0xf8_0408;

    // Places in the RAM of the firmware's processors.
    FINAL_CLEANUP_ACK as "PXP_BAR0_START_USDM + USTORM_FLR_FINAL_ACK_GTT_OFFSET(0)": u32 =
        PXP_BAR0_START_USDM + 0xa80;
    EVENT_CONSUMER as "PXP_BAR0_START_USDM + USTORM_EQE_CONS_GTT_OFFSET(0)": u32 =
        PXP_BAR0_START_USDM;
    CNQ_CONSUMERS as "PXP_BAR0_START_USDM + USTORM_COMMON_QUEUE_CONS_GTT_OFFSET(0)": u32 =
        PXP_BAR0_START_USDM + 0x84;
    USTORM_QZONE_SIZE: u32 = 8;
    LL2_PRODUCERS as "PXP_BAR0_START_TSDM + TSTORM_LL2_RX_PRODS_GTT_OFFSET(0)": u32 =
        PXP_BAR0_START_TSDM + 0x20;
    ETH_PRODUCERS as "PXP_BAR0_START_MSDM + MSTORM_ETH_PF_PRODS_GTT_OFFSET(0)": u32 =
        PXP_BAR0_START_MSDM + 0x1f8;

    RECEIVE_COUNTERS as "PXP_BAR0_START_USDM + USTORM_QUEUE_STAT_OFFSET(0)": u32 =
        PXP_BAR0_START_USDM + 0x8960;
    SEND_COUNTERS as "PXP_BAR0_START_PSDM + PSTORM_QUEUE_STAT_OFFSET(0)": u32 = 0x1f0_0000 + 0x4698;
    /// Both have the bytes of unicast, multicast and broadcast frames, and from here the frames.
    FRAME_COUNTERS as "offsetof(struct eth_ustorm_per_queue_stat, rcv_ucast_pkts)": u32 = 24;

    /// The largest kind of connection context, rounded up to a cache line.
    CONTEXT_SIZE as "(sizeof(struct iscsi_conn_context) + 127) / 128 * 128": u32 = 1280;
    CONTEXT_SPQ_BASE as "offsetof(struct core_conn_context, xstorm_st_context.spq_base_addr)": u64 =
        128;

    DRV_MSG_CODE_GET_PF_RDMA_PROTOCOL: u32 = 0x002b_0000;
    DRV_MSG_CODE_LOAD_REQ: u32 = 0x1000_0000;
    DRV_MSG_CODE_LOAD_DONE: u32 = 0x1100_0000;
    DRV_MSG_CODE_UNLOAD_REQ: u32 = 0x2000_0000;
    DRV_MSG_CODE_UNLOAD_DONE: u32 = 0x2100_0000;
    DRV_MSG_CODE_INIT_PHY: u32 = 0x2200_0000;
    DRV_MSG_CODE_LINK_RESET: u32 = 0x2300_0000;
    DRV_MSG_CODE_NIG_DRAIN: u32 = 0x3000_0000;
    DRV_MSG_SEQ_NUMBER_MASK: u32 = 0xffff;
    FW_MSG_CODE_UNSUPPORTED: u32 = 0;
    FW_MSG_CODE_OK: u32 = 0x0016_0000;
    FW_MSG_CODE_DRV_LOAD_FUNCTION: u32 = 0x1012_0000;
    FW_MSG_CODE_DRV_LOAD_DONE: u32 = 0x1110_0000;
    FW_MSG_CODE_DRV_UNLOAD_FUNCTION: u32 = 0x2013_0000;
    FW_MSG_CODE_DRV_UNLOAD_DONE: u32 = 0x2110_0000;
    FW_MB_PARAM_GET_PF_RDMA_NONE: u32 = 0;
    FW_MB_PARAM_GET_PF_RDMA_ROCE: u32 = 1;
    FW_MB_PARAM_GET_PF_RDMA_IWARP: u32 = 2;
    MFW_DRV_MSG_LINK_CHANGE: u32 = 0;
    MFW_DRV_MSG_ERROR_RECOVERY: u32 = 6;
    MFW_DRV_MSG_MAX: u32 = 27;

    PUBLIC_DRV_MB: u32 = 0;
    PUBLIC_MFW_MB: u32 = 1;
    PUBLIC_GLOBAL: u32 = 2;
    PUBLIC_PORT: u32 = 4;
    PUBLIC_FUNC: u32 = 5;
    PUBLIC_MAX_SECTIONS: u32 = 6;
    MAILBOX_REPLY as "offsetof(struct public_drv_mb, fw_mb_header)": u32 = 8;
    MAILBOX_REPLY_PARAMETER as "offsetof(struct public_drv_mb, fw_mb_param)": u32 = 12;
    MAILBOX_DATA as "offsetof(struct public_drv_mb, union_data)": u32 = 24;
    LOAD_REPLY_SIZE as "sizeof(struct load_rsp_stc)": u32 = 16;
    MESSAGE_COUNTS as "offsetof(struct public_mfw_mb, msg)": u32 = 4;
    MESSAGE_ACKS as "offsetof(struct public_mfw_mb, ack)": u32 = 32;
    GLOBAL_MAX_PORTS as "offsetof(struct public_global, max_ports)": u32 = 4;
    PORT_LINK_STATUS as "offsetof(struct public_port, link_status)": u32 = 4;
    /// Both have the bytes of all frames, and then the unicast, multicast and broadcast frames.
    PORT_RECEIVED as "offsetof(struct public_port, stats.eth.rbyte)": u32 = 448;
    PORT_SENT as "offsetof(struct public_port, stats.eth.tbyte)": u32 = 488;
    FUNC_MTU as "offsetof(struct public_func, mtu_size)": u32 = 8;
    FUNC_CONFIG as "offsetof(struct public_func, config)": u32 = 40;
    FUNC_MAC_UPPER as "offsetof(struct public_func, mac_upper)": u32 = 48;
    FUNC_MAC_LOWER as "offsetof(struct public_func, mac_lower)": u32 = 52;
    FUNC_MF_CFG_MIN_BW_SHIFT: u32 = 8;
    FUNC_MF_CFG_MAX_BW_SHIFT: u32 = 16;
    LINK_STATUS_LINK_UP: u32 = 1;
    LINK_STATUS_SPEED_AND_DUPLEX_25G: u32 = 0x10;

    NVM_MF_MODE as "offsetof(struct nvm_cfg1, glob.generic_cont0)": u32 = 0;
    NVM_PORT_MODE as "offsetof(struct nvm_cfg1, glob.core_cfg)": u32 = 44;
    NVM_CAPABILITIES as "offsetof(struct nvm_cfg1, glob.device_capabilities)": u32 = 136;
    NVM_SPEEDS as "offsetof(struct nvm_cfg1, port[0].speed_cap_mask)": u32 = 580;
    NVM_SINGLE_FUNCTION as "NVM_CFG1_GLOB_MF_MODE_DEFAULT << NVM_CFG1_GLOB_MF_MODE_OFFSET": u32 =
        0x10;
    NVM_CFG1_GLOB_NETWORK_PORT_MODE_1X25G: u32 = 0xd;
    NVM_CFG1_GLOB_DEVICE_CAPABILITIES_ETHERNET: u32 = 1;
    NVM_CFG1_GLOB_DEVICE_CAPABILITIES_ROCE: u32 = 8;
    NVM_CFG1_PORT_DRV_SPEED_CAPABILITY_MASK_25G: u32 = 8;
}

formats! {
    /// A copy between host memory and registers.
    DmaeCommand = dmae_cmd[56] {
        source as "src_addr_lo+": Hex = 4,
        destination as "dst_addr_lo+": Hex = 12,
        length_dw: u16 = 20,
        completion as "comp_addr_lo+": Hex = 24,
        comp_val: u32 = 32,
        @opcode = 0 { src: bool = 0, dst: u8 = 1..3, comp_word_en: bool = 8, }
    }

    /// Which function and vector a status block belongs to.
    MappingLine = igu_mapping_line[4] {
        @igu_mapping_line_fields = 0 {
            valid: bool = 0, vector_number: u8 = 1..9, pf_valid: bool = 17,
        }
    }

    /// The driver's answer to an interrupt.
    InterruptAck = igu_prod_cons_update[8] {
        @sb_id_and_flags = 0 {
            sb_index: u32 = 0..24, update_flag: bool = 24, enable_int: u8 = 25..27,
            segment_access: bool = 27,
        }
    }

    Cleanup = igu_cleanup[8] {
        @sb_id_and_flags = 0 { cleanup_set: bool = 27, }
    }

    AttentionBlock = atten_status_block[16] {
        atten_bits: u32 = 0,
        atten_ack: u32 = 4,
        sb_index: u16 = 10,
    }

    /// A doorbell of the slow path, an Ethernet queue or an LL2 queue.
    CoreDoorbell = core_db_data[4] {
        producer as "spq_prod": u16 = 2,
    }

    SlowPathElement = slow_path_element[16] {
        cid as "hdr.cid": u32 = 0,
        command as "hdr.cmd_id": u8 = 4,
        protocol as "hdr.protocol_id": u8 = 5,
        echo as "hdr.echo": u16 = 6,
        data_ptr: Hex = 8,
    }

    Event = event_ring_entry[16] {
        protocol_id: u8 = 0,
        opcode: u8 = 1,
        echo: u16 = 4,
        fw_return_code: u8 = 6,
        data: Hex = 8,
        @flags = 7 { r#async: bool = 0, }
    }

    PfStart = pf_start_ramrod_data[80] {
        event_ring_pbl_addr: Hex = 0,
        event_ring_sb_id: u16 = 36,
        event_ring_num_pages: u8 = 40,
        event_ring_sb_index: u8 = 41,
    }
}

codes! {
    Protocol = "PROTOCOLID" { Roce = 2, Core = 3, Eth = 4, Iwarp = 5, Common = 8, }

    CommonCommand = "COMMON_RAMROD" { PfStart = 1, PfStop = 2, PfUpdate = 5, Empty = 7, }
}
