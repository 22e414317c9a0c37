// SPDX-License-Identifier: GPL-2.0 OR MIT

/* Prints structs and constants of the kernel's headers for layout.rs: a name, then 64-bit words. */
#include <linux/types.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
#define BIT(n) (1u << (n))

#include "include/linux/qed/common_hsi.h"
#include "include/linux/qed/iwarp_common.h"
#include "include/linux/qed/roce_common.h"
#include "drivers/infiniband/hw/qedr/qedr_hsi_rdma.h"
#include "include/uapi/rdma/qedr-abi.h"

static void print(const char *name, const void *object, size_t bytes)
{
	printf("%s", name);
	for (size_t at = 0; at < bytes; at += 8) {
		u64 word = 0;

		memcpy(&word, (const char *)object + at, bytes - at < 8 ? bytes - at : 8);
		printf(" %llx", word);
	}
	printf("\n");
}

#define NUMBERS(name, ...) print(#name, (u64[]){ __VA_ARGS__ }, sizeof((u64[]){ __VA_ARGS__ }))
#define STRUCT(name, type, ...) print(#name, &(struct type){ __VA_ARGS__ }, sizeof(struct type))
#define FIELD(type, field) offsetof(struct type, field), sizeof(((struct type *)0)->field)
#define PUT(field, value) ((value) << field##_SHIFT)
#define PAIR(value) { .lo = (u32)(value), .hi = (u64)(value) >> 32 }

#define ADDRESS 0x1112131415161718
#define KEY 0x21222324
#define REMOTE .remote_va = PAIR(ADDRESS), .r_key = KEY, .xrc_srq = 0x55
#define RANGE .addr = PAIR(ADDRESS), .l_key = KEY, .length_hi = 0x12, .length_lo = 0x3456789a
#define BUFFER .addr = PAIR(0x0102030405060708), .length = 64
#define WQE(type, size, previous) \
	.req_type = RDMA_SQ_REQ_TYPE_##type, .wqe_size = size, .prev_wqe_size = previous
#define HANDLE(receive) .qp_handle = { 0x10000, receive }
#define CQ_DOORBELL .icid = 9, .params = PUT(RDMA_PWM_VAL32_DATA_AGG_CMD, DB_AGG_CMD_SET), .value = 21
#define REQ(status) RDMA_CQE_REQ_STS_##status##_ERR
#define RESP(status) RDMA_CQE_RESP_STS_##status##_ERR

static void constants(void)
{
#include "abi.inc"
	NUMBERS(context_flags, QEDR_ABI_VERSION, QEDR_ALLOC_UCTX_EDPM_MODE, QEDR_ALLOC_UCTX_DB_REC,
		QEDR_SUPPORT_DPM_SIZES);
	NUMBERS(dpm_flags, QEDR_DPM_TYPE_ROCE_ENHANCED, QEDR_DPM_TYPE_ROCE_LEGACY,
		QEDR_DPM_TYPE_IWARP_LEGACY, QEDR_DPM_TYPE_ROCE_EDPM_MODE, QEDR_DPM_SIZES_SET);
	NUMBERS(dpm_limits, QEDR_LDPM_MAX_SIZE, QEDR_EDPM_TRANS_SIZE, QEDR_EDPM_MAX_SIZE);
	NUMBERS(limits, RDMA_MAX_SGE_PER_SQ_WQE, ROCE_REQ_MAX_INLINE_DATA_SIZE,
		ROCE_REQ_MAX_SINGLE_SQ_WQE_SIZE / sizeof(struct rdma_sq_sge), RDMA_MAX_DATA_SIZE_IN_WQE);
	NUMBERS(sizes, sizeof(struct rdma_sq_common_wqe), sizeof(union rdma_cqe),
		offsetof(struct rdma_cqe_common, flags), RDMA_RING_PAGE_SIZE,
		PUT(DB_PWM_ADDR_OFFSET, DQ_PWM_OFFSET_DPM_END + 1));
	NUMBERS(iwarp, IWARP_REQ_MAX_INLINE_DATA_SIZE,
		IWARP_REQ_MAX_SINGLE_SQ_WQE_SIZE / sizeof(struct rdma_sq_sge),
		PUT(DB_PWM_ADDR_OFFSET, DQ_PWM_OFFSET_TCM_IWARP_RQ_PROD),
		PUT(DB_PWM_ADDR_OFFSET, DQ_PWM_OFFSET_TCM_FLAGS), DQ_TCM_IWARP_POST_RQ_CF_CMD);
	NUMBERS(offsets, PUT(DB_PWM_ADDR_OFFSET, DQ_PWM_OFFSET_XCM_RDMA_SQ_PROD),
		PUT(DB_PWM_ADDR_OFFSET, DQ_PWM_OFFSET_TCM_ROCE_RQ_PROD),
		PUT(DB_PWM_ADDR_OFFSET, DQ_PWM_OFFSET_UCM_RDMA_CQ_CONS_32BIT));
}

static void requests(void)
{
	STRUCT(send_sge, rdma_sq_sge, BUFFER, .l_key = 0x1100);
	STRUCT(send, rdma_sq_send_wqe, WQE(SEND_WITH_INVALIDATE, 3, 0), .inv_key_or_imm_data = 0x77,
	       .length = 64, .xrc_srq = 0x55, .flags = PUT(RDMA_SQ_SEND_WQE_SE_FLG, 1));
	STRUCT(write, rdma_sq_rdma_wqe, WQE(RDMA_WR_WITH_IMM, 3, 3), REMOTE, .imm_data = 0x99,
	       .length = 64, .flags = PUT(RDMA_SQ_RDMA_WQE_COMP_FLG, 1));
	STRUCT(read, rdma_sq_rdma_wqe, WQE(RDMA_RD, 3, 3), REMOTE, .length = 64,
	       .flags = PUT(RDMA_SQ_RDMA_WQE_RD_FENCE_FLG, 1) | PUT(RDMA_SQ_RDMA_WQE_READ_INV_FLG, 1));
	STRUCT(atomic, rdma_sq_atomic_wqe, WQE(ATOMIC_CMP_AND_SWAP, 4, 3), REMOTE,
	       .cmp_data = PAIR(3), .swap_data = PAIR(4));
	STRUCT(invalidate, rdma_sq_local_inv_wqe, WQE(LOCAL_INVALIDATE, 1, 4), .inv_l_key = 0x77);
	STRUCT(register, rdma_sq_fmr_wqe, WQE(FAST_MR, 2, 1), RANGE, .pbl_addr = PAIR(0x8000),
	       .fmr_ctrl = PUT(RDMA_SQ_FMR_WQE_PAGE_SIZE_LOG, 4) | PUT(RDMA_SQ_FMR_WQE_ZERO_BASED, 1),
	       .access_ctrl = PUT(RDMA_SQ_FMR_WQE_LOCAL_READ, 1) | PUT(RDMA_SQ_FMR_WQE_LOCAL_WRITE, 1) |
			      PUT(RDMA_SQ_FMR_WQE_REMOTE_WRITE, 1));
	STRUCT(bind, rdma_sq_bind_wqe, WQE(BIND, 3, 2), RANGE, .parent_l_key = 0x77,
	       .bind_ctrl = PUT(RDMA_SQ_BIND_WQE_ZERO_BASED, 1),
	       .access_ctrl = PUT(RDMA_SQ_BIND_WQE_LOCAL_READ, 1) | PUT(RDMA_SQ_BIND_WQE_REMOTE_READ, 1) |
			      PUT(RDMA_SQ_BIND_WQE_ENABLE_ATOMIC, 1));
	STRUCT(send_doorbell, rdma_pwm_val16_data, .icid = 7, .value = 7);
	STRUCT(receive, rdma_rq_sge, BUFFER,
	       .flags = PUT(RDMA_RQ_SGE_L_KEY_LO, 0x1100) | PUT(RDMA_RQ_SGE_NUM_SGES, 1));
	STRUCT(srq_header, rdma_srq_wqe_header, .wr_id = PAIR(0x77), .num_sges = 1);
	STRUCT(srq_sge, rdma_srq_sge, BUFFER, .l_key = 0x1100);
	STRUCT(srq_producers, rdma_srq_producers, .sge_prod = 2, .wqe_prod = 1);
}

static void completions(void)
{
	STRUCT(cqe_sent, rdma_cqe_requester, HANDLE(0x10001), .sq_cons = 1,
	       .flags = PUT(RDMA_CQE_REQUESTER_TYPE, RDMA_CQE_TYPE_REQUESTER));
	STRUCT(cqe_immediate, rdma_cqe_responder, HANDLE(0x10001), .imm_data_or_inv_r_Key = 0x99, .length = 5,
	       .flags = PUT(RDMA_CQE_RESPONDER_TYPE, RDMA_CQE_TYPE_RESPONDER_RQ) |
			PUT(RDMA_CQE_RESPONDER_IMM_FLG, 1) | PUT(RDMA_CQE_RESPONDER_RDMA_FLG, 1));
	STRUCT(cqe_srq_invalidate, rdma_cqe_responder, HANDLE(0x10002), .srq_wr_id = PAIR(ADDRESS),
	       .imm_data_or_inv_r_Key = 0x77,
	       .flags = PUT(RDMA_CQE_RESPONDER_TYPE, RDMA_CQE_TYPE_RESPONDER_SRQ) |
			PUT(RDMA_CQE_RESPONDER_INV_FLG, 1));
	NUMBERS(send_statuses, REQ(BAD_RESPONSE), REQ(LOCAL_LENGTH), REQ(LOCAL_QP_OPERATION),
		REQ(LOCAL_PROTECTION), REQ(MEMORY_MGT_OPERATION), REQ(REMOTE_INVALID_REQUEST),
		REQ(REMOTE_ACCESS), REQ(REMOTE_OPERATION), REQ(RNR_NAK_RETRY_CNT),
		REQ(TRANSPORT_RETRY_CNT), REQ(WORK_REQUEST_FLUSHED));
	NUMBERS(receive_statuses, RESP(LOCAL_ACCESS), RESP(LOCAL_LENGTH), RESP(LOCAL_QP_OPERATION),
		RESP(LOCAL_PROTECTION), RESP(MEMORY_MGT_OPERATION), RESP(REMOTE_INVALID_REQUEST),
		RESP(WORK_REQUEST_FLUSHED));
	STRUCT(cq_solicited, rdma_pwm_val32_data, CQ_DOORBELL, .agg_flags = DQ_UCM_ROCE_CQ_ARM_SE_CF_CMD);
	STRUCT(cq_next, rdma_pwm_val32_data, CQ_DOORBELL, .agg_flags = DQ_UCM_ROCE_CQ_ARM_CF_CMD);
}

int main(void)
{
	constants();
	requests();
	completions();
}
