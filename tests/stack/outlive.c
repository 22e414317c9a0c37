// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of removal.sh and kills.sh: holds one object of each kind, and keeps a connection busy until the
 * device goes. Then posts must be refused, every request must complete, and each object can be destroyed.
 */
#include "cm.h"

/* Through the connection manager, so that its kernel side has a connection to lose. */
static struct end *connected_pair(struct ibv_srq **srq)
{
	struct rdma_cm_id *listener = cm_listen(), *client = cm_new_id(), *server;
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct end *a;

	cm_resolve(client, rdma_get_src_port(listener));
	a = cm_end(client);
	OK(rdma_connect(client, &parameters));
	server = expect_cm(listener, RDMA_CM_EVENT_CONNECT_REQUEST).event.id;
	*srq = new_srq(16, 1);
	a->peer = cm_end(server, .srq = *srq);
	a->peer->peer = a;
	OK(rdma_accept(server, &parameters));
	expect_cm(client, RDMA_CM_EVENT_ESTABLISHED);
	return a;
}

static void destroy(struct end *end)
{
	OK(ibv_destroy_qp(end->qp));
	OK(ibv_destroy_cq(end->send_cq));
	OK(ibv_dereg_mr(end->mr));
}

int main(void)
{
	struct request request;
	struct ibv_srq *srq;
	struct ibv_wc wc;
	struct end *a, *idle;
	int outstanding = 0;

	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	open_device();
	a = connected_pair(&srq);
	check_traffic(a);
	/* The second waits for a receive for ever. iWARP would end the connection. */
	post(a->peer, .id = 1);
	if (!dev.iwarp)
		post(a->peer, .id = 2, .opcode = IBV_WR_SEND, .length = 8, .unsignalled = true);
	idle = new_end();
	bring_to(idle->qp, IBV_QPS_INIT, path_to(0));
	post_receive(idle, 3, 0, 8);
	settle();
	printf("running\n");
	fflush(stdout);

	build(&request, a, .length = 4 * KiB);
	do {
		/* Any of these may fail once the removal has begun. None may crash. */
		outstanding += !try_send(a, &request);
		outstanding -= ibv_poll_cq(a->send_cq, 1, &wc);
		ibv_req_notify_cq(a->send_cq, 0);
	} while (!is_readable(dev.context->async_fd, 10) || next_event().event_type != IBV_EVENT_DEVICE_FATAL);

	AWAIT(!ibv_alloc_pd(dev.context));
	CHECK_THAT(try_send(a->peer, &request), >, 0);
	CHECK_THAT(try_receive(a, 0, 0, 8), >, 0);
	CHECK_THAT(try_receive(a->peer, 0, 0, 8), >, 0);
	while (outstanding--)
		CHECK_EQ(ibv_poll_cq(a->send_cq, 1, &wc), 1);
	expect_empty(a->send_cq);
	expect(a->peer->send_cq, 1);
	if (!dev.iwarp)
		expect_error(a->peer->send_cq, 2);
	expect_empty(a->peer->send_cq);
	expect_status(idle->recv_cq, 3, IBV_WC_WR_FLUSH_ERR);
	expect_empty(idle->recv_cq);

	destroy(idle);
	destroy(a->peer);
	destroy(a);
	OK(ibv_destroy_srq(srq));
	OK(ibv_dealloc_pd(dev.pd));
	AWAIT(!pinned_kib());
}
