// SPDX-License-Identifier: GPL-2.0
/* Fast registration, invalidation, and atomic operations on such memory. */

#include "kverbs.h"

/* Prime, so that no mistake in a page list's index can lead back to the right page. */
#define DISTINCT_PAGES 13

static void free_list(void *list)
{
	kvfree(list);
}

/* Registers so many pages, which go round the first DISTINCT_PAGES of the end's buffer. */
static int register_pages(struct end *end, struct ib_mr *mr, u32 pages, u32 offset)
{
	struct scatterlist *list = kvzalloc_objs(*list, pages);
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = mr, .access = ALL_ACCESS };
	u64 length = (u64)pages * PAGE_SIZE - offset;

	CHECK(list && !defer(free_list, list));
	sg_init_table(list, pages);
	for (u32 page = 0; page < pages; page++) {
		sg_dma_address(&list[page]) = end->dma + page % DISTINCT_PAGES * PAGE_SIZE;
		sg_dma_len(&list[page]) = PAGE_SIZE;
	}
	EQUAL(ib_map_mr_sg(mr, list, pages, &offset, PAGE_SIZE), pages);
	EQUAL(mr->length, length);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	return perform(end, &wr.wr);
}

static int post_read(struct end *end, u32 key, u64 address, u32 length)
{
	struct ib_sge sge = sge_of(end, 0, length);
	struct ib_rdma_wr wr = {
		.wr = { .opcode = IB_WR_RDMA_READ, .send_flags = IB_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = address,
		.rkey = key,
	};

	return ib_post_send(end->qp, &wr.wr, NULL);
}

/* Reads from the peer's region, and compares with that place in the peer's buffer. */
static int read_back(struct end *end, struct ib_mr *mr, u64 at, u32 length, u32 in_buffer)
{
	OK(post_read(end, mr->rkey, mr->iova + at, length));
	OK(expect(end->qp->send_cq, 0, IB_WC_SUCCESS));
	OK(memcmp(end->bytes, end->peer->bytes + in_buffer, length));
	return 0;
}

static int map_with_an_offset(void)
{
	struct ib_mr *mr = MUST(new_mr(3));
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;

	get_random_bytes(b->bytes, BUFFER_SIZE);
	OK(register_pages(b, mr, 3, 123));
	return read_back(a, mr, 0, mr->length, 123);
}

static int map_as_many_pages_as_advertised(void)
{
	u32 pages = device->attrs.max_fast_reg_page_list_len;
	struct ib_mr *mr = MUST(new_mr(pages));
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;

	EQUAL(PTR_ERR(new_mr(pages + 1)), -EINVAL);
	get_random_bytes(b->bytes, BUFFER_SIZE);
	OK(register_pages(b, mr, pages, 0));
	for (s64 page = pages - 1; page >= 0; page -= page > 100 ? 97 : 1)
		OK(read_back(a, mr, page * PAGE_SIZE, 64, page % DISTINCT_PAGES * PAGE_SIZE));
	return 0;
}

static int local_invalidate(void)
{
	struct ib_mr *mr = MUST(new_mr(1));
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;
	struct ib_send_wr invalidate = { .opcode = IB_WR_LOCAL_INV };

	for (int round = 0; round < 3; round++) {
		get_random_bytes(b->bytes, PAGE_SIZE);
		OK(register_pages(b, mr, 1, round));
		OK(read_back(a, mr, 0, 100, round));
		invalidate.ex.invalidate_rkey = mr->rkey;
		OK(perform(b, &invalidate));
	}
	OK(post_read(a, mr->rkey, mr->iova, 8));
	return expect_refusal(a, 0);
}

static int send_with_invalidate(void)
{
	struct ib_mr *mr = MUST(new_mr(1));
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;
	struct ib_send_wr send = { .opcode = IB_WR_SEND_WITH_INV };
	struct ib_wc wc;

	OK(register_pages(b, mr, 1, 0));
	OK(post_receive(b, 1, 8));
	send.ex.invalidate_rkey = mr->rkey;
	OK(perform(a, &send));
	OK(next_completion(b->qp->recv_cq, &wc));
	EQUAL(wc.wc_flags, IB_WC_WITH_INVALIDATE);
	EQUAL(wc.ex.invalidate_rkey, mr->rkey);
	OK(post_read(a, mr->rkey, mr->iova, 8));
	return expect_refusal(a, 0);
}

/* As the core's rdma_rw does it: the sink is a region of its own, which the read invalidates. */
static int read_with_invalidate(void)
{
	struct ib_mr *sink = MUST(new_mr(2));
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;
	struct ib_sge sge = { .length = PAGE_SIZE + 100 };
	struct ib_rdma_wr read = {
		.wr = { .opcode = IB_WR_RDMA_READ_WITH_INV, .send_flags = IB_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = b->dma,
		.rkey = pd->unsafe_global_rkey,
	};
	struct ib_wc wc;

	/* Only a region that is invalid can be registered again. */
	for (int round = 0; round < 3; round++) {
		get_random_bytes(b->bytes, sge.length);
		OK(register_pages(a, sink, 2, round));
		sge.addr = sink->iova;
		sge.lkey = read.wr.ex.invalidate_rkey = sink->lkey;
		OK(ib_post_send(a->qp, &read.wr, NULL) ?: next_completion(a->qp->send_cq, &wc));
		CHECK(wc.status == IB_WC_SUCCESS && wc.opcode == IB_WC_RDMA_READ);
		OK(memcmp(a->bytes + round, b->bytes, sge.length));
	}
	OK(post_read(b, sink->rkey, sink->iova, 8));
	return expect_refusal(b, 0);
}

/* On a machine without them, they must be refused. */
static int atomic_operations(void)
{
	struct ib_mr *mr = MUST(new_mr(1));
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;
	u64 *result = (u64 *)a->bytes, *target = (u64 *)b->bytes;
	struct ib_sge sge = sge_of(a, 0, 8);
	struct ib_atomic_wr wr = {
		.wr = { .opcode = IB_WR_ATOMIC_FETCH_AND_ADD, .sg_list = &sge, .num_sge = 1 },
		.compare_add = 5,
		.swap = 77,
	};

	OK(register_pages(b, mr, 1, 0));
	wr.remote_addr = mr->iova;
	wr.rkey = mr->rkey;
	CHECK(!IS_IWARP || device->attrs.atomic_cap == IB_ATOMIC_NONE);
	if (device->attrs.atomic_cap == IB_ATOMIC_NONE) {
		EQUAL(ib_post_send(a->qp, &wr.wr, NULL), -EINVAL);
		return 0;
	}
	OK(perform(a, &wr.wr));
	CHECK(*result == 0 && *target == 5);
	wr.wr.opcode = IB_WR_ATOMIC_CMP_AND_SWP;
	OK(perform(a, &wr.wr));
	CHECK(*result == 5 && *target == 77);
	return 0;
}

const struct test_case memory_cases[] = {
	CASE(map_with_an_offset),
	CASE(map_as_many_pages_as_advertised),
	CASE(local_invalidate),
	CASE(send_with_invalidate),
	IWARP_CASE(read_with_invalidate),
	CASE(atomic_operations),
	{}
};
