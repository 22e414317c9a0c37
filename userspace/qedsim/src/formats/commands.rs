// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The commands and events of RDMA.

use super::{Gid, Hex, Mac};

codes! {
    RdmaCommand = "RDMA_RAMROD" {
        FuncInit = 1, FuncClose = 2, RegisterMr = 3, DeregisterMr = 4, CreateCq = 5, DestroyCq = 7,
        CreateSrq = 8, ModifySrq = 9, DestroySrq = 10,
        CreateQp as "ROCE_RAMROD_CREATE_QP" = 13, ModifyQp as "ROCE_RAMROD_MODIFY_QP" = 14,
        QueryQp as "ROCE_RAMROD_QUERY_QP" = 15, DestroyQp as "ROCE_RAMROD_DESTROY_QP" = 16,
    }

    ReturnCode = "RDMA_RETURN" {
        Ok = 0, DeregisterMrBadStateErr = 2, NigDrainReq = 4, GeneralErr = 5,
    }

    AsyncEvent = "ROCE_ASYNC_EVENT" {
        CommEst = 1, SqDrained = 2, SrqLimit = 3, LastWqeReached = 4, LocalInvalidRequestErr = 6,
        LocalAccessErr = 8, QpCatastrophicErr = 9, CqOverflowErr = 10, DestroyQpDone = 12,
        XrcDomainErr = 13, InvalidXrcethErr = 14,
    }

    TidType = "RDMA_TID" { RegisteredMr = 0, Fmr = 1, Mw = 2, }

    Flavor = "roce_flavor" {
        V1 as "PLAIN_ROCE" = 0, V2Ipv4 as "RROCE_IPV4" = 1, V2Ipv6 as "RROCE_IPV6" = 2,
    }
}

constants! {
    CNQ_PARAMETERS as "offsetof(struct rdma_init_func_ramrod_data, cnq_params)": u64 = 40;
    RDMA_RESERVED_LKEY: u32 = 0;
}

formats! {
    FuncInit = rdma_init_func_hdr[16] {
        cnq_start_offset: u8 = 0,
        num_cnqs: u8 = 1,
        cq_ring_mode: u8 = 2,
    }

    CnqParameters = rdma_cnq_params[24] {
        sb_num: u16 = 0,
        sb_index: u8 = 2,
        num_pbl_pages: u8 = 3,
        pbl_base_addr: Hex = 8,
        queue_zone_num: u16 = 16,
    }

    /// A command that only says where its result goes.
    Query = roce_query_qp_req_ramrod_data[8] {
        output_params_addr: Hex = 0,
    }

    CreateCq = rdma_create_cq_ramrod_data[32] {
        cq_handle: Hex = 0,
        pbl_addr: Hex = 8,
        max_cqes: u32 = 16,
        pbl_num_pages: u16 = 20,
        dpi: u16 = 22,
        is_two_level_pbl: u8 = 24,
        cnq_id: u8 = 25,
        pbl_log_page_size: u8 = 26,
        int_timeout: u16 = 28,
    }

    DestroyedCq = rdma_destroy_cq_output_params[8] {
        cnq_num: u16 = 0,
    }

    RegisterTid = rdma_register_tid_ramrod_data[64] {
        key: u8 = 4,
        length_hi: u8 = 5,
        pd: u16 = 8,
        length_lo: u32 = 12,
        itid: u32 = 16,
        va: Hex = 24,
        pbl_base: Hex = 32,
        @flags = 0 {
            page_size_log: u8 = 0..5, two_level_pbl: bool = 5, zero_based: bool = 6,
            phy_mr: bool = 7, remote_read: bool = 8, remote_write: bool = 9,
            remote_atomic: bool = 10, local_write: bool = 11, local_read: bool = 12,
            enable_mw_bind: bool = 13,
        }
        @flags1 = 2 { pbl_page_size_log: u8 = 0..5, tid_type: u8 = 5..8, }
        @flags2 = 3 { dma_mr: bool = 0, dif_on_host_flg: bool = 1, }
    }

    DeregisterTid = rdma_deregister_tid_ramrod_data[8] {
        itid: u32 = 0,
    }

    CreateSrq = rdma_srq_create_ramrod_data[40] {
        xrc_domain: u16 = 2,
        xrc_srq_cq_cid: u32 = 4,
        pbl_base_addr: Hex = 8,
        pages_in_srq_pbl: u16 = 16,
        pd_id: u16 = 18,
        srq as "srq_id.srq_idx": u16 = 20,
        page_size: u16 = 24,
        producers_addr: Hex = 32,
        @flags = 0 { xrc_flag: bool = 0, reserved_key_en: bool = 1, }
    }

    ModifySrq = rdma_srq_modify_ramrod_data[8] {
        srq as "srq_id.srq_idx": u16 = 0,
        wqe_limit: u32 = 4,
    }

    DestroySrq = rdma_srq_destroy_ramrod_data[8] {
        srq as "srq_id.srq_idx": u16 = 0,
    }

    CreateRequester = roce_create_qp_req_ramrod_data[128] {
        max_ord: u8 = 2,
        traffic_class: u8 = 3,
        hop_limit: u8 = 4,
        p_key: u16 = 6,
        flow_label: u32 = 8,
        dst_qp_id: u32 = 12,
        ack_timeout_val: u32 = 16,
        initial_psn: u32 = 20,
        mtu: u16 = 24,
        pd: u16 = 26,
        sq_num_pages: u16 = 28,
        sq_pbl_addr: Hex = 32,
        local_mac_addr: Mac = 48,
        remote_mac_addr: Mac = 54,
        vlan_id: u16 = 60,
        udp_src_port: u16 = 62,
        src_gid: Gid = 64,
        dst_gid: Gid = 80,
        cq_cid: u32 = 96,
        qp_handle_for_cqe: Hex = 100,
        qp_handle_for_async: Hex = 108,
        stats_counter_id: u8 = 116,
        dpi: u16 = 126,
        @flags = 0 {
            roce_flavor: u8 = 0..2, fmr_and_reserved_en: bool = 2, signaled_comp: bool = 3,
            xrc_flag: bool = 7, err_retry_cnt: u8 = 8..12, rnr_nak_cnt: u8 = 12..16,
        }
        @flags2 = 119 { edpm_mode: bool = 0, }
    }

    CreateResponder = roce_create_qp_resp_ramrod_data[136] {
        xrc_domain: u16 = 4,
        max_ird: u8 = 6,
        traffic_class: u8 = 7,
        hop_limit: u8 = 8,
        p_key: u16 = 10,
        flow_label: u32 = 12,
        dst_qp_id: u32 = 16,
        stats_counter_id: u8 = 20,
        mtu: u16 = 22,
        initial_psn: u32 = 24,
        pd: u16 = 28,
        rq_num_pages: u16 = 30,
        srq as "srq_id.srq_idx": u16 = 32,
        rq_pbl_addr: Hex = 36,
        local_mac_addr: Mac = 52,
        remote_mac_addr: Mac = 58,
        vlan_id: u16 = 64,
        udp_src_port: u16 = 66,
        src_gid: Gid = 68,
        dst_gid: Gid = 84,
        qp_handle_for_cqe: Hex = 100,
        qp_handle_for_async: Hex = 108,
        cq_cid: u32 = 120,
        dpi: u16 = 126,
        @flags = 0 {
            roce_flavor: u8 = 0..2, rdma_rd_en: bool = 2, rdma_wr_en: bool = 3, atomic_en: bool = 4,
            srq_flg: bool = 5, e2e_flow_control_en: bool = 6, reserved_key_en: bool = 7,
            min_rnr_nak_timer: u8 = 11..16, xrc_flag: bool = 16,
        }
    }

    ModifyRequester = roce_modify_qp_req_ramrod_data[64] {
        max_ord: u8 = 3,
        traffic_class: u8 = 4,
        hop_limit: u8 = 5,
        p_key: u16 = 6,
        flow_label: u32 = 8,
        ack_timeout_val: u32 = 12,
        mtu: u16 = 16,
        src_gid: Gid = 32,
        dst_gid: Gid = 48,
        @flags = 0 {
            move_to_err_flg: bool = 0, move_to_sqd_flg: bool = 1, en_sqd_async_notify: bool = 2,
            p_key_flg: bool = 3, address_vector_flg: bool = 4, max_ord_flg: bool = 5,
            rnr_nak_cnt_flg: bool = 6, err_retry_cnt_flg: bool = 7, ack_timeout_flg: bool = 8,
        }
        @fields = 2 { err_retry_cnt: u8 = 0..4, rnr_nak_cnt: u8 = 4..8, }
    }

    ModifyResponder = roce_modify_qp_resp_ramrod_data[56] {
        max_ird: u8 = 3,
        traffic_class: u8 = 4,
        hop_limit: u8 = 5,
        p_key: u16 = 6,
        flow_label: u32 = 8,
        mtu: u16 = 12,
        src_gid: Gid = 24,
        dst_gid: Gid = 40,
        @flags = 0 {
            move_to_err_flg: bool = 0, rdma_rd_en: bool = 1, rdma_wr_en: bool = 2,
            atomic_en: bool = 3, p_key_flg: bool = 4, address_vector_flg: bool = 5,
            max_ird_flg: bool = 6, min_rnr_nak_timer_flg: bool = 8, rdma_ops_en_flg: bool = 9,
        }
        @fields = 2 { min_rnr_nak_timer: u8 = 3..8, }
    }

    RequesterState = roce_query_qp_req_output_params[8] {
        psn: u32 = 0,
        @flags = 4 { err_flg: bool = 0, sq_draining_flg: bool = 1, }
    }

    ResponderState = roce_query_qp_resp_output_params[8] {
        psn: u32 = 0,
        @flags = 4 { error_flg: bool = 0, }
    }

    DestroyedQp = roce_destroy_qp_resp_output_params[8] {
        cq_prod: u32 = 0,
    }
}
