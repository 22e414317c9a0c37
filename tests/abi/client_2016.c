// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A program with the message sizes of 2016 still works. Both sizes call themselves ABI 8. */
#include <endian.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "harness.h"
#include "raw.h"

ROCE_TEST(maps_the_doorbells_and_writes)
{
	struct ring cq_ring = new_ring(HOST_PAGE);
	struct qp_request rings = { 0x1234, 0x5678, new_ring(HOST_PAGE), new_ring(HOST_PAGE) };
	volatile struct requester_cqe *cqe = (void *)cq_ring.address;
	uint8_t *doorbells, *buffer = map_memory(HOST_PAGE, MAP_PRIVATE);
	struct ib_uverbs_reg_mr_resp mr;
	cq_reply cq;
	qp_reply qp;

	raw_start();
	doorbells = mmap(NULL, raw.context.driver.db_size, PROT_WRITE, MAP_SHARED, raw.fd, raw.context.driver.db_pa);
	CHECK(doorbells != MAP_FAILED);
	raw_register(buffer, HOST_PAGE, &mr);
	OK(raw_create_cq(16, cq_ring, &cq));
	OK(raw_create_qp(cq.core.cq_handle, 8, rings, &qp));
	raw_connect(&qp);

	fill(buffer, 100, 1);
	*(struct write_wqe *)rings.sq.address = (struct write_wqe){
		.length = htole32(100),
		.type = WQE_WRITE,
		.flags = WQE_SIGNALLED,
		.elements = sizeof(struct write_wqe) / 16,
		.remote_address = htole64((uintptr_t)buffer + KiB),
		.rkey = htole32(mr.rkey),
		.sge_length = htole32(100),
		.sge_address = htole64((uintptr_t)buffer),
		.lkey = htole32(mr.lkey),
	};
	atomic_thread_fence(memory_order_seq_cst);
	*(volatile uint32_t *)(doorbells + qp.driver.sq_db_offset) = htole32(1 << 16 | qp.driver.sq_icid);
	atomic_thread_fence(memory_order_seq_cst);

	AWAIT(cqe->flags == CQE_FIRST_LAP);
	atomic_thread_fence(memory_order_acquire);
	CHECK_EQ(cqe->status, 0);
	CHECK_EQ(le16toh(cqe->completed), 1);
	CHECK_EQ(le64toh(cqe->qp_handle), 0x123400005678);
	CHECK(is_filled(buffer + KiB, 100, 1));
}

/* The most ring elements that a request takes. */
#define SEND_ELEMENTS (dev.iwarp ? 11 : 18)

TEST(responses)
{
	cq_reply cq;
	qp_reply qp;

	raw_start();
	CHECK_EQ(raw.context.driver.db_pa, 0);
	CHECK_EQ(raw.context.driver.max_send_wr, dev.attr.max_qp_wr);
	CHECK_EQ(raw.context.driver.max_recv_wr, dev.attr.max_qp_wr);
	CHECK_EQ(raw.context.driver.max_srq_wr, dev.attr.max_srq_wr);
	CHECK_EQ(raw.context.driver.sges_per_send_wr, SEND_ELEMENTS);
	CHECK_EQ(raw.context.driver.sges_per_recv_wr, MAX_SGES);

	OK(raw_create_cq(16, new_ring(HOST_PAGE), &cq));
	CHECK_EQ(cq.driver.db_offset, 0x260);
	CHECK_EQ(cq.driver.hole, 0);

	OK(raw_create_qp(cq.core.cq_handle, 8, (struct qp_request){ 0, 1, new_ring(HOST_PAGE), new_ring(HOST_PAGE) }, &qp));
	CHECK_EQ(qp.driver.qp_id, qp.core.qpn);
	CHECK_EQ(qp.driver.atomic_supported, dev.attr.atomic_cap != IBV_ATOMIC_NONE);
	CHECK_EQ(qp.driver.sq_db_offset, 0x210);
	CHECK_EQ(qp.driver.rq_db_offset, dev.iwarp ? 0x2d8 : 0x2c8);
	CHECK_EQ(qp.driver.sq_icid, qp.driver.rq_icid + !dev.iwarp);
	CHECK_EQ(qp.driver.rq_db2_offset, dev.iwarp ? 0x358 : 0);
	CHECK_EQ(qp.driver.sq_hole | qp.driver.rq_hole, 0);
}

TEST(limits_that_the_c_driver_has_wrong)
{
	raw_start();
	CHECK_EQ(raw.context.driver.sges_per_srq_wr, MAX_SGES);
	CHECK_EQ(raw.context.driver.max_cqes, dev.attr.max_cqe);
}

/* Released providers sent uninitialised bytes here. */
TEST(unknown_context_flags_are_ignored)
{
	uint32_t request[2] = { 0xfffffff8, 0 };
	context_reply reply;

	raw_open();
	OK(raw_command(IB_USER_VERBS_CMD_GET_CONTEXT, BYTES((struct ib_uverbs_get_context){}), BYTES(request),
		       BYTES(reply)));
	CHECK_EQ(reply.driver.sges_per_send_wr, SEND_ELEMENTS);
}
