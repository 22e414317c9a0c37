// SPDX-License-Identifier: GPL-2.0
/* Shims for rust/qed. */

#include <linux/io.h>

#include "qedr_rs_helpers.h"

/*
 * qed maps the doorbell BAR write-combining. The first barrier puts the ring's
 * entries before the doorbell and its recovery record. The second sends the
 * doorbell before another one, to the same address, can be merged with it.
 */
notrace void qedr_rs_doorbell32(void __iomem *doorbell, u32 *record, u32 value)
{
	wmb();
	WRITE_ONCE(*record, value);
	writel_relaxed(value, doorbell);
	wmb();
}

notrace void qedr_rs_doorbell64(void __iomem *doorbell, u64 *record, u64 value)
{
	wmb();
	WRITE_ONCE(*record, value);
	writeq_relaxed(value, doorbell);
	wmb();
}

void qedr_rs_sb_ack(struct qed_sb_info *block, enum igu_int_cmd command, u8 update)
{
	qed_sb_ack(block, command, update);
}

void qedr_rs_sb_update_sb_idx(struct qed_sb_info *block)
{
	qed_sb_update_sb_idx(block);
}
