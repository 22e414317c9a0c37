/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The soak's load. Each of two machines runs a supervisor and its workers. A worker holds a session
 * with the worker of the same number on the other machine: a TCP connection, and QPs that carry
 * traffic both ways. When one of the two is killed, the other flushes its QPs, and they start anew.
 */
#ifndef SOAK_H
#define SOAK_H

#include <stdatomic.h>

#include "pair.h"

#define QPS_PER_WORKER 50

/* A worker's counters, in memory that outlives it. */
struct tally {
	/* Work requests. What is neither completed nor flushed was outstanding when its process was killed. */
	uint64_t posted, completed, flushed, killed;
	uint64_t checked_bytes;
	/* The sessions that have been connected. */
	atomic_uint sessions;
	atomic_bool stop;
};

/* TCP between the machines. Channel 0 is the supervisors', and the workers' follow. */
extern const char *remote_address;
extern bool is_leader;
/* The follower calls this for each channel before the leader meets it there. */
void listen_on(int channel);
int meet(int channel);
void say(int socket, const void *message, size_t length);
/* Returns false if the other side has gone. */
bool hear(int socket, void *message, size_t length);

/* What one end of a connection tells the other. */
struct card {
	uint32_t qp_num, psn, rkey, seed;
	uint64_t window;
	union ibv_gid gid;
};

#define DEPTH 4
#define LONGEST (6 * KiB)

/* A QP's memory. */
struct buffers {
	uint8_t sends[DEPTH][LONGEST], receives[DEPTH][LONGEST];
	/* The other end writes here, and reads it back. */
	uint8_t window[LONGEST];
};

/* Requests are numbered from 0 on each queue. */
struct queue {
	uint32_t posted, retired;
};

/* One end of a connection, and the stream of requests that it sends and expects. */
struct stream {
	struct ibv_qp *qp;
	uint32_t index, lkey;
	struct buffers *buffers;
	struct card own, other;
	struct queue send, receive;
	/* The next step that this end takes, and the first of the other end's that it has not seen. */
	uint32_t step, awaited;
	struct sent {
		enum ibv_wr_opcode opcode;
		bool signalled;
		uint32_t length, seed;
	} sent[DEPTH];
	int64_t progress_ms;
	bool failed;
	struct tally *tally;
};

void post_receives(struct stream *stream);
/* Takes up to so many steps, as far as the send queue has room. */
void take_steps(struct stream *stream, int count);
/* Checks a completion and its data. `streams` is indexed by their `index`. */
void retire(struct stream *streams, const struct ibv_wc *wc);
/* Whether all that the other end sent in its first `steps` has arrived. */
bool has_received(struct stream *stream, uint32_t steps);

__attribute__((noreturn)) void work(int channel, struct tally *tally);

#endif
