// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Extended CQs. */
#include <endian.h>

#include "harness.h"

#define FIELDS (IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM)

static struct ibv_poll_cq_attr no_attributes;

static void check_fields(uint32_t flags)
{
	struct ibv_cq_ex *cq = MUST(try_cq_ex(64, FIELDS, flags));
	struct end *a = join(new_end(), new_end(.recv_cq = ibv_cq_ex_to_cq(cq)));

	CHECK_EQ(ibv_start_poll(cq, &no_attributes), ENOENT);
	for (int id = 0; id < 3; id++) {
		post_receive(a->peer, id, 0, 64);
		post(a, .opcode = dev.iwarp ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM, .id = id, .length = 10 + id,
		     .immediate = 20 + id);
		expect(a->send_cq, id);
	}

	AWAIT(!ibv_start_poll(cq, &no_attributes));
	for (int id = 0; id < 2; id++) {
		if (id)
			AWAIT(!ibv_next_poll(cq));
		CHECK_EQ(cq->wr_id, id);
		CHECK_EQ(cq->status, IBV_WC_SUCCESS);
		CHECK_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
		CHECK_EQ(ibv_wc_read_byte_len(cq), 10 + id);
		CHECK_EQ(ibv_wc_read_qp_num(cq), a->peer->qp->qp_num);
		CHECK_EQ(!(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM), dev.iwarp);
		if (!dev.iwarp)
			CHECK_EQ(be32toh(ibv_wc_read_imm_data(cq)), 20 + id);
	}
	ibv_end_poll(cq);
	/* The classic call goes on where the batch ended. */
	expect(a->peer->recv_cq, 2);
}

TEST(fields_of_a_receive)
{
	check_fields(0);
}

TEST(single_threaded)
{
	check_fields(IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
}

TEST(one_flush_entry_yields_every_request)
{
	struct ibv_cq_ex *cq = MUST(try_cq_ex(64, FIELDS, 0));
	struct end *a = stalled(new_end(.send_cq = ibv_cq_ex_to_cq(cq)));

	for (int id = 0; id < 5; id++)
		post(a, .opcode = IBV_WR_SEND, .id = id, .unsignalled = true);
	OK(set_state(a->qp, IBV_QPS_ERR));
	for (int id = 0; id < 5; id++) {
		AWAIT(!ibv_start_poll(cq, &no_attributes));
		CHECK_EQ(cq->wr_id, id);
		CHECK_EQ(cq->status, IBV_WC_WR_FLUSH_ERR);
		ibv_end_poll(cq);
	}
}

/* With never more than cqe unread, whatever the size and however long the poll goes on. */
TEST(posting_within_one_poll_does_not_overrun)
{
	for (int resized = 0; resized < 2; resized++) {
		struct ibv_cq_ex *cq = MUST(try_cq_ex(64, 0, 0));
		uint32_t depth = HOST_PAGE / 16;
		struct end *a = join(new_end(.depth = depth), new_end(.recv_cq = ibv_cq_ex_to_cq(cq), .depth = depth));

		while (resized && !ibv_resize_cq(a->peer->recv_cq, cq->cqe + 1))
			;
		deliver(a, 0, cq->cqe);
		OK(ibv_start_poll(cq, &no_attributes));
		for (int id = 0; id < 3 * cq->cqe; id++) {
			CHECK_EQ(cq->wr_id, id);
			CHECK_EQ(cq->status, IBV_WC_SUCCESS);
			deliver(a, id + cq->cqe, 1);
			OK(ibv_next_poll(cq));
		}
		ibv_end_poll(cq);
		expect_no_event();
	}
}

TEST(what_the_adapter_lacks_is_refused)
{
	MUST(try_cq_ex(64, IBV_WC_STANDARD_FLAGS, 0));
	REFUSED(try_cq_ex(64, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP, 0), EOPNOTSUPP);
	REFUSED(try_cq_ex(64, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK, 0), EOPNOTSUPP);
	REFUSED(try_cq_ex(64, IBV_WC_EX_WITH_TM_INFO, 0), EOPNOTSUPP);
	REFUSED(try_cq_ex(64, 0, 1 << 20), EOPNOTSUPP);
}
