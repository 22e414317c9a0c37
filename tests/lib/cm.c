// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <arpa/inet.h>

#include "cm.h"

static union address own_address(uint16_t port)
{
	return (union address){ .v4 = { .sin_family = AF_INET, .sin_port = port, .sin_addr = dev.address } };
}

union address parse_address(const char *text, uint16_t port)
{
	union address address = { .v4 = { .sin_family = AF_INET, .sin_port = port } };

	if (inet_pton(AF_INET, text, &address.v4.sin_addr) == 1)
		return address;
	address.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = port };
	CHECK_EQ(inet_pton(AF_INET6, text, &address.v6.sin6_addr), 1);
	return address;
}

void adopt_context(struct rdma_cm_id *id)
{
	if (dev.context == id->verbs)
		return;
	dev.context = MUST(id->verbs);
	dev.pd = MUST(ibv_alloc_pd(dev.context));
}

struct rdma_cm_id *cm_new_id(void)
{
	/* About 4 s, for a busy machine. */
	uint8_t ack_timeout = 20;
	struct rdma_cm_id *id;

	OK(rdma_create_id(MUST(rdma_create_event_channel()), &id, NULL, RDMA_PS_TCP));
	OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, sizeof(ack_timeout)));
	return id;
}

void cm_destroy(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	OK(rdma_destroy_id(id));
	rdma_destroy_event_channel(channel);
}

struct rdma_cm_id *cm_listen_at(union address address, int backlog)
{
	struct rdma_cm_id *id = cm_new_id();

	OK(rdma_bind_addr(id, &address.any));
	OK(rdma_listen(id, backlog));
	return id;
}

struct rdma_cm_id *cm_listen(void)
{
	struct rdma_cm_id *id = cm_listen_at(own_address(0), 64);

	adopt_context(id);
	return id;
}

void cm_resolve_to(struct rdma_cm_id *id, union address destination)
{
	OK(rdma_resolve_addr(id, NULL, &destination.any, PATIENCE_MS));
	expect_cm_(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_resolve_route(id, PATIENCE_MS));
	expect_cm_(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static void resolve_own(struct rdma_cm_id *id, uint16_t port)
{
	union address source = own_address(0);

	OK(rdma_bind_addr(id, &source.any));
	cm_resolve_to(id, own_address(port));
}

void cm_resolve(struct rdma_cm_id *id, uint16_t port)
{
	resolve_own(id, port);
	adopt_context(id);
}

struct cm_event next_cm_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;
	struct cm_event copy = {};

	if (!is_readable(channel->fd, PATIENCE_MS))
		FAIL("no connection event came");
	OK(rdma_get_cm_event(channel, &event));
	copy.event = *event;
	if (event->param.conn.private_data)
		memcpy(copy.data, event->param.conn.private_data, event->param.conn.private_data_len);
	OK(rdma_ack_cm_event(event));
	return copy;
}

struct cm_event expect_cm_(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct cm_event got = next_cm_event(id->channel);

	if (got.event.event != type)
		FAIL("expected %s, got %s with status %d", rdma_event_str(type), rdma_event_str(got.event.event),
		     got.event.status);
	return got;
}

struct end *cm_end_(struct rdma_cm_id *id, struct end_options options)
{
	struct ibv_qp_init_attr_ex init = end_attributes(options);
	struct end *end;

	OK(rdma_create_qp_ex(id, &init));
	end = wrap_qp(id->qp, &init, options.bytes);
	end->id = id;
	return end;
}

struct rdma_conn_param cm_parameters(const void *data, uint8_t length)
{
	return (struct rdma_conn_param){
		.private_data = data,
		.private_data_len = length,
		.responder_resources = 8,
		.initiator_depth = 8,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
}

struct cm_event cm_next_request(struct rdma_cm_id *listener)
{
	struct cm_event got = expect_cm_(listener, RDMA_CM_EVENT_CONNECT_REQUEST);

	OK(rdma_migrate_id(got.event.id, MUST(rdma_create_event_channel())));
	return got;
}

static struct rdma_conn_param *for_end(struct rdma_cm_id *id, struct end *end, struct rdma_conn_param *parameters)
{
	bring_to_(end->qp, IBV_QPS_INIT, path_to(0));
	end->id = id;
	parameters->qp_num = end->qp->qp_num;
	parameters->srq = !!end->qp->srq;
	return parameters;
}

int cm_try_connect(struct rdma_cm_id *id, struct end *end, struct rdma_conn_param parameters)
{
	return rdma_connect(id, for_end(id, end, &parameters));
}

int cm_try_accept(struct rdma_cm_id *id, struct end *end, struct rdma_conn_param parameters)
{
	return rdma_accept(id, for_end(id, end, &parameters));
}

struct end *cm_join(struct end *a, struct end *b)
{
	struct rdma_conn_param deepest = { .responder_resources = RDMA_MAX_RESP_RES, .initiator_depth = RDMA_MAX_INIT_DEPTH };
	struct rdma_cm_id *listener = cm_listen_at(own_address(0), 1), *client = cm_new_id();

	resolve_own(client, rdma_get_src_port(listener));
	OK(cm_try_connect(client, a, deepest));
	OK(cm_try_accept(cm_next_request(listener).event.id, b, deepest));
	expect_cm_(a->id, RDMA_CM_EVENT_ESTABLISHED);
	CHECK_EQ(expect_cm_(b->id, RDMA_CM_EVENT_ESTABLISHED).event.status, 0);
	cm_destroy(listener);
	return a;
}
