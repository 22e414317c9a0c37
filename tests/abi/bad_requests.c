// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Requests that no provider would send are refused, and leave nothing pinned or allocated. */
#include <sys/mman.h>

#include "harness.h"
#include "raw.h"

/* qed counts a ring's pages in 16 bits. */
#define TOO_MANY_PAGES ((UINT16_MAX + 1) * PAGE)

static struct ring unmapped_ring(void)
{
	struct ring ring = new_ring(64 * PAGE);

	/* A hole could be filled by the next mmap(). */
	OK(mprotect((void *)ring.address + PAGE, PAGE, PROT_NONE));
	return ring;
}

static struct ring misaligned_ring(void)
{
	return (struct ring){ new_ring(3 * PAGE).address + 32, 2 * PAGE };
}

static void check_cq_refused(uint32_t entries, struct ring ring, int error)
{
	cq_reply cq;

	CHECK_EQ(raw_create_cq(entries, ring, &cq), error);
	CHECK_EQ(pinned_kib(), 0);
}

TEST(cq_ring_too_short)
{
	raw_start();
	check_cq_refused(1, (struct ring){ new_ring(PAGE).address, 0 }, EINVAL);
	/* 128 entries fill a page, and one more has to stay free. */
	check_cq_refused(128, new_ring(PAGE), EINVAL);
	check_cq_refused(100000, new_ring(PAGE), EINVAL);
}

TEST(cq_ring_too_long)
{
	raw_start();
	check_cq_refused(TOO_MANY_PAGES / 32 - 1, new_ring(TOO_MANY_PAGES), EINVAL);
}

TEST(cq_ring_misplaced)
{
	raw_start();
	check_cq_refused(200, misaligned_ring(), EINVAL);
	check_cq_refused(200, unmapped_ring(), EFAULT);
	check_cq_refused(200, (struct ring){ -PAGE, 2 * PAGE }, EINVAL);
}

TEST(cq_request_cut_short)
{
	struct ib_uverbs_create_cq core = { .cqe = 1, .comp_channel = -1 };
	uint64_t address = new_ring(PAGE).address;
	cq_reply cq;

	raw_start();
	CHECK_EQ(raw_command(IB_USER_VERBS_CMD_CREATE_CQ, BYTES(core), BYTES(address), BYTES(cq)), EINVAL);
	CHECK_EQ(raw_command(IB_USER_VERBS_CMD_CREATE_CQ, BYTES(core), NO_BYTES, BYTES(cq)), EINVAL);
}

static uint32_t start_with_cq(void)
{
	cq_reply cq;

	raw_start();
	OK(raw_create_cq(16, new_ring(PAGE), &cq));
	return cq.core.cq_handle;
}

/* As the send ring, and as the receive ring, when the send ring has been pinned already. */
static void check_work_ring_refused(struct ring bad, int error)
{
	uint32_t cq = start_with_cq();
	long pinned = pinned_kib();
	qp_reply qp;

	CHECK_EQ(raw_create_qp(cq, 1, (struct qp_request){ 0, 1, bad, new_ring(PAGE) }, &qp), error);
	CHECK_EQ(raw_create_qp(cq, 1, (struct qp_request){ 0, 1, new_ring(PAGE), bad }, &qp), error);
	CHECK_EQ(pinned_kib(), pinned);
}

TEST(work_ring_too_short_for_one_entry)
{
	check_work_ring_refused((struct ring){ new_ring(PAGE).address, 8 }, EINVAL);
	check_work_ring_refused((struct ring){ new_ring(PAGE).address, 0 }, EINVAL);
}

TEST(work_ring_too_long)
{
	check_work_ring_refused(new_ring(TOO_MANY_PAGES), EINVAL);
}

/* qed keeps an iWARP QP's page lists itself, and they have a fixed size. */
IWARP_TEST(work_rings_fill_the_page_lists_and_no_more)
{
	const size_t send = 1536 * PAGE, receive = 512 * PAGE;
	uint32_t cq = start_with_cq();
	long pinned = pinned_kib();
	qp_reply qp;

	CHECK_EQ(raw_create_qp(cq, 1, (struct qp_request){ 0, 1, new_ring(send + PAGE), new_ring(PAGE) }, &qp), EINVAL);
	CHECK_EQ(raw_create_qp(cq, 1, (struct qp_request){ 0, 1, new_ring(PAGE), new_ring(receive + PAGE) }, &qp), EINVAL);
	CHECK_EQ(pinned_kib(), pinned);
	OK(raw_create_qp(cq, 1, (struct qp_request){ 0, 1, new_ring(send), new_ring(receive) }, &qp));
}

TEST(work_ring_that_is_one_page_in_16_bits)
{
	check_work_ring_refused(new_ring(TOO_MANY_PAGES + PAGE), EINVAL);
}

TEST(work_ring_misplaced)
{
	check_work_ring_refused(misaligned_ring(), EINVAL);
	check_work_ring_refused(unmapped_ring(), EFAULT);
}

/* qed hands out the lowest free id, so an object that leaked would change the next one's. */
TEST(cq_response_cannot_be_written)
{
	struct ib_uverbs_destroy_cq_resp destroyed;
	struct ib_uverbs_destroy_cq destroy = {};
	cq_reply before, after;

	raw_start();
	OK(raw_create_cq(16, new_ring(PAGE), &before));
	destroy.cq_handle = before.core.cq_handle;
	OK(raw_command(IB_USER_VERBS_CMD_DESTROY_CQ, BYTES(destroy), NO_BYTES, BYTES(destroyed)));

	raw.writable_bytes = sizeof(before.core);
	check_cq_refused(16, new_ring(PAGE), EFAULT);
	OK(raw_create_cq(16, new_ring(PAGE), &after));
	CHECK_EQ(after.driver.icid, before.driver.icid);
}

TEST(qp_response_cannot_be_written)
{
	struct qp_request rings = { 0, 1, new_ring(PAGE), new_ring(PAGE) };
	struct ib_uverbs_destroy_cq destroy = { .cq_handle = start_with_cq() };
	struct ib_uverbs_destroy_cq_resp destroyed;
	qp_reply qp;

	raw.writable_bytes = sizeof(qp.core);
	CHECK_EQ(raw_create_qp(destroy.cq_handle, 1, rings, &qp), EFAULT);
	OK(raw_command(IB_USER_VERBS_CMD_DESTROY_CQ, BYTES(destroy), NO_BYTES, BYTES(destroyed)));
	CHECK_EQ(pinned_kib(), 0);
}

TEST(context_response_cannot_be_written)
{
	struct ib_uverbs_get_context core = {};
	context_reply reply;

	raw_open();
	/* More often than the adapter has doorbell windows. */
	for (int i = 0; i < 2100; i++) {
		raw.writable_bytes = sizeof(reply.core);
		CHECK_EQ(raw_command(IB_USER_VERBS_CMD_GET_CONTEXT, BYTES(core), NO_BYTES, BYTES(reply)), EFAULT);
	}
	raw_start();
}

TEST(only_the_own_doorbell_window_can_be_mapped)
{
	size_t size;

	raw_start();
	size = raw.context.driver.db_size;
	CHECK(mmap(NULL, size + PAGE, PROT_WRITE, MAP_SHARED, raw.fd, 0) == MAP_FAILED);
	CHECK(mmap(NULL, size, PROT_WRITE, MAP_SHARED, raw.fd, size) == MAP_FAILED);
	CHECK(mmap(NULL, size, PROT_WRITE, MAP_PRIVATE, raw.fd, 0) == MAP_FAILED);
	CHECK(mmap(NULL, size, PROT_WRITE, MAP_SHARED, raw.fd, 0) != MAP_FAILED);
}

static int create_cq_with_flags(uint32_t flags)
{
	REPLY(struct ib_uverbs_ex_create_cq_resp, struct cq_response) reply;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_ex_cmd_hdr extended;
		struct ib_uverbs_ex_create_cq core;
		struct ring ring;
	} message = {
		{ IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ, sizeof(message.core) / 8,
		  sizeof(reply.core) / 8 },
		{ (uintptr_t)&reply, sizeof(message.ring) / 8, sizeof(reply.driver) / 8, 0 },
		{ .cqe = 16, .comp_channel = -1, .flags = flags },
		new_ring(16 * PAGE),
	};

	return write(raw.fd, &message, sizeof(message)) < 0 ? errno : 0;
}

TEST(cq_flags)
{
	raw_start();
	CHECK_EQ(create_cq_with_flags(IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION), EOPNOTSUPP);
	OK(create_cq_with_flags(IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN));
	CHECK_EQ(pinned_kib(), 16 * PAGE / KiB);
}

/* Creates a CQ that ignores overruns, with the extended command that a provider would not send. */
static uint32_t raw_flagged_cq(struct ring ring)
{
	struct PACKED {
		struct ib_uverbs_ex_create_cq_resp core;
		struct cq_response driver;
	} reply;
	struct PACKED {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_ex_cmd_hdr sizes;
		struct ib_uverbs_ex_create_cq core;
		struct ring driver;
	} message = {
		.header = { IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ, sizeof(message.core) / 8,
			    sizeof(reply.core) / 8 },
		.sizes = { (uintptr_t)&reply, sizeof(ring) / 8, sizeof(reply.driver) / 8, 0 },
		.core = { .cqe = 16, .comp_channel = -1, .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN },
		.driver = ring,
	};

	CHECK_EQ(write(raw.fd, &message, sizeof(message)), sizeof(message));
	return reply.core.base.cq_handle;
}

TEST(queues_that_a_flagged_cq_cannot_cover)
{
	struct ib_uverbs_destroy_qp_resp destroyed;
	struct ib_uverbs_destroy_qp destroy = {};
	struct qp_request rings;
	uint32_t cq;
	qp_reply qp;

	raw_start();
	/* 1,024 entries, of which 257 are never promised. */
	cq = raw_flagged_cq(new_ring(8 * PAGE));
	rings = (struct qp_request){ .sq = new_ring(8 * PAGE), .rq = new_ring(8 * PAGE) };
	OK(raw_create_qp(cq, 383, rings, &qp));
	destroy.qp_handle = qp.core.qp_handle;
	CHECK_EQ(raw_create_qp(cq, 1, rings, &qp), ENOMEM);
	OK(raw_command(IB_USER_VERBS_CMD_DESTROY_QP, BYTES(destroy), NO_BYTES, BYTES(destroyed)));
	CHECK_EQ(raw_create_qp(cq, 384, rings, &qp), ENOMEM);
	OK(raw_create_qp(cq, 383, rings, &qp));
}
