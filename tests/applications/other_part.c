// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Preloaded into perftest, which uses ibv_wr_* only on the adapters of its list. This names one of those. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
	typeof(ibv_query_device) *real = dlvsym(RTLD_NEXT, "ibv_query_device", "IBVERBS_1.1");
	int error = real(context, attributes);

	attributes->vendor_part_id = 0xefa0;
	return error;
}
