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
	for (enum ib_qp_state next = IB_QPS_RTR; next <= state; next++)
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

	OK(move_to(a, IB_QPS_RESET) ?: move_to(a, IB_QPS_INIT) ?: move_to(a, IB_QPS_ERR));
	AWAIT(EVENTS(a->qp->qp_context, IB_EVENT_QP_LAST_WQE_REACHED) == 2);
	return 0;
}

const struct test_case drain_cases[] = {
	CASE(drain_when_connected),
	CASE(drain_when_only_receiving),
	CASE(drain_when_unconnected),
	CASE(drain_with_an_srq),
	{}
};
