// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A helper of module.sh: keeps a connection busy until the device goes, and then cleans up. */
#include "pair.h"

int main(void)
{
	struct request request;
	struct ibv_wc wc;
	struct end *a;

	open_device();
	a = new_pair();
	check_traffic(a);
	printf("running\n");
	fflush(stdout);

	build(&request, a, .length = 4 * KiB);
	do {
		/* Either may fail once the removal has begun. Neither may crash. */
		try_send(a, &request);
		ibv_poll_cq(a->send_cq, 1, &wc);
	} while (!is_readable(dev.context->async_fd, 1) || next_event().event_type != IBV_EVENT_DEVICE_FATAL);

	AWAIT(!ibv_alloc_pd(dev.context));
	OK(ibv_req_notify_cq(a->send_cq, 0));
	OK(ibv_close_device(dev.context));
	AWAIT(!pinned_kib());
}
