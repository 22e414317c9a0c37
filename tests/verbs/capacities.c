// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A queue takes what a query says of it, a CQ grows within its ring, and each refusal is explained. */
#include <sys/mman.h>

#include "harness.h"

TEST(a_qp_takes_what_its_query_reports)
{
	struct end *a = new_pair(.depth = 256, .max_inline = 16, .signal_all = true);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(a->qp, &attr, IBV_QP_CAP, &init));
	OK(memcmp(&attr.cap, &init.cap, sizeof(attr.cap)));
	OK(memcmp(&attr.cap, &a->cap, sizeof(attr.cap)));
	CHECK(init.sq_sig_all);
	for (uint32_t id = 0; id < attr.cap.max_send_wr; id++)
		post(a, .id = id, .length = attr.cap.max_inline_data, .flags = IBV_SEND_INLINE);
	for (uint32_t id = 0; id < attr.cap.max_send_wr; id++)
		expect(a->send_cq, id);
}

TEST(an_srq_takes_what_its_query_reports)
{
	struct end *a = new_end(.srq = new_srq(8, 2));
	struct ibv_srq_attr attr;

	OK(ibv_query_srq(a->qp->srq, &attr));
	CHECK(attr.max_wr >= 8 && attr.max_sge >= 2);
	for (uint32_t id = 0; id < attr.max_wr; id++)
		post_receive(a, id, 0, 8);
}

TEST(the_device_has_read_resources_for_all_its_qps)
{
	CHECK_THAT(dev.attr.max_qp_rd_atom, >, 0);
	CHECK_EQ(dev.attr.max_res_rd_atom, dev.attr.max_qp_rd_atom * dev.attr.max_qp);
	CHECK_EQ(dev.attr.max_ah, 0);
}

/* Grows it as far as it goes, with entries waiting, and then fills it. */
static void check_resizing(struct ibv_cq *cq)
{
	const int created = cq->cqe;
	struct end *a = join(new_end(.depth = 2 * created), new_end(.recv_cq = cq, .depth = 2 * created));
	int error;

	deliver(a, 0, 8);
	OK(ibv_resize_cq(cq, 8));
	OK(ibv_resize_cq(cq, created));
	CHECK_EQ(cq->cqe, created);
	for (int wanted = created + 1; !(error = ibv_resize_cq(cq, wanted)); wanted++)
		CHECK_EQ(cq->cqe, wanted);
	CHECK_EQ(error, EOPNOTSUPP);
	CHECK_EQ(ibv_resize_cq(cq, 0), EINVAL);
	/* The ring is whole pages, and keeps two entries free. */
	CHECK_EQ((cq->cqe + 2) * 32 % PAGE, 0);

	deliver(a, 8, cq->cqe - 8);
	for (int id = 0; id < cq->cqe; id++)
		expect(cq, id);
	expect_no_event();
}

TEST(a_cq_grows_within_its_ring)
{
	check_resizing(new_cq(16));
	check_resizing(new_cq(1024));
	check_resizing(ibv_cq_ex_to_cq(MUST(try_cq_ex(16, 0, 0))));
}

static int log_file;

/* The provider has logged one line since the last call, with a message id and both texts. */
static void expect_logged_(const char *value, const char *limit)
{
	static off_t seen;
	char line[1024] = "";

	seen += pread(log_file, line, sizeof(line) - 1, seen);
	if (!strstr(line, "QEDR-02") || !strstr(line, value) || !strstr(line, limit) || strchr(line, '\n')[1])
		FAIL("expected one line with '%s' and '%s', got '%s'", value, limit, line);
}
#define expect_logged(...) TRACED(expect_logged_(__VA_ARGS__))

/* The sizes of CQs are those for pages of 4 or 16 KiB. */
TEST(refusals_name_the_value_and_the_limit)
{
	struct end *a = new_pair();
	struct ibv_qp_init_attr datagrams = { .send_cq = a->send_cq, .recv_cq = a->send_cq, .qp_type = IBV_QPT_UD };
	struct request request;

	CHECK_EQ(dup2(log_file = memfd_create("log", 0), STDERR_FILENO), STDERR_FILENO);
	REFUSED(ibv_create_qp(dev.pd, &datagrams), EOPNOTSUPP);
	CHECK_EQ(lseek(log_file, 0, SEEK_END), 0);
	OK(setenv("VERBS_LOG_LEVEL", "1", 1));

	REFUSED(ibv_create_qp(dev.pd, &datagrams), EOPNOTSUPP);
	expect_logged("type 4", dev.iwarp ? "RC" : "RC or XRC");
	REFUSED(try_qp(a->send_cq, ((struct ibv_qp_cap){ 1, 1, 5, 1, 0 })), EINVAL);
	expect_logged("max_send_sge", "at most 4, not 5");
	REFUSED(try_qp(a->send_cq, ((struct ibv_qp_cap){ 1, 40000, 1, 1, 0 })), EINVAL);
	expect_logged("max_recv_wr", "at most 32767, not 40000");
	REFUSED(ibv_create_srq(dev.pd, &(struct ibv_srq_init_attr){ .attr = { 1, 9, 0 } }), EINVAL);
	expect_logged("max_sge", "at most 4, not 9");
	REFUSED(ibv_create_cq(dev.context, 9000000, NULL, NULL, 0), EINVAL);
	expect_logged("9000000", HOST_PAGE == PAGE ? "8388479" : "8388095");
	CHECK_EQ(ibv_resize_cq(new_cq(16), 5000), EOPNOTSUPP);
	expect_logged(HOST_PAGE == PAGE ? "126 entries, not 5000" : "510 entries, not 5000", "create the CQ larger");

	OK(setenv("QEDR_OVERRUN_CQE", "64k", 1));
	REFUSED(try_cq_ex(16, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN), EINVAL);
	expect_logged("'64k'", HOST_PAGE == PAGE ? "8388223" : "8387839");

	build(&request, a, .length = 300, .flags = IBV_SEND_INLINE);
	CHECK_EQ(try_send(a, &request), EINVAL);
	expect_logged("not 300", dev.iwarp ? "128 bytes" : "256 bytes");
	request.wr.num_sge = 5;
	CHECK_EQ(try_send(a, &request), EINVAL);
	expect_logged("not 5", "4 SGEs");
}
