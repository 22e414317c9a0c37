// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Uses the sample driver, which has no provider: a UD QP, and an address handle on each port. */
#include <arpa/inet.h>
#include <fcntl.h>

#include "raw.h"

/* The arguments are the device's file, and the index of its GID for 127.0.0.1. */
int main(int argc, char **argv)
{
	struct ib_uverbs_get_context_resp context;
	struct ib_uverbs_alloc_pd_resp pd;
	struct ib_uverbs_create_cq_resp cq;
	struct ib_uverbs_create_qp_resp qp;
	struct ib_uverbs_create_cq new_cq = { .cqe = 4, .comp_channel = -1 };
	struct ib_uverbs_create_qp new_qp = { .qp_type = IBV_QPT_UD, .max_send_wr = 1, .max_recv_wr = 1 };
	struct ib_uverbs_modify_qp init = {
		.attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		.qp_state = IBV_QPS_INIT,
		.port_num = 2,
		.qkey = 7,
	};
	struct ib_uverbs_query_qp query = {};
	struct ib_uverbs_query_qp_resp answer;

	CHECK_EQ(argc, 3);
	raw.fd = open(argv[1], O_RDWR);
	OK(raw_command(IB_USER_VERBS_CMD_GET_CONTEXT, BYTES((struct ib_uverbs_get_context){}), NO_BYTES, BYTES(context)));
	OK(raw_command(IB_USER_VERBS_CMD_ALLOC_PD, BYTES((struct ib_uverbs_alloc_pd){}), NO_BYTES, BYTES(pd)));
	OK(raw_command(IB_USER_VERBS_CMD_CREATE_CQ, BYTES(new_cq), NO_BYTES, BYTES(cq)));
	new_qp.pd_handle = pd.pd_handle;
	new_qp.send_cq_handle = new_qp.recv_cq_handle = cq.cq_handle;
	OK(raw_command(IB_USER_VERBS_CMD_CREATE_QP, BYTES(new_qp), NO_BYTES, BYTES(qp)));
	init.qp_handle = query.qp_handle = qp.qp_handle;
	OK(raw_command(IB_USER_VERBS_CMD_MODIFY_QP, BYTES(init), NO_BYTES, NO_BYTES));
	OK(raw_command(IB_USER_VERBS_CMD_QUERY_QP, BYTES(query), NO_BYTES, BYTES(answer)));
	CHECK(answer.qp_state == IBV_QPS_INIT && answer.port_num == 2 && answer.qkey == 7);

	for (int port = 1; port <= 3; port++) {
		struct ib_uverbs_create_ah new_ah = {
			.pd_handle = pd.pd_handle,
			.attr = { .is_global = 1, .port_num = port, .grh.sgid_index = atoi(argv[2]) },
		};
		struct sample_response {
			uint8_t mac[6], port, unused;
		};
		REPLY(struct ib_uverbs_create_ah_resp, struct sample_response) ah;

		inet_pton(AF_INET6, "::ffff:127.0.0.1", new_ah.attr.grh.dgid);
		CHECK_EQ(raw_command(IB_USER_VERBS_CMD_CREATE_AH, BYTES(new_ah), NO_BYTES, BYTES(ah)), port == 3 ? EINVAL : 0);
		CHECK(port == 3 || ah.driver.port == port);
	}
	return 0;
}
