// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <fcntl.h>
#include <sys/mman.h>

#include "raw.h"

struct raw raw;

int raw_command(uint32_t command, struct bytes core, struct bytes driver, struct bytes reply)
{
	struct ib_uverbs_cmd_hdr header = {
		.command = command,
		.in_words = (sizeof(header) + core.length + driver.length) / 4,
		.out_words = reply.length / 4,
	};
	uint8_t message[512], *pages = map_memory(2 * HOST_PAGE, MAP_PRIVATE);
	uint8_t *response = raw.writable_bytes ? pages + HOST_PAGE - raw.writable_bytes : pages;
	int error;

	memset(pages, UNWRITTEN, 2 * HOST_PAGE);
	OK(mprotect(pages + HOST_PAGE, HOST_PAGE, PROT_READ));
	raw.writable_bytes = 0;
	/* A command that has a response starts with its address. */
	if (reply.length)
		memcpy(core.start, &(uint64_t){ (uintptr_t)response }, sizeof(uint64_t));
	memcpy(message, &header, sizeof(header));
	memcpy(message + sizeof(header), core.start, core.length);
	if (driver.length)
		memcpy(message + sizeof(header) + core.length, driver.start, driver.length);

	error = write(raw.fd, message, header.in_words * 4) < 0 ? errno : 0;
	for (size_t i = 0; i < 64; i++)
		CHECK_EQ(response[reply.length + i], UNWRITTEN);
	if (reply.length)
		memcpy(reply.start, response, reply.length);
	OK(munmap(pages, 2 * HOST_PAGE));
	return error;
}

void raw_open(void)
{
	char path[128];

	snprintf(path, sizeof(path), "/dev/infiniband/%s", dev.context->device->dev_name);
	raw.fd = open(path, O_RDWR);
	CHECK(raw.fd >= 0);
}

void raw_start(void)
{
	REPLY(struct ib_uverbs_alloc_pd_resp, uint32_t) pd;
	uint32_t request[2] = { raw.context_flags, 0 };

	raw_open();
	OK(raw_command(IB_USER_VERBS_CMD_GET_CONTEXT, BYTES((struct ib_uverbs_get_context){}),
		       raw.context_flags ? BYTES(request) : NO_BYTES, BYTES(raw.context)));
	OK(raw_command(IB_USER_VERBS_CMD_ALLOC_PD, BYTES((struct ib_uverbs_alloc_pd){}), NO_BYTES, BYTES(pd)));
	raw.pd = pd.core.pd_handle;
}

struct ring new_ring(size_t length)
{
	return (struct ring){ (uintptr_t)map_memory(length, MAP_PRIVATE), length };
}

int raw_create_cq(uint32_t entries, struct ring ring, cq_reply *reply)
{
	struct ib_uverbs_create_cq core = { .cqe = entries, .comp_channel = -1 };

	return raw_command(IB_USER_VERBS_CMD_CREATE_CQ, BYTES(core), BYTES(ring), BYTES(*reply));
}

int raw_create_qp(uint32_t cq, uint32_t depth, struct qp_request request, qp_reply *reply)
{
	struct ib_uverbs_create_qp core = {
		.pd_handle = raw.pd,
		.send_cq_handle = cq,
		.recv_cq_handle = cq,
		.max_send_wr = depth,
		.max_recv_wr = depth,
		.max_send_sge = 1,
		.max_recv_sge = 1,
		.qp_type = IBV_QPT_RC,
	};

	return raw_command(IB_USER_VERBS_CMD_CREATE_QP, BYTES(core), BYTES(request), BYTES(*reply));
}

void raw_register(void *memory, size_t length, struct ib_uverbs_reg_mr_resp *reply)
{
	struct ib_uverbs_reg_mr core = {
		.start = (uintptr_t)memory,
		.length = length,
		.hca_va = (uintptr_t)memory,
		.pd_handle = raw.pd,
		.access_flags = ALL_ACCESS,
	};

	OK(raw_command(IB_USER_VERBS_CMD_REG_MR, BYTES(core), NO_BYTES, BYTES(*reply)));
}

void raw_connect(const qp_reply *qp)
{
	struct ib_uverbs_modify_qp core = {
		.dest = { .sgid_index = dev.gid.gid_index, .hop_limit = 64, .is_global = 1, .port_num = PORT },
		.qp_handle = qp->core.qp_handle,
		.dest_qp_num = qp->core.qpn,
		.qp_access_flags = ALL_ACCESS,
		.path_mtu = dev.port.active_mtu,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.port_num = PORT,
		.timeout = 18,
		.retry_cnt = 7,
	};

	memcpy(core.dest.dgid, &dev.gid.gid, sizeof(core.dest.dgid));
	for (core.qp_state = IBV_QPS_INIT; core.qp_state <= IBV_QPS_RTS; core.qp_state++) {
		core.attr_mask = step_mask(IBV_QPT_RC, core.qp_state);
		OK(raw_command(IB_USER_VERBS_CMD_MODIFY_QP, BYTES(core), NO_BYTES, NO_BYTES));
	}
}
