// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Loads the module again and again, each time with a later allocation failing, until a load has
 * none left to fail. sweep.sh chooses which allocations count. A shell would take longer for each
 * step than the kernel does.
 *
 * usage: loading MODULE FACTOR [MESSAGE]
 *
 * The next fault is at FACTOR times this one's number, plus one. A load that logs MESSAGE is the
 * last.
 */
#include <fcntl.h>
#include <glob.h>
#include <sys/syscall.h>

#include "fault.h"
#include "machine.h"

int main(int argc, char **argv)
{
	int module, faults = 0, refusals = 0;
	bool injected;

	CHECK(argc == 3 || argc == 4);
	CHECK((module = open(argv[1], O_RDONLY)) >= 0);
	for (int nth = 1;; nth = nth * atoi(argv[2]) + 1) {
		glob_t devices;
		long loaded;

		watch_log();
		arm_fault(nth);
		loaded = syscall(SYS_finit_module, module, "", 0);
		injected = disarm_fault();
		OK(loaded);
		if (glob("/sys/class/infiniband/*", 0, NULL, &devices)) {
			CHECK(injected && times_logged("QEDR-0004"));
			refusals++;
		}
		OK(syscall(SYS_delete_module, "qedr_rs", O_NONBLOCK));
		if (!injected)
			break;
		faults++;
		if (argc == 4 && times_logged(argv[3]))
			break;
	}
	printf("# %d faults injected, %d refusals\n", faults, refusals);
	CHECK(faults);
}
