// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdarg.h>

#include "control.h"

void order(const char *format, ...)
{
	const char *path = getenv("QEDR_TEST_CONTROL");
	va_list arguments;
	FILE *control;

	if (!path)
		skip("the adapter takes no orders");
	control = MUST(fopen(path, "a"));
	va_start(arguments, format);
	vfprintf(control, format, arguments);
	va_end(arguments);
	fputc('\n', control);
	OK(fclose(control));
}
