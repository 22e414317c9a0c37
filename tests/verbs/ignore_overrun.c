// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A CQ with IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN loses nothing. The provider does this, on any driver. */
#include "harness.h"

#define ASKED 100
/* The size of such a CQ's real ring, by default. */
#define RING 65536

static struct ibv_cq_ex *extended;

static struct ibv_cq *flagged_cq(void)
{
	extended = MUST(try_cq_ex(ASKED, IBV_WC_EX_WITH_QP_NUM, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN));
	return ibv_cq_ex_to_cq(extended);
}

TEST(reports_the_size_of_an_ordinary_cq)
{
	CHECK_EQ(flagged_cq()->cqe, new_cq(ASKED)->cqe);
}

TEST(nothing_is_lost_far_past_the_size)
{
	const uint32_t count = 5000;
	struct end *a = join(new_end(.depth = count), new_end(.recv_cq = flagged_cq(), .depth = count));

	deliver(a, 0, count);
	expect_no_event();
	CHECK_EQ(state_of(a->peer->qp), IBV_QPS_RTS);

	OK(ibv_start_poll(extended, &(struct ibv_poll_cq_attr){}));
	for (uint32_t id = 0; id < count; id++) {
		CHECK_EQ(extended->status, IBV_WC_SUCCESS);
		CHECK_EQ(extended->wr_id, id);
		CHECK_EQ(ibv_wc_read_qp_num(extended), a->peer->qp->qp_num);
		CHECK_EQ(ibv_next_poll(extended), id + 1 < count ? 0 : ENOENT);
	}
	ibv_end_poll(extended);
	check_traffic(a);
}

TEST(sends_and_flushes_past_the_size)
{
	const uint32_t count = 1000;
	struct ibv_cq *cq = flagged_cq();
	struct end *a = join(new_end(.send_cq = cq, .recv_cq = cq, .depth = count), new_end());

	for (uint32_t id = 0; id < count; id++)
		post_receive(a, id, 0, 8);
	fill(a->bytes, 8, 1);
	post_writes(a, count - 1);
	post(a, .id = count - 1, .length = 8, .remote = 8);
	AWAIT(!is_zero(a->peer->bytes + 8, 8));
	for (uint32_t id = 0; id < count; id++)
		expect(cq, id);

	OK(set_state(a->qp, IBV_QPS_ERR));
	expect_no_event();
	for (uint32_t id = 0; id < count; id++)
		expect_status(cq, id, IBV_WC_WR_FLUSH_ERR);
}

TEST(queues_that_the_ring_cannot_cover_are_refused)
{
	const struct ibv_qp_cap cap = { RING / 8 - 100, RING / 8 - 100, 1, 1, 0 };
	struct ibv_cq *cq = flagged_cq();
	struct ibv_qp *last;
	long pinned;

	for (int i = 0; i < 4; i++)
		last = MUST(try_qp(cq, cap));
	pinned = pinned_kib();
	REFUSED(try_qp(cq, cap), ENOMEM);
	CHECK_EQ(pinned_kib(), pinned);
	OK(ibv_destroy_qp(last));
	MUST(try_qp(cq, cap));
}

TEST(the_environment_sets_the_ring)
{
	const struct ibv_qp_cap cap = { RING / 4, RING / 4, 1, 1, 0 };
	struct ibv_cq *cq;

	OK(setenv("QEDR_OVERRUN_CQE", "200000", 1));
	cq = flagged_cq();
	for (int i = 0; i < 6; i++)
		MUST(try_qp(cq, cap));
	REFUSED(try_qp(cq, cap), ENOMEM);

	OK(setenv("QEDR_OVERRUN_CQE", "plenty", 1));
	REFUSED(try_cq_ex(ASKED, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN), EINVAL);
}

/* Far more entries than the ring has are thrown away unpolled, around one that must stay. */
static void check_discarding(bool destroy)
{
	const uint32_t batch = RING / 4;
	struct ibv_cq *cq = flagged_cq();
	struct end *keeper = join(new_end(), new_end(.recv_cq = cq));
	struct end *a = join(new_end(.depth = batch), new_end(.recv_cq = cq, .depth = batch));

	for (int round = 0; round < 5; round++) {
		deliver(a, 1000, batch);
		deliver(keeper, round, 1);
		if (destroy) {
			OK(ibv_destroy_qp(a->peer->qp));
			a->peer = new_end(.recv_cq = cq, .depth = batch);
		}
		reconnect(a);
	}
	expect_no_event();
	for (int round = 0; round < 5; round++)
		expect(cq, round);
	check_traffic(a);
}

ROCE_TEST(reset_makes_room)
{
	check_discarding(false);
}

TEST(destroy_makes_room)
{
	check_discarding(true);
}

TEST(an_srq_reserves_once)
{
	const uint32_t depth = RING / 4;
	struct ibv_srq *srq = new_srq(depth, 1);
	struct ibv_cq *cq = flagged_cq();
	struct end *a;

	for (int i = 0; i < 8; i++)
		new_end(.recv_cq = cq, .srq = srq);
	a = join(new_end(.depth = 1000), new_end(.recv_cq = cq, .srq = srq));
	deliver(a, 0, 1000);
	expect_no_event();
	for (int id = 0; id < 1000; id++)
		expect(cq, id);

	MUST(try_qp(cq, ((struct ibv_qp_cap){ depth, depth, 1, 1, 0 })));
	REFUSED(try_qp(cq, ((struct ibv_qp_cap){ depth, depth, 1, 1, 0 })), ENOMEM);
}

static const struct ibv_qp_cap usual_qp = { 256, 256, 1, 1, 0 };

TEST(many_fit_into_the_usual_locked_memory)
{
	drop_privileges(8 * MiB);
	for (int i = 0; i < 16; i++)
		MUST(try_qp(flagged_cq(), usual_qp));
	new_mr(2 * MiB, ALL_ACCESS);
}

TEST(a_lone_one_has_its_whole_ring_in_the_usual_locked_memory)
{
	struct ibv_cq *cq;

	drop_privileges(8 * MiB);
	OK(ibv_destroy_cq(flagged_cq()));
	cq = flagged_cq();
	for (int i = 0; i < 128; i++)
		MUST(try_qp(cq, usual_qp));
}
