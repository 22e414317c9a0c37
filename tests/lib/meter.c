// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "meter.h"

#define TRAP_FLAG 0x100

bool meter_stepping;
uint64_t meter_ticks;

static volatile struct steps {
	unsigned int locked, fences, stores;
	bool running, window_open;
} steps;
/* The doorbell windows of the program's context, and of librdmacm's. */
static struct window {
	void *start;
	size_t size;
} windows[2];
static size_t window_count;

/* The doorbell window is the first thing that a context maps, so its offset is 0. */
static void find_windows(void)
{
	FILE *maps = MUST(fopen("/proc/self/maps", "r"));
	unsigned long start, end, offset;
	char line[512];

	for (window_count = 0; fgets(line, sizeof(line), maps);) {
		if (!strstr(line, "/uverbs") || sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) != 3 || offset)
			continue;
		CHECK(window_count < ARRAY_SIZE(windows));
		windows[window_count++] = (struct window){ (void *)start, end - start };
	}
	fclose(maps);
	CHECK(window_count);
}

static bool is_in_a_window(const void *address)
{
	for (size_t i = 0; i < window_count; i++)
		if ((size_t)(address - windows[i].start) < windows[i].size)
			return true;
	return false;
}

static void open_window(bool open)
{
	for (size_t i = 0; i < window_count; i++)
		OK(mprotect(windows[i].start, windows[i].size, open ? PROT_WRITE : PROT_READ));
	steps.window_open = open;
}

static void classify(const uint8_t *code)
{
	bool lock = false;

	/* Lock, operand size and REX prefixes. */
	for (; *code == 0xf0 || *code == 0x66 || (*code & 0xf0) == 0x40; code++)
		lock |= *code == 0xf0;
	/* An XCHG with memory locks without the prefix. */
	steps.locked += lock || ((code[0] & 0xfe) == 0x86 && code[1] < 0xc0);
	/* LFENCE, MFENCE and SFENCE. */
	steps.fences += code[0] == 0x0f && code[1] == 0xae && code[2] >= 0xe8;
}

static void on_step(int signal UNUSED, siginfo_t *info UNUSED, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	if (steps.window_open == steps.running)
		open_window(!steps.running);
	if (steps.running) {
		classify((const uint8_t *)registers[REG_RIP]);
		registers[REG_EFL] |= TRAP_FLAG;
	} else {
		registers[REG_EFL] &= ~TRAP_FLAG;
	}
}

/* Lets the store through. The step after it closes the window again. */
static void on_store(int signal UNUSED, siginfo_t *fault, void *context UNUSED)
{
	CHECK(is_in_a_window(fault->si_addr));
	steps.stores++;
	open_window(true);
}

void meter_begin_steps(void)
{
	OK(sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO }, NULL));
	OK(sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_store, .sa_flags = SA_SIGINFO }, NULL));
	find_windows();
	steps = (struct steps){ .running = true, .window_open = true };
	asm volatile("int3" ::: "memory");
}

void meter_end_steps(void)
{
	steps.running = false;
}

static int by_value(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

void print_row(struct row row)
{
	double batch = row.batch ?: 1;
	uint64_t ticks[row.samples];

	for (unsigned int i = 0; i < row.samples; i++) {
		row.sample();
		ticks[i] = meter_ticks;
	}
	qsort(ticks, row.samples, sizeof(*ticks), by_value);
	printf("%s\t%.0f", row.title, ticks[row.waits_for_firmware ? 0 : row.samples / 2] / batch);
	if (row.step) {
		meter_stepping = true;
		row.sample();
		meter_stepping = false;
		printf("\t%.2g/%.2g/%.2g", steps.locked / batch, steps.fences / batch, steps.stores / batch);
	}
	printf("\n");
	fflush(stdout);
}
