// SPDX-License-Identifier: GPL-2.0
/* Datagrams that QP1 sends to itself, for an agent of a vendor's management class. */

#include <linux/if_vlan.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "kverbs.h"

#define VENDOR_CLASS 0x09
#define SLOT 512

static struct ib_mad_agent *agent;
static struct ib_ah *ah;
/* Only its buffer is used. */
static struct end *memory;
static int posted;
static atomic_t sent, received, out_of_order;
static u8 last_service_level;

static void count_send(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_SUCCESS)
		atomic_inc(&sent);
}

static struct ib_cqe counted = { .done = count_send };

/* The transaction ids of good datagrams count from 0. */
static void take(struct ib_mad_agent *agent, struct ib_mad_send_buf *request, struct ib_mad_recv_wc *wc)
{
	if (be64_to_cpu(wc->recv_buf.mad->mad_hdr.tid) != atomic_read(&received))
		atomic_inc(&out_of_order);
	WRITE_ONCE(last_service_level, wc->wc->sl);
	ib_free_recv_mad(wc);
	atomic_inc_return(&received);
}

static void unregister_agent(void *object)
{
	ib_unregister_mad_agent(object);
}

static void destroy_ah(void *object)
{
	rdma_destroy_ah(object, RDMA_DESTROY_AH_SLEEPABLE);
}

static int start(u8 service_level)
{
	struct ib_mad_reg_req request = { .mgmt_class = VENDOR_CLASS, .mgmt_class_version = 1 };
	struct rdma_ah_attr address = { .sl = service_level };

	posted = 0;
	atomic_set(&sent, 0);
	atomic_set(&received, 0);
	atomic_set(&out_of_order, 0);
	memory = MUST(new_end(QP()));
	set_bit(IB_MGMT_METHOD_SEND, request.method_mask);
	agent = MUST(ib_register_mad_agent(device, 1, IB_QPT_GSI, &request, 0, NULL, take, NULL, 0));
	OK(defer(unregister_agent, agent));
	fill_address(&address);
	ah = MUST(rdma_create_ah(agent->qp->pd, &address, RDMA_CREATE_AH_SLEEPABLE));
	return defer(destroy_ah, ah);
}

/* It bypasses the MAD layer, which sends only the right length. */
static int send_datagram(u64 id, u32 length)
{
	u32 offset = posted++ * SLOT % BUFFER_SIZE;
	struct ib_sge sge = sge_of(memory, offset, length);
	struct ib_ud_wr wr = {
		.wr = { .wr_cqe = &counted, .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED,
			.sg_list = &sge, .num_sge = 1 },
		.ah = ah,
		.remote_qpn = 1,
		.remote_qkey = IB_QP1_QKEY,
		.port_num = 1,
	};

	sge.lkey = agent->qp->pd->local_dma_lkey;
	*(struct ib_mad_hdr *)(memory->bytes + offset) = (struct ib_mad_hdr){
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = VENDOR_CLASS,
		.class_version = 1,
		.method = IB_MGMT_METHOD_SEND,
		.tid = cpu_to_be64(id),
	};
	return ib_post_send(agent->qp, &wr.wr, NULL);
}

/* A counter of the port, or -1. */
static s64 counter(const char *name)
{
	struct rdma_hw_stats *stats = device->ops.alloc_hw_port_stats(device, 1);
	int count = stats ? device->ops.get_hw_stats(device, stats, 1, 0) : 0;
	s64 value = -1;

	for (int i = 0; i < count; i++)
		if (!strcmp(stats->descs[i].name, name))
			value = stats->value[i];
	rdma_free_hw_stats_struct(stats);
	return value;
}

/* Each round is `bad` datagrams of that length and two good ones, all under way at once. */
static int drop_datagrams(u32 length, int rounds, int bad)
{
	s64 before = counter("bad_datagrams");
	int good = 0;

	OK(start(0));
	for (int round = 0; round < rounds; round++) {
		OK(send_datagram(good++, IB_MGMT_MAD_SIZE));
		for (int i = 0; i < bad; i++)
			OK(send_datagram(U64_MAX, length));
		OK(send_datagram(good++, IB_MGMT_MAD_SIZE));
		AWAIT(atomic_read(&sent) == posted);
		AWAIT(atomic_read(&received) >= good);
	}
	EQUAL(atomic_read(&out_of_order), 0);
	EQUAL(counter("bad_datagrams"), before + rounds * bad);
	return 0;
}

static int short_datagrams_are_dropped(void)
{
	return drop_datagrams(IB_MGMT_MAD_SIZE - 4, 2, 3);
}

/* They are more than the 512 receives that the MAD layer posts. */
static int long_datagrams_cost_no_receives(void)
{
	return drop_datagrams(IB_MGMT_MAD_SIZE + 4, 100, 12);
}

/* The receiver has the service level from the priority in the VLAN tag. See stack/vlan.sh. */
static int datagram_with_a_service_level(void)
{
	u16 vlan;

	OK(start(5));
	OK(rdma_read_gid_l2_fields(ah->sgid_attr, &vlan, NULL));
	OK(send_datagram(0, IB_MGMT_MAD_SIZE));
	AWAIT(atomic_read(&sent) && atomic_read(&received));
	EQUAL(READ_ONCE(last_service_level), vlan < VLAN_N_VID ? 5 : 0);
	return 0;
}

const struct test_case datagram_cases[] = {
	ROCE_CASE(datagram_with_a_service_level),
	ROCE_CASE(short_datagrams_are_dropped),
	ROCE_CASE(long_datagrams_cost_no_receives),
	{}
};
