// SPDX-License-Identifier: GPL-2.0
/* What queries tell a kernel client is filled in, and can be used right up to its value. */

#include "kverbs.h"

#define MAX_SGES 4

static int query_names_what_the_qp_was_made_from(void)
{
	struct ib_srq *srq = MUST(new_srq(4));
	struct ib_qp *qp = MUST(new_end(QP(.srq = srq)))->qp;
	struct ib_qp_attr attributes;
	struct ib_qp_init_attr init;

	OK(ib_query_qp(qp, &attributes, IB_QP_STATE | IB_QP_CAP, &init));
	CHECK(init.send_cq == qp->send_cq && init.recv_cq == qp->recv_cq && init.srq == srq);
	CHECK(init.qp_context == qp->qp_context && init.event_handler == qp->registered_event_handler);
	EQUAL(init.qp_type, IB_QPT_RC);
	EQUAL(init.sq_sig_type, IB_SIGNAL_REQ_WR);
	EQUAL(init.cap.max_send_wr, 16);
	EQUAL(attributes.qp_state, IB_QPS_INIT);
	return 0;
}

/* The priority that firmware is given for it is checked in tests/differential. */
static int connection_with_a_service_level(void)
{
	struct end *a = MUST(new_end(QP()));
	struct ib_qp_attr attributes = {
		.qp_state = IB_QPS_RTR,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = a->qp->qp_num,
		.max_dest_rd_atomic = 1,
		.ah_attr.sl = 5,
	};

	a->peer = a;
	fill_address(&attributes.ah_attr);
	OK(ib_modify_qp(a->qp, &attributes, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER));
	OK(move_to(a, IB_QPS_RTS));
	OK(post(a, 1, IB_WR_RDMA_WRITE, 8));
	return expect(a->qp->send_cq, 1, IB_WC_SUCCESS);
}

static void destroy_srq(void *srq)
{
	ib_destroy_srq(srq);
}

/* Nothing leaves these queues, since the QP is not connected. */
static int receive_queues_take_what_is_advertised(void)
{
	const struct ib_device_attr *most = &device->attrs;
	struct ib_srq_init_attr init = { .attr = { most->max_srq_wr, most->max_srq_sge } };
	struct end *a = MUST(new_end(QP(.cap = { .max_recv_wr = most->max_qp_wr,
						 .max_recv_sge = most->max_recv_sge })));
	struct ib_srq *srq = MUST(ib_create_srq(pd, &init));
	struct ib_sge sges[MAX_SGES];
	struct ib_recv_wr wr = { .sg_list = sges, .num_sge = MAX_SGES };
	struct ib_srq_attr got = { .srq_limit = most->max_srq_wr };

	OK(defer(destroy_srq, srq));
	CHECK(most->max_recv_sge == MAX_SGES && most->max_srq_sge == MAX_SGES);
	for (int i = 0; i < MAX_SGES; i++)
		sges[i] = sge_of(a, i, 1);
	for (u32 i = 0; i < most->max_qp_wr; i++)
		OK(ib_post_recv(a->qp, &wr, NULL));
	for (u32 i = 0; i < most->max_srq_wr; i++)
		OK(ib_post_srq_recv(srq, &wr, NULL));
	OK(ib_modify_srq(srq, &got, IB_SRQ_LIMIT));
	OK(ib_query_srq(srq, &got));
	CHECK(got.max_wr == most->max_srq_wr && got.max_sge == MAX_SGES && got.srq_limit == got.max_wr);
	return 0;
}

static int send_queue_takes_what_is_advertised(void)
{
	const struct ib_device_attr *most = &device->attrs;
	struct end *a = MUST(new_stalled(QP(.cap = { .max_send_wr = most->max_qp_wr,
						     .max_send_sge = most->max_send_sge })));
	struct ib_sge sges[MAX_SGES];
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = sges, .num_sge = MAX_SGES };

	EQUAL(most->max_send_sge, MAX_SGES);
	for (int i = 0; i < MAX_SGES; i++)
		sges[i] = sge_of(a, i, 1);
	for (u32 i = 0; i < most->max_qp_wr; i++)
		OK(ib_post_send(a->qp, &wr, NULL));
	EQUAL(ib_post_send(a->qp, &wr, NULL), -ENOMEM);
	return 0;
}

static int every_advertised_page_size(void)
{
	struct end *a = MUST(new_pair(QP(), QP())), *b = a->peer;
	unsigned long sizes = device->attrs.page_size_cap, shift;
	struct ib_sge sge = sge_of(a, 0, 2 * PAGE_SIZE);
	struct scatterlist list;

	CHECK(sizes & PAGE_SIZE);
	sg_init_table(&list, 1);
	sg_dma_address(&list) = b->dma + PAGE_SIZE + 8;
	sg_dma_len(&list) = sge.length;
	for_each_set_bit(shift, &sizes, BITS_PER_LONG) {
		struct ib_mr *mr = MUST(new_mr(2 * PAGE_SIZE / SZ_4K + 1));
		struct ib_reg_wr reg = { .wr.opcode = IB_WR_REG_MR, .mr = mr, .key = mr->rkey, .access = ALL_ACCESS };
		struct ib_rdma_wr read = { .wr = { .opcode = IB_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1 } };

		get_random_bytes(b->bytes, 4 * PAGE_SIZE);
		EQUAL(ib_map_mr_sg(mr, &list, 1, NULL, 1UL << shift), 1);
		OK(perform(b, &reg.wr));
		read.remote_addr = mr->iova;
		read.rkey = mr->rkey;
		OK(perform(a, &read.wr));
		OK(memcmp(a->bytes, b->bytes + PAGE_SIZE + 8, sge.length));
	}
	return 0;
}

const struct test_case attribute_cases[] = {
	CASE(query_names_what_the_qp_was_made_from),
	ROCE_CASE(connection_with_a_service_level),
	CASE(receive_queues_take_what_is_advertised),
	CASE(send_queue_takes_what_is_advertised),
	CASE(every_advertised_page_size),
	{}
};
