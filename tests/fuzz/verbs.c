// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A plausible command for each verb that a program can reach in the driver. No doorbell is ever rung. */
#include <fcntl.h>
#include <rdma/qedr-abi.h>
#include <sys/mman.h>

#include "fuzz.h"

#define CMD(name) IB_USER_VERBS_CMD_##name
#define EX_CMD(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)

atomic_ulong core_successes;

/* A QP's peer is always the port itself, so that no address is looked up on the wire. */
static struct ibv_gid_entry gids[16];
static size_t gid_count;

void prepare_verbs(void)
{
	ssize_t count = ibv_query_gid_table(dev.context, gids, ARRAY_SIZE(gids), 0);

	CHECK(count > 0);
	gid_count = count;
}

static uint32_t some_access(void)
{
	return ONE_OF(0, IBV_ACCESS_REMOTE_READ, ALL_ACCESS, ALL_ACCESS | IBV_ACCESS_MW_BIND, IBV_ACCESS_LOCAL_WRITE);
}

int open_context(struct context *context)
{
	struct qedr_alloc_ucontext_req request = { .context_flags = ONE_OF(7, 7, 7, below(8)) };
	struct qedr_alloc_ucontext_resp reply;
	struct ib_uverbs_get_context_resp core_reply;
	char path[128];
	int error;

	snprintf(path, sizeof(path), "/dev/infiniband/%s", dev.context->device->dev_name);
	*context = (struct context){ .fd = open(path, O_RDWR) };
	CHECK(context->fd >= 0);
	error = submit(context->fd, CMD(GET_CONTEXT), BYTES((struct ib_uverbs_get_context){}), BYTES(request),
		       BYTES(core_reply), BYTES(reply));
	if (error) {
		OK(close(context->fd));
		return error;
	}
	context->event_fd = core_reply.async_fd;
	context->window_size = reply.db_size;
	return 0;
}

/* With whatever objects it still has. The last mapping takes them along. */
void close_context(struct context *context)
{
	OK(close(context->event_fd));
	OK(close(context->fd));
	for (size_t i = 0; i < MAPPINGS; i++)
		if (context->mappings[i].start)
			OK(munmap(context->mappings[i].start, context->mappings[i].length));
}

static int get_context(UNUSED struct context *context)
{
	struct context new;
	int error = open_context(&new);

	if (!error)
		close_context(&new);
	return error;
}

/* Some mappings stay, and outlive their objects. */
static int map(struct context *context)
{
	struct {
		uint64_t key, length;
		uint32_t protection, flags;
	} it = { object(context, pick(context, ONE_OF(CQ, QP)))->key, PAGE, PROT_WRITE, MAP_SHARED };
	size_t place = below(4 * MAPPINGS);
	void *start;

	if (!it.key)
		it.length = context->window_size ?: PAGE;
	if (damaging)
		damage(&it, sizeof(it));
	start = mmap(NULL, it.length, it.protection & (PROT_READ | PROT_WRITE | PROT_EXEC),
		     it.flags & (MAP_SHARED | MAP_PRIVATE | MAP_POPULATE), context->fd, it.key);
	if (start == MAP_FAILED)
		return errno;
	if (place < MAPPINGS && !atomic_flag_test_and_set(&context->mapping_taken[place]))
		context->mappings[place] = (struct mapping){ start, it.length };
	else
		OK(munmap(start, it.length));
	return 0;
}

/* The older command is answered from the core's copy. */
static int query_device(struct context *context)
{
	struct ib_uverbs_ex_query_device_resp reply;

	return submit(context->fd, EX_CMD(QUERY_DEVICE), BYTES((struct ib_uverbs_ex_query_device){}),
		      .core_reply = BYTES(reply));
}

static int query_port(struct context *context)
{
	struct ib_uverbs_query_port_resp reply;

	return submit(context->fd, CMD(QUERY_PORT), BYTES((struct ib_uverbs_query_port){ .port_num = PORT }),
		      .core_reply = BYTES(reply));
}

static int alloc_pd(struct context *context)
{
	struct ib_uverbs_alloc_pd_resp core_reply;
	struct qedr_alloc_pd_uresp reply;
	int error = submit(context->fd, CMD(ALLOC_PD), BYTES((struct ib_uverbs_alloc_pd){}), NO_BYTES, BYTES(core_reply),
			   BYTES(reply));

	if (!error)
		remember(context, core_reply.pd_handle, PD);
	return error;
}

/* It has no file, or the core could answer with a domain that exists. */
static int open_xrcd(struct context *context)
{
	struct ib_uverbs_open_xrcd core = { .fd = -1, .oflags = O_CREAT };
	struct ib_uverbs_open_xrcd_resp reply;
	int error = submit(context->fd, CMD(OPEN_XRCD), BYTES(core), .core_reply = BYTES(reply),
			   .spared = offsetof(typeof(core), oflags));

	if (!error)
		remember(context, reply.xrcd_handle, XRCD);
	return error;
}

static int reg_mr(struct context *context)
{
	size_t pages = percent(2) ? 500 + below(30) : 1 + below(4), offset = percent(50) ? below(PAGE) : 0;
	uint64_t start = some_pages(pages) + offset;
	struct ib_uverbs_reg_mr core = {
		.start = start,
		.length = pages * PAGE - offset - below(PAGE - offset),
		.hca_va = ONE_OF(start, start, offset, offset - pages * PAGE, (any() & -PAGE) | offset),
		.pd_handle = pick_parent(context, PD),
		.access_flags = some_access(),
	};
	struct ib_uverbs_reg_mr_resp reply;
	int error = submit(context->fd, CMD(REG_MR), BYTES(core), .core_reply = BYTES(reply));

	if (!error)
		remember(context, reply.mr_handle, MR);
	return error;
}

static int reg_dmabuf_mr(struct context *context)
{
	uint64_t offset = below(DMABUF_PAGES * PAGE);
	int dmabuf = new_dmabuf();
	uint32_t lkey, rkey;
	struct method method = {
		UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR,
		.attributes = {
			HANDLE(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, 0),
			HANDLE(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, pick_parent(context, PD)),
			INPUT(UVERBS_ATTR_REG_DMABUF_MR_OFFSET, 8, offset),
			INPUT(UVERBS_ATTR_REG_DMABUF_MR_LENGTH, 8, 1 + below(DMABUF_PAGES * PAGE - offset)),
			INPUT(UVERBS_ATTR_REG_DMABUF_MR_IOVA, 8, (any() & -PAGE) | offset % PAGE),
			INPUT(UVERBS_ATTR_REG_DMABUF_MR_FD, 4, dmabuf),
			INPUT(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, 4, some_access() & ALL_ACCESS),
			OUTPUT(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, lkey),
			OUTPUT(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, rkey),
		},
	};
	int error = invoke(context->fd, &method);

	OK(close(dmabuf));
	if (!error)
		remember(context, method.attributes[0].data, MR);
	return error;
}

static int alloc_mw(struct context *context)
{
	struct ib_uverbs_alloc_mw core = { .pd_handle = pick_parent(context, PD), .mw_type = IBV_MW_TYPE_2 };
	struct ib_uverbs_alloc_mw_resp reply;
	int error = submit(context->fd, CMD(ALLOC_MW), BYTES(core), .core_reply = BYTES(reply));

	if (!error)
		remember(context, reply.mw_handle, MW);
	return error;
}

static int create_cq(struct context *context)
{
	uint32_t pages = ONE_OF(1, 1, 1, 2, 5), cqe = pages * 128 - 1 - ONE_OF(0, below(127));
	uint32_t vector = below(dev.context->num_comp_vectors);
	uint32_t flags = percent(30) ? IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN : 0;
	struct ib_uverbs_create_cq core = { .cqe = cqe, .comp_vector = vector, .comp_channel = -1 };
	struct ib_uverbs_ex_create_cq extended = { .cqe = cqe, .comp_vector = vector, .comp_channel = -1, .flags = flags };
	struct qedr_create_cq_ureq request = { some_pages(pages), pages * PAGE };
	struct ib_uverbs_ex_create_cq_resp core_reply = {};
	struct qedr_create_cq_uresp reply;
	struct method method = {
		UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE,
		{
			HANDLE(UVERBS_ATTR_CREATE_CQ_HANDLE, 0),
			INPUT(UVERBS_ATTR_CREATE_CQ_CQE, 4, cqe),
			INPUT(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 8, 0),
			INPUT(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 4, vector),
			INPUT(UVERBS_ATTR_CREATE_CQ_FLAGS, 4, flags),
			OUTPUT(UVERBS_ATTR_CREATE_CQ_RESP_CQE, core_reply.base.cqe),
		},
		BYTES(request), BYTES(reply),
	};
	int error, way = below(3);

	if (way == 0) {
		error = submit(context->fd, CMD(CREATE_CQ), BYTES(core), BYTES(request), BYTES(core_reply.base), BYTES(reply));
	} else if (way == 1) {
		error = submit(context->fd, EX_CMD(CREATE_CQ), BYTES(extended), BYTES(request), BYTES(core_reply), BYTES(reply));
	} else {
		error = invoke(context->fd, &method);
		core_reply.base.cq_handle = method.attributes[0].data;
	}
	if (error)
		return error;
	CHECK_THAT(core_reply.base.cqe, >=, way == 0 ? core.cqe : way == 1 ? extended.cqe : method.attributes[1].data);
	remember(context, core_reply.base.cq_handle, CQ)->key = reply.db_rec_addr;
	return 0;
}

static int create_srq(struct context *context)
{
	bool xrc = percent(40);
	struct ib_uverbs_create_xsrq core = {
		.srq_type = xrc ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd_handle = pick_parent(context, PD),
		.max_wr = 8 + below(100),
		.max_sge = 1 + below(4),
		.xrcd_handle = xrc ? pick_parent(context, XRCD) : 0,
		.cq_handle = xrc ? pick_parent(context, CQ) : 0,
	};
	struct ib_uverbs_create_srq old = { .pd_handle = core.pd_handle, .max_wr = core.max_wr, .max_sge = core.max_sge };
	struct qedr_create_srq_ureq request = { some_pages(1) + 8 * below(PAGE / 8), some_pages(2), 2 * PAGE };
	struct ib_uverbs_create_srq_resp core_reply;
	struct qedr_create_srq_uresp reply;
	bool is_old = !xrc && percent(50);
	int error = submit(context->fd, is_old ? CMD(CREATE_SRQ) : CMD(CREATE_XSRQ), is_old ? BYTES(old) : BYTES(core),
			   BYTES(request), BYTES(core_reply), BYTES(reply));

	if (error)
		return error;
	CHECK_THAT(core_reply.max_wr, >=, is_old ? old.max_wr : core.max_wr);
	remember(context, core_reply.srq_handle, SRQ);
	return 0;
}

static int modify_srq(struct context *context)
{
	struct ib_uverbs_modify_srq core = { pick(context, SRQ), IBV_SRQ_LIMIT, .srq_limit = below(8) };

	return submit(context->fd, CMD(MODIFY_SRQ), BYTES(core));
}

static int query_srq(struct context *context)
{
	struct ib_uverbs_query_srq core = { .srq_handle = pick(context, SRQ) };
	struct ib_uverbs_query_srq_resp reply;

	return submit(context->fd, CMD(QUERY_SRQ), BYTES(core), .core_reply = BYTES(reply));
}

static int create_qp(struct context *context)
{
	uint8_t type = ONE_OF(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV);
	bool shared = type == IBV_QPT_RC && percent(30), is_old = percent(50);
	struct {
		uint64_t reply;
		struct ib_uverbs_ex_create_qp qp;
	} core = { .qp = {
		.pd_handle = pick_parent(context, type == IBV_QPT_XRC_RECV ? XRCD : PD),
		.send_cq_handle = pick_parent(context, CQ),
		.recv_cq_handle = pick_parent(context, CQ),
		.srq_handle = shared ? pick_parent(context, SRQ) : 0,
		.max_send_wr = below(64),
		.max_recv_wr = below(64),
		.max_send_sge = below(5),
		.max_recv_sge = below(5),
		.max_inline_data = ONE_OF(0, 64, 256),
		.sq_sig_all = below(2),
		.qp_type = type,
		.is_srq = shared,
	} };
	struct qedr_create_qp_ureq request = { any(), any(), some_pages(2), 2 * PAGE, some_pages(1), PAGE };
	struct ib_uverbs_ex_create_qp_resp core_reply;
	struct qedr_create_qp_uresp reply = {};
	/* The core hides the program's data for an XRC target from the driver. */
	struct bytes reply_bytes = type == IBV_QPT_XRC_RECV ? NO_BYTES : BYTES(reply);
	struct object *qp;
	int error;

	/* The older command is the address of the reply, and then the start of the newer. */
	if (is_old)
		error = submit(context->fd, CMD(CREATE_QP), { &core, sizeof(struct ib_uverbs_create_qp) }, BYTES(request),
			       BYTES(core_reply.base), reply_bytes);
	else
		error = submit(context->fd, EX_CMD(CREATE_QP), BYTES(core.qp), BYTES(request), BYTES(core_reply), reply_bytes);
	if (error)
		return error;
	CHECK_THAT(core_reply.base.qpn, >, 1);
	CHECK(!reply.sq_db_offset || reply.qp_id == core_reply.base.qpn);
	qp = remember(context, core_reply.base.qp_handle, QP);
	qp->type = core.qp.qp_type;
	qp->number = core_reply.base.qpn;
	qp->key = percent(50) ? reply.sq_db_rec_addr : reply.rq_db_rec_addr;
	return 0;
}

/* A second handle to an XRC target. Neither it nor one of the two destroys calls the driver. */
static int open_qp(struct context *context)
{
	struct ib_uverbs_open_qp core = { .pd_handle = pick_parent(context, XRCD), .qp_type = IBV_QPT_XRC_RECV };
	struct ib_uverbs_create_qp_resp reply;
	int error;

	for (size_t i = 0; i < HANDLES; i++)
		if (context->objects[i].kind == QP && context->objects[i].type == IBV_QPT_XRC_RECV)
			core.qpn = context->objects[i].number;
	error = submit(context->fd, CMD(OPEN_QP), BYTES(core), .core_reply = BYTES(reply));
	if (!error) {
		remember(context, reply.qp_handle, QP)->type = IBV_QPT_XRC_RECV;
		core_successes += 2;
	}
	return error;
}

/* Chooses a change that verbs allow for a QP in `state`. */
static void choose_change(struct ib_uverbs_modify_qp *core, uint32_t type, uint32_t state)
{
	core->attr_mask = IBV_QP_STATE;
	if (percent(state == IBV_QPS_ERR ? 50 : state == IBV_QPS_RESET ? 0 : 6)) {
		core->qp_state = state == IBV_QPS_ERR ? IBV_QPS_RESET : ONE_OF(IBV_QPS_RESET, IBV_QPS_ERR);
	} else if (state < IBV_QPS_RTS && percent(state == IBV_QPS_INIT ? 25 : 100)) {
		core->qp_state = state + 1;
		core->attr_mask = step_mask(type, core->qp_state);
	} else if (state == IBV_QPS_RTS && percent(50)) {
		core->qp_state = IBV_QPS_SQD;
		core->attr_mask |= any() & IBV_QP_EN_SQD_ASYNC_NOTIFY;
	} else if (state == IBV_QPS_SQD && percent(50)) {
		core->qp_state = IBV_QPS_SQD;
		core->attr_mask |= any() & (IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX);
	} else {
		core->qp_state = state == IBV_QPS_SQD ? IBV_QPS_RTS : state;
		core->attr_mask |= state == IBV_QPS_ERR ? 0 : any() & IBV_QP_ACCESS_FLAGS;
	}
}

static int modify_qp(struct context *context)
{
	const struct ibv_gid_entry *gid = &gids[below(gid_count)];
	struct ib_uverbs_ex_modify_qp core = { .base = {
		.dest = { .flow_label = below(1 << 20), .sgid_index = gid->gid_index, .hop_limit = any(),
			  .traffic_class = any(), .sl = below(8), .is_global = 1, .port_num = PORT },
		.qp_handle = pick(context, QP),
		.rq_psn = below(1 << 24),
		.sq_psn = below(1 << 24),
		.dest_qp_num = object(context, pick(context, QP))->number,
		.qp_access_flags = some_access() & ALL_ACCESS,
		.path_mtu = IBV_MTU_256 + below(5),
		.en_sqd_async_notify = below(2),
		.max_rd_atomic = below(17),
		.max_dest_rd_atomic = below(17),
		.min_rnr_timer = below(32),
		.port_num = PORT,
		.timeout = below(32),
		.retry_cnt = below(8),
		.rnr_retry = below(8),
	} };
	struct object *qp = object(context, core.base.qp_handle);
	struct ib_uverbs_ex_modify_qp_resp reply;
	size_t spared = sizeof(core.base.dest.dgid);
	int error;

	memcpy(core.base.dest.dgid, &gid->gid, spared);
	choose_change(&core.base, qp->type, qp->state);
	/* Most of the fields are ignored unless the mask names them. */
	if (damaging && percent(25))
		core.base.attr_mask ^= 1 << below(26);
	if (damaging && percent(15))
		core.base.qp_state = below(8);
	if (percent(70))
		error = submit(context->fd, CMD(MODIFY_QP), BYTES(core.base), .spared = spared);
	else
		error = submit(context->fd, EX_CMD(MODIFY_QP), BYTES(core), .core_reply = BYTES(reply), .spared = spared);
	if (!error && core.base.attr_mask & IBV_QP_STATE)
		object(context, core.base.qp_handle)->state = core.base.qp_state;
	return error;
}

static int query_qp(struct context *context)
{
	struct ib_uverbs_query_qp core = { .qp_handle = pick(context, QP), .attr_mask = below(1 << 21) };
	struct ib_uverbs_query_qp_resp reply;
	int error = submit(context->fd, CMD(QUERY_QP), BYTES(core), .core_reply = BYTES(reply));

	if (error)
		return error;
	CHECK(reply.qp_state <= IBV_QPS_ERR && reply.qp_state != IBV_QPS_SQE && reply.timeout < 32 && reply.retry_cnt < 8);
	object(context, core.qp_handle)->state = reply.qp_state;
	return 0;
}

/* The commands that are a handle alone have no `reply_length`. */
static int destroy(struct context *context, enum kind kind, uint32_t number, size_t reply_length)
{
	struct ib_uverbs_destroy_cq core = { .cq_handle = pick_victim(context, kind) };
	uint32_t reply[2];
	int error = submit(context->fd, number, reply_length ? BYTES(core) : BYTES(core.cq_handle),
			   .core_reply = { reply, reply_length });

	if (!error)
		forget(context, core.cq_handle, kind);
	return error;
}

#define DESTROYER(name, kind, number, reply_length) \
	static int name(struct context *context) { return destroy(context, kind, CMD(number), reply_length); }
DESTROYER(dealloc_pd, PD, DEALLOC_PD, 0)
DESTROYER(close_xrcd, XRCD, CLOSE_XRCD, 0)
DESTROYER(dereg_mr, MR, DEREG_MR, 0)
DESTROYER(dealloc_mw, MW, DEALLOC_MW, 0)
DESTROYER(destroy_cq, CQ, DESTROY_CQ, sizeof(struct ib_uverbs_destroy_cq_resp))
DESTROYER(destroy_srq, SRQ, DESTROY_SRQ, sizeof(struct ib_uverbs_destroy_srq_resp))
DESTROYER(destroy_qp, QP, DESTROY_QP, sizeof(struct ib_uverbs_destroy_qp_resp))

#define VERB(verb, ...) { #verb, verb, .weight = __VA_ARGS__ }
const struct verb verbs[] = {
	VERB(get_context, 4),
	VERB(map, 30),
	VERB(query_device, 15),
	VERB(query_port, 15),
	VERB(alloc_pd, 60, .creates = PD),
	VERB(dealloc_pd, 50, { PD }),
	VERB(open_xrcd, 40, .creates = XRCD),
	VERB(close_xrcd, 30, { XRCD }),
	VERB(reg_mr, 20, { PD }, MR),
	VERB(reg_dmabuf_mr, 8, { PD }, MR),
	VERB(dereg_mr, 20, { MR }),
	VERB(alloc_mw, 6, { PD }, MW),
	VERB(dealloc_mw, 5, { MW }),
	VERB(create_cq, 20, .creates = CQ),
	VERB(destroy_cq, 12, { CQ }),
	VERB(create_srq, 14, { PD, CQ }, SRQ),
	VERB(modify_srq, 12, { SRQ }),
	VERB(query_srq, 30, { SRQ }),
	VERB(destroy_srq, 8, { SRQ }),
	VERB(create_qp, 24, { PD, CQ }, QP),
	VERB(open_qp, 5, { XRCD, QP }),
	VERB(modify_qp, 120, { QP }),
	VERB(query_qp, 30, { QP }),
	VERB(destroy_qp, 12, { QP }),
};
const size_t verb_count = ARRAY_SIZE(verbs);
