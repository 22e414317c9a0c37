// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <endian.h>
#include <fcntl.h>

#include "cm.h"

struct ibv_cq *new_cq(int entries)
{
	return MUST(ibv_create_cq(dev.context, entries, NULL, NULL, 0));
}

struct ibv_cq_ex *try_cq_ex(int entries, uint64_t wc_flags, uint32_t flags)
{
	return ibv_create_cq_ex(dev.context, &(struct ibv_cq_init_attr_ex){
		.cqe = entries,
		.wc_flags = wc_flags,
		.comp_mask = flags ? IBV_CQ_INIT_ATTR_MASK_FLAGS : 0,
		.flags = flags,
	});
}

struct ibv_srq *new_srq(uint32_t depth, uint32_t sges)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = depth, .max_sge = sges } };

	return MUST(ibv_create_srq(dev.pd, &init));
}

struct ibv_xrcd *try_xrcd(void)
{
	return ibv_open_xrcd(dev.context, &(struct ibv_xrcd_init_attr){
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	});
}

struct ibv_qp *try_qp(struct ibv_cq *cq, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .cap = cap, .qp_type = IBV_QPT_RC };

	return ibv_create_qp(dev.pd, &init);
}

struct ibv_qp_init_attr_ex end_attributes(struct end_options options)
{
	uint32_t depth = options.depth ?: 64, sges = options.sges ?: 1;
	/* A queue may be deeper than asked. */
	struct ibv_cq *cq = options.send_cq && options.recv_cq ? NULL : new_cq(4 * depth + 1024);

	return (struct ibv_qp_init_attr_ex){
		.send_cq = options.send_cq ?: cq,
		.recv_cq = options.recv_cq ?: cq,
		.srq = options.srq,
		.cap = { depth, options.srq ? 0 : depth, sges, options.srq ? 0 : sges, options.max_inline },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = options.signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (options.send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = options.pd ?: dev.pd,
		.send_ops_flags = options.send_ops,
	};
}

struct end *wrap_qp(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *init, size_t bytes)
{
	struct end *end = MUST(malloc(sizeof(*end)));
	struct ibv_mr *mr = new_mr(bytes ?: 64 * KiB, ALL_ACCESS);

	*end = (struct end){ qp, init->cap, init->send_cq, init->recv_cq, mr, mr->addr, NULL, NULL };
	return end;
}

struct end *new_end_(struct end_options options)
{
	struct ibv_qp_init_attr_ex init = end_attributes(options);

	return wrap_qp(MUST(ibv_create_qp_ex(dev.context, &init)), &init, options.bytes);
}

struct end *join_(struct end *a, struct end *b)
{
	a->peer = b;
	b->peer = a;
	if (dev.iwarp)
		return cm_join(a, b);
	bring_to_(a->qp, IBV_QPS_RTS, path_to(b->qp->qp_num));
	bring_to_(b->qp, IBV_QPS_RTS, path_to(a->qp->qp_num));
	return a;
}

static void reset(struct end *end)
{
	struct ibv_qp_init_attr init = {
		.send_cq = end->send_cq, .recv_cq = end->recv_cq, .srq = end->qp->srq, .cap = end->cap, .qp_type = IBV_QPT_RC,
	};
	struct ibv_pd *pd = end->qp->pd;

	if (dev.iwarp) {
		OK(ibv_destroy_qp(end->qp));
		end->qp = MUST(ibv_create_qp(pd, &init));
	} else {
		OK(set_state(end->qp, IBV_QPS_RESET));
	}
}

void reconnect(struct end *end)
{
	reset(end);
	reset(end->peer);
	join_(end, end->peer);
}

struct end *stalled(struct end *end)
{
	if (!dev.iwarp)
		return join_(end, new_end_((struct end_options){}));
	bring_to_(end->qp, IBV_QPS_INIT, path_to(0));
	return end;
}

struct ibv_sge sge_of(const struct end *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->bytes + offset, length, end->mr->lkey };
}

void build_(struct request *request, const struct end *end, struct work work)
{
	const struct end *peer = end->peer ?: end;

	request->sge[0] = sge_of(end, work.local, work.length);
	request->wr = (struct ibv_send_wr){
		.wr_id = work.id,
		.sg_list = request->sge,
		.num_sge = !!work.length,
		.opcode = work.opcode,
		.send_flags = work.flags | (work.unsignalled ? 0 : IBV_SEND_SIGNALED),
		.imm_data = htobe32(work.immediate),
		.wr.rdma = { (uintptr_t)peer->bytes + work.remote, peer->mr->rkey },
	};
}

void chain(struct request *requests, size_t count)
{
	for (size_t i = 1; i < count; i++)
		requests[i - 1].wr.next = &requests[i].wr;
}

int try_send(struct end *end, struct request *request)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(end->qp, &request->wr, &bad);
}

int try_receive(struct end *end, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_of(end, offset, length);
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = &sge, .num_sge = !!length };

	return end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad) : ibv_post_recv(end->qp, &wr, &bad);
}

void post_(struct end *end, struct work work)
{
	struct request request;

	build_(&request, end, work);
	OK(try_send(end, &request));
}

void post_writes(struct end *end, uint32_t count)
{
	struct request *list = MUST(calloc(count, sizeof(*list)));

	for (uint32_t id = 0; id < count; id++)
		build(&list[id], end, .id = id, .length = 8);
	chain(list, count);
	OK(try_send(end, list));
	free(list);
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int polled = ibv_poll_cq(cq, 1, &wc);

	if (!polled)
		AWAIT((polled = ibv_poll_cq(cq, 1, &wc)));
	CHECK_EQ(polled, 1);
	return wc;
}

struct ibv_wc expect_(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_completion(cq);

	if (wc.wr_id != id || wc.status != status)
		FAIL("expected wr_id %lu with '%s', got %lu with '%s'", id, ibv_wc_status_str(status),
		     wc.wr_id, ibv_wc_status_str(wc.status));
	return wc;
}

void expect_error_(struct ibv_cq *cq, uint64_t id)
{
	struct ibv_wc wc = next_completion(cq);

	CHECK_EQ(wc.wr_id, id);
	CHECK_THAT(wc.status, !=, IBV_WC_SUCCESS);
}

void expect_refusal_(struct end *end, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	if (!dev.iwarp) {
		expect_(end->send_cq, id, status);
		return;
	}
	wc = next_completion(end->send_cq);
	CHECK_EQ(wc.wr_id, id);
	CHECK(wc.status != IBV_WC_SUCCESS || wc.opcode != IBV_WC_RDMA_READ);
	AWAIT(state_of(end->qp) == IBV_QPS_ERR);
}

void expect_empty_(struct ibv_cq *cq)
{
	struct ibv_wc wc = {};

	settle();
	if (ibv_poll_cq(cq, 1, &wc))
		FAIL("unexpected completion: QP %#x, wr_id %lu, '%s'", wc.qp_num, wc.wr_id,
		     ibv_wc_status_str(wc.status));
}

void check_traffic_(struct end *end)
{
	static uint32_t seed;
	const uint32_t length = 2000;
	uint64_t id = 1000000 + ++seed;

	fill(end->bytes, length, seed);
	post_receive(end->peer, id, 0, length);
	post_(end, (struct work){ .opcode = IBV_WR_SEND, .id = id, .length = length });
	expect_(end->send_cq, id, IBV_WC_SUCCESS);
	CHECK_EQ(expect_(end->peer->recv_cq, id, IBV_WC_SUCCESS).byte_len, length);
	CHECK(is_filled(end->peer->bytes, length, seed));
}

void deliver_(struct end *end, uint64_t first, uint32_t count)
{
	struct ibv_recv_wr *bad, *receives = MUST(calloc(count, sizeof(*receives)));
	struct request *sends = MUST(calloc(count, sizeof(*sends)));
	struct ibv_qp *receiver = end->peer->qp;

	for (uint32_t i = 0; i < count; i++) {
		bool more = i + 1 < count;

		receives[i] = (struct ibv_recv_wr){ .wr_id = first + i, .next = more ? &receives[i + 1] : NULL };
		build(&sends[i], end, .opcode = IBV_WR_SEND, .id = first + i, .unsignalled = more);
	}
	chain(sends, count);
	OK(receiver->srq ? ibv_post_srq_recv(receiver->srq, receives, &bad) :
			   ibv_post_recv(receiver, receives, &bad));
	OK(try_send(end, sends));
	expect_(end->send_cq, first + count - 1, IBV_WC_SUCCESS);
	/* On iWARP only the answer to a read shows that what went before it has arrived. */
	if (dev.iwarp) {
		post_(end, (struct work){ .opcode = IBV_WR_RDMA_READ });
		expect_(end->send_cq, 0, IBV_WC_SUCCESS);
	}
	free(receives);
	free(sends);
}
