// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdarg.h>
#include <time.h>

#include "check.h"

static __thread const char *last_call;
char *skip_reason;

void note_call(const char *place)
{
	last_call = place;
}

void fail_at(const char *place, const char *format, ...)
{
	int error = errno;
	va_list arguments;

	printf("# %s: ", place);
	errno = error;
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
	if (last_call)
		printf("# in or after the call at %s\n", last_call);
	fflush(stdout);
	_exit(EXIT_FAILURE);
}

void skip(const char *reason)
{
	if (skip_reason)
		snprintf(skip_reason, SKIP_REASON_SIZE, "%s", reason);
	else
		printf("# SKIP %s\n", reason);
	exit(EXIT_SKIP);
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* Spins at first and then sleeps, because an emulated adapter may need this CPU. */
bool keep_waiting(int64_t start_ms)
{
	int64_t waited = now_ms() - start_ms;

	if (waited > 1)
		usleep(200);
	return waited < PATIENCE_MS;
}

void settle(void)
{
	usleep(200 * 1000);
}
