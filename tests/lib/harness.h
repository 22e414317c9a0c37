/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A test program is a list of TEST()s and has no main(). It prints KTAP. Its arguments name the
 * cases to run; the default is all.
 *
 * Each case runs in a process of its own, with `dev` freshly opened. So a case need not clean up,
 * and a crash or a hang fails that case alone.
 *
 * A ROCE_TEST() or an IWARP_TEST() does not exist on a device of the other protocol.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include "pair.h"

enum protocols { ON_ROCE = 1, ON_IWARP = 2 };

void add_case(const char *name, void (*body)(void), enum protocols protocols);

#define TEST_ON(protocols, name)						\
	static void test_##name(void);						\
	__attribute__((constructor(1000 + __LINE__))) static void add_##name(void)	\
	{									\
		add_case(#name, test_##name, protocols);			\
	}									\
	static void test_##name(void)

#define TEST(name) TEST_ON(ON_ROCE | ON_IWARP, name)
#define ROCE_TEST(name) TEST_ON(ON_ROCE, name)
#define IWARP_TEST(name) TEST_ON(ON_IWARP, name)

#endif
