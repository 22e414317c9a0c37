// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Starts the workers, does them harm at random, and prints the totals. The leader decides what
 * happens on both machines.
 *
 * usage: load lead|follow REMOTE_ADDRESS QPS SECONDS SEED
 *        load warm QPS
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "control.h"
#include "soak.h"

#define MEAN_PAUSE_MS 1500
#define LONGEST_FLAP_MS 1500

enum harm { KILL, FLAP, DROP_DOORBELLS, HARMS, STOP };

struct deed {
	enum harm harm;
	/* The worker to kill, or how long the link is down. */
	uint32_t argument;
};

static int workers, colleague;
static pid_t *pids;
static struct tally *tallies;
static unsigned int harms[HARMS];

static void start_worker(int index)
{
	unsigned int seed = random();

	pids[index] = fork();
	CHECK(pids[index] >= 0);
	if (pids[index])
		return;
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	OK(close(colleague));
	srandom(seed);
	work(1 + index, &tallies[index]);
}

/* The follower's workers end when the leader's tell them to, which may be before it has heard of that. */
static void watch_workers(void)
{
	int status;

	while (waitpid(-1, &status, WNOHANG) > 0)
		if (status)
			FAIL("a worker has ended with status %#x", status);
}

static void pause_ms(int64_t length)
{
	for (int64_t end = now_ms() + length; now_ms() < end; usleep(100 * 1000))
		watch_workers();
}

static void await_session(int index, unsigned int sessions)
{
	for (int64_t start = now_ms(); tallies[index].sessions < sessions; pause_ms(1))
		CHECK_THAT(now_ms() - start, <, 10 * PATIENCE_MS);
}

static void replace_worker(int index)
{
	struct tally *tally = &tallies[index];
	int status;

	OK(kill(pids[index], SIGKILL));
	CHECK_EQ(waitpid(pids[index], &status, 0), pids[index]);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	tally->killed = tally->posted - tally->completed - tally->flushed;
	start_worker(index);
}

static void carry_out(struct deed deed)
{
	harms[deed.harm]++;
	if (deed.harm == KILL) {
		replace_worker(deed.argument);
	} else if (deed.harm == FLAP) {
		order("link down");
		pause_ms(deed.argument);
		order("link up");
	} else {
		order("doorbells drop");
	}
}

static void await_colleague(void *message, size_t length)
{
	while (!is_readable(colleague, 200))
		watch_workers();
	if (!hear(colleague, message, length))
		FAIL("the other machine's supervisor has gone");
}

static void lead(int seconds)
{
	int64_t end = now_ms() + seconds * 1000LL;
	unsigned int victim = 0, sessions = 1;

	/* Each round does each harm on each machine, in a random order. */
	do {
		int turns[2 * HARMS] = {};

		for (int i = 0; i < 2 * HARMS; i++) {
			int other = random() % (i + 1);

			turns[i] = turns[other];
			turns[other] = i;
		}
		for (int i = 0; i < 2 * HARMS; i++) {
			struct deed deed = { turns[i] / 2, random() % LONGEST_FLAP_MS };

			pause_ms(random() % (2 * MEAN_PAUSE_MS));
			if (deed.harm == KILL) {
				/* One at a time, or a survivor could reach new QPs under its dead peers' numbers. */
				await_session(victim, sessions);
				deed.argument = victim = random() % workers;
				sessions = tallies[victim].sessions + 1;
			}
			if (turns[i] % 2) {
				carry_out(deed);
			} else {
				say(colleague, &deed, sizeof(deed));
				await_colleague(&deed, sizeof(deed));
			}
		}
	} while (now_ms() < end);

	await_session(victim, sessions);
	say(colleague, &(struct deed){ STOP, 0 }, sizeof(struct deed));
	for (int i = 0; i < workers; i++)
		tallies[i].stop = true;
}

static void follow(void)
{
	struct deed deed;

	while (await_colleague(&deed, sizeof(deed)), deed.harm != STOP) {
		carry_out(deed);
		say(colleague, &deed, sizeof(deed));
	}
}

static void report(int64_t start)
{
	struct tally sum = {};

	for (struct tally *tally = tallies; tally < tallies + workers; tally++) {
		CHECK(tally->checked_bytes);
		sum.posted += tally->posted;
		sum.completed += tally->completed;
		sum.flushed += tally->flushed;
		sum.killed += tally->killed;
		sum.checked_bytes += tally->checked_bytes;
	}
	CHECK_EQ(sum.posted, sum.completed + sum.flushed + sum.killed);
	printf("%d QPs for %ld s: %u kills, %u link flaps, %u doorbell overflows\n", workers * QPS_PER_WORKER,
	       (now_ms() - start) / 1000, harms[KILL], harms[FLAP], harms[DROP_DOORBELLS]);
	printf("%lu work requests: %lu completed, %lu flushed, %lu outstanding at a kill; %lu bytes checked\n",
	       sum.posted, sum.completed, sum.flushed, sum.killed, sum.checked_bytes);
}

/* qed allocates firmware's context memory when an id is first used, and keeps it. So do the driver's tables. */
static void warm(int qps)
{
	open_device();
	for (int i = 0; i < qps / QPS_PER_WORKER + 2; i++) {
		struct ibv_cq *cq = NULL;

		for (int vector = 0; vector < dev.context->num_comp_vectors; vector++)
			cq = MUST(ibv_create_cq(dev.context, 1, NULL, NULL, vector));
		new_mr(PAGE, ALL_ACCESS);
		for (int j = 0; j < QPS_PER_WORKER; j++)
			MUST(try_qp(cq, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }));
	}
}

int main(int argc, char **argv)
{
	int64_t start;
	int status;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc == 3 && !strcmp(argv[1], "warm")) {
		warm(atoi(argv[2]));
		return EXIT_SUCCESS;
	}
	CHECK_EQ(argc, 6);
	is_leader = !strcmp(argv[1], "lead");
	remote_address = argv[2];
	workers = (atoi(argv[3]) + QPS_PER_WORKER - 1) / QPS_PER_WORKER;
	CHECK_THAT(workers, >, 0);
	srandom(2 * atoi(argv[5]) + is_leader);
	pids = MUST(calloc(workers, sizeof(*pids)));
	tallies = map_memory(workers * sizeof(*tallies), MAP_SHARED);
	/* Load the providers once, and not in each worker. */
	ibv_get_device_list(NULL);

	for (int channel = 0; !is_leader && channel <= workers; channel++)
		listen_on(channel);
	colleague = meet(0);
	for (int i = 0; i < workers; i++) {
		start_worker(i);
		await_session(i, 1);
	}

	start = now_ms();
	if (is_leader)
		lead(atoi(argv[4]));
	else
		follow();
	while (wait(&status) > 0)
		CHECK_EQ(status, 0);
	report(start);
}
