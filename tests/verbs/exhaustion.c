// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Running out of objects is ENOMEM, and objects that are destroyed come back. */
#include "harness.h"

static const struct ibv_qp_cap smallest = { 1, 1, 1, 1, 0 };

/* More than the adapter has QPs. */
TEST(qps_that_never_connect_are_not_used_up)
{
	struct ibv_cq *cq = new_cq(1);

	for (int i = 0; i < 9000; i++)
		OK(ibv_destroy_qp(MUST(try_qp(cq, smallest))));
	check_traffic(new_pair());
}

TEST(out_of_qps)
{
	struct ibv_qp *qp, *last = NULL;
	struct ibv_cq *cq = new_cq(1);
	int count = 0;

	/* The device's limit need not be exact: qed sets aside some QPs of its own. */
	while ((qp = try_qp(cq, smallest))) {
		last = qp;
		CHECK_THAT(++count, <=, 2 * dev.attr.max_qp);
	}
	CHECK_EQ(errno, ENOMEM);
	CHECK_THAT(count, >=, dev.attr.max_qp * 9 / 10);
	OK(ibv_destroy_qp(last));
	AWAIT(try_qp(cq, smallest));
}

TEST(out_of_protection_domains)
{
	struct ibv_pd *pd, *last = NULL;
	int count = 0;

	while ((pd = ibv_alloc_pd(dev.context))) {
		last = pd;
		CHECK_THAT(++count, <=, dev.attr.max_pd);
	}
	CHECK_EQ(errno, ENOMEM);
	OK(ibv_dealloc_pd(last));
	MUST(ibv_alloc_pd(dev.context));
}

/* Each context takes one of the adapter's doorbell windows. */
TEST(out_of_contexts)
{
	struct ibv_context *context, *last = NULL;
	int count = 0;

	while ((context = ibv_open_device(dev.context->device))) {
		last = context;
		CHECK_THAT(++count, <, 20000);
	}
	if (errno == EMFILE)
		skip("the limit on open files is too low");
	CHECK_EQ(errno, ENOMEM);
	OK(ibv_close_device(last));
	MUST(ibv_open_device(dev.context->device));
}
