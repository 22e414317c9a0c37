/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The kernel's fault injection, for the calling thread. */
#ifndef FAULT_H
#define FAULT_H

#include "check.h"

/* Has the `nth` allocation or user copy from now on fail. */
void arm_fault(int nth);
/* Returns whether the fault had been injected. */
bool disarm_fault(void);

#endif
