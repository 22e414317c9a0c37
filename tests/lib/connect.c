// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "connect.h"

/* The 24-bit sequence number wraps early in each connection. */
#define FIRST_PSN 0xfffff0
#define RNR_RETRY_FOREVER 7

struct ibv_qp_attr path_to(uint32_t remote)
{
	return (struct ibv_qp_attr){
		.port_num = PORT,
		.qp_access_flags = ALL_ACCESS,
		.path_mtu = dev.port.active_mtu,
		.dest_qp_num = remote,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_rd_atomic = 16,
		.max_dest_rd_atomic = 16,
		.min_rnr_timer = 12,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = RNR_RETRY_FOREVER,
		.ah_attr = {
			.is_global = 1,
			.port_num = PORT,
			.grh = { .dgid = dev.gid.gid, .sgid_index = dev.gid.gid_index, .hop_limit = 64 },
		},
	};
}

int step_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	int responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	int requester = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	if (dev.iwarp)
		return IBV_QP_STATE | (state == IBV_QPS_RTS ? 0 : IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	if (state == IBV_QPS_INIT)
		return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	if (state == IBV_QPS_RTR)
		return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       (type == IBV_QPT_XRC_SEND ? 0 : responder);
	return IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_SQ_PSN | (type == IBV_QPT_XRC_RECV ? 0 : requester);
}

void bring_to_(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr path)
{
	for (path.qp_state = qp->state + 1; path.qp_state <= state; path.qp_state++)
		OK(ibv_modify_qp(qp, &path, step_mask(qp->qp_type, path.qp_state)));
}

int set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE);
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}
