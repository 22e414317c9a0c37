// SPDX-License-Identifier: GPL-2.0 OR MIT
/* One side goes silent, at each step of a connection's life. Each takes a time-out, so all run at once. */
#include <pthread.h>

#include "harness.h"
#include "mpa.h"

static void check_no_request_follows(size_t bytes)
{
	struct greeting request = plain_greeting(REQUEST_KEY, 20);
	struct rdma_cm_id *listener = cm_listen();
	struct stranger *stranger = caller_of(listener);

	if (bytes)
		say(stranger, &request, bytes);
	hear_refusal(stranger);
	CHECK(!is_readable(listener->channel->fd, 0));
}

static void before_the_request(void)
{
	check_no_request_follows(0);
}

static void within_the_request(void)
{
	check_no_request_follows(GREETING_HEAD + 10);
}

/* Here the silent one is the program, and the driver answers for it. */
static void before_the_accept(void)
{
	struct rdma_cm_id *listener = cm_listen(), *id;
	struct stranger *stranger = caller_of(listener);

	greet(stranger, plain_greeting(REQUEST_KEY, 0));
	id = cm_next_request(listener).event.id;
	CHECK(hear_greeting(stranger, REPLY_KEY).flags & REJECTED);
	CHECK_EQ(cm_try_accept(id, new_end(), cm_parameters(NULL, 0)), -1);
	cm_destroy(id);
}

static void before_the_rtr(void)
{
	struct rdma_cm_id *listener = cm_listen();
	struct stranger *stranger = caller_of(listener);
	struct end *end;

	greet(stranger, greeting(REQUEST_KEY, 2, PEER_TO_PEER | WRITE_RTR | DEPTHS(8, 8), 0));
	end = accept_next(listener);
	CHECK_THAT(expect_cm(end->id, RDMA_CM_EVENT_ESTABLISHED).event.status, <, 0);
	expect_cm(end->id, RDMA_CM_EVENT_DISCONNECTED);
	hear_the_end(stranger);
	OK(ibv_destroy_qp(end->qp));
}

static void check_unreachable(struct end *end)
{
	CHECK_EQ(expect_cm(end->id, RDMA_CM_EVENT_UNREACHABLE).event.param.conn.private_data_len, 0);
	OK(ibv_destroy_qp(end->qp));
	cm_destroy(end->id);
}

static void before_the_syn_is_answered(void)
{
	struct stranger *stranger = new_stranger();
	uint16_t port = command(stranger, LISTEN, 0);

	command(stranger, GO_DEAF, 0);
	check_unreachable(dial(port));
}

static void before_the_reply(void)
{
	check_unreachable(dial_a_stranger().end);
}

static void within_the_reply(void)
{
	struct greeting reply = plain_greeting(REPLY_KEY, 20);
	struct meeting meeting = dial_a_stranger();

	say(meeting.stranger, &reply, GREETING_HEAD + 10);
	check_unreachable(meeting.end);
}

/* It has a receive posted. */
static struct end *end_of_a_meeting(bool deaf)
{
	struct meeting meeting = meet(cm_listen());

	check_conversation(meeting);
	if (deaf)
		command(meeting.stranger, GO_DEAF, 0);
	post_receive(meeting.end, 1, 0, 64);
	return meeting.end;
}

static void check_closed(struct end *end)
{
	expect_cm(end->id, RDMA_CM_EVENT_DISCONNECTED);
	expect_status(end->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
}

static void under_traffic(void)
{
	struct end *end = end_of_a_meeting(true);

	post(end, .opcode = IBV_WR_RDMA_READ, .id = 1, .length = 64);
	CHECK_EQ(next_event_of(end->qp).event_type, IBV_EVENT_QP_FATAL);
	expect_cm(end->id, RDMA_CM_EVENT_DISCONNECTED);
	/* The read and the receive. */
	expect_error(end->send_cq, 1);
	expect_error(end->send_cq, 1);
}

static void check_disconnect(bool deaf)
{
	struct end *end = end_of_a_meeting(deaf);

	OK(rdma_disconnect(end->id));
	check_closed(end);
}

static void before_the_fin_is_acknowledged(void)
{
	check_disconnect(true);
}

static void before_its_own_fin(void)
{
	check_disconnect(false);
}

static void when_the_qp_is_destroyed(void)
{
	struct end *end = end_of_a_meeting(true);

	OK(ibv_destroy_qp(end->qp));
	expect_cm(end->id, RDMA_CM_EVENT_DISCONNECTED);
}

static void (*const steps[])(void) = {
	before_the_request, within_the_request, before_the_accept, before_the_rtr,
	before_the_syn_is_answered, before_the_reply, within_the_reply,
	under_traffic, before_the_fin_is_acknowledged, before_its_own_fin, when_the_qp_is_destroyed,
};

static void *take_step(void *index)
{
	steps[(intptr_t)index]();
	return NULL;
}

IWARP_TEST(at_every_step)
{
	struct rdma_cm_id *listener = cm_listen();
	struct meeting bystander = meet(listener);
	pthread_t threads[ARRAY_SIZE(steps)];

	/* This one is silent after its SYN. The program never learns of it. */
	command(new_stranger(), KNOCK, rdma_get_src_port(listener));
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		OK(pthread_create(&threads[i], NULL, take_step, (void *)i));
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		OK(pthread_join(threads[i], NULL));

	/* Having nothing to say is no fault. */
	check_conversation(bystander);
	CHECK(!is_readable(listener->channel->fd, 0));
	check_conversation(meet(listener));
}
