/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A kernel client of the verbs, for tests. It knows nothing of the driver under it.
 *
 * A case returns 0, or an errno after saying what went wrong. What it made with the new_*()
 * functions is destroyed afterwards.
 */
#ifndef KVERBS_H
#define KVERBS_H

#include <rdma/ib_verbs.h>

#define BUFFER_SIZE (16 * PAGE_SIZE)
#define ALL_ACCESS (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | \
		    IB_ACCESS_REMOTE_ATOMIC)

struct test_case {
	const char *name;
	int (*run)(void);
	/* The protocol that it is for, or "any". */
	const char *protocol;
};

#define CASE(function) { #function, function, "any" }
#define ROCE_CASE(function) { #function, function, "roce" }
#define IWARP_CASE(function) { #function, function, "iwarp" }

extern const struct test_case transfer_cases[], memory_cases[], overrun_cases[], drain_cases[],
	sweep_cases[], bench_cases[];
extern const struct test_case event_cases[], datagram_cases[], attribute_cases[];

/* Adds a line to the case's output. */
__printf(1, 2) void say(const char *format, ...);

#define CHECK(condition) do {							\
	if (!(condition)) {							\
		say("%s:%d: false: %s", kbasename(__FILE__), __LINE__, #condition); \
		return -EPROTO;							\
	}									\
} while (0)

#define EQUAL(actual, expected) do {						\
	long long actual_ = (actual), expected_ = (expected);			\
										\
	if (actual_ != expected_) {						\
		say("%s:%d: %s is %lld, not %lld", kbasename(__FILE__), __LINE__, \
		    #actual, actual_, expected_);				\
		return -EPROTO;							\
	}									\
} while (0)

#define OK(call) EQUAL(call, 0)
#define MUST(call) ({ typeof(call) made_ = (call); OK(PTR_ERR_OR_ZERO(made_)); made_; })

#define AWAIT(condition) do {							\
	unsigned long deadline_ = jiffies + 30 * HZ;				\
										\
	while (!(condition) && time_before(jiffies, deadline_))			\
		usleep_range(100, 1000);					\
	CHECK(condition);							\
} while (0)

/* How often each event has come. The context of every CQ, QP and SRQ. */
struct events {
	atomic_t completions;
	atomic_t of[IB_EVENT_DEVICE_SPEED_CHANGE + 1];
};

#define EVENTS(context, type) atomic_read(&((struct events *)(context))->of[type])
#define NOTIFICATIONS(cq) atomic_read(&((struct events *)(cq)->cq_context)->completions)

struct end {
	struct ib_qp *qp;
	struct end *peer;
	u8 *bytes;
	u64 dma;
	/* What the connection manager knows of it, on iWARP. */
	struct link *link;
};

extern struct ib_device *device;
/* It has a global remote key. */
extern struct ib_pd *pd;

#define IS_IWARP rdma_protocol_iwarp(device, 1)

int open_port(const char *name, unsigned int gid_index);
void close_port(void);
/* Has undo(object) called when the case ends, or at once if that cannot be arranged. */
int defer(void (*undo)(void *), void *object);
void fill_address(struct rdma_ah_attr *address);

struct ib_cq *new_cq(struct ib_cq_init_attr attributes);
/* A CQ that the core polls, as the ib_drain_*() functions need. */
struct ib_cq *new_polled_cq(void);
struct ib_srq *new_srq(u32 depth);
struct ib_mr *new_mr(u32 pages);
/* A QP in INIT, with a buffer. What is left out of attributes gets a small default. */
struct end *new_end(struct ib_qp_init_attr attributes);
/* Two such ends, connected. */
struct end *new_pair(struct ib_qp_init_attr a, struct ib_qp_init_attr b);
void destroy_qp(struct end *end);

#define CQ(...) MUST(new_cq((struct ib_cq_init_attr){ __VA_ARGS__ }))
#define QP(...) ((struct ib_qp_init_attr){ __VA_ARGS__ })

int move_to(struct end *end, enum ib_qp_state state);
int connect_ends(struct end *a, struct end *b);
/* What connect_ends() does on iWARP, and its undoing. */
int link_ends(struct end *a, struct end *b);
void unlink_end(struct end *end);
/* An end whose sends wait: on RoCE for a receive, and on iWARP for a connection. */
struct end *new_stalled(struct ib_qp_init_attr attributes);

struct ib_sge sge_of(struct end *end, u32 offset, u32 length);
int post_receive(struct end *end, u64 id, u32 length);
/* Signalled, from the start of the end's buffer. A write or read names the start of the peer's. */
int post(struct end *end, u64 id, enum ib_wr_opcode opcode, u32 length);
int next_completion(struct ib_cq *cq, struct ib_wc *wc);
int expect(struct ib_cq *cq, u64 id, enum ib_wc_status status);
/* The peer refuses this request. On iWARP that ends the connection, and the status is any error. */
int expect_refusal(struct end *end, u64 id);
/* Returns when the end's completed requests have taken effect. On iWARP that takes a read. */
int await_arrival(struct end *end);
/* Posts a signalled request, and waits for its success. */
int perform(struct end *end, struct ib_send_wr *wr);

#endif
