/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A test program is a list of TEST()s and has no main(). It prints KTAP. Its arguments name the
 * cases to run; the default is all.
 *
 * Each case runs in a process of its own, with `dev` freshly opened. So a case need not clean up,
 * and a crash or a hang fails that case alone.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include "pair.h"

void add_case(const char *name, void (*body)(void));

#define TEST(name)								\
	static void test_##name(void);						\
	__attribute__((constructor(1000 + __LINE__))) static void add_##name(void)	\
	{									\
		add_case(#name, test_##name);					\
	}									\
	static void test_##name(void)

#endif
