// SPDX-License-Identifier: GPL-2.0
/* The objects that cases are made of: RC QPs that are connected through one port. */

#include <rdma/ib_cache.h>

#include "kverbs.h"

struct ib_device *device;
struct ib_pd *pd;
static const struct ib_gid_attr *gid;
static u8 mac[ETH_ALEN];

struct deferred {
	struct list_head link;
	void (*undo)(void *object);
	void *object;
};

static LIST_HEAD(deferred);

int defer(void (*undo)(void *), void *object)
{
	struct deferred *entry = kmalloc_obj(*entry);

	if (!entry) {
		undo(object);
		return -ENOMEM;
	}
	*entry = (struct deferred){ .undo = undo, .object = object };
	list_add(&entry->link, &deferred);
	return 0;
}

/* Passes on a new object or an error pointer, and has the object undone later. */
static void *own(void *object, void (*undo)(void *))
{
	if (IS_ERR_OR_NULL(object))
		return object ?: ERR_PTR(-ENOMEM);
	return defer(undo, object) ? ERR_PTR(-ENOMEM) : object;
}

#define UNDO(name, statement) static void name(void *object) { statement; }

UNDO(free_memory, kfree(object))
UNDO(put_gid, rdma_put_gid_attr(object))
UNDO(free_pd, ib_dealloc_pd(object))
UNDO(free_cq, ib_destroy_cq(object))
UNDO(free_polled_cq, ib_free_cq(object))
UNDO(free_srq, ib_destroy_srq(object))
UNDO(free_mr, ib_dereg_mr(object))

static const char *wanted;

static int find_device(struct ib_device *candidate)
{
	if (strcmp(dev_name(&candidate->dev), wanted))
		return -EOPNOTSUPP;
	device = candidate;
	return 0;
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = find_device };

UNDO(unregister_client, ib_unregister_client(object))

/* The device must not be removed while a case runs. */
int open_port(const char *name, unsigned int gid_index)
{
	device = NULL;
	wanted = name;
	OK(ib_register_client(&client));
	OK(defer(unregister_client, &client));
	CHECK(device);
	gid = MUST(own((void *)rdma_get_gid_attr(device, 1, gid_index), put_gid));
	OK(IS_IWARP ? 0 : rdma_read_gid_l2_fields(gid, NULL, mac));
	pd = MUST(own(ib_alloc_pd(device, IB_PD_UNSAFE_GLOBAL_RKEY), free_pd));
	return 0;
}

void close_port(void)
{
	struct deferred *entry, *next;

	list_for_each_entry_safe(entry, next, &deferred, link) {
		entry->undo(entry->object);
		list_del(&entry->link);
		kfree(entry);
	}
}

static struct events *new_events(void)
{
	return own(kzalloc_obj(struct events), free_memory);
}

static void count_event(struct ib_event *event, void *context)
{
	atomic_inc(&((struct events *)context)->of[event->event]);
}

static void count_notification(struct ib_cq *cq, void *context)
{
	atomic_inc(&((struct events *)context)->completions);
}

struct ib_cq *new_cq(struct ib_cq_init_attr attributes)
{
	struct events *events = new_events();

	if (IS_ERR(events))
		return ERR_CAST(events);
	attributes.cqe = attributes.cqe ?: 64;
	return own(ib_create_cq(device, count_notification, count_event, events, &attributes), free_cq);
}

struct ib_cq *new_polled_cq(void)
{
	return own(ib_alloc_cq(device, NULL, 64, 0, IB_POLL_WORKQUEUE), free_polled_cq);
}

struct ib_srq *new_srq(u32 depth)
{
	struct ib_srq_init_attr attributes = {
		.attr = { .max_wr = depth, .max_sge = 1 },
		.event_handler = count_event,
		.srq_context = new_events(),
	};

	if (IS_ERR(attributes.srq_context))
		return attributes.srq_context;
	return own(ib_create_srq(pd, &attributes), free_srq);
}

struct ib_mr *new_mr(u32 pages)
{
	return own(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, pages), free_mr);
}

void destroy_qp(struct end *end)
{
	if (!IS_ERR_OR_NULL(end->qp))
		ib_destroy_qp(end->qp);
	end->qp = NULL;
	unlink_end(end);
}

static void free_end(void *object)
{
	struct end *end = object;

	destroy_qp(end);
	if (ib_uses_virt_dma(device))
		kfree(end->bytes);
	else if (end->bytes)
		dma_free_coherent(device->dma_device, BUFFER_SIZE, end->bytes, end->dma);
	kfree(end);
}

struct end *new_end(struct ib_qp_init_attr attributes)
{
	struct end *end;

	attributes.qp_type = IB_QPT_RC;
	attributes.sq_sig_type = IB_SIGNAL_REQ_WR;
	attributes.cap.max_send_wr = attributes.cap.max_send_wr ?: 16;
	attributes.cap.max_recv_wr = attributes.cap.max_recv_wr ?: 16;
	attributes.cap.max_send_sge = attributes.cap.max_send_sge ?: 1;
	attributes.cap.max_recv_sge = attributes.cap.max_recv_sge ?: 1;
	attributes.send_cq = attributes.send_cq ?: new_cq((struct ib_cq_init_attr){});
	attributes.recv_cq = attributes.recv_cq ?: new_cq((struct ib_cq_init_attr){});
	attributes.event_handler = count_event;
	attributes.qp_context = new_events();
	if (IS_ERR(attributes.send_cq) || IS_ERR(attributes.recv_cq) || IS_ERR(attributes.qp_context))
		return ERR_PTR(-ENOMEM);

	end = own(kzalloc_obj(*end), free_end);
	if (IS_ERR(end))
		return end;
	if (ib_uses_virt_dma(device)) {
		end->bytes = kzalloc(BUFFER_SIZE, GFP_KERNEL);
		end->dma = (uintptr_t)end->bytes;
	} else {
		end->bytes = dma_alloc_coherent(device->dma_device, BUFFER_SIZE, &end->dma, GFP_KERNEL);
	}
	end->qp = end->bytes ? ib_create_qp(pd, &attributes) : ERR_PTR(-ENOMEM);
	return ERR_PTR(PTR_ERR_OR_ZERO(end->qp) ?: move_to(end, IB_QPS_INIT)) ?: end;
}

void fill_address(struct rdma_ah_attr *address)
{
	address->type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(address, 1);
	rdma_ah_set_grh(address, (union ib_gid *)&gid->gid, 0, gid->index, 64, 0);
	memcpy(address->roce.dmac, mac, ETH_ALEN);
}

int move_to(struct end *end, enum ib_qp_state state)
{
	struct ib_qp_attr attributes = {
		.qp_state = state,
		.port_num = 1,
		.qp_access_flags = ALL_ACCESS,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = end->peer ? end->peer->qp->qp_num : end->qp->qp_num,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 20,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	static const int masks[IB_QPS_ERR + 1] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};

	if (IS_IWARP)
		return ib_modify_qp(end->qp, &attributes, IB_QP_STATE | (masks[state] & IB_QP_ACCESS_FLAGS));
	fill_address(&attributes.ah_attr);
	return ib_modify_qp(end->qp, &attributes, IB_QP_STATE | masks[state]);
}

int connect_ends(struct end *a, struct end *b)
{
	a->peer = b;
	b->peer = a;
	if (IS_IWARP)
		return link_ends(a, b);
	return move_to(a, IB_QPS_RTR) ?: move_to(b, IB_QPS_RTR) ?:
	       move_to(a, IB_QPS_RTS) ?: move_to(b, IB_QPS_RTS);
}

struct end *new_pair(struct ib_qp_init_attr a, struct ib_qp_init_attr b)
{
	struct end *first = new_end(a), *second = IS_ERR(first) ? first : new_end(b);

	return ERR_PTR(PTR_ERR_OR_ZERO(second) ?: connect_ends(first, second)) ?: first;
}

struct end *new_stalled(struct ib_qp_init_attr attributes)
{
	return IS_IWARP ? new_end(attributes) : new_pair(attributes, QP());
}

struct ib_sge sge_of(struct end *end, u32 offset, u32 length)
{
	return (struct ib_sge){ .addr = end->dma + offset, .length = length, .lkey = pd->local_dma_lkey };
}

int post_receive(struct end *end, u64 id, u32 length)
{
	struct ib_sge sge = sge_of(end, 0, length);
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return end->qp->srq ? ib_post_srq_recv(end->qp->srq, &wr, NULL) : ib_post_recv(end->qp, &wr, NULL);
}

int post(struct end *end, u64 id, enum ib_wr_opcode opcode, u32 length)
{
	struct ib_sge sge = sge_of(end, 0, length);
	struct ib_rdma_wr wr = {
		.wr = { .wr_id = id, .opcode = opcode, .send_flags = IB_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = end->peer ? end->peer->dma : 0,
		.rkey = pd->unsafe_global_rkey,
	};

	return ib_post_send(end->qp, &wr.wr, NULL);
}

int next_completion(struct ib_cq *cq, struct ib_wc *wc)
{
	int count = 0;

	AWAIT(count || (count = ib_poll_cq(cq, 1, wc)));
	EQUAL(count, 1);
	return 0;
}

int expect(struct ib_cq *cq, u64 id, enum ib_wc_status status)
{
	struct ib_wc wc;

	OK(next_completion(cq, &wc));
	EQUAL(wc.status, status);
	EQUAL(wc.wr_id, id);
	return 0;
}

int expect_refusal(struct end *end, u64 id)
{
	struct ib_wc wc;

	if (!IS_IWARP)
		return expect(end->qp->send_cq, id, IB_WC_REM_ACCESS_ERR);
	OK(next_completion(end->qp->send_cq, &wc));
	CHECK(wc.wr_id == id && wc.status != IB_WC_SUCCESS);
	return 0;
}

int await_arrival(struct end *end)
{
	struct ib_rdma_wr read = { .wr.opcode = IB_WR_RDMA_READ };

	return IS_IWARP ? perform(end, &read.wr) : 0;
}

int perform(struct end *end, struct ib_send_wr *wr)
{
	wr->send_flags |= IB_SEND_SIGNALED;
	OK(ib_post_send(end->qp, wr, NULL));
	return expect(end->qp->send_cq, wr->wr_id, IB_WC_SUCCESS);
}
