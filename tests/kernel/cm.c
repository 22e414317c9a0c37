// SPDX-License-Identifier: GPL-2.0
/* Connects two ends through the connection manager and the port's own address, as iWARP needs. */

#include <linux/inet.h>
#include <linux/module.h>
#include <rdma/rdma_cm.h>

#include "kverbs.h"

static char *address = "";
module_param(address, charp, 0444);

struct link {
	struct rdma_cm_id *id;
	/* A bit for each kind of event that has come without an error. */
	unsigned long seen;
};

static int note_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct link *link = id->context;

	/* A request's id has the listener's context, which is the link that waits for it. */
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && cmpxchg(&link->id, NULL, id))
		return -EBUSY;
	if (!event->status)
		set_bit(event->event, &link->seen);
	return 0;
}

static struct rdma_cm_id *new_id(struct link *link)
{
	return rdma_create_id(&init_net, note_event, link, RDMA_PS_TCP, IB_QPT_RC);
}

static int shake_hands(struct end *a, struct end *b, struct rdma_cm_id *listener)
{
	struct rdma_conn_param parameters = { .responder_resources = 4, .initiator_depth = 4 };
	struct sockaddr_in own = { .sin_family = AF_INET, .sin_addr.s_addr = in_aton(address) };
	struct link *client = a->link, *server = b->link;
	int error;

	OK(rdma_bind_addr(listener, (struct sockaddr *)&own) ?: rdma_listen(listener, 1));
	client->id = MUST(new_id(client));
	OK(rdma_resolve_addr(client->id, (struct sockaddr *)&own, (struct sockaddr *)&listener->route.addr.src_addr, 30000));
	AWAIT(test_bit(RDMA_CM_EVENT_ADDR_RESOLVED, &client->seen));
	OK(rdma_resolve_route(client->id, 30000));
	AWAIT(test_bit(RDMA_CM_EVENT_ROUTE_RESOLVED, &client->seen));

	parameters.qp_num = a->qp->qp_num;
	OK(rdma_connect(client->id, &parameters));
	AWAIT(test_bit(RDMA_CM_EVENT_CONNECT_REQUEST, &server->seen));
	parameters.qp_num = b->qp->qp_num;
	rdma_lock_handler(server->id);
	error = rdma_accept(server->id, &parameters);
	rdma_unlock_handler(server->id);
	OK(error);
	AWAIT(test_bit(RDMA_CM_EVENT_ESTABLISHED, &client->seen) && test_bit(RDMA_CM_EVENT_ESTABLISHED, &server->seen));
	return 0;
}

int link_ends(struct end *a, struct end *b)
{
	struct rdma_cm_id *listener;
	int error;

	CHECK(!a->link && !b->link);
	a->link = kzalloc_obj(*a->link);
	b->link = kzalloc_obj(*b->link);
	CHECK(a->link && b->link);
	listener = MUST(new_id(b->link));
	error = shake_hands(a, b, listener);
	rdma_destroy_id(listener);
	return error;
}

void unlink_end(struct end *end)
{
	if (end->link && end->link->id)
		rdma_destroy_id(end->link->id);
	kfree(end->link);
	end->link = NULL;
}
