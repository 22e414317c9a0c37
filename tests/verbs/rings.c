// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Queues keep working when their rings and counters wrap, and when threads share them. */
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "harness.h"

/* The adapter counts work requests in 16 bits. */
TEST(counters_wrap)
{
	const uint32_t batch = 1000;
	struct end *a = new_pair(.depth = batch + 1);

	for (uint32_t first = 0; first < 67000; first += batch) {
		deliver(a, first, batch);
		for (uint32_t id = first; id < first + batch; id++)
			expect(a->peer->recv_cq, id);
	}
	check_traffic(a);
}

/* Entries of every size come to lie across the end of a small ring. */
TEST(entries_of_mixed_sizes_wrap)
{
	enum { LIST = 5 };
	struct end *a = new_pair(.depth = LIST + 1, .sges = MAX_SGES, .max_inline = MAX_INLINE);
	struct request list[LIST];
	uint32_t length[LIST];

	srandom(1);
	for (uint32_t round = 0; round < 300; round++) {
		size_t count = 1 + random() % LIST;

		for (size_t i = 0; i < count; i++) {
			uint32_t sges = 1 + random() % MAX_SGES, piece = 1 + random() % (MAX_INLINE / sges);

			length[i] = sges * piece;
			fill(a->bytes + i * KiB, length[i], round + i);
			build(&list[i], a, .id = i, .remote = i * KiB, .flags = random() % 2 ? IBV_SEND_INLINE : 0);
			for (uint32_t k = 0; k < sges; k++)
				list[i].sge[k] = sge_of(a, i * KiB + k * piece, piece);
			list[i].wr.num_sge = sges;
		}
		chain(list, count);
		OK(try_send(a, list));
		for (size_t i = 0; i < count; i++) {
			expect(a->send_cq, i);
			CHECK(has_landed(a->peer->bytes + i * KiB, length[i], round + i));
		}
	}
}

enum { THREADS = 2, PER_THREAD = 2000, TOTAL = THREADS * PER_THREAD };
static atomic_int next_id, polled, times_seen[TOTAL];

static void *post_some(void *end)
{
	for (int i = 0; i < PER_THREAD; i++)
		post(end, .id = next_id++, .length = 8);
	return NULL;
}

static bool poll_some(struct ibv_cq *cq)
{
	struct ibv_wc wc[3];
	int count;

	while ((count = ibv_poll_cq(cq, ARRAY_SIZE(wc), wc))) {
		CHECK(count > 0);
		for (int i = 0; i < count; i++) {
			CHECK_EQ(wc[i].status, IBV_WC_SUCCESS);
			CHECK(wc[i].wr_id < TOTAL);
			times_seen[wc[i].wr_id]++;
		}
		polled += count;
	}
	return polled >= TOTAL;
}

static void *poll_writes(void *end)
{
	AWAIT(poll_some(((struct end *)end)->send_cq));
	return NULL;
}

static void run_threads(void *(*body)(void *), struct end *end)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, body, end));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
}

/* Polling starts on a full CQ, so that the threads really compete. */
TEST(two_threads_post_and_two_poll)
{
	struct end *a = new_pair(.depth = TOTAL + 1);

	run_threads(post_some, a);
	settle();
	run_threads(poll_writes, a);
	expect_empty(a->send_cq);
	for (int id = 0; id < TOTAL; id++)
		CHECK_EQ(times_seen[id], 1);
}

/* In seccomp's strict mode, any system call but read, write and exit kills the process. */
TEST(data_path_makes_no_system_call)
{
	struct end *a = new_pair(), *b = a->peer;
	struct ibv_wc wc;

	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	for (int id = 0; id < 10; id++) {
		post_receive(b, id, 0, 64);
		post(a, .opcode = IBV_WR_SEND, .id = id, .length = 64);
		OK(ibv_req_notify_cq(b->recv_cq, 0));
		while (!ibv_poll_cq(b->recv_cq, 1, &wc))
			;
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
		while (!ibv_poll_cq(a->send_cq, 1, &wc))
			;
	}
	syscall(SYS_exit, EXIT_SUCCESS);
}
