/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints of rust/qed. Each names the PCI function. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM qedr_rs

#if !defined(QEDR_RS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define QEDR_RS_TRACE_H

#include <linux/device.h>
#include <linux/tracepoint.h>

TRACE_EVENT(qedr_rs_command,
	TP_PROTO(const struct device *dev, const char *command, u32 object, int status),
	TP_ARGS(dev, command, object, status),
	TP_STRUCT__entry(
		__string(device, dev_name(dev))
		__string(command, command)
		__field(u32, object)
		__field(int, status)
	),
	TP_fast_assign(
		__assign_str(device);
		__assign_str(command);
		__entry->object = object;
		__entry->status = status;
	),
	TP_printk("%s %s object=0x%x status=%d", __get_str(device), __get_str(command),
		  __entry->object, __entry->status)
);

TRACE_EVENT(qedr_rs_qp_state,
	TP_PROTO(const struct device *dev, u32 qp, const char *from, const char *to),
	TP_ARGS(dev, qp, from, to),
	TP_STRUCT__entry(
		__string(device, dev_name(dev))
		__field(u32, qp)
		__string(from, from)
		__string(to, to)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qp = qp;
		__assign_str(from);
		__assign_str(to);
	),
	TP_printk("%s qp=0x%x %s -> %s", __get_str(device), __entry->qp, __get_str(from),
		  __get_str(to))
);

TRACE_EVENT(qedr_rs_event,
	TP_PROTO(const struct device *dev, const char *event, u64 handle),
	TP_ARGS(dev, event, handle),
	TP_STRUCT__entry(
		__string(device, dev_name(dev))
		__string(event, event)
		__field(u64, handle)
	),
	TP_fast_assign(
		__assign_str(device);
		__assign_str(event);
		__entry->handle = handle;
	),
	TP_printk("%s %s handle=0x%llx", __get_str(device), __get_str(event), __entry->handle)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE qedr_rs_trace
#include <trace/define_trace.h>
