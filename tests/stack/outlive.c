// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of removal.sh and kills.sh: holds one object of each kind, and keeps a connection busy until the
 * device goes. Then the data path must refuse, and each object can be destroyed.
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
	struct end *a;

	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	open_device();
	a = connected_pair(&srq);
	check_traffic(a);
	/* This waits for a receive for ever. */
	post(a->peer, .opcode = IBV_WR_SEND);
	printf("running\n");
	fflush(stdout);

	build(&request, a, .length = 4 * KiB);
	do {
		/* Any of these may fail once the removal has begun. None may crash. */
		try_send(a, &request);
		ibv_poll_cq(a->send_cq, 1, &wc);
		ibv_req_notify_cq(a->send_cq, 0);
	} while (!is_readable(dev.context->async_fd, 10) || next_event().event_type != IBV_EVENT_DEVICE_FATAL);

	AWAIT(!ibv_alloc_pd(dev.context));
	CHECK_THAT(try_send(a->peer, &request), >, 0);
	CHECK_THAT(try_receive(a, 0, 0, 8), >, 0);
	CHECK_THAT(try_receive(a->peer, 0, 0, 8), >, 0);
	CHECK_THAT(ibv_poll_cq(a->send_cq, 1, &wc), <, 0);

	destroy(a->peer);
	destroy(a);
	OK(ibv_destroy_srq(srq));
	OK(ibv_dealloc_pd(dev.pd));
	AWAIT(!pinned_kib());
}
