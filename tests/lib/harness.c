// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "harness.h"

#define CASE_SECONDS 300

static struct test_case {
	const char *name;
	void (*body)(void);
	enum protocols protocols;
} cases[64];
static size_t case_count;

void add_case(const char *name, void (*body)(void), enum protocols protocols)
{
	CHECK(case_count < ARRAY_SIZE(cases));
	cases[case_count++] = (struct test_case){ name, body, protocols };
}

static void keep_cases_for(const struct ibv_device *device)
{
	enum protocols protocol = device && device->transport_type == IBV_TRANSPORT_IWARP ? ON_IWARP : ON_ROCE;
	size_t kept = 0;

	for (size_t i = 0; i < case_count; i++)
		if (cases[i].protocols & protocol)
			cases[kept++] = cases[i];
	case_count = kept;
}

static const struct test_case *find_case(const char *name)
{
	for (size_t i = 0; i < case_count; i++)
		if (!strcmp(cases[i].name, name))
			return &cases[i];
	FAIL("there is no case %s for this device", name);
}

static bool run_case(size_t number, const struct test_case *test)
{
	int64_t start = now_ms();
	pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (!child) {
		alarm(CASE_SECONDS);
		open_device();
		test->body();
		exit(EXIT_SUCCESS);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);

	if (now_ms() - start > 2000)
		printf("# took %.1f s\n", (now_ms() - start) / 1000.0);
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIP) {
		printf("ok %zu %s # SKIP %s\n", number, test->name, skip_reason);
		return true;
	}
	if (WIFSIGNALED(status))
		printf("# %s\n", WTERMSIG(status) == SIGALRM ? "timed out" : strsignal(WTERMSIG(status)));
	printf("%s %zu %s\n", status ? "not ok" : "ok", number, test->name);
	return !status;
}

int main(int argc, char **argv)
{
	bool passed = true;
	size_t count;

	setvbuf(stdout, NULL, _IOLBF, 0);
	skip_reason = map_memory(SKIP_REASON_SIZE, MAP_SHARED);
	/* This also loads the providers once, and not in each case. */
	keep_cases_for(find_device());
	count = argc > 1 ? (size_t)argc - 1 : case_count;

	printf("KTAP version 1\n1..%zu\n", count);
	for (size_t i = 0; i < count; i++)
		passed &= run_case(i + 1, argc > 1 ? find_case(argv[i + 1]) : &cases[i]);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
