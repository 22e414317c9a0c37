// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "cm.h"

static struct sockaddr_in own_address(uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = port };

	memcpy(&address.sin_addr, dev.gid.gid.raw + 12, sizeof(address.sin_addr));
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

struct rdma_cm_id *cm_listen(void)
{
	struct sockaddr_in address = own_address(0);
	struct rdma_cm_id *id = cm_new_id();

	OK(rdma_bind_addr(id, (struct sockaddr *)&address));
	OK(rdma_listen(id, 64));
	adopt_context(id);
	return id;
}

void cm_resolve(struct rdma_cm_id *id, uint16_t port)
{
	struct sockaddr_in source = own_address(0), destination = own_address(port);

	OK(rdma_resolve_addr(id, (struct sockaddr *)&source, (struct sockaddr *)&destination, PATIENCE_MS));
	expect_cm_(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_resolve_route(id, PATIENCE_MS));
	expect_cm_(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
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

	OK(rdma_create_qp_ex(id, &init));
	return wrap_qp(id->qp, &init, options.bytes);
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
