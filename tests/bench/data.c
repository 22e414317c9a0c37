// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The cost of posting and polling: RC, RoCE v2, looped back, depth 256, one 64-byte SGE, signalled.
 * With the argument "growth", the same with 4,096 QPs that take turns on one CQ.
 */
#include "meter.h"
#include "pair.h"

#define DEPTH 256
#define LIST 32
#define SIZE 64
#define MANY_QPS 4096

/* The end that the next sample uses, and those that it is taken from. */
static struct end *end, *ends[MANY_QPS];
static size_t end_count;
static struct ibv_cq_ex *cq_ex;
static struct ibv_send_wr *bad;
static struct request list[LIST];

static void prepare(size_t count, unsigned int flags)
{
	static size_t turn;

	end = ends[(turn += 1021) % end_count];
	for (size_t id = 0; id < count; id++)
		build(&list[id], end, .id = id, .length = SIZE, .flags = flags);
	chain(list, count);
}

static void reap(size_t count)
{
	for (size_t id = 0; id < count; id++)
		expect(end->send_cq, id);
}

static void post_list(size_t count, unsigned int flags)
{
	int error;

	prepare(count, flags);
	MEASURE(error = ibv_post_send(end->qp, &list[0].wr, &bad));
	OK(error);
	reap(count);
}

static void post_with_builders(size_t count, unsigned int flags)
{
	struct ibv_qp_ex *qp;
	struct ibv_sge sge;
	uint64_t address;
	uint32_t rkey;
	int error;

	prepare(1, 0);
	qp = ibv_qp_to_qp_ex(end->qp);
	sge = list[0].sge[0];
	address = list[0].wr.wr.rdma.remote_addr;
	rkey = list[0].wr.wr.rdma.rkey;
	qp->wr_flags = IBV_SEND_SIGNALED;
	MEASURE({
		ibv_wr_start(qp);
		for (size_t id = 0; id < count; id++) {
			qp->wr_id = id;
			ibv_wr_rdma_write(qp, rkey, address);
			if (flags & IBV_SEND_INLINE)
				ibv_wr_set_inline_data(qp, (void *)sge.addr, SIZE);
			else
				ibv_wr_set_sge(qp, sge.lkey, sge.addr, SIZE);
		}
		error = ibv_wr_complete(qp);
	});
	OK(error);
	reap(count);
}

static void receive(void)
{
	struct ibv_sge sge;
	struct ibv_recv_wr *bad_receive, wr = { .sg_list = &sge, .num_sge = 1 };
	int error;

	prepare(0, 0);
	sge = sge_of(end, 0, SIZE);
	MEASURE(error = ibv_post_recv(end->qp, &wr, &bad_receive));
	OK(error);
	post(end->peer, .opcode = IBV_WR_SEND, .length = SIZE);
	expect(end->recv_cq, 0);
	expect(end->peer->send_cq, 0);
}

/* As with ibv_poll_cq(), what a program then does with the completions is not counted. */
static inline int poll_extended(int count)
{
	static struct ibv_poll_cq_attr none;
	struct ibv_cq_ex *cq = cq_ex;
	int polled = 1;

	if (ibv_start_poll(cq, &none))
		return 0;
	while (polled < count && !ibv_next_poll(cq))
		polled++;
	ibv_end_poll(cq);
	return polled;
}

/* Only polling shows that the completions are there, so a sample that came too early is repeated. */
static inline void poll_ready(int count, bool extended)
{
	struct ibv_wc wc[LIST];

	for (int polled = -1, pause_us = 500; polled != count; pause_us *= 2) {
		CHECK(pause_us < PATIENCE_MS * 1000);
		prepare(count, 0);
		if (count)
			OK(try_send(end, list));
		usleep(pause_us);
		if (extended)
			MEASURE(polled = poll_extended(count));
		else
			MEASURE(polled = ibv_poll_cq(end->send_cq, count ?: 1, wc));
		for (int id = polled; id < count; id++)
			expect(end->send_cq, id);
	}
}

/* Flattening makes the arguments constants, as they would be in a program. */
#define SAMPLE(name, call) __attribute__((flatten)) static void name(void) { call; }
SAMPLE(write_one, post_list(1, 0))
SAMPLE(write_list, post_list(LIST, 0))
SAMPLE(write_inline, post_list(1, IBV_SEND_INLINE))
SAMPLE(poll_none, poll_ready(0, false))
SAMPLE(poll_one, poll_ready(1, false))
SAMPLE(poll_list, poll_ready(LIST, false))
SAMPLE(build_one, post_with_builders(1, 0))
SAMPLE(build_list, post_with_builders(LIST, 0))
SAMPLE(build_inline, post_with_builders(1, IBV_SEND_INLINE))
SAMPLE(extended_none, poll_ready(0, true))
SAMPLE(extended_one, poll_ready(1, true))
SAMPLE(extended_list, poll_ready(LIST, true))

#define DATA_ROW(title, sample, count) ROW(title, sample, .samples = 41, .batch = count, .step = true)

static void use_one_pair(struct end_options options)
{
	options.depth = DEPTH;
	options.max_inline = SIZE;
	ends[0] = join(new_end_(options), new_end(.depth = DEPTH));
	end_count = 1;
}

static void classic_rows(void)
{
	use_one_pair((struct end_options){});
	DATA_ROW("Write on an idle queue", write_one, 1);
	DATA_ROW("Write, list of 32, each", write_list, LIST);
	DATA_ROW("Write, 64 bytes inline", write_inline, 1);
	DATA_ROW("Receive", receive, 1);
	DATA_ROW("Poll, empty", poll_none, 1);
	DATA_ROW("Poll, one completion", poll_one, 1);
	DATA_ROW("Poll, 32 completions, each", poll_list, LIST);
}

static void thread_domain_rows(void)
{
	struct ibv_td *td = ibv_alloc_td(dev.context, &(struct ibv_td_init_attr){});
	struct ibv_parent_domain_init_attr parent = { .pd = dev.pd, .td = td };

	if (!td)
		return;
	cq_ex = MUST(try_cq_ex(2 * DEPTH, 0, IBV_CREATE_CQ_ATTR_SINGLE_THREADED));
	use_one_pair((struct end_options){
		.pd = MUST(ibv_alloc_parent_domain(dev.context, &parent)),
		.send_cq = ibv_cq_ex_to_cq(cq_ex),
		.send_ops = IBV_QP_EX_WITH_RDMA_WRITE,
	});
	DATA_ROW("ibv_wr_*: write on an idle queue", build_one, 1);
	DATA_ROW("ibv_wr_*: write, list of 32, each", build_list, LIST);
	DATA_ROW("ibv_wr_*: write, 64 bytes inline", build_inline, 1);
	DATA_ROW("Extended poll, empty", extended_none, 1);
	DATA_ROW("Extended poll, one completion", extended_one, 1);
	DATA_ROW("Extended poll, 32 completions, each", extended_list, LIST);
}

static void growth_rows(void)
{
	struct ibv_cq *cq = new_cq(4 * DEPTH);

	for (; end_count < MANY_QPS; end_count++) {
		end = new_end(.send_cq = cq, .recv_cq = cq, .depth = 2 * LIST, .max_inline = SIZE, .bytes = PAGE);
		ends[end_count] = join(end, end);
		/* The first use of a queue pays for page faults. */
		post_receive(end, 0, 0, SIZE);
		post(end, .opcode = IBV_WR_SEND, .length = SIZE);
		expect(cq, 0);
		expect(cq, 0);
	}
	DATA_ROW("4,096 QPs: write on an idle queue", write_one, 1);
	DATA_ROW("4,096 QPs: write, list of 32, each", write_list, LIST);
	DATA_ROW("4,096 QPs: receive", receive, 1);
	DATA_ROW("4,096 QPs: poll, one completion", poll_one, 1);
	DATA_ROW("4,096 QPs: poll, 32 completions, each", poll_list, LIST);
}

int main(int argc, char **argv)
{
	open_device();
	if (argc > 1 && !strcmp(argv[1], "growth")) {
		growth_rows();
	} else {
		classic_rows();
		thread_domain_rows();
	}
}
