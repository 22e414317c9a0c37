// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of kills.sh: starts unprivileged programs that make, use and destroy every kind of
 * object, and kills each at a random moment. Some have forked, and their child goes later.
 *
 * usage: churn KILLS SEED
 */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "pair.h"

#define BYTES (4 * PAGE)

static void destroy(struct end *end)
{
	OK(ibv_destroy_qp(end->qp));
	OK(ibv_dereg_mr(end->mr));
	OK(ibv_destroy_cq(end->send_cq));
}

static void use_everything(bool forks)
{
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD };
	struct ibv_srq *srq = new_srq(16, 1);
	struct end *a = join(new_end(.bytes = BYTES), new_end(.bytes = BYTES, .srq = srq));
	struct ibv_qp *qp;

	target.xrcd = MUST(try_xrcd());
	qp = MUST(ibv_create_qp_ex(dev.context, &target));
	bring_to(qp, IBV_QPS_RTR, path_to(qp->qp_num));
	if (forks && !fork())
		for (;;)
			pause();
	OK(ibv_req_notify_cq(a->send_cq, 0));
	post(a, .id = 1, .length = BYTES);
	expect(a->send_cq, 1);
	reconnect(a);
	/* This waits for a receive. */
	post(a, .opcode = IBV_WR_SEND, .length = BYTES);
	OK(ibv_destroy_qp(qp));
	OK(ibv_close_xrcd(target.xrcd));
	destroy(a->peer);
	destroy(a);
	OK(ibv_destroy_srq(srq));
}

__attribute__((noreturn)) static void *keep_using(UNUSED void *argument)
{
	for (;;)
		use_everything(false);
}

/* An endless program that does not fork has two threads. */
static pid_t start(bool forks, bool endless)
{
	pid_t child = fork();
	pthread_t thread;

	CHECK(child >= 0);
	setpgid(child, child);
	if (child)
		return child;
	open_device();
	drop_privileges(64 * MiB);
	if (endless && !forks)
		OK(pthread_create(&thread, NULL, keep_using, NULL));
	use_everything(forks);
	if (endless)
		keep_using(NULL);
	exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	int64_t span;
	int status;

	CHECK_EQ(argc, 3);
	srandom(atoi(argv[2]));
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	ibv_get_device_list(NULL);

	/* The moments are spread over the time that one life takes on this machine. The first warms its caches. */
	for (int i = 0; i < 2; i++) {
		span = now_ms();
		CHECK(waitpid(start(false, false), &status, 0) > 0 && !status);
		span = now_ms() - span;
	}
	for (int i = 0; i < atoi(argv[1]); i++) {
		pid_t child = start(i % 2, true);

		usleep(random() % (1000 * span + 1));
		OK(kill(child, SIGKILL));
		CHECK_EQ(waitpid(child, &status, 0), child);
		CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
		kill(-child, SIGKILL);
		while (wait(&status) > 0)
			;
	}
}
