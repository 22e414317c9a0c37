// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of many.sh. So many connections open, then each carries a write, a read of that, and a send each way, and
 * then they close, from either side. The server listens on port 7175.
 *
 * usage: crowd COUNT [ADDRESS_OF_THE_SERVER]
 */
#include "cm.h"

#define SERVICE htons(7175)
/* How many connections take a step at once. */
#define WINDOW 50
#define LENGTH 3000
/* Places in an end's buffer. The server's answer is the message that it got. */
enum { MESSAGE = 0, WRITTEN = PAGE, READ_BACK = 2 * PAGE, ANSWER = 3 * PAGE, BUFFER = 4 * PAGE };

/* The private data of a request, and of its reply. */
struct card {
	uint32_t index, key;
	uint64_t address;
};

static uint32_t count;
static struct end **ends;
static struct card *cards;
static struct ibv_cq *cq;

static struct rdma_conn_param introduce(uint32_t index, size_t receive_at)
{
	struct end *end = ends[index] = new_end(.depth = 4, .bytes = BUFFER, .send_cq = cq, .recv_cq = cq);

	bring_to(end->qp, IBV_QPS_INIT, path_to(0));
	post_receive(end, index, receive_at, LENGTH);
	cards[index] = (struct card){ index, end->mr->rkey, (uintptr_t)end->bytes };
	return cm_parameters(&cards[index], sizeof(struct card));
}

static struct card card_in(struct cm_event got)
{
	struct card card;

	CHECK_EQ(got.event.param.conn.private_data_len, sizeof(card));
	memcpy(&card, got.data, sizeof(card));
	CHECK_THAT(card.index, <, count);
	return card;
}

/* Only receives are signalled. */
static uint32_t next_receiver(void)
{
	struct ibv_wc wc = next_completion(cq);

	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.byte_len, LENGTH);
	return wc.wr_id;
}

static void close_all(uint32_t first)
{
	for (uint32_t i = first; i < count; i += 2)
		OK(rdma_disconnect(ends[i]->id));
	for (uint32_t i = 0; i < count; i++) {
		expect_cm(ends[i]->id, RDMA_CM_EVENT_DISCONNECTED);
		OK(ibv_destroy_qp(ends[i]->qp));
		cm_destroy(ends[i]->id);
	}
}

static void serve(void)
{
	struct rdma_cm_id *listener = cm_listen_at(parse_address("0.0.0.0", SERVICE), 2 * WINDOW);

	for (uint32_t i = 0; i < count; i++) {
		struct cm_event request = cm_next_request(listener);
		uint32_t index = card_in(request).index;
		struct rdma_conn_param parameters;

		CHECK(!ends[index]);
		parameters = introduce(index, MESSAGE);
		OK(cm_try_accept(request.event.id, ends[index], parameters));
	}
	for (uint32_t i = 0; i < count; i++)
		CHECK_EQ(expect_cm(ends[i]->id, RDMA_CM_EVENT_ESTABLISHED).event.status, 0);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t index = next_receiver();

		CHECK(is_filled(ends[index]->bytes + MESSAGE, LENGTH, index));
		CHECK(is_filled(ends[index]->bytes + WRITTEN, LENGTH, ~index));
		post(ends[index], .opcode = IBV_WR_SEND, .length = LENGTH, .unsignalled = true);
	}
	/* The client begins, once it has all answers. */
	CHECK(is_readable(ends[0]->id->channel->fd, PATIENCE_MS));
	close_all(1);
}

static void send_work(uint32_t index)
{
	struct end *end = ends[index];
	struct request list[3];

	fill(end->bytes + MESSAGE, LENGTH, index);
	fill(end->bytes + WRITTEN, LENGTH, ~index);
	build(&list[0], end, .length = LENGTH, .local = WRITTEN, .unsignalled = true);
	build(&list[1], end, .opcode = IBV_WR_RDMA_READ, .length = LENGTH, .local = READ_BACK, .unsignalled = true);
	build(&list[2], end, .opcode = IBV_WR_SEND, .length = LENGTH, .flags = IBV_SEND_FENCE, .unsignalled = true);
	for (int i = 0; i < 2; i++) {
		list[i].wr.wr.rdma.remote_addr = cards[index].address + WRITTEN;
		list[i].wr.wr.rdma.rkey = cards[index].key;
	}
	chain(list, 3);
	OK(try_send(end, list));
}

static void call(const char *server)
{
	for (uint32_t i = 0; i < count + WINDOW; i++) {
		if (i < count) {
			struct rdma_conn_param parameters = introduce(i, ANSWER);
			struct rdma_cm_id *id = cm_new_id();

			cm_resolve_to(id, parse_address(server, SERVICE));
			OK(cm_try_connect(id, ends[i], parameters));
		}
		if (i >= WINDOW)
			cards[i - WINDOW] = card_in(expect_cm(ends[i - WINDOW]->id, RDMA_CM_EVENT_ESTABLISHED));
	}
	for (uint32_t i = 0; i < count + WINDOW; i++) {
		if (i < count)
			send_work(i);
		if (i >= WINDOW) {
			uint32_t index = next_receiver();

			CHECK(is_filled(ends[index]->bytes + ANSWER, LENGTH, index));
			CHECK(is_filled(ends[index]->bytes + READ_BACK, LENGTH, ~index));
		}
	}
	close_all(0);
}

int main(int argc, char **argv)
{
	if (argc < 2 || !(count = atoi(argv[1])))
		FAIL("usage: crowd COUNT [ADDRESS_OF_THE_SERVER]");
	open_device();
	ends = MUST(calloc(count, sizeof(*ends)));
	cards = MUST(calloc(count, sizeof(*cards)));
	/* A close may flush the unsignalled requests too. */
	cq = new_cq(8 * count);
	if (argc > 2)
		call(argv[2]);
	else
		serve();
	printf("# %u connections\n", count);
}
