// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An ordinary CQ that overruns fails, with exactly the QPs that use it. The driver does this. */
#include "harness.h"

#define ASKED 100

/* The other end of a connection. On iWARP it may get a Terminate, whose event is kept apart by another context. */
static struct end *far_end(uint32_t depth)
{
	static struct device far;
	struct device near = dev;
	struct end *end;

	if (far.context)
		dev = far;
	else if (dev.iwarp)
		open_device();
	end = new_end(.depth = depth);
	far = dev;
	dev = near;
	return end;
}

static bool firmware_names_only_qps(void)
{
	return strstr(getenv("QEDR_TEST_SWITCHES") ?: "", "--cq-overflow-only-qps");
}

/* For a QP's other queue: a CQ of its own, unless that would fail with `cq`. */
static struct ibv_cq *beside(struct ibv_cq *cq)
{
	return firmware_names_only_qps() ? cq : NULL;
}

/* There is one CQ_ERR for `cq` and one QP_FATAL for each of `qps`, in any order, and no more. */
static void expect_failure(struct ibv_cq *cq, struct ibv_qp **qps, size_t count)
{
	unsigned int seen = 0;

	for (size_t events = 0; events <= count; events++) {
		struct ibv_async_event event = next_event();
		size_t index = 0;

		while (index < count && event.element.qp != qps[index])
			index++;
		CHECK_EQ(event.event_type, index < count ? IBV_EVENT_QP_FATAL : IBV_EVENT_CQ_ERR);
		CHECK(index < count || event.element.cq == cq);
		CHECK(!(seen & 1 << index));
		seen |= 1 << index;
	}
	for (size_t i = 0; i < count; i++)
		CHECK_EQ(state_of(qps[i]), IBV_QPS_ERR);
	expect_no_event();
}

/* Returns an end that has posted more signalled writes than `cq` holds. */
static struct end *overrun_by_sending(struct ibv_cq *cq)
{
	struct end *a = join(new_end(.send_cq = cq, .recv_cq = beside(cq), .depth = 4 * cq->cqe), far_end(0));

	post_writes(a, 2 * cq->cqe);
	return a;
}

TEST(cq_holds_what_it_reports)
{
	struct ibv_cq *cq = new_cq(ASKED);
	struct end *a = join(new_end(.depth = cq->cqe + 1), new_end(.recv_cq = cq, .depth = cq->cqe + 1));

	CHECK_THAT(cq->cqe, >=, ASKED);
	for (int lap = 0; lap < 3; lap++) {
		deliver(a, 0, cq->cqe);
		expect_no_event();
		for (int id = 0; id < cq->cqe; id++)
			expect(cq, id);
	}
}

TEST(every_qp_on_the_cq_fails_once)
{
	struct ibv_cq *cq = new_cq(ASKED);
	struct end *bystander = new_pair();
	struct ibv_qp *qps[] = {
		join(new_end(.send_cq = cq, .recv_cq = beside(cq)), far_end(0))->qp,
		join(new_end(.send_cq = beside(cq), .recv_cq = cq), far_end(0))->qp,
		join(new_end(.send_cq = cq, .recv_cq = cq), far_end(0))->qp,
		new_end(.recv_cq = cq)->qp,
		NULL,
	};

	bring_to(qps[3], IBV_QPS_INIT, path_to(0));
	qps[4] = overrun_by_sending(cq)->qp;
	expect_failure(cq, qps, ARRAY_SIZE(qps));
	check_traffic(bystander);

	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		OK(ibv_destroy_qp(qps[i]));
	OK(ibv_destroy_cq(cq));
	check_traffic(new_pair());
}

TEST(overrun_by_receiving)
{
	struct ibv_cq *cq = new_cq(ASKED);
	struct end *a = join(far_end(4 * cq->cqe), new_end(.send_cq = beside(cq), .recv_cq = cq, .depth = 4 * cq->cqe));

	for (int id = 0; id < 2 * cq->cqe; id++)
		post_receive(a->peer, id, 0, 8);
	for (int id = 0; id < 2 * cq->cqe; id++)
		post(a, .opcode = IBV_WR_SEND, .length = 8);
	expect_failure(cq, &a->peer->qp, 1);
}

TEST(polling_a_failed_cq_invents_nothing)
{
	struct ibv_cq *cq = new_cq(ASKED);
	struct end *a = overrun_by_sending(cq);
	uint64_t next = 0;
	struct ibv_wc wc;

	expect_failure(cq, &a->qp, 1);
	while (ibv_poll_cq(cq, 1, &wc) == 1) {
		CHECK_EQ(wc.qp_num, a->qp->qp_num);
		CHECK(wc.wr_id >= next && wc.wr_id < 2UL * cq->cqe);
		next = wc.wr_id + 1;
	}
	CHECK_EQ(state_of(a->qp), IBV_QPS_ERR);
	expect_no_event();
}

TEST(two_cqs_fail_apart)
{
	struct ibv_cq *first = new_cq(ASKED), *second = new_cq(ASKED);

	expect_failure(first, &overrun_by_sending(first)->qp, 1);
	expect_failure(second, &overrun_by_sending(second)->qp, 1);
}

/* Either may have lost an entry if firmware does not say which was full. */
IWARP_TEST(the_other_cq_of_a_qp)
{
	struct ibv_cq *cq = new_cq(ASKED), *other = new_cq(ASKED);
	struct end *a = join(new_end(.send_cq = cq, .recv_cq = other, .depth = 4 * cq->cqe), far_end(0));

	post_writes(a, 2 * cq->cqe);
	if (firmware_names_only_qps()) {
		CHECK_EQ(next_event_of(cq).event_type, IBV_EVENT_CQ_ERR);
		CHECK_EQ(next_event_of(other).event_type, IBV_EVENT_CQ_ERR);
	} else {
		expect_failure(cq, &a->qp, 1);
	}
}

TEST(destroy_while_the_cq_fails)
{
	for (int round = 0; round < 10; round++) {
		struct ibv_cq *cq = new_cq(ASKED);

		OK(ibv_destroy_qp(overrun_by_sending(cq)->qp));
		OK(ibv_destroy_cq(cq));
	}
	check_traffic(new_pair());
	expect_no_event();
}
