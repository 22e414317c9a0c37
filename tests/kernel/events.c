// SPDX-License-Identifier: GPL-2.0
/* A QP's event handler runs "in workqueue context", so it may sleep and call verbs. */

#include "kverbs.h"

#define ROUNDS 40

static struct {
	/* The handler waits for this. */
	struct completion released;
	atomic_t entered, finished, atomic_calls, failed_verbs;
	enum ib_event_type events[2 * ROUNDS];
} seen;

static void note_event(struct ib_event *event, void *context)
{
	int index = atomic_inc_return(&seen.entered) - 1;

	if (index < ARRAY_SIZE(seen.events))
		seen.events[index] = event->event;
	if (!in_task() || irqs_disabled())
		atomic_inc(&seen.atomic_calls);
	else
		wait_for_completion(&seen.released);
}

static void record(struct ib_event *event, void *context)
{
	note_event(event, context);
	atomic_inc(&seen.finished);
}

static void sleep_and_use_the_qp(struct ib_event *event, void *context)
{
	struct ib_qp_attr attributes, failed = { .qp_state = IB_QPS_ERR };
	struct ib_qp_init_attr init;

	note_event(event, context);
	if (atomic_read(&seen.atomic_calls))
		return;
	msleep(200);
	if (ib_modify_qp(event->element.qp, &failed, IB_QP_STATE) ||
	    ib_query_qp(event->element.qp, &attributes, IB_QP_STATE, &init) ||
	    attributes.qp_state != IB_QPS_ERR)
		atomic_inc(&seen.failed_verbs);
	atomic_inc(&seen.finished);
}

static void release(void *unused)
{
	complete_all(&seen.released);
}

static int watch(struct end *end, void (*handler)(struct ib_event *, void *))
{
	memset(&seen, 0, sizeof(seen));
	init_completion(&seen.released);
	end->qp->registered_event_handler = handler;
	return defer(release, NULL);
}

/* Returns when the handler has been called for a read that the end has refused. */
static int refuse_a_read(struct end *end)
{
	struct ib_sge sge = sge_of(end->peer, 0, 8);
	struct ib_rdma_wr wr = {
		.wr = { .opcode = IB_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1 },
		.rkey = MUST(new_mr(1))->rkey,
	};

	OK(ib_post_send(end->peer->qp, &wr.wr, NULL));
	AWAIT(atomic_read(&seen.entered));
	EQUAL(seen.events[0], IB_EVENT_QP_ACCESS_ERR);
	return 0;
}

static int destroy_waits_for_a_handler_that_uses_the_qp(void)
{
	struct end *a = MUST(new_pair(QP(), QP()));

	OK(watch(a, sleep_and_use_the_qp));
	OK(refuse_a_read(a));
	release(NULL);
	destroy_qp(a);
	EQUAL(atomic_read(&seen.atomic_calls), 0);
	EQUAL(atomic_read(&seen.finished), 1);
	EQUAL(atomic_read(&seen.failed_verbs), 0);
	return 0;
}

static int sleeping_handler_holds_up_no_other_qp(void)
{
	struct ib_srq *srq = MUST(new_srq(1));
	struct end *a = MUST(new_pair(QP(), QP())), *other = MUST(new_end(QP(.srq = srq)));

	OK(watch(a, record));
	OK(refuse_a_read(a));
	OK(move_to(other, IB_QPS_ERR));
	AWAIT(EVENTS(other->qp->qp_context, IB_EVENT_QP_LAST_WQE_REACHED));
	EQUAL(atomic_read(&seen.finished), 0);
	return 0;
}

static int events_wait_in_order_for_a_sleeping_handler(void)
{
	struct ib_qp_attr drain = { .qp_state = IB_QPS_SQD, .en_sqd_async_notify = 1 };
	struct ib_srq *srq = MUST(new_srq(1));
	struct end *a = MUST(new_end(QP(.srq = srq)));

	OK(watch(a, record));
	for (int round = 0; round < ROUNDS; round++) {
		OK(move_to(a, IB_QPS_RTR) ?: move_to(a, IB_QPS_RTS));
		OK(ib_modify_qp(a->qp, &drain, IB_QP_STATE | IB_QP_EN_SQD_ASYNC_NOTIFY));
		OK(move_to(a, IB_QPS_ERR) ?: move_to(a, IB_QPS_RESET) ?: move_to(a, IB_QPS_INIT));
	}
	AWAIT(atomic_read(&seen.entered));
	EQUAL(atomic_read(&seen.entered), 1);
	release(NULL);
	AWAIT(atomic_read(&seen.finished) == 2 * ROUNDS);
	EQUAL(atomic_read(&seen.atomic_calls), 0);
	for (int i = 0; i < 2 * ROUNDS; i++)
		EQUAL(seen.events[i], i % 2 ? IB_EVENT_QP_LAST_WQE_REACHED : IB_EVENT_SQ_DRAINED);
	return 0;
}

const struct test_case event_cases[] = {
	CASE(destroy_waits_for_a_handler_that_uses_the_qp),
	CASE(sleeping_handler_holds_up_no_other_qp),
	ROCE_CASE(events_wait_in_order_for_a_sleeping_handler),
	{}
};
