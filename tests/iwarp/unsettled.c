// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A helper of removal.sh: has a connection with a stranger at each stage until the device goes. Then each of its ids
 * must be told, its requests must complete, and everything can be destroyed.
 *
 * With the argument `answered`, the strangers must learn of it too.
 */
#include "mpa.h"

static void expect_removal(struct rdma_cm_id *id)
{
	while (next_cm_event(id->channel).event.event != RDMA_CM_EVENT_DEVICE_REMOVAL)
		;
	cm_destroy(id);
}

static void finish(struct end **ends)
{
	for (; *ends; ends++) {
		expect_removal((*ends)->id);
		OK(ibv_destroy_qp((*ends)->qp));
	}
}

int main(int argc, char **argv UNUSED)
{
	struct meeting open, deaf, closing, dialled, accepted;
	struct stranger *mute, *waiting, *unreachable;
	struct rdma_cm_id *listener, *request;
	struct end *looped, *calling;
	uint16_t port;

	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	open_device();
	listener = cm_listen();
	looped = new_pair();
	open = meet(listener);
	deaf = meet(listener);
	closing = meet(listener);
	check_conversation(deaf);
	post_receive(open.end, 1, 0, 64);
	unreachable = new_stranger();

	/* From here on, firmware's clocks run. */
	waiting = caller_of(listener);
	greet(waiting, plain_greeting(REQUEST_KEY, 0));
	request = cm_next_request(listener).event.id;
	accepted.stranger = caller_of(listener);
	greet(accepted.stranger, greeting(REQUEST_KEY, 2, PEER_TO_PEER | WRITE_RTR | DEPTHS(8, 8), 0));
	accepted.end = accept_next(listener);
	dialled = dial_a_stranger();
	port = command(unreachable, LISTEN, 0);
	command(unreachable, GO_DEAF, 0);
	calling = dial(port);
	command(deaf.stranger, GO_DEAF, 0);
	post(deaf.end, .opcode = IBV_WR_RDMA_READ, .id = 2, .length = 64);
	OK(rdma_disconnect(closing.end->id));
	command(new_stranger(), KNOCK, rdma_get_src_port(listener));
	mute = caller_of(listener);
	printf("running\n");
	fflush(stdout);

	expect_removal(listener);
	while (next_event().event_type != IBV_EVENT_DEVICE_FATAL)
		;
	AWAIT(!ibv_alloc_pd(dev.context));
	/* The core gives no event to a request that has not been answered. */
	cm_destroy(request);
	expect_error(open.end->recv_cq, 1);
	expect_error(deaf.end->send_cq, 2);
	finish((struct end *[]){ looped, looped->peer, open.end, deaf.end, closing.end, dialled.end, accepted.end, calling, NULL });

	if (argc > 1) {
		hear_the_end(open.stranger);
		CHECK(hear_greeting(waiting, REPLY_KEY).flags & REJECTED);
		hear_refusal(mute);
	}
}
