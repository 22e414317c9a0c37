// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The cost of a short connection, for both of its ends: a CQ and two QPs that carry one message. */
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "cm.h"
#include "meter.h"

#define DEPTH 256
#define SIZE 64
#define SAMPLES 51

enum step { CREATE, CONNECT, MESSAGE, DESTROY, STEPS };

static const char *const titles[STEPS] = {
	"Connection: create", "Connection: connect", "Connection: one message", "Connection: destroy",
};

static uint64_t costs[STEPS];

/* The instructions of the process that runs when nothing else does. */
static volatile uint64_t *idle;

#define ADD_TO(step, ...) do {						\
	uint64_t idle_before_ = *idle;					\
									\
	MEASURE(__VA_ARGS__);						\
	costs[step] += meter_ticks - (*idle - idle_before_);		\
} while (0)

/* An iWARP handshake sleeps, and the time stamp counter would count that too. */
static void count_idle_time(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (child)
		return;
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	OK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){}));
	asm volatile("0: addq $2, %0; jmp 0b" : "+m"(*idle));
}

/* The polls that find nothing are not counted. */
static void complete(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int polled;

	AWAIT(({ MEASURE(polled = ibv_poll_cq(cq, 1, &wc)); polled; }));
	costs[MESSAGE] += meter_ticks;
	CHECK(polled == 1 && wc.status == IBV_WC_SUCCESS);
}

static void live(struct ibv_mr *mr)
{
	struct end ends[2] = { { .mr = mr, .bytes = mr->addr }, { .mr = mr, .bytes = mr->addr } };
	struct ibv_cq *cq;

	ADD_TO(CREATE, cq = new_cq(4 * DEPTH));
	for (int i = 0; i < 2; i++)
		ADD_TO(CREATE, ends[i].qp = MUST(try_qp(cq, (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 0 })));
	ADD_TO(CONNECT, join(&ends[0], &ends[1]));
	ADD_TO(MESSAGE, post_receive(&ends[1], 0, SIZE, SIZE); post(&ends[0], .opcode = IBV_WR_SEND, .length = SIZE));
	complete(cq);
	complete(cq);
	for (int i = 0; i < 2; i++) {
		ADD_TO(DESTROY, OK(ibv_destroy_qp(ends[i].qp)));
		if (ends[i].id)
			ADD_TO(DESTROY, cm_destroy(ends[i].id));
	}
	ADD_TO(DESTROY, OK(ibv_destroy_cq(cq)));
}

/* qed spins while firmware works. The cheapest sample of each step has the least of that. */
int main(void)
{
	uint64_t least[STEPS], total = 0;
	struct ibv_mr *mr;

	open_device();
	idle = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	CHECK(idle != MAP_FAILED);
	if (dev.iwarp)
		count_idle_time();
	mr = new_mr(PAGE, ALL_ACCESS);
	for (int sample = 0; sample < SAMPLES; sample++) {
		memset(costs, 0, sizeof(costs));
		live(mr);
		for (enum step step = 0; step < STEPS; step++)
			if (!sample || costs[step] < least[step])
				least[step] = costs[step];
	}
	for (enum step step = 0; step < STEPS; step++) {
		printf("%s\t%lu\n", titles[step], least[step]);
		total += least[step];
	}
	printf("The life of a connection\t%lu\n", total);
}
