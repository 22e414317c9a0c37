// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Preloaded into qperf's server, which tells the client its port between rdma_bind_addr() and rdma_listen(). On a busy
 * machine the client's request can arrive in that gap and be rejected, whatever the driver. This closes the gap.
 */
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
	typeof(rdma_bind_addr) *real_bind = dlsym(RTLD_NEXT, "rdma_bind_addr");
	typeof(rdma_listen) *real_listen = dlsym(RTLD_NEXT, "rdma_listen");

	return real_bind(id, address) ?: real_listen(id, 0);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	(void)id;
	(void)backlog;
	return 0;
}
