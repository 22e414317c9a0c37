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

ROCE_TEST(read_depths)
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

/* What a server does that shares the device's read resources among its QPs. */
TEST(reads_at_full_depth_with_every_sge)
{
	int depth = dev.attr.max_res_rd_atom / dev.attr.max_qp, sges = dev.attr.max_sge_rd;
	struct end *a = new_end(.depth = depth, .sges = sges), *b = a->peer = new_end();
	struct request *reads = MUST(calloc(depth + 1, sizeof(*reads)));
	struct ibv_qp_attr path = path_to(b->qp->qp_num);

	CHECK_THAT(depth, >, 0);
	CHECK_EQ(depth, dev.attr.max_qp_rd_atom);
	CHECK_EQ(sges, MAX_SGES);
	if (dev.iwarp) {
		join(a, b);
	} else {
		path.max_rd_atomic = path.max_dest_rd_atomic = depth;
		bring_to(a->qp, IBV_QPS_RTS, path);
		path.dest_qp_num = a->qp->qp_num;
		bring_to(b->qp, IBV_QPS_RTS, path);
	}

	fill(b->bytes, depth * sges * 64, 1);
	for (int id = 0; id < depth; id++) {
		build(&reads[id], a, .opcode = IBV_WR_RDMA_READ, .id = id, .length = 64, .remote = id * sges * 64);
		for (int i = 0; i < sges; i++)
			reads[id].sge[i] = sge_of(a, (id * sges + i) * 64, 64);
		reads[id].wr.num_sge = sges;
	}
	chain(reads, depth);
	OK(try_send(a, reads));
	for (int id = 0; id < depth; id++)
		expect(a->send_cq, id);
	CHECK(is_filled(a->bytes, depth * sges * 64, 1));
}

TEST(srq_takes_what_its_query_reports)
{
	const uint32_t sizes[][2] = { { 1, 1 }, { 100, 3 }, { dev.attr.max_srq_wr, dev.attr.max_srq_sge } };
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr *bad, wr = { .sg_list = sges };
	struct end *memory = new_end();

	for (int i = 0; i < MAX_SGES; i++)
		sges[i] = sge_of(memory, i, 1);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct ibv_srq *srq = new_srq(sizes[i][0], sizes[i][1]);
		struct ibv_srq_attr got;

		OK(ibv_query_srq(srq, &got));
		CHECK(got.max_wr >= sizes[i][0] && got.max_sge >= sizes[i][1] && got.max_sge <= MAX_SGES);
		wr.num_sge = got.max_sge;
		for (uint32_t posted = 0; posted < got.max_wr; posted++)
			OK(ibv_post_srq_recv(srq, &wr, &bad));
		got.srq_limit = got.max_wr + 1;
		CHECK_EQ(ibv_modify_srq(srq, &got, IBV_SRQ_LIMIT), EINVAL);
		got.srq_limit--;
		OK(ibv_modify_srq(srq, &got, IBV_SRQ_LIMIT));
	}
}

TEST(device_and_port_say_what_they_have)
{
	struct ibv_ah_attr address = path_to(0).ah_attr;
	__be16 key;

	CHECK(dev.attr.node_guid && dev.attr.sys_image_guid && dev.attr.vendor_id && dev.attr.vendor_part_id);
	CHECK(dev.attr.fw_ver[0] && dev.attr.local_ca_ack_delay && dev.attr.page_size_cap & PAGE);
	CHECK(dev.attr.device_cap_flags & IBV_DEVICE_SYS_IMAGE_GUID);
	CHECK(dev.attr.device_cap_flags & IBV_DEVICE_PORT_ACTIVE_EVENT);
	CHECK(dev.port.port_cap_flags & IBV_PORT_CM_SUP);
	CHECK(dev.port.active_speed && dev.port.active_width && dev.port.active_mtu <= dev.port.max_mtu);
	CHECK_EQ(dev.attr.phys_port_cnt, PORT);
	CHECK_EQ(dev.port.max_msg_sz, 1U << 31);
	CHECK_EQ(dev.attr.max_ah != 0, ibv_create_ah(dev.pd, &address) != NULL);
	CHECK_EQ(dev.attr.max_pkeys, dev.port.pkey_tbl_len);
	if (dev.iwarp) {
		CHECK_EQ(dev.port.pkey_tbl_len, 0);
		CHECK_EQ(dev.port.gid_tbl_len, 1);
		return;
	}
	OK(ibv_query_pkey(dev.context, PORT, dev.port.pkey_tbl_len - 1, &key));
	CHECK_EQ(key, 0xffff);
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
