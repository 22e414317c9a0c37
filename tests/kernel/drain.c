// SPDX-License-Identifier: GPL-2.0
/* Getting all requests back from a QP before it is destroyed. */

#include "kverbs.h"

static atomic_t flushed;

static void count_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		atomic_inc(&flushed);
}

static struct ib_cqe counted = { .done = count_flush };

/* A driver that does not flush makes this hang, in the core. */
static int drain_in(enum ib_qp_state state)
{
	struct ib_cq *cq = MUST(new_polled_cq());
	struct end *end = MUST(new_end(QP(.send_cq = cq, .recv_cq = cq)));

	atomic_set(&flushed, 0);
	for (int i = 0; i < 3; i++)
		OK(post_receive(end, (uintptr_t)&counted, 8));
	if (IS_IWARP && state == IB_QPS_RTS)
		OK(connect_ends(end, MUST(new_end(QP()))));
	for (enum ib_qp_state next = IB_QPS_RTR; !IS_IWARP && next <= state; next++)
		OK(move_to(end, next));
	ib_drain_qp(end->qp);
	EQUAL(atomic_read(&flushed), 3);
	return 0;
}

static int drain_when_connected(void)
{
	return drain_in(IB_QPS_RTS);
}

static int drain_when_only_receiving(void)
{
	return drain_in(IB_QPS_RTR);
}

static int drain_when_unconnected(void)
{
	return drain_in(IB_QPS_INIT);
}

static int drain_with_an_srq(void)
{
	struct ib_cq *cq = MUST(new_polled_cq());
	struct ib_srq *srq = MUST(new_srq(4));
	struct end *a = MUST(new_pair(QP(.send_cq = cq, .recv_cq = cq, .srq = srq), QP()));

	/* The core gives up on the event after a minute, so this shows that it did not have to. */
	ib_drain_qp(a->qp);
	AWAIT(EVENTS(a->qp->qp_context, IB_EVENT_QP_LAST_WQE_REACHED));
	OK(move_to(a, IB_QPS_ERR));
	msleep(100);
	EQUAL(EVENTS(a->qp->qp_context, IB_EVENT_QP_LAST_WQE_REACHED), 1);
	if (IS_IWARP)
		return 0;

	OK(move_to(a, IB_QPS_RESET) ?: move_to(a, IB_QPS_INIT) ?: move_to(a, IB_QPS_ERR));
	AWAIT(EVENTS(a->qp->qp_context, IB_EVENT_QP_LAST_WQE_REACHED) == 2);
	return 0;
}

static int flush_from_init_notifies(void)
{
	struct end *end = MUST(new_end(QP()));

	OK(post_receive(end, 1, 8));
	OK(ib_req_notify_cq(end->qp->recv_cq, IB_CQ_NEXT_COMP));
	OK(move_to(end, IB_QPS_ERR));
	AWAIT(NOTIFICATIONS(end->qp->recv_cq));
	OK(expect(end->qp->recv_cq, 1, IB_WC_WR_FLUSH_ERR));
	OK(post(end, 2, IB_WR_SEND, 8));
	return expect(end->qp->send_cq, 2, IB_WC_WR_FLUSH_ERR);
}

/* Has the peer take the SRQ's oldest receive, without polling for that. */
static int send_to_srq(struct end *end)
{
	return post(end, 0, IB_WR_SEND, 8) ?: expect(end->qp->send_cq, 0, IB_WC_SUCCESS) ?: await_arrival(end);
}

static int srq_keeps_its_receives_through_a_reset_and_a_destroy(void)
{
	struct ib_cq *cq = CQ();
	struct ib_srq *srq = MUST(new_srq(1));
	struct end *a = MUST(new_pair(QP(), QP(.recv_cq = cq, .srq = srq)));
	struct end *b = MUST(new_pair(QP(), QP(.recv_cq = cq, .srq = srq)));
	struct end *c = MUST(new_pair(QP(), QP(.recv_cq = cq, .srq = srq)));
	struct ib_wc wc;

	OK(post_receive(a->peer, 1, 8) ?: send_to_srq(a) ?: move_to(a->peer, IS_IWARP ? IB_QPS_ERR : IB_QPS_RESET));
	OK(next_completion(cq, &wc));
	CHECK(wc.wr_id == 1 && wc.status == IB_WC_SUCCESS && wc.qp == a->peer->qp);

	/* A completion cannot name a destroyed QP, so the receive goes back to the SRQ. */
	OK(post_receive(c->peer, 2, 8) ?: send_to_srq(b));
	destroy_qp(b->peer);
	OK(ib_poll_cq(cq, 1, &wc));
	c->bytes[0] = 77;
	OK(send_to_srq(c) ?: next_completion(cq, &wc));
	CHECK(wc.wr_id == 2 && wc.status == IB_WC_SUCCESS && wc.qp == c->peer->qp && c->peer->bytes[0] == 77);
	return 0;
}

static int last_wqe_when_a_send_fails(void)
{
	struct ib_srq *srq = MUST(new_srq(1));

	for (int polls = 0; polls < 2; polls++) {
		struct end *a = MUST(new_pair(QP(.srq = srq), QP()));
		struct ib_sge sge = sge_of(a, 0, 8);
		struct ib_rdma_wr refused = {
			.wr = { .opcode = IS_IWARP ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1 },
			.rkey = pd->unsafe_global_rkey ^ 1,
		};

		OK(ib_post_send(a->qp, &refused.wr, NULL));
		OK(polls ? expect_refusal(a, 0) : 0);
		AWAIT(EVENTS(a->qp->qp_context, IB_EVENT_QP_LAST_WQE_REACHED));
		OK(move_to(a, IB_QPS_ERR));
		msleep(100);
		EQUAL(EVENTS(a->qp->qp_context, IB_EVENT_QP_LAST_WQE_REACHED), 1);
	}
	return 0;
}

const struct test_case drain_cases[] = {
	CASE(drain_when_connected),
	ROCE_CASE(drain_when_only_receiving),
	CASE(drain_when_unconnected),
	CASE(drain_with_an_srq),
	CASE(flush_from_init_notifies),
	CASE(srq_keeps_its_receives_through_a_reset_and_a_destroy),
	CASE(last_wqe_when_a_send_fails),
	{}
};
