// SPDX-License-Identifier: GPL-2.0
/* Fails each allocation of a kernel client's create and modify verbs in turn: see debug/sweep.sh. */

#include "kverbs.h"

#ifdef CONFIG_FAULT_INJECTION

static int sweep(const char *name, int (*attempt)(void))
{
	int count = 0, refused = 0, error;
	bool injected;

	do {
		WRITE_ONCE(current->fail_nth, ++count);
		error = attempt();
		injected = !xchg(&current->fail_nth, 0);
		if (error && !(injected && error == -ENOMEM)) {
			say("%s, fault %d: %pe", name, count, ERR_PTR(error));
			return error;
		}
		refused += !!error;
	} while (injected);
	say("# %d faults injected, %d refusals: %s", count - 1, refused, name);
	CHECK(refused);
	return 0;
}

#define SWEEP(attempt) OK(sweep(#attempt, attempt))

static struct ib_cq *cq;
static struct ib_srq *srq;

static int domain(void)
{
	struct ib_pd *other = ib_alloc_pd(device, IB_PD_UNSAFE_GLOBAL_RKEY);

	if (!IS_ERR(other))
		ib_dealloc_pd(other);
	return PTR_ERR_OR_ZERO(other);
}

static int address_handle(void)
{
	struct rdma_ah_attr address = {};
	struct ib_ah *ah;

	fill_address(&address);
	ah = rdma_create_ah(pd, &address, RDMA_CREATE_AH_SLEEPABLE);
	if (!IS_ERR(ah))
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	return PTR_ERR_OR_ZERO(ah);
}

static int completion_queue(void)
{
	return PTR_ERR_OR_ZERO(new_polled_cq());
}

static int shared_queue(void)
{
	return PTR_ERR_OR_ZERO(new_srq(4));
}

static int fast_region(void)
{
	return PTR_ERR_OR_ZERO(new_mr(16)) ?: PTR_ERR_OR_ZERO(new_mr(device->attrs.max_fast_reg_page_list_len));
}

static int connection(void)
{
	struct end *end = new_end(QP(.send_cq = cq, .recv_cq = cq, .srq = srq));

	return PTR_ERR_OR_ZERO(end) ?: move_to(end, IB_QPS_RTR) ?: move_to(end, IB_QPS_RTS);
}

static int failed_allocations(void)
{
	SWEEP(domain);
	SWEEP(address_handle);
	SWEEP(completion_queue);
	SWEEP(shared_queue);
	SWEEP(fast_region);
	cq = CQ();
	srq = NULL;
	SWEEP(connection);
	srq = MUST(new_srq(4));
	SWEEP(connection);
	return 0;
}

const struct test_case sweep_cases[] = { CASE(failed_allocations), {} };

#else

const struct test_case sweep_cases[] = { {} };

#endif
