/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Counts what a call costs, for the benchmarks. x86-64 only.
 *
 * Instructions are read from the time stamp counter, which counts them in a guest that was booted
 * with --icount. The other figures come from running the call once more in single steps.
 */
#ifndef METER_H
#define METER_H

#include "check.h"

extern bool meter_stepping;
extern uint64_t meter_ticks;

void meter_begin_steps(void);
void meter_end_steps(void);

/* Marks what a sample measures. */
#define MEASURE(...) do {							\
	if (meter_stepping) {							\
		meter_begin_steps();						\
		__VA_ARGS__;							\
		meter_end_steps();						\
	} else {								\
		uint64_t start_ = __builtin_ia32_rdtsc();			\
										\
		__VA_ARGS__;							\
		meter_ticks = __builtin_ia32_rdtsc() - start_;			\
	}									\
} while (0)

struct row {
	const char *title;
	/* Prepares, uses MEASURE() once, and cleans up. */
	void (*sample)(void);
	unsigned int samples;
	/* How many operations a sample measures, if more than one. */
	unsigned int batch;
	/* Whether to count locked instructions, fences and stores to the doorbell window too. */
	bool step;
	/* qed spins while firmware works. The cheapest sample has the least of that, so report it. */
	bool waits_for_firmware;
};

/* Prints the title and the median cost of one operation, separated by tabs. */
void print_row(struct row row);
#define ROW(...) print_row((struct row){ __VA_ARGS__ })

#endif
