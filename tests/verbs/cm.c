// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The connection manager, whose messages go through QP1 on RoCE. tests/iwarp has more for iWARP. */
#include "cm.h"
#include "harness.h"

/* The most private data that each message of rdma_cm carries. */
enum { REQUEST_DATA = 56, ACCEPT_DATA = 196, REJECT_DATA = 148 };
/* Reasons for a rejection, from the InfiniBand specification. */
enum { INVALID_SERVICE_ID = 8, CONSUMER_DEFINED = 28 };

static uint8_t data[256];

static struct end *request_connection(struct rdma_cm_id *client, uint16_t port)
{
	struct rdma_conn_param parameters = cm_parameters(data, REQUEST_DATA);
	struct end *end;

	cm_resolve(client, port);
	end = cm_end(client);
	fill(data, REQUEST_DATA, 1);
	OK(rdma_connect(client, &parameters));
	return end;
}

/* Returns the client's end, and leaves the server's id in `server`. */
static struct end *establish(struct rdma_cm_id *listener, struct rdma_cm_id *client, struct rdma_cm_id **server)
{
	struct end *a = request_connection(client, rdma_get_src_port(listener));
	struct cm_event got = cm_next_request(listener);
	struct rdma_conn_param parameters = cm_parameters(data, ACCEPT_DATA);

	CHECK(is_filled(got.data, REQUEST_DATA, 1));
	*server = got.event.id;
	a->peer = cm_end(*server);
	a->peer->peer = a;
	fill(data, ACCEPT_DATA, 2);
	OK(rdma_accept(*server, &parameters));

	got = expect_cm(client, RDMA_CM_EVENT_ESTABLISHED);
	CHECK(is_filled(got.data, ACCEPT_DATA, 2));
	expect_cm(*server, RDMA_CM_EVENT_ESTABLISHED);
	return a;
}

TEST(connect_with_private_data_and_disconnect)
{
	struct rdma_cm_id *listener = cm_listen();

	for (int round = 0; round < 10; round++) {
		struct rdma_cm_id *ids[2] = { cm_new_id() };
		struct end *a = establish(listener, ids[0], &ids[1]);

		check_traffic(a);
		check_traffic(a->peer);
		post_receive(a, 1, 0, 64);
		/* The two sides take turns to hang up first. */
		OK(rdma_disconnect(ids[round % 2]));
		expect_cm(ids[!(round % 2)], RDMA_CM_EVENT_DISCONNECTED);
		OK(rdma_disconnect(ids[!(round % 2)]));
		expect_cm(ids[round % 2], RDMA_CM_EVENT_DISCONNECTED);
		expect_status(a->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
		for (int i = 0; i < 2; i++) {
			rdma_destroy_qp(ids[i]);
			OK(rdma_destroy_id(ids[i]));
		}
	}
}

TEST(reject_with_private_data)
{
	struct rdma_cm_id *listener = cm_listen(), *client = cm_new_id();
	struct cm_event got;

	request_connection(client, rdma_get_src_port(listener));
	got = expect_cm(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
	fill(data, REJECT_DATA, 3);
	OK(rdma_reject(got.event.id, data, REJECT_DATA));
	got = expect_cm(client, RDMA_CM_EVENT_REJECTED);
	CHECK_EQ(got.event.status, dev.iwarp ? -ECONNREFUSED : CONSUMER_DEFINED);
	CHECK(is_filled(got.data, REJECT_DATA, 3));
}

/* A machine's own TCP does not refuse the SYN that iWARP loops back. iwarp/handshake.c asks a second one. */
ROCE_TEST(nobody_listens)
{
	struct rdma_cm_id *listener = cm_listen(), *client = cm_new_id();
	uint16_t port = rdma_get_src_port(listener);

	OK(rdma_destroy_id(listener));
	request_connection(client, port);
	CHECK_EQ(expect_cm(client, RDMA_CM_EVENT_REJECTED).event.status, INVALID_SERVICE_ID);
}

ROCE_TEST(type_of_service_reaches_both_qps)
{
	struct rdma_cm_id *listener = cm_listen(), *ids[2] = { cm_new_id() };
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	uint8_t tos = 0x68;

	OK(rdma_set_option(ids[0], RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)));
	check_traffic(establish(listener, ids[0], &ids[1]));
	for (int i = 0; i < 2; i++) {
		OK(ibv_query_qp(ids[i]->qp, &attr, IBV_QP_AV, &init));
		CHECK_EQ(attr.ah_attr.grh.traffic_class, tos);
	}
}
