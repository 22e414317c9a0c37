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

/* verbs.sh has firmware report an overflow of the CQ with 1,022 entries, once there is an SRQ. */
static int failed_cq(void)
{
	struct ib_cq *cq = CQ(.cqe = 1000);
	struct end *a = MUST(new_pair(QP(.send_cq = cq, .cap.max_send_wr = DEPTH), QP()));
	struct end *idle = MUST(new_pair(QP(.recv_cq = cq), QP())), *other = MUST(new_pair(QP(), QP()));
	struct end *later;
	struct ib_wc wc;

	/* Those from the send on wait for a receive. */
	for (int id = 0; id < DEPTH; id++)
		OK(post(a, id, id == DEPTH / 2 ? IB_WR_SEND : IB_WR_RDMA_WRITE, 8));
	MUST(new_srq(1));
	AWAIT(EVENTS(a->qp->qp_context, IB_EVENT_QP_FATAL) && EVENTS(idle->qp->qp_context, IB_EVENT_QP_FATAL));
	CHECK(has_failed(a) && has_failed(idle) && !has_failed(other));

	/* A client that waits for all its requests gets them back, each once. */
	for (int id = 0; id < DEPTH; id++) {
		OK(next_completion(cq, &wc));
		EQUAL(wc.wr_id, id);
		EQUAL(wc.status, id < DEPTH / 2 ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR);
	}
	OK(ib_poll_cq(cq, 1, &wc));

	OK(post(other, 1, IB_WR_RDMA_WRITE, 8));
	OK(expect(other->qp->send_cq, 1, IB_WC_SUCCESS));
	EQUAL(EVENTS(cq->cq_context, IB_EVENT_CQ_ERR), 1);
	EQUAL(EVENTS(a->qp->qp_context, IB_EVENT_QP_FATAL), 1);
	EQUAL(EVENTS(idle->qp->qp_context, IB_EVENT_QP_FATAL), 1);

	/* The core's pool would hand it out again, so it must work again, beside its failed QPs and after. */
	later = MUST(new_pair(QP(.send_cq = cq), QP()));
	for (int id = 0; id < 2; id++) {
		OK(post(later, id, IB_WR_RDMA_WRITE, 8));
		OK(expect(cq, id, IB_WC_SUCCESS));
		destroy_qp(a);
		destroy_qp(idle);
	}
	CHECK(!has_failed(later));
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

static int cq_holds_all_that_its_queues_can_give(void)
{
	return holds(CQ(.cqe = 4), DEPTH);
}

/* A client sizes its CQ for what it signals, and a failure flushes the rest too. */
static int unsignalled_flushes_do_not_overrun(void)
{
	struct ib_cq *cq = CQ(.cqe = 16);
	struct end *ends[5];
	int next[ARRAY_SIZE(ends)] = {};
	struct ib_wc wc;

	OK(ib_req_notify_cq(cq, IB_CQ_NEXT_COMP));
	for (int i = 0; i < ARRAY_SIZE(ends); i++)
		ends[i] = MUST(new_stalled(QP(.send_cq = cq, .cap.max_send_wr = DEPTH)));
	for (int i = ARRAY_SIZE(ends) - 1; i >= 0; i--) {
		for (int id = 0; id < DEPTH; id++)
			OK(ib_post_send(ends[i]->qp, &(struct ib_send_wr){ .wr_id = i * DEPTH + id, .opcode = IB_WR_SEND }, NULL));
		OK(move_to(ends[i], IB_QPS_ERR));
		/* The first is in a ring that was added after the arming. */
		AWAIT(NOTIFICATIONS(cq));
	}
	destroy_qp(ends[2]);
	for (int left = (ARRAY_SIZE(ends) - 1) * DEPTH; left; left--) {
		OK(next_completion(cq, &wc));
		EQUAL(wc.status, IB_WC_WR_FLUSH_ERR);
		CHECK(wc.qp == ends[wc.wr_id / DEPTH]->qp);
		EQUAL(wc.wr_id % DEPTH, next[wc.wr_id / DEPTH]++);
	}
	OK(ib_poll_cq(cq, 1, &wc));
	EQUAL(EVENTS(cq->cq_context, IB_EVENT_CQ_ERR), 0);
	return holds(cq, DEPTH);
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
	ROCE_CASE(failed_cq),
	CASE(cq_holds_all_that_its_queues_can_give),
	CASE(unsignalled_flushes_do_not_overrun),
	CASE(cq_holds_what_it_reports),
	CASE(ignored_overrun_loses_nothing),
	CASE(reservations_are_refused_and_returned),
	{}
};
