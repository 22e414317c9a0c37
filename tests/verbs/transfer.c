// SPDX-License-Identifier: GPL-2.0 OR MIT
/* SEND, WRITE and READ move the right bytes, and their completions say so. */
#include <endian.h>
#include <sys/mman.h>

#include "harness.h"

/* Around the edges of a word, an MTU and a page. */
static const uint32_t lengths[] = { 0, 1, 7, 64, 1023, 1024, 1025, 4096, 4097, 70001, MiB };

static void check_lengths(enum ibv_wr_opcode opcode, enum ibv_wc_opcode completion)
{
	struct end *a = new_pair(.bytes = 2 * MiB), *b = a->peer;
	const size_t local = 3, remote = PAGE - 5;
	uint8_t *from = opcode == IBV_WR_RDMA_READ ? b->bytes + remote : a->bytes + local;
	uint8_t *to = opcode == IBV_WR_RDMA_READ ? a->bytes + local : b->bytes + remote;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint32_t length = lengths[i];
		struct ibv_wc wc;

		fill(from, length + 1, i);
		if (opcode == IBV_WR_SEND)
			post_receive(b, i, remote, length + 100);
		post(a, .opcode = opcode, .id = i, .length = length, .local = local, .remote = remote);

		wc = expect(a->send_cq, i);
		CHECK_EQ(wc.opcode, completion);
		CHECK_EQ(wc.qp_num, a->qp->qp_num);
		if (opcode == IBV_WR_RDMA_READ)
			CHECK_EQ(wc.byte_len, length);
		if (opcode == IBV_WR_SEND) {
			wc = expect(b->recv_cq, i);
			CHECK_EQ(wc.opcode, IBV_WC_RECV);
			CHECK_EQ(wc.qp_num, b->qp->qp_num);
			CHECK_EQ(wc.byte_len, length);
			CHECK_EQ(wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), 0);
		}
		CHECK(opcode == IBV_WR_RDMA_WRITE ? has_landed(to, length, i) : is_filled(to, length, i));
		CHECK(!to[-1] && !to[length]);
	}
	expect_empty(b->recv_cq);
}

TEST(send)
{
	check_lengths(IBV_WR_SEND, IBV_WC_SEND);
}

TEST(write)
{
	check_lengths(IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE);
}

TEST(read)
{
	check_lengths(IBV_WR_RDMA_READ, IBV_WC_RDMA_READ);
}

/* The first WR of the list finds the queue idle and may be pushed directly; the second cannot be. */
static void check_immediate(enum ibv_wr_opcode opcode, enum ibv_wc_opcode completion, unsigned int flags)
{
	struct end *a = new_pair(.max_inline = 32), *b = a->peer;
	const uint32_t value = 0x01020304;
	struct request list[2];

	fill(a->bytes, 32, 1);
	for (size_t count = 1; count <= 2; count++) {
		for (size_t i = 0; i < count; i++) {
			post_receive(b, i, 0, 32);
			build(&list[i], a, .opcode = opcode, .id = i, .length = 32, .flags = flags,
			      .immediate = value);
		}
		chain(list, count);
		OK(try_send(a, list));
		for (size_t i = 0; i < count; i++) {
			struct ibv_wc wc = expect(b->recv_cq, i);

			CHECK_EQ(wc.opcode, completion);
			CHECK(wc.wc_flags & IBV_WC_WITH_IMM);
			CHECK_EQ(be32toh(wc.imm_data), value);
			CHECK_EQ(wc.byte_len, 32);
			expect(a->send_cq, i);
		}
		CHECK(is_filled(b->bytes, 32, 1));
	}
}

ROCE_TEST(send_immediate_on_idle_and_busy_queue)
{
	check_immediate(IBV_WR_SEND_WITH_IMM, IBV_WC_RECV, 0);
	check_immediate(IBV_WR_SEND_WITH_IMM, IBV_WC_RECV, IBV_SEND_INLINE);
}

ROCE_TEST(write_immediate_on_idle_and_busy_queue)
{
	check_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RECV_RDMA_WITH_IMM, 0);
	check_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RECV_RDMA_WITH_IMM, IBV_SEND_INLINE);
}

/* The source is not registered, is cut in two at an odd place, and is overwritten after the post. */
static void check_inline(struct end *a)
{
	for (uint32_t length = 1; length <= MAX_INLINE; length++) {
		uint32_t cut = length / 3;
		uint8_t source[MAX_INLINE];
		struct request request;

		fill(source, length, length);
		build(&request, a, .id = length, .flags = IBV_SEND_INLINE);
		request.sge[0] = (struct ibv_sge){ .addr = (uintptr_t)source, .length = cut };
		request.sge[1] = (struct ibv_sge){ .addr = (uintptr_t)source + cut, .length = length - cut };
		request.wr.num_sge = 2;
		OK(try_send(a, &request));
		explicit_bzero(source, length);
		expect(a->send_cq, length);
		CHECK(has_landed(a->peer->bytes, length, length));
		CHECK(!a->peer->bytes[length]);
	}
}

TEST(inline_data_of_every_length)
{
	check_inline(new_pair(.sges = 2, .max_inline = MAX_INLINE));
}

/* libqedr tolerates this, so programs do it. */
TEST(inline_data_that_was_not_asked_for)
{
	check_inline(new_pair(.sges = 2, .depth = 2));
}

/* Cuts 3,000 bytes into pieces that lie 8 KiB apart, in falling order. */
static void scatter(struct ibv_sge *sges, struct end *end, const uint32_t *pieces)
{
	for (size_t i = 0; i < MAX_SGES; i++)
		sges[i] = sge_of(end, (MAX_SGES - i) * 8 * KiB + i, pieces[i]);
}

static void check_pieces(const struct ibv_sge *sges, const uint8_t *whole)
{
	for (size_t i = 0; i < MAX_SGES; whole += sges[i++].length)
		OK(memcmp((void *)sges[i].addr, whole, sges[i].length));
}

TEST(scatter_and_gather)
{
	static const uint32_t sent[] = { 1, 1500, 499, 1000 }, received[] = { 1024, 3, 1972, 1 };
	struct end *a = new_pair(.sges = MAX_SGES), *b = a->peer;
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr *bad, receive = { .wr_id = 3, .sg_list = sges, .num_sge = MAX_SGES };
	struct request request;

	fill(b->bytes, 3000, 1);
	build(&request, a, .opcode = IBV_WR_RDMA_READ, .id = 1);
	scatter(request.sge, a, sent);
	request.wr.num_sge = MAX_SGES;
	OK(try_send(a, &request));
	CHECK_EQ(expect(a->send_cq, 1).byte_len, 3000);
	check_pieces(request.sge, b->bytes);

	request.wr.opcode = IBV_WR_RDMA_WRITE;
	request.wr.wr.rdma.remote_addr += PAGE;
	OK(try_send(a, &request));
	expect(a->send_cq, 1);
	CHECK(has_landed(b->bytes + PAGE, 3000, 1));

	scatter(sges, b, received);
	OK(ibv_post_recv(b->qp, &receive, &bad));
	request.wr.opcode = IBV_WR_SEND;
	OK(try_send(a, &request));
	CHECK_EQ(expect(b->recv_cq, 3).byte_len, 3000);
	check_pieces(sges, b->bytes);
}

TEST(only_signalled_requests_complete)
{
	struct end *a = new_pair(), *all = new_pair(.signal_all = true);

	for (int id = 0; id < 10; id++) {
		post(a, .id = id, .length = 8, .unsignalled = id % 5 != 4);
		post(all, .id = id, .length = 8, .unsignalled = true);
	}
	expect(a->send_cq, 4);
	expect(a->send_cq, 9);
	expect_empty(a->send_cq);
	for (int id = 0; id < 10; id++)
		expect(all->send_cq, id);
}

/* Without the fence, the send could leave before the read has brought its data. */
TEST(fence_waits_for_a_read)
{
	struct end *a = new_pair(.bytes = 2 * MiB), *b = a->peer;
	struct request list[2];

	fill(b->bytes + MiB - 64, 64, 1);
	post_receive(b, 2, MiB, 64);
	build(&list[0], a, .opcode = IBV_WR_RDMA_READ, .id = 1, .length = MiB);
	build(&list[1], a, .opcode = IBV_WR_SEND, .id = 2, .length = 64, .local = MiB - 64,
	      .flags = IBV_SEND_FENCE);
	chain(list, 2);
	OK(try_send(a, list));
	expect(b->recv_cq, 2);
	CHECK(is_filled(b->bytes + MiB, 64, 1));
}

ROCE_TEST(every_kind_of_address)
{
	for (int kind = 0; kind < 4; kind++) {
		dev.gid = find_gid(kind & 1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2, kind & 2);
		check_traffic(new_pair());
	}
}

/* One page of page addresses covers 2 MiB. Larger regions get a second level. */
TEST(every_page_of_a_large_region)
{
	const size_t length = 5 * MiB;
	struct end *a = new_pair(.bytes = length), *b = a->peer;

	b->bytes = map_memory(length + PAGE, MAP_SHARED) + 123;
	b->mr = MUST(ibv_reg_mr(dev.pd, b->bytes, length, ALL_ACCESS));
	fill(a->bytes, length, 1);
	post(a, .length = length);
	expect(a->send_cq, 0);
	CHECK(has_landed(b->bytes, length, 1));
}

TEST(region_at_another_address)
{
	const uint64_t iova = 0x7700000000 + 100;
	struct end *a = new_pair(), *b = a->peer;
	struct request request;

	b->mr = MUST(ibv_reg_mr_iova(dev.pd, b->bytes + 100, 3 * PAGE, iova, ALL_ACCESS));
	fill(a->bytes, 2 * PAGE, 1);
	build(&request, a, .length = 2 * PAGE);
	request.wr.wr.rdma.remote_addr = iova + 50;
	OK(try_send(a, &request));
	expect(a->send_cq, 0);
	CHECK(has_landed(b->bytes + 150, 2 * PAGE, 1));
}
