// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Completion events come when they were asked for, and only then. */
#include "harness.h"

static struct ibv_comp_channel *channel;

/* Returns the sender of a pair whose receiver's CQ is on the channel. */
static struct end *notifying_pair(int vector)
{
	channel = channel ?: MUST(ibv_create_comp_channel(dev.context));
	return join(new_end(), new_end(.recv_cq = MUST(ibv_create_cq(dev.context, 64, &channel, channel, vector))));
}

static void expect_notification(struct ibv_cq *expected)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(is_readable(channel->fd, PATIENCE_MS));
	OK(ibv_get_cq_event(channel, &cq, &context));
	CHECK(cq == expected && context == &channel);
	ibv_ack_cq_events(cq, 1);
}

static void expect_silence(void)
{
	settle();
	CHECK(!is_readable(channel->fd, 0));
}

TEST(one_event_for_each_arming)
{
	struct end *a = notifying_pair(0);
	struct ibv_cq *cq = a->peer->recv_cq;

	check_traffic(a);
	expect_silence();
	for (int round = 0; round < 100; round++) {
		OK(ibv_req_notify_cq(cq, 0));
		deliver(a, 0, 2);
		expect_notification(cq);
		expect(cq, 0);
		expect(cq, 1);
	}
	check_traffic(a);
	expect_silence();
}

TEST(polling_an_empty_cq_leaves_it_armed)
{
	struct end *a = notifying_pair(0);

	OK(ibv_req_notify_cq(a->peer->recv_cq, 0));
	expect_empty(a->peer->recv_cq);
	expect_silence();
	deliver(a, 0, 1);
	expect_notification(a->peer->recv_cq);
}

TEST(solicited_only)
{
	struct end *a = notifying_pair(0), *b = a->peer;

	OK(ibv_req_notify_cq(b->recv_cq, 1));
	check_traffic(a);
	expect_silence();
	post_receive(b, 1, 0, 0);
	post(a, .opcode = IBV_WR_SEND, .flags = IBV_SEND_SOLICITED);
	expect_notification(b->recv_cq);
	expect(b->recv_cq, 1);
}

TEST(an_error_counts_as_solicited)
{
	struct end *b = notifying_pair(0)->peer;

	post_receive(b, 1, 0, 0);
	OK(ibv_req_notify_cq(b->recv_cq, 1));
	OK(set_state(b->qp, IBV_QPS_ERR));
	expect_notification(b->recv_cq);
}

TEST(every_vector)
{
	for (int vector = 0; vector < dev.context->num_comp_vectors; vector++) {
		struct end *a = notifying_pair(vector);

		OK(ibv_req_notify_cq(a->peer->recv_cq, 0));
		deliver(a, 0, 1);
		expect_notification(a->peer->recv_cq);
	}
}

TEST(destroy_with_an_event_on_its_way)
{
	for (int round = 0; round < 20; round++) {
		struct end *a = notifying_pair(0), *b = a->peer;

		OK(ibv_req_notify_cq(b->recv_cq, 0));
		post_receive(b, 1, 0, 0);
		post(a, .opcode = IBV_WR_SEND);
		OK(ibv_destroy_qp(b->qp));
		OK(ibv_destroy_cq(b->recv_cq));
		OK(ibv_destroy_qp(a->qp));
	}
	expect_silence();
}
