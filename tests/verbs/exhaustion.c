// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Running out of objects is ENOMEM and floods no log, and objects that are destroyed come back. */
#include <pthread.h>

#include "cm.h"
#include "harness.h"
#include "machine.h"

static const struct ibv_qp_cap smallest = { 1, 1, 1, 1, 0 };

/* More than the adapter has QPs. */
TEST(qps_that_never_connect_are_not_used_up)
{
	struct ibv_cq *cq = new_cq(1);

	alarm(1200);
	for (int i = 0; i < 9000; i++)
		OK(ibv_destroy_qp(MUST(try_qp(cq, smallest))));
	check_traffic(new_pair());
}

static struct ibv_qp *new_qp(struct ibv_cq *cq, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = cq, .recv_cq = type == IBV_QPT_RC ? cq : NULL, .cap = { 1, type == IBV_QPT_RC, 1, type == IBV_QPT_RC, 0 },
		.qp_type = type, .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = dev.pd,
	};

	return MUST(ibv_create_qp_ex(dev.context, &init));
}

#define CHURNERS 4
#define CHURNED 6

static bool number_in_use[1 << 16];

/* Creates, connects, resets and destroys RC QPs and XRC senders at random. */
static void *churn_qps(void *first_seed)
{
	struct ibv_qp *qps[CHURNED] = {};
	struct ibv_cq *cq = new_cq(1);
	unsigned int seed = (uintptr_t)first_seed;

	for (int step = 0; step < 150 + CHURNED; step++) {
		struct ibv_qp **place = &qps[step < 150 ? rand_r(&seed) % CHURNED : step - 150], *qp = *place;

		if (!qp && step < 150) {
			qp = *place = new_qp(cq, rand_r(&seed) % 2 ? IBV_QPT_RC : IBV_QPT_XRC_SEND);
			CHECK(!__atomic_exchange_n(&number_in_use[qp->qp_num & 0xffff], true, __ATOMIC_SEQ_CST));
		} else if (qp && (step >= 150 || rand_r(&seed) % 4 == 0)) {
			__atomic_store_n(&number_in_use[qp->qp_num & 0xffff], false, __ATOMIC_SEQ_CST);
			OK(ibv_destroy_qp(qp));
			*place = NULL;
		} else if (qp && qp->state == IBV_QPS_RTS) {
			OK(set_state(qp, IBV_QPS_RESET));
		} else if (qp) {
			bring_to(qp, IBV_QPS_RTS, path_to(qp->qp_num));
		}
	}
	return NULL;
}

/* The adapter reports two QPs on one number as a violation, and qed logs a number that is freed twice. */
ROCE_TEST(qp_numbers_are_neither_shared_nor_lost)
{
	struct ibv_cq *cq = new_cq(1);
	struct ibv_qp *first = new_qp(cq, IBV_QPT_RC);
	uint32_t lowest_number = first->qp_num;
	pthread_t threads[CHURNERS];

	OK(ibv_destroy_qp(first));
	watch_log();
	for (intptr_t i = 0; i < CHURNERS; i++)
		OK(pthread_create(&threads[i], NULL, churn_qps, (void *)i));
	for (int i = 0; i < CHURNERS; i++)
		OK(pthread_join(threads[i], NULL));
	settle();
	/* A QP has two icids. */
	for (uint32_t i = 0; i < 2 * CHURNERS * CHURNED; i++)
		CHECK_EQ(new_qp(cq, IBV_QPT_RC)->qp_num, lowest_number + 2 * i);
	CHECK_EQ(times_logged("already released"), 0);
}

static void check_refusals_are_quiet(void *(*create)(void))
{
	int64_t start = now_ms();

	watch_log();
	for (int i = 0; i < 200; i++)
		REFUSED(create(), ENOMEM);
	CHECK_THAT(times_logged(""), <=, tolerable_messages(start));
}

/* qed sleeps for each command that firmware does not answer at once, so many threads share the work. */
#define THREADS 32

static struct {
	void *(*create)(void);
	int (*destroy)(void *);
	void **objects;
	int limit;
} kind;

/* Creates the objects of one thread, or destroys them. */
static void *toggle_objects(void *first)
{
	for (intptr_t i = (intptr_t)first; i < kind.limit; i += THREADS) {
		if (kind.objects[i])
			OK(kind.destroy(kind.objects[i]));
		kind.objects[i] = kind.objects[i] ? NULL : MUST(kind.create());
	}
	return NULL;
}

static void toggle_all(void)
{
	pthread_t threads[THREADS];

	for (intptr_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, toggle_objects, (void *)i));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
}

/* Twice over, `limit` objects can be made, and no more. */
static void check_limit(int limit, void *(*create)(void), int (*destroy)(void *))
{
	long pinned = pinned_kib();

	printf("# the limit is %d\n", limit);
	kind = (typeof(kind)){ create, destroy, MUST(calloc(limit, sizeof(void *))), limit };
	for (int round = 0; round < 2; round++) {
		toggle_all();
		check_refusals_are_quiet(create);
		toggle_all();
		CHECK_EQ(pinned_kib(), pinned);
	}
	check_traffic(new_pair());
}

#define LIMIT(kind, limit, creation, destructor)					\
	static void *create_##kind(void) { return creation; }				\
	static int destroy_##kind(void *object) { return destructor(object); }		\
	TEST(advertised_##kind)								\
	{										\
		alarm(1800);								\
		check_limit(limit, create_##kind, destroy_##kind);			\
	}

static struct ibv_cq *the_cq(void)
{
	static struct ibv_cq *cq;

	return cq = cq ?: new_cq(1);
}

static uint8_t byte;

LIMIT(qps, (the_cq(), dev.attr.max_qp), try_qp(the_cq(), smallest), ibv_destroy_qp)
LIMIT(cqs, dev.attr.max_cq, ibv_create_cq(dev.context, 1, NULL, NULL, 0), ibv_destroy_cq)
LIMIT(mrs, dev.attr.max_mr, ibv_reg_mr(dev.pd, &byte, 1, ALL_ACCESS), ibv_dereg_mr)
LIMIT(srqs, dev.attr.max_srq, ibv_create_srq(dev.pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }), ibv_destroy_srq)

/* A connect needs a cid for its TCP connection, and QPs have taken them all. */
IWARP_TEST(out_of_cids)
{
	struct rdma_cm_id *listener = cm_listen(), *id = cm_new_id();
	struct end *a = new_end(), *bystander = new_pair();
	struct ibv_qp *qps[8] = {}, *qp;

	alarm(1200);
	for (int count = 0; (qp = try_qp(the_cq(), smallest)); count++) {
		CHECK_THAT(count, <, dev.attr.max_qp);
		qps[count % ARRAY_SIZE(qps)] = qp;
	}
	cm_resolve(id, rdma_get_src_port(listener));
	CHECK_EQ(cm_try_connect(id, a, cm_parameters(NULL, 0)), -1);
	check_traffic(bystander);

	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		OK(ibv_destroy_qp(qps[i]));
	settle();
	check_traffic(new_pair());
}

static void *create_pd(void)
{
	return ibv_alloc_pd(dev.context);
}

TEST(out_of_protection_domains)
{
	struct ibv_pd *pd, *last = NULL;
	int count = 0;

	while ((pd = create_pd())) {
		last = pd;
		CHECK_THAT(++count, <=, dev.attr.max_pd);
	}
	check_refusals_are_quiet(create_pd);
	OK(ibv_dealloc_pd(last));
	MUST(create_pd());
}

static void *create_xrcd(void)
{
	return try_xrcd();
}

ROCE_TEST(out_of_xrc_domains)
{
	struct ibv_xrcd *xrcd, *last = NULL;
	int count = 0;

	while ((xrcd = create_xrcd())) {
		last = xrcd;
		CHECK_THAT(++count, <=, UINT16_MAX);
	}
	check_refusals_are_quiet(create_xrcd);
	OK(ibv_close_xrcd(MUST(last)));
	MUST(create_xrcd());
}

static void *create_context(void)
{
	return ibv_open_device(dev.context->device);
}

/* Each context takes one of the adapter's doorbell windows. */
TEST(out_of_contexts)
{
	struct ibv_context *context, *last = NULL;
	int count = 0;

	while ((context = create_context())) {
		last = context;
		CHECK_THAT(++count, <, 20000);
	}
	if (errno == EMFILE)
		skip("the limit on open files is too low");
	check_refusals_are_quiet(create_context);
	OK(ibv_close_device(last));
	MUST(create_context());
}
