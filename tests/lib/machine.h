/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What root can see of the whole machine. */
#ifndef MACHINE_H
#define MACHINE_H

#include "check.h"

/* Unlike a process's own count, this includes pages that stay pinned after their owner has gone. */
long pinned_pages(void);

/* Starts to follow the kernel's log. */
void watch_log(void);
/* The messages since then that contain `text`. */
int times_logged(const char *text);
/* The most messages that rate limiting lets through from `start_ms` until now. */
int tolerable_messages(int64_t start_ms);

#endif
