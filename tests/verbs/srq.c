// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Shared receive queues. */
#include "harness.h"

/* Returns the sender of a pair whose receiver uses `srq`. */
static struct end *pair_on(struct ibv_srq *srq, struct ibv_cq *cq)
{
	return join(new_end(.depth = 256), new_end(.srq = srq, .recv_cq = cq));
}

static uint32_t limit_of(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	OK(ibv_query_srq(srq, &attr));
	return attr.srq_limit;
}

TEST(qps_take_turns_over_many_laps)
{
	struct ibv_srq *srq = new_srq(8, 1);
	struct ibv_cq *cq = new_cq(64);
	struct end *senders[] = { pair_on(srq, cq), pair_on(srq, cq), pair_on(srq, cq) };
	struct end *owner = senders[0]->peer;

	for (int id = 0; id < 7; id++)
		post_receive(owner, id, id % 8 * KiB, KiB);
	for (int id = 0; id < 600; id++) {
		struct end *a = senders[id % 3];
		struct ibv_wc wc;

		post_receive(owner, id + 7, (id + 7) % 8 * KiB, KiB);
		fill(a->bytes, 1 + id, id);
		post(a, .opcode = IBV_WR_SEND, .length = 1 + id);
		wc = expect(cq, id);
		CHECK_EQ(wc.qp_num, a->peer->qp->qp_num);
		CHECK_EQ(wc.byte_len, 1 + id);
		CHECK(is_filled(owner->bytes + id % 8 * KiB, 1 + id, id));
		expect(a->send_cq, 0);
	}
}

TEST(scatter)
{
	struct end *a = pair_on(new_srq(8, MAX_SGES), NULL), *b = a->peer;
	struct ibv_sge sges[MAX_SGES + 1];
	struct ibv_recv_wr *bad, wr = { .wr_id = 1ULL << 63 | 5, .sg_list = sges, .num_sge = MAX_SGES + 1 };

	for (int i = 0; i <= MAX_SGES; i++)
		sges[i] = sge_of(b, i * PAGE, 100);
	CHECK_EQ(ibv_post_srq_recv(b->qp->srq, &wr, &bad), EINVAL);
	wr.num_sge--;
	OK(ibv_post_srq_recv(b->qp->srq, &wr, &bad));
	fill(a->bytes, 400, 1);
	post(a, .opcode = IBV_WR_SEND, .length = 400);
	expect(b->recv_cq, wr.wr_id);
	for (int i = 0; i < MAX_SGES; i++)
		OK(memcmp(b->bytes + i * PAGE, a->bytes + i * 100, 100));
}

TEST(full_queue)
{
	struct end *a = pair_on(new_srq(8, 1), NULL), *b = a->peer;
	uint32_t accepted = 0;
	int error;

	while (!(error = try_receive(b, accepted, 0, 64)))
		CHECK_THAT(++accepted, <, 256);
	CHECK_THAT(accepted, >=, 8);
	for (uint32_t id = 0; id < accepted; id++) {
		post(a, .opcode = IBV_WR_SEND, .id = id);
		expect(b->recv_cq, id);
		expect(a->send_cq, id);
	}
	check_traffic(a);
	CHECK_EQ(error, ENOMEM);
}

TEST(qp_has_no_receive_queue_of_its_own)
{
	struct ibv_recv_wr *bad, wr = {};

	CHECK_EQ(ibv_post_recv(pair_on(new_srq(8, 1), NULL)->peer->qp, &wr, &bad), EINVAL);
}

TEST(limit_event_comes_once_for_each_arming)
{
	struct ibv_srq *srq = new_srq(32, 1);
	struct end *a = pair_on(srq, NULL);

	for (int round = 0; round < 2; round++) {
		for (int id = 0; id < 10; id++)
			post_receive(a->peer, id, 0, 0);
		OK(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 5 }, IBV_SRQ_LIMIT));
		CHECK_EQ(limit_of(srq), 5);
		for (int id = 0; id < 10; id++) {
			post(a, .opcode = IBV_WR_SEND);
			expect(a->peer->recv_cq, id);
			if (id == 3)
				expect_no_event();
		}
		expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
		expect_no_event();
		CHECK_EQ(limit_of(srq), 0);
	}
}

TEST(limits)
{
	struct ibv_srq_init_attr deep = { .attr = { dev.attr.max_srq_wr + 1, 1, 0 } };
	struct ibv_srq_init_attr wide = { .attr = { 1, dev.attr.max_srq_sge + 1, 0 } };
	struct ibv_srq *srq;

	CHECK_THAT(dev.attr.max_srq_sge, >, 0);
	REFUSED(ibv_create_srq(dev.pd, &deep), EINVAL);
	REFUSED(ibv_create_srq(dev.pd, &wide), EINVAL);
	srq = new_srq(dev.attr.max_srq_wr, dev.attr.max_srq_sge);
	CHECK_EQ(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 1 << 20 }, IBV_SRQ_LIMIT), EINVAL);
	check_traffic(pair_on(srq, NULL));
}

TEST(last_wqe_event_comes_exactly_once)
{
	struct ibv_srq *srq = new_srq(8, 1);
	struct end *failing = pair_on(srq, NULL), *other = pair_on(srq, NULL);

	for (int round = 0; round < 2; round++) {
		post_receive(other->peer, 1, 0, 0);
		OK(set_state(failing->peer->qp, IBV_QPS_ERR));
		expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, failing->peer->qp);
		OK(set_state(failing->peer->qp, IBV_QPS_ERR));
		expect_no_event();

		/* The receive belongs to the SRQ, and was not flushed. */
		post(other, .opcode = IBV_WR_SEND);
		expect(other->peer->recv_cq, 1);
		reconnect(failing);
	}
}

TEST(last_wqe_event_after_an_error_completion)
{
	struct end *a = pair_on(new_srq(8, 1), NULL), *b = a->peer;
	/* On iWARP the sender has an event too, for the Terminate. */
	bool is_last = false, sender_knows = !dev.iwarp;

	post_receive(b, 1, 0, 8);
	post(a, .opcode = IBV_WR_SEND, .length = 64);
	expect_status(b->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	OK(set_state(b->qp, IBV_QPS_ERR));
	while (!is_last || !sender_knows) {
		struct ibv_async_event event = next_event();

		if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
			CHECK(!is_last && event.element.qp == b->qp);
			is_last = true;
		}
		sender_knows |= event.element.qp == a->qp;
	}
	expect_no_event();
}

static void check_last_wqe_after_a_refused_write(bool polls)
{
	struct end *a = pair_on(new_srq(8, 1), NULL), *b = a->peer;
	struct ibv_async_event event;

	post(b, .id = 1, .length = 8, .remote = MiB);
	if (polls)
		expect_refusal(b, 1, IBV_WC_REM_ACCESS_ERR);
	/* On iWARP the end of the connection may be reported first. */
	do
		event = next_event();
	while (event.element.qp == a->qp || (dev.iwarp && event.event_type == IBV_EVENT_QP_FATAL));
	CHECK(event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED && event.element.qp == b->qp);
	OK(set_state(b->qp, IBV_QPS_ERR));
	settle();
	while (is_readable(dev.context->async_fd, 0))
		CHECK(next_event().element.qp == a->qp);
}

TEST(last_wqe_event_when_a_send_fails)
{
	check_last_wqe_after_a_refused_write(true);
}

TEST(last_wqe_event_when_nobody_polls)
{
	check_last_wqe_after_a_refused_write(false);
}

/* The SRQ never runs dry, though no QP is polled before it goes. */
static void check_receives_outlive_their_qp(struct ibv_cq *cq)
{
	struct ibv_srq *srq = new_srq(8, 1);
	struct end *other = join(new_end(), new_end(.recv_cq = cq));

	for (int round = 0; round < 12; round++) {
		struct end *a = pair_on(srq, cq);
		uint32_t number = a->peer->qp->qp_num;

		deliver(a, 0, 4);
		deliver(other, 100, 1);
		deliver(a, 4, 4);
		OK(set_state(a->peer->qp, IBV_QPS_ERR));
		OK(round % 2 && !dev.iwarp ? set_state(a->peer->qp, IBV_QPS_RESET) : 0);
		expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, a->peer->qp);
		CHECK_EQ(ibv_destroy_srq(srq), EBUSY);
		OK(round % 4 != 1 ? ibv_destroy_qp(a->peer->qp) : 0);
		/* This one may get the old number and the old place in the CQ. */
		OK(ibv_destroy_qp(new_end(.srq = srq, .recv_cq = cq)->qp));

		for (int id = 0; id < 8; id++) {
			if (id == 4)
				expect(cq, 100);
			CHECK_EQ(expect(cq, id).qp_num, number);
		}
		OK(round % 4 == 1 ? ibv_destroy_qp(a->peer->qp) : 0);
	}
	OK(ibv_destroy_srq(srq));
	expect_empty(cq);
}

TEST(receives_outlive_their_qp)
{
	check_receives_outlive_their_qp(new_cq(64));
}

TEST(receives_outlive_their_qp_on_a_cq_with_reservations)
{
	OK(setenv("QEDR_OVERRUN_CQE", "72", 1));
	check_receives_outlive_their_qp(ibv_cq_ex_to_cq(MUST(try_cq_ex(16, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN))));
}
