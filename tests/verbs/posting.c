// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Posts that must be refused are, and leave the queue as it was. */
#include "harness.h"

/* More than any queue of the depths used here may hold. */
#define PLENTY 1024

TEST(every_accepted_receive_comes_back)
{
	struct end *a = join(new_end(.depth = PLENTY), new_end(.depth = 4)), *b = a->peer;
	uint32_t accepted = 0;
	int error;

	while (!(error = try_receive(b, accepted, 0, 64)))
		CHECK_THAT(++accepted, <, PLENTY);
	CHECK_THAT(accepted, >=, b->cap.max_recv_wr);
	CHECK_THAT(b->cap.max_recv_wr, >=, 4);

	for (uint32_t id = 0; id < accepted; id++)
		post(a, .opcode = IBV_WR_SEND, .id = id, .length = 64);
	for (uint32_t id = 0; id < accepted; id++)
		expect(b->recv_cq, id);
	CHECK_EQ(error, ENOMEM);
}

/* On RoCE the peer has no receive, so the first send holds up the queue. iWARP needs them beforehand. */
TEST(full_send_queue)
{
	struct end *a = join(new_end(.depth = 8), new_end(.depth = PLENTY));
	static struct request list[PLENTY];
	struct ibv_send_wr *bad = NULL;

	for (uint32_t id = 0; dev.iwarp && id < a->cap.max_send_wr; id++)
		post_receive(a->peer, id, 0, 64);
	for (int id = 0; id < PLENTY; id++)
		build(&list[id], a, .opcode = IBV_WR_SEND, .id = id, .length = 64);
	chain(list, PLENTY);
	CHECK_EQ(ibv_post_send(a->qp, &list[0].wr, &bad), ENOMEM);
	CHECK_THAT(MUST(bad)->wr_id, >=, a->cap.max_send_wr);
	CHECK_THAT(a->cap.max_send_wr, >=, 8);

	for (uint64_t id = 0; id < bad->wr_id; id++) {
		if (!dev.iwarp)
			post_receive(a->peer, id, 0, 64);
		expect(a->peer->recv_cq, id);
		expect(a->send_cq, id);
	}
	check_traffic(a);
}

TEST(full_receive_queue)
{
	struct end *a = join(new_end(), new_end(.depth = 8)), *b = a->peer;
	static struct ibv_recv_wr list[PLENTY];
	struct ibv_recv_wr *bad = NULL;

	for (int id = 0; id < PLENTY; id++)
		list[id] = (struct ibv_recv_wr){ .wr_id = id, .next = id + 1 < PLENTY ? &list[id + 1] : NULL };
	CHECK_EQ(ibv_post_recv(b->qp, list, &bad), ENOMEM);
	CHECK_THAT(MUST(bad)->wr_id, >=, 8);

	for (uint64_t id = 0; id < bad->wr_id; id++) {
		post(a, .opcode = IBV_WR_SEND, .id = id);
		expect(b->recv_cq, id);
		expect(a->send_cq, id);
	}
	check_traffic(a);
}

TEST(queue_holds_its_depth_of_the_largest_entries)
{
	struct end *a = new_pair(.depth = 100, .sges = MAX_SGES, .max_inline = MAX_INLINE);

	for (int id = 0; id < 100; id++)
		post(a, .id = id, .length = MAX_INLINE, .flags = IBV_SEND_INLINE);
	for (int id = 0; id < 100; id++)
		expect(a->send_cq, id);
}

/* Spoils the second WR of three. Only the first may be posted. */
static void check_invalid(void (*spoil)(struct request *request))
{
	struct end *a = new_pair(.sges = MAX_SGES, .max_inline = MAX_INLINE);
	struct ibv_send_wr *bad = NULL;
	struct request list[3];

	fill(a->bytes, 64, 1);
	for (int id = 0; id < 3; id++)
		build(&list[id], a, .id = id, .length = 64, .remote = id * PAGE);
	chain(list, 3);
	spoil(&list[1]);

	CHECK_EQ(ibv_post_send(a->qp, &list[0].wr, &bad), EINVAL);
	CHECK(bad == &list[1].wr);
	expect(a->send_cq, 0);
	check_traffic(a);
	CHECK(is_zero(a->peer->bytes + PAGE, 2 * PAGE));
}

#define INVALID(name)						\
	static void spoil_##name(struct request *request);	\
	TEST(name)						\
	{							\
		check_invalid(spoil_##name);			\
	}							\
	static void spoil_##name(struct request *request)

INVALID(too_many_send_sges)
{
	for (int i = 0; i <= MAX_SGES; i++)
		request->sge[i] = request->sge[0];
	request->wr.num_sge = MAX_SGES + 1;
}

INVALID(negative_sge_count)
{
	request->wr.num_sge = -1;
}

INVALID(unknown_opcode)
{
	request->wr.opcode = 99;
}

INVALID(opcode_of_another_transport)
{
	request->wr.opcode = IBV_WR_TSO;
}

INVALID(inline_one_byte_too_long)
{
	request->wr.send_flags |= IBV_SEND_INLINE;
	request->sge[0].length = MAX_INLINE + 1;
}

INVALID(inline_length_of_2_to_the_31)
{
	request->wr.send_flags |= IBV_SEND_INLINE;
	request->sge[0].length = 1U << 31;
}

INVALID(inline_lengths_whose_sum_wraps)
{
	request->wr.send_flags |= IBV_SEND_INLINE;
	request->sge[0].length = (1U << 31) + 4;
	request->sge[1] = request->sge[0];
	request->wr.num_sge = 2;
}

TEST(too_many_receive_sges)
{
	struct end *a = new_pair(.sges = MAX_SGES);
	struct ibv_sge sges[MAX_SGES + 1];
	struct ibv_recv_wr *bad = NULL, wr = { .sg_list = sges, .num_sge = MAX_SGES + 1 };

	for (int i = 0; i <= MAX_SGES; i++)
		sges[i] = sge_of(a->peer, 0, 8);
	CHECK_EQ(ibv_post_recv(a->peer->qp, &wr, &bad), EINVAL);
	CHECK(bad == &wr);
	check_traffic(a);
}

ROCE_TEST(posts_before_the_qp_is_ready)
{
	struct end *a = new_end(), *b = new_end();
	struct request request;

	build(&request, a, .opcode = IBV_WR_SEND);
	CHECK_EQ(try_receive(a, 0, 0, 64), EINVAL);
	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTR; state++) {
		bring_to(a->qp, state, path_to(b->qp->qp_num));
		CHECK_EQ(try_send(a, &request), EINVAL);
	}
	check_traffic(join(a, b));
}

TEST(receive_posted_before_the_connection)
{
	struct end *a = new_end(), *b = new_end();

	bring_to(b->qp, IBV_QPS_INIT, path_to(0));
	post_receive(b, 1, 0, 64);
	post(join(a, b), .opcode = IBV_WR_SEND, .length = 64);
	expect(b->recv_cq, 1);
}
