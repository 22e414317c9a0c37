// SPDX-License-Identifier: GPL-2.0
/* More completions than a CQ was made for. */

#include "kverbs.h"

#define DEPTH 600
#define IGNORE IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN

static bool has_failed(struct end *end)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attributes;

	return !ib_query_qp(end->qp, &attributes, IB_QP_STATE, &init) && attributes.qp_state == IB_QPS_ERR;
}

static int overrun_fails_the_cq_and_its_qps(void)
{
	struct ib_cq *cq = CQ(.cqe = 4);
	struct end *a = MUST(new_pair(QP(.send_cq = cq, .cap.max_send_wr = DEPTH), QP()));
	struct end *idle = MUST(new_pair(QP(.recv_cq = cq), QP())), *other = MUST(new_pair(QP(), QP()));
	struct ib_wc wc;

	CHECK(cq->cqe < DEPTH / 2);
	for (int id = 0; id < DEPTH; id++)
		OK(post(a, id, IB_WR_RDMA_WRITE, 8));
	AWAIT(EVENTS(a->qp->qp_context, IB_EVENT_QP_FATAL) && EVENTS(idle->qp->qp_context, IB_EVENT_QP_FATAL));
	CHECK(has_failed(a) && has_failed(idle) && !has_failed(other));

	/* A client that waits for all its requests gets them back, each once. */
	for (int id = 0; id < DEPTH; id++) {
		OK(next_completion(cq, &wc));
		EQUAL(wc.wr_id, id);
		CHECK(wc.status == IB_WC_SUCCESS || (id >= cq->cqe && wc.status == IB_WC_WR_FLUSH_ERR));
	}
	OK(ib_poll_cq(cq, 1, &wc));

	OK(post(other, 1, IB_WR_RDMA_WRITE, 8));
	OK(expect(other->qp->send_cq, 1, IB_WC_SUCCESS));
	EQUAL(EVENTS(cq->cq_context, IB_EVENT_CQ_ERR), 1);
	EQUAL(EVENTS(a->qp->qp_context, IB_EVENT_QP_FATAL), 1);
	EQUAL(EVENTS(idle->qp->qp_context, IB_EVENT_QP_FATAL), 1);
	EQUAL(PTR_ERR(new_end(QP(.send_cq = cq))), -EINVAL);
	return 0;
}

/* Fills the CQ of an end without polling, and returns when all is in it. */
static int fill_cq(struct end *end, int count)
{
	OK(post_receive(end->peer, 0, 8));
	for (int id = 0; id < count; id++)
		OK(post(end, id, id == count - 1 ? IB_WR_SEND : IB_WR_RDMA_WRITE, 8));
	OK(expect(end->peer->qp->recv_cq, 0, IB_WC_SUCCESS));
	/* The acknowledge of the send comes before this write. */
	OK(post(end->peer, 0, IB_WR_RDMA_WRITE, 8));
	return expect(end->peer->qp->send_cq, 0, IB_WC_SUCCESS);
}

static int holds(struct ib_cq *cq, int count)
{
	struct end *a = MUST(new_pair(QP(.send_cq = cq, .cap.max_send_wr = count), QP()));

	OK(fill_cq(a, count));
	for (int id = 0; id < count; id++)
		OK(expect(cq, id, IB_WC_SUCCESS));
	CHECK(!EVENTS(cq->cq_context, IB_EVENT_CQ_ERR) && !has_failed(a));
	return 0;
}

static int cq_holds_what_it_reports(void)
{
	struct ib_cq *cq = CQ(.cqe = 127);

	CHECK(cq->cqe >= 127);
	return holds(cq, cq->cqe);
}

static int ignored_overrun_loses_nothing(void)
{
	struct ib_cq *cq = CQ(.cqe = 4, .flags = IGNORE);

	EQUAL(cq->cqe, CQ(.cqe = 4)->cqe);
	return holds(cq, DEPTH);
}

/* For the default of 65,536 entries. */
static int reservations_are_refused_and_returned(void)
{
	struct ib_cq *cq = CQ(.cqe = 4, .flags = IGNORE);
	struct ib_srq *srq = MUST(new_srq(20000));
	struct ib_qp_init_attr large = { .send_cq = cq, .cap.max_send_wr = 30000 };
	struct end *first = MUST(new_end(large));

	/* The SRQ counts once. */
	for (int i = 0; i < 3; i++)
		MUST(new_end(QP(.recv_cq = cq, .srq = srq)));
	EQUAL(PTR_ERR(new_end(large)), -ENOMEM);
	destroy_qp(first);
	MUST(new_end(large));
	return 0;
}

const struct test_case overrun_cases[] = {
	CASE(overrun_fails_the_cq_and_its_qps),
	CASE(cq_holds_what_it_reports),
	CASE(ignored_overrun_loses_nothing),
	CASE(reservations_are_refused_and_returned),
	{}
};
