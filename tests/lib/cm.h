/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Connections through librdmacm: to this port's own IPv4 address, unless another is given. */
#ifndef CM_H
#define CM_H

#include <rdma/rdma_cma.h>

#include "pair.h"

/* An event that has been acknowledged, with a copy of its private data. */
struct cm_event {
	struct rdma_cm_event event;
	uint8_t data[256];
};

/* Makes `dev` use librdmacm's context, as QPs of a connection must. */
void adopt_context(struct rdma_cm_id *id);

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* An IPv4 or IPv6 address. Here and below, a port is in network byte order. */
union address parse_address(const char *text, uint16_t port);

/* Listens on a free port. Each id that these make has an event channel of its own. */
struct rdma_cm_id *cm_listen(void);
struct rdma_cm_id *cm_new_id(void);
struct rdma_cm_id *cm_listen_at(union address address, int backlog);
/* Resolves address and route. */
void cm_resolve(struct rdma_cm_id *id, uint16_t port);
void cm_resolve_to(struct rdma_cm_id *id, union address destination);
/* Destroys an id that has a channel of its own, and the channel. */
void cm_destroy(struct rdma_cm_id *id);

struct cm_event next_cm_event(struct rdma_event_channel *channel);
struct cm_event expect_cm_(struct rdma_cm_id *id, enum rdma_cm_event_type type);
#define expect_cm(...) TRACED(expect_cm_(__VA_ARGS__))

/* Gives the id a QP. The options are those of new_end(). */
struct end *cm_end_(struct rdma_cm_id *id, struct end_options options);
#define cm_end(id, ...) TRACED(cm_end_(id, (struct end_options){ __VA_ARGS__ }))

struct rdma_conn_param cm_parameters(const void *data, uint8_t length);

/* Takes the next connection request, and gives its id a channel of its own. */
struct cm_event cm_next_request(struct rdma_cm_id *listener);
/* These name the end's QP by its number, so that it can be of any context. They return what librdmacm does. */
int cm_try_connect(struct rdma_cm_id *id, struct end *end, struct rdma_conn_param parameters);
int cm_try_accept(struct rdma_cm_id *id, struct end *end, struct rdma_conn_param parameters);
/* What join() does on iWARP. The reads may be as deep as the device allows. */
struct end *cm_join(struct end *a, struct end *b);

#endif
