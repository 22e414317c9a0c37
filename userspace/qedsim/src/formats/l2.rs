// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands and descriptors of the Ethernet and LL2 queues.

use super::Hex;

codes! {
    EthCommand = "ETH_RAMROD" {
        VportStart = 1, VportUpdate = 2, VportStop = 3, RxQueueStart = 4, RxQueueStop = 5,
        TxQueueStart = 6, TxQueueStop = 7, FiltersUpdate = 8, RxQueueUpdate = 9,
    }

    FilterAction = "ETH_FILTER_ACTION" { Remove = 1, Add = 2, RemoveAll = 3, }

    FilterType = "ETH_FILTER_TYPE" { Mac = 1, Vlan = 2, }

    Ll2Command = "CORE_RAMROD" {
        RxQueueStart = 1, TxQueueStart = 2, RxQueueStop = 3, TxQueueStop = 4,
    }

    Ll2Destination = "CORE_TX_DEST" { Nw = 0, Lb = 1, Drop = 3, }
}

constants! {
    ETH_FILTER_RULES_COUNT: u8 = 10;
    FILTER_RULES as "offsetof(struct vport_filter_update_ramrod_data, filter_cmds)": u64 = 8;
    VPORT_START_RX_MODE as "offsetof(struct vport_start_ramrod_data, rx_mode)": u64 = 6;
    VPORT_UPDATE_RX_MODE as "offsetof(struct vport_update_ramrod_data, rx_mode)": u64 = 48;
    ETH_RX_CQE_TYPE_REGULAR: u8 = 1;
    ETH_RX_CQE_TYPE_SLOW_PATH: u8 = 2;
    /// LL2 queues from this number on get their producers by a doorbell.
    MAX_NUM_LL2_RX_RAM_QUEUES: u8 = 32;
    LL2_DOORBELL as "8 * DQ_PWM_OFFSET_TCM_LL2_PROD_UPDATE": u64 = 0x2f8;
    CORE_RX_CQE_TYPE_REGULAR: u8 = 1;
    CORE_RX_CQE_TYPE_GSI_OFFLOAD: u8 = 2;
    PARSED_IPV4 as "e_l3_type_ipv4": u8 = 1;
    PARSED_IPV6 as "e_l3_type_ipv6": u8 = 2;
    PARSED_TCP as "e_l4_protocol_tcp": u8 = 1;
    PARSED_UDP as "e_l4_protocol_udp": u8 = 2;
}

formats! {
    VportStart = vport_start_ramrod_data[72] {
        mtu: u16 = 2,
        inner_vlan_removal_en: u8 = 5,
    }

    VportUpdate = vport_update_ramrod_data_cmn[48] {
        update_rx_active_flg: u8 = 1,
        rx_active_flg: u8 = 2,
        update_rx_mode_flg: u8 = 5,
        update_inner_vlan_removal_en_flg: u8 = 9,
        inner_vlan_removal_en: u8 = 10,
        update_accept_any_vlan_flg: u8 = 24,
        accept_any_vlan: u8 = 25,
    }

    RxMode = eth_vport_rx_mode[2] {
        @state = 0 {
            ucast_drop_all: bool = 0, ucast_accept_all: bool = 1, ucast_accept_unmatched: bool = 2,
            mcast_drop_all: bool = 3, bcast_accept_all: bool = 5,
        }
    }

    FilterHeader = eth_filter_cmd_header[8] {
        cmd_cnt: u8 = 2,
    }

    FilterRule = eth_filter_cmd[16] {
        r#type: u8 = 0,
        action: u8 = 2,
        mac_lsb: u16 = 8,
        mac_mid: u16 = 10,
        mac_msb: u16 = 12,
        vlan_id: u16 = 14,
    }

    EthRxStart = rx_queue_start_ramrod_data[56] {
        rx_queue_id: u16 = 0,
        num_of_pbl_pages: u16 = 2,
        bd_max_bytes: u16 = 4,
        sb_id: u16 = 6,
        sb_index: u8 = 8,
        cqe_pbl_addr: Hex = 32,
        bd_base: Hex = 40,
    }

    EthRxStop = rx_queue_stop_ramrod_data[8] {
        complete_cqe_flg: u8 = 2,
    }

    EthTxStart = tx_queue_start_ramrod_data[48] {
        sb_id: u16 = 0,
        sb_index: u8 = 2,
        pbl_size: u16 = 20,
        pbl_base_addr: Hex = 32,
    }

    /// What all transmit descriptors, and LL2's receive descriptors, start with.
    Buffer = eth_tx_bd[16] {
        addr: Hex = 0,
        nbytes: u16 = 8,
    }

    /// The rest of an Ethernet frame's first descriptor.
    EthTxFirst = eth_tx_data_1st_bd[6] {
        vlan: u16 = 0,
        nbds: u8 = 2,
        @bd_flags as "ETH_TX_1ST_BD_FLAGS" = 3 {
            start_bd: bool = 0, ip_csum: bool = 2, l4_csum: bool = 3, vlan_insertion: bool = 4,
            lso: bool = 5, tunn_ip_csum: bool = 6,
        }
        @bitfields = 4 { tunn_flag: bool = 0, }
    }

    /// The rest of its third descriptor.
    EthTxThird = eth_tx_data_3rd_bd[6] {
        lso_mss: u16 = 0,
    }

    EthRxCompletion = eth_fast_path_rx_reg_cqe[32] {
        r#type: u8 = 0,
        pkt_len: u16 = 2,
        vlan_tag: u16 = 6,
        len_on_first_bd: u16 = 12,
        bd_num: u8 = 16,
        @pars_flags as "PARSING_AND_ERR_FLAGS" = 4 {
            l3type: u8 = 0..2, l4protocol: u8 = 2..4, ipv4frag: bool = 4, tag8021qexist: bool = 5,
            l4chksmwascalculated: bool = 6, iphdrerror: bool = 9, l4chksmerror: bool = 10,
        }
    }

    /// A command's completion on a receive queue.
    EthRxCommandCompletion = eth_slow_path_rx_cqe[32] {
        r#type: u8 = 0,
        ramrod_cmd_id: u8 = 1,
        echo: u16 = 28,
    }

    Ll2RxStart = core_rx_start_ramrod_data[40] {
        bd_base: Hex = 0,
        cqe_pbl_addr: Hex = 8,
        mtu: u16 = 16,
        sb_id: u16 = 18,
        sb_index: u8 = 20,
        drop_ttl0_flg: u8 = 23,
        num_of_pbl_pages: u16 = 24,
        inner_vlan_stripping_en: u8 = 26,
        queue_id: u8 = 28,
        main_func_queue: u8 = 29,
        action_on_error: u8 = 32,
        gsi_offload_flag: u8 = 33,
    }

    Ll2TxStart = core_tx_start_ramrod_data[32] {
        pbl_base_addr: Hex = 0,
        mtu: u16 = 8,
        sb_id: u16 = 10,
        sb_index: u8 = 12,
        conn_type: u8 = 15,
        pbl_size: u16 = 16,
        qm_pq_id: u16 = 18,
        gsi_offload_flag: u8 = 20,
    }

    Ll2TxFirst = core_tx_bd[16] {
        vlan as "nw_vlan_or_lb_echo": u16 = 10,
        @bd_data as "CORE_TX_BD_DATA" = 12 {
            vlan_insertion: bool = 1, start_bd: bool = 2, ip_csum: bool = 3, nbds: u8 = 8..12,
            roce_flav: bool = 12,
        }
        @bitfield1 = 14 { tx_dst: u8 = 14..16, }
    }

    Ll2Doorbell = core_pwm_prod_update_data[8] {
        icid: u16 = 0,
        bd_prod as "prod.bd_prod": u16 = 4,
    }

    /// A whole frame has arrived.
    Ll2Completion = core_rx_fast_path_cqe[32] {
        r#type: u8 = 0,
        packet_length: u16 = 4,
    }

    /// A datagram for QP1 has arrived.
    GsiCompletion = core_rx_gsi_offload_cqe[32] {
        r#type: u8 = 0,
        data_length_error: u8 = 1,
        data_length: u16 = 4,
        vlan: u16 = 6,
        src_mac_addrhi: u32 = 8,
        src_mac_addrlo: u16 = 12,
        qp_id: u16 = 14,
        src_qp: u32 = 16,
    }
}
