// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Atomic operations, where the machine completes PCIe AtomicOps, and their refusal elsewhere. */
#include "harness.h"

static int try_atomic(struct end *a, enum ibv_wr_opcode opcode, size_t local, size_t remote,
		      uint64_t operand, uint64_t swap)
{
	struct request request;

	build(&request, a, .opcode = opcode, .length = 8, .local = local);
	request.wr.wr.atomic.remote_addr = (uintptr_t)a->peer->bytes + remote;
	request.wr.wr.atomic.rkey = a->peer->mr->rkey;
	request.wr.wr.atomic.compare_add = operand;
	request.wr.wr.atomic.swap = swap;
	return try_send(a, &request);
}

static struct end *atomic_pair(void)
{
	if (dev.attr.atomic_cap == IBV_ATOMIC_NONE)
		skip("the device has no atomics on this machine");
	return new_pair();
}

static uint64_t *words(struct end *end)
{
	return (uint64_t *)end->bytes;
}

TEST(fetch_and_add)
{
	struct end *a = atomic_pair();

	*words(a->peer) = 0x01020304fffffff0;
	for (int i = 0; i < 40; i++)
		OK(try_atomic(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8 * i, 0, 3, 0));
	for (int i = 0; i < 40; i++) {
		struct ibv_wc wc = expect(a->send_cq, 0);

		CHECK_EQ(wc.opcode, IBV_WC_FETCH_ADD);
		CHECK_EQ(wc.byte_len, 8);
		CHECK_EQ(words(a)[i], 0x01020304fffffff0 + 3 * i);
	}
	CHECK_EQ(*words(a->peer), 0x01020304fffffff0 + 3 * 40);
}

TEST(compare_and_swap)
{
	const uint64_t old = 0x0102030405060708, new = 0x1112131415161718;
	struct end *a = atomic_pair();

	*words(a->peer) = old;
	for (int match = 0; match <= 1; match++) {
		OK(try_atomic(a, IBV_WR_ATOMIC_CMP_AND_SWP, 8 * match, 0, match ? old : old + 1, new));
		CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_COMP_SWAP);
		CHECK_EQ(words(a)[match], old);
		CHECK_EQ(*words(a->peer), match ? new : old);
	}
}

TEST(misaligned_target)
{
	struct end *a = atomic_pair();

	OK(try_atomic(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 4, 1, 0));
	expect_status(a->send_cq, 0, IBV_WC_REM_INV_REQ_ERR);
	CHECK(is_zero(a->peer->bytes, 16));
}

TEST(target_without_the_right)
{
	struct end *a = atomic_pair(), *b = a->peer;

	b->mr = MUST(ibv_reg_mr(dev.pd, b->bytes, PAGE, ALL_ACCESS & ~IBV_ACCESS_REMOTE_ATOMIC));
	OK(try_atomic(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0, 1, 0));
	expect_status(a->send_cq, 0, IBV_WC_REM_ACCESS_ERR);
	CHECK(is_zero(b->bytes, 8));
}

TEST(accepted_only_if_advertised)
{
	CHECK_EQ(try_atomic(new_pair(), IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0, 1, 0),
		 dev.attr.atomic_cap == IBV_ATOMIC_NONE ? EINVAL : 0);
}
