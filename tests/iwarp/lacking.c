// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What iWARP lacks is not advertised, and is refused. */
#include "harness.h"

IWARP_TEST(nothing_is_advertised)
{
	CHECK_EQ(dev.attr.atomic_cap, IBV_ATOMIC_NONE);
	CHECK(!(dev.attr.device_cap_flags & IBV_DEVICE_XRC));
	CHECK_EQ(dev.attr.max_ah, 0);
	CHECK_EQ(dev.attr.max_pkeys, 0);
}

IWARP_TEST(xrc)
{
	struct ibv_qp_init_attr_ex init = end_attributes((struct end_options){});

	REFUSED(try_xrcd(), EOPNOTSUPP);
	init.qp_type = IBV_QPT_XRC_SEND;
	init.recv_cq = NULL;
	init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
	REFUSED(ibv_create_qp_ex(dev.context, &init), EOPNOTSUPP);
}

IWARP_TEST(immediates_and_atomics)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	struct end *a = new_pair();
	struct request request;

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		build(&request, a, .opcode = opcodes[i], .length = 8);
		CHECK_EQ(try_send(a, &request), EINVAL);
	}
	check_traffic(a);
}

IWARP_TEST(builders_for_immediates_and_atomics)
{
	static const uint64_t operations[] = {
		IBV_QP_EX_WITH_SEND_WITH_IMM, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
		IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
	};

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		struct ibv_qp_init_attr_ex init = end_attributes((struct end_options){ .send_ops = operations[i] });

		REFUSED(ibv_create_qp_ex(dev.context, &init), EOPNOTSUPP);
	}
}

IWARP_TEST(address_vectors)
{
	struct ibv_qp_attr path = path_to(0);
	struct end *a = new_end();

	CHECK(!ibv_create_ah(dev.pd, &path.ah_attr));
	CHECK_EQ(ibv_modify_qp(a->qp, &path, IBV_QP_AV), EINVAL);
	check_traffic(join(a, new_end()));
}
