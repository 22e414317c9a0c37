/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Reads shapes.txt, which explains the fields, and makes the requests of a shape. provider-bench's
 * shape.rs makes the same ones for the host.
 */
#ifndef SHAPE_H
#define SHAPE_H

#include "pair.h"

#define SIZE 64
#define MAX_COUNT 64
/* The guest's random mix is that of provider-bench's first lane. */
#define SEED 1

enum verb { SEND, RECEIVE, POLL_SQ, POLL_RQ, POLL_BOTH, ARM };
enum queue { RC, REMOTE, SRQ, XRC };

struct shape {
	enum verb verb;
	enum queue queue;
	unsigned int count, list, signal, sges, inline_bytes, qps;
	/* A random mix has none. */
	unsigned int opcode_count;
	enum ibv_wr_opcode opcodes[8];
	char title[64];
};

/* The requests of one post, and the receives that they consume. */
struct post {
	struct ibv_qp *sender, *receiver;
	struct ibv_send_wr *sends;
	struct ibv_recv_wr *receives;
};

/* The requests of a sample that go one way. */
struct traffic {
	struct post posts[MAX_COUNT];
	struct request sends[MAX_COUNT];
	struct ibv_recv_wr receives[MAX_COUNT];
	struct ibv_sge receive_sges[MAX_COUNT][MAX_SGES];
	unsigned int post_count, signalled, receive_count;
};

static unsigned int index_of(const char *word, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (names[i] && !strcmp(word, names[i]))
			return i;
	FAIL("shapes.txt: unknown word '%s'", word);
}

#define INDEX_OF(word, names) index_of(word, names, ARRAY_SIZE(names))

/* Returns false at the end of the file. */
static bool read_shape(FILE *file, struct shape *shape)
{
	static const char *const verbs[] = { "send", "receive", "poll-sq", "poll-rq", "poll-both", "arm" };
	static const char *const queues[] = { "rc", "remote", "srq", "xrc" };
	static const char *const opcodes[] = {
		[IBV_WR_RDMA_WRITE] = "write", [IBV_WR_RDMA_WRITE_WITH_IMM] = "write_imm",
		[IBV_WR_SEND] = "send", [IBV_WR_SEND_WITH_IMM] = "send_imm",
		[IBV_WR_RDMA_READ] = "read", [IBV_WR_SEND_WITH_INV] = "send_inv",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "fetch_add", [IBV_WR_ATOMIC_CMP_AND_SWP] = "cmp_swap",
	};
	char line[256], verb[16], queue[16], list[128];

	do {
		if (!fgets(line, sizeof(line), file))
			return false;
	} while (line[0] == '#');
	*shape = (struct shape){};
	CHECK_EQ(sscanf(line, "%15s %u %u %u %u %u %u %15s %127s %63[^\n]", verb, &shape->count, &shape->list,
			&shape->signal, &shape->sges, &shape->inline_bytes, &shape->qps, queue, list, shape->title), 10);
	CHECK(shape->count <= MAX_COUNT && shape->list <= MAX_COUNT && shape->sges <= MAX_SGES);
	CHECK(shape->signal && shape->sges && shape->qps);
	shape->verb = INDEX_OF(verb, verbs);
	shape->queue = INDEX_OF(queue, queues);
	for (char *word = strtok(list, ","); word && strcmp(word, "random"); word = strtok(NULL, ",")) {
		CHECK(shape->opcode_count < ARRAY_SIZE(shape->opcodes));
		shape->opcodes[shape->opcode_count++] = INDEX_OF(word, opcodes);
	}
	return true;
}

/* Numbers below a bound, from a linear congruential generator. */
static unsigned int below(uint64_t *seed, unsigned int bound)
{
	*seed = *seed * 0x5851f42d4c957f2d + 1;
	return (*seed >> 33) % bound;
}

static enum ibv_wr_opcode without_immediate(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND_WITH_IMM ? IBV_WR_SEND :
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WR_RDMA_WRITE : opcode;
}

/* Whether the device's protocol has all that the shape uses. */
static bool is_possible(const struct shape *shape)
{
	bool fits_iwarp = shape->queue != XRC && shape->inline_bytes <= MAX_INLINE;

	for (unsigned int i = 0; i < shape->opcode_count; i++) {
		enum ibv_wr_opcode opcode = shape->opcodes[i];

		/* A program has no key to invalidate. On iWARP the interrupts of that failure would be counted. */
		fits_iwarp &= opcode == without_immediate(opcode) && opcode != IBV_WR_ATOMIC_FETCH_AND_ADD &&
			      opcode != IBV_WR_ATOMIC_CMP_AND_SWP && opcode != IBV_WR_SEND_WITH_INV;
	}
	return fits_iwarp || !dev.iwarp;
}

static void make_request(struct request *request, const struct shape *shape, unsigned int index, uint64_t *seed,
			 const struct end *end)
{
	struct work work = { .id = index };
	unsigned int sges = shape->sges;
	bool is_inline, is_atomic;

	if (shape->opcode_count) {
		work.opcode = shape->opcodes[index % shape->opcode_count];
		is_inline = shape->inline_bytes;
		work.length = is_inline ? shape->inline_bytes / sges : SIZE;
		work.unsignalled = (index + 1) % shape->signal;
	} else {
		/* The first five are writes and sends, with and without immediates, and reads. */
		work.opcode = below(seed, 5);
		if (dev.iwarp)
			work.opcode = without_immediate(work.opcode);
		sges = 1 + below(seed, sges);
		work.length = 1 + below(seed, shape->inline_bytes / sges);
		is_inline = !below(seed, 4) && work.opcode != IBV_WR_RDMA_READ;
		work.unsignalled = below(seed, 4);
	}
	is_atomic = work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
	if (is_atomic)
		work.length = sizeof(uint64_t);
	work.unsignalled &= index + 1 < shape->count;
	work.flags = is_inline ? IBV_SEND_INLINE : 0;
	build_(request, end, work);
	request->wr.num_sge = sges;
	for (unsigned int i = 1; i < sges; i++)
		request->sge[i] = sge_of(end, i * MAX_INLINE, work.length);
	if (is_atomic)
		request->wr.wr.atomic.rkey = end->peer->mr->rkey;
}

static unsigned int post_length(const struct shape *shape, uint64_t *seed)
{
	if (shape->verb == SEND || shape->verb == RECEIVE)
		return shape->list ?: 1 + below(seed, 8);
	return shape->qps > 1 || shape->verb == POLL_BOTH ? 1 : shape->count;
}

static bool consumes_a_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_SEND_WITH_INV ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static struct ibv_recv_wr *add_receive(struct traffic *traffic, const struct end *end, unsigned int sges)
{
	unsigned int index = traffic->receive_count++;

	for (unsigned int i = 0; i < sges; i++)
		traffic->receive_sges[index][i] = sge_of(end, i * MAX_INLINE, MAX_INLINE);
	traffic->receives[index] = (struct ibv_recv_wr){ index, NULL, traffic->receive_sges[index], sges };
	return &traffic->receives[index];
}

/* From the `shape->qps` senders to their peers. On XRC, it goes to the SRQ of that number. */
static void make_traffic(struct traffic *traffic, const struct shape *shape, struct end **senders, uint32_t srqn)
{
	uint64_t seed = SEED;

	traffic->post_count = traffic->signalled = traffic->receive_count = 0;
	for (unsigned int index = 0; index < shape->count; traffic->post_count++) {
		struct end *end = senders[traffic->post_count % shape->qps];
		struct post *post = &traffic->posts[traffic->post_count];
		unsigned int first = index, length = post_length(shape, &seed);
		struct ibv_recv_wr **link = &post->receives;

		*post = (struct post){ end->qp, end->peer->qp, &traffic->sends[first].wr, NULL };
		for (; index < first + length && index < shape->count; index++) {
			struct request *request = &traffic->sends[index];

			make_request(request, shape, index, &seed, end);
			request->wr.qp_type.xrc.remote_srqn = srqn;
			traffic->signalled += !!(request->wr.send_flags & IBV_SEND_SIGNALED);
			if (consumes_a_receive(request->wr.opcode)) {
				*link = add_receive(traffic, end->peer, shape->sges);
				link = &(*link)->next;
			}
		}
		chain(&traffic->sends[first], index - first);
	}
}

#endif
