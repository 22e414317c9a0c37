// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of commands.sh: runs a verb, one of whose firmware commands is late, fails or is lost.
 *
 * usage: misfire late|fail|lose TARGET...
 *        misfire                              lists the targets
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include "control.h"
#include "machine.h"
#include "pair.h"

#define LATE_MS 100
/* The size of the CQs and regions under test. */
#define BIG MiB

static enum { LATE, FAILED, LOST } fate;

static const struct target {
	const char *name;
	void (*run)(void);
	const char *command;
	/* How many such commands of the verb come before the one that is hit. */
	int spared;
	/* For a QP: the state before, and the one asked for. */
	enum ibv_qp_state from, to;
} *target;

static int64_t start_ms;
/* The least that must stay pinned in the end. If it is 0, nothing may. */
static long *kept_bytes;

static void aim(void)
{
	for (int i = 0; i < target->spared; i++)
		order("command spare %s", target->command);
	if (fate == LATE)
		order("command late %s %d", target->command, LATE_MS);
	else
		order("command %s %s", fate == LOST ? "lose" : "fail", target->command);
	start_ms = now_ms();
}

/* Takes a verb's errno. qed tells of a failure only for MRs, and of any command that it gave up on. */
static void judge(int error, int if_failed, int if_lost)
{
	CHECK_EQ(error, fate == LOST ? if_lost : fate == FAILED ? if_failed : 0);
	if (fate != FAILED)
		CHECK_THAT(now_ms() - start_ms, >=, LATE_MS);
}

static void keep_if(bool condition, long bytes)
{
	*kept_bytes += condition ? bytes : 0;
}

/* What an object pins. */
#define PINNED_BY(creation) ({ long before_ = pinned_kib(); creation; (pinned_kib() - before_) * KiB; })

static struct ibv_cq *try_big_cq(void)
{
	return ibv_create_cq(dev.context, BIG / 32, NULL, NULL, 0);
}

static void create_cq(void)
{
	aim();
	judge(try_big_cq() ? 0 : errno, 0, EBUSY);
	keep_if(fate == LOST, BIG);
}

static void destroy_cq(void)
{
	struct ibv_cq *cq = MUST(try_big_cq());

	aim();
	judge(ibv_destroy_cq(cq), 0, 0);
	keep_if(fate == LOST, BIG);
}

static void create_srq(void)
{
	aim();
	judge(ibv_create_srq(dev.pd, &(struct ibv_srq_init_attr){ .attr = { 16, 1, 0 } }) ? 0 : errno, 0, EBUSY);
	keep_if(fate == LOST, 2 * PAGE);
}

static void modify_srq(void)
{
	struct ibv_srq *srq = new_srq(16, 1);
	struct ibv_srq_attr attr = { .srq_limit = 4 };

	aim();
	judge(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), 0, EBUSY);
	OK(ibv_query_srq(srq, &attr));
	CHECK_EQ(attr.srq_limit, fate == LOST ? 0 : 4);
}

static void destroy_srq(void)
{
	struct ibv_srq *srq;
	long pinned = PINNED_BY(srq = new_srq(16, 1));

	aim();
	judge(ibv_destroy_srq(srq), 0, 0);
	keep_if(fate == LOST, pinned);
}

static void register_mr(void)
{
	aim();
	judge(ibv_reg_mr(dev.pd, map_memory(BIG, MAP_PRIVATE), BIG, ALL_ACCESS) ? 0 : errno, EINVAL, EBUSY);
	keep_if(fate == LOST, BIG);
}

/* Writes all of the peer's region, and checks that it arrives or is refused. */
static void check_key(struct end *a, enum ibv_wc_status status)
{
	memset(a->peer->bytes, 0, BIG);
	fill(a->bytes, BIG, 1);
	post(a, .length = BIG);
	expect_status(a->send_cq, 0, status);
	CHECK(status ? is_zero(a->peer->bytes, BIG) : is_filled(a->peer->bytes, BIG, 1));
}

/* After an error the region works and is pinned as before, and can be deregistered again. */
static void deregister_mr(void)
{
	struct end *a = new_pair(.bytes = BIG);
	struct ibv_mr gone = *a->peer->mr;
	long pinned = pinned_kib();

	aim();
	judge(ibv_dereg_mr(a->peer->mr), EINVAL, EBUSY);
	if (fate != LATE) {
		CHECK_EQ(pinned_kib(), pinned);
		check_key(a, IBV_WC_SUCCESS);
		OK(ibv_dereg_mr(a->peer->mr));
	}
	CHECK_EQ(pinned_kib(), pinned - BIG / KiB);
	/* The lost command could still hit a region with the same key. */
	if (fate == LOST)
		CHECK_THAT(new_mr(PAGE, ALL_ACCESS)->rkey, !=, gone.rkey);
	a->peer->mr = &gone;
	check_key(a, IBV_WC_REM_ACCESS_ERR);
}

/* Nobody is left to take an error, so the region goes, and its memory stays if firmware refuses twice. */
static void exit_with_mr(void)
{
	new_mr(BIG, ALL_ACCESS);
	aim();
	if (fate == FAILED)
		aim();
	keep_if(fate != LATE, BIG);
}

/* A QP that is its own peer. */
static struct ibv_qp *qp_in(enum ibv_qp_state state, struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .srq = srq, .cap = { 1, !srq, 1, !srq, 0 }, .qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = MUST(ibv_create_qp(dev.pd, &init));

	bring_to(qp, state == IBV_QPS_SQD ? IBV_QPS_RTS : state, path_to(qp->qp_num));
	if (state == IBV_QPS_SQD)
		OK(set_state(qp, state));
	return qp;
}

static void modify_qp(void)
{
	struct ibv_cq *cq = new_cq(16);
	struct ibv_qp *qp;
	long pinned = PINNED_BY(qp = qp_in(target->from, cq, NULL));
	struct ibv_qp_attr path = path_to(qp->qp_num);
	int mask = IBV_QP_STATE;
	enum ibv_qp_state state;

	path.qp_state = target->to;
	if (target->to <= IBV_QPS_RTS && target->to == target->from + 1)
		mask = step_mask(IBV_QPT_RC, target->to);
	else if (target->to == IBV_QPS_RTS)
		mask |= IBV_QP_MIN_RNR_TIMER;
	aim();
	judge(ibv_modify_qp(qp, &path, mask), 0, EBUSY);
	state = state_of(qp);
	if (fate == LOST)
		CHECK(state == target->from || state == IBV_QPS_ERR);
	if (fate == LATE)
		CHECK_EQ(state, target->to);
	OK(ibv_destroy_qp(qp));
	keep_if(fate == LOST, pinned);
}

static void query_qp(void)
{
	struct end *a = new_pair();
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	aim();
	judge(ibv_query_qp(a->qp, &attr, IBV_QP_STATE, &init), 0, EBUSY);
	CHECK_EQ(state_of(a->qp), IBV_QPS_RTS);
	check_traffic(a);
}

/* A QP that firmware still has can still complete into its CQ, and take from its SRQ. */
static void destroy_qp(void)
{
	struct ibv_srq *srq;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	long pinned = PINNED_BY((cq = new_cq(16), srq = new_srq(16, 1), qp = qp_in(IBV_QPS_RTS, cq, srq)));

	aim();
	judge(ibv_destroy_qp(qp), 0, 0);
	OK(ibv_destroy_srq(srq));
	OK(ibv_destroy_cq(cq));
	keep_if(fate == LOST, pinned);
}

#define VERB(name) { #name, name, #name, 0, 0, 0 }
#define QP_VERB(name, verb, command, spared) { name, verb, command, spared, 0, 0 }
#define STEP(name, command, spared, from, to) { name, modify_qp, command, spared, IBV_QPS_##from, IBV_QPS_##to }

static const struct target targets[] = {
	VERB(create_cq),
	VERB(destroy_cq),
	VERB(create_srq),
	VERB(modify_srq),
	VERB(destroy_srq),
	VERB(register_mr),
	VERB(deregister_mr),
	{ "exit_with_mr", exit_with_mr, "deregister_mr", 0, 0, 0 },
	STEP("create_responder", "create_qp", 0, INIT, RTR),
	STEP("create_requester", "create_qp", 0, RTR, RTS),
	STEP("ready_responder", "modify_qp", 0, RTR, RTS),
	STEP("change_responder", "modify_qp", 0, RTS, RTS),
	STEP("drain_requester", "modify_qp", 0, RTS, SQD),
	STEP("resume_requester", "modify_qp", 0, SQD, RTS),
	STEP("fail_responder", "modify_qp", 0, RTS, ERR),
	STEP("fail_requester", "modify_qp", 1, RTS, ERR),
	STEP("reset_responder", "destroy_qp", 0, RTS, RESET),
	STEP("reset_requester", "destroy_qp", 1, RTS, RESET),
	QP_VERB("query_responder", query_qp, "query_qp", 0),
	QP_VERB("query_requester", query_qp, "query_qp", 1),
	QP_VERB("stop_responder", destroy_qp, "modify_qp", 0),
	QP_VERB("stop_requester", destroy_qp, "modify_qp", 1),
	QP_VERB("destroy_responder", destroy_qp, "destroy_qp", 0),
	QP_VERB("destroy_requester", destroy_qp, "destroy_qp", 1),
};

/* Whatever the verb leaves goes with its process. */
static void misfire(void)
{
	long before = pinned_pages();
	int status;

	*kept_bytes = 0;
	watch_log();
	if (!fork()) {
		open_device();
		target->run();
		exit(EXIT_SUCCESS);
	}
	CHECK(wait(&status) > 0);
	if (status)
		exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
	if (*kept_bytes) {
		CHECK_THAT((pinned_pages() - before) * PAGE, >=, *kept_bytes);
		CHECK(times_logged("QEDR-0009"));
	} else {
		CHECK_EQ(pinned_pages(), before);
	}
}

int main(int argc, char **argv)
{
	const struct target *end = targets + ARRAY_SIZE(targets);

	for (target = targets; argc == 1 && target < end; target++)
		puts(target->name);
	if (argc == 1)
		return EXIT_SUCCESS;

	setvbuf(stdout, NULL, _IOLBF, 0);
	ibv_get_device_list(NULL);
	kept_bytes = map_memory(sizeof(*kept_bytes), MAP_SHARED);
	fate = !strcmp(argv[1], "late") ? LATE : !strcmp(argv[1], "fail") ? FAILED : LOST;
	for (int i = 2; i < argc; i++) {
		for (target = targets; strcmp(target->name, argv[i]); target++)
			CHECK(target + 1 < end);
		printf("%s %s\n", argv[1], target->name);
		misfire();
	}
}
