// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of addresses.sh: resolves an address, runs a shell line that takes the way there away, and connects.
 * That must fail, in the call or by an event.
 */
#include "cm.h"

int main(int argc, char **argv)
{
	struct rdma_cm_id *id;
	struct end *end;

	if (argc != 3)
		FAIL("usage: astray ADDRESS LINE");
	open_device();
	id = cm_new_id();
	end = new_end();
	cm_resolve_to(id, parse_address(argv[1], htons(7174)));
	OK(system(argv[2]));
	if (!cm_try_connect(id, end, cm_parameters(NULL, 0)))
		CHECK_THAT(next_cm_event(id->channel).event.status, <, 0);
	cm_destroy(id);
	OK(ibv_destroy_qp(end->qp));
}
