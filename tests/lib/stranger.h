/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A plain TCP socket on a second machine, which does what the test tells it. iwarp/puppet.c runs there, at the address
 * in QEDR_TEST_REMOTE, and the orders go over the host's own TCP.
 */
#ifndef STRANGER_H
#define STRANGER_H

#include "cm.h"

#define PUPPET_PORT 19500

enum deed {
	/* Connects to the port `value` of the machine that gives the order. */
	CALL,
	/* The same, but only the SYN is sent, and again from time to time. */
	KNOCK,
	/* Gives a port. */
	LISTEN,
	/* The next connection takes the listener's place. */
	ANSWER,
	/* `value` bytes follow the order. */
	SAY,
	/* Gives the number of bytes, which follow. They are fewer than `value` only if the connection has ended. */
	HEAR,
	/* Sends a FIN. */
	FINISH,
	/* Sends a reset. So does the end of the orders. */
	ABORT,
	/* No segment reaches the socket any more, so none is acknowledged or refused. */
	GO_DEAF,
};

struct command {
	uint32_t deed, value;
};

struct stranger {
	int orders;
	/* The numbers of the last send and read request. */
	uint32_t sends, reads;
};

struct stranger *new_stranger(void);
/* The second machine's. */
union address remote_address(uint16_t port);

/* The deed must succeed. Ports are in network byte order. */
int command_(struct stranger *stranger, enum deed deed, uint32_t value);
#define command(...) TRACED(command_(__VA_ARGS__))
void say(struct stranger *stranger, const void *bytes, size_t length);
size_t hear(struct stranger *stranger, void *bytes, size_t length);
/* Passes over what is still sent, up to a FIN or a reset. */
void hear_the_end_(struct stranger *stranger);
#define hear_the_end(stranger) TRACED(hear_the_end_(stranger))

#endif
