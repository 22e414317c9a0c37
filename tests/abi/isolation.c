// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What an unprivileged program can map, and what it learns from responses. These use today's message sizes. */
#include <endian.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include <rdma/qedr-abi.h>

#include "harness.h"
#include "raw.h"

static void start(void)
{
	raw.context_flags = QEDR_ALLOC_UCTX_DB_REC;
	raw_start();
}

static void *map_key(int fd, uint64_t key, size_t length)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, key);

	return memory == MAP_FAILED ? NULL : memory;
}

struct recorded_cq {
	uint32_t handle;
	uint64_t key;
};

static struct recorded_cq new_recorded_cq(void)
{
	REPLY(struct ib_uverbs_create_cq_resp, struct qedr_create_cq_uresp) reply;
	struct ib_uverbs_create_cq core = { .cqe = 16, .comp_channel = -1 };
	struct ring ring = new_ring(PAGE);

	OK(raw_command(IB_USER_VERBS_CMD_CREATE_CQ, BYTES(core), BYTES(ring), BYTES(reply)));
	CHECK(reply.driver.db_rec_addr);
	return (struct recorded_cq){ reply.core.cq_handle, reply.driver.db_rec_addr };
}

TEST(recovery_pages_of_another_context)
{
	struct recorded_cq cq;
	uint8_t *record;

	drop_privileges(MiB);
	start();
	cq = new_recorded_cq();
	record = memset(MUST(map_key(raw.fd, cq.key, PAGE)), 0xff, PAGE);

	start();
	for (uint64_t key = raw.context.driver.db_size; key < cq.key + 64 * PAGE; key += PAGE)
		REFUSED(map_key(raw.fd, key, PAGE), EINVAL);
	/* Keys count within a context, so the same one now names a page of its own. */
	CHECK_EQ(new_recorded_cq().key, cq.key);
	CHECK(is_zero(MUST(map_key(raw.fd, cq.key, PAGE)), PAGE));
	CHECK_EQ(record[0], 0xff);
}

TEST(mappings_cannot_reach_the_pages_beyond)
{
	struct recorded_cq cq;
	uint8_t *grown;
	size_t size;

	drop_privileges(MiB);
	start();
	size = raw.context.driver.db_size;
	cq = new_recorded_cq();
	new_recorded_cq();
	REFUSED(map_key(raw.fd, cq.key, 2 * PAGE), EINVAL);
	/* This mapping may grow, but nothing is there. */
	grown = mremap(MUST(map_key(raw.fd, cq.key, PAGE)), PAGE, 2 * PAGE, MREMAP_MAYMOVE);
	CHECK(grown == MAP_FAILED || (write(memfd_create("sink", 0), grown + PAGE, 1) < 0 && errno == EFAULT));
	CHECK(mremap(MUST(map_key(raw.fd, 0, size)), size, 2 * size, MREMAP_MAYMOVE) == MAP_FAILED);
}

/* One that is still mapped is not given to another, and one that was freed comes back clean. */
TEST(recovery_pages_of_destroyed_queues)
{
	struct ib_uverbs_destroy_cq_resp destroyed;
	uint8_t *kept[8];

	drop_privileges(MiB);
	start();
	for (size_t i = 0; i < 2 * ARRAY_SIZE(kept); i++) {
		struct recorded_cq cq = new_recorded_cq();
		struct ib_uverbs_destroy_cq destroy = { .cq_handle = cq.handle };
		uint8_t *record = MUST(map_key(raw.fd, cq.key, PAGE));

		CHECK(is_zero(record, PAGE));
		OK(raw_command(IB_USER_VERBS_CMD_DESTROY_CQ, BYTES(destroy), NO_BYTES, BYTES(destroyed)));
		REFUSED(map_key(raw.fd, cq.key, PAGE), EINVAL);
		fill(record, PAGE, i / 2);
		if (i % 2)
			OK(munmap(record, PAGE));
		else
			kept[i / 2] = record;
	}
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		CHECK(is_filled(kept[i], PAGE, i));
}

static void ring_once(uint8_t *window, const qp_reply *qp)
{
	atomic_thread_fence(memory_order_seq_cst);
	*(volatile uint32_t *)(window + qp->driver.sq_db_offset) = htole32(1 << 16 | qp->driver.sq_icid);
	atomic_thread_fence(memory_order_seq_cst);
}

/* Every context's window has the key 0, and they are different windows. */
ROCE_TEST(doorbells_of_another_context)
{
	struct ring cq_ring = new_ring(PAGE);
	struct qp_request rings = { 0, 1, new_ring(PAGE), new_ring(PAGE) };
	volatile struct requester_cqe *cqe = (void *)cq_ring.address;
	uint8_t *own;
	cq_reply cq;
	qp_reply qp;

	drop_privileges(MiB);
	raw_start();
	own = MUST(map_key(raw.fd, 0, raw.context.driver.db_size));
	OK(raw_create_cq(16, cq_ring, &cq));
	OK(raw_create_qp(cq.core.cq_handle, 8, rings, &qp));
	raw_connect(&qp);
	/* A write of nothing, without its buffer's element. */
	*(struct write_wqe *)rings.sq.address = (struct write_wqe){ .type = WQE_WRITE, .flags = WQE_SIGNALLED, .elements = 2 };

	raw_start();
	ring_once(MUST(map_key(raw.fd, 0, raw.context.driver.db_size)), &qp);
	settle();
	CHECK_EQ(cqe->flags, 0);
	ring_once(own, &qp);
	AWAIT(cqe->flags == CQE_FIRST_LAP);
}

/* More room than any response needs. */
struct reply {
	uint8_t bytes[256];
};

/* A byte of `layout` for each of the driver's: v is a value, and a dot must be zero, as must all the rest. */
static void check_response(uint32_t command, struct bytes core, struct bytes driver, size_t core_size, const char *layout,
			   struct reply *reply)
{
	const uint8_t *bytes = reply->bytes + core_size;

	OK(raw_command(command, core, driver, BYTES(*reply)));
	for (size_t i = 0; i < sizeof(*reply) - core_size; i++)
		if (i < strlen(layout) ? layout[i] == '.' && bytes[i] : bytes[i] && bytes[i] != UNWRITTEN)
			FAIL("byte %zu of the response to command %u is %#x", i, command, bytes[i]);
}

/* No field has room for a kernel address, or for a bus address: what is not a small number is zero. */
TEST(responses_hold_nothing_but_their_fields)
{
	struct qedr_alloc_ucontext_req flags = { QEDR_ALLOC_UCTX_DB_REC | QEDR_SUPPORT_DPM_SIZES, 0 };
	struct ring ring = new_ring(PAGE);
	struct qp_request rings = { 0, 1, new_ring(PAGE), new_ring(PAGE) };
	struct qedr_create_srq_ureq srq_rings = { new_ring(PAGE).address, new_ring(PAGE).address, PAGE };
	struct ib_uverbs_create_cq cq = { .cqe = 16, .comp_channel = -1 };
	struct ib_uverbs_create_srq srq = { .max_wr = 8, .max_sge = 1 };
	struct ib_uverbs_create_qp qp = {
		.max_send_wr = 8, .max_recv_wr = 8, .max_send_sge = 1, .max_recv_sge = 1, .qp_type = IBV_QPT_RC,
	};
	struct reply reply;

	drop_privileges(MiB);
	raw_open();
	check_response(IB_USER_VERBS_CMD_GET_CONTEXT, BYTES((struct ib_uverbs_get_context){}), BYTES(flags),
		       sizeof(struct ib_uverbs_get_context_resp),
		       "........" "vvv." "vv.." "vv.." "vv.." "v..." "v..." "v..." "vvv." "vvvv" "vvv." "vv......", &reply);
	check_response(IB_USER_VERBS_CMD_ALLOC_PD, BYTES((struct ib_uverbs_alloc_pd){}), NO_BYTES,
		       sizeof(struct ib_uverbs_alloc_pd_resp), "vv......", &reply);
	/* Each of the core's responses starts with the handle. */
	memcpy(&qp.pd_handle, &reply, sizeof(uint32_t));
	srq.pd_handle = qp.pd_handle;
	check_response(IB_USER_VERBS_CMD_CREATE_CQ, BYTES(cq), BYTES(ring), sizeof(struct ib_uverbs_create_cq_resp),
		       "vv.." "vv.." ".vv.....", &reply);
	memcpy(&qp.send_cq_handle, &reply, sizeof(uint32_t));
	qp.recv_cq_handle = qp.send_cq_handle;
	check_response(IB_USER_VERBS_CMD_CREATE_QP, BYTES(qp), BYTES(rings), sizeof(struct ib_uverbs_create_qp_resp),
		       dev.iwarp ? "vvv." "...." "vv.." "vv.." "vv.." "vv.." "vv.." "...." ".vv....." ".vv....." :
				   "vvv." "v..." "vv.." "vv.." "vv.." "vv.." "...." "...." ".vv....." ".vv.....", &reply);
	check_response(IB_USER_VERBS_CMD_CREATE_SRQ, BYTES(srq), BYTES(srq_rings), sizeof(struct ib_uverbs_create_srq_resp),
		       "vv......", &reply);
}

/* The driver fills these in for the core. A new QP has nothing to say, whatever others have left in memory. */
TEST(query_of_a_new_qp_shows_nothing_of_an_old_one)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {};
	struct end *a;

	drop_privileges(8 * MiB);
	a = new_pair();
	check_traffic(a);
	CHECK_EQ(state_of(a->qp), IBV_QPS_RTS);
	OK(ibv_destroy_qp(a->qp));
	OK(ibv_query_qp(new_end()->qp, &attr, (IBV_QP_DEST_QPN << 1) - 1, &init));
	CHECK(is_zero(&attr.ah_attr.grh.dgid, sizeof(union ibv_gid)));
	CHECK(is_zero(&attr.alt_ah_attr, sizeof(attr.alt_ah_attr)));
	CHECK_EQ(attr.dest_qp_num | attr.rq_psn | attr.sq_psn | attr.qkey | attr.qp_access_flags | attr.timeout, 0);
}
