// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Thread domains, and parent domains with allocators. */
#include "harness.h"

static struct allocator {
	int allocations, frees;
	/* What to return in place of memory, if `declines`. */
	bool declines;
	void *answer;
} allocator;

static void *allocate(struct ibv_pd *pd UNUSED, void *context, size_t size, size_t alignment, uint64_t type UNUSED)
{
	CHECK(context == &allocator);
	allocator.allocations++;
	return allocator.declines ? allocator.answer : memset(MUST(aligned_alloc(alignment, size)), 0, size);
}

static void release(struct ibv_pd *pd UNUSED, void *context, void *memory, uint64_t type UNUSED)
{
	CHECK(context == &allocator);
	allocator.frees++;
	free(memory);
}

static struct ibv_pd *allocating_domain(void)
{
	return MUST(ibv_alloc_parent_domain(dev.context, &(struct ibv_parent_domain_init_attr){
		.pd = dev.pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = allocate,
		.free = release,
		.pd_context = &allocator,
	}));
}

/* Moves data with a QP, a CQ and an MR of `parent`, and destroys them and it. */
static void use_and_destroy(struct ibv_pd *parent)
{
	struct ibv_cq_init_attr_ex init = { .cqe = 64, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent };
	struct ibv_cq *cq = ibv_cq_ex_to_cq(MUST(ibv_create_cq_ex(dev.context, &init)));
	struct end *a = join(new_end(.pd = parent, .send_cq = cq, .recv_cq = cq), new_end());

	a->mr = MUST(ibv_reg_mr(parent, a->bytes, PAGE, ALL_ACCESS));
	check_traffic(a);
	check_traffic(a->peer);
	CHECK_EQ(ibv_dealloc_pd(parent), EBUSY);
	OK(ibv_dereg_mr(a->mr));
	OK(ibv_destroy_qp(a->qp));
	OK(ibv_destroy_cq(cq));
	OK(ibv_dealloc_pd(parent));
}

TEST(thread_domain)
{
	struct ibv_td *td = MUST(ibv_alloc_td(dev.context, &(struct ibv_td_init_attr){}));
	struct ibv_parent_domain_init_attr init = { .pd = dev.pd, .td = td };
	struct ibv_pd *parent = MUST(ibv_alloc_parent_domain(dev.context, &init));

	CHECK_EQ(ibv_dealloc_td(td), EBUSY);
	use_and_destroy(parent);
	OK(ibv_dealloc_td(td));
}

TEST(rings_come_from_the_allocator_and_go_back)
{
	use_and_destroy(allocating_domain());
	/* The CQ's and the QP's. */
	CHECK_THAT(allocator.allocations, >=, 2);
	CHECK_EQ(allocator.frees, allocator.allocations);
}

TEST(allocator_leaves_it_to_the_provider)
{
	allocator = (struct allocator){ .declines = true, .answer = IBV_ALLOCATOR_USE_DEFAULT };
	use_and_destroy(allocating_domain());
	CHECK_THAT(allocator.allocations, >, 0);
	CHECK_EQ(allocator.frees, 0);
}

TEST(allocator_has_no_memory)
{
	struct ibv_qp_init_attr_ex init = end_attributes((struct end_options){ .pd = allocating_domain() });

	allocator.declines = true;
	REFUSED(ibv_create_qp_ex(dev.context, &init), ENOMEM);
	OK(ibv_dealloc_pd(init.pd));
}
