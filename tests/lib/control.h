/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Orders for the emulated adapter. QEDR_TEST_CONTROL names its --control file; without that, the test skips. */
#ifndef CONTROL_H
#define CONTROL_H

#include "check.h"

/* From the firmware interface. */
enum { EVENT_QP_CATASTROPHIC = 9, EVENT_CQ_OVERFLOW = 10, EVENT_DESTROY_QP_DONE = 12, EVENT_UNKNOWN = 200 };

__attribute__((format(printf, 1, 2))) void order(const char *format, ...);

#endif
