// SPDX-License-Identifier: GPL-2.0
/* Posting, polling and arming. */

#include "kverbs.h"

static int send_gathers_and_scatters(void)
{
	struct end *a = MUST(new_pair(QP(.cap.max_send_sge = 3), QP(.cap.max_recv_sge = 2))), *b = a->peer;
	struct ib_sge from[] = { sge_of(a, 0, 1000), sge_of(a, 1000, 1), sge_of(a, 1001, 3999) };
	struct ib_sge to[] = { sge_of(b, 0, 10), sge_of(b, 10, 8000) };
	struct ib_send_wr send = {
		.opcode = IS_IWARP ? IB_WR_SEND : IB_WR_SEND_WITH_IMM, .ex.imm_data = htonl(0x01020304),
		.sg_list = from, .num_sge = 3,
	};
	struct ib_recv_wr receive = { .wr_id = ULLONG_MAX, .sg_list = to, .num_sge = 2 };
	struct ib_wc wc;

	get_random_bytes(a->bytes, 5000);
	OK(ib_post_recv(b->qp, &receive, NULL));
	OK(perform(a, &send));
	OK(next_completion(b->qp->recv_cq, &wc));
	CHECK(wc.wr_id == ULLONG_MAX && wc.qp == b->qp && wc.opcode == IB_WC_RECV && !wc.status);
	EQUAL(wc.byte_len, 5000);
	EQUAL(wc.wc_flags, IS_IWARP ? 0 : IB_WC_WITH_IMM);
	if (!IS_IWARP)
		EQUAL(ntohl(wc.ex.imm_data), 0x01020304);
	OK(memcmp(a->bytes, b->bytes, 5000));
	return 0;
}

static int write_and_read_by_dma_key(void)
{
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;

	for (int round = 0; round < 2; round++) {
		get_random_bytes((round ? b : a)->bytes, BUFFER_SIZE);
		OK(post(a, round, round ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE, BUFFER_SIZE));
		OK(expect(a->qp->send_cq, round, IB_WC_SUCCESS) ?: await_arrival(a));
		OK(memcmp(a->bytes, b->bytes, BUFFER_SIZE));
	}
	return 0;
}

static int inline_data(void)
{
	struct end *a = MUST(new_pair(QP(.cap.max_inline_data = 64, .cap.max_send_sge = 2), QP()));
	static const char text[] = "a message that does not end on an element's edge";
	struct ib_sge pieces[] = {
		{ .addr = (uintptr_t)text, .length = 5 },
		{ .addr = (uintptr_t)text + 5, .length = sizeof(text) - 5 },
	};
	struct ib_send_wr send = {
		.opcode = IB_WR_SEND, .send_flags = IB_SEND_INLINE, .sg_list = pieces, .num_sge = 2,
	};

	OK(post_receive(a->peer, 1, 100));
	OK(perform(a, &send));
	OK(expect(a->peer->qp->recv_cq, 1, IB_WC_SUCCESS));
	OK(memcmp(a->peer->bytes, text, sizeof(text)));
	pieces[1].length = INT_MAX;
	EQUAL(ib_post_send(a->qp, &send, NULL), -EINVAL);
	return 0;
}

static int rings_wrap_with_unsignalled_requests(void)
{
	struct end *a = MUST(new_pair(QP(.cap.max_send_wr = 4), QP(.cap.max_recv_wr = 3))), *b = a->peer;
	struct ib_send_wr quiet = { .opcode = IB_WR_SEND };

	for (int id = 0; id < 900; id += 3) {
		for (int i = 0; i < 3; i++)
			OK(post_receive(b, id + i, 8));
		OK(ib_post_send(a->qp, &quiet, NULL) ?: ib_post_send(a->qp, &quiet, NULL));
		OK(post(a, id, IB_WR_SEND, 8));
		OK(expect(a->qp->send_cq, id, IB_WC_SUCCESS));
		for (int i = 0; i < 3; i++)
			OK(expect(b->qp->recv_cq, id + i, IB_WC_SUCCESS));
	}
	return 0;
}

/* Three buffers do not divide a page, so requests straddle the pages and the end of the ring. */
static int receives_go_round_a_ring_of_several_pages(void)
{
	struct end *a = MUST(new_pair(QP(), QP(.cap.max_recv_wr = 200, .cap.max_recv_sge = 3))), *b = a->peer;
	struct ib_sge to[4] = { sge_of(b, 0, 1), sge_of(b, 1, 1), sge_of(b, 2, 1), sge_of(b, 3, 1) };
	struct ib_recv_wr receive = { .sg_list = to, .num_sge = 4 };
	const struct ib_recv_wr *refused = NULL;

	EQUAL(ib_post_recv(b->qp, &receive, &refused), -EINVAL);
	CHECK(refused == &receive);
	for (int id = 0; id < 400; id++) {
		receive.wr_id = id;
		receive.num_sge = id % 8 ? 3 : 1;
		OK(ib_post_recv(b->qp, &receive, NULL));
		memset(a->bytes, id, receive.num_sge);
		OK(post(a, id, IB_WR_SEND, receive.num_sge));
		OK(expect(a->qp->send_cq, id, IB_WC_SUCCESS) ?: expect(b->qp->recv_cq, id, IB_WC_SUCCESS));
		OK(memcmp(a->bytes, b->bytes, receive.num_sge));
	}
	return 0;
}

static int full_queues_lose_nothing(void)
{
	struct end *a = MUST(new_pair(QP(.cap.max_send_wr = 4), QP(.cap.max_recv_wr = 4))), *b = a->peer;

	for (int id = 0; id < 4; id++)
		OK(post_receive(b, id, 8));
	EQUAL(post_receive(b, 99, 8), -ENOMEM);
	for (int id = 0; id < 4; id++)
		OK(post(a, id, IB_WR_SEND, 8));
	EQUAL(post(a, 99, IB_WR_SEND, 8), -ENOMEM);
	for (int id = 0; id < 4; id++)
		OK(expect(a->qp->send_cq, id, IB_WC_SUCCESS) ?: expect(b->qp->recv_cq, id, IB_WC_SUCCESS));
	OK(post(a, 4, IB_WR_RDMA_WRITE, 8));
	return expect(a->qp->send_cq, 4, IB_WC_SUCCESS);
}

static int bad_request_in_a_list(void)
{
	struct end *a = MUST(new_pair(QP(), QP()));
	struct ib_sge sges[5] = {};
	struct ib_rdma_wr last = { .wr = { .wr_id = 3, .send_flags = IB_SEND_SIGNALED } };
	struct ib_rdma_wr bad = { .wr = { .wr_id = 2, .next = &last.wr, .opcode = IB_WR_LSO, .sg_list = sges } };
	struct ib_rdma_wr first = { .wr = { .wr_id = 1, .next = &bad.wr, .send_flags = IB_SEND_SIGNALED } };
	const struct ib_send_wr *refused;

	for (int round = 0; round < 2; round++) {
		EQUAL(ib_post_send(a->qp, &first.wr, &refused), -EINVAL);
		CHECK(refused == &bad.wr);
		OK(expect(a->qp->send_cq, 1, IB_WC_SUCCESS));
		OK(perform(a, &last.wr));
		bad.wr.opcode = IB_WR_RDMA_WRITE;
		bad.wr.num_sge = ARRAY_SIZE(sges);
	}
	return 0;
}

static int immediates_are_refused(void)
{
	struct end *a = MUST(new_pair(QP(), QP()));

	EQUAL(post(a, 1, IB_WR_SEND_WITH_IMM, 8), -EINVAL);
	EQUAL(post(a, 2, IB_WR_RDMA_WRITE_WITH_IMM, 8), -EINVAL);
	OK(post(a, 3, IB_WR_RDMA_WRITE, 8));
	return expect(a->qp->send_cq, 3, IB_WC_SUCCESS);
}

static int every_vector_notifies(void)
{
	for (int vector = 0; vector < device->num_comp_vectors; vector++) {
		struct ib_cq *cq = CQ(.comp_vector = vector);
		struct end *a = MUST(new_pair(QP(.send_cq = cq), QP()));

		OK(ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS));
		OK(post(a, 1, IB_WR_RDMA_WRITE, 8));
		AWAIT(NOTIFICATIONS(cq) == 1);
		EQUAL(ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS), 1);
		OK(expect(cq, 1, IB_WC_SUCCESS));
	}
	EQUAL(PTR_ERR(new_cq((struct ib_cq_init_attr){ .comp_vector = device->num_comp_vectors })), -EINVAL);
	return 0;
}

static int reset_forgets_unpolled_entries(void)
{
	struct ib_cq *cq = CQ();
	struct end *a = MUST(new_pair(QP(.send_cq = cq), QP())), *b = a->peer;
	struct end *other = MUST(new_pair(QP(.send_cq = cq), QP()));

	for (int round = 0; round < 5; round++) {
		OK(post_receive(b, 1, 8));
		OK(post(a, 1, IB_WR_SEND, 8));
		AWAIT(ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS));
		OK(post(other, 100 + round, IB_WR_RDMA_WRITE, 8));
		OK(move_to(a, IB_QPS_RESET) ?: move_to(b, IB_QPS_RESET));
		OK(expect(cq, 100 + round, IB_WC_SUCCESS));
		EQUAL(post(a, 2, IB_WR_SEND, 8), -EINVAL);
		OK(move_to(a, IB_QPS_INIT) ?: move_to(b, IB_QPS_INIT) ?: connect_ends(a, b));
	}
	return 0;
}

static int srq_recovers_the_receives_of_a_destroyed_qp(void)
{
	struct ib_srq *srq = MUST(new_srq(2));
	struct ib_cq *cq = CQ();

	for (int round = 0; round < 6; round++) {
		struct end *a = MUST(new_pair(QP(), QP(.srq = srq, .recv_cq = cq))), *b = a->peer;

		/* The receive that the last QP left unpolled is the SRQ's again. */
		OK((round ? 0 : post_receive(b, 0, 8)) ?: post_receive(b, round + 1, 8));
		EQUAL(post_receive(b, 99, 8), -ENOMEM);
		OK(post(a, 1, IB_WR_SEND, 8) ?: post(a, 2, IB_WR_SEND, 8));
		OK(expect(a->qp->send_cq, 1, IB_WC_SUCCESS) ?: expect(a->qp->send_cq, 2, IB_WC_SUCCESS));
		OK(await_arrival(a) ?: expect(cq, round, IB_WC_SUCCESS));
		destroy_qp(b);
	}
	return 0;
}

static int address_handle_with_interrupts_off(void)
{
	struct rdma_ah_attr address = {};
	struct ib_ah *ah;

	fill_address(&address);
	local_irq_disable();
	ah = rdma_create_ah(pd, &address, 0);
	if (!IS_ERR(ah))
		rdma_destroy_ah(ah, 0);
	local_irq_enable();
	return PTR_ERR_OR_ZERO(ah);
}

/* verbs.sh has firmware claim 65 bytes. */
static int overlong_receive(void)
{
	struct end *a = MUST(new_pair(QP(), QP()));
	struct ib_send_wr unsignalled = { .opcode = IB_WR_SEND };

	OK(post_receive(a->peer, 1, 64));
	OK(ib_post_send(a->qp, &unsignalled, NULL));
	return expect(a->peer->qp->recv_cq, 1, IB_WC_LOC_LEN_ERR);
}

const struct test_case transfer_cases[] = {
	CASE(send_gathers_and_scatters),
	CASE(write_and_read_by_dma_key),
	CASE(inline_data),
	CASE(rings_wrap_with_unsignalled_requests),
	CASE(receives_go_round_a_ring_of_several_pages),
	CASE(full_queues_lose_nothing),
	CASE(bad_request_in_a_list),
	IWARP_CASE(immediates_are_refused),
	CASE(overlong_receive),
	CASE(every_vector_notifies),
	ROCE_CASE(reset_forgets_unpolled_entries),
	CASE(srq_recovers_the_receives_of_a_destroyed_qp),
	ROCE_CASE(address_handle_with_interrupts_off),
	{}
};
