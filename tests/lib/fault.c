// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <fcntl.h>

#include "fault.h"

static int fail_nth = -1;

/* Setting and reading the count are copies too, and may be what fails. */
void arm_fault(int nth)
{
	char text[16];
	int length = sprintf(text, "%d", nth);

	if (fail_nth < 0)
		CHECK((fail_nth = open("/proc/thread-self/fail-nth", O_RDWR)) >= 0);
	while (pwrite(fail_nth, text, length, 0) != length)
		CHECK(errno == EFAULT || errno == ENOMEM);
}

bool disarm_fault(void)
{
	char text[16] = "";
	bool injected = pread(fail_nth, text, sizeof(text) - 1, 0) > 0 && !atoi(text);

	arm_fault(0);
	return injected;
}
