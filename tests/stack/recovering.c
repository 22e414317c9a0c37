// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of removal.sh: deregisters a region when a recovery has begun and firmware is still at work. qed then
 * reports success without sending the command, and still nothing may be written to the memory afterwards.
 */
#include "control.h"
#include "machine.h"
#include "pair.h"

int main(void)
{
	struct request request;
	struct end *a;

	/* A slow machine may get no further before the device is removed. */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	open_device();
	a = new_pair();
	fill(a->bytes, PAGE, 1);
	build(&request, a, .length = PAGE);

	watch_log();
	order("crash 1000");
	AWAIT(times_logged("Process kill counter"));
	OK(ibv_dereg_mr(a->peer->mr));
	try_send(a, &request);
	while (next_event().event_type != IBV_EVENT_DEVICE_FATAL)
		;
	CHECK(is_zero(a->peer->bytes, PAGE));
}
