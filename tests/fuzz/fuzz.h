/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A seeded generator of uverbs commands. docs/fuzzing.md says what it covers and what it checks. */
#ifndef FUZZ_H
#define FUZZ_H

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdatomic.h>

#include "raw.h"

/* chance.c. Each thread has a sequence of its own. */

void seed_thread(uint64_t seed);
uint64_t any(void);
uint64_t below(uint64_t bound);
bool percent(unsigned int chance);
#define ONE_OF(...) ({ const uint64_t all_[] = { __VA_ARGS__ }; all_[below(ARRAY_SIZE(all_))]; })
/* Changes one aligned field of 1, 4 or 8 bytes. */
void damage(void *bytes, size_t length);

/* memory.c */

#define DMABUF_PAGES 4

void prepare_memory(void);
uint64_t some_pages(size_t count);
int new_dmabuf(void);

/* objects.c */

enum kind { NONE, PD, XRCD, MR, MW, CQ, SRQ, QP };

/* What is believed of a handle. Threads race, so it can be wrong, which only makes a command fail. */
struct object {
	_Atomic enum kind kind;
	/* Whether another object has been built on it. */
	_Atomic bool parent;
	_Atomic uint32_t type, state, number;
	/* The mmap key of a recovery record. */
	_Atomic uint64_t key;
};

#define HANDLES 96
#define MAPPINGS 8

/* An open device file, which all threads use. */
struct context {
	int fd, event_fd;
	uint32_t window_size;
	struct object objects[HANDLES];
	struct mapping {
		void *start;
		size_t length;
	} mappings[MAPPINGS];
	atomic_flag mapping_taken[MAPPINGS];
};

/* The record of a handle, or a dummy. */
struct object *object(struct context *context, uint32_t handle);
struct object *remember(struct context *context, uint32_t handle, enum kind kind);
void forget(struct context *context, uint32_t handle, enum kind kind);
unsigned int count_of(struct context *context, enum kind kind);
/* These return a handle that is probably of that kind. */
uint32_t pick(struct context *context, enum kind kind);
uint32_t pick_parent(struct context *context, enum kind kind);
uint32_t pick_victim(struct context *context, enum kind kind);

/* submit.c. Both ways damage some of what they are given, in place, and return 0 or errno. */

struct command {
	uint32_t number;
	struct bytes core, driver, core_reply, driver_reply;
	/* This many bytes at the start of `core` are never damaged. */
	size_t spared;
};

/* By write(), or by the ioctl that wraps it. */
int submit_(int fd, struct command command);
#define submit(fd, ...) submit_(fd, (struct command){ .number = __VA_ARGS__ })

struct method {
	uint16_t object, id;
	/* Up to the first that has no flags. Only those of 4 or 8 bytes in INPUT() are damaged. */
	struct ib_uverbs_attr attributes[12];
	struct bytes driver, driver_reply;
};

#define INPUT(id, size, value) { .attr_id = id, .len = size, .flags = UVERBS_ATTR_F_MANDATORY, .data = value }
#define HANDLE(id, value) INPUT(id, 0, value)
#define OUTPUT(id, variable) \
	{ id, sizeof(variable), UVERBS_ATTR_F_MANDATORY | UVERBS_ATTR_F_VALID_OUTPUT, .data = (uintptr_t)&(variable) }

int invoke(int fd, struct method *method);

/* Whether the thread's current command is to be damaged. */
extern _Thread_local bool damaging;

/* verbs.c */

struct verb {
	const char *name;
	int (*run)(struct context *context);
	unsigned int weight;
	/* It waits until the context has one of these, or, if it creates, until it has few enough. */
	enum kind needs[2], creates;
};

extern const struct verb verbs[];
extern const size_t verb_count;

/* The successes that did not call the driver. */
extern atomic_ulong core_successes;

void prepare_verbs(void);
int open_context(struct context *context);
void close_context(struct context *context);

#endif
