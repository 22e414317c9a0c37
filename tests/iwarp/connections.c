// SPDX-License-Identifier: GPL-2.0 OR MIT
/* iWARP's connection management, with both sides on this port. */
#include "cm.h"
#include "harness.h"

static uint8_t data[255];

static struct rdma_conn_param with_data(uint8_t length)
{
	fill(data, length, length);
	return cm_parameters(data, length);
}

static void check_data(struct cm_event got, uint8_t length)
{
	CHECK_EQ(got.event.param.conn.private_data_len, length);
	CHECK(is_filled(got.data, length, length));
}

static struct rdma_cm_id *id_towards(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id = cm_new_id();

	cm_resolve(id, rdma_get_src_port(listener));
	return id;
}

static struct end *call(struct rdma_cm_id *listener, uint8_t length)
{
	struct end *end = new_end();

	OK(cm_try_connect(id_towards(listener), end, with_data(length)));
	return end;
}

/* Returns the caller. */
static struct end *answer(struct end *caller, struct rdma_cm_id *request, uint8_t length)
{
	caller->peer = new_end();
	caller->peer->peer = caller;
	OK(cm_try_accept(request, caller->peer, with_data(length)));
	check_data(expect_cm(caller->id, RDMA_CM_EVENT_ESTABLISHED), length);
	CHECK_EQ(expect_cm(request, RDMA_CM_EVENT_ESTABLISHED).event.status, 0);
	return caller;
}

static void check_listener_works(struct rdma_cm_id *listener)
{
	struct end *caller = call(listener, 0);

	check_traffic(answer(caller, cm_next_request(listener).event.id, 0));
}

static void expect_rejection(struct end *caller, uint8_t length)
{
	struct cm_event got = expect_cm(caller->id, RDMA_CM_EVENT_REJECTED);

	CHECK_EQ(got.event.status, -ECONNREFUSED);
	check_data(got, length);
}

/* Each is shorter than the one before, whose bytes must not show. */
IWARP_TEST(private_data_has_its_exact_length)
{
	static const uint8_t lengths[] = { 255, 252, 5, 1, 0 };
	struct rdma_cm_id *listener = cm_listen();

	for (size_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		uint8_t asked = lengths[i / 2], answered = asked ? asked - 1 : 0;
		struct end *caller = call(listener, asked);
		struct cm_event request = cm_next_request(listener);

		check_data(request, asked);
		if (i % 2) {
			check_traffic(answer(caller, request.event.id, asked));
		} else {
			OK(rdma_reject(request.event.id, with_data(answered).private_data, answered));
			expect_rejection(caller, answered);
		}
	}
}

static bool is_same(const struct sockaddr *first, const struct sockaddr *second)
{
	const union address *a = (void *)first, *b = (void *)second;

	return first->sa_family == second->sa_family && a->v4.sin_port == b->v4.sin_port &&
	       (first->sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr :
					      IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr));
}

IWARP_TEST(wildcard_listener_learns_both_addresses)
{
	struct rdma_cm_id *listener = cm_listen_at(parse_address("0.0.0.0", 0), 1);
	struct end *caller = call(listener, 0);
	struct rdma_cm_id *request = cm_next_request(listener).event.id;

	CHECK(is_same(rdma_get_local_addr(request), rdma_get_peer_addr(caller->id)));
	CHECK(is_same(rdma_get_peer_addr(request), rdma_get_local_addr(caller->id)));
	check_traffic(answer(caller, request, 0));
}

IWARP_TEST(rejecting_needs_no_qp_and_uses_nothing_up)
{
	struct rdma_cm_id *listener = cm_listen();

	for (int round = 0; round < 10; round++) {
		struct end *caller = call(listener, 0);
		struct rdma_cm_id *request = cm_next_request(listener).event.id;

		/* Dropping the request is a rejection too. */
		OK(round % 2 ? rdma_reject(request, NULL, 0) : 0);
		cm_destroy(request);
		expect_rejection(caller, 0);
		OK(ibv_destroy_qp(caller->qp));
	}
	check_listener_works(listener);
}

IWARP_TEST(listener_goes_with_requests_in_flight)
{
	struct rdma_cm_id *listener = cm_listen(), *delivered;
	struct end *first = call(listener, 0), *queued, *racing[8];

	delivered = cm_next_request(listener).event.id;
	queued = call(listener, 0);
	CHECK(is_readable(listener->channel->fd, PATIENCE_MS));
	for (size_t i = 0; i < ARRAY_SIZE(racing); i++) {
		racing[i] = new_end();
		racing[i]->id = id_towards(listener);
	}
	for (size_t i = 0; i < ARRAY_SIZE(racing); i++)
		OK(cm_try_connect(racing[i]->id, racing[i], with_data(0)));
	cm_destroy(listener);

	check_traffic(answer(first, delivered, 0));
	expect_rejection(queued, 0);
	/* A SYN that came too late goes unanswered. */
	for (size_t i = 0; i < ARRAY_SIZE(racing); i++)
		CHECK_THAT(next_cm_event(racing[i]->id->channel).event.status, <, 0);
}

IWARP_TEST(accept_with_an_unknown_qp_rejects)
{
	struct rdma_cm_id *listener = cm_listen();
	struct end *caller = call(listener, 0);

	CHECK_EQ(rdma_accept(cm_next_request(listener).event.id, &(struct rdma_conn_param){ .qp_num = 0xfffff0 }), -1);
	expect_rejection(caller, 0);
	check_listener_works(listener);
}

/* The core does not reject after an accept that the driver has failed. */
static void check_qp_is_refused(struct rdma_cm_id *listener, struct end *end)
{
	struct end *caller = call(listener, 0);

	CHECK_EQ(cm_try_accept(cm_next_request(listener).event.id, end, with_data(0)), -1);
	expect_rejection(caller, 0);
	CHECK_EQ(cm_try_connect(id_towards(listener), end, with_data(0)), -1);
}

IWARP_TEST(a_qp_connects_once)
{
	struct rdma_cm_id *listener = cm_listen(), *first, *request;
	struct end *a = call(listener, 0);

	first = a->id;
	request = cm_next_request(listener).event.id;
	check_qp_is_refused(listener, a);
	a->id = first;

	answer(a, request, 0);
	check_qp_is_refused(listener, a);
	check_qp_is_refused(listener, a->peer);
	check_traffic(a);

	OK(rdma_disconnect(first));
	expect_cm(first, RDMA_CM_EVENT_DISCONNECTED);
	check_qp_is_refused(listener, a);
	check_listener_works(listener);
}

IWARP_TEST(either_side_may_send_first)
{
	check_traffic(new_pair());
	check_traffic(new_pair()->peer);
}

IWARP_TEST(every_way_to_end_tells_the_peer)
{
	for (int round = 0; round < 8; round++) {
		struct end *pair = new_pair(), *a = round % 2 ? pair : pair->peer, *b = a->peer;

		post_receive(b, 1, 0, 64);
		switch (round / 2) {
		case 0:
			OK(rdma_disconnect(a->id));
			break;
		case 1:
			OK(set_state(a->qp, IBV_QPS_ERR));
			break;
		case 2:
			OK(ibv_destroy_qp(a->qp));
			break;
		default:
			cm_destroy(a->id);
			a = NULL;
		}
		expect_cm(b->id, RDMA_CM_EVENT_DISCONNECTED);
		expect_status(b->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
		if (a)
			expect_cm(a->id, RDMA_CM_EVENT_DISCONNECTED);
	}
}

IWARP_TEST(both_sides_close_at_once)
{
	for (int round = 0; round < 10; round++) {
		struct end *a = new_pair();

		OK(rdma_disconnect(a->id));
		OK(rdma_disconnect(a->peer->id));
		expect_cm(a->id, RDMA_CM_EVENT_DISCONNECTED);
		expect_cm(a->peer->id, RDMA_CM_EVENT_DISCONNECTED);
	}
}

IWARP_TEST(what_was_sent_before_a_close_arrives)
{
	struct end *a = new_pair(), *b = a->peer;

	fill(a->bytes, 60 * KiB, 1);
	post_receive(b, 1, 0, 60 * KiB);
	post(a, .opcode = IBV_WR_SEND, .length = 60 * KiB);
	expect(a->send_cq, 0);
	OK(rdma_disconnect(a->id));
	expect(b->recv_cq, 1);
	CHECK(is_filled(b->bytes, 60 * KiB, 1));
}

IWARP_TEST(backlog_runs_out)
{
	struct rdma_cm_id *listener = cm_listen_at(parse_address("0.0.0.0", 0), 1);
	struct end *waiting = call(listener, 0);

	CHECK(is_readable(listener->channel->fd, PATIENCE_MS));
	for (int i = 0; i < 4; i++)
		expect_rejection(call(listener, 0), 0);
	check_traffic(answer(waiting, cm_next_request(listener).event.id, 0));
	check_listener_works(listener);
}

/* qed has 256 endpoints for requests that wait. */
IWARP_TEST(endpoints_run_out)
{
	enum { ENDPOINTS = 256, CALLERS = ENDPOINTS + 8 };
	struct rdma_cm_id *listener = cm_listen_at(parse_address("0.0.0.0", 0), 1024), *requests[ENDPOINTS];
	struct end *callers[CALLERS], *bystander;
	struct ibv_cq *cq;

	cm_destroy(id_towards(listener));
	bystander = new_pair();
	cq = new_cq(1);
	for (int i = 0; i < CALLERS; i++) {
		callers[i] = new_end(.depth = 1, .bytes = PAGE, .send_cq = cq, .recv_cq = cq);
		callers[i]->id = id_towards(listener);
	}
	for (int i = 0; i < CALLERS; i++)
		OK(cm_try_connect(callers[i]->id, callers[i], with_data(0)));
	for (int i = 0; i < ENDPOINTS; i++)
		requests[i] = expect_cm(listener, RDMA_CM_EVENT_CONNECT_REQUEST).event.id;
	check_traffic(bystander);

	for (int i = 0; i < ENDPOINTS; i++)
		OK(rdma_destroy_id(requests[i]));
	/* The others' SYNs were dropped, and may come again. */
	for (int i = 0; i < CALLERS; i++) {
		AWAIT(({
			if (is_readable(listener->channel->fd, 0))
				cm_destroy(cm_next_request(listener).event.id);
			is_readable(callers[i]->id->channel->fd, 0);
		}));
		CHECK_THAT(next_cm_event(callers[i]->id->channel).event.status, <, 0);
	}
	cm_destroy(listener);
	check_traffic(new_pair());
}
