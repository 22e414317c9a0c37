/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Connections through librdmacm, to this port's own IPv4 address. */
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

/* Listens on a free port. Each id that these make has an event channel of its own. */
struct rdma_cm_id *cm_listen(void);
struct rdma_cm_id *cm_new_id(void);
/* Resolves address and route. The port is in network byte order. */
void cm_resolve(struct rdma_cm_id *id, uint16_t port);

struct cm_event next_cm_event(struct rdma_event_channel *channel);
struct cm_event expect_cm_(struct rdma_cm_id *id, enum rdma_cm_event_type type);
#define expect_cm(...) TRACED(expect_cm_(__VA_ARGS__))

/* Gives the id a QP. The options are those of new_end(). */
struct end *cm_end_(struct rdma_cm_id *id, struct end_options options);
#define cm_end(id, ...) TRACED(cm_end_(id, (struct end_options){ __VA_ARGS__ }))

struct rdma_conn_param cm_parameters(const void *data, uint8_t length);

#endif
