// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Firmware that drops doorbells, or sends what it should not. The outcome is an error or a message,
 * and never a success, a hang or a crash.
 *
 * Only the emulated adapter can do this on order. QEDR_TEST_CONTROL names its --control file.
 * Commands that go wrong are in stack/misfire.c.
 */
#include "control.h"
#include "harness.h"
#include "machine.h"

#define LATE_MS 1000

TEST(unknown_event_is_logged)
{
	watch_log();
	order("event %d 0", EVENT_UNKNOWN);
	AWAIT(times_logged("QEDR-0010"));
	check_traffic(new_pair());
	expect_no_event();
}

TEST(event_with_a_made_up_handle)
{
	struct end *a = new_pair();

	order("event %d 0xdeadbeefdeadbeef", EVENT_CQ_OVERFLOW);
	order("event %d 0xffffffffffffffff", EVENT_QP_CATASTROPHIC);
	check_traffic(a);
	expect_no_event();
}

/* The new QP takes the old one's place in the driver's tables. */
TEST(event_for_a_qp_that_has_gone)
{
	struct end *a = new_pair();

	order("event %d qp %u", EVENT_QP_CATASTROPHIC, a->qp->qp_num);
	expect_event(IBV_EVENT_QP_FATAL, a->qp);
	OK(ibv_destroy_qp(a->qp));
	OK(ibv_destroy_qp(a->peer->qp));
	a = new_pair();
	order("event repeat");
	check_traffic(a);
	expect_no_event();
}

/* This shows that the adapter has sent, and the driver seen, all events that were ordered before. */
static void await_earlier_events(void)
{
	struct end *a = new_pair();

	order("event %d qp %u", EVENT_QP_CATASTROPHIC, a->qp->qp_num);
	expect_event(IBV_EVENT_QP_FATAL, a->qp);
}

TEST(every_event_code_with_a_made_up_handle)
{
	struct end *a = new_pair();
	char orders[8 * KiB], *end = orders;

	/* qed keeps that one to itself. */
	for (int code = 0; code <= UINT8_MAX; code++)
		if (code != EVENT_DESTROY_QP_DONE)
			end += sprintf(end, "event %d 0x7777777777777777\n", code);
	order("%s", orders);
	await_earlier_events();
	check_traffic(a);
	expect_no_event();
}

TEST(repeated_qp_event_is_reported_once)
{
	struct end *a = new_pair();

	order("event %d qp %u\nevent repeat\nevent repeat", EVENT_QP_CATASTROPHIC, a->qp->qp_num);
	expect_event(IBV_EVENT_QP_FATAL, a->qp);
	await_earlier_events();
	expect_no_event();
}

TEST(late_event_arrives)
{
	struct end *a = new_pair();

	order("event late %d", LATE_MS);
	post(a, .length = 8, .remote = a->peer->mr->length);
	expect_status(a->send_cq, 0, IBV_WC_REM_ACCESS_ERR);
	expect_event(IBV_EVENT_QP_ACCESS_ERR, a->peer->qp);
	expect_no_event();
}

TEST(late_event_misses_the_qp_that_follows)
{
	struct end *a = new_pair();

	order("event late %d", LATE_MS);
	post(a, .length = 8, .remote = a->peer->mr->length);
	expect_status(a->send_cq, 0, IBV_WC_REM_ACCESS_ERR);
	OK(ibv_destroy_qp(a->peer->qp));
	a = new_pair();
	/* Being as late, this one comes after the first. */
	order("event late %d", LATE_MS);
	await_earlier_events();
	check_traffic(a);
}

static struct ibv_comp_channel *channel;

/* The peer's receives complete into a CQ that is armed. */
static struct end *notifying_pair(void)
{
	struct ibv_cq *cq;

	channel = channel ?: MUST(ibv_create_comp_channel(dev.context));
	cq = MUST(ibv_create_cq(dev.context, 16, NULL, channel, 0));
	OK(ibv_req_notify_cq(cq, 0));
	return join(new_end(), new_end(.recv_cq = cq));
}

static void expect_notification(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(is_readable(channel->fd, PATIENCE_MS));
	OK(ibv_get_cq_event(channel, &cq, &context));
	CHECK(cq == end->recv_cq);
	ibv_ack_cq_events(cq, 1);
}

static void expect_no_notification(void)
{
	settle();
	CHECK(!is_readable(channel->fd, 0));
}

/* The next CQ takes this one's place in the driver's tables. */
static void destroy_receiver(struct end *end)
{
	OK(ibv_destroy_qp(end->qp));
	OK(ibv_destroy_cq(end->recv_cq));
}

TEST(notification_for_a_cq_that_has_gone)
{
	struct end *a = notifying_pair();

	check_traffic(a);
	expect_notification(a->peer);
	destroy_receiver(a->peer);
	notifying_pair();
	order("notification repeat");
	check_traffic(new_pair());
	expect_no_notification();
}

/* It may wake the program, but makes no completion, and the CQ can still be destroyed. */
TEST(repeated_notification_is_harmless)
{
	struct end *a = notifying_pair();

	check_traffic(a);
	expect_notification(a->peer);
	order("notification repeat");
	expect_notification(a->peer);
	expect_empty(a->peer->recv_cq);
	OK(ibv_req_notify_cq(a->peer->recv_cq, 0));
	check_traffic(a);
	expect_notification(a->peer);
	destroy_receiver(a->peer);
}

TEST(late_notification_arrives)
{
	struct end *a = notifying_pair();

	order("notification late %d", LATE_MS);
	check_traffic(a);
	expect_notification(a->peer);
	expect_no_notification();
}

TEST(late_notification_misses_the_cq_that_follows)
{
	struct end *a = notifying_pair();

	order("notification late %d", LATE_MS);
	check_traffic(a);
	destroy_receiver(a->peer);
	notifying_pair();
	/* Being as late, this one comes after the first. */
	a = notifying_pair();
	order("notification late %d", LATE_MS);
	check_traffic(a);
	expect_notification(a->peer);
	expect_no_notification();
}

TEST(unknown_completion_status)
{
	struct end *a = new_pair();

	order("cqe status 200");
	post(a, .id = 1, .length = 8);
	expect_status(a->send_cq, 1, IBV_WC_GENERAL_ERR);

	a = new_pair();
	post_receive(a->peer, 2, 0, 8);
	order("cqe status 200");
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
		order("cqe type %d", type);
		post(a, .id = 1, .length = 8);
		AWAIT(!is_zero(a->peer->bytes, 8));
		settle();
		for (int i = 0; i < 3; i++)
			CHECK(ibv_poll_cq(a->send_cq, 1, &wc) != 1 || wc.status != IBV_WC_SUCCESS);
	}
}

/* A receive's entry claims to be a send's, and to be for each kind of SRQ. */
TEST(receive_completion_of_the_wrong_type)
{
	for (const char *type = "023"; *type; type++) {
		struct end *a = new_pair();
		struct ibv_wc wc;

		fill(a->bytes, 8, 1);
		post_receive(a->peer, 1, 0, 8);
		order("cqe type %c", *type);
		post(a, .opcode = IBV_WR_SEND, .id = 2, .length = 8);
		expect(a->send_cq, 2);
		for (int i = 0; i < 3; i++)
			CHECK(ibv_poll_cq(a->peer->recv_cq, 1, &wc) != 1 || wc.status != IBV_WC_SUCCESS);
	}
}

/* Deregisters the peer's region, which is in use at so many tries. The key must work if and only if that fails. */
static int deregister_in_use(struct end *a, int tries)
{
	struct ibv_mr *mr = a->peer->mr, copy = *mr;
	int error;

	/* After each drain qed sends a command of its own. */
	while (tries--)
		order("command busy deregister_mr\ncommand spare deregister_mr");
	error = ibv_dereg_mr(mr);
	a->peer->mr = &copy;
	post(a, .length = 8);
	expect_status(a->send_cq, 0, error ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	a->peer->mr = mr;
	return error;
}

TEST(region_in_use_goes_after_a_drain)
{
	OK(deregister_in_use(new_pair(), 1));
}

TEST(region_that_stays_in_use_is_busy)
{
	struct end *a = new_pair();
	long pinned = pinned_kib();

	CHECK_EQ(deregister_in_use(a, 3), EBUSY);
	CHECK_EQ(pinned_kib(), pinned);
	OK(deregister_in_use(a, 0));
	CHECK_THAT(pinned_kib(), <, pinned);
}

/* It takes as long as a drain would. */
TEST(slow_deregistration_succeeds)
{
	order("command late deregister_mr %d", LATE_MS + 100);
	OK(deregister_in_use(new_pair(), 0));
}

/* In each of these, no later doorbell could make up for the dropped one. */
TEST(dropped_send_doorbell_is_rung_again)
{
	struct end *a = new_pair();

	order("doorbells drop");
	post(a, .id = 1, .length = 8);
	expect(a->send_cq, 1);
	check_traffic(a);
}

TEST(dropped_receive_doorbell_is_rung_again)
{
	struct end *a = new_pair();

	order("doorbells drop");
	check_traffic(a);
	check_traffic(a);
}

TEST(dropped_arming_is_rung_again)
{
	struct end *a = notifying_pair();

	check_traffic(a);
	expect_notification(a->peer);
	order("doorbells drop");
	OK(ibv_req_notify_cq(a->peer->recv_cq, 0));
	deliver(a, 1, 1);
	expect_notification(a->peer);
}

/* Recovery rings every doorbell with its last value, which must not be one from before the reset. */
TEST(recovery_after_a_reset_repeats_nothing)
{
	struct end *a = new_pair(), *other = new_pair();

	check_traffic(a);
	reconnect(a);
	order("doorbells drop");
	check_traffic(other);
	expect_empty(a->send_cq);
	expect_empty(a->peer->recv_cq);
	check_traffic(a);
}
