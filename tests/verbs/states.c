// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The QP state machine, and what a reset or a destroy leaves behind. */
#include "harness.h"

ROCE_TEST(query_returns_what_was_set)
{
	struct end *a = new_end(.depth = 50, .sges = 3, .max_inline = 40);
	struct ibv_qp_attr got, set = path_to(new_end()->qp->qp_num);
	struct ibv_qp_init_attr init;

	set.timeout = 5;
	set.retry_cnt = 3;
	set.rnr_retry = 4;
	set.rq_psn = 0x123456;
	set.sq_psn = 0x654321;
	set.max_rd_atomic = 2;
	set.max_dest_rd_atomic = 4;
	set.path_mtu = IBV_MTU_512;
	set.qp_access_flags = IBV_ACCESS_REMOTE_READ;
	set.ah_attr.grh.traffic_class = 0x28;
	bring_to(a->qp, IBV_QPS_RTS, set);
	OK(ibv_query_qp(a->qp, &got, (IBV_QP_DEST_QPN << 1) - 1, &init));

	CHECK_EQ(got.qp_state, IBV_QPS_RTS);
	OK(memcmp(&got.ah_attr.grh.dgid, &set.ah_attr.grh.dgid, sizeof(union ibv_gid)));
#define SAME(field) CHECK_EQ(got.field, set.field)
	SAME(ah_attr.grh.sgid_index);
	SAME(ah_attr.grh.traffic_class);
	SAME(timeout);
	SAME(retry_cnt);
	SAME(rnr_retry);
	SAME(min_rnr_timer);
	SAME(rq_psn);
	SAME(sq_psn);
	SAME(dest_qp_num);
	SAME(max_rd_atomic);
	SAME(max_dest_rd_atomic);
	SAME(path_mtu);
	SAME(port_num);
	SAME(qp_access_flags & ~IBV_ACCESS_LOCAL_WRITE);
	CHECK_THAT(init.cap.max_send_wr, >=, 50);
	CHECK_THAT(init.cap.max_recv_wr, >=, 50);
	CHECK_THAT(init.cap.max_send_sge, >=, 3);
	CHECK_THAT(init.cap.max_recv_sge, >=, 3);
	CHECK_THAT(init.cap.max_inline_data, >=, 40);
}

ROCE_TEST(refused_transitions_change_nothing)
{
	struct end *a = new_end(), *b = new_end();
	struct ibv_qp_attr bad, good = path_to(b->qp->qp_num);
	int to_rtr = step_mask(IBV_QPT_RC, IBV_QPS_RTR);

	good.qp_state = IBV_QPS_RTR;
	CHECK_EQ(ibv_modify_qp(a->qp, &good, to_rtr), EINVAL);
	CHECK_EQ(state_of(a->qp), IBV_QPS_RESET);

	bring_to(a->qp, IBV_QPS_INIT, good);
	CHECK_EQ(ibv_modify_qp(a->qp, &good, to_rtr & ~IBV_QP_DEST_QPN), EINVAL);
	bad = good;
	bad.path_mtu = IBV_MTU_4096 + 1;
	CHECK_EQ(ibv_modify_qp(a->qp, &bad, to_rtr), EINVAL);
	bad = good;
	bad.max_dest_rd_atomic = 255;
	CHECK_EQ(ibv_modify_qp(a->qp, &bad, to_rtr), EINVAL);
	CHECK_EQ(state_of(a->qp), IBV_QPS_INIT);
	check_traffic(join(a, b));
}

ROCE_TEST(reset_from_every_state_and_reconnect)
{
	static const enum ibv_qp_state states[] = {
		IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR,
	};
	struct end *a = new_pair();

	for (size_t i = 0; i < 3 * ARRAY_SIZE(states); i++) {
		enum ibv_qp_state state = states[i % ARRAY_SIZE(states)];

		OK(set_state(a->qp, IBV_QPS_RESET));
		bring_to(a->qp, state < IBV_QPS_RTS ? state : IBV_QPS_RTS, path_to(a->peer->qp->qp_num));
		if (state > IBV_QPS_RTS)
			OK(set_state(a->qp, state));
		CHECK_EQ(state_of(a->qp), state);
		/* The reset must forget this receive. */
		if (state != IBV_QPS_RESET)
			post_receive(a, 1, 0, 1);
		reconnect(a);
		check_traffic(a);
		check_traffic(a->peer);
	}
}

ROCE_TEST(destroy_in_every_state)
{
	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_SQD; state++) {
		struct end *a = new_end();

		bring_to(a->qp, state < IBV_QPS_RTS ? state : IBV_QPS_RTS, path_to(a->qp->qp_num));
		if (state == IBV_QPS_SQD)
			OK(set_state(a->qp, state));
		CHECK_EQ(ibv_destroy_cq(a->send_cq), EBUSY);
		OK(ibv_destroy_qp(a->qp));
		OK(ibv_destroy_cq(a->send_cq));
		OK(ibv_dereg_mr(a->mr));
	}
	OK(ibv_dealloc_pd(dev.pd));
	CHECK_EQ(pinned_kib(), 0);
	OK(ibv_close_device(dev.context));
}

ROCE_TEST(number_of_a_reset_qp_is_not_given_away)
{
	struct end *a = new_pair();

	check_traffic(a);
	OK(set_state(a->qp, IBV_QPS_RESET));
	settle();
	for (int i = 0; i < 32; i++)
		CHECK_THAT(MUST(try_qp(a->send_cq, a->cap))->qp_num, !=, a->qp->qp_num);
	reconnect(a);
	check_traffic(a);
}

/*
 * Two QPs take turns to fill one CQ. Then `victim` goes, and a new QP may get its memory and its
 * number. The other's entries must all be there, and any more must be the victim's own.
 */
static void check_unpolled(bool destroy)
{
	struct ibv_cq *cq = new_cq(256);
	struct end *victim = new_end(.recv_cq = cq), *other = new_end(.recv_cq = cq), *next = victim;
	uint32_t victim_number = victim->qp->qp_num;
	struct ibv_wc wc;

	join(new_end(), victim);
	join(new_end(), other);
	for (int id = 0; id < 12; id += 3) {
		deliver(victim->peer, 100 + id, 3);
		deliver(other->peer, id, 3);
	}
	if (destroy) {
		OK(ibv_destroy_qp(victim->qp));
		next = new_end(.recv_cq = cq);
		join(new_end(), next);
	} else {
		reconnect(victim);
	}
	for (int id = 0; id < 20; id++)
		post_receive(next, 200 + id, 0, 64);

	for (uint64_t id = 0; id < 12;) {
		wc = next_completion(cq);
		if (wc.qp_num == other->qp->qp_num) {
			CHECK_EQ(wc.wr_id, id++);
		} else {
			CHECK_EQ(wc.qp_num, victim_number);
			CHECK(wc.wr_id >= 100 && wc.wr_id < 112);
		}
	}
	expect_empty(cq);
	post(next->peer, .opcode = IBV_WR_SEND, .length = 64);
	CHECK_EQ(expect(cq, 200).qp_num, next->qp->qp_num);
}

TEST(destroy_with_unpolled_entries)
{
	check_unpolled(true);
}

ROCE_TEST(reset_with_unpolled_entries)
{
	check_unpolled(false);
}

ROCE_TEST(send_queue_drains_and_resumes)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	struct end *a = new_pair();

	check_traffic(a);
	OK(ibv_modify_qp(a->qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	expect_event(IBV_EVENT_SQ_DRAINED, a->qp);
	post(a, .id = 1, .length = 64);
	expect_empty(a->send_cq);
	check_traffic(a->peer);
	OK(set_state(a->qp, IBV_QPS_RTS));
	expect(a->send_cq, 1);
}

IWARP_TEST(the_state_follows_the_connection)
{
	struct end *a = new_end(), *b = new_end();

	bring_to(a->qp, IBV_QPS_RTR, path_to(0));
	CHECK_EQ(state_of(a->qp), IBV_QPS_RTR);
	check_traffic(join(a, b));
	CHECK(state_of(a->qp) == IBV_QPS_RTS && state_of(b->qp) == IBV_QPS_RTS);

	/* SQD stands for an orderly close. */
	post_receive(b, 1, 0, 64);
	OK(set_state(a->qp, IBV_QPS_SQD));
	expect_status(b->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
	AWAIT(state_of(a->qp) == IBV_QPS_ERR && state_of(b->qp) == IBV_QPS_ERR);
}

/* Whether such a step is refused or passed over, it must not undo what the connection did. */
IWARP_TEST(no_step_revives_a_failed_qp_or_stops_a_connected_one)
{
	struct end *connected = new_pair(), *failed = new_pair();
	struct ibv_qp_attr attr = path_to(0);

	OK(set_state(failed->peer->qp, IBV_QPS_ERR));
	AWAIT(state_of(failed->qp) == IBV_QPS_ERR);
	ibv_modify_qp(failed->qp, &attr, IBV_QP_ACCESS_FLAGS);
	ibv_modify_qp(connected->qp, &attr, IBV_QP_ACCESS_FLAGS);
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++) {
		ibv_modify_qp(failed->qp, &attr, IBV_QP_STATE);
		ibv_modify_qp(connected->qp, &attr, IBV_QP_STATE);
		CHECK_EQ(state_of(failed->qp), IBV_QPS_ERR);
		CHECK_EQ(state_of(connected->qp), IBV_QPS_RTS);
		post_receive(failed, 1, 0, 64);
		expect_status(failed->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
		check_traffic(connected);
	}
}

IWARP_TEST(a_qp_that_has_connected_cannot_be_reset)
{
	struct end *a = new_pair();

	CHECK_EQ(set_state(a->qp, IBV_QPS_RESET), EOPNOTSUPP);
	check_traffic(a);
}

IWARP_TEST(destroy_before_during_and_after_a_connection)
{
	struct end *open = new_pair(), *closed = new_pair();
	struct end *ends[] = { new_end(), open, open->peer, closed, closed->peer };

	OK(set_state(closed->qp, IBV_QPS_SQD));
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		CHECK_EQ(ibv_destroy_cq(ends[i]->send_cq), EBUSY);
		OK(ibv_destroy_qp(ends[i]->qp));
		OK(ibv_destroy_cq(ends[i]->send_cq));
		OK(ibv_dereg_mr(ends[i]->mr));
	}
	OK(ibv_dealloc_pd(dev.pd));
	CHECK_EQ(pinned_kib(), 0);
}
