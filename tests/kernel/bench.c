// SPDX-License-Identifier: GPL-2.0
/* What a kernel client's verbs cost, by the method of tests/lib/meter.h. */

#include <linux/timex.h>
#include <linux/ctype.h>
#include <linux/module.h>
#include <linux/sort.h>

#include "kverbs.h"

#define SAMPLES 9
#define DEPTH 256
#define SIZE 64
#define MAX_LIST 16
#define MAX_SGES 2
#define PREFIX "Kernel client: "

/* An SRQ holds the receives of all samples. */
static_assert(SAMPLES * MAX_LIST <= DEPTH);

enum verb { SEND, RECEIVE, SRQ_RECEIVE, POLL_SQ, POLL_RQ, ARM };

/*
 * A row's list has a letter for each request, a capital one if it is signalled: Send, Write, Read,
 * reGister, Invalidate, and send with inValidate. Costs are per request.
 */
static const struct row {
	const char *title;
	enum verb verb;
	const char *list;
	int sges;
	/* Whether the receiving QP has an SRQ. */
	bool srq;
} rows[] = {
	{ "post a send", SEND, "S", 1 },
	{ "post a send with 2 SGEs", SEND, "S", 2 },
	{ "post a read", SEND, "R", 1 },
	{ "post a list of writes, each", SEND, "wwwwwwwwwwwwwwwW", 1 },
	{ "post a mixed list, each", SEND, "wsrswsrSwsrswsrS", 2 },
	/* An NVMe host's command, and what it posts if the target has not invalidated the key. */
	{ "register and send, each", SEND, "gS", 1 },
	{ "invalidate", SEND, "I", 1 },
	/* An NVMe target's answer to a read. */
	{ "write and send with invalidate, each", SEND, "wV", 1 },
	{ "register, send and invalidate, each", SEND, "gsI", 1 },
	{ "post a receive", RECEIVE, "S", 1 },
	{ "post a list of receives, each", RECEIVE, "sssssssssssssssS", 1 },
	{ "post an SRQ receive", SRQ_RECEIVE, "S", 1 },
	{ "post a list of SRQ receives, each", SRQ_RECEIVE, "sssssssssssssssS", 1 },
	{ "poll one completion", POLL_SQ, "S", 1 },
	{ "poll 16 completions, each", POLL_SQ, "SSSSSSSSSSSSSSSS", 1 },
	{ "poll, 1 in 16 signalled, each", POLL_SQ, "wwwwwwwwwwwwwwwS", 1 },
	{ "poll a registration and send, each", POLL_SQ, "gS", 1 },
	{ "poll a receive with invalidate", POLL_RQ, "V", 1 },
	{ "poll 16 receives, each", POLL_RQ, "sssssssssssssssS", 1 },
	{ "poll 16 SRQ receives, each", POLL_RQ, "sssssssssssssssS", 1, true },
	{ "arm a CQ", ARM, "S", 1 },
};

/* Half a page takes the output of a case. A line is the prefix, the title and a short number. */
#define MAX_TITLE 40
static_assert(ARRAY_SIZE(rows) * (sizeof(PREFIX) + MAX_TITLE + 8) < PAGE_SIZE / 2);

/* The state of a row. The end `a` sends to `b`. */
static struct end *a, *b;
static struct ib_mr *mr;
static struct ib_srq *srq;
static struct ib_sge from[MAX_SGES], to;
static union {
	struct ib_send_wr wr;
	struct ib_rdma_wr rdma;
	struct ib_reg_wr reg;
} sends[MAX_LIST];
static struct ib_recv_wr receives[MAX_LIST];
static struct ib_wc completions[MAX_LIST];
static int signalled, received;
static unsigned int pause_us;

#define MEASURE(cost, call) ({			\
	u64 start_ = get_cycles();		\
	int result_ = (call);			\
						\
	cost = get_cycles() - start_;		\
	result_;				\
})

/* Gives the region a new key and four pages of the end's buffer. */
static int prepare_registration(struct end *end, struct ib_reg_wr *wr)
{
	struct scatterlist pages;

	sg_init_table(&pages, 1);
	sg_dma_address(&pages) = end->dma;
	sg_dma_len(&pages) = 4 * PAGE_SIZE;
	EQUAL(ib_map_mr_sg(mr, &pages, 1, NULL, PAGE_SIZE), 1);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	*wr = (struct ib_reg_wr){ .wr.opcode = IB_WR_REG_MR, .mr = mr, .key = mr->rkey, .access = ALL_ACCESS };
	return 0;
}

static int register_now(struct end *end)
{
	struct ib_reg_wr wr;

	return prepare_registration(end, &wr) ?: perform(end, &wr.wr);
}

static int prepare_request(const struct row *row, int index)
{
	struct ib_send_wr *wr = &sends[index].wr;
	char letter = tolower(row->list[index]);

	sends[index].rdma = (struct ib_rdma_wr){
		.wr = { .sg_list = from, .num_sge = row->sges },
		.remote_addr = b->dma,
		.rkey = pd->unsafe_global_rkey,
	};
	switch (letter) {
	case 's':
		wr->opcode = IB_WR_SEND;
		break;
	case 'w':
		wr->opcode = IB_WR_RDMA_WRITE;
		break;
	case 'r':
		wr->opcode = IB_WR_RDMA_READ;
		break;
	case 'g':
		OK(prepare_registration(a, &sends[index].reg));
		break;
	case 'i':
		if (!strchr(row->list, 'g'))
			OK(register_now(a));
		*wr = (struct ib_send_wr){ .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = mr->rkey };
		break;
	case 'v':
		OK(register_now(b));
		wr->opcode = IB_WR_SEND_WITH_INV;
		wr->ex.invalidate_rkey = mr->rkey;
		break;
	}
	wr->next = row->list[index + 1] ? &sends[index + 1].wr : NULL;
	if (isupper(row->list[index])) {
		wr->send_flags = IB_SEND_SIGNALED;
		signalled++;
	}
	if (letter == 's' || letter == 'v') {
		receives[received] = (struct ib_recv_wr){ .sg_list = &to, .num_sge = 1 };
		if (received)
			receives[received - 1].next = &receives[received];
		received++;
	}
	return 0;
}

static int reap(struct ib_cq *cq, int count)
{
	while (count--)
		OK(expect(cq, 0, IB_WC_SUCCESS));
	return 0;
}

/* Only polling shows that the completions are there. Returns -EAGAIN if it came too early. */
static int measure_poll(struct ib_cq *cq, int count, u64 *cost)
{
	int polled;

	CHECK(pause_us < 30 * USEC_PER_SEC);
	fsleep(pause_us);
	polled = MEASURE(*cost, ib_poll_cq(cq, count, completions));
	CHECK(polled >= 0);
	for (int i = 0; i < polled; i++)
		EQUAL(completions[i].status, IB_WC_SUCCESS);
	if (polled == count)
		return 0;
	pause_us *= 2;
	return reap(cq, count - polled) ?: -EAGAIN;
}

/* Takes the row's list all the way, and notes the cost of each verb that it measures. */
static int sample(const struct row *row, u64 costs[ARM + 1])
{
	struct ib_cq *send_cq = a->qp->send_cq, *recv_cq = b->qp->recv_cq;
	struct ib_qp *sender = a->qp, *receiver = b->qp;
	int error;

	signalled = received = 0;
	for (int index = 0; row->list[index]; index++)
		OK(prepare_request(row, index));
	if (row->verb == ARM)
		OK(MEASURE(costs[ARM], ib_req_notify_cq(send_cq, IB_CQ_NEXT_COMP)));
	/* No QP takes these, so the row can be measured on the C driver too. */
	if (row->verb == SRQ_RECEIVE)
		return MEASURE(costs[SRQ_RECEIVE], ib_post_srq_recv(srq, receives, NULL));
	if (row->srq)
		OK(ib_post_srq_recv(srq, receives, NULL));
	else if (received)
		OK(MEASURE(costs[RECEIVE], ib_post_recv(receiver, receives, NULL)));
	OK(MEASURE(costs[SEND], ib_post_send(sender, &sends[0].wr, NULL)));

	if (row->verb == POLL_SQ)
		error = reap(recv_cq, received) ?: measure_poll(send_cq, signalled, &costs[POLL_SQ]);
	else if (row->verb == POLL_RQ)
		error = reap(send_cq, signalled) ?: measure_poll(recv_cq, received, &costs[POLL_RQ]);
	else
		error = reap(send_cq, signalled) ?: reap(recv_cq, received);

	if (strchr(row->list, 'g') && !strchr(row->list, 'I'))
		OK(perform(a, &(struct ib_send_wr){ .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = mr->rkey }));
	return error;
}

static int compare(const void *left, const void *right)
{
	return cmp_int(*(const u64 *)left, *(const u64 *)right);
}

static int print_row(const struct row *row)
{
	struct ib_qp_init_attr deep = { .cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH } };
	struct ib_qp_init_attr sender = deep, receiver = deep;
	size_t length = strlen(row->list);
	u64 samples[SAMPLES], costs[ARM + 1];

	CHECK(strlen(row->title) <= MAX_TITLE && length <= MAX_LIST && row->sges <= MAX_SGES);
	sender.cap.max_send_sge = row->sges;
	if (row->srq || row->verb == SRQ_RECEIVE)
		srq = MUST(new_srq(DEPTH));
	receiver.srq = row->srq ? srq : NULL;
	mr = MUST(new_mr(4));
	a = MUST(new_pair(sender, receiver));
	b = a->peer;
	for (int i = 0; i < MAX_SGES; i++)
		from[i] = sge_of(a, i * SIZE, SIZE);
	to = sge_of(b, 0, MAX_SGES * SIZE);
	pause_us = 500;

	for (int i = 0; i < SAMPLES; i++) {
		int error;

		do
			error = sample(row, costs);
		while (error == -EAGAIN);
		OK(error);
		samples[i] = costs[row->verb];
	}
	sort(samples, SAMPLES, sizeof(u64), compare, NULL);
	say(PREFIX "%s\t%llu", row->title, DIV_ROUND_CLOSEST_ULL(samples[SAMPLES / 2], length));
	return 0;
}

static int bench(void)
{
	/* The C driver cannot take a kernel QP that has an SRQ to RTR. */
	bool has_srqs = strcmp(module_name(device->ops.owner), "qedr");

	for (int i = 0; i < ARRAY_SIZE(rows); i++)
		if (has_srqs || !rows[i].srq)
			OK(print_row(&rows[i]));
	return 0;
}

const struct test_case bench_cases[] = { CASE(bench), {} };
