// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Each advertised limit can be reached, and one more is refused. */
#include <sys/mman.h>

#include "harness.h"

#define CQE_SIZE 32

static void check_cap(size_t field, uint32_t limit)
{
	struct ibv_qp_cap cap = { 1, 1, 1, 1, 0 };
	uint32_t *value = (void *)&cap + field;
	struct ibv_cq *cq = new_cq(1);

	*value = limit;
	OK(ibv_destroy_qp(MUST(try_qp(cq, cap))));
	*value = limit + 1;
	REFUSED(try_qp(cq, cap), EINVAL);
	*value = UINT32_MAX;
	REFUSED(try_qp(cq, cap), EINVAL);
}
#define CHECK_CAP(field, limit) TRACED(check_cap(offsetof(struct ibv_qp_cap, field), limit))

TEST(queue_depths)
{
	CHECK_CAP(max_send_wr, dev.attr.max_qp_wr);
	CHECK_CAP(max_recv_wr, dev.attr.max_qp_wr);
}

TEST(sge_counts_and_inline_size)
{
	CHECK_CAP(max_send_sge, dev.attr.max_sge);
	CHECK_CAP(max_recv_sge, dev.attr.max_sge);
	CHECK_CAP(max_inline_data, MAX_INLINE);
}

TEST(deepest_queues_can_be_filled)
{
	uint32_t depth = dev.attr.max_qp_wr;
	struct end *a = new_pair(.depth = depth, .sges = MAX_SGES, .max_inline = MAX_INLINE);

	deliver(a, 0, depth);
	for (uint32_t id = 0; id < depth; id++)
		expect(a->peer->recv_cq, id);
}

TEST(cq_sizes)
{
	struct ibv_cq *cq;

	/* qed counts a ring's pages in 16 bits. */
	CHECK_THAT((dev.attr.max_cqe + 1LL) * CQE_SIZE, <=, UINT16_MAX * PAGE);
	REFUSED(ibv_create_cq(dev.context, dev.attr.max_cqe + 1, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(dev.context, 0, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(dev.context, -1, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(dev.context, 1, NULL, NULL, dev.context->num_comp_vectors), EINVAL);

	cq = new_cq(dev.attr.max_cqe);
	CHECK_THAT(cq->cqe, >=, dev.attr.max_cqe);
	check_traffic(join(new_end(), new_end(.recv_cq = cq)));
}

TEST(read_depths)
{
	struct end *a = new_end(), *b = new_end();
	struct ibv_qp_attr path = path_to(a->qp->qp_num);

	bring_to(b->qp, IBV_QPS_INIT, path);
	path.qp_state = IBV_QPS_RTR;
	path.max_dest_rd_atomic = dev.attr.max_qp_rd_atom + 1;
	CHECK_EQ(ibv_modify_qp(b->qp, &path, step_mask(IBV_QPT_RC, IBV_QPS_RTR)), EINVAL);
	path.max_dest_rd_atomic--;
	bring_to(b->qp, IBV_QPS_RTS, path);

	path.dest_qp_num = b->qp->qp_num;
	bring_to(a->qp, IBV_QPS_RTR, path);
	path.qp_state = IBV_QPS_RTS;
	path.max_rd_atomic = dev.attr.max_qp_init_rd_atom + 1;
	CHECK_EQ(ibv_modify_qp(a->qp, &path, step_mask(IBV_QPT_RC, IBV_QPS_RTS)), EINVAL);
	path.max_rd_atomic--;
	bring_to(a->qp, IBV_QPS_RTS, path);
	check_traffic(join(a, b));
}

TEST(other_transports)
{
	struct ibv_cq *cq = new_cq(1);
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 } };

	init.qp_type = IBV_QPT_UC;
	REFUSED(ibv_create_qp(dev.pd, &init), EOPNOTSUPP);
	init.qp_type = IBV_QPT_UD;
	REFUSED(ibv_create_qp(dev.pd, &init), EOPNOTSUPP);
}

TEST(memory_that_cannot_be_registered)
{
	uint8_t *memory = map_memory(2 * PAGE, MAP_PRIVATE);

	REFUSED(ibv_reg_mr(dev.pd, memory, PAGE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	OK(munmap(memory + PAGE, PAGE));
	REFUSED(ibv_reg_mr(dev.pd, memory, 2 * PAGE, ALL_ACCESS), EFAULT);
	OK(mprotect(memory, PAGE, PROT_READ));
	REFUSED(ibv_reg_mr(dev.pd, memory, PAGE, ALL_ACCESS), EFAULT);
	CHECK_EQ(pinned_kib(), 0);
}
