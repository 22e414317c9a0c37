// SPDX-License-Identifier: GPL-2.0 OR MIT
/* MPA requests and replies of a stranger, good and bad. A bad one costs that connection, and nothing else. */
#include "harness.h"
#include "mpa.h"

static struct rdma_cm_id *listener;
static struct meeting bystander;

static void start(void)
{
	listener = cm_listen();
	bystander = meet(listener);
}

static void check_nothing_else_suffered(void)
{
	check_conversation(bystander);
	CHECK(!is_readable(listener->channel->fd, 0));
	check_conversation(meet(listener));
}

/* Returns the reply in `reply`. The RTR, if any, is the caller's job. */
static struct meeting call_with(uint8_t revision, uint32_t terms, uint8_t length, struct greeting *reply)
{
	struct meeting meeting = { new_end(), caller_of(listener) };
	struct cm_event got;

	greet(meeting.stranger, greeting(REQUEST_KEY, revision, terms, length));
	got = cm_next_request(listener);
	CHECK_EQ(got.event.param.conn.private_data_len, length);
	CHECK(is_filled(got.data, length, length));
	OK(cm_try_accept(got.event.id, meeting.end, cm_parameters("yes", 3)));
	*reply = hear_greeting(meeting.stranger, REPLY_KEY);
	CHECK(reply->revision == revision && !(reply->flags & (REJECTED | MARKERS)));
	CHECK_EQ(ntohs(reply->length), revision == 1 ? 3 : 4 + 3);
	OK(memcmp(reply->data + ntohs(reply->length) - 3, "yes", 3));
	return meeting;
}

static void check_established(struct meeting meeting)
{
	CHECK_EQ(expect_cm(meeting.end->id, RDMA_CM_EVENT_ESTABLISHED).event.status, 0);
	check_conversation(meeting);
}

IWARP_TEST(requests_of_both_revisions)
{
	struct greeting reply;

	listener = cm_listen();
	for (uint8_t revision = 1; revision <= 2; revision++) {
		check_established(call_with(revision, DEPTHS(8, 8), 255, &reply));
		check_established(call_with(revision, DEPTHS(8, 8), 0, &reply));
	}
}

IWARP_TEST(accepting_lowers_the_read_depth_to_the_peers)
{
	struct greeting reply;

	listener = cm_listen();
	check_established(call_with(2, DEPTHS(3, 5), 0, &reply));
	CHECK_EQ(ntohl(reply.terms) & ANY_DEPTHS, DEPTHS(8, 3));
	check_established(call_with(2, ANY_DEPTHS, 0, &reply));
	CHECK_EQ(ntohl(reply.terms) & ANY_DEPTHS, DEPTHS(8, 8));
}

/* An RTR is no message for the program, and takes none of its receives. */
IWARP_TEST(each_kind_of_rtr)
{
	static const uint32_t kinds[] = { WRITE_RTR, READ_RTR, SEND_RTR };
	struct greeting reply;

	listener = cm_listen();
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct meeting meeting = call_with(2, PEER_TO_PEER | kinds[i] | DEPTHS(8, 8), 0, &reply);
		struct stranger *stranger = meeting.stranger;

		CHECK_EQ(ntohl(reply.terms) & ~ANY_DEPTHS, PEER_TO_PEER | kinds[i]);
		say_segment(stranger, kinds[i] == WRITE_RTR ? tagged(WRITE, 1, 0, 0) :
				      kinds[i] == READ_RTR ? next_read(stranger, 1, 0, 0) : next_send(stranger, 0));
		if (kinds[i] == READ_RTR)
			CHECK_EQ(hear_segment(stranger, READ_RESPONSE).length, TAGGED_HEAD);
		check_established(meeting);
	}
}

IWARP_TEST(request_that_comes_byte_by_byte)
{
	struct greeting request = plain_greeting(REQUEST_KEY, 5);
	struct meeting meeting = { .stranger = caller_of(listener = cm_listen()) };

	for (size_t i = 0; i < GREETING_HEAD + ntohs(request.length); i++)
		say(meeting.stranger, (uint8_t *)&request + i, 1);
	meeting.end = accept_next(listener);
	hear_greeting(meeting.stranger, REPLY_KEY);
	check_established(meeting);
}

static void check_refused(struct greeting request)
{
	struct stranger *stranger = caller_of(listener);

	greet(stranger, request);
	hear_refusal(stranger);
	CHECK(!is_readable(listener->channel->fd, 0));
}

IWARP_TEST(malformed_requests)
{
	struct greeting request = plain_greeting(REQUEST_KEY, 0);

	start();
	check_refused(plain_greeting("GET / HTTP/1.1\r\n", 8));
	check_refused(plain_greeting(REPLY_KEY, 8));
	check_refused(greeting(REQUEST_KEY, 0, 0, 8));
	check_refused(greeting(REQUEST_KEY, 200, 0, 8));
	/* Too short for the depths. */
	for (uint16_t length = 0; length < 4; length += 3) {
		request.length = htons(length);
		check_refused(request);
	}
	check_nothing_else_suffered();
}

/* The core counts it in 8 bits, and MPA allows 512 bytes. */
IWARP_TEST(requests_with_too_much_private_data)
{
	static const uint16_t lengths[] = { 256, 300, 508, 513, 1000 };

	start();
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		for (uint8_t revision = 1; revision <= 2; revision++)
			check_refused(greeting(REQUEST_KEY, revision, DEPTHS(8, 8), lengths[i]));
	check_nothing_else_suffered();
}

IWARP_TEST(caller_leaves_within_its_request)
{
	struct greeting request = plain_greeting(REQUEST_KEY, 20);

	start();
	for (int round = 0; round < 6; round++) {
		struct stranger *stranger = caller_of(listener);

		if (round / 2)
			say(stranger, &request, round / 2 * 15);
		command(stranger, round % 2 ? ABORT : FINISH, 0);
		if (round % 2 == 0)
			hear_refusal(stranger);
	}
	check_nothing_else_suffered();
}

static struct rdma_cm_id *request_of_one_who_left(enum deed leaving)
{
	struct stranger *stranger = caller_of(listener);
	struct rdma_cm_id *id;

	greet(stranger, plain_greeting(REQUEST_KEY, 0));
	id = cm_next_request(listener).event.id;
	command(stranger, leaving, 0);
	/* This follows it on the wire. */
	check_conversation(bystander);
	return id;
}

IWARP_TEST(rejecting_a_caller_who_has_left)
{
	start();
	for (enum deed leaving = FINISH; leaving <= ABORT; leaving++) {
		struct rdma_cm_id *id = request_of_one_who_left(leaving);

		OK(rdma_reject(id, "no", 2));
		check_conversation(bystander);
		CHECK(!is_readable(id->channel->fd, 0));
		cm_destroy(id);
	}
	check_nothing_else_suffered();
}

/* The core passes on even a failed handshake as ESTABLISHED. */
IWARP_TEST(accepting_a_caller_who_has_left)
{
	start();
	for (enum deed leaving = FINISH; leaving <= ABORT; leaving++) {
		struct end *end = new_end();

		OK(cm_try_accept(request_of_one_who_left(leaving), end, cm_parameters(NULL, 0)));
		expect_cm(end->id, RDMA_CM_EVENT_ESTABLISHED);
		expect_cm(end->id, RDMA_CM_EVENT_DISCONNECTED);
		OK(ibv_destroy_qp(end->qp));
		cm_destroy(end->id);
	}
	check_nothing_else_suffered();
}

/* Another listener may have got the first one's memory, and even its port. */
IWARP_TEST(request_after_its_listener_has_gone)
{
	struct rdma_cm_id *gone = cm_listen();
	struct stranger *late = caller_of(gone);

	cm_destroy(gone);
	start();
	greet(late, plain_greeting(REQUEST_KEY, 8));
	CHECK(hear_greeting(late, REPLY_KEY).flags & REJECTED);
	check_nothing_else_suffered();
}

IWARP_TEST(reply_with_private_data)
{
	struct meeting meeting = dial_a_stranger();
	struct cm_event got;

	greet(meeting.stranger, greeting(REPLY_KEY, 2, PEER_TO_PEER | WRITE_RTR | DEPTHS(8, 8), 255));
	CHECK_EQ(hear_segment(meeting.stranger, WRITE).length, TAGGED_HEAD);
	got = expect_cm(meeting.end->id, RDMA_CM_EVENT_ESTABLISHED);
	CHECK(got.event.param.conn.private_data_len == 255 && is_filled(got.data, 255, 255));
	check_conversation(meeting);
}

/* The connect fails with so much private data, and the end can be destroyed. */
static void check_connect_fails(struct end *end, uint8_t length)
{
	struct cm_event got = next_cm_event(end->id->channel);

	CHECK(got.event.event == RDMA_CM_EVENT_REJECTED || got.event.event == RDMA_CM_EVENT_CONNECT_ERROR);
	CHECK_THAT(got.event.status, <, 0);
	CHECK_EQ(got.event.param.conn.private_data_len, length);
	CHECK(is_filled(got.data, length, length));
	OK(ibv_destroy_qp(end->qp));
	cm_destroy(end->id);
}

static void check_reply_fails(struct greeting reply, uint8_t length)
{
	struct meeting meeting = dial_a_stranger();

	greet(meeting.stranger, reply);
	check_connect_fails(meeting.end, length);
	hear_the_end(meeting.stranger);
}

IWARP_TEST(rejections_bring_only_their_own_data)
{
	struct greeting reply = plain_greeting(REPLY_KEY, 77);

	start();
	reply.flags |= REJECTED;
	check_reply_fails(reply, 77);
	/* Not even the depths. */
	reply.length = 0;
	check_reply_fails(reply, 0);
	check_nothing_else_suffered();
}

IWARP_TEST(malformed_replies)
{
	start();
	check_reply_fails(plain_greeting("220 ready here\r\n", 8), 0);
	check_reply_fails(plain_greeting(REQUEST_KEY, 8), 0);
	check_reply_fails(greeting(REPLY_KEY, 200, 0, 8), 0);
	check_nothing_else_suffered();
}

IWARP_TEST(replies_with_too_much_private_data)
{
	start();
	check_reply_fails(greeting(REPLY_KEY, 2, PEER_TO_PEER | WRITE_RTR | DEPTHS(8, 8), 300), 0);
	check_reply_fails(greeting(REPLY_KEY, 2, PEER_TO_PEER | WRITE_RTR | DEPTHS(8, 8), 1000), 0);
	check_nothing_else_suffered();
}

IWARP_TEST(callee_leaves_instead_of_replying)
{
	struct stranger *closed = new_stranger();
	uint16_t port = command(closed, LISTEN, 0);

	start();
	command(closed, ABORT, 0);
	check_connect_fails(dial(port), 0);
	for (enum deed leaving = FINISH; leaving <= ABORT; leaving++) {
		struct meeting meeting = dial_a_stranger();

		command(meeting.stranger, leaving, 0);
		check_connect_fails(meeting.end, 0);
	}
	check_nothing_else_suffered();
}
