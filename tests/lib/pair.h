/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* RC QPs that are looped back on one port, and the work that tests post on them. */
#ifndef PAIR_H
#define PAIR_H

#include "connect.h"

#define MAX_SGES 4
#define MAX_INLINE (dev.iwarp ? 128U : 256U)

/* One end of a connection: a QP, and a buffer with every access right. */
struct end {
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_mr *mr;
	uint8_t *bytes;
	struct end *peer;
	/* The connection manager's, if that connects the QP. */
	struct rdma_cm_id *id;
};

/* What is left 0 gets a default: depth 64, one SGE, 64 KiB, and one new CQ that cannot overrun. */
struct end_options {
	uint32_t depth, sges, max_inline;
	size_t bytes;
	bool signal_all;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_pd *pd;
	/* If not 0, the QP is made for the ibv_wr_*() calls. */
	uint64_t send_ops;
};

/* A work request. The default is a signalled RDMA write of no bytes. */
struct work {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	uint32_t length;
	/* Offsets into the two ends' buffers. */
	size_t local, remote;
	unsigned int flags;
	bool unsignalled;
	uint32_t immediate;
};

/* A work request that a test can change or chain before it posts it. */
struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge[MAX_SGES + 1];
};

struct ibv_cq *new_cq(int entries);
struct ibv_cq_ex *try_cq_ex(int entries, uint64_t wc_flags, uint32_t flags);
struct ibv_srq *new_srq(uint32_t depth, uint32_t sges);
/* Returns what ibv_open_xrcd() does. */
struct ibv_xrcd *try_xrcd(void);
/* Returns what ibv_create_qp() does. */
struct ibv_qp *try_qp(struct ibv_cq *cq, struct ibv_qp_cap cap);

/* The two halves of new_end(), for a QP that is made in another way. */
struct ibv_qp_init_attr_ex end_attributes(struct end_options options);
struct end *wrap_qp(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *init, size_t bytes);

/* An end in RESET. */
struct end *new_end_(struct end_options options);
/* Brings both ends to RTS, on iWARP through the connection manager, and returns the first. */
struct end *join_(struct end *a, struct end *b);
#define new_end(...) TRACED(new_end_((struct end_options){ __VA_ARGS__ }))
#define join(...) TRACED(join_(__VA_ARGS__))
#define new_pair(...) join(new_end(__VA_ARGS__), new_end(__VA_ARGS__))
/* Resets both ends and connects them again. On iWARP, where a QP connects once, they get new QPs. */
void reconnect(struct end *end);
/* Returns the end in a state in which its sends wait: on RoCE for a receive, and on iWARP for a connection. */
struct end *stalled(struct end *end);

struct ibv_sge sge_of(const struct end *end, size_t offset, uint32_t length);
void build_(struct request *request, const struct end *end, struct work work);
#define build(request, end, ...) build_(request, end, (struct work){ __VA_ARGS__ })
/* Makes a list of an array. */
void chain(struct request *requests, size_t count);

/* These two return what the verb does. A receive goes to the end's SRQ, if it has one. */
int try_send(struct end *end, struct request *request);
int try_receive(struct end *end, uint64_t id, size_t offset, uint32_t length);

void post_(struct end *end, struct work work);
#define post(end, ...) TRACED(post_(end, (struct work){ __VA_ARGS__ }))
#define post_receive(...) OK(try_receive(__VA_ARGS__))
/* Posts one list of signalled 8-byte writes, with the ids 0 and up. */
void post_writes(struct end *end, uint32_t count);

struct ibv_wc next_completion(struct ibv_cq *cq);
/* The next completion must have this wr_id and status. */
struct ibv_wc expect_(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
void expect_empty_(struct ibv_cq *cq);
/* The next completion must have this wr_id, and an error. */
void expect_error_(struct ibv_cq *cq, uint64_t id);
#define expect_error(...) TRACED(expect_error_(__VA_ARGS__))
#define expect_status(...) TRACED(expect_(__VA_ARGS__))
#define expect(cq, id) expect_status(cq, id, IBV_WC_SUCCESS)
#define expect_empty(cq) TRACED(expect_empty_(cq))

/*
 * The peer refuses the end's request `id`. RoCE gives it `status`. iWARP ends the connection, and a send or a
 * write may have completed by then, so this takes any status there but a read's success.
 */
void expect_refusal_(struct end *end, uint64_t id, enum ibv_wc_status status);
#define expect_refusal(...) TRACED(expect_refusal_(__VA_ARGS__))

/* Sends a message to the peer, and checks both completions and the data. */
void check_traffic_(struct end *end);
#define check_traffic(end) TRACED(check_traffic_(end))

/*
 * Sends `count` empty messages with the ids `first` and up, and waits for the last to
 * arrive. So the peer's receive CQ holds that many more entries, and has not been polled.
 */
void deliver_(struct end *end, uint64_t first, uint32_t count);
#define deliver(...) TRACED(deliver_(__VA_ARGS__))

#endif
