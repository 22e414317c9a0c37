// SPDX-License-Identifier: GPL-2.0
/* What a kernel client's verbs cost, by the method of tests/lib/meter.h. */

#include <asm/tsc.h>
#include <linux/sort.h>

#include "kverbs.h"

#define SAMPLES 101

enum { SEND, RECEIVE, POLL, ROWS };

static const char *const titles[ROWS] = {
	"Kernel client: post a send", "Kernel client: post a receive", "Kernel client: poll one completion",
};

static u64 costs[ROWS][SAMPLES];

#define MEASURE(cost, call) ({			\
	u64 start_ = rdtsc();			\
	int result_ = (call);			\
						\
	cost = rdtsc() - start_;		\
	result_;				\
})

static int compare(const void *a, const void *b)
{
	return cmp_int(*(const u64 *)a, *(const u64 *)b);
}

static int bench(void)
{
	struct ib_qp_init_attr deep = { .cap = { .max_send_wr = 256, .max_recv_wr = 256 } };
	struct end *a = MUST(new_pair(deep, deep)), *b = a->peer;
	struct ib_sge from = sge_of(a, 0, 64), to = sge_of(b, 0, 64);
	struct ib_send_wr send = {
		.opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED, .sg_list = &from, .num_sge = 1,
	};
	struct ib_recv_wr receive = { .sg_list = &to, .num_sge = 1 };
	struct ib_wc wc;

	for (int i = 0; i < SAMPLES; i++) {
		int count = 0;

		OK(MEASURE(costs[RECEIVE][i], ib_post_recv(b->qp, &receive, NULL)));
		OK(MEASURE(costs[SEND][i], ib_post_send(a->qp, &send, NULL)));
		OK(expect(b->qp->recv_cq, 0, IB_WC_SUCCESS));
		AWAIT(count || (count = MEASURE(costs[POLL][i], ib_poll_cq(a->qp->send_cq, 1, &wc))));
		CHECK(count == 1 && wc.status == IB_WC_SUCCESS);
	}
	for (int row = 0; row < ROWS; row++) {
		sort(costs[row], SAMPLES, sizeof(u64), compare, NULL);
		say("%s\t%llu", titles[row], costs[row][SAMPLES / 2]);
	}
	return 0;
}

const struct test_case bench_cases[] = { CASE(bench), {} };
