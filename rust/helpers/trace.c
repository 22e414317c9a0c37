// SPDX-License-Identifier: GPL-2.0
/* The tracepoints. The kernel crate's declare_trace! reaches only those in its own bindings. */

#include "qedr_rs_helpers.h"

#define CREATE_TRACE_POINTS
#include "qedr_rs_trace.h"

void qedr_rs_trace_command(const struct device *dev, const char *command, u32 object, int status)
{
	trace_qedr_rs_command(dev, command, object, status);
}

void qedr_rs_trace_qp_state(const struct device *dev, u32 qp, const char *from, const char *to)
{
	trace_qedr_rs_qp_state(dev, qp, from, to);
}

void qedr_rs_trace_event(const struct device *dev, const char *event, u64 handle)
{
	trace_qedr_rs_event(dev, event, handle);
}
