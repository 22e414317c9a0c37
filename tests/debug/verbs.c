// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Fails each allocation and each user copy of a program's create, modify and destroy verbs in turn.
 * sweep.sh sets up the kernel's fault injection, runs this, and checks that nothing is left.
 */
#include <sys/mman.h>

#include "fault.h"
#include "harness.h"
#include "machine.h"

/* libibverbs makes ENOENT of a device file that it cannot open. Routing says ENOBUFS, and mapping doorbells EAGAIN. */
static bool is_expected(int error)
{
	return error == ENOMEM || error == EFAULT || error == ENOENT || error == ENOBUFS || error == EAGAIN;
}

/* `attempt` is an expression that gives 0 or an errno. `then` runs after each, and sees `error`. */
#define SWEEP(attempt, then) do {							\
	int count = 0, refused = 0, error;						\
	bool injected;									\
											\
	do {										\
		arm_fault(++count);							\
		error = (attempt);							\
		injected = disarm_fault();						\
		if (error && !(injected && is_expected(error)))				\
			FAIL("fault %d: %s", count, strerror(error));			\
		refused += !!error;							\
		then;									\
	} while (injected);								\
	printf("# %d faults injected, %d refusals\n", count - 1, refused);		\
	CHECK(refused);									\
} while (0)

#define SWEEP_CREATE(create, destroy) do {						\
	long pinned = pinned_kib();							\
	typeof(create) object;								\
											\
	SWEEP((object = (create)) ? 0 : errno ?: -1, {					\
		if (object)								\
			OK(destroy(object));						\
		CHECK_EQ(pinned_kib(), pinned);						\
	});										\
} while (0)

static struct ibv_qp_init_attr_ex qp_of(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex init = end_attributes((struct end_options){ .depth = 4 });

	init.qp_type = type;
	if (type == IBV_QPT_XRC_RECV) {
		init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
		init.xrcd = MUST(try_xrcd());
	}
	return init;
}

static void sweep_create_qp(struct ibv_qp_init_attr_ex init)
{
	SWEEP_CREATE(ibv_create_qp_ex(dev.context, &init), ibv_destroy_qp);
}

TEST(open_context)
{
	SWEEP_CREATE(ibv_open_device(dev.context->device), ibv_close_device);
}

TEST(create_domains)
{
	SWEEP_CREATE(ibv_alloc_pd(dev.context), ibv_dealloc_pd);
	SWEEP_CREATE(try_xrcd(), ibv_close_xrcd);
}

static void sweep_registration(size_t length, int flags)
{
	void *memory = memset(map_memory(length, MAP_PRIVATE | flags), 1, length);

	SWEEP_CREATE(ibv_reg_mr(dev.pd, memory, length, ALL_ACCESS), ibv_dereg_mr);
}

/* The second has a page list of two levels. Huge pages are quick to pin. */
TEST(register_memory)
{
	sweep_registration(PAGE, 0);
	sweep_registration(34 * MiB, MAP_HUGETLB);
}

TEST(create_cq)
{
	SWEEP_CREATE(ibv_create_cq(dev.context, 200, NULL, NULL, 0), ibv_destroy_cq);
}

TEST(create_srqs)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 4, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.pd = dev.pd,
		.xrcd = MUST(try_xrcd()),
		.cq = new_cq(4),
	};

	SWEEP_CREATE(ibv_create_srq_ex(dev.context, &init), ibv_destroy_srq);
	init.srq_type = IBV_SRQT_XRC;
	init.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
	SWEEP_CREATE(ibv_create_srq_ex(dev.context, &init), ibv_destroy_srq);
}

TEST(arm_srq)
{
	struct ibv_srq *srq = new_srq(8, 1);
	struct ibv_srq_attr now;

	SWEEP(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 4 }, IBV_SRQ_LIMIT), {
		OK(ibv_query_srq(srq, &now));
		CHECK_EQ(now.srq_limit, error ? 0 : 4);
		OK(ibv_modify_srq(srq, &(struct ibv_srq_attr){}, IBV_SRQ_LIMIT));
	});
}

TEST(create_qps)
{
	sweep_create_qp(qp_of(IBV_QPT_RC));
	sweep_create_qp(end_attributes((struct end_options){ .depth = 4, .srq = new_srq(4, 1) }));
	sweep_create_qp(qp_of(IBV_QPT_XRC_SEND));
	sweep_create_qp(qp_of(IBV_QPT_XRC_RECV));
}

/* Sweeps the step from `from` to `to`. The QP has been connected before, which takes more work. */
static void sweep_step(struct ibv_qp *qp, enum ibv_qp_state from, enum ibv_qp_state to)
{
	struct ibv_qp_attr path = path_to(qp->qp_num);
	int mask = to == IBV_QPS_RESET || to == IBV_QPS_ERR ? IBV_QP_STATE : step_mask(qp->qp_type, to);
	enum ibv_qp_state state;

	path.qp_state = to;
	OK(set_state(qp, IBV_QPS_RESET));
	bring_to(qp, from, path);
	SWEEP(ibv_modify_qp(qp, &path, mask), {
		state = state_of(qp);
		CHECK(error ? state == from || state == IBV_QPS_ERR : state == to);
		OK(set_state(qp, IBV_QPS_RESET));
		bring_to(qp, from, path);
	});
}

static void sweep_steps(struct ibv_qp *qp)
{
	bring_to(qp, IBV_QPS_RTS, path_to(qp->qp_num));
	sweep_step(qp, IBV_QPS_RESET, IBV_QPS_INIT);
	sweep_step(qp, IBV_QPS_INIT, IBV_QPS_RTR);
	sweep_step(qp, IBV_QPS_RTR, IBV_QPS_RTS);
	sweep_step(qp, IBV_QPS_RTS, IBV_QPS_ERR);
	sweep_step(qp, IBV_QPS_RTS, IBV_QPS_RESET);
}

TEST(modify_rc_qp)
{
	struct end *a = new_end(), *b = new_end();

	sweep_steps(a->qp);
	OK(set_state(a->qp, IBV_QPS_RESET));
	check_traffic(join(a, b));
}

/* The core may refuse a destroy, but one that it accepts leaves nothing pinned and loses no number. */
#define SWEEP_DESTROY(create, destroy, number) do {					\
	long pinned = pinned_pages();							\
	typeof(create) object = MUST(create);						\
	uint32_t first = (number);							\
	bool injected = true;								\
											\
	for (int count = 1; injected; count++) {					\
		int error;								\
											\
		arm_fault(count);							\
		error = destroy(object);						\
		injected = disarm_fault();						\
		CHECK(!error || (injected && is_expected(error)));			\
		/* It is gone if only the response could not be copied. */		\
		if (error && pinned_pages() != pinned)					\
			OK(destroy(object));						\
		CHECK_EQ(pinned_pages(), pinned);					\
		settle();								\
		object = MUST(create);							\
		CHECK_EQ((number), first);						\
	}										\
	OK(destroy(object));								\
} while (0)

static struct ibv_qp *connected_qp(struct ibv_qp_init_attr_ex init)
{
	struct ibv_qp *qp = MUST(ibv_create_qp_ex(dev.context, &init));

	bring_to(qp, IBV_QPS_RTS, path_to(qp->qp_num));
	return qp;
}

TEST(destroy_qps)
{
	struct ibv_qp_init_attr_ex rc = qp_of(IBV_QPT_RC), sender = qp_of(IBV_QPT_XRC_SEND);

	SWEEP_DESTROY(connected_qp(rc), ibv_destroy_qp, object->qp_num);
	SWEEP_DESTROY(connected_qp(sender), ibv_destroy_qp, object->qp_num);
}

TEST(destroy_cq)
{
	SWEEP_DESTROY(new_cq(4), ibv_destroy_cq, object->handle);
}

/* qed by itself frees the number of a sender only if firmware has had it. */
TEST(sender_that_fails_to_connect_gives_its_number_back)
{
	struct ibv_qp_init_attr_ex init = qp_of(IBV_QPT_XRC_SEND);
	struct ibv_qp *qp = MUST(ibv_create_qp_ex(dev.context, &init));
	struct ibv_qp_attr path = path_to(qp->qp_num);
	uint32_t number = qp->qp_num;

	bring_to(qp, IBV_QPS_RTR, path);
	path.qp_state = IBV_QPS_RTS;
	SWEEP(ibv_modify_qp(qp, &path, step_mask(IBV_QPT_XRC_SEND, IBV_QPS_RTS)), {
		OK(ibv_destroy_qp(qp));
		settle();
		qp = MUST(ibv_create_qp_ex(dev.context, &init));
		CHECK_EQ(qp->qp_num, number);
		bring_to(qp, IBV_QPS_RTR, path);
	});
}

TEST(modify_xrc_qps)
{
	struct ibv_qp_init_attr_ex sender = qp_of(IBV_QPT_XRC_SEND), target = qp_of(IBV_QPT_XRC_RECV);

	sweep_steps(MUST(ibv_create_qp_ex(dev.context, &sender)));
	sweep_steps(MUST(ibv_create_qp_ex(dev.context, &target)));
}
