// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A QP that fails before RTS flushes its requests, although firmware does not have its queues. */
#include "harness.h"

static struct ibv_comp_channel *channel;
static struct ibv_cq_ex *extended;

/* An end on one extended CQ, which has the channel if there is one. */
static struct end *end_in(enum ibv_qp_state state)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 16, .channel = channel, .wc_flags = IBV_WC_EX_WITH_QP_NUM };
	struct ibv_cq *cq = ibv_cq_ex_to_cq(extended = MUST(ibv_create_cq_ex(dev.context, &attr)));
	struct end *a = new_end(.send_cq = cq, .recv_cq = cq, .send_ops = IBV_QP_EX_WITH_SEND);

	a->peer = a;
	bring_to(a->qp, state, path_to(a->qp->qp_num));
	return a;
}

static void expect_flush(struct end *a, uint64_t id)
{
	CHECK_EQ(expect_status(a->send_cq, id, IBV_WC_WR_FLUSH_ERR).qp_num, a->qp->qp_num);
}

static void check_flushes(enum ibv_qp_state from)
{
	struct end *a = end_in(from), *b = new_end();
	struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(a->qp);

	for (int id = 0; id < 3; id++)
		post_receive(a, id, 0, 8);
	OK(set_state(a->qp, IBV_QPS_ERR));
	for (int id = 0; id < 3; id++)
		expect_flush(a, id);

	/* More than the queues hold, so each flush has freed its place. */
	for (int id = 0; id < 200; id++) {
		post_receive(a, id, 0, 8);
		expect_flush(a, id);
		post(a, .id = id, .unsignalled = id % 2, .length = 8);
		expect_flush(a, id);
	}

	ibv_wr_start(builder);
	for (builder->wr_id = 0; builder->wr_id < 2; builder->wr_id++) {
		ibv_wr_send(builder);
		ibv_wr_set_sge(builder, a->mr->lkey, (uintptr_t)a->bytes, 8);
	}
	OK(ibv_wr_complete(builder));
	OK(ibv_start_poll(extended, &(struct ibv_poll_cq_attr){}));
	for (uint64_t id = 0; id < 2; id++) {
		CHECK(extended->wr_id == id && extended->status == IBV_WC_WR_FLUSH_ERR);
		CHECK_EQ(ibv_wc_read_qp_num(extended), a->qp->qp_num);
		CHECK_EQ(ibv_next_poll(extended), id ? ENOENT : 0);
	}
	ibv_end_poll(extended);

	if (dev.iwarp)
		return;
	/* A reset forgets what is not polled, and the QP works again. */
	post(a, .id = 9);
	OK(set_state(a->qp, IBV_QPS_RESET));
	expect_empty(a->send_cq);
	check_traffic(join(a, b));
}

TEST(flush_from_init)
{
	check_flushes(IBV_QPS_INIT);
}

ROCE_TEST(flush_from_rtr)
{
	check_flushes(IBV_QPS_RTR);
}

ROCE_TEST(flush_after_failing_by_itself_in_rtr)
{
	struct end *a = new_end(), *b = new_end();

	a->peer = b;
	b->peer = a;
	bring_to(b->qp, IBV_QPS_RTR, path_to(a->qp->qp_num));
	bring_to(a->qp, IBV_QPS_RTS, path_to(b->qp->qp_num));
	post(a, .length = 8, .remote = MiB);
	expect_event(IBV_EVENT_QP_ACCESS_ERR, b->qp);
	post(b, .id = 5);
	expect_flush(b, 5);
}

TEST(flushes_of_many_qps_share_a_cq)
{
	struct ibv_cq *cq = new_cq(64);
	struct end *ends[5], *working = join(new_end(.send_cq = cq), new_end());
	unsigned int seen = 0;

	for (int i = 0; i < 5; i++) {
		ends[i] = new_end(.send_cq = cq, .recv_cq = cq);
		bring_to(ends[i]->qp, IBV_QPS_INIT, path_to(0));
		post_receive(ends[i], i, 0, 8);
	}
	for (int i = 4; i >= 0; i--)
		if (i != 3)
			OK(set_state(ends[i]->qp, IBV_QPS_ERR));
	OK(ibv_destroy_qp(ends[1]->qp));
	for (int i = 0; i < 3; i++) {
		struct ibv_wc wc = next_completion(cq);

		CHECK(wc.status == IBV_WC_WR_FLUSH_ERR && wc.qp_num == ends[wc.wr_id]->qp->qp_num);
		seen |= 1 << wc.wr_id;
	}
	CHECK_EQ(seen, 1 << 0 | 1 << 2 | 1 << 4);
	expect_empty(cq);
	check_traffic(working);
}

static void expect_notifications(int count)
{
	struct ibv_cq *cq;
	void *context;

	while (count--) {
		CHECK(is_readable(channel->fd, PATIENCE_MS));
		OK(ibv_get_cq_event(channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
	}
	settle();
	CHECK(!is_readable(channel->fd, 0));
}

TEST(each_arming_gets_one_event)
{
	struct end *a;

	channel = MUST(ibv_create_comp_channel(dev.context));
	a = end_in(IBV_QPS_INIT);
	post_receive(a, 1, 0, 8);
	OK(ibv_req_notify_cq(a->send_cq, 1));
	expect_notifications(0);
	OK(set_state(a->qp, IBV_QPS_ERR));
	post_receive(a, 2, 0, 8);
	expect_notifications(1);
	expect_flush(a, 1);
	expect_flush(a, 2);

	OK(ibv_req_notify_cq(a->send_cq, 0));
	expect_notifications(0);
	post(a, .id = 3);
	expect_notifications(1);

	/* As with firmware's entries, arming with one waiting notifies at once. */
	OK(ibv_req_notify_cq(a->send_cq, 0));
	expect_notifications(1);
	expect_flush(a, 3);
}

TEST(fetching_an_older_event_does_not_disarm)
{
	struct end *a;

	channel = MUST(ibv_create_comp_channel(dev.context));
	a = end_in(IBV_QPS_INIT);
	OK(set_state(a->qp, IBV_QPS_ERR));
	OK(ibv_req_notify_cq(a->send_cq, 0));
	post(a, .id = 1);
	expect_flush(a, 1);

	OK(ibv_req_notify_cq(a->send_cq, 0));
	expect_notifications(1);
	post(a, .id = 2);
	expect_notifications(1);
}
