// SPDX-License-Identifier: GPL-2.0 OR MIT
/* No verb waits for a thread that is between ibv_start_poll() and ibv_end_poll(), or disturbs a lone poller. */
#include <pthread.h>
#include <stdatomic.h>

#include "harness.h"

static struct ibv_poll_cq_attr no_attributes;
static struct ibv_comp_channel *channel;
static struct ibv_cq_ex *extended;
static struct ibv_cq *cq;
static struct end *busy;
static atomic_bool done;

static void start(uint32_t flags)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 1024, .channel = channel, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = flags,
	};

	cq = ibv_cq_ex_to_cq(extended = MUST(ibv_create_cq_ex(dev.context, &attr)));
	busy = join(new_end(.send_cq = cq, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE), new_end());
}

/* The life of a QP that uses the CQ, and adds nothing to it. */
static void come_and_go(void)
{
	struct ibv_qp *qp = MUST(try_qp(cq, (struct ibv_qp_cap){ 4, 4, 1, 1, 0 }));

	bring_to(qp, IBV_QPS_INIT, path_to(0));
	OK(set_state(qp, IBV_QPS_ERR));
	OK(dev.iwarp ? 0 : set_state(qp, IBV_QPS_RESET));
	OK(ibv_destroy_qp(qp));
}

static void *use_the_cq(void *argument UNUSED)
{
	struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(busy->qp);
	struct ibv_cq *notified;
	void *context;

	/* All of it with the send queue in hand, which the polling thread may be waiting for. */
	ibv_wr_start(builder);
	OK(ibv_req_notify_cq(cq, 0));
	OK(ibv_get_cq_event(channel, &notified, &context));
	ibv_ack_cq_events(notified, 1);
	come_and_go();
	expect(cq, 1);
	ibv_wr_abort(builder);
	done = true;
	return NULL;
}

TEST(other_verbs_finish_during_an_extended_poll)
{
	pthread_t thread;

	channel = MUST(ibv_create_comp_channel(dev.context));
	start(0);
	post(busy, .id = 0);
	AWAIT(!ibv_start_poll(extended, &no_attributes));
	post(busy, .id = 1);
	OK(pthread_create(&thread, NULL, use_the_cq, NULL));
	AWAIT(done);
	post(busy, .id = 2);
	AWAIT(!ibv_next_poll(extended));
	CHECK_EQ(extended->wr_id, 2);
	CHECK_EQ(ibv_start_poll(extended, &no_attributes) != 0, true);
	ibv_end_poll(extended);
	OK(pthread_join(thread, NULL));
}

static void *create_qps(void *argument UNUSED)
{
	/* The QPs that stay make the CQ's table move. */
	for (int i = 0; i < 70; i++) {
		MUST(try_qp(cq, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }));
		come_and_go();
	}
	done = true;
	return NULL;
}

TEST(qps_come_and_go_beside_the_one_poller)
{
	pthread_t thread;

	start(IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
	OK(pthread_create(&thread, NULL, create_qps, NULL));
	while (!done) {
		post_writes(busy, 32);
		AWAIT(!ibv_start_poll(extended, &no_attributes));
		for (uint64_t id = 0; id < 32; id++) {
			CHECK(extended->wr_id == id && extended->status == IBV_WC_SUCCESS);
			AWAIT(id == 31 || !ibv_next_poll(extended));
		}
		ibv_end_poll(extended);
	}
	OK(pthread_join(thread, NULL));
}
