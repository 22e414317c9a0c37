// SPDX-License-Identifier: GPL-2.0 OR MIT
/* XRC: one connection reaches any SRQ of a domain. */
#include "harness.h"
#include "machine.h"

static struct ibv_xrcd *xrcd;
/* These two supply a CQ and a buffer each. */
static struct end *sender, *receiver;

static void open_domain(void)
{
	xrcd = MUST(try_xrcd());
}

static struct ibv_qp *new_xrc_qp(enum ibv_qp_type type, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = type, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd };

	if (type == IBV_QPT_XRC_SEND)
		init = (struct ibv_qp_init_attr_ex){
			.send_cq = cq,
			.cap = { .max_send_wr = 16, .max_send_sge = 1, .max_inline_data = 64 },
			.qp_type = type,
			.comp_mask = IBV_QP_INIT_ATTR_PD,
			.pd = dev.pd,
		};
	return MUST(ibv_create_qp_ex(dev.context, &init));
}

static struct ibv_srq *try_xrc_srq(struct ibv_cq *cq, uint32_t depth)
{
	return ibv_create_srq_ex(dev.context, &(struct ibv_srq_init_attr_ex){
		.srq_context = &xrcd,
		.attr = { .max_wr = depth, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
			     IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = dev.pd,
		.xrcd = xrcd,
		.cq = cq,
	});
}

static void connect_xrc(void)
{
	open_domain();
	sender = new_end();
	receiver = new_end();
	sender->qp = new_xrc_qp(IBV_QPT_XRC_SEND, sender->send_cq);
	receiver->qp = new_xrc_qp(IBV_QPT_XRC_RECV, NULL);
	join(sender, receiver);
}

static void post_to(struct ibv_srq *srq, struct work work)
{
	struct request request;

	build_(&request, sender, work);
	OK(ibv_get_srq_num(srq, &request.wr.qp_type.xrc.remote_srqn));
	OK(try_send(sender, &request));
}

static void check_send(struct ibv_srq *srq, struct ibv_cq *cq, uint32_t id, unsigned int flags)
{
	struct ibv_sge sge = sge_of(receiver, 0, 64);
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };
	struct ibv_wc wc;

	OK(ibv_post_srq_recv(srq, &wr, &bad));
	fill(sender->bytes, 50, id);
	post_to(srq, (struct work){ .opcode = IBV_WR_SEND, .id = id, .length = 50, .flags = flags });
	expect(sender->send_cq, id);
	wc = expect(cq, id);
	CHECK_EQ(wc.byte_len, 50);
	CHECK(is_filled(receiver->bytes, 50, id));
}

TEST(sends_reach_the_srq_that_they_name)
{
	struct ibv_cq *cqs[] = { new_cq(16), new_cq(16) };
	struct ibv_srq *srqs[2];

	connect_xrc();
	for (int i = 0; i < 2; i++)
		srqs[i] = MUST(try_xrc_srq(cqs[i], 8));
	for (int id = 0; id < 40; id++)
		check_send(srqs[id % 2], cqs[id % 2], id, id % 3 ? 0 : IBV_SEND_INLINE);

	OK(ibv_destroy_qp(sender->qp));
	OK(ibv_destroy_qp(receiver->qp));
	for (int i = 0; i < 2; i++)
		OK(ibv_destroy_srq(srqs[i]));
	OK(ibv_close_xrcd(xrcd));
}

TEST(write_and_read)
{
	struct ibv_srq *srq;

	connect_xrc();
	srq = MUST(try_xrc_srq(receiver->recv_cq, 8));
	fill(sender->bytes, 3000, 1);
	post_to(srq, (struct work){ .id = 1, .length = 3000 });
	post_to(srq, (struct work){ .opcode = IBV_WR_RDMA_READ, .id = 2, .length = 3000, .local = PAGE });
	expect(sender->send_cq, 1);
	expect(sender->send_cq, 2);
	CHECK(is_filled(sender->bytes + PAGE, 3000, 1));
}

TEST(srq_of_another_domain_is_out_of_reach)
{
	connect_xrc();
	open_domain();
	post_to(MUST(try_xrc_srq(receiver->recv_cq, 8)), (struct work){ .opcode = IBV_WR_SEND });
	expect_status(sender->send_cq, 0, IBV_WC_REM_INV_REQ_ERR);
}

TEST(srq_keeps_its_context)
{
	struct ibv_srq *srq;

	open_domain();
	srq = MUST(try_xrc_srq(new_cq(8), 8));
	CHECK(srq->srq_context == &xrcd && srq->pd == dev.pd);
}

TEST(running_out_of_srqs_floods_no_log)
{
	struct ibv_cq *cq = new_cq(8);
	struct ibv_srq *srq, *last = NULL;
	int64_t start;

	open_domain();
	while ((srq = try_xrc_srq(cq, 1)))
		last = srq;
	start = now_ms();
	watch_log();
	for (int i = 0; i < 100; i++) {
		REFUSED(try_xrc_srq(cq, 1), ENOMEM);
		OK(ibv_destroy_srq(last));
		last = MUST(try_xrc_srq(cq, 1));
	}
	CHECK_THAT(times_logged(""), <=, tolerable_messages(start));
}

TEST(opened_target_keeps_the_qp_alive)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp *opened;

	connect_xrc();
	attr.qp_num = receiver->qp->qp_num;
	attr.xrcd = xrcd;
	opened = MUST(ibv_open_qp(dev.context, &attr));
	OK(ibv_destroy_qp(receiver->qp));
	check_send(MUST(try_xrc_srq(receiver->recv_cq, 8)), receiver->recv_cq, 1, 0);
	OK(ibv_destroy_qp(opened));
}

TEST(srq_reserves_on_a_cq_that_ignores_overruns)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(MUST(try_cq_ex(16, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN)));
	struct ibv_srq *last;

	connect_xrc();
	MUST(try_xrc_srq(cq, 30000));
	last = MUST(try_xrc_srq(cq, 30000));
	REFUSED(try_xrc_srq(cq, 30000), ENOMEM);
	OK(ibv_destroy_srq(last));
	check_send(MUST(try_xrc_srq(cq, 30000)), cq, 1, 0);
}

TEST(resource_list_has_every_kind_of_qp)
{
	char command[128], list[16 * KiB] = "";
	FILE *output;

	connect_xrc();
	snprintf(command, sizeof(command), "rdma -dd resource show qp link %s/%d",
		 ibv_get_device_name(dev.context->device), PORT);
	output = MUST(popen(command, "r"));
	CHECK(fread(list, 1, sizeof(list) - 1, output));
	OK(pclose(output));
	MUST(strstr(list, "type GSI"));
	MUST(strstr(list, "type XRC_INI"));
	MUST(strstr(list, "type XRC_TGT"));
}

/* More than the adapter has QPs. */
TEST(senders_that_never_connect_are_not_used_up)
{
	struct ibv_cq *cq = new_cq(1);

	alarm(1200);
	for (int i = 0; i < 9000; i++)
		OK(ibv_destroy_qp(new_xrc_qp(IBV_QPT_XRC_SEND, cq)));
	connect_xrc();
	check_send(MUST(try_xrc_srq(cq, 8)), cq, 1, 0);
}

TEST(last_wqe_event_when_the_target_fails_with_a_completion)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = 1 };
	struct ibv_async_event event;
	struct ibv_srq *srq;

	connect_xrc();
	srq = MUST(try_xrc_srq(receiver->recv_cq, 4));
	OK(ibv_post_srq_recv(srq, &wr, &bad));
	post_to(srq, (struct work){ .opcode = IBV_WR_SEND, .length = 64 });
	expect_status(receiver->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	do
		event = next_event();
	while (event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED);
	CHECK(event.element.qp == receiver->qp);
	expect_no_event();
}
