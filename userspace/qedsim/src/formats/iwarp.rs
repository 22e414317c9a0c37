// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The commands, events and doorbells that only iWARP has.

use super::{Gid, Hex, ReversedMac};

codes! {
    /// Lower codes are those of [`super::commands::RdmaCommand`].
    IwarpCommand = "IWARP_RAMROD_CMD_ID" {
        TcpOffload = 13, MpaOffload = 14, MpaOffloadSendRtr = 15, CreateQp = 16, ModifyQp = 18,
        DestroyQp = 19,
    }

    IwarpEvent = "IWARP_EVENT_TYPE_ASYNC" {
        ConnectComplete = 0, EnhancedMpaReplyArrived = 1, MpaHandshakeComplete = 2, CidCleaned = 3,
        ExceptionDetected = 4, QpInErrorState = 5, CqOverflow = 6, SrqLimit = 7, SrqEmpty = 8,
    }

    /// The return code of a handshake's events.
    Handshake = "IWARP_CONN_ERROR" {
        Ok as "RDMA_RETURN_OK" = 0, TcpConnectInvalidPacket = 6, TcpConnectionRst = 7,
        TcpConnectTimeout = 8, MpaErrorReject = 9, MpaNotSupportedVer = 10, MpaRst = 11,
        MpaFin = 12, MpaRtrMismatch = 13, MpaInsufIrd = 14, MpaInvalidPacket = 15,
        MpaLocalError = 16, MpaTimeout = 17, MpaTerminate = 18,
    }

    Close = "IWARP_QP_IN_ERROR" { GoodClose = 19, BadClose = 20, }

    Exception = "IWARP_EXCEPTION_DETECTED" {
        LlpClosed = 21, LlpReset = 22, IrqFull = 23, RqEmpty = 24, LlpTimeout = 25,
        RemoteProtectionError = 26, CqOverflow = 27, LocalCatastrophic = 28, LocalAccessError = 29,
        RemoteOperationError = 30, TerminateReceived = 31,
    }

    Transition = "IWARP_MODIFY_QP_STATE" { Closing = 1, Error = 2, }

    Side = "TCP_CONNECT" { Active = 0, Passive = 1, }

    IpVersion = "TCP" { Ipv4 = 0, Ipv6 = 1, }

    MpaMode = "MPA_NEGOTIATION_TYPE" { Basic = 1, Enhanced = 2, }

    /// The message that says "ready to receive". A set of them is the sum of their codes.
    Rtr = "MPA_RTR_TYPE_ZERO" { Send = 1, Write = 2, Read = 4, }
}

constants! {
    PRS_REG_SEARCH_TCP: u32 = 0x1f_0400;
    OFFLOAD_PARAMETERS as "offsetof(struct iwarp_tcp_offload_ramrod_data, iwarp)": u64 = 160;
    IWARP_REQ_MAX_INLINE_DATA_SIZE: u32 = 128;
    SQ_LIST as "IWARP_SHARED_QUEUE_PAGE_SQ_PBL_OFFSET": u64 = 0x5000;
    RQ_LIST as "IWARP_SHARED_QUEUE_PAGE_RQ_PBL_OFFSET": u64 = 0x4000;
    MOST_SQ_PAGES as "IWARP_SHARED_QUEUE_PAGE_SQ_PBL_MAX_SIZE / 8": u16 = 1536;
    MOST_RQ_PAGES as "IWARP_SHARED_QUEUE_PAGE_RQ_PBL_MAX_SIZE / 8": u16 = 512;
    IWARP_RQ_DOORBELL as "8 * DQ_PWM_OFFSET_TCM_IWARP_RQ_PROD": u64 = 0x2d8;
    FLAGS_DOORBELL as "8 * DQ_PWM_OFFSET_TCM_FLAGS": u64 = 0x358;
    DQ_TCM_IWARP_POST_RQ_CF_CMD: u16 = 2;
}

formats! {
    IwarpCreateQp = iwarp_create_qp_ramrod_data[48] {
        pd: u16 = 2,
        sq_num_pages: u16 = 4,
        rq_num_pages: u16 = 6,
        qp_handle_for_cqe: Hex = 16,
        srq as "srq_id.srq_idx": u16 = 24,
        cq_cid_for_sq: u32 = 28,
        cq_cid_for_rq: u32 = 32,
        dpi: u16 = 36,
        @flags = 0 {
            fmr_and_reserved_en: bool = 0, signaled_comp: bool = 1, rdma_rd_en: bool = 2,
            rdma_wr_en: bool = 3, atomic_en: bool = 4, srq_flg: bool = 5,
        }
    }

    IwarpModifyQp = iwarp_modify_qp_ramrod_data[48] {
        transition_to_state: u16 = 0,
        @flags = 2 { state_trans_en: bool = 3, }
    }

    /// The first part of `TCP_OFFLOAD`. An IPv4 address is the first four bytes of its field.
    TcpParameters = tcp_offload_params_opt2[160] {
        local_mac_addr as "local_mac_addr_lo++": ReversedMac = 0,
        remote_mac_addr as "remote_mac_addr_lo++": ReversedMac = 6,
        vlan_id: u16 = 12,
        ip_version: u8 = 16,
        remote_ip: Gid = 20,
        local_ip: Gid = 36,
        ttl: u8 = 56,
        remote_port: u16 = 58,
        local_port: u16 = 60,
        mss: u16 = 62,
        connect_mode: u8 = 65,
        syn_ip_payload_length: u16 = 66,
        syn_phy_addr as "syn_phy_addr_lo+": Hex = 68,
    }

    /// Its second part.
    OffloadParameters = iwarp_offload_params[48] {
        incoming_ulp_buffer as "incoming_ulp_buffer.addr": Hex = 0,
        incoming_len as "incoming_ulp_buffer.len": u16 = 8,
        async_eqe_output_buf: Hex = 16,
        handle_for_async: Hex = 24,
        mpa_mode: u8 = 41,
    }

    MpaOffload = iwarp_mpa_offload_ramrod_data[96] {
        crc_needed as "common.crc_needed": u8 = 0,
        reject as "common.reject": u8 = 1,
        ird as "common.out_rq.ird": u32 = 8,
        ord as "common.out_rq.ord": u32 = 12,
        outgoing_ulp_buffer as "common.outgoing_ulp_buffer.addr": Hex = 16,
        outgoing_len as "common.outgoing_ulp_buffer.len": u16 = 24,
        tcp_cid: u32 = 32,
        mode: u8 = 36,
        tcp_connect_side: u8 = 37,
        incoming_ulp_buffer as "incoming_ulp_buffer.addr": Hex = 40,
        incoming_len as "incoming_ulp_buffer.len": u16 = 48,
        async_eqe_output_buf: Hex = 56,
        handle_for_async: Hex = 64,
        shared_queue_addr: Hex = 72,
        @rtr_pref = 38 { rtr_supported: u8 = 0..3, }
    }

    RequestArrived = iwarp_eqe_data_tcp_async_completion[8] {
        ulp_data_len: u16 = 0,
        mpa_handshake_mode: u8 = 2,
    }

    ReplyArrived = iwarp_eqe_data_mpa_async_completion[8] {
        ulp_data_len: u16 = 0,
        rtr_type_sent: u8 = 2,
    }
}
