// SPDX-License-Identifier: GPL-2.0
/* Shims for rust/qed. */

#include "qedr_rs_helpers.h"

void qedr_rs_sb_ack(struct qed_sb_info *block, enum igu_int_cmd command, u8 update)
{
	qed_sb_ack(block, command, update);
}

void qedr_rs_sb_update_sb_idx(struct qed_sb_info *block)
{
	qed_sb_update_sb_idx(block);
}
