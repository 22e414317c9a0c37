// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Shows, for `make run`, what becomes of a CQ that gets more completions than it has room for. */
#include "pair.h"

#define ASKED 100
#define WRITES 1000

static struct end *flood(struct ibv_cq *cq)
{
	struct end *sender = join(new_end(.send_cq = cq, .depth = WRITES), new_end());

	printf("The CQ has room for %d completions. QP %#x posts %d writes, and nobody polls.\n", cq->cqe,
	       sender->qp->qp_num, WRITES);
	post_writes(sender, WRITES);
	return sender;
}

static void ordinary(void)
{
	struct end *bystander = new_pair(), *sender = flood(new_cq(ASKED));

	expect_event(IBV_EVENT_CQ_ERR, sender->send_cq);
	printf("  The program gets IBV_EVENT_CQ_ERR for the CQ,\n");
	expect_event(IBV_EVENT_QP_FATAL, sender->qp);
	CHECK_EQ(state_of(sender->qp), IBV_QPS_ERR);
	printf("  and IBV_EVENT_QP_FATAL for the QP, which is now in the error state.\n");
	check_traffic(bystander);
	printf("  QP %#x, on another CQ, still moves data.\n", bystander->qp->qp_num);
}

static void ignored(void)
{
	struct ibv_cq_ex *cq = MUST(try_cq_ex(ASKED, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN));
	struct end *sender = flood(ibv_cq_ex_to_cq(cq));

	expect_no_event();
	CHECK_EQ(state_of(sender->qp), IBV_QPS_RTS);
	printf("  There is no event, and the QP is still ready to send.\n");
	for (int id = 0; id < WRITES; id++)
		expect(sender->send_cq, id);
	printf("  Polling afterwards finds all %d completions, in order.\n", WRITES);
}

int main(int argc, char **argv)
{
	open_device();
	if (argc > 1 && !strcmp(argv[1], "ignored"))
		ignored();
	else
		ordinary();
}
