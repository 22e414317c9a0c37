/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The device under test, its memory regions and its events. */
#ifndef DEVICE_H
#define DEVICE_H

#include <infiniband/verbs.h>
#include <netinet/in.h>

#include "check.h"

#define PORT 1
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		    IBV_ACCESS_REMOTE_ATOMIC)

extern struct device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr attr;
	struct ibv_port_attr port;
	bool iwarp;
	/* The address that QPs use: RoCE v2 over IPv4, or the one GID of an iWARP port. */
	struct ibv_gid_entry gid;
	struct in_addr address;
} dev;

/* The device that QEDR_TEST_DEVICE names, or the first one, or NULL. */
struct ibv_device *find_device(void);
void open_device(void);

/* Becomes the user nobody, who may lock so many bytes, and opens the device anew. */
void drop_privileges(size_t lockable);

/* Finds the port's first address of a kind. */
struct ibv_gid_entry find_gid(enum ibv_gid_type type, bool ipv4);

/* Zeroed pages. `sharing` is MAP_PRIVATE or MAP_SHARED. */
void *map_memory(size_t length, int sharing);
struct ibv_mr *new_mr(size_t length, unsigned int access);
long pinned_kib(void);

/* Writes and checks a pattern that differs from seed to seed and has no short period. */
void fill(void *bytes, size_t length, uint32_t seed);
bool is_filled(const void *bytes, size_t length, uint32_t seed);
/* For the target of a completed write. On iWARP the completion does not say that it is placed, so this waits. */
bool has_landed(const void *bytes, size_t length, uint32_t seed);
bool is_zero(const void *bytes, size_t length);

bool is_readable(int fd, int timeout_ms);

/* Takes and acknowledges an asynchronous event. */
struct ibv_async_event next_event(void);
/* Passes over the events of other objects. */
struct ibv_async_event next_event_of(const void *object);
/* The next event must be of this type, and about this QP, CQ or SRQ. */
void expect_event_(enum ibv_event_type type, const void *object);
void expect_no_event_(void);
#define expect_event(...) TRACED(expect_event_(__VA_ARGS__))
#define expect_no_event() TRACED(expect_no_event_())

#endif
