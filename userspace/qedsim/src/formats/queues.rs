// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The RDMA data path: doorbells, work queue elements and completion entries.

use super::Hex;

constants! {
    /// Work queues are made of elements of this size.
    ELEMENT as "sizeof(struct rdma_sq_sge)": usize = 16;
    RDMA_MAX_SGE_PER_SQ_WQE: usize = 4;
    RDMA_MAX_SGE_PER_RQ_WQE: usize = 4;
    RDMA_MAX_DATA_SIZE_IN_WQE: u64 = 1 << 31;
    ROCE_REQ_MAX_INLINE_DATA_SIZE: u32 = 256;

    /// Direct pushes go below this offset.
    PUSH_END as "8 * DQ_PWM_OFFSET_XCM16_BASE": u64 = 0x200;
    SQ_DOORBELL as "8 * DQ_PWM_OFFSET_XCM_RDMA_SQ_PROD": u64 = 0x210;
    CQ_DOORBELL as "8 * DQ_PWM_OFFSET_UCM_RDMA_CQ_CONS_32BIT": u64 = 0x260;
    RQ_DOORBELL as "8 * DQ_PWM_OFFSET_TCM_ROCE_RQ_PROD": u64 = 0x2c8;
    /// A doorbell page repeats its layout at this distance, once for each CPU.
    WINDOW_SIZE as "1 << DB_PWM_ADDR_WID_SHIFT": u64 = 1024;
    ARM_SOLICITED as "DQ_UCM_ROCE_CQ_ARM_SE_CF_CMD": u8 = 0x08;
    ARM_ANY as "DQ_UCM_ROCE_CQ_ARM_CF_CMD": u8 = 0x10;
    DB_AGG_CMD_NOP: u8 = 0;
    DB_AGG_CMD_SET: u8 = 1;
    DB_AGG_CMD_MAX: u8 = 3;
    /// Where the toggle bit is in a completion entry.
    CQE_FLAGS as "offsetof(struct rdma_cqe_requester, flags)": usize = 30;
    CQE_LENGTH as "offsetof(struct rdma_cqe_responder, length)": usize = 20;
}

codes! {
    PushType = "DPM" { Legacy = 0, Enhanced as "DPM_RDMA" = 1, }

    RequestType = "RDMA_SQ_REQ_TYPE" {
        Send = 0, SendWithImm = 1, SendWithInvalidate = 2, RdmaWr = 3, RdmaWrWithImm = 4,
        RdmaRd = 5, AtomicCmpAndSwap = 6, AtomicAdd = 7, LocalInvalidate = 8, FastMr = 9, Bind = 10,
    }

    CqeType = "RDMA_CQE_TYPE" {
        Requester = 0, ResponderRq = 1, ResponderSrq = 2, ResponderXrcSrq = 3,
    }

    SendStatus = "RDMA_CQE_REQ_STS" {
        Ok = 0, BadResponseErr = 1, LocalLengthErr = 2, LocalQpOperationErr = 3,
        LocalProtectionErr = 4, MemoryMgtOperationErr = 5, RemoteInvalidRequestErr = 6,
        RemoteAccessErr = 7, RemoteOperationErr = 8, RnrNakRetryCntErr = 9,
        TransportRetryCntErr = 10, WorkRequestFlushedErr = 11,
    }

    ReceiveStatus = "RDMA_CQE_RESP_STS" {
        Ok = 0, LocalLengthErr = 2, LocalQpOperationErr = 3, LocalProtectionErr = 4,
        MemoryMgtOperationErr = 5, WorkRequestFlushedErr = 7,
    }
}

formats! {
    /// Gives the number of work requests ever posted on a queue.
    QueueDoorbell = rdma_pwm_val16_data[4] {
        icid: u16 = 0,
        value: u16 = 2,
    }

    /// Gives the number of entries ever taken from a CQ, and may arm it.
    CqDoorbell = rdma_pwm_val32_data[8] {
        icid: u16 = 0,
        agg_flags: u8 = 2,
        value: u32 = 4,
        @params = 3 { agg_cmd: u8 = 0..2, }
    }

    /// The first word of a direct push. `size` counts words, this one included.
    PushHeader = db_rdma_dpm_data[8] {
        icid: u16 = 0,
        prod_val: u16 = 2,
        @params as "DB_RDMA_DPM_PARAMS" = 4 {
            size: u8 = 0..6, dpm_type: u8 = 6..8, opcode: u8 = 8..16, wqe_size: u16 = 16..27,
            ack_request: bool = 28, s_flg: bool = 29, completion_flg: bool = 30,
        }
    }

    /// The first element of a send, write, read or atomic WQE. All others end as it does.
    WqeHeader = rdma_sq_rdma_wqe_1st[16] {
        imm_data: u32 = 0,
        length: u32 = 4,
        xrc_srq: u32 = 8,
        req_type: u8 = 12,
        wqe_size: u8 = 14,
        prev_wqe_size: u8 = 15,
        @flags = 13 {
            comp_flg: bool = 0, rd_fence_flg: bool = 1, inv_fence_flg: bool = 2, se_flg: bool = 3,
            inline_flg: bool = 4, dif_on_host_flg: bool = 5, read_inv_flg: bool = 6,
        }
    }

    /// The second element of a write, read or atomic WQE.
    WqeRemote = rdma_sq_rdma_wqe_2nd[16] {
        remote_va: Hex = 0,
        r_key: u32 = 8,
    }

    WqeOperands = rdma_sq_atomic_wqe_3rd[16] {
        cmp_data: u64 = 0,
        swap_data: u64 = 8,
    }

    WqeInvalidate = rdma_sq_local_inv_wqe[16] {
        inv_l_key: u32 = 8,
    }

    WqeFastRegister = rdma_sq_fmr_wqe[32] {
        addr: Hex = 0,
        l_key: u32 = 8,
        length_hi: u8 = 19,
        length_lo: u32 = 20,
        pbl_addr: Hex = 24,
        @fmr_ctrl = 16 { page_size_log: u8 = 0..5, zero_based: bool = 5, bind_en: bool = 6, }
        @access_ctrl = 17 {
            remote_read: bool = 0, remote_write: bool = 1, enable_atomic: bool = 2,
            local_read: bool = 3, local_write: bool = 4,
        }
    }

    WqeBind = rdma_sq_bind_wqe[48] {
        addr: Hex = 0,
        l_key: u32 = 8,
        length_hi: u8 = 19,
        length_lo: u32 = 20,
        parent_l_key: u32 = 24,
        @bind_ctrl = 16 { zero_based: bool = 0, }
        @access_ctrl = 17 { remote_read: bool = 0, remote_write: bool = 1, enable_atomic: bool = 2, }
    }

    SendSge = rdma_sq_sge[16] {
        length: u32 = 0,
        addr: Hex = 4,
        l_key: u32 = 12,
    }

    /// An element of a receive queue. The first of a work request has `num_sges`.
    ReceiveSge = rdma_rq_sge[16] {
        addr: Hex = 0,
        length: u32 = 8,
        @flags = 12 { l_key_lo: u32 = 0..26, num_sges: u8 = 26..29, l_key_hi: u32 = 29..32, }
    }

    SrqHeader = rdma_srq_wqe_header[16] {
        wr_id: Hex = 0,
        num_sges: u8 = 8,
    }

    SrqSge = rdma_srq_sge[16] {
        addr: Hex = 0,
        length: u32 = 8,
        l_key: u32 = 12,
    }

    /// How many elements and work requests were ever posted on an SRQ. It has no doorbell.
    SrqProducers = rdma_srq_producers[8] {
        sge_prod: u32 = 0,
        wqe_prod: u32 = 4,
    }

    SendCqe = rdma_cqe_requester[32] {
        sq_cons: u16 = 0,
        qp_handle: Hex = 8,
        status: u8 = 31,
        @flags = 30 { r#type: u8 = 1..3, }
    }

    ReceiveCqe = rdma_cqe_responder[32] {
        srq_wr_id: Hex = 0,
        qp_handle: Hex = 8,
        imm_or_key as "imm_data_or_inv_r_Key": u32 = 16,
        length: u32 = 20,
        rq_cons_or_srq_id: u16 = 28,
        status: u8 = 31,
        @flags = 30 { r#type: u8 = 1..3, inv_flg: bool = 3, imm_flg: bool = 4, rdma_flg: bool = 5, }
    }
}
