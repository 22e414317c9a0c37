// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <sys/mman.h>

#include "protocol.h"

/* The end's buffer holds the two messages, and the chunks of those requests that register nothing. */
struct memory {
	struct message request, reply;
	uint8_t chunks[2][MAX_BODY];
};

static struct end *end;
static struct ibv_comp_channel *channel;

static struct ibv_wc await_completion(void)
{
	struct ibv_cq *cq = end->recv_cq;
	struct ibv_wc wc;
	void *context;

	for (;;) {
		OK(ibv_req_notify_cq(cq, 0));
		if (ibv_poll_cq(cq, 1, &wc))
			break;
		CHECK(is_readable(channel->fd, PATIENCE_MS));
		OK(ibv_get_cq_event(channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
	}
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	return wc;
}

static void list_segments(struct header *header, uint8_t *out, uint8_t *in, uint32_t rkey)
{
	for (uint32_t i = 0; i < header->segments; i++) {
		uint32_t length = 1 + random() % MAX_SEGMENT_SIZE;

		header->read[i] = (struct segment){ (uintptr_t)out + header->length, length, rkey };
		header->write[i] = (struct segment){ (uintptr_t)in + header->length, length, rkey };
		header->length += length;
	}
}

static void call(uint32_t sequence)
{
	struct memory *memory = (void *)end->bytes;
	struct header *header = &memory->request.header;
	uint8_t *out = memory->request.body, *in = memory->reply.body;
	struct ibv_mr *own_mr = NULL;
	uint32_t size = sizeof(*header);

	*header = (struct header){ sequence, .segments = sequence % 3 ? 1 + random() % MAX_SEGMENTS : 0 };
	if (header->segments) {
		if (sequence % 3 == 2)
			own_mr = new_mr(2 * MAX_BODY, ALL_ACCESS);
		out = own_mr ? own_mr->addr : memory->chunks[0];
		in = out + MAX_BODY;
		list_segments(header, out, in, (own_mr ?: end->mr)->rkey);
	} else {
		header->length = random() % (sizeof(memory->request.body) + 1);
		size += header->length;
	}
	fill(out, header->length, random());
	header->checksum = checksum(out, header->length);

	post_receive(end, 0, offsetof(struct memory, reply), MESSAGE_SIZE);
	post(end, .opcode = IBV_WR_SEND, .length = size);
	await_completion();
	await_completion();

	CHECK_EQ(memory->reply.header.sequence, sequence);
	CHECK_EQ(memory->reply.header.checksum, checksum(in, header->length));
	for (uint32_t i = 0; i < header->length; i++)
		CHECK_EQ(in[i] ^ out[i], 0xff);
	if (own_mr) {
		OK(ibv_dereg_mr(own_mr));
		OK(munmap(out, 2 * MAX_BODY));
	}
}

void run_client(uint16_t port, unsigned int seed, _Atomic unsigned int *done, const _Atomic bool *stop)
{
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct rdma_cm_id *id = cm_new_id();
	struct ibv_cq *cq;

	srandom(seed);
	cm_resolve(id, port);
	channel = MUST(ibv_create_comp_channel(dev.context));
	cq = MUST(ibv_create_cq(dev.context, 16, NULL, channel, seed % dev.context->num_comp_vectors));
	end = cm_end(id, .depth = 4, .send_cq = cq, .recv_cq = cq, .bytes = sizeof(struct memory));
	OK(rdma_connect(id, &parameters));
	expect_cm(id, RDMA_CM_EVENT_ESTABLISHED);

	for (; !*stop; ++*done)
		call(*done);
	OK(rdma_disconnect(id));
	expect_cm(id, RDMA_CM_EVENT_DISCONNECTED);
}
