// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <fcntl.h>

#include "machine.h"

static int log_fd = -1;
static char *messages[4096];
static size_t message_count;

long pinned_pages(void)
{
	FILE *file = MUST(fopen("/proc/sys/vm/stat_refresh", "w"));
	long value, pinned = 0;
	char name[64];

	fputs("1", file);
	OK(fclose(file));
	file = MUST(fopen("/proc/vmstat", "r"));
	while (fscanf(file, "%63s %ld", name, &value) == 2) {
		if (!strcmp(name, "nr_foll_pin_acquired"))
			pinned += value;
		if (!strcmp(name, "nr_foll_pin_released"))
			pinned -= value;
	}
	fclose(file);
	return pinned;
}

void watch_log(void)
{
	log_fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);
	CHECK(log_fd >= 0);
	OK(lseek(log_fd, 0, SEEK_END));
	message_count = 0;
}

int times_logged(const char *text)
{
	char record[8 * KiB];
	ssize_t length;
	int count = 0;

	while ((length = read(log_fd, record, sizeof(record))) > 0) {
		CHECK_THAT(message_count, <, ARRAY_SIZE(messages));
		messages[message_count++] = MUST(strndup(record, length));
	}
	if (errno != EAGAIN)
		FAIL("cannot follow the kernel's log: %m");
	for (size_t i = 0; i < message_count; i++)
		count += !!strstr(messages[i], text);
	return count;
}

/* The kernel allows 10 in each 5 seconds, and one more says how many it left out. */
int tolerable_messages(int64_t start_ms)
{
	return 11 * ((now_ms() - start_ms) / 5000 + 2);
}
