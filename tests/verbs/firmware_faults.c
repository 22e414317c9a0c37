// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Firmware that fails commands, or sends what it should not. The outcome is an error or a message,
 * and never a success, a hang or a crash.
 *
 * Only the emulated adapter can do this on order. QEDR_TEST_CONTROL names its --control file.
 */
#include <sys/klog.h>
#include <sys/mman.h>

#include "harness.h"

/* From the firmware interface. */
enum { EVENT_CQ_OVERFLOW = 10, EVENT_QP_CATASTROPHIC = 9, EVENT_UNKNOWN = 200 };

#define ORDER(...) do {								\
	FILE *control_ = open_control();					\
										\
	fprintf(control_, __VA_ARGS__);						\
	fputc('\n', control_);							\
	OK(fclose(control_));							\
} while (0)

static FILE *open_control(void)
{
	const char *path = getenv("QEDR_TEST_CONTROL");

	if (!path)
		skip("the adapter takes no orders");
	return MUST(fopen(path, "a"));
}

static int times_logged(const char *id)
{
	enum { READ_ALL = 3 };
	static char log[MiB];
	int count = 0, length = klogctl(READ_ALL, log, sizeof(log) - 1);

	CHECK(length >= 0);
	log[length] = '\0';
	for (const char *rest = log; (rest = strstr(rest, id)); rest++)
		count++;
	return count;
}

TEST(unknown_event_is_logged)
{
	int before = times_logged("QEDR-0010");

	ORDER("event %d 0", EVENT_UNKNOWN);
	AWAIT(times_logged("QEDR-0010") > before);
	check_traffic(new_pair());
	expect_no_event();
}

TEST(event_with_a_made_up_handle)
{
	struct end *a = new_pair();

	ORDER("event %d 0xdeadbeefdeadbeef", EVENT_CQ_OVERFLOW);
	ORDER("event %d 0xffffffffffffffff", EVENT_QP_CATASTROPHIC);
	check_traffic(a);
	expect_no_event();
}

/* The new QP takes the old one's place in the driver's tables. */
TEST(event_for_a_qp_that_has_gone)
{
	struct end *a = new_pair();

	ORDER("event %d qp %u", EVENT_QP_CATASTROPHIC, a->qp->qp_num);
	expect_event(IBV_EVENT_QP_FATAL, a->qp);
	OK(ibv_destroy_qp(a->qp));
	OK(ibv_destroy_qp(a->peer->qp));
	a = new_pair();
	ORDER("event repeat");
	check_traffic(a);
	expect_no_event();
}

TEST(notification_for_a_cq_that_has_gone)
{
	struct ibv_comp_channel *channel = MUST(ibv_create_comp_channel(dev.context));
	struct ibv_cq *cq = MUST(ibv_create_cq(dev.context, 16, NULL, channel, 0));
	struct end *a = join(new_end(), new_end(.recv_cq = cq));

	OK(ibv_req_notify_cq(cq, 0));
	check_traffic(a);
	CHECK(is_readable(channel->fd, PATIENCE_MS));
	OK(ibv_destroy_qp(a->peer->qp));
	OK(ibv_destroy_cq(cq));
	MUST(ibv_create_cq(dev.context, 16, NULL, channel, 0));
	ORDER("notification repeat");
	check_traffic(new_pair());
	settle();
	CHECK(!is_readable(channel->fd, 0));
}

TEST(unknown_completion_status)
{
	struct end *a = new_pair();

	ORDER("cqe status 200");
	post(a, .id = 1, .length = 8);
	expect_status(a->send_cq, 1, IBV_WC_GENERAL_ERR);

	a = new_pair();
	post_receive(a->peer, 2, 0, 8);
	ORDER("cqe status 200");
	post(a, .opcode = IBV_WR_SEND, .unsignalled = true);
	expect_status(a->peer->recv_cq, 2, IBV_WC_GENERAL_ERR);
}

/* A send's entry claims to be each kind of receive. */
TEST(completion_of_the_wrong_type)
{
	for (int type = 1; type <= 3; type++) {
		struct end *a = new_pair();
		struct ibv_wc wc;

		fill(a->bytes, 8, 1);
		ORDER("cqe type %d", type);
		post(a, .id = 1, .length = 8);
		AWAIT(!is_zero(a->peer->bytes, 8));
		settle();
		for (int i = 0; i < 3; i++)
			CHECK(ibv_poll_cq(a->send_cq, 1, &wc) != 1 || wc.status != IBV_WC_SUCCESS);
	}
}

TEST(dropped_doorbells_are_rung_again)
{
	struct end *a = new_pair();

	ORDER("doorbells drop");
	check_traffic(a);
	check_traffic(a);
}

TEST(failed_registration_leaves_nothing)
{
	ORDER("command fail register_mr");
	CHECK(!ibv_reg_mr(dev.pd, map_memory(MiB, MAP_PRIVATE), MiB, ALL_ACCESS));
	CHECK_EQ(pinned_kib(), 0);
	check_traffic(new_pair());
}

/* This takes until qed gives up. */
TEST(unanswered_modify_leaves_the_qp_as_before_or_failed)
{
	struct end *a = new_end();
	struct ibv_qp_attr path = path_to(a->qp->qp_num);
	enum ibv_qp_state state;

	bring_to(a->qp, IBV_QPS_INIT, path);
	path.qp_state = IBV_QPS_RTR;
	ORDER("command lose create_qp");
	CHECK(ibv_modify_qp(a->qp, &path, step_mask(IBV_QPT_RC, IBV_QPS_RTR)));
	state = state_of(a->qp);
	CHECK(state == IBV_QPS_INIT || state == IBV_QPS_ERR);
	OK(ibv_destroy_qp(a->qp));
	check_traffic(new_pair());
}
