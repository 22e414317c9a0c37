// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What iproute2's rdma and the tracepoints show of the driver. */
#include <stdarg.h>

#include "control.h"
#include "harness.h"

#define TRACING "/sys/kernel/tracing"

/* The output of a shell line, which must succeed. */
__attribute__((format(printf, 1, 2))) static char *shell(const char *format, ...)
{
	char *line, *output = NULL;
	va_list arguments;
	size_t size;
	FILE *pipe;

	va_start(arguments, format);
	CHECK(vasprintf(&line, format, arguments) > 0);
	va_end(arguments);
	pipe = MUST(popen(line, "r"));
	if (getdelim(&output, &size, 0, pipe) < 0)
		output = "";
	if (pclose(pipe))
		FAIL("'%s' failed: %s", line, output);
	return output;
}

/* The number that follows `name`. rdma puts "drv_" before the fields of a driver. */
static long field(const char *text, const char *name)
{
	const char *found;
	char word[64];

	snprintf(word, sizeof(word), "%s ", name);
	if (!(found = strstr(text, word)))
		FAIL("no %s in: %s", name, text);
	return strtol(found + strlen(word), NULL, 0);
}

static const char *device_name(void)
{
	return ibv_get_device_name(dev.context->device);
}

static char *show_qp(struct ibv_qp *qp)
{
	return shell("rdma -dd resource show qp lqpn %u", qp->qp_num);
}

static char *show_own(const char *kind)
{
	return shell("rdma -dd resource show %s dev %s pid %d", kind, device_name(), getpid());
}

static long counter(const char *name)
{
	return field(shell("rdma statistic show link %s/%d", device_name(), PORT), name);
}

TEST(qp_shows_icids_window_and_rings)
{
	struct end *small = new_end(.depth = 4), *large = new_end(.depth = 2000);
	const char *first = show_qp(small->qp), *second = show_qp(large->qp);

	CHECK_EQ(field(second, "rq_icid"), large->qp->qp_num & 0xffff);
	CHECK_EQ(field(second, "sq_icid"), field(second, "rq_icid") + 1);
	CHECK_EQ(field(first, "rq_ring_bytes"), PAGE);
	CHECK_THAT(field(second, "rq_ring_bytes"), >=, 2000 * 16);
	CHECK_THAT(field(second, "sq_ring_bytes"), >, field(second, "rq_ring_bytes"));
	CHECK_EQ(field(first, "doorbell_window"), field(second, "doorbell_window"));

	open_device();
	CHECK(field(show_qp(new_end()->qp), "doorbell_window") != field(first, "doorbell_window"));
}

TEST(cq_shows_vector_and_ring)
{
	int vector = dev.context->num_comp_vectors - 1;
	const char *text;

	MUST(ibv_create_cq(dev.context, 1000, NULL, NULL, vector));
	text = show_own("cq");
	CHECK_EQ(field(text, "vector"), vector);
	CHECK_EQ(field(text, "ring_bytes"), 1024 * 32);
	CHECK_THAT(field(text, "icid"), <, dev.attr.max_cq);
	CHECK_EQ(field(text, "doorbell_window"), field(show_qp(new_end()->qp), "doorbell_window"));
}

TEST(srq_and_region_show_their_memory)
{
	new_mr(PAGE, 0);
	CHECK_EQ(field(show_own("mr"), "page_shift"), 12);
	new_srq(1000, 1);
	CHECK_THAT(field(show_own("srq"), "ring_bytes"), >=, 1000 * 32);
}

/* They take several netlink messages. */
TEST(many_qps_are_each_listed_once)
{
	struct ibv_cq *cq = new_cq(1);

	for (int i = 0; i < 200; i++)
		MUST(try_qp(cq, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }));
	CHECK_EQ(atoi(shell("rdma -dd resource show qp | grep -c event_handle")), 200);
}

static void overrun(void)
{
	struct ibv_cq *cq = new_cq(1);
	struct end *a = join(new_end(.send_cq = cq, .depth = 4 * cq->cqe), new_end());

	post_writes(a, 2 * cq->cqe);
	next_event();
	next_event();
}

TEST(overrun_and_its_qp_are_counted_once)
{
	long overruns = counter("cq_overruns"), failures = counter("qp_failures");

	overrun();
	CHECK_EQ(counter("cq_overruns"), overruns + 1);
	CHECK_EQ(counter("qp_failures"), failures + 1);
}

TEST(qp_counts_again_after_a_reset)
{
	long failures = counter("qp_failures");
	struct end *a = new_pair();

	for (int round = 1; round <= 2; round++) {
		post(a, .length = 8, .remote = a->peer->mr->length);
		expect_status(a->send_cq, 0, IBV_WC_REM_ACCESS_ERR);
		expect_event(IBV_EVENT_QP_ACCESS_ERR, a->peer->qp);
		CHECK_EQ(counter("qp_failures"), failures + round);
		reconnect(a);
	}
}

TEST(stale_events_are_counted)
{
	long stale = counter("stale_events");

	order("event %d 0x7777777777777777", EVENT_QP_CATASTROPHIC);
	AWAIT(counter("stale_events") == stale + 1);
}

TEST(failed_commands_are_counted)
{
	long failures = counter("command_failures");

	check_traffic(new_pair());
	CHECK_EQ(counter("command_failures"), failures);
	order("command fail register_mr");
	CHECK(!ibv_reg_mr(dev.pd, &failures, sizeof(failures), 0));
	CHECK_EQ(counter("command_failures"), failures + 1);
}

static void expect_traced(const char *trace, const char *format, unsigned int number)
{
	char line[128];

	snprintf(line, sizeof(line), format, number);
	if (!strstr(trace, line))
		FAIL("no '%s' in: %s", line, trace);
}

TEST(commands_states_and_events_are_traced)
{
	uint32_t number, handle;
	const char *trace;
	struct end *a;

	if (access(TRACING "/trace", F_OK))
		skip("tracefs is not mounted");
	shell("cd " TRACING " && : >trace && echo 1 >events/qedr_rs/enable");
	a = new_pair();
	number = a->peer->qp->qp_num;
	handle = field(show_qp(a->peer->qp), "event_handle");
	post(a, .length = 8, .remote = a->peer->mr->length);
	expect_event(IBV_EVENT_QP_ACCESS_ERR, a->peer->qp);
	CHECK_EQ(state_of(a->peer->qp), IBV_QPS_ERR);
	OK(ibv_destroy_qp(a->peer->qp));
	trace = shell("echo 0 >" TRACING "/events/qedr_rs/enable && cat " TRACING "/trace");

	expect_traced(trace, " register_mr object=%#x status=0", a->mr->lkey >> 8);
	expect_traced(trace, " modify_qp object=%#x status=0", number);
	expect_traced(trace, " qp=%#x RTR -> RTS", number);
	expect_traced(trace, " qp_access_error handle=0xffffffff%08x", handle);
	expect_traced(trace, " qp=%#x RTS -> ERR", number);
	expect_traced(trace, " destroy_qp object=%#x status=0", number);
}
