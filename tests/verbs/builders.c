// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The ibv_wr_*() way to post. */
#include <endian.h>

#include "harness.h"

#define IMMEDIATES (IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM)
#define OPERATIONS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ | \
		    (dev.iwarp ? 0 : IMMEDIATES))

static struct end *a, *b;
static struct ibv_qp_ex *qp;

static void start_with(uint64_t operations)
{
	a = join(new_end(.depth = 8, .sges = MAX_SGES, .max_inline = MAX_INLINE, .send_ops = operations), new_end());
	b = a->peer;
	qp = MUST(ibv_qp_to_qp_ex(a->qp));
	qp->wr_flags = IBV_SEND_SIGNALED;
	fill(a->bytes, PAGE, 1);
	ibv_wr_start(qp);
}

static uint64_t remote(size_t offset)
{
	return (uintptr_t)b->bytes + offset;
}

static void set_buffer(size_t offset, uint32_t length)
{
	ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->bytes + offset, length);
}

static void add_write(uint64_t id, size_t offset)
{
	qp->wr_id = id;
	ibv_wr_rdma_write(qp, b->mr->rkey, remote(offset));
	set_buffer(0, 100);
}

ROCE_TEST(every_transfer_in_one_batch)
{
	start_with(OPERATIONS);
	for (int id = 0; id < 3; id++)
		post_receive(b, id, id * PAGE, PAGE);

	ibv_wr_send(qp);
	set_buffer(0, 10);
	ibv_wr_send_imm(qp, htobe32(0x01020304));
	ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){ sge_of(a, 0, 7), sge_of(a, 7, 13) });
	ibv_wr_rdma_write_imm(qp, b->mr->rkey, remote(2 * PAGE), htobe32(0x05060708));
	ibv_wr_set_inline_data(qp, a->bytes, 30);
	ibv_wr_rdma_write(qp, b->mr->rkey, remote(3 * PAGE));
	ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){ { a->bytes, 3 }, { a->bytes + 3, 37 } });
	ibv_wr_rdma_read(qp, b->mr->rkey, remote(3 * PAGE));
	set_buffer(PAGE, 40);
	OK(ibv_wr_complete(qp));

	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_SEND);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_SEND);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_RDMA_WRITE);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_RDMA_WRITE);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_RDMA_READ);
	CHECK_EQ(expect(b->recv_cq, 0).byte_len, 10);
	CHECK_EQ(be32toh(expect(b->recv_cq, 1).imm_data), 0x01020304);
	CHECK_EQ(be32toh(expect(b->recv_cq, 2).imm_data), 0x05060708);
	for (int i = 0; i < 4; i++)
		CHECK(is_filled(b->bytes + i * PAGE, 10 * (i + 1), 1));
	CHECK(is_filled(a->bytes + PAGE, 40, 1));
}

IWARP_TEST(every_transfer_without_immediates_in_one_batch)
{
	start_with(OPERATIONS);
	for (int id = 0; id < 2; id++)
		post_receive(b, id, id * PAGE, PAGE);

	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, a->bytes, 10);
	ibv_wr_send(qp);
	ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){ sge_of(a, 0, 7), sge_of(a, 7, 13) });
	ibv_wr_rdma_write(qp, b->mr->rkey, remote(2 * PAGE));
	ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){ { a->bytes, 3 }, { a->bytes + 3, 27 } });
	ibv_wr_rdma_read(qp, b->mr->rkey, remote(2 * PAGE));
	set_buffer(PAGE, 30);
	OK(ibv_wr_complete(qp));

	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_SEND);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_SEND);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_RDMA_WRITE);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_RDMA_READ);
	CHECK_EQ(expect(b->recv_cq, 0).byte_len, 10);
	CHECK_EQ(expect(b->recv_cq, 1).byte_len, 20);
	for (int i = 0; i < 3; i++)
		CHECK(is_filled(b->bytes + i * PAGE, 10 * (i + 1), 1));
	CHECK(is_filled(a->bytes + PAGE, 30, 1));
}

ROCE_TEST(atomic_operations)
{
	if (dev.attr.atomic_cap == IBV_ATOMIC_NONE)
		skip("the device has no atomics on this machine");
	start_with(IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP);
	ibv_wr_atomic_fetch_add(qp, b->mr->rkey, remote(0), 5);
	set_buffer(0, 8);
	ibv_wr_atomic_cmp_swp(qp, b->mr->rkey, remote(0), 5, 9);
	set_buffer(0, 8);
	OK(ibv_wr_complete(qp));
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_FETCH_ADD);
	CHECK_EQ(expect(a->send_cq, 0).opcode, IBV_WC_COMP_SWAP);
	CHECK_EQ(*(uint64_t *)a->bytes, 5);
	CHECK_EQ(*(uint64_t *)b->bytes, 9);
}

/* Nothing of the batch before was posted, and both ways to post still work. */
static void check_discarded(void)
{
	ibv_wr_start(qp);
	add_write(7, 0);
	OK(ibv_wr_complete(qp));
	expect(a->send_cq, 7);
	check_traffic(a);
	CHECK(is_zero(b->bytes + PAGE, PAGE));
}

TEST(abort_discards_the_batch)
{
	start_with(OPERATIONS);
	add_write(1, PAGE);
	add_write(2, PAGE);
	ibv_wr_abort(qp);
	check_discarded();
}

TEST(invalid_request_discards_the_batch)
{
	start_with(OPERATIONS);
	add_write(1, PAGE);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, a->bytes, MAX_INLINE + 1);
	add_write(2, PAGE);
	CHECK_EQ(ibv_wr_complete(qp), EINVAL);
	check_discarded();
}

TEST(full_queue_discards_the_batch)
{
	start_with(OPERATIONS);
	for (int id = 0; id < 1000; id++)
		add_write(id, PAGE);
	CHECK_EQ(ibv_wr_complete(qp), ENOMEM);
	check_discarded();
}

TEST(operation_that_the_adapter_lacks)
{
	struct ibv_qp_init_attr_ex init = end_attributes((struct end_options){ .send_ops = IBV_QP_EX_WITH_TSO });

	REFUSED(ibv_create_qp_ex(dev.context, &init), EOPNOTSUPP);
}
