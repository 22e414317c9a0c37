/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Measures the posting of a shape through ibv_wr_*(). A program knows its builder and its setter
 * when it is compiled, so they are constants here too, unless the requests differ in them.
 */
#ifndef BUILDERS_H
#define BUILDERS_H

#include "meter.h"
#include "shape.h"

#define INLINED static inline __attribute__((always_inline))
/* In place of an opcode or a setter: that of each request. */
#define ANY (-1)

enum { ONE_SGE, SGE_LIST, ONE_PIECE, PIECE_LIST };

/* The buffers of the request with each id, as ibv_wr_set_inline_data_list() takes them. */
static struct ibv_data_buf pieces[MAX_COUNT][MAX_SGES];

INLINED int setter_of(const struct ibv_send_wr *wr)
{
	if (wr->send_flags & IBV_SEND_INLINE)
		return wr->num_sge == 1 ? ONE_PIECE : PIECE_LIST;
	return wr->num_sge == 1 ? ONE_SGE : SGE_LIST;
}

INLINED void call_builder(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr, int opcode)
{
	switch (opcode) {
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
	case IBV_WR_SEND:
		return ibv_wr_send(qp);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(qp, wr->imm_data);
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(qp, wr->invalidate_rkey);
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					       wr->wr.atomic.compare_add);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					     wr->wr.atomic.compare_add, wr->wr.atomic.swap);
	}
}

INLINED void call_setter(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr, int setter)
{
	switch (setter) {
	case ONE_SGE:
		return ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	case SGE_LIST:
		return ibv_wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
	case ONE_PIECE:
		return ibv_wr_set_inline_data(qp, (void *)wr->sg_list->addr, wr->sg_list->length);
	case PIECE_LIST:
		return ibv_wr_set_inline_data_list(qp, wr->num_sge, pieces[wr->wr_id]);
	}
}

INLINED int build_post(const struct post *post, int opcode, int setter, bool xrc)
{
	/* What ibv_qp_to_qp_ex() returns, which a program asks for once. */
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)post->sender;
	const struct ibv_send_wr *wr = post->sends;

	ibv_wr_start(qp);
	do {
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags;
		call_builder(qp, wr, opcode == ANY ? (int)wr->opcode : opcode);
		if (xrc)
			ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
		call_setter(qp, wr, setter == ANY ? setter_of(wr) : setter);
	} while ((wr = wr->next));
	return ibv_wr_complete(qp);
}

/* Measures a call for each post. The usual single one pays for no loop. */
#define MEASURE_POSTS(traffic, call) do {						\
	const struct post *post = (traffic)->posts, *end_ = post + (traffic)->post_count; \
	int error_ = 0;									\
											\
	if ((traffic)->post_count == 1)							\
		MEASURE(error_ = (call));						\
	else										\
		MEASURE(for (; post != end_; post++) error_ |= (call));			\
	OK(error_);									\
} while (0)

static void measure_builders(const struct traffic *traffic, const struct shape *shape)
{
	int opcode = shape->opcode_count == 1 ? (int)shape->opcodes[0] : ANY;
	int setter = shape->opcode_count ? setter_of(&traffic->sends[0].wr) : ANY;

	for (unsigned int id = 0; id < shape->count; id++) {
		const struct request *request = &traffic->sends[id];

		for (int i = 0; i < request->wr.num_sge; i++)
			pieces[id][i] = (struct ibv_data_buf){ (void *)request->sge[i].addr, request->sge[i].length };
	}

#define IF_IT_IS(OPCODE, SETTER, IS_XRC)							\
	if (opcode == OPCODE && setter == SETTER && (shape->queue == XRC) == IS_XRC) {		\
		MEASURE_POSTS(traffic, build_post(post, OPCODE, SETTER, IS_XRC));		\
		return;										\
	}
#define WITH_ANY_SETTER(OPCODE)									\
	IF_IT_IS(OPCODE, ONE_SGE, false) IF_IT_IS(OPCODE, SGE_LIST, false)			\
	IF_IT_IS(OPCODE, ONE_PIECE, false) IF_IT_IS(OPCODE, PIECE_LIST, false)

	WITH_ANY_SETTER(IBV_WR_RDMA_WRITE)
	WITH_ANY_SETTER(IBV_WR_RDMA_WRITE_WITH_IMM)
	WITH_ANY_SETTER(IBV_WR_SEND)
	WITH_ANY_SETTER(IBV_WR_SEND_WITH_IMM)
	WITH_ANY_SETTER(IBV_WR_SEND_WITH_INV)
	WITH_ANY_SETTER(IBV_WR_RDMA_READ)
	WITH_ANY_SETTER(ANY)
	IF_IT_IS(IBV_WR_ATOMIC_FETCH_AND_ADD, ONE_SGE, false)
	IF_IT_IS(IBV_WR_ATOMIC_CMP_AND_SWP, ONE_SGE, false)
	IF_IT_IS(IBV_WR_SEND, ONE_SGE, true)
	MEASURE_POSTS(traffic, build_post(post, ANY, ANY, shape->queue == XRC));
}

#endif
