// SPDX-License-Identifier: GPL-2.0
/* Shims for rust/compat. */

#include <linux/percpu.h>
#include <linux/spinlock.h>

void qedr_rs_interrupts_disable(void);
void qedr_rs_interrupts_enable(void);
void qedr_rs_wmb(void);
void qedr_rs_dma_rmb(void);
void qedr_rs_dma_wmb(void);

/* Calls are counted, so that guards can be dropped in any order. A real-time kernel's locks sleep instead. */
static DEFINE_PER_CPU(unsigned int, depth);
static DEFINE_PER_CPU(unsigned long, outermost_flags);

void qedr_rs_interrupts_disable(void)
{
	unsigned long flags;

	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	preempt_disable();
	local_irq_save(flags);
	if (__this_cpu_inc_return(depth) == 1)
		__this_cpu_write(outermost_flags, flags);
}

void qedr_rs_interrupts_enable(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	if (!__this_cpu_dec_return(depth))
		local_irq_restore(__this_cpu_read(outermost_flags));
	/* The unlock could not reschedule, with interrupts off. */
	preempt_enable();
}

void qedr_rs_wmb(void)
{
	wmb();
}

void qedr_rs_dma_rmb(void)
{
	dma_rmb();
}

void qedr_rs_dma_wmb(void)
{
	dma_wmb();
}
