// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Work that must not be done fails with the right status, touches nothing, and flushes the rest. */
#include "harness.h"

/*
 * iWARP's responder ends the connection, and the requester may have completed a write by then. A read cannot
 * complete, and neither can what follows it.
 */
static void check_connection_ends(struct end *a, struct request *failing)
{
	struct request after;

	build(&after, a, .opcode = IBV_WR_RDMA_READ, .id = 3);
	failing->wr.wr_id = 2;
	failing->wr.next = &after.wr;
	fill(a->bytes, PAGE, 1);

	OK(try_send(a, failing));
	expect_refusal(a, 2, IBV_WC_REM_ACCESS_ERR);
	expect_error(a->send_cq, 3);
	CHECK_EQ(next_event_of(a->peer->qp).event_type, IBV_EVENT_QP_ACCESS_ERR);
	AWAIT(state_of(a->peer->qp) == IBV_QPS_ERR);
	CHECK(is_filled(a->bytes, PAGE, 1));
	CHECK(is_zero(a->peer->bytes, 64 * KiB));
}

/* The failing request is unsignalled, and stands between one that succeeds and one that is flushed. */
static void check_fails(struct end *a, struct request *failing, enum ibv_wc_status status)
{
	struct request before, after;

	build(&before, a, .id = 1); /* A write of no bytes needs no valid key. */
	build(&after, a, .id = 3, .unsignalled = true);
	failing->wr.wr_id = 2;
	failing->wr.send_flags &= ~IBV_SEND_SIGNALED;
	failing->wr.next = &after.wr;
	fill(a->bytes, PAGE, 1);

	OK(try_send(a, &before));
	expect(a->send_cq, 1);
	OK(try_send(a, failing));
	CHECK_EQ(expect_status(a->send_cq, 2, status).qp_num, a->qp->qp_num);
	expect_status(a->send_cq, 3, IBV_WC_WR_FLUSH_ERR);
	AWAIT(state_of(a->qp) == IBV_QPS_ERR);
	CHECK(is_filled(a->bytes, PAGE, 1));
	CHECK(is_zero(a->peer->bytes, 64 * KiB));
}

static void check_work_fails(struct end *a, struct work work, enum ibv_wc_status status)
{
	struct request request;

	build_(&request, a, work);
	if (dev.iwarp && status == IBV_WC_REM_ACCESS_ERR)
		check_connection_ends(a, &request);
	else
		check_fails(a, &request, status);
}

static void reregister(struct end *end, struct ibv_pd *pd, size_t length, unsigned int access)
{
	end->mr = MUST(ibv_reg_mr(pd, end->bytes, length, access));
}

static const struct work write_64 = { .length = 64 };
static const struct work read_64 = { .opcode = IBV_WR_RDMA_READ, .length = 64 };

TEST(wrong_local_key)
{
	struct end *a = new_pair();
	struct request request;

	build_(&request, a, write_64);
	request.sge[0].lkey ^= 0x5500;
	check_fails(a, &request, IBV_WC_LOC_PROT_ERR);
}

TEST(local_range_one_byte_too_long)
{
	struct end *a = new_pair();

	reregister(a, dev.pd, 63, ALL_ACCESS);
	check_work_fails(a, write_64, IBV_WC_LOC_PROT_ERR);
}

TEST(read_into_a_read_only_region)
{
	struct end *a = new_pair();

	reregister(a, dev.pd, PAGE, 0);
	check_work_fails(a, read_64, IBV_WC_LOC_PROT_ERR);
}

TEST(deregistered_remote_key)
{
	struct end *a = new_pair();
	struct ibv_mr *gone = a->peer->mr, copy = *gone;

	a->peer->mr = &copy;
	OK(ibv_dereg_mr(gone));
	check_work_fails(a, write_64, IBV_WC_REM_ACCESS_ERR);
}

TEST(remote_range_one_byte_too_long)
{
	struct end *a = new_pair();

	reregister(a->peer, dev.pd, 63, ALL_ACCESS);
	check_work_fails(a, write_64, IBV_WC_REM_ACCESS_ERR);
}

TEST(remote_range_one_byte_too_early)
{
	check_work_fails(new_pair(), (struct work){ .length = 64, .remote = -1 }, IBV_WC_REM_ACCESS_ERR);
}

TEST(remote_region_of_another_domain)
{
	struct end *a = new_pair();

	reregister(a->peer, MUST(ibv_alloc_pd(dev.context)), PAGE, ALL_ACCESS);
	check_work_fails(a, write_64, IBV_WC_REM_ACCESS_ERR);
}

TEST(write_without_the_right)
{
	struct end *a = new_pair();

	reregister(a->peer, dev.pd, PAGE, ALL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE);
	check_work_fails(a, write_64, IBV_WC_REM_ACCESS_ERR);
	if (!dev.iwarp)
		expect_event(IBV_EVENT_QP_ACCESS_ERR, a->peer->qp);
	AWAIT(state_of(a->peer->qp) == IBV_QPS_ERR);
}

TEST(read_without_the_right)
{
	struct end *a = new_pair();

	reregister(a->peer, dev.pd, PAGE, ALL_ACCESS & ~IBV_ACCESS_REMOTE_READ);
	check_work_fails(a, read_64, IBV_WC_REM_ACCESS_ERR);
}

/* Adapters differ in which of the two statuses they give. */
ROCE_TEST(write_to_a_qp_that_allows_none)
{
	struct end *a = new_pair(), *b = a->peer;
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_READ };
	enum ibv_wc_status status;

	OK(ibv_modify_qp(b->qp, &attr, IBV_QP_ACCESS_FLAGS));
	fill(a->bytes, 64, 1);
	post_(a, write_64);
	status = next_completion(a->send_cq).status;
	CHECK(status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR);
	CHECK(is_zero(b->bytes, 64));
}

TEST(receive_buffer_too_short)
{
	struct end *a = new_pair(), *b = a->peer;

	post_receive(b, 7, 0, 63);
	post_receive(b, 8, 0, 64);
	fill(a->bytes, 64, 1);
	post(a, .opcode = IBV_WR_SEND, .id = 1, .length = 64);
	expect_refusal(a, 1, IBV_WC_REM_INV_REQ_ERR);
	expect_status(b->recv_cq, 7, IBV_WC_LOC_LEN_ERR);
	expect_status(b->recv_cq, 8, IBV_WC_WR_FLUSH_ERR);
	CHECK(!b->bytes[63]);
}

ROCE_TEST(send_waits_for_a_receive)
{
	struct end *a = new_pair();

	post(a, .opcode = IBV_WR_SEND, .id = 1, .length = 64);
	expect_empty(a->send_cq);
	post_receive(a->peer, 2, 0, 64);
	expect(a->send_cq, 1);
	expect(a->peer->recv_cq, 2);
}

IWARP_TEST(send_without_a_receive_ends_the_connection)
{
	struct end *a = new_pair(), *other = new_pair();

	post(a, .opcode = IBV_WR_SEND, .length = 64, .unsignalled = true);
	CHECK_EQ(next_event_of(a->peer->qp).event_type, IBV_EVENT_QP_FATAL);
	AWAIT(state_of(a->peer->qp) == IBV_QPS_ERR && state_of(a->qp) == IBV_QPS_ERR);
	check_traffic(other);
}

/* The first end gives up soon. */
static struct end *impatient_pair(uint8_t timeout)
{
	struct end *a = new_end(), *b = new_end();
	struct ibv_qp_attr path = path_to(b->qp->qp_num);

	path.timeout = timeout;
	path.retry_cnt = 1;
	path.rnr_retry = 1;
	bring_to(a->qp, IBV_QPS_RTS, path);
	return join(a, b);
}

ROCE_TEST(receiver_never_ready)
{
	struct work send = { .opcode = IBV_WR_SEND, .length = 64 };

	check_work_fails(impatient_pair(20), send, IBV_WC_RNR_RETRY_EXC_ERR);
}

ROCE_TEST(peer_has_gone)
{
	struct end *a = impatient_pair(12);

	OK(ibv_destroy_qp(a->peer->qp));
	post(a, .id = 1, .length = 64);
	expect_status(a->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
}

IWARP_TEST(peer_that_goes_flushes_the_receives)
{
	struct end *a = new_pair();

	post_receive(a, 1, 0, 64);
	OK(ibv_destroy_qp(a->peer->qp));
	expect_status(a->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
	AWAIT(state_of(a->qp) == IBV_QPS_ERR);
}

TEST(error_state_flushes_both_queues_in_order)
{
	struct end *a = stalled(new_end(.recv_cq = new_cq(64)));

	for (int id = 0; id < 20; id++) {
		post_receive(a, id, 0, 64);
		post(a, .opcode = IBV_WR_SEND, .id = id, .length = 64, .unsignalled = id % 2);
	}
	OK(set_state(a->qp, IBV_QPS_ERR));
	for (int id = 0; id < 20; id++) {
		expect_status(a->recv_cq, id, IBV_WC_WR_FLUSH_ERR);
		expect_status(a->send_cq, id, IBV_WC_WR_FLUSH_ERR);
	}
	expect_empty(a->send_cq);
}

/* This is how programs drain a QP. */
TEST(work_posted_in_the_error_state_is_flushed)
{
	struct end *a = new_pair();

	OK(set_state(a->qp, IBV_QPS_ERR));
	post(a, .id = 1, .length = 64);
	expect_status(a->send_cq, 1, IBV_WC_WR_FLUSH_ERR);
	post_receive(a, 2, 0, 64);
	expect_status(a->recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
}
