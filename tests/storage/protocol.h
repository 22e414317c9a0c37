/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A transport shaped like a storage server's. A client sends a request, and the server answers
 * with the same bytes inverted. A short body travels in the message. The server fetches a long one
 * with RDMA reads and returns it with RDMA writes, from and to segments that the request lists.
 */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include "cm.h"

#define MESSAGE_SIZE 2048
#define MAX_SEGMENTS 8
#define MAX_SEGMENT_SIZE (8 * KiB)
#define MAX_BODY (MAX_SEGMENTS * MAX_SEGMENT_SIZE)

struct segment {
	uint64_t address;
	uint32_t length, rkey;
};

struct header {
	uint32_t sequence, length, checksum;
	/* 0 if the body is in the message. */
	uint32_t segments;
	struct segment read[MAX_SEGMENTS], write[MAX_SEGMENTS];
};

struct message {
	struct header header;
	uint8_t body[MESSAGE_SIZE - sizeof(struct header)];
};

/* FNV-1a. */
static inline uint32_t checksum(const uint8_t *bytes, size_t length)
{
	uint32_t sum = 2166136261;

	while (length--)
		sum = (sum ^ *bytes++) * 16777619;
	return sum;
}

/* What the server has seen. */
struct server_counts {
	_Atomic unsigned int connections, disconnections, replies, limit_events, failed_work;
};

/* Starts the server's threads. */
struct server_counts *start_server(struct rdma_cm_id *listener);

/* Makes requests, counts them in `done`, and disconnects once `stop` is set. */
void run_client(uint16_t port, unsigned int seed, _Atomic unsigned int *done, const _Atomic bool *stop);

#endif
