// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The traffic on one QP. What a step does, its length and its bytes follow from the sender's seed
 * and the step's number. So the receiver can tell a message that is wrong, missing or repeated.
 */
#include <endian.h>

#include "soak.h"

/* Each write is read back, which is what checks it. */
enum kind { SEND, INLINE_SEND, WRITE, WRITE_WITH_IMMEDIATE };

struct step {
	enum kind kind;
	uint32_t length, seed;
};

static struct step step_of(const struct card *sender, uint32_t number)
{
	uint64_t mixed = ((uint64_t)sender->seed << 32 | number) * 0x9e3779b97f4a7c15;
	enum kind kind;

	mixed = (mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9;
	kind = mixed >> 62;
	return (struct step){ kind, 1 + (mixed >> 32) % (kind == INLINE_SEND ? MAX_INLINE : LONGEST), mixed >> 8 };
}

static uint64_t id_of(const struct stream *stream, bool receive, uint32_t number)
{
	return (uint64_t)stream->index << 33 | (uint64_t)receive << 32 | number;
}

void post_receives(struct stream *stream)
{
	while (stream->receive.posted - stream->receive.retired < DEPTH) {
		uint32_t number = stream->receive.posted++;
		struct ibv_sge sge = { (uintptr_t)stream->buffers->receives[number % DEPTH], LONGEST, stream->lkey };
		struct ibv_recv_wr *bad, wr = { .wr_id = id_of(stream, true, number), .sg_list = &sge, .num_sge = 1 };

		stream->tally->posted++;
		OK(ibv_post_recv(stream->qp, &wr, &bad));
	}
}

static void post_request(struct stream *stream, struct step step, enum ibv_wr_opcode opcode, unsigned int flags)
{
	uint32_t number = stream->send.posted++;
	uint8_t *bytes = stream->buffers->sends[number % DEPTH];
	struct ibv_sge sge = { (uintptr_t)bytes, step.length, stream->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = id_of(stream, false, number),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = flags,
		.imm_data = htobe32(step.seed),
		.wr.rdma = { stream->other.window, stream->other.rkey },
	};

	if (opcode == IBV_WR_RDMA_READ)
		memset(bytes, 0, step.length);
	else
		fill(bytes, step.length, step.seed);
	stream->sent[number % DEPTH] = (struct sent){ opcode, flags & IBV_SEND_SIGNALED, step.length, step.seed };
	stream->tally->posted++;
	OK(ibv_post_send(stream->qp, &wr, &bad));
}

void take_steps(struct stream *stream, int count)
{
	if (stream->send.posted == stream->send.retired)
		stream->progress_ms = now_ms();
	for (; count; count--, stream->step++) {
		struct step step = step_of(&stream->own, stream->step);
		bool writes = step.kind >= WRITE;

		if (stream->send.posted - stream->send.retired + writes >= DEPTH)
			return;
		if (writes) {
			/* Without the fence, this could pass the read of the write before. */
			post_request(stream, step, step.kind == WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM,
				     IBV_SEND_FENCE);
			post_request(stream, step, IBV_WR_RDMA_READ, IBV_SEND_SIGNALED);
		} else {
			post_request(stream, step, IBV_WR_SEND, IBV_SEND_SIGNALED | (step.kind == SEND ? 0 : IBV_SEND_INLINE));
		}
	}
}

static void check_bytes(struct stream *stream, const uint8_t *bytes, uint32_t length, uint32_t seed)
{
	CHECK(is_filled(bytes, length, seed));
	stream->tally->checked_bytes += length;
}

static void retire_request(struct stream *stream, const struct ibv_wc *wc)
{
	uint32_t number = wc->wr_id;
	struct sent *sent = &stream->sent[number % DEPTH];

	/* An entry also stands for the unsignalled requests before it, which have succeeded. */
	for (; stream->send.retired != number; stream->send.retired++) {
		CHECK(!stream->sent[stream->send.retired % DEPTH].signalled);
		stream->tally->completed++;
	}
	stream->send.retired++;
	stream->progress_ms = now_ms();
	if (wc->status)
		return;
	CHECK(sent->signalled);
	CHECK_EQ(wc->opcode, sent->opcode == IBV_WR_SEND ? IBV_WC_SEND : IBV_WC_RDMA_READ);
	if (sent->opcode == IBV_WR_RDMA_READ)
		check_bytes(stream, stream->buffers->sends[number % DEPTH], sent->length, sent->seed);
}

/* A plain write takes no receive. */
static struct step awaited_step(struct stream *stream)
{
	while (step_of(&stream->other, stream->awaited).kind == WRITE)
		stream->awaited++;
	return step_of(&stream->other, stream->awaited);
}

bool has_received(struct stream *stream, uint32_t steps)
{
	awaited_step(stream);
	return stream->awaited >= steps;
}

static void retire_receive(struct stream *stream, const struct ibv_wc *wc)
{
	uint32_t number = wc->wr_id;
	struct step step = awaited_step(stream);

	CHECK_EQ(number, stream->receive.retired++);
	if (wc->status)
		return;
	stream->awaited++;
	CHECK_EQ(wc->byte_len, step.length);
	if (step.kind == WRITE_WITH_IMMEDIATE) {
		CHECK_EQ(wc->opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		CHECK_EQ(be32toh(wc->imm_data), step.seed);
	} else {
		CHECK_EQ(wc->opcode, IBV_WC_RECV);
		check_bytes(stream, stream->buffers->receives[number % DEPTH], step.length, step.seed);
	}
	post_receives(stream);
}

void retire(struct stream *streams, const struct ibv_wc *wc)
{
	struct stream *stream = &streams[wc->wr_id >> 33];
	bool receive = wc->wr_id >> 32 & 1;
	struct queue *queue = receive ? &stream->receive : &stream->send;

	CHECK_THAT(wc->wr_id >> 33, <, QPS_PER_WORKER);
	CHECK_EQ(wc->qp_num, stream->qp->qp_num);
	/* It is outstanding: neither made up nor seen before. */
	CHECK_THAT((uint32_t)wc->wr_id, >=, queue->retired);
	CHECK_THAT((uint32_t)wc->wr_id, <, queue->posted);

	if (wc->status == IBV_WC_SUCCESS) {
		stream->tally->completed++;
	} else {
		/* The kernel destroys the QPs of a killed peer before its keys, so all that shows is silence. */
		if (wc->status != IBV_WC_WR_FLUSH_ERR && wc->status != IBV_WC_RETRY_EXC_ERR)
			FAIL("QP %#x: %s", wc->qp_num, ibv_wc_status_str(wc->status));
		stream->tally->flushed++;
		stream->failed = true;
	}
	(receive ? retire_receive : retire_request)(stream, wc);
}
