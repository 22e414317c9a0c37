// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Sixteen client processes use the server of protocol.h, and one is killed in mid-flight. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "harness.h"
#include "protocol.h"

#define CLIENTS 16
/* How many requests each client must complete before the kill, and again after it. */
#define REQUESTS 30

static struct {
	_Atomic uint16_t port;
	_Atomic bool stop;
	_Atomic unsigned int done[CLIENTS];
} *shared;

static pid_t start_client(unsigned int number)
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	if (pid)
		return pid;
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	AWAIT(shared->port);
	run_client(shared->port, number, &shared->done[number], &shared->stop);
	exit(EXIT_SUCCESS);
}

static void await_progress(unsigned int first_client)
{
	unsigned int goals[CLIENTS];

	for (unsigned int i = first_client; i < CLIENTS; i++)
		goals[i] = shared->done[i] + REQUESTS;
	for (unsigned int i = first_client; i < CLIENTS; i++)
		AWAIT(shared->done[i] >= goals[i]);
}

TEST(sixteen_clients_and_one_dies)
{
	struct server_counts *counts;
	struct rdma_cm_id *listener;
	pid_t clients[CLIENTS];
	int status;

	/* The clients must not inherit the server's descriptors. */
	shared = map_memory(sizeof(*shared), MAP_SHARED);
	for (unsigned int i = 0; i < CLIENTS; i++)
		clients[i] = start_client(i);
	listener = cm_listen();
	counts = start_server(listener);
	shared->port = rdma_get_src_port(listener);

	await_progress(0);
	CHECK_EQ(counts->connections, CLIENTS);
	CHECK_EQ(counts->failed_work, 0);
	OK(kill(clients[0], SIGKILL));
	AWAIT(counts->disconnections == 1);
	await_progress(1);

	shared->stop = true;
	for (unsigned int i = 1; i < CLIENTS; i++) {
		CHECK_EQ(waitpid(clients[i], &status, 0), clients[i]);
		CHECK_EQ(status, 0);
	}
	AWAIT(counts->disconnections == CLIENTS);
	CHECK_THAT(counts->limit_events, >, 1);
	printf("# %u replies, %u SRQ limit events\n", counts->replies, counts->limit_events);
	/* The server's threads are still running. */
	fflush(stdout);
	_exit(EXIT_SUCCESS);
}
