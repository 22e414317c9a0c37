// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An unprivileged program cannot use keys that are not its own, flood the log, or pin memory past its limit. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "harness.h"
#include "machine.h"

#define LOCKABLE (8 * MiB)
#define LENGTH 64

/* Tries each use of a key from a QP of `dev`. The region is at `address`. */
static void check_key_is_refused(uint32_t key, uint64_t address)
{
	static struct end *a;
	struct ibv_sge sge = { address, LENGTH, key };
	struct ibv_recv_wr *bad, receive = { .sg_list = &sge, .num_sge = 1 };
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	struct request request;

	a = a ?: new_pair();
	for (int use = 0; use < 4; use++) {
		bool remote = use / 2;

		build(&request, a, .opcode = opcodes[use % 2], .length = LENGTH);
		if (remote) {
			request.wr.wr.rdma.remote_addr = address;
			request.wr.wr.rdma.rkey = key;
		} else {
			request.sge[0] = sge;
		}
		OK(try_send(a, &request));
		if (remote)
			expect_refusal(a, 0, IBV_WC_REM_ACCESS_ERR);
		else
			expect_status(a->send_cq, 0, IBV_WC_LOC_PROT_ERR);
		reconnect(a);
	}
	OK(ibv_post_recv(a->peer->qp, &receive, &bad));
	post(a, .opcode = IBV_WR_SEND, .length = LENGTH);
	expect_status(a->peer->recv_cq, 0, IBV_WC_LOC_PROT_ERR);
	reconnect(a);
	CHECK(is_zero(a->bytes, LENGTH) && is_zero(a->peer->bytes, LENGTH));
}

static void check_region_is_out_of_reach(struct ibv_mr *mr)
{
	fill(mr->addr, LENGTH, 1);
	check_key_is_refused(mr->lkey, (uintptr_t)mr->addr);
	CHECK(is_filled(mr->addr, LENGTH, 1));
}

TEST(key_of_another_domain)
{
	drop_privileges(LOCKABLE);
	check_region_is_out_of_reach(MUST(ibv_reg_mr(MUST(ibv_alloc_pd(dev.context)), map_memory(PAGE, MAP_PRIVATE), PAGE,
						     ALL_ACCESS)));
}

TEST(key_of_another_context)
{
	struct ibv_mr *mr;

	drop_privileges(LOCKABLE);
	mr = new_mr(PAGE, ALL_ACCESS);
	open_device();
	check_region_is_out_of_reach(mr);
}

/* Under this key, the kernel's own QPs name memory by its bus address. */
TEST(reserved_key)
{
	drop_privileges(LOCKABLE);
	check_key_is_refused(0, 16 * MiB);
}

TEST(overruns_do_not_flood_the_log)
{
	struct end *ends[50];
	struct ibv_cq *idle;
	int64_t start;

	watch_log();
	drop_privileges(LOCKABLE);
	idle = new_cq(1);
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		struct ibv_cq *cq = new_cq(1);

		ends[i] = new_end(.depth = cq->cqe + 2, .bytes = PAGE, .send_cq = cq, .recv_cq = cq);
		if (dev.iwarp)
			join(ends[i], new_end(.depth = 1, .bytes = PAGE, .send_cq = idle, .recv_cq = idle));
		else
			bring_to(ends[i]->qp, IBV_QPS_RTS, path_to(ends[i]->qp->qp_num));
	}
	start = now_ms();
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		post_writes(ends[i], ends[i]->send_cq->cqe + 2);
	/* One for each CQ, and one for each QP. */
	for (size_t i = 0; i < 2 * ARRAY_SIZE(ends); i++)
		next_event();
	/* On iWARP qed itself logs each, before the driver hears of it. */
	CHECK_THAT(times_logged("") - times_logged("IWARP_EVENT_TYPE_ASYNC_CQ_OVERFLOW"), <=, tolerable_messages(start));
}

static struct ibv_srq *try_srq(uint32_t depth, struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
	return ibv_create_srq_ex(dev.context, &(struct ibv_srq_init_attr_ex){
		.attr = { .max_wr = depth, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     (xrcd ? IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ : 0),
		.srq_type = xrcd ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd = dev.pd,
		.xrcd = xrcd,
		.cq = cq,
	});
}

enum kind { REGION, CQ, SEND_QUEUE, RECEIVE_QUEUE, SRQ, XRC_SRQ, KINDS };

static bool try_to_pin(enum kind kind, uint32_t size, struct ibv_cq *cq, struct ibv_xrcd *xrcd)
{
	switch (kind) {
	case REGION:
		return ibv_reg_mr(dev.pd, map_memory(32 * size, MAP_PRIVATE), 32 * size, ALL_ACCESS);
	case CQ:
		return ibv_create_cq(dev.context, size, NULL, NULL, 0);
	case SEND_QUEUE:
		return try_qp(cq, (struct ibv_qp_cap){ size, 1, 1, 1, 0 });
	case RECEIVE_QUEUE:
		return try_qp(cq, (struct ibv_qp_cap){ 1, size, 1, 1, 0 });
	default:
		return try_srq(size, kind == XRC_SRQ ? xrcd : NULL, cq);
	}
}

/* One large object is refused, and so is the last of many small ones. All that is pinned has been charged. */
TEST(locked_memory_limit)
{
	const long limit = 128 * KiB;

	for (enum kind kind = 0; kind < (dev.iwarp ? XRC_SRQ : KINDS); kind++) {
		long before = pinned_pages(), charged;
		int status, pipe_ends[2];
		pid_t child;

		OK(pipe(pipe_ends));
		child = fork();
		if (!child) {
			struct ibv_xrcd *xrcd;
			struct ibv_cq *cq;

			drop_privileges(limit);
			cq = new_cq(1);
			xrcd = dev.iwarp ? NULL : MUST(try_xrcd());
			charged = pinned_kib();
			REFUSED(try_to_pin(kind, 20000, cq, xrcd), ENOMEM);
			/* By default the ring would be made to fit. */
			OK(setenv("QEDR_OVERRUN_CQE", "65536", 1));
			REFUSED(try_cq_ex(1, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN), ENOMEM);
			CHECK_EQ(pinned_kib(), charged);
			for (long count = 0; try_to_pin(kind, 1, cq, xrcd); count++)
				CHECK_THAT(count, <, limit / PAGE);
			CHECK_EQ(errno, ENOMEM);
			charged = pinned_kib() * KiB;
			CHECK_EQ(write(pipe_ends[1], &charged, sizeof(charged)), sizeof(charged));
			pause();
		}
		OK(close(pipe_ends[1]));
		CHECK_EQ(read(pipe_ends[0], &charged, sizeof(charged)), sizeof(charged));
		CHECK(charged > limit / 2 && charged <= limit);
		CHECK_EQ((pinned_pages() - before) * PAGE, charged);
		OK(kill(child, SIGKILL));
		CHECK_EQ(wait(&status), child);
		AWAIT(pinned_pages() == before);
	}
}

/* The parent's rings and buffers stay the ones that the adapter has, whoever writes first. */
TEST(fork_takes_nothing_from_the_parent)
{
	struct end *a;
	int status;
	pid_t child;

	drop_privileges(LOCKABLE);
	a = new_pair(.srq = new_srq(16, 1));
	check_traffic(a);
	child = fork();
	if (!child) {
		memset(a->bytes, 0, a->mr->length);
		raise(SIGSTOP);
		_exit(pinned_kib() != 0);
	}
	CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
	check_traffic(a);
	OK(kill(child, SIGCONT));
	CHECK_EQ(wait(&status), child);
	CHECK_EQ(status, 0);
	check_traffic(a);
}
