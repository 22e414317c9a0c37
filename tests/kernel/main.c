// SPDX-License-Identifier: GPL-2.0
/*
 * Runs the cases. Reading the parameter "cases" lists them with their protocols, writing a name to
 * "run" runs one, and reading "run" gives its output.
 */

#include <linux/module.h>
#include <linux/seq_buf.h>

#include "kverbs.h"

static const struct test_case *const groups[] = {
	transfer_cases, memory_cases, overrun_cases, drain_cases, sweep_cases, bench_cases,
	event_cases, datagram_cases, attribute_cases,
};

#define for_each_case(test)						\
	for (int group = 0; group < ARRAY_SIZE(groups); group++)	\
		for (test = groups[group]; test->name; test++)

static char *device_name = "qedr0";
module_param_named(device, device_name, charp, 0444);
static unsigned int gid_index;
module_param(gid_index, uint, 0444);

static char output_bytes[PAGE_SIZE / 2];
static struct seq_buf output = { .buffer = output_bytes, .size = sizeof(output_bytes) };

void say(const char *format, ...)
{
	struct va_format line = { .fmt = format };
	va_list arguments;

	va_start(arguments, format);
	line.va = &arguments;
	seq_buf_printf(&output, "%pV\n", &line);
	va_end(arguments);
}

static int list_cases(char *page, const struct kernel_param *parameter)
{
	const struct test_case *test;
	int length = 0;

	for_each_case(test)
		length += sysfs_emit_at(page, length, "%s %s\n", test->name, test->protocol);
	return length;
}

static int run_case(const char *name, const struct kernel_param *parameter)
{
	const struct test_case *test;
	int error;

	seq_buf_clear(&output);
	for_each_case(test) {
		if (!sysfs_streq(name, test->name))
			continue;
		error = open_port(device_name, gid_index) ?: test->run();
		close_port();
		return error;
	}
	return -ENOENT;
}

static int show_output(char *page, const struct kernel_param *parameter)
{
	return sysfs_emit(page, "%s", seq_buf_str(&output));
}

static const struct kernel_param_ops cases_ops = { .get = list_cases };
static const struct kernel_param_ops run_ops = { .set = run_case, .get = show_output };
module_param_cb(cases, &cases_ops, NULL, 0444);
module_param_cb(run, &run_ops, NULL, 0600);

MODULE_DESCRIPTION("Tests of an RDMA driver's kernel verbs");
MODULE_LICENSE("GPL");
