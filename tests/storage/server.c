// SPDX-License-Identifier: GPL-2.0 OR MIT
/* One SRQ and two CQs serve every connection. Each CQ has a thread, as have the two kinds of event. */
#include <pthread.h>

#include "protocol.h"

#define SRQ_DEPTH 4096
/* Used receives are posted again only on the limit event, which thus comes often. */
#define SRQ_LIMIT (SRQ_DEPTH - 64)
#define RECEIVE_CQ_SIZE 524288
#define MAX_CONNECTIONS 32

/* A client makes one request at a time. The end's buffer holds it. */
struct call {
	struct message message;
	uint8_t chunk[MAX_BODY];
};

/* The wr_id of send work: the connection's index, and this flag on the last read of a request. */
#define LAST_READ (1ULL << 32)

static struct server_counts counts;
static struct end *_Atomic connections[MAX_CONNECTIONS];
static struct ibv_cq *send_cq, *recv_cq;
static struct ibv_srq *srq;
static struct ibv_mr *receives;

static pthread_mutex_t used_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t used[SRQ_DEPTH], used_count;

static void refill_srq(void)
{
	pthread_mutex_lock(&used_lock);
	while (used_count) {
		uint32_t slot = used[--used_count];
		struct ibv_sge sge = { (uintptr_t)receives->addr + slot * MESSAGE_SIZE, MESSAGE_SIZE, receives->lkey };
		struct ibv_recv_wr *bad, wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

		OK(ibv_post_srq_recv(srq, &wr, &bad));
	}
	OK(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = SRQ_LIMIT }, IBV_SRQ_LIMIT));
	pthread_mutex_unlock(&used_lock);
}

/* Builds a read or a write for each segment. */
static void build_chunk(struct request *list, size_t index, enum ibv_wr_opcode opcode)
{
	struct end *end = connections[index];
	struct header *header = (void *)end->bytes;
	struct segment *segments = opcode == IBV_WR_RDMA_READ ? header->read : header->write;
	size_t offset = offsetof(struct call, chunk);

	for (uint32_t i = 0; i < header->segments; offset += segments[i++].length) {
		build(&list[i], end, .opcode = opcode, .id = index, .length = segments[i].length, .local = offset,
		      .unsignalled = true);
		list[i].wr.wr.rdma.remote_addr = segments[i].address;
		list[i].wr.wr.rdma.rkey = segments[i].rkey;
	}
}

static void reply(size_t index)
{
	struct end *end = connections[index];
	struct call *call = (void *)end->bytes;
	struct header *header = &call->message.header;
	uint8_t *body = header->segments ? call->chunk : call->message.body;
	struct request list[MAX_SEGMENTS + 1];

	CHECK_EQ(checksum(body, header->length), header->checksum);
	for (uint32_t i = 0; i < header->length; i++)
		body[i] = ~body[i];
	header->checksum = checksum(body, header->length);

	build_chunk(list, index, IBV_WR_RDMA_WRITE);
	build(&list[header->segments], end, .opcode = IBV_WR_SEND, .id = index,
	      .length = sizeof(*header) + (header->segments ? 0 : header->length));
	chain(list, header->segments + 1);
	OK(try_send(end, list));
	counts.replies++;
}

static void on_receive(const struct ibv_wc *wc)
{
	struct request list[MAX_SEGMENTS];
	struct header *header;
	size_t index = 0;

	while (MUST((struct end *)connections[index])->qp->qp_num != wc->qp_num)
		index++;
	header = memcpy(connections[index]->bytes, receives->addr + wc->wr_id * MESSAGE_SIZE, wc->byte_len);
	pthread_mutex_lock(&used_lock);
	used[used_count++] = wc->wr_id;
	pthread_mutex_unlock(&used_lock);

	CHECK_EQ(wc->byte_len, sizeof(*header) + (header->segments ? 0 : header->length));
	if (!header->segments) {
		reply(index);
		return;
	}
	build_chunk(list, index, IBV_WR_RDMA_READ);
	list[header->segments - 1].wr.wr_id |= LAST_READ;
	list[header->segments - 1].wr.send_flags |= IBV_SEND_SIGNALED;
	chain(list, header->segments);
	OK(try_send(connections[index], list));
}

static void on_completion(struct ibv_cq *cq, const struct ibv_wc *wc)
{
	if (wc->status != IBV_WC_SUCCESS)
		counts.failed_work++;
	else if (cq == recv_cq)
		on_receive(wc);
	else if (wc->wr_id & LAST_READ)
		reply(wc->wr_id & ~LAST_READ);
}

static void *completion_thread(void *argument)
{
	struct ibv_cq *cq = argument;
	struct ibv_wc wc[16];
	void *context;
	int count;

	for (;;) {
		OK(ibv_req_notify_cq(cq, 0));
		while ((count = ibv_poll_cq(cq, ARRAY_SIZE(wc), wc)) > 0)
			for (int i = 0; i < count; i++)
				on_completion(cq, &wc[i]);
		CHECK_EQ(count, 0);
		OK(ibv_get_cq_event(cq->channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
	}
}

static void *async_thread(void *argument UNUSED)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(dev.context, &event)) {
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED) {
			counts.limit_events++;
			refill_srq();
		} else if (event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED &&
			   event.event_type != IBV_EVENT_COMM_EST) {
			FAIL("unexpected event '%s'", ibv_event_type_str(event.event_type));
		}
	}
	FAIL("cannot read events: %m");
}

static void accept_connection(struct rdma_cm_id *id)
{
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);

	CHECK(counts.connections < MAX_CONNECTIONS - 1);
	connections[counts.connections] = cm_end(id, .depth = 64, .send_cq = send_cq, .recv_cq = recv_cq,
						 .srq = srq, .bytes = sizeof(struct call));
	counts.connections++;
	OK(rdma_accept(id, &parameters));
}

static void *connection_thread(void *argument)
{
	struct rdma_event_channel *channel = argument;

	while (is_readable(channel->fd, -1)) {
		struct rdma_cm_event event = next_cm_event(channel).event;

		if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			accept_connection(event.id);
		} else if (event.event == RDMA_CM_EVENT_DISCONNECTED) {
			OK(rdma_disconnect(event.id));
			counts.disconnections++;
		} else if (event.event != RDMA_CM_EVENT_ESTABLISHED && event.event != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
			FAIL("unexpected %s", rdma_event_str(event.event));
		}
	}
	FAIL("cannot wait for events: %m");
}

static void spawn(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, body, argument));
}

static struct ibv_cq *served_cq(int entries, int vector)
{
	struct ibv_comp_channel *channel = MUST(ibv_create_comp_channel(dev.context));

	return MUST(ibv_create_cq(dev.context, entries, NULL, channel, vector % dev.context->num_comp_vectors));
}

struct server_counts *start_server(struct rdma_cm_id *listener)
{
	recv_cq = served_cq(RECEIVE_CQ_SIZE, 0);
	send_cq = served_cq(4096, 1);
	srq = new_srq(SRQ_DEPTH, 1);
	receives = new_mr(SRQ_DEPTH * MESSAGE_SIZE, IBV_ACCESS_LOCAL_WRITE);
	for (; used_count < SRQ_DEPTH; used_count++)
		used[used_count] = used_count;
	refill_srq();

	spawn(completion_thread, recv_cq);
	spawn(completion_thread, send_cq);
	spawn(async_thread, NULL);
	spawn(connection_thread, listener->channel);
	return &counts;
}
