/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Assertions. A check that does not hold prints a KTAP comment and ends the process. */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))
#define KiB 1024UL
#define MiB (1024 * KiB)
#define PAGE (4 * KiB)
#define HOST_PAGE ((size_t)getpagesize())
#define EXIT_SKIP 4 /* kselftest's */

/* How long to wait for what must happen. It is generous, since it only matters in a failure. */
#define PATIENCE_MS 60000

#define QUOTE_(text) #text
#define QUOTE(text) QUOTE_(text)
#define HERE __FILE__ ":" QUOTE(__LINE__)

/* Library calls that check things record their caller, and a failure names it. */
void note_call(const char *place);
#define TRACED(call) (note_call(HERE), call)

__attribute__((noreturn, format(printf, 2, 3))) void fail_at(const char *place, const char *format, ...);
__attribute__((noreturn)) void skip(const char *reason);

#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false (errno: %m)", #condition))

#define CHECK_THAT(left, relation, right) do {							\
	long long left_ = (left), right_ = (right);						\
												\
	if (!(left_ relation right_))								\
		FAIL("expected %s " #relation " %s, got %lld and %lld", #left, #right,		\
		     left_, right_);								\
} while (0)
#define CHECK_EQ(left, right) CHECK_THAT(left, ==, right)

/* For calls that return 0 on success. */
#define OK(call) CHECK_EQ(call, 0)

/* For calls that return a pointer, or NULL with errno set. */
#define MUST(call) ({ __auto_type result_ = (call); if (!result_) FAIL("%s: %m", #call); result_; })
#define REFUSED(call, error) do {								\
	errno = 0;										\
	if (call)										\
		FAIL("%s succeeded", #call);							\
	if (errno != (error))									\
		FAIL("%s: expected %s, got: %m", #call, #error);				\
} while (0)

/* Repeats the condition until it holds. */
#define AWAIT(condition) do {									\
	int64_t start_ = now_ms();								\
												\
	while (!(condition))									\
		if (!keep_waiting(start_))							\
			FAIL("gave up waiting for %s", #condition);				\
} while (0)

/* The longest text that skip() passes on, and where it leaves it if that is not NULL. */
#define SKIP_REASON_SIZE 200
extern char *skip_reason;

int64_t now_ms(void);
bool keep_waiting(int64_t start_ms);

/* Gives something that must not happen the time to happen. */
void settle(void);

#endif
