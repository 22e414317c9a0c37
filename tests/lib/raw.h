/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A client of the kernel's write() interface that uses no provider. It declares the driver's
 * messages itself, in the sizes of 2016.
 */
#ifndef RAW_H
#define RAW_H

#include <rdma/ib_user_verbs.h>

#include "connect.h"

#define PACKED __attribute__((packed))
/* What a response holds where the kernel has not written. */
#define UNWRITTEN 0xa5

struct context_response {
	uint64_t db_pa;
	uint32_t db_size, max_send_wr, max_recv_wr, max_srq_wr;
	uint32_t sges_per_send_wr, sges_per_recv_wr, sges_per_srq_wr, max_cqes;
};

struct ring {
	uint64_t address, length;
};

struct cq_response {
	uint32_t db_offset;
	uint16_t icid, hole;
};

struct qp_request {
	uint32_t handle_hi, handle_lo;
	struct ring sq, rq;
};

struct qp_response {
	uint32_t qp_id, atomic_supported, sq_db_offset;
	uint16_t sq_icid, sq_hole;
	uint32_t rq_db_offset;
	uint16_t rq_icid, rq_hole;
	uint32_t rq_db2_offset;
};

_Static_assert(sizeof(struct context_response) == 40, "2016 size");
_Static_assert(sizeof(struct cq_response) == 8, "2016 size");
_Static_assert(sizeof(struct qp_request) == 40, "2016 size");
_Static_assert(sizeof(struct qp_response) == 28, "2016 size");

/* The adapter's formats, little-endian: an RDMA write with one SGE, and its completion. */
struct PACKED write_wqe {
	uint32_t immediate, length, xrc_srq;
	uint8_t type, flags, elements, previous_elements;
	uint64_t remote_address;
	uint32_t rkey, unused;
	uint32_t sge_length;
	uint64_t sge_address;
	uint32_t lkey;
};
enum { WQE_WRITE = 3, WQE_SIGNALLED = 1 };

struct requester_cqe {
	uint16_t completed, unused[3];
	uint64_t qp_handle;
	uint8_t unused_too[14], flags, status;
};
enum { CQE_FIRST_LAP = 1 };

/* A response is the core's part and then the driver's. */
#define REPLY(core_type, driver_type) struct PACKED { core_type core; driver_type driver; }
typedef REPLY(struct ib_uverbs_get_context_resp, struct context_response) context_reply;
typedef REPLY(struct ib_uverbs_create_cq_resp, struct cq_response) cq_reply;
typedef REPLY(struct ib_uverbs_create_qp_resp, struct qp_response) qp_reply;

extern struct raw {
	int fd;
	/* Set by raw_start(). */
	context_reply context;
	uint32_t pd;
	/* If not 0, raw_start() asks for a context with these flags, as today's providers do. */
	uint32_t context_flags;
	/* If not 0, only this much of the next response can be written. */
	size_t writable_bytes;
} raw;

struct bytes {
	void *start;
	size_t length;
};
#define BYTES(object) ((struct bytes){ &(object), sizeof(object) })
#define NO_BYTES ((struct bytes){})

/* Returns 0 or errno. Fails the test if the kernel writes past the end of `reply`. */
int raw_command(uint32_t command, struct bytes core, struct bytes driver, struct bytes reply);

void raw_open(void);
/* Opens the device, and makes a context and a PD. */
void raw_start(void);

struct ring new_ring(size_t length);
int raw_create_cq(uint32_t entries, struct ring ring, cq_reply *reply);
int raw_create_qp(uint32_t cq, uint32_t depth, struct qp_request request, qp_reply *reply);
void raw_register(void *memory, size_t length, struct ib_uverbs_reg_mr_resp *reply);
/* Brings the QP to RTS, with itself as its peer. */
void raw_connect(const qp_reply *qp);

#endif
