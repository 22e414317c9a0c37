// SPDX-License-Identifier: GPL-2.0 OR MIT
/* ibv_rereg_mr() changes a region's memory, rights or domain, and nothing of the old ones stays in force. */
#include <sys/mman.h>

#include "harness.h"

static int move(struct ibv_mr *mr, void *start, size_t length)
{
	return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, start, length, 0);
}

static int set_rights(struct ibv_mr *mr, int access)
{
	return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access);
}

static void check_write_arrives(struct end *a, uint32_t seed)
{
	fill(a->bytes, PAGE, seed);
	post(a, .id = 1, .length = PAGE);
	expect(a->send_cq, 1);
	CHECK(has_landed(a->peer->bytes, PAGE, seed));
}

static void check_write_is_refused(struct end *a)
{
	memset(a->peer->bytes, 0, PAGE);
	fill(a->bytes, PAGE, 9);
	post(a, .id = 2, .length = PAGE);
	expect_refusal(a, 2, IBV_WC_REM_ACCESS_ERR);
	CHECK(is_zero(a->peer->bytes, PAGE));
}

TEST(other_memory_under_the_same_key)
{
	struct end *a = new_pair(), *b = a->peer;
	uint8_t *old = b->bytes, *new = map_memory(2 * MiB, MAP_PRIVATE);
	uint32_t key = b->mr->rkey;
	long pinned = pinned_kib();

	check_write_arrives(a, 1);
	OK(move(b->mr, new + 100, MiB));
	CHECK_EQ(b->mr->rkey, key);
	CHECK_EQ(pinned_kib(), pinned - 64 + (MiB + HOST_PAGE) / KiB);
	b->bytes = new + MiB + 100 - PAGE;
	check_write_arrives(a, 2);
	CHECK(is_filled(old, PAGE, 1));
	b->bytes = old;
	check_write_is_refused(a);
	OK(ibv_dereg_mr(b->mr));
	CHECK_EQ(pinned_kib(), pinned - 64);
}

TEST(rights_come_and_go)
{
	struct end *a = new_pair();

	OK(set_rights(a->peer->mr, 0));
	OK(set_rights(a->peer->mr, ALL_ACCESS));
	check_write_arrives(a, 1);
	OK(set_rights(a->peer->mr, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ));
	check_write_is_refused(a);
}

TEST(pages_pinned_for_reading_never_become_writable)
{
	struct end *a = new_pair(), *b = a->peer;

	b->mr = MUST(ibv_reg_mr(dev.pd, b->bytes, PAGE, IBV_ACCESS_REMOTE_READ));
	CHECK_EQ(set_rights(b->mr, ALL_ACCESS), IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, EACCES);
	OK(ibv_rereg_mr(b->mr, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS, NULL, b->bytes, PAGE, ALL_ACCESS));
	check_write_arrives(a, 1);
}

TEST(another_domain)
{
	struct ibv_pd *other = MUST(ibv_alloc_pd(dev.context));
	struct end *a = new_pair();

	OK(ibv_rereg_mr(a->peer->mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0));
	CHECK_EQ(ibv_dealloc_pd(other), EBUSY);
	check_write_is_refused(a);
	OK(ibv_rereg_mr(a->peer->mr, IBV_REREG_MR_CHANGE_PD, dev.pd, NULL, 0, 0));
	OK(ibv_dealloc_pd(other));
	reconnect(a);
	check_write_arrives(a, 1);
}

TEST(a_refused_range_changes_nothing)
{
	struct end *a = new_pair();
	void *gone = map_memory(PAGE, MAP_PRIVATE);
	long pinned = pinned_kib();

	OK(munmap(gone, PAGE));
	CHECK_EQ(move(a->peer->mr, gone, PAGE), IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, EFAULT);
	CHECK_EQ(move(a->peer->mr, a->bytes, dev.attr.max_mr_size + 2 * PAGE), IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, EINVAL);
	CHECK_EQ(pinned_kib(), pinned);
	check_write_arrives(a, 1);
}
